"""What the commands that propose or drop a candidate return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engram.approval.results import Nearby, Plan
    from engram.formats.candidate import PassedLine


@dataclass(frozen=True)
class Redaction:
    # secret or injection
    kind: str
    rule: str
    line: int


@dataclass(frozen=True)
class Observed:
    """What `observe` kept, and how much it found."""

    trace_id: str
    trace_path: str
    wrapper_path: str
    redactions: list[Redaction]
    candidates: int
    passed_over: int
    notices: list[str]
    # How many of a proposer's candidates were left out, because none of their quotes was found.
    dropped: int = 0
    passed_over_lines: Sequence[PassedLine] = ()

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "passed_over_lines"}


@dataclass(frozen=True)
class Classified:
    """What kind of text it is, and where it belongs. `class_` is `class` in the JSON."""

    class_: str
    rule: str
    is_memory: bool
    type: str | None
    writeback_target: str | None
    dry_run: bool

    def to_json(self) -> dict[str, Any]:
        return {name.removesuffix("_"): value for name, value in vars(self).items()}


@dataclass(frozen=True)
class Proposed:
    """A candidate that was checked, and perhaps queued. `class_` is `class` in the JSON."""

    candidate_id: str
    dry_run: bool
    class_: str
    writeback_target: str
    source: str
    owner: str
    visibility: str
    actor: str
    verdict: str
    target: str | None
    warnings: list[str]
    # A person turned this text down, so it is not queued.
    rejected_before: bool
    nearest: list[Nearby]

    def to_json(self) -> dict[str, Any]:
        return {name.removesuffix("_"): value for name, value in vars(self).items()}


@dataclass(frozen=True)
class Promotion:
    decision: str
    dry_run: bool
    id: str | None
    supersedes: str | None
    conflict_id: str | None
    candidate_id: str
    plan: Plan


@dataclass(frozen=True)
class Dropped:
    """A candidate that was rejected or withdrawn."""

    id: str
    # How to commit the deletion of a shared candidate. It is empty for any other.
    next_step: str = ""
