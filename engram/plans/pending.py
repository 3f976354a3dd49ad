"""What has become of the candidates that an actor may know of."""

from __future__ import annotations

from typing import NamedTuple

from engram.recall.stores import Stores
from engram.recall.view import View
from engram.store.location import personal_store
from engram.store.tree import DiskTree
from engram.trust import access

_OUTCOMES = ("accepted", "rejected", "withdrawn", "conflict")


class Pending(NamedTuple):
    id: str
    # waiting, accepted, rejected, withdrawn, conflict, or gone if it was settled on another machine
    outcome: str
    reason: str
    proposer: str
    source: str
    time: str
    # Only while it waits.
    text: str | None
    memory: str | None


def count_waiting(stores: Stores, *, actor: str | None = None) -> int:
    """How many candidates that the actor may read wait for review."""
    trees = [DiskTree(store.path) for store in (stores.workspace, personal_store()) if store]
    # Reading a candidate takes the schema validator, which is slow to import.
    names = (name for tree in trees for f in ("candidates", "shared") for name in tree.entries(f"inbox/{f}"))
    if not any(name.endswith(".json") for name in names):
        return 0
    from engram.plans.inbox import is_readable, read_queue

    return stores.read(lambda view: sum(is_readable(view, w) for w in read_queue(view).waiting), actor)


def pending(stores: Stores, actor: str) -> list[Pending]:
    """The candidates that an actor proposed or may promote: those that wait, then the settled, newest first."""
    return stores.read(lambda view: _pending(view, actor), actor)


def _pending(view: View, actor: str) -> list[Pending]:
    from engram.plans import inbox
    from engram.store import events

    promotes = access.may_promote(view.policy, actor)
    queue = inbox.read_queue(view).waiting
    found: dict[str, Pending] = {}
    for event in events.read(view.open_stores[0].store):
        if event["event"] != "proposed" and event["event"] not in _OUTCOMES:
            continue
        proposer = event.get("actor" if event["event"] == "proposed" else "proposer") or ""
        store = personal_store() if event["personal"] else view.open_stores[0].store
        if proposer == actor or (promotes and view.may_read(store, event["source"], event["visibility"])):
            outcome, reason = event["event"], event.get("reason") or ""
            if outcome == "proposed":
                outcome, reason = "gone", "it left the inbox, and this machine has no record of why"
            memory = event["memory"] if event.get("memory") and view.knows(event["memory"]) else None
            found[event["id"]] = Pending(
                event["id"], outcome, reason, proposer, event["source"], event["time"], None, memory
            )
    for entry in queue:
        proposer, candidate = entry.proposal.proposer, entry.proposal.candidate
        earlier = found.pop(entry.id, None)
        if earlier and earlier.outcome == "conflict":
            found[entry.id] = earlier._replace(text=candidate.text)
        elif proposer == actor or (promotes and inbox.is_readable(view, entry)):
            found[entry.id] = Pending(
                entry.id, "waiting", entry.reason, proposer, candidate.source, entry.time, candidate.text, None
            )
    return sorted(found.values(), key=lambda item: (item.outcome == "waiting", item.time), reverse=True)
