"""What `status` returns, and `export`, whose module it imports.

They are apart from `results.py`, since each class takes time to make.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engram.admin.upstream_age import CopyAge
    from engram.hosts.health import HostState
    from engram.trust.problems import Problem


class FileChange(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    REMOVED = "removed"


@dataclass(frozen=True)
class ExportedFile:
    path: str
    change: FileChange


@dataclass(frozen=True)
class Export:
    format: str
    visibility: str
    ids: list[str]
    files: list[ExportedFile]
    # The text itself, where it goes to no file.
    content: str | None
    dry_run: bool
    warnings: list[str]


@dataclass(frozen=True)
class Status:
    """What is remembered, and what needs a person."""

    store: str
    store_id: str
    personal_store: str | None
    # Active memory, by type.
    memories: dict[str, int]
    archived: int
    withheld: int
    waiting: int
    conflicts: int
    autosave: bool
    warnings: list[str]
    problems: list[Problem]
    # What is no fault, but is worth a person's time.
    todo: list[Todo]
    upstreams: list[CopyAge]
    # An agent can sign in this store.
    scratch: bool
    # What an agent signed while it could. A person is told this once, and otherwise it is empty.
    signed_by_agent: str
    # Each linked host, with when a hook last ran here and any reason why one would not.
    hosts: list[HostState]
    # The sentence with which `stats` opens.
    usage: str

    @property
    def ok(self) -> bool:
        """Tells whether `verify` would pass."""
        return not self.problems

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **vars(self)}


@dataclass(frozen=True)
class Health:
    """Whether the stores verify. It is false if they do not."""

    ok: bool
    memories: int
    withheld: int
    warnings: list[str]

    def __bool__(self) -> bool:
        return self.ok


class TodoKind(StrEnum):
    HELD_BACK = "held-back"
    WAITING = "waiting"
    UNREADABLE = "unreadable"
    UPSTREAM = "upstream"
    CONFLICTS = "conflicts"
    STALE = "stale"
    CROWDED = "crowded"
    ENDORSE = "endorse"
    ELSEWHERE = "elsewhere"
    UNPUSHED = "unpushed"
    UNCOMMITTED = "uncommitted"
    LINK = "link"
    EXPORT = "export"


@dataclass(frozen=True)
class Todo:
    kind: TodoKind
    detail: str
    remedy: str
