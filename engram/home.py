"""Per-user state: where Engram and the agent hosts keep it, and helpers for its small files.

ENGRAM_HOME moves all of Engram's own. Every hook imports this module, so it imports nothing slow.
"""

import json
import os
import re
import sys
import time
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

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


def make_cache_folder(*parts: str) -> None:
    """Creates the cache, and a folder in it, for this user alone. The cache holds text from private memory."""
    for folder in (cache_path(), cache_path(*parts)):
        os.makedirs(folder, mode=0o700, exist_ok=True)


def prune_cache_folder(name: str, seconds: float) -> None:
    """Deletes the folder's files that were last written more than `seconds` ago."""
    try:
        with os.scandir(cache_path(name)) as entries:
            for entry in entries:
                if time.time() - entry.stat().st_mtime > seconds:
                    os.unlink(entry.path)
    except OSError:
        return


def read_state(path: str | os.PathLike[str]) -> "dict[str, Any]":
    """Returns the JSON object in a state file, or an empty one if the file is missing or damaged."""
    try:
        with open(path, "rb") as file:
            value = json.load(file)
    except (OSError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def checksum(*texts: str) -> str:
    """Returns 16 hex digits for a key. It is not secure, but hashlib would take a tenth of an idle hook to import."""
    data = json.dumps(texts).encode()
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"


# Where the agent hosts keep a user's own files. Hooks read these on every prompt, so pathlib is not imported.


def claude_home() -> str:
    return os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")


def codex_home() -> str:
    return os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")


def copilot_home() -> str:
    return os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot")


def gemini_home() -> str:
    # Unlike the others, this variable stands in for the home folder.
    return os.path.join(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), ".gemini")


def user_file(host: str, path: str) -> str:
    """Returns the file that does for all of a user's projects what `path` does for one."""
    if path == ".mcp.json" and host == "claude":
        return os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~"), ".claude.json")
    if path == ".mcp.json":
        return os.path.join(copilot_home(), "mcp-config.json")
    opencode = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "opencode")
    folders = {
        ".claude": claude_home(),
        ".codex": codex_home(),
        ".gemini": gemini_home(),
        ".github": copilot_home(),
        ".opencode": opencode,
    }
    first, *rest = path.split("/")
    if not rest:
        return os.path.join(opencode, path)
    return os.path.join(folders.get(first) or os.path.expanduser(f"~/{first}"), *rest)


def table_in(settings: "dict[str, Any]", *keys: str) -> "dict[str, Any]":
    """Returns the table that the keys lead to in a host's settings, or an empty one if anything else stands there."""
    for key in keys:
        value = settings.get(key)
        settings = value if isinstance(value, dict) else {}
    return settings


def claude_project_name(project: str | os.PathLike[str]) -> str:
    """Returns Claude Code's folder name for a project. Several paths can share one."""
    return re.sub(r"[^A-Za-z0-9]", "-", os.fspath(project))
