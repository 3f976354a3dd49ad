"""The result of checking a merge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self

from engram.trust.problems import Problem

# The statuses that only the check of a merge gives.
GUARDED = "guarded"
STALE = "stale"


class GuardedLine(Problem):
    """An added line that holds text which a rule guards against."""

    rule: str
    line: int

    def __new__(cls, path: str, status: str, detail: str, remedy: str = "", rule: str = "", line: int = 0) -> Self:
        found = super().__new__(cls, path, status, detail, remedy)
        found.rule, found.line = rule, line
        return found

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "rule": self.rule, "line": self.line}


class ChangeKind(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    SUPERSEDED = "superseded"
    ARCHIVED = "archived"
    REMOVED = "removed"


class _EvidenceFields(NamedTuple):
    trace: str
    source: str
    path: str


class Evidence(_EvidenceFields):
    """A trace. Its text is left out, since a log outlives a branch."""

    lines: int = 0

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "lines": self.lines}


class _ChangeFields(NamedTuple):
    id: str
    kind: ChangeKind
    type: str
    path: str
    text: str
    old_text: str | None
    # Of the frontmatter and text together, for a memory that was changed.
    diff: str
    superseded_by: str | None
    # The policy's names for all who signed or endorsed a step of it.
    approvers: list[str]
    proposer: str
    via: str
    evidence: list[Evidence]


class MergedChange(_ChangeFields):
    """An approved change to one memory."""

    # Its frontmatter, less the keys that every memory has.
    details: Mapping[str, Any] = {}
    # What it stops, in plain words.
    guards: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "details": self.details, "guards": self.guards}


class MergedPolicy(NamedTuple):
    approvers: list[str]
    new_root: str | None
    diff: str


class _SharedFields(NamedTuple):
    id: str
    path: str
    type: str
    text: str
    proposer: str
    excerpt: list[str]


class Shared(_SharedFields):
    """A candidate that is committed for someone to approve. All of it is its writer's word."""

    details: Mapping[str, str] = {}

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "details": self.details}


class Unendorsed(NamedTuple):
    """A change that too few people have signed."""

    id: str
    path: str
    receipt: str
    needed: int
    signed: list[str]
    could_sign: list[str]
    # Against the base's version.
    diff: str


class UpstreamChange(NamedTuple):
    """What an update of a copy changed. The ids are the upstream's own."""

    name: str
    changes: list[MergedChange]
    policies: list[MergedPolicy]


@dataclass
class MergeCheck:
    """What merging one commit into another would give. It is false if there are problems."""

    # The commits that were compared.
    base: str
    head: str
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    # How many are in good order after the merge.
    memories: int = 0
    receipts: int = 0
    stores: list[str] = field(default_factory=list)
    changes: list[MergedChange] = field(default_factory=list)
    policies: list[MergedPolicy] = field(default_factory=list)
    candidates: list[Shared] = field(default_factory=list)
    # Commands that bring back what the branch deleted.
    repairs: list[str] = field(default_factory=list)
    # Every trace that the merge would publish, whether or not a memory rests on it.
    evidence: list[Evidence] = field(default_factory=list)
    unendorsed: list[Unendorsed] = field(default_factory=list)
    upstreams: list[UpstreamChange] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def _asdict(self) -> dict[str, Any]:
        return {"ok": self.ok, **vars(self)}
