"""Open conflicts: a candidate that lost to a higher priority, or two memories that claim one key."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from engram import limits
from engram.index.filters import ACTIVE
from engram.index.open_store import VerifiedMemory
from engram.recall.view import View
from engram.store.location import Store, personal_store
from engram.store.tree import DiskTree
from engram.text import content_hash

FOLDER = "inbox/conflicts"


class Side(NamedTuple):
    id: str
    source: str
    priority: int
    visibility: str
    text: str


class Conflict(NamedTuple):
    id: str
    key: str
    # "candidate" lost to the existing memory and was never written; with "memory", both sides are active.
    kind: str
    existing: Side
    challenger: Side


def side_of(view: View, entry: VerifiedMemory) -> Side:
    return Side(entry.id, entry.source, view.source(entry.source).priority, entry.visibility, entry.body.text)


def conflict_id(*parts: str) -> str:
    return "conflict-" + content_hash("\0".join(parts))[:10]


def open_conflicts(view: View) -> list[Conflict]:
    conflicts = [conflict for _, conflict in recorded_conflicts(view)]
    keys = sorted(row.key or "" for _, row in view.select(ACTIVE.keyed()))
    for key in dict.fromkeys(key for key, following in pairwise(keys) if key == following):
        sides = sorted((side_of(view, e) for e in view.holders_of(key)), key=lambda side: -side.priority)
        conflicts += [
            Conflict(conflict_id(sides[0].id, side.id), key, "memory", sides[0], side)
            for side in sides[1:]
            if compete(view, sides[0].source, side.source)
        ]
    return conflicts


def compete(view: View, first: str, second: str) -> bool:
    """An agent's own private source shares no keys with another private source."""
    sources = view.source(first), view.source(second)
    private = all(source.visibility == "private" for source in sources)
    return first == second or not (private and any(source.exclusive for source in sources))


def recorded_conflicts(view: View) -> Iterator[tuple[Store, Conflict]]:
    """Those whose winner is still active, and whose sides the reader may both see."""
    for store in dict.fromkeys([view.open_stores[0].store, personal_store()]):
        tree = DiskTree(store.path)
        for name in sorted(tree.entries(FOLDER)):
            with suppress(ValueError, KeyError, TypeError):
                record: dict[str, Any] = json.loads(tree.read(f"{FOLDER}/{name}", limits.NOTE_BYTES) or b"")
                challenger = Side(*(kind(record["challenger"][f]) for f, kind in _SIDE_TYPES.items()))
                winner = view.get(str(record["existing"]))
                if (
                    winner
                    and winner.is_active
                    and record["project"] in view.project_ids
                    and view.may_read(store, challenger.source, challenger.visibility)
                ):
                    identifier, key = name.removesuffix(".json"), str(record["key"])
                    yield store, Conflict(identifier, key, "candidate", side_of(view, winner), challenger)


_SIDE_TYPES: dict[str, Any] = {"id": str, "source": str, "priority": int, "visibility": str, "text": str}
