"""The guidance that a host gives its model by itself, which a hook should not give again."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate

from engram.errors import Refused
from engram.intake import host_folders
from engram.text import read_text

_IN_EACH_FOLDER = {
    "claude": ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md"),
    "codex": ("AGENTS.override.md", "AGENTS.md"),
    "gemini": ("GEMINI.md",),
    "cursor": ("AGENTS.md", ".cursorrules"),
    "vscode": ("AGENTS.md", "CLAUDE.md", ".github/copilot-instructions.md"),
}
_RULE_FOLDERS = {
    "claude": {".claude/rules": ".md"},
    "cursor": {".cursor/rules": ".mdc"},
    "vscode": {".claude/rules": ".md", ".github/instructions": ".instructions.md"},
}
# Cursor and VS Code load a rule unasked only if its header says where it applies.
_SELF_LOADING = r"(?im)^(?:alwaysApply:[ \t]*true|(?:globs|applyTo):[ \t]*(?:[^\s\[]|\[[^]]|\n[ \t]*- ))"
_IMPORT = r"(?<!\S)@([^\s`]+\w)"
_IMPORT_DEPTH = 4
_FILE_BYTES = 1024 * 1024
_CODEX_CHARACTERS = 32 * 1024
_AUTO_MEMORY_LINES = 200


class OwnGuidance:
    """Reads no file until it is asked."""

    def __init__(self, host: str, project: str, folder: str, paths: Sequence[str] = ()) -> None:
        self._host, self._project = host, project
        # The others also load a folder's file once the model works in that folder.
        touched = [os.path.dirname(os.path.join(project, path)) for path in paths if host != "codex"]
        self._folders = dict.fromkeys(above for start in (folder, *touched) for above in self._down_to(start))

    def holds(self, text: str) -> bool:
        """Whether whole sentences of the guidance say this. "Never use npm" does not hold "Use npm"."""
        # A paragraph at a time, since a memory may open with the heading that it stood under.
        paragraphs = [bare for part in text.split("\n\n") if (bare := _bare(part))] if self._sentences[0] else []
        return bool(paragraphs) and all(map(self._has, paragraphs))

    def _has(self, wanted: str) -> bool:
        words, breaks = self._sentences
        start = words.find(wanted)
        while start >= 0 and not {start, start + len(wanted)} <= breaks:
            start = words.find(wanted, start + 1)
        return start >= 0

    @cached_property
    def _sentences(self) -> tuple[str, set[int]]:
        text = "\n".join(self._texts())
        text = text[:_CODEX_CHARACTERS] if self._host == "codex" else text
        sentences = [_bare(part) for part in re.split(r"[\n.!?:]", text.replace("。", "."))]
        return "".join(sentences), set(accumulate(map(len, sentences), initial=0))

    def _texts(self) -> Iterator[str]:
        seen: set[str] = set()
        names = _IN_EACH_FOLDER[self._host]
        if self._host == "claude" and not any(_existing(folder, names) for folder in self._folders):
            names += ("AGENTS.md",)
        for folder in (*self._personal_folder(), *self._folders):
            paths = _existing(folder, names)
            for path in paths[:1] if self._host == "codex" else paths:
                yield from self._with_imports(path, seen, _IMPORT_DEPTH * (self._host in ("claude", "gemini")))
        for rules, suffix in _RULE_FOLDERS.get(self._host, {}).items():
            for folder, _, files in os.walk(os.path.join(self._project, rules)):
                texts = (_read(os.path.join(folder, name)) for name in files if name.endswith(suffix))
                yield from (text for text in texts if suffix == ".md" or re.search(_SELF_LOADING, text))
        if self._host == "claude":
            name = host_folders.claude_project_name(self._project)
            index = os.path.join(host_folders.claude_home(), "projects", name, "memory", "MEMORY.md")
            yield from _read(index).split("\n")[:_AUTO_MEMORY_LINES]

    def _personal_folder(self) -> list[str]:
        homes = {
            "claude": host_folders.claude_home,
            "codex": host_folders.codex_home,
            "gemini": host_folders.gemini_home,
        }
        return [homes[self._host]()] if self._host in homes else []

    def _with_imports(self, path: str, seen: set[str], depth: int) -> Iterator[str]:
        if (real := os.path.realpath(path)) in seen:
            return
        seen.add(real)
        yield (text := _read(path))
        for name in re.findall(_IMPORT, text) if depth else ():
            yield from self._with_imports(
                os.path.join(os.path.dirname(path), os.path.expanduser(name)), seen, depth - 1
            )

    def _down_to(self, folder: str) -> Iterator[str]:
        yield (current := self._project)
        real = os.path.realpath(folder)
        for name in real[len(current) + 1 :].split(os.sep) if real.startswith(current + os.sep) else ():
            yield (current := os.path.join(current, name))


def _existing(folder: str, names: Sequence[str]) -> list[str]:
    return [path for name in names if os.path.isfile(path := os.path.join(folder, name))]


def _read(path: str) -> str:
    with suppress(Refused):
        return read_text(path, _FILE_BYTES) if os.path.isfile(path) else ""
    return ""


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()
