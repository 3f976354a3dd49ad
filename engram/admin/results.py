"""What the commands for keys, policy, roots and upstreams return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engram.trust.problems import Problem


@dataclass(frozen=True)
class AutosaveSettings:
    """The limits of autosave. While it is off, they are empty and the JSON has only `enabled`."""

    enabled: bool
    types: list[str] = field(default_factory=list)
    scopes: list[str] = field(default_factory=list)
    min_confidence: float = 0.0
    daily_limit: int = 0
    requested_only: bool = False

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self)) if self.enabled else {"enabled": False}


@dataclass(frozen=True)
class Harvest:
    autosaved: list[str]
    queued: list[str]
    # Hashes of the texts that were dealt with, to pass as `handled` for the same chat.
    handled: list[str]


@dataclass(frozen=True)
class Key:
    name: str
    key: str
    admin: bool
    sources: list[str]
    add_only: bool
    fingerprint: str
    # How many receipts of memory it has signed.
    approvals: int


@dataclass(frozen=True)
class Keys:
    store_id: str
    keys: list[Key]
    # With the rights that they last had.
    removed: list[Key]


@dataclass(frozen=True)
class ShownPolicy:
    store_id: str
    path: str
    # Whether the file is the signed policy.
    applied: bool
    policy: dict[str, Any]
    text: str
    # Why it is not applied.
    problems: list[Problem]


@dataclass(frozen=True)
class ValidPolicy:
    ok: bool
    path: str
    applied: bool


@dataclass(frozen=True)
class Restored:
    restored: list[str]
    # Where the edits that were undone now are.
    kept: list[str]
    left: list[str]


@dataclass(frozen=True)
class Root:
    store_id: str
    signer: str
    fingerprint: str
    replaces: str | None
    # The root that this clone trusted before.
    previous: str | None
    trusted: bool


@dataclass(frozen=True)
class Pick:
    receipt: str
    admins: list[str]
    # The paths of the policy receipts that this clone now ignores.
    overruled: list[str]


class CopyState(StrEnum):
    CURRENT = "current"
    UPDATED = "updated"
    # Only a check finds this: the copy is not what the URL serves.
    DIFFERS = "differs"
    # The URL could not be reached, or what it serves may not replace the copy.
    FAILED = "failed"


@dataclass(frozen=True)
class UpdatedCopy:
    name: str
    state: CopyState
    changes: list[Difference]
    # Why it failed, or how it differs beyond its changes.
    problem: str = ""


@dataclass(frozen=True)
class UpdatedUpstreams:
    ok: bool
    upstreams: list[UpdatedCopy]
    # What to run to share the update. It is empty if nothing was written.
    next_step: str = ""
    # Such as a key that an upstream has removed, and that can still approve here.
    warnings: Sequence[str] = ()

    def __bool__(self) -> bool:
        return self.ok


class DifferenceKind(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    REMOVED = "removed"
    KEY_ADDED = "key added"
    KEY_REMOVED = "key removed"
    ADMIN_ADDED = "admin added"
    ADMIN_REMOVED = "admin removed"


@dataclass(frozen=True)
class Difference:
    kind: DifferenceKind
    # A memory's id in its own store, or a person's name. It and the texts are a stranger's, and not safe to print.
    subject: str
    # The memory's text, or the key's fingerprint.
    text: str = ""
    guard: tuple[str, ...] = ()
