"""What has become of the candidates that an actor may know of."""

from __future__ import annotations

from typing import TYPE_CHECKING

from engram.formats.layout import LOCAL_CANDIDATES, SHARED_CANDIDATES
from engram.git.location import personal_store
from engram.git.tree import DiskTree, inboxes_of, secure_inbox
from engram.recall.view import Stores, View
from engram.trust import access

# `status` and the start of a chat only count candidates, so approval's result types are imported late.
if TYPE_CHECKING:
    from engram.approval.results import Pending


def count_waiting(stores: Stores, *, actor: str | None = None) -> int:
    """Counts the waiting candidates that the actor may read."""
    # Reading a candidate takes the schema validator, which is slow to import.
    if not has_candidate_files(stores):
        return 0
    from engram.approval.inbox import is_readable, read_queue

    return stores.read(lambda view: sum(is_readable(view, w) for w in read_queue(view).waiting), actor)


def pending(stores: Stores, actor: str) -> list[Pending]:
    """Returns the candidates that an actor proposed or may promote: the waiting, then the settled."""
    return stores.read(lambda view: _pending(view, actor), actor)


def has_candidate_files(stores: Stores) -> bool:
    places = []
    if stores.workspace:
        secure_inbox(stores.workspace)
        places = inboxes_of(stores.workspace)
    for place in [*places, personal_store()]:
        for folder in (LOCAL_CANDIDATES, SHARED_CANDIDATES):
            if any(name.endswith(".json") for name in DiskTree(place.path).entries(folder)):
                return True
    return False


def _pending(view: View, actor: str) -> list[Pending]:
    from dataclasses import replace

    from engram.approval import inbox
    from engram.approval.results import Fate, Pending
    from engram.git import events

    settled = (Fate.ACCEPTED, Fate.REJECTED, Fate.WITHDRAWN, Fate.CONFLICT)
    promotes = access.may_promote(view.policy, actor)
    queue = inbox.read_queue(view).waiting
    found: dict[str, Pending] = {}
    for event in events.read(view.open_stores[0].store):
        if event["event"] == events.EventKind.PROPOSED:
            proposer = event.get("actor") or ""
            outcome, reason = Fate.GONE, "it left the inbox, and this machine has no record of why"
        elif event["event"] in settled:
            proposer = event.get("proposer") or ""
            outcome, reason = Fate(event["event"]), event.get("reason") or ""
        else:
            continue
        store = personal_store() if event["personal"] else view.open_stores[0].store
        if proposer == actor or (promotes and view.may_read(store, event["source"], event["visibility"])):
            memory = event["memory"] if event.get("memory") and view.knows(event["memory"]) else None
            found[event["id"]] = Pending(
                event["id"], outcome, reason, proposer, event["source"], event["time"], None, memory
            )
    for entry in queue:
        proposer, candidate = entry.proposal.proposer, entry.proposal.candidate
        earlier = found.pop(entry.id, None)
        if earlier and earlier.outcome == Fate.CONFLICT:
            found[entry.id] = replace(earlier, text=candidate.text)
        elif proposer == actor or (promotes and inbox.is_readable(view, entry)):
            found[entry.id] = Pending(
                entry.id, Fate.WAITING, entry.reason, proposer, candidate.source, entry.time, candidate.text, None
            )
    return sorted(found.values(), key=lambda item: (item.outcome == Fate.WAITING, item.time), reverse=True)
