"""What `sync`, `ci` and the check of a merge return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from engram.trust.problems import Problem


@dataclass(frozen=True)
class Workflow:
    path: str
    written: bool
    # None if it is left to the repository variable ENGRAM_SOURCE.
    source: str | None
    branch: str


@dataclass(frozen=True)
class Hook:
    path: str
    installed: bool
    changed: bool
    # Where the user's own hook is, if there is one.
    kept: str | None
    # Whether core.hooksPath has other repositories run the same file.
    shared: bool = False


@dataclass(frozen=True)
class GuardedLine(Problem):
    """An added line that holds text which a rule guards against."""

    rule: str = ""
    line: int = 0


class ChangeKind(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    SUPERSEDED = "superseded"
    ARCHIVED = "archived"
    REMOVED = "removed"


@dataclass(frozen=True)
class Evidence:
    """A trace. Its text is left out, since a log outlives a branch."""

    trace: str
    source: str
    path: str
    lines: int = 0


@dataclass(frozen=True)
class MergedChange:
    """An approved change to one memory."""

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
    # Its frontmatter, less the keys that every memory has.
    details: Mapping[str, Any] = field(default_factory=dict)
    # What it stops, in plain words.
    guards: Sequence[str] = ()


@dataclass(frozen=True)
class MergedPolicy:
    approvers: list[str]
    new_root: str | None
    diff: str


@dataclass(frozen=True)
class Shared:
    """A candidate that is committed for someone to approve. All of it is its writer's word."""

    id: str
    path: str
    type: str
    text: str
    proposer: str
    excerpt: list[str]
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Unendorsed:
    """A change that too few people have signed."""

    id: str
    path: str
    receipt: str
    needed: int
    signed: list[str]
    could_sign: list[str]
    # Against the base's version.
    diff: str


@dataclass(frozen=True)
class UpstreamChange:
    """What an update of a copy changed. The ids are the upstream's own."""

    name: str
    changes: list[MergedChange]
    policies: list[MergedPolicy]


@dataclass(frozen=True)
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

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **vars(self)}


@dataclass(frozen=True)
class Synced:
    """What `sync` did with one store. It is false if there are problems."""

    store: str
    remote: str
    ok: bool
    # Numbers of commits.
    pulled: int
    pushed: int
    problems: list[Problem]
    # What to do next, if anything.
    advice: str = ""
    # The branch that was pushed in place of the shared one, for a pull request.
    side_branch: str | None = None
    # Whether all that is here has reached the place from which others take it.
    synced: bool = False

    def __bool__(self) -> bool:
        return self.ok
