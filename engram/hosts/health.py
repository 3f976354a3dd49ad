"""Whether a project's links are current, and whether the hosts can start Engram.

`status` asks the first on every run, so that reads a few bytes and imports nothing that edits settings.
"""

import os

from engram import limits

# For each host: a file, some text in it that shows a link, and a file and text that only a current link has.
_SIGNS = {
    "claude": (".claude/settings.json", b"--host claude", ".claude/settings.json", b"turn-end"),
    "codex": (".codex/hooks.json", b"--host codex", ".codex/hooks.json", b"turn-end"),
    "gemini": (".gemini/settings.json", b"--host gemini", ".gemini/settings.json", b"turn-end"),
    "cursor": (".cursor/hooks.json", b"--host cursor", ".cursor/hooks.json", b"turn-end"),
    "vscode": (".github/hooks/engram.json", b"--host vscode", ".github/hooks/engram.json", b"turn-end"),
    "opencode": (".opencode/commands/engram.md", b"engram:begin", ".opencode/plugins/engram.js", b"turn-end"),
}


def outdated_links(project: str) -> list[str]:
    """Returns the hosts that were linked by a release that had fewer hooks. Linking them again upgrades them."""
    outdated = []
    for name, (linked_file, linked_text, current_file, current_text) in _SIGNS.items():
        if _holds(project, linked_file, linked_text) and not _holds(project, current_file, current_text):
            outdated.append(name)
    return outdated


def missing_programs(project: str) -> dict[str, str]:
    """Returns, by the title of each linked host that could not start Engram, the program that it would not find."""
    from pathlib import Path

    from engram.hosts.catalogue import HOSTS
    from engram.hosts.link import commands_in, is_linked
    from engram.programs import find_program

    folder = Path(project).resolve()
    missing = {}
    for name, host in HOSTS.items():
        if not is_linked(folder, name):
            continue
        for program, *_ in commands_in(folder, host.pieces):
            # Only the host knows what its variables stand for, and only its shell what an assignment does.
            if "$" in program or "=" in program:
                continue
            if os.path.dirname(program):
                is_found = os.access(folder / os.path.expanduser(program), os.X_OK)
            else:
                is_found = bool(find_program(program))
            if not is_found:
                missing[host.title] = program
    return missing


def _holds(project: str, path: str, text: bytes) -> bool:
    file = os.path.join(project, path)
    if not os.path.isfile(file):
        return False
    try:
        with open(file, "rb") as opened:
            return text in opened.read(limits.HOST_FILE_BYTES)
    except OSError:
        return False
