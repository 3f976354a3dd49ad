"""What `status`, `doctor`, `audit`, `scan`, `export`, `show` and `demo` return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from engram.recall.hits import Hit

if TYPE_CHECKING:
    from engram.trust.problems import KeyChange
from engram.hosts.results import LinkChange


@dataclass(frozen=True)
class Event:
    """One thing that happened."""

    time: str
    event: str
    # Of a memory, a candidate or a conflict.
    id: str | None = None
    source: str | None = None
    # Who proposed, or who withdrew.
    actor: str | None = None
    reason: str | None = None
    # The candidate that a promoted memory waited as.
    candidate_id: str | None = None
    conflict_id: str | None = None
    # These come from a signed receipt. Without one, the event is only this machine's word.
    receipt: str | None = None
    approver: str | None = None
    via: str | None = None
    # Of the key that signed.
    fingerprint: str | None = None
    # The hash of the memory's file or the policy's text that was signed.
    sha256: str | None = None
    # For a policy: who gained or lost what, every key that could then approve, and the sources that needed several.
    changes: Sequence[KeyChange] = ()
    approvers: Sequence[KeyChange] = ()
    approvals: Mapping[str, int] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        approvers = [{"name": key.name, "fingerprint": key.fingerprint, "rights": key.after} for key in self.approvers]
        return {**vars(self), "approvers": approvers}


@dataclass(frozen=True)
class Audit:
    # Of all that match, whatever the limit.
    counts: dict[str, int]
    total: int
    events: list[Event]
    # The upstream memories that the policy's `except` leaves out today, as `name:id`.
    left_out: Sequence[str] = ()


@dataclass(frozen=True)
class Demo:
    name: str
    ok: bool
    # How many checks passed.
    checks: int
    steps: list[Step]


@dataclass(frozen=True)
class Step:
    kind: Literal["note", "command", "output", "passed", "failed"]
    text: str


@dataclass(frozen=True)
class Diagnosis:
    ok: bool
    problems: list[Check]
    warnings: list[Check]
    checks: list[Check]

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    remedy: str | None = None
    # "workspace" or "personal".
    store: str = "workspace"


@dataclass(frozen=True)
class Line:
    # In the note or chat. None for an excerpt that does not say where its lines stood.
    number: int | None
    text: str
    speaker: str = ""


@dataclass(frozen=True)
class Support:
    trace: str
    # The file or chat that it was taken from.
    source: str
    # A Basis: statement, note, chat, guidance or import.
    kind: str
    # Empty if no line says what the memory does.
    lines: list[Line]


@dataclass(frozen=True, kw_only=True)
class ShownMemory(Hit):
    """What `explain` gives, with the whole frontmatter and the words that the memory rests on."""

    fields: dict[str, Any]
    # None for an actor, who is shown no evidence. The JSON then leaves it out.
    support: list[Support] | None = None

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "support" or value is not None}


@dataclass(frozen=True)
class ShownTrace:
    """A trace of evidence, with the ids of the memories that cite it."""

    id: str
    path: str
    source: str
    kind: str
    text: str
    lines: list[Line]
    cited_by: list[str]


ExposureKind = Literal["secret", "email", "home-path", "unscanned"]


@dataclass(frozen=True)
class Exposure:
    # `unscanned` is for what could not be looked at.
    kind: ExposureKind
    rule: str
    # None in a commit's message.
    path: str | None
    line: int | None = None
    commit: str | None = None
    email: str | None = None


@dataclass(frozen=True)
class Identity:
    email: str
    names: list[str]
    # approver, commit or both.
    roles: list[str]
    allowed: bool


@dataclass(frozen=True)
class Scan:
    ok: bool
    findings: list[Exposure]
    identities: list[Identity]
    files: int
    # None if history was left out.
    commits: int | None
    # Files in the working tree that are not meant for the public, whatever they hold.
    team_memories: int
    allow_list: str


@dataclass(frozen=True)
class Uninstalled:
    # Each thing that is taken out, in words.
    removed: list[str]
    # The changes that put moved rules back in their files.
    rules: list[LinkChange]
    # Each thing that stays, and where it is.
    kept: list[str]
    notes: list[str]
    written: bool = False
