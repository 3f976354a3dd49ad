"""Conflicts, the guards in force, and an actor's rights.

Approvals, `status` and the hooks use these. They are apart from `results.py`, since each class takes time to make.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engram.formats.policy import Source


class ConflictKind(StrEnum):
    # The challenger lost to the existing memory, and was never written.
    CANDIDATE = "candidate"
    # Both sides are active: they claim one key, or two branches replaced one memory with them.
    MEMORY = "memory"
    # Both sides are served: the existing memory is an upstream's, and the challenger is the project's own.
    UPSTREAM = "upstream"


@dataclass(frozen=True)
class Side:
    id: str
    source: str
    priority: int
    visibility: str
    text: str


@dataclass(frozen=True)
class Conflict:
    id: str
    key: str
    # A ConflictKind.
    kind: str
    existing: Side
    challenger: Side


@dataclass(frozen=True)
class GuardedRule:
    id: str
    text: str
    fields: dict[str, Any]
    # The name of the upstream store that it comes from, if any.
    upstream: str


@dataclass(frozen=True)
class InForce:
    # Each was approved by a person, and passed the gate just now. A withheld rule is here as its last version
    # that counted, and is here twice if two branches each approved one.
    rules: list[GuardedRule]
    # The ids of rules, and the names of upstreams, that fail verification. Those not in `rules` may have lost a guard.
    withheld: list[str]
    # The folder of each store.
    stores: list[str]
    # The folders and files of which one changes when any of this does.
    watched: list[str]
    # Why what git has fetched of the memory branch is not in force, if it is not.
    held_back: str = ""


@dataclass(frozen=True)
class ShownSource:
    """A source of the policy, with how many active memories it has, and whether the reader may propose to it."""

    source: str
    priority: int
    owner: str
    visibility: str
    folder: str | None
    exclusive: bool
    approvals: int
    memories: int
    may_propose: bool


@dataclass(frozen=True)
class Rights:
    reads_everything: bool
    promotes: bool
    # The sources that it may propose to, its usual one first.
    proposes: dict[str, Source]
