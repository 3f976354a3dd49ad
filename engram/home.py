"""Where per-user state lives. ENGRAM_HOME moves all of it."""

import os
import sys

# Written out rather than taken from platformdirs, whose import would add a quarter to a search.


def data_path(*parts: str) -> str:
    """Returns a path among what must last: the personal store, pins, generated keys and the event log."""
    base = _folder("XDG_DATA_HOME", "~/.local/share", "~/Library/Application Support", "APPDATA")
    return os.path.join(base, *parts)


def cache_path(*parts: str) -> str:
    """Returns a path among what can be rebuilt."""
    base = _folder("XDG_CACHE_HOME", "~/.cache", "~/Library/Caches", "LOCALAPPDATA")
    return os.path.join(base, "cache", *parts)


def _folder(xdg_variable: str, unix: str, mac: str, windows_variable: str) -> str:
    if home := os.environ.get("ENGRAM_HOME"):
        return os.path.abspath(os.path.expanduser(home))
    default = {"darwin": mac, "win32": os.environ.get(windows_variable, "~")}.get(sys.platform, unix)
    return os.path.join(os.path.expanduser(os.environ.get(xdg_variable) or default), "engram")
