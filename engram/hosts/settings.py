"""Edits to a host's settings, in JSON, JSONC or TOML, that change nothing else in the file."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from engram.errors import Refused

# Edits to JSON and JSONC that leave every other character where it was.
#
# Comments and trailing commas are blanked out in a copy of equal length, so that the standard parser
# both checks the text and tells where each value lies.

Location = tuple[str | int, ...]

# An atomic group, since Python 3.11.2 misreads a possessive repeat of a group.
_STRING = r'"(?>(?:[^"\\\n]|\\.)*)"?'
_COMMENT = re.compile(rf"{_STRING}|(?P<extra>//[^\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*+,|(?P<extra>,)(?=\s*+[\]}}])")
_PYTHON_NUMBER = re.compile(rf"{_STRING}|(?P<extra>NaN|Infinity)")
_SEPARATOR = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"[ \t]*")
_DECODER = json.JSONDecoder(parse_int=float)  # int() rejects very long numbers


class Dialect(Enum):
    STRICT = auto()
    COMMENTS = auto()
    COMMENTS_AND_TRAILING_COMMAS = auto()


@dataclass(frozen=True)
class _Node:
    key: str | int
    start: int  # of the key, in an object
    value_start: int
    end: int
    value: Any


class JsonDocument:
    def __init__(self, text: str, name: str, dialect: Dialect) -> None:
        self._name = name
        self._dialect = dialect
        self._parse(text)

    def get(self, location: Location, kind: type = object) -> Any:
        """Returns the value there, or None. A value of another kind is refused."""
        node = self._find(location)
        if node and not isinstance(node.value, kind):
            wanted = "a list" if kind is list else "an object"
            raise self.refusal(location, f"`{location[-1]}` should be {wanted}")
        return node.value if node else None

    def put(self, location: Location, value: Any) -> None:
        """Sets a key, making the objects above it where needed."""
        node = self._find(location)
        if node:
            if node.value != value:
                rendered = self._render(value, self._indent_at(node.start))
                self._parse(self.text[: node.value_start] + rendered + self.text[node.end :])
        elif self.get(location[:-1], dict) is None:
            self.put(location[:-1], {location[-1]: value})
        else:
            self._insert(location[:-1], f"{json.dumps(location[-1])}: ", value)

    def append(self, location: Location, value: Any) -> None:
        """Adds an item to a list, making the list where needed."""
        if self.get(location, list) is None:
            self.put(location, [])
        self._insert(location, "", value)

    def remove(self, location: Location) -> None:
        """Removes a value, and then each object or list above it that this leaves empty."""
        node = self._find(location)
        assert node
        text, start = self.text, len(self.text[: node.start].rstrip())
        comma = self._comma_after(node)
        if comma is not None:
            text = text[:comma] + text[comma + 1 :]
        if "\n" in text[start : node.start] and text[node.end :].partition("\n")[0].strip():
            start = node.start  # or the rest of this line could end up in a comment on the line above
        text = text[:start] + text[node.end :]
        previous = len(self._uncommented[: node.start].rstrip()) - 1
        if comma is None and text[previous] == ",":
            text = text[:previous] + text[previous + 1 :]
        self._parse(text)
        self.prune(location[:-1])

    def prune(self, location: Location) -> None:
        node = self._find(location)
        if location and node and not self.text[node.value_start + 1 : node.end - 1].strip():
            self.remove(location)

    def has_comments(self) -> bool:
        return self._uncommented != self.text

    def refusal(self, location: Location, cause: str) -> Refused:
        return self._refusal_at((self._find(location) or self._root).start, cause)

    def _refusal_at(self, offset: int, cause: str) -> Refused:
        line = self.text.count("\n", 0, offset) + 1
        return Refused(f"{self._name}, line {line}: {cause}. Nothing was changed. Fix that, then try again.")

    def _parse(self, text: str) -> None:
        self.text = text
        self._known_children: dict[int, list[_Node]] = {}
        lenient = self._dialect is Dialect.COMMENTS_AND_TRAILING_COMMAS
        self._uncommented = self._blank(_COMMENT, text, "a comment", self._dialect is not Dialect.STRICT)
        self._plain = self._blank(_TRAILING_COMMA, self._uncommented, "a trailing comma", lenient)
        self._blank(_PYTHON_NUMBER, self._plain, "NaN or Infinity", allowed=False)
        if not self._plain.strip():
            self._parse(text + ("\n" if text and not text.endswith("\n") else "") + "{}\n")
            return
        try:
            value = _DECODER.decode(self._plain)
        except json.JSONDecodeError as error:
            raise self._refusal_at(error.pos, f"this is not valid JSON ({error.msg})") from None
        except RecursionError:
            raise self._refusal_at(0, "the values are nested too deeply") from None
        start = len(self._plain) - len(self._plain.lstrip())
        if not isinstance(value, dict):
            raise self._refusal_at(start, "the file should hold one JSON object")
        self._root = _Node("", start, start, len(self._plain.rstrip()), value)

    def _blank(self, pattern: re.Pattern[str], text: str, what: str, allowed: bool) -> str:
        def blank(match: re.Match[str]) -> str:
            extra = match["extra"]
            if not extra:
                return match[0]
            if not allowed:
                raise self._refusal_at(match.start(), f"{what} is not allowed in this file")
            if extra.startswith("/*") and not extra[2:].endswith("*/"):
                raise self._refusal_at(match.start(), "this comment is never closed")
            return re.sub(r"[^\n]", " ", extra)

        return pattern.sub(blank, text)

    def _children(self, parent: _Node) -> list[_Node]:
        if parent.value_start in self._known_children:
            return self._known_children[parent.value_start]
        children = self._known_children[parent.value_start] = []
        position = self._skip(parent.value_start + 1)
        while position < parent.end - 1:
            start, key = position, len(children)
            if isinstance(parent.value, dict):
                key, position = _DECODER.raw_decode(self._plain, position)
                position = self._skip(position)
            value, end = _DECODER.raw_decode(self._plain, position)
            children.append(_Node(key, start, position, end, value))
            position = self._skip(end)
        return children

    def _skip(self, position: int) -> int:
        match = _SEPARATOR.match(self._plain, position)
        return match.end() if match else position

    def _find(self, location: Location) -> _Node | None:
        node = self._root
        for key in location:
            if not isinstance(node.value, dict | list):
                return None
            matches = [child for child in self._children(node) if child.key == key]
            if not matches:
                return None
            if len(matches) > 1:
                raise self._refusal_at(matches[1].start, f"`{key}` is given twice")
            node = matches[0]
        return node

    def _comma_after(self, node: _Node) -> int | None:
        rest = self._uncommented[node.end :].lstrip()
        return len(self.text) - len(rest) if rest.startswith(",") else None

    def _insert(self, location: Location, label: str, value: Any) -> None:
        parent = self._find(location)
        assert parent
        text, children = self.text, self._children(parent)
        # After any comment on the last item, which thus stays with that item.
        position = len(text[: parent.end - 1].rstrip())
        gap, outer = text[position : parent.end - 1], self._indent_at(parent.start)
        if children and "\n" not in gap:
            item = f" {label}{json.dumps(value)}"
        else:
            indent = outer + self._indent_unit()
            if children and "\n" in text[parent.value_start : children[0].start]:
                indent = self._indent_at(children[0].start)
            item = f"\n{indent}{label}{self._render(value, indent)}"
            gap = gap if "\n" in gap else f"\n{outer}"
        head = text[:position]
        if children and self._comma_after(children[-1]) is not None:
            item += ","
        elif children:
            head = f"{head[: children[-1].end]},{head[children[-1].end :]}"
        self._parse(head + item + gap + text[parent.end - 1 :])

    def _indent_at(self, position: int) -> str:
        match = _INDENT.match(self.text, self.text.rfind("\n", 0, position) + 1)
        return match[0] if match else ""

    def _indent_unit(self) -> str:
        return self._indent_at(self._skip(self._root.start + 1)) or "  "

    def _render(self, value: Any, indent: str) -> str:
        inner = indent + self._indent_unit()
        if isinstance(value, dict):
            items = [f"{inner}{json.dumps(key)}: {self._render(item, inner)}" for key, item in value.items()]
            return "{\n" + ",\n".join(items) + f"\n{indent}}}"
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            return "[\n" + ",\n".join(inner + self._render(item, inner) for item in value) + f"\n{indent}]"
        return json.dumps(value, ensure_ascii=False)


# Edits to one table of a TOML file, each checked to change no other setting.


class TomlTable:
    """The table `[section.key]` of a file, however it is written there."""

    def __init__(self, text: str, name: str, section: str, key: str) -> None:
        self._text, self._name, self._section, self._key = text, name, section, key
        try:
            self.value, self._others = self._split(text)
        except tomllib.TOMLDecodeError as error:
            found = re.search(r"\(at line (\d+), column \d+\)$", str(error))
            line = found[1] if found else text.rstrip().count("\n") + 1
            cause = str(error).rpartition(" (at ")[0]
            raise Refused(
                f"{name}, line {line}: this is not valid TOML ({cause}). Nothing was changed. Fix that, then try again."
            ) from None
        except (RecursionError, ValueError):
            raise self._refusal() from None

    def updated(self, values: dict[str, Any]) -> str:
        wanted = {**(self.value or {}), **values}
        if wanted == self.value:
            return self._text

        def append() -> str:
            gap = "" if not self._text else "\n" if self._text.endswith("\n") else "\n\n"
            return f"{self._text}{gap}[{self._section}.{self._key}]\n{tomlkit.dumps(values)}"

        def edit_in_place() -> str:
            document: Any = tomlkit.parse(self._text)
            if self.value is None:
                document[self._section][self._key] = tomlkit.inline_table()
            for key, value in values.items():
                if (self.value or {}).get(key) != value:
                    document[self._section][self._key][key] = value
            return tomlkit.dumps(document)

        return self._first_that_gives(wanted, append, edit_in_place)

    def removed(self) -> str:
        def cut_lines() -> str:
            # tomlkit would also drop the comments above the next table, which it counts as part of this one.
            header = rf"[ \t]*+\[{self._section}\.{self._key}(?:\.[^\]\n]*+)?\].*\n?"
            # These are atomic groups, since Python 3.11.2 misreads a possessive repeat of a group.
            comments = r"(?>(?:[ \t]*+(?:#.*)?\n)*)"
            settings = rf"(?>(?:{comments}[ \t]*+[^\s\[#].*\n?)*)"
            return re.sub(rf"(?m)^\n?{header}{settings}", "", self._text)

        def delete_in_place() -> str:
            document: Any = tomlkit.parse(self._text)
            del document[self._section][self._key]
            return tomlkit.dumps(document)

        return self._first_that_gives(None, cut_lines, delete_in_place)

    def _split(self, text: str) -> tuple[Any, str]:
        """Returns this table, and all the other settings in a form that compares equal even with `nan` in it."""
        data = tomllib.loads(text)
        section = data.pop(self._section, {})
        if not isinstance(section, dict):
            raise self._refusal()
        value = section.pop(self._key, None)
        return value, repr((data, section))

    def _first_that_gives(self, wanted: dict[str, Any] | None, *edits: Callable[[], str]) -> str:
        for edit in edits:
            with suppress(tomllib.TOMLDecodeError, TOMLKitError):
                text = edit()
                if self._split(text) == (wanted, self._others):
                    return text
        raise self._refusal()

    def _refusal(self) -> Refused:
        return Refused(
            f"{self._name}: cannot edit `{self._section}` safely. Nothing was changed. "
            f"Write each entry as a [{self._section}.NAME] table, then try again."
        )
