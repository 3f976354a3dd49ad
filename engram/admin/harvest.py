"""Keeping what a chat taught, with nobody there to ask."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from engram.admin import autosave
from engram.admin.autosave_commands import autosave_proposals, proposals_in
from engram.approval import batches, inbox
from engram.approval.plan import Item, Proposal
from engram.approval.planner import plan_proposals
from engram.capture.chats.transcripts import is_transcript
from engram.git.lock import is_unlocked
from engram.recall.rights import rights_of
from engram.recall.stores import Stores
from engram.recall.view import View

# The best come first, and a hook has only seconds to plan them.
_MOST_CONSIDERED = 50


class Harvest(NamedTuple):
    autosaved: list[str]
    queued: list[str]
    # Hashes of the texts that were dealt with, to pass as `handled` for the same chat.
    handled: list[str]


def harvest_chat(
    stores: Stores, transcript: str, actor: str, most: int = 5, handled: Collection[str] = (), may_sign: bool = True
) -> Harvest:
    """Autosaves what the policy allows of the person's own instructions, and queues at most `most` of the rest."""
    path = Path(transcript)
    proposals = batches.from_chats([path], only_instructions=True).proposals if is_transcript(path) else []
    return _harvest(stores, proposals, actor, most, handled, may_sign)


def harvest_message(stores: Stores, text: str, actor: str, most: int = 5, handled: Collection[str] = ()) -> Harvest:
    """Autosaves from one message of the person's. What autosave would take, but cannot now, is queued."""

    def for_autosave(view: View) -> list[Proposal]:
        opened = autosave.active_store(view)
        if not opened:
            return []
        return [proposal for proposal in proposals_in(text) if autosave.may_take(opened, proposal)]

    return _harvest(stores, stores.read(for_autosave), actor, most, handled)


def _harvest(
    stores: Stores,
    proposals: Sequence[Proposal],
    actor: str,
    most: int,
    handled: Collection[str],
    may_sign: bool = True,
) -> Harvest:
    harvest = Harvest([], [], [])
    fresh = stores.read(lambda view: _fresh(view, proposals, actor, handled), actor) if proposals else []
    autosaves_in = stores.read(autosave.active_store) if fresh else None
    may_sign = may_sign and autosaves_in is not None and is_unlocked(stores.existing())
    while fresh and len(harvest.queued) < most:
        # Autosave may defer any that it is given, so it never gets more than the inbox has room for.
        room = most - len(harvest.queued)
        turn, fresh = fresh[:room], fresh[room:]
        if may_sign:
            plan = autosave_proposals(stores, [proposal for proposal, _ in turn])
            harvest.autosaved.extend(plan.written)
            harvest.queued.extend(plan.deferred)
            harvest.handled.extend(_hash(item.proposal) for item in plan.candidates if item.proposal)
        for proposal, item in turn:
            if _hash(proposal) in harvest.handled:
                continue
            if autosaves_in and autosaves_in.store.personal and autosave.may_take(autosaves_in, proposal):
                # It would have been saved as private, so it must not wait as the team's.
                private = proposal._replace(proposer=actor, candidate=proposal.candidate.with_scope("private"))
                [item] = plan_proposals(stores.view(), [private]).candidates
            if item.writes:
                harvest.queued.append(inbox.enqueue(stores.view(), item, "it was said in a chat"))
            harvest.handled.append(_hash(proposal))
    return harvest


def _fresh(
    view: View, proposals: Sequence[Proposal], actor: str, handled: Collection[str]
) -> list[tuple[Proposal, Item]]:
    """Returns those that pass the gates, and are not known, waiting or rejected already, each as it is planned."""
    sources = list(rights_of(view, actor).proposes)
    if not sources:
        return []
    seen = set(handled)
    for waiting in inbox.read_queue(view).waiting:
        seen.add(_hash(waiting.proposal))
    rejections = inbox.Rejections(view)
    new: list[Proposal] = []
    placed = []
    for proposal in proposals:
        candidate = proposal.candidate
        if len(new) < _MOST_CONSIDERED and _hash(proposal) not in seen and not rejections.reason_for(candidate.text):
            new.append(proposal)
            candidate = candidate if candidate.scope else replace(candidate, source=sources[0])
            placed.append(proposal._replace(proposer=actor, candidate=candidate))
    items = plan_proposals(view, placed).candidates
    return [(proposal, item) for proposal, item in zip(new, items, strict=True) if item.writes]


def _hash(proposal: Proposal) -> str:
    return inbox.text_hash(proposal.candidate.text)
