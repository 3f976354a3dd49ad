"""What a copy of an upstream store holds, and how two copies differ, for a person to read."""

from __future__ import annotations

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from engram import limits
from engram.formats.body import read_body
from engram.guards.guard import Guard
from engram.index.database import Index
from engram.index.queries import ACTIVE, Order
from engram.text import normalise


class Served(NamedTuple):
    sha256: str | None
    text: str
    # In plain words, what it stops.
    guard: list[str]


class CopyContents(NamedTuple):
    root: str
    admins: list[str]
    # Who holds each key that may approve, by its fingerprint.
    approvers: dict[str, str]
    # By id. What was autosaved is left out, since it is never served from a copy.
    memories: dict[str, Served]


class DifferenceKind(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    REMOVED = "removed"
    KEY_ADDED = "key added"
    KEY_REMOVED = "key removed"
    ADMIN_ADDED = "admin added"
    ADMIN_REMOVED = "admin removed"


class Difference(NamedTuple):
    kind: DifferenceKind
    # A memory's id in its own store, or a person's name. It and the texts are a stranger's, and not safe to print.
    subject: str
    # The memory's text, or the key's fingerprint.
    text: str = ""
    guard: tuple[str, ...] = ()


NOTHING = CopyContents("", [], {}, {})


def contents_of(index: Index) -> CopyContents:
    memories = {}
    for row in index.memories.rows(ACTIVE.reviewed(), Order.ID):
        content = normalise(index.tree.read(row.path, limits.MEMORY_BYTES) or b"").decode(errors="replace")
        guard = Guard(row.frontmatter).describe() if row.guarded else []
        memories[row.id] = Served(row.sha256, read_body(content).text, guard)
    approvers = index.authority.policy.approvers
    admins = sorted({approver.name for approver in approvers.values() if approver.admin})
    names = {fingerprint: approver.name for fingerprint, approver in approvers.items()}
    return CopyContents(index.authority.root, admins, names, memories)


def differences(old: CopyContents, new: CopyContents, excepted: Collection[str] = ()) -> list[Difference]:
    """Lists what changes for this project's agents, and then who gains or loses the right to change it."""
    found = []
    for identifier, memory in new.memories.items():
        before = old.memories.get(identifier)
        if identifier not in excepted and (not before or before.sha256 != memory.sha256):
            kind = DifferenceKind.CHANGED if before else DifferenceKind.ADDED
            found.append(Difference(kind, identifier, memory.text, tuple(memory.guard)))
    for identifier, memory in old.memories.items():
        if identifier not in excepted and identifier not in new.memories:
            found.append(Difference(DifferenceKind.REMOVED, identifier, memory.text))
    for fingerprint, name in new.approvers.items():
        if fingerprint not in old.approvers:
            found.append(Difference(DifferenceKind.KEY_ADDED, name, fingerprint))
    for fingerprint, name in old.approvers.items():
        if fingerprint not in new.approvers:
            found.append(Difference(DifferenceKind.KEY_REMOVED, name, fingerprint))
    found += [Difference(DifferenceKind.ADMIN_ADDED, name) for name in new.admins if name not in old.admins]
    found += [Difference(DifferenceKind.ADMIN_REMOVED, name) for name in old.admins if name not in new.admins]
    return found
