"""What `link` and `unlink` return."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass
from enum import StrEnum

from engram.hosts.runs import size_limit
from engram.text import decode, printable


class FileAction(StrEnum):
    CREATE = "create"
    CHANGE = "change"
    DELETE = "delete"


@dataclass(frozen=True)
class LinkChange:
    """A file's bytes before and after. None stands for a file that does not exist."""

    path: str
    before: bytes | None
    after: bytes | None
    # What to tell the person, if this is not one of the changes that they asked for.
    reason: str = ""

    @property
    def action(self) -> FileAction:
        if self.before is None:
            return FileAction.CREATE
        if self.after is None:
            return FileAction.DELETE
        return FileAction.CHANGE

    def to_json(self) -> dict[str, str]:
        return {"path": self.path, "action": self.action, "diff": self.diff()}

    def diff(self) -> str:
        """Returns a unified diff that is safe to print."""
        lines = difflib.unified_diff(
            _lines(as_text(self.before, self.path) or ""),
            _lines(as_text(self.after, self.path) or ""),
            "/dev/null" if self.before is None else f"a/{self.path.lstrip('/')}",
            "/dev/null" if self.after is None else f"b/{self.path.lstrip('/')}",
        )
        return printable("".join(line.removesuffix("\n") + "\n" for line in lines))


def as_text(data: bytes | None, path: str) -> str | None:
    return None if data is None else decode(data, path, size_limit(path))


def _lines(text: str) -> list[str]:
    # splitlines() also splits at characters that JSON allows inside a string.
    return re.findall(r"[^\n]*\n|[^\n]+", text)


@dataclass(frozen=True)
class Linked:
    hosts: list[str]
    changes: list[LinkChange]
    written: bool
    notes: list[str]
