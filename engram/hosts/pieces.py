"""The pieces that `link` puts into a file, and how each is recognised and taken out again.

A piece works on text with LF line endings. None stands for a file that does not exist.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from engram.errors import Refused
from engram.hosts.json_edit import Dialect, JsonDocument, Location
from engram.hosts.texts import IDENTITY
from engram.hosts.toml_edit import TomlTable

SERVER = "engram"
BEGIN = "<!-- engram:begin -->"
END = "<!-- engram:end -->"

_PROGRAM = re.compile(r"(?:.*[/\\])?engram(?:\.exe)?")
_SHELL_OPERATOR = re.compile(r"[;&|<>`\n]")


class Piece(Protocol):
    @property
    def path(self) -> str: ...

    def add(self, text: str | None, identity: str) -> str: ...

    def remove(self, text: str) -> str | None: ...


def _runs(words: list[Any], *arguments: str) -> bool:
    """Whether these words run engram so, by any launcher: `uv run engram`, `.venv/bin/engram`."""
    return all(isinstance(word, str) for word in words) and any(
        _PROGRAM.fullmatch(word) and tuple(words[after : after + len(arguments)]) == arguments
        for after, word in enumerate(words, 1)
    )


def _with_identity(words: list[str], identity: str) -> list[str]:
    for index, word in enumerate(words):
        if word == "--identity" or word.startswith("--identity="):
            rest = words[index + (1 if "=" in word else 2) :]
            return [*words[:index], "--identity", identity, *rest]
    return [*words, "--identity", identity]


def _server_words(entry: Any) -> list[Any]:
    if not isinstance(entry, dict):
        return []
    command, arguments = entry.get("command"), entry.get("args", [])
    if isinstance(command, list):
        return command
    return [command, *arguments] if isinstance(arguments, list) else []


def _is_linked_server(entry: Any) -> bool:
    words = _server_words(entry)
    return _runs(words, "mcp") and "--identity" in words and "--allow-propose" in words


def _server_command(entry: Any, identity: str, path: str) -> list[str]:
    """The command to write. An existing entry keeps its launcher and its other flags."""
    words = ["engram", "mcp"] if entry is None else _server_words(entry)
    if not _runs(words, "mcp"):
        raise Refused(
            f"{path} already has a server named `{SERVER}`, which does not run `engram mcp`. "
            "Nothing was changed. Rename or remove it, then try again."
        )
    words = _with_identity(words, identity)
    return words if "--allow-propose" in words else [*words, "--allow-propose"]


@dataclass(frozen=True)
class JsonFile:
    path: str
    dialect: Dialect
    # What a new file starts with. A file left with no more than this is removed.
    preamble: Mapping[str, Any] = field(default_factory=dict)

    def open(self, text: str | None) -> JsonDocument:
        document = JsonDocument(text or "", self.path, self.dialect)
        if not document.get(()):
            for key, value in self.preamble.items():
                document.put((key,), value)
        return document

    def leftover(self, document: JsonDocument) -> str | None:
        is_empty = document.get(()) in ({}, self.preamble) and not document.has_comments()
        return None if is_empty else document.text


@dataclass(frozen=True)
class JsonServer:
    file: JsonFile
    section: str
    type: str = ""
    command_is_list: bool = False

    @property
    def path(self) -> str:
        return self.file.path

    def add(self, text: str | None, identity: str) -> str:
        document = self.file.open(text)
        location = (self.section, SERVER)
        entry = document.get(location, dict)
        words = _server_command(entry, identity, self.path)
        values: dict[str, Any] = {"type": self.type} if self.type and entry is None else {}
        values |= {"command": words} if self.command_is_list else {"command": words[0], "args": words[1:]}
        for key, value in values.items():
            document.put((*location, key), value)
        return document.text

    def remove(self, text: str) -> str | None:
        document = self.file.open(text)
        if not _is_linked_server(document.get((self.section, SERVER))):
            return text
        document.remove((self.section, SERVER))
        return self.file.leftover(document)


@dataclass(frozen=True)
class TomlServer:
    path: str
    section: str

    def add(self, text: str | None, identity: str) -> str:
        table = TomlTable(text or "", self.path, self.section, SERVER)
        words = _server_command(table.value, identity, self.path)
        return table.updated({"command": words[0], "args": words[1:]})

    def remove(self, text: str) -> str | None:
        table = TomlTable(text, self.path, self.section, SERVER)
        if not _is_linked_server(table.value):
            return text
        rest = table.removed()
        return rest if rest.strip() else None


@dataclass(frozen=True)
class Hooks:
    file: JsonFile
    host: str
    # Engram's event -> the host's name for it, and a timeout in the host's unit.
    events: Mapping[str, tuple[str, int]]
    # Whether an event lists groups of handlers, or the handlers themselves.
    grouped: bool = True

    @property
    def path(self) -> str:
        return self.file.path

    def add(self, text: str | None, identity: str) -> str:
        document = self.file.open(text)
        for event, (name, timeout) in self.events.items():
            if location := self._find(document, event):
                words = document.get((*location, "command")).split(" ")
                document.put((*location, "command"), " ".join(_with_identity(words, identity)))
            else:
                command = f"engram hook {event} --host {self.host} --identity {identity}"
                handler = {"type": "command", "command": command, "timeout": timeout}
                document.append(("hooks", name), {"hooks": [handler]} if self.grouped else handler)
        return document.text

    def remove(self, text: str) -> str | None:
        document = self.file.open(text)
        untouched = document.text
        for event in self.events:
            if location := self._find(document, event):
                # A group goes with its last handler, even if someone has given it a matcher.
                is_alone = self.grouped and len(document.get(location[:-1])) == 1
                document.remove(location[:-2] if is_alone else location)
        return text if document.text == untouched else self.file.leftover(document)

    def _find(self, document: JsonDocument, event: str) -> Location | None:
        location = ("hooks", self.events[event][0])
        for index, item in enumerate(document.get(location, list) or []):
            if self._is_ours(item, event):
                return (*location, index)
            handlers = item.get("hooks") if isinstance(item, dict) else None
            for position, handler in enumerate(handlers if isinstance(handlers, list) else []):
                if self._is_ours(handler, event):
                    return (*location, index, "hooks", position)
        return None

    def _is_ours(self, handler: Any, event: str) -> bool:
        command = handler.get("command") if isinstance(handler, dict) else None
        return (
            isinstance(command, str)
            and not _SHELL_OPERATOR.search(command)
            and _runs(command.split(" "), "hook", event, "--host", self.host)
        )


@dataclass(frozen=True)
class Block:
    """Text between two markers, in a file that may hold more."""

    path: str
    body: str
    # What precedes the block in a file that exists only for its sake, such as a skill.
    head: str = ""

    def add(self, text: str | None, identity: str) -> str:
        block = f"{BEGIN}\n\n{self.body.replace(IDENTITY, identity)}\n{END}"
        if not text:
            return f"{self.head}{block}\n"
        if span := self._find(text):
            return text[: span[0]] + block + text[span[1] :]
        if self.head:
            return text  # the user's own command of this name
        # The file goes on ending as it did, which tells `remove` how to restore it.
        return f"{text}\n{block}\n" if text.endswith("\n") else f"{text}\n\n{block}"

    def remove(self, text: str) -> str | None:
        if not (span := self._find(text)):
            return text
        before, after = text[: span[0]], text[span[1] :]
        if (before + after).split() == self.head.split():
            return None
        if not after:
            return before.removesuffix("\n").removesuffix("\n")
        after = after.removeprefix("\n")
        if before.endswith("\n\n") and after[:1] in ("", "\n"):
            before = before[:-1]
        return before + (after if before else after.removeprefix("\n"))

    def _find(self, text: str) -> tuple[int, int] | None:
        markers = list(re.finditer(rf"(?m)^({BEGIN}|{END})[ \t]*$", text))
        if not markers:
            return None
        if [marker[1] for marker in markers] != [BEGIN, END]:
            line = text.count("\n", 0, markers[-1].start()) + 1
            raise Refused(
                f"{self.path}, line {line}: expected one {BEGIN} followed by one {END}. "
                "Nothing was changed. Restore or remove the markers, then try again."
            )
        return markers[0].start(), markers[1].end()
