"""The entries and command lines that `link` puts into a file, and how each is recognised and taken out again.

A piece works on text with LF line endings. None stands for a file that does not exist.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from engram.formats.marked_block import MarkedBlock
from engram.hosts.settings import Dialect, JsonDocument, Location, TomlTable
from engram.hosts.texts import IDENTITY

SERVER = "engram"
IN_MARKDOWN = MarkedBlock("<!-- engram:begin -->", "<!-- engram:end -->")
IN_JAVASCRIPT = MarkedBlock("// engram:begin", "// engram:end")


class Piece(Protocol):
    @property
    def path(self) -> str: ...

    def add(self, text: str | None, options: Options) -> str: ...

    def remove(self, text: str) -> str | None: ...

    def commands(self, text: str) -> list[list[str]]:
        """Returns the words of each command by which this piece, as it stands in the text, runs Engram."""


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
    # The keys by which the host calls the server's tools without a prompt.
    grants: Mapping[str, Any] = field(default_factory=dict)
    # What this host needs on the command line, besides.
    flags: Sequence[str] = ()

    @property
    def path(self) -> str:
        return self.file.path

    def add(self, text: str | None, options: Options) -> str:
        document = self.file.open(text)
        location = (self.section, SERVER)
        entry = document.get(location, dict)
        if is_foreign_server(entry):
            return document.text
        words = server_command(entry, options)
        if self.flags and self.flags[0] not in words:
            words += self.flags
        if self.type and entry is None:
            document.put((*location, "type"), self.type)
        if self.command_is_list:
            document.put((*location, "command"), words)
        else:
            document.put((*location, "command"), words[0])
            document.put((*location, "args"), words[1:])
        if "--allow-promote" not in words and self.grants.keys().isdisjoint(entry or ()):
            for key, value in self.grants.items():
                document.put((*location, key), value)
        return document.text

    def is_foreign(self, text: str) -> bool:
        return is_foreign_server(self.file.open(text).get((self.section, SERVER)))

    def remove(self, text: str) -> str | None:
        if not self.commands(text):
            return text
        document = self.file.open(text)
        document.remove((self.section, SERVER))
        return self.file.leftover(document)

    def commands(self, text: str) -> list[list[str]]:
        entry = self.file.open(text).get((self.section, SERVER))
        return [server_words(entry)] if is_linked_server(entry) else []


@dataclass(frozen=True)
class TomlServer:
    path: str
    section: str
    # The variables that the host is to pass on to the server.
    variables: Sequence[str]

    def add(self, text: str | None, options: Options) -> str:
        table = TomlTable(text or "", self.path, self.section, SERVER)
        if is_foreign_server(table.value):
            return text or ""
        words = server_command(table.value, options)
        variables = (table.value or {}).get("env_vars", list(self.variables))
        return table.updated({"command": words[0], "args": words[1:], "env_vars": variables})

    def is_foreign(self, text: str) -> bool:
        return is_foreign_server(TomlTable(text, self.path, self.section, SERVER).value)

    def remove(self, text: str) -> str | None:
        if not self.commands(text):
            return text
        rest = TomlTable(text, self.path, self.section, SERVER).removed()
        return rest if rest.strip() else None

    def commands(self, text: str) -> list[list[str]]:
        entry = TomlTable(text, self.path, self.section, SERVER).value
        return [server_words(entry)] if is_linked_server(entry) else []


class HookBinding(NamedTuple):
    ours: str
    theirs: str
    # In the host's unit.
    timeout: int
    # The tools that it is run for. Without one, it is run for all.
    matcher: str = ""
    # The matcher that Engram 0.2 wrote, which is Engram's to replace. Any other is the person's own.
    earlier_matcher: str = ""


@dataclass(frozen=True)
class Hooks:
    file: JsonFile
    host: str
    events: Sequence[HookBinding]
    # Whether an event lists groups of handlers, or the handlers themselves.
    grouped: bool = True
    # Where the same file lists the tools that need no prompt, and which to put there. They come and go with the hooks,
    # so that a grant which the person made in a file without Engram's hooks is never taken for Engram's.
    allow_list: Location = ()
    allowed: Sequence[str] = ()
    # What Engram 0.2 put on that list, and is now only taken off it.
    earlier_allowed: Sequence[str] = ()

    @property
    def path(self) -> str:
        return self.file.path

    def add(self, text: str | None, options: Options) -> str:
        document = self.file.open(text)
        # A further hook starts Engram in the same way as those that are there.
        lines = self._lines(document)
        model = lines[0] if lines else HookLine(["engram"], "", ["--host", self.host])
        if lines:
            self._disallow(document, self.earlier_allowed)
        for event in self.events:
            found = self._find(document, event)
            if found:
                location, line = found
                document.put((*location, "command"), line.written(options))
                if event.earlier_matcher and _is_alone(document, location):
                    matcher = (*location[:-2], "matcher")
                    if document.get(matcher) == event.earlier_matcher:
                        document.put(matcher, event.matcher)
            else:
                command = model._replace(event=event.ours).written(options)
                document.append(("hooks", event.theirs), self._entry(event, command))
        for tool in self.allowed if options.grants else ():
            if tool not in (document.get(self.allow_list, list) or []):
                document.append(self.allow_list, tool)
        return document.text

    def remove(self, text: str) -> str | None:
        document = self.file.open(text)
        if not self._lines(document):
            return text
        self._disallow(document, [*self.allowed, *self.earlier_allowed])
        for event in reversed(self.events):
            found = self._find(document, event)
            if found:
                location = found[0]
                # A group goes with its last handler, even if someone has changed its matcher.
                document.remove(location[:-2] if _is_alone(document, location) else location)
        return self.file.leftover(document)

    def commands(self, text: str) -> list[list[str]]:
        return [[*line.launcher, *line.flags] for line in self._lines(self.file.open(text))]

    def _disallow(self, document: JsonDocument, tools: Sequence[str]) -> None:
        for tool in reversed(tools):
            listed = document.get(self.allow_list, list) or []
            if tool in listed:
                document.remove((*self.allow_list, listed.index(tool)))

    def _entry(self, event: HookBinding, command: str) -> dict[str, Any]:
        handler = {"type": "command", "command": command, "timeout": event.timeout}
        if not self.grouped:
            return handler
        if event.matcher:
            return {"matcher": event.matcher, "hooks": [handler]}
        return {"hooks": [handler]}

    def _lines(self, document: JsonDocument) -> list[HookLine]:
        found = [self._find(document, event) for event in self.events]
        return [line for _, line in filter(None, found)]

    def _find(self, document: JsonDocument, event: HookBinding) -> tuple[Location, HookLine] | None:
        for location, handler in _handlers(document, ("hooks", event.theirs)):
            line = HookLine.read(handler.get("command"), self.host)
            if line and line.event == event.ours:
                return location, line
        return None


def _is_alone(document: JsonDocument, handler: Location) -> bool:
    """Tells whether a handler stands in a group, with no other."""
    return len(handler) > 3 and len(document.get(handler[:-1])) == 1


def _handlers(document: JsonDocument, event: Location) -> list[tuple[Location, dict[str, Any]]]:
    """Lists an event's handlers, whether they stand in groups or not."""
    handlers: list[tuple[Location, dict[str, Any]]] = []
    for index, item in enumerate(document.get(event, list) or []):
        if not isinstance(item, dict):
            continue
        handlers.append(((*event, index), item))
        if isinstance(item.get("hooks"), list):
            for position, handler in enumerate(item["hooks"]):
                if isinstance(handler, dict):
                    handlers.append(((*event, index, "hooks", position), handler))
    return handlers


@dataclass(frozen=True)
class MarkedText:
    """Text between two markers, in a file that may hold more."""

    path: str
    body: str
    # What precedes the block in a file that `link` makes.
    head: str
    # The head that Engram 0.1 wrote, which is Engram's to replace or remove too.
    earlier_head: str = ""
    # Whether the file exists only for the block's sake, as a skill does. One without the block is then the user's own.
    whole_file: bool = True
    markers: MarkedBlock = IN_MARKDOWN

    def add(self, text: str | None, options: Options) -> str:
        block = f"{self.markers.begin}\n\n{self.body.replace(IDENTITY, options.identity)}\n{self.markers.end}"
        if not text or self.remove(text) is None:
            return f"{self.head}{block}\n"
        if self.is_users_own(text):
            return text
        return self.markers.put(text, block, self.path)

    def remove(self, text: str) -> str | None:
        rest = self.markers.remove(text, self.path)
        if rest != text and self._is_head(rest):
            return None
        return rest

    def commands(self, text: str) -> list[list[str]]:
        return []

    def is_users_own(self, text: str) -> bool:
        return self.whole_file and not self.markers.find(text, self.path)

    def _is_head(self, text: str) -> bool:
        return text.split() == self.head.split() or text.split() == self.earlier_head.split()


# The command lines that `link` writes into a host's settings, and how one is recognised after a person's edits.
#
# A person may run Engram through any launcher, as `uv run engram` or `.venv/bin/engram`, and may add flags.

# Ends each hook's line, so that the hook is silent where Engram is missing or too old for it. A failure would make
# Copilot deny the call, and Gemini CLI would show stderr. A POSIX shell and PowerShell must both read it, and Windows
# PowerShell 5 has no `||`. To the one, `${null-/dev/null}` is /dev/null, and to the other an unset variable, which
# discards too. Only PowerShell heeds the trap, wherever it stands: it hides the error for a missing program.
FALLBACK = " 2>${null-/dev/null}; exit 0; trap {continue}"
_EARLIER_FALLBACKS = (" || echo {}", "; exit 0")
_SERVER_FLAGS = ("--identity", "--allow-propose", "--allow-promote", "--brief", "--share", "--store", "--folder")

_PROGRAM = re.compile(r"(?:.*[/\\])?engram(?:\.exe)?")
_SHELL_OPERATOR = re.compile(r"[;&|<>`\n]")


class Options(NamedTuple):
    """What the person chose when linking."""

    identity: str
    share: bool = False
    user: bool = False
    # Off where the server named `engram` is another product's, whose tools must not be granted.
    grants: bool = True


class HookLine(NamedTuple):
    launcher: list[str]
    event: str
    # From `--host` on.
    flags: list[str]

    @classmethod
    def read(cls, command: Any, host: str) -> HookLine | None:
        """Returns None unless the command runs one of Engram's hooks for this host, and does nothing else."""
        if not isinstance(command, str):
            return None
        for ending in (FALLBACK, *_EARLIER_FALLBACKS):
            command = command.removesuffix(ending)
        if _SHELL_OPERATOR.search(command):
            return None
        words = command.split(" ")
        # Earlier releases wrote `--hook`.
        for verb in ("hook", "--hook"):
            position = _position_of(verb, words)
            if position and words[position + 2 : position + 4] == ["--host", host]:
                return cls(words[:position], words[position + 1], words[position + 2 :])
        return None

    def written(self, options: Options) -> str:
        words = [*self.launcher, "hook", self.event, *_with_identity(self.flags, options.identity)]
        if options.user and "--user" not in words:
            words.append("--user")
        return " ".join(words) + FALLBACK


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


def is_foreign_server(entry: Any) -> bool:
    """Tells whether an entry may be another product's. Several are started as `engram mcp`, so only flags can tell."""
    if entry is None:
        return False
    words = server_words(entry)
    position = _position_of("mcp", words)
    flags = {word.partition("=")[0] for word in words[position:] if word.startswith("-")} if position else set()
    return not flags or not flags.issubset(_SERVER_FLAGS)


def server_command(entry: Any, options: Options) -> list[str]:
    """Returns the command to write. An existing entry keeps its launcher and its other flags."""
    words = ["engram", "mcp"] if entry is None else server_words(entry)
    words = _with_identity(words, options.identity)
    words += [flag for flag in ("--allow-propose", "--brief") if flag not in words]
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
