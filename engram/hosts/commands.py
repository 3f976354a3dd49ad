"""The command lines that `link` writes into a host's settings, and how one is recognised after a person's edits.

A person may run Engram through any launcher, as `uv run engram` or `.venv/bin/engram`, and may add flags.
"""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

from engram.errors import Refused

# Ends each hook's line, so that the hook does nothing where Engram is missing or too old for it. A failure would make
# Copilot deny the call, and with nothing on stdout Gemini CLI would show stderr. Windows PowerShell 5 has no `||`.
_FALLBACKS = (" || echo {}", "; exit 0")
FALLBACK = _FALLBACKS[os.name == "nt"]
# Engram 0.1 answers `engram hook` with a complaint for the person if it does not know the event, and answers
# `engram --hook` with nothing. So only the events that it knows are spelt the first way.
_FIRST_EVENTS = ("session-start", "prompt", "compact", "session-end")

_PROGRAM = re.compile(r"(?:.*[/\\])?engram(?:\.exe)?")
_SHELL_OPERATOR = re.compile(r"[;&|<>`\n]")


class Options(NamedTuple):
    """What the person chose when linking."""

    identity: str
    share: bool = False


class HookLine(NamedTuple):
    launcher: list[str]
    event: str
    # From `--host` on.
    flags: list[str]
    fallback: str

    @classmethod
    def read(cls, command: Any, host: str) -> HookLine | None:
        """Returns None unless the command runs one of Engram's hooks for this host, and does nothing else."""
        if not isinstance(command, str):
            return None
        fallback = next((ending for ending in _FALLBACKS if command.endswith(ending)), "")
        command = command.removesuffix(fallback)
        if _SHELL_OPERATOR.search(command):
            return None
        words = command.split(" ")
        for verb in ("hook", "--hook"):
            position = _position_of(verb, words)
            if position and words[position + 2 : position + 4] == ["--host", host]:
                return cls(words[:position], words[position + 1], words[position + 2 :], fallback)
        return None

    def written(self, identity: str) -> str:
        verb = "hook" if self.event in _FIRST_EVENTS else "--hook"
        words = [*self.launcher, verb, self.event, *_with_identity(self.flags, identity)]
        return " ".join(words) + (self.fallback or FALLBACK)


def server_words(entry: Any) -> list[Any]:
    """Returns the command of an MCP entry, whether it is one list or a program with `args`."""
    if not isinstance(entry, dict):
        return []
    command, arguments = entry.get("command"), entry.get("args", [])
    if isinstance(command, list):
        return command
    return [command, *arguments] if isinstance(arguments, list) else []


def is_linked_server(entry: Any) -> bool:
    words = server_words(entry)
    return bool(_position_of("mcp", words)) and "--identity" in words and "--allow-propose" in words


def server_command(entry: Any, options: Options, path: str) -> list[str]:
    """Returns the command to write. An existing entry keeps its launcher and its other flags."""
    words = ["engram", "mcp"] if entry is None else server_words(entry)
    if not _position_of("mcp", words):
        raise Refused(
            f"{path} already has a server named `engram`, which does not run `engram mcp`. "
            "Nothing was changed. Rename or remove it, then try again."
        )
    words = _with_identity(words, options.identity)
    if "--allow-propose" not in words:
        words.append("--allow-propose")
    if options.share and "--share" not in words:
        words.append("--share")
    return words


def identity_in(words: list[str]) -> str | None:
    for index, word in enumerate(words):
        if word.startswith("--identity="):
            return word.removeprefix("--identity=")
        if word == "--identity" and index + 1 < len(words):
            return words[index + 1]
    return None


def _position_of(verb: str, words: list[Any]) -> int | None:
    """Returns where this word follows the program `engram`."""
    if not all(isinstance(word, str) for word in words):
        return None
    for position in range(1, len(words)):
        if words[position] == verb and _PROGRAM.fullmatch(words[position - 1]):
            return position
    return None


def _with_identity(words: list[str], identity: str) -> list[str]:
    for index, word in enumerate(words):
        if word == "--identity":
            return [*words[:index], "--identity", identity, *words[index + 2 :]]
        if word.startswith("--identity="):
            return [*words[:index], "--identity", identity, *words[index + 1 :]]
    return [*words, "--identity", identity]
