"""Where a link keeps its hooks, and the log of those that have run.

The log tells `status` when a hook last ran. It also lets one hook answer an event that reaches several, as each does
when a host is linked both for the user and in the project. Every hook writes to it, so this imports nothing slow.
"""

import os
import re
import time

from engram import home, limits

TITLES = {
    "claude": "Claude Code",
    "codex": "Codex",
    "gemini": "Gemini CLI",
    "cursor": "Cursor",
    "vscode": "Copilot (VS Code and CLI)",
    "opencode": "OpenCode",
}
# The first of each is the project's link. Claude Code's second is that of `link --local`.
HOOK_FILES = {
    "claude": (".claude/settings.json", ".claude/settings.local.json"),
    "codex": (".codex/hooks.json",),
    "gemini": (".gemini/settings.json",),
    "cursor": (".cursor/hooks.json",),
    "vscode": (".github/hooks/engram.json",),
    "opencode": (".opencode/plugins/engram.js",),
}
# These read a project's shared settings only from the folder in which they are started.
BLIND_IN_SUBFOLDERS = ("claude", "gemini")

_IDENTITY = r'(?:hook \S+ --host \w+ --identity |const IDENTITY = ")([\w.-]+)'
# A host has called all the hooks of one event within this time.
_SAME_EVENT_SECONDS = 30
_LOG_BYTES = 32 * 1024


def size_limit(path: str) -> int:
    return limits.HOST_STATE_BYTES if path.endswith(".claude.json") else limits.HOST_FILE_BYTES


def text_of(path: str) -> str:
    """Reads a host's file as well as it can. One that is absent or unreadable is empty."""
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb") as file:
            return file.read(size_limit(path)).decode(errors="replace")
    except OSError:
        return ""


def up_to_repository(folder: str) -> list[str]:
    """Returns the folder and those above it, as far as the top of its repository if it is in one."""
    folders = [folder]
    while not _is_top(folders[-1]) and os.path.dirname(folders[-1]) != folders[-1]:
        folders.append(os.path.dirname(folders[-1]))
    return folders


def _is_top(folder: str) -> bool:
    git = os.path.join(folder, ".git")
    return os.path.isfile(git) or os.path.lexists(os.path.join(git, "HEAD"))


def identity_in_project(host: str, folder: str) -> str | None:
    """Returns the actor of the project's own link for this host, if it has one."""
    for above in up_to_repository(folder):
        for path in HOOK_FILES[_linked_as(host)]:
            text = text_of(os.path.join(above, path))
            if "engram" in text and (found := re.search(_IDENTITY, text)):
                return found[1]
    return None


def last_run(host: str, folder: str) -> float | None:
    """Returns when one of this host's hooks last ran in this folder's repository."""
    try:
        return os.path.getmtime(log_path(host, folder))
    except OSError:
        return None


def note_run(host: str, folder: str, event: str, link: str) -> bool:
    """Logs a run, and returns whether this hook should answer: not if another link's hook already has the event.

    `event` is a checksum of what the host sent. The same may come twice, so the runs are counted: the link that is
    first to have it for the nth time answers. Appending puts the hooks in order with no lock.
    """
    path, now = log_path(host, folder), int(time.time())
    try:
        try:
            status = os.stat(path)
            if status.st_size > _LOG_BYTES and now - status.st_mtime > _SAME_EVENT_SECONDS:
                os.truncate(path, 0)
        except FileNotFoundError:
            home.make_cache_folder()
            os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "a+b", buffering=0) as log:
            log.write(f"{event} {now} {link}\n".encode())
            end = log.tell()
            log.seek(0)
            written = log.read(end)
        links = []
        for rest in reversed(written.split(f"{event} ".encode())[1:]):
            seconds, other = rest.partition(b"\n")[0].decode().split(" ")
            if abs(now - int(seconds)) > _SAME_EVENT_SECONDS:
                break
            now = int(seconds)
            links.append(other)
    except (OSError, ValueError):
        # Twice is better than never.
        return True
    return all(links.count(link) > links.count(other) for other in set(links) - {link})


def _linked_as(host: str) -> str:
    return "vscode" if host == "copilot" else host


def log_path(host: str, folder: str) -> str:
    folders = up_to_repository(folder)
    if not _is_top(folders[-1]):
        # A copy without git is known by its store.
        folders = [above for above in folders if os.path.isdir(os.path.join(above, ".agents", ".engram"))][:1]
    project = os.path.normcase(folders[-1] if folders else folder)
    return home.cache_path("runs", f"{_linked_as(host)}-{home.checksum(project)}")
