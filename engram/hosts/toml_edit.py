"""Edits to one table of a TOML file, each checked to change no other setting."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from engram.errors import Refused


class TomlTable:
    """The table `[section.key]` of a file, however it is spelt there."""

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
