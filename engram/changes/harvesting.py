"""Keeping what a chat taught, with nobody there to ask."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from engram.changes import autosave
from engram.changes.autosaving import autosave_proposals
from engram.intake.chats.transcripts import is_transcript
from engram.intake.notes.extract import extract_message
from engram.intake.sanitise import sanitise
from engram.plans import batches, inbox
from engram.plans.plan import Item, Proposal
from engram.plans.planner import plan_proposals
from engram.recall.rights import rights_of
from engram.recall.stores import Stores
from engram.recall.view import View
from engram.store.lock import Busy, writer_lock

_LOCK_PATIENCE_SECONDS = 0.3


# The best come first, and a hook has only seconds to plan them.
_MOST_CONSIDERED = 50


class Harvest(NamedTuple):
    autosaved: list[str]
    queued: list[str]
    # Hashes of the texts that were dealt with, to pass as `handled` for the same chat.
    handled: list[str]


def harvest_chat(stores: Stores, transcript: str, actor: str, most: int = 5, handled: Collection[str] = ()) -> Harvest:
    """Autosaves what the policy allows, and queues at most `most` other candidates for review."""
    path = Path(transcript)
    proposals = batches.from_chats([path]).proposals if is_transcript(path) else []
    return _harvest(stores, proposals, actor, most, handled, queue=True)


def harvest_message(stores: Stores, text: str, actor: str, most: int = 5, handled: Collection[str] = ()) -> Harvest:
    """Autosaves from one message of the person's. Only what autosave defers is queued."""
    candidates = (replace(found, origin="chat") for found in extract_message(sanitise(text).text, "user"))
    proposals = [Proposal(batches.with_confidence(candidate), trust="chat") for candidate in candidates]
    return _harvest(stores, proposals, actor, most, handled, queue=False)


def _harvest(
    stores: Stores, proposals: Sequence[Proposal], actor: str, most: int, handled: Collection[str], queue: bool
) -> Harvest:
    harvest = Harvest([], [], [])
    fresh = stores.read(lambda view: _fresh(view, proposals, actor, handled), actor) if proposals else []
    autosaves = bool(fresh) and _can_autosave_now(stores)
    # Autosave may defer any that it is given, so it never gets more than the inbox has room for.
    while fresh and (room := most - len(harvest.queued)) > 0:
        turn, fresh = fresh[:room], fresh[room:]
        if autosaves:
            plan = autosave_proposals(stores, [proposal for proposal, _ in turn])
            harvest.autosaved.extend(plan.written)
            harvest.queued.extend(plan.deferred)
            harvest.handled.extend(_hash(item.proposal) for item in plan.candidates if item.proposal)
        for proposal, item in turn if queue else ():
            if _hash(proposal) not in harvest.handled:
                harvest.queued.append(inbox.enqueue(stores.view(), item, "it was said in a chat"))
                harvest.handled.append(_hash(proposal))
    return harvest


def _can_autosave_now(stores: Stores) -> bool:
    """A hook does not wait for another writer."""
    if not stores.read(autosave.active_store):
        return False
    try:
        for store in stores.existing():
            with writer_lock(store, wait=_LOCK_PATIENCE_SECONDS):
                pass
    except Busy:
        return False
    return True


def _fresh(
    view: View, proposals: Sequence[Proposal], actor: str, handled: Collection[str]
) -> list[tuple[Proposal, Item]]:
    """Those that pass the gates, and are not known, waiting or rejected already."""
    source = next(iter(rights_of(view, actor).proposes), "")
    seen = {*handled, *(_hash(waiting.proposal) for waiting in inbox.read_queue(view).waiting)}
    rejections = inbox.Rejections(view)
    new = [p for p in proposals if _hash(p) not in seen and not rejections.reason_for(p.candidate.text)]
    new = new[:_MOST_CONSIDERED] if source else []
    placed = [
        p._replace(proposer=actor, candidate=p.candidate if p.candidate.scope else replace(p.candidate, source=source))
        for p in new
    ]
    items = plan_proposals(view, placed).candidates
    return [(proposal, item) for proposal, item in zip(new, items, strict=True) if item.writes]


def _hash(proposal: Proposal) -> str:
    return inbox.text_hash(proposal.candidate.text)
