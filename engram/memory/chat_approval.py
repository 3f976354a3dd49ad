"""Approving in a chat: the lines that the person is shown at the end of a turn, and what their answer does.

This file decides which candidates a chat can show in full, and so may approve. The rest wait for `engram review`. It
relies on `agents/turns.py` to call `approve` only for a person's answer, and it signs through `flow.seek_approval`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from click import unstyle

from engram.approval import chat_consent, inbox
from engram.approval.chat_consent import Chat, ChatOffer
from engram.approval.consent import Consent, Intent
from engram.approval.flow import brings_a_guard, build_to_show, locked, seek_approval, with_replays
from engram.approval.plan import UNREVISED
from engram.approval.planner import plan_proposals
from engram.approval.preview import item_preview
from engram.approval.results import Item, Plan, Proposal, Via
from engram.errors import EngramError, PlanChanged, Refused
from engram.git.events import EventKind
from engram.git.lock import is_unlocked
from engram.recall.view import Stores, View
from engram.text import count, one_line

MOST_CANDIDATES = 3
# Claude Code puts a message of more than 10,000 characters into a file, and shows only its start.
_MOST_CHARACTERS = 3000
_MOST_HITS = 3

# A proposal, as the record of consent keeps it.
Stored = dict[str, Any]


def show(stores: Stores, offers: Sequence[ChatOffer], chat: Chat) -> str:
    """Returns what the person is to read, and notes in the chat's record exactly what that holds."""
    view = stores.view()
    # An agent may preview a text and then propose it. The later one counts.
    latest = {inbox.text_hash(data["candidate"]["text"]): data for offer in offers for data in offer.proposals}
    everything = _plan_to_show(view, list(latest.values()))
    items = [item for item in everything.candidates if item.writes]
    fitting = [item for item in items if _fits(item)][:MOST_CANDIDATES]
    if view.policy.force == "forbid":
        fitting = []
    plan = everything
    if len(fitting) < len(everything.candidates):
        plan = _plan_to_show(view, _stored(fitting))
    if not all(map(_fits, plan.candidates)):
        fitting, plan = [], Plan()

    chat.shown, chat.digest, chat.plans = _stored(plan.candidates), plan.digest, {}
    blocks = []
    if plan.candidates:
        chat.plans[plan.digest] = [item.text for item in plan.candidates]
        seen = {chat_consent.digest_of(item, plan) for item in plan.candidates}
        for offer in offers:
            if seen.issuperset(offer.texts):
                chat.plans[offer.digest] = list(offer.texts.values())
        blocks = ["Engram: your agent proposes to remember this.", *map(_lines, plan.candidates), _question(plan)]
    others = [item for item in items if item not in fitting]
    if others:
        _keep(stores, others, "the chat cannot approve it")
        waiting = count(len(others), "candidate waits", "candidates wait")
        blocks.append(f"Engram: {waiting} for `engram review`, and cannot be approved in this chat.")
    return "\n\n".join(blocks)


def approve(stores: Stores, chat: Chat, shown: Sequence[Stored], digest: str, numbers: Sequence[int]) -> str:
    """Signs the chosen candidates if they are still as they were shown.

    Args:
        stores: The project's stores.
        chat: The record of the chat in which the person answered.
        shown: The candidates that they were shown.
        digest: The digest of that plan.
        numbers: The ones that they chose, counted from 1.

    Returns:
        What happened, for the person to read. If signing fails, it says why, and the candidates wait in the inbox.
    """
    plan = _plan(stores.view(), shown)
    try:
        if plan.digest != digest:
            raise PlanChanged("The candidates or the store have changed since they were shown.")
        if not is_unlocked(stores.existing()):
            raise Refused("Another approval is being written.")
        chosen = [item for item in plan.candidates if item.n in numbers]
        result = _sign(stores, chat, Plan(chosen, today=plan.today))
    except EngramError as error:
        _keep(stores, plan.candidates, "it could not be signed in the chat")
        return f"Engram signed nothing. {one_line(str(error), 600)} A person can finish with `engram review`."
    if not result.commit:
        _keep(stores, plan.candidates, "it could not be signed in the chat")
        return f"Engram signed nothing. {one_line(result.message, 600)}"
    done = f"Engram saved {', '.join(result.written)}. {one_line(result.message, 600)}"
    return done + _leave(stores, plan, numbers)


def reject(stores: Stores, shown: Sequence[Stored], numbers: Sequence[int]) -> str:
    """Drops the chosen candidates, so that they are flagged if they come again, and says so."""
    with locked(stores.existing()):
        view = stores.view()
        chosen = _proposals(view, [shown[n - 1] for n in numbers])
        deleted = [inbox.drop(view, proposal, EventKind.REJECTED, "declined in a chat") for proposal in chosen]
    to_commit = inbox.how_to_commit(view, list(filter(None, deleted)))
    rest = _plan(view, [data for n, data in enumerate(shown, 1) if n not in numbers])
    return f"Engram dropped {count(len(chosen), 'candidate')}.{_leave(stores, rest, ())} {to_commit}".strip()


def offer_again(stores: Stores, shown: Sequence[Stored]) -> None:
    """Has these shown once more, at the end of this turn."""
    view = stores.view()
    chat_consent.note_shown(view, _plan(view, shown))


def offer_waiting(stores: Stores, candidate_id: str) -> None:
    """Has a candidate that an agent has just queued shown at the end of its turn."""
    view = stores.view()
    waiting = [entry.proposal for entry in inbox.read_queue(view).waiting if entry.id == candidate_id]
    plan = plan_proposals(view, waiting)
    # The hook that shows it has no time for this, and takes the result from the cache.
    chat_consent.note_shown(view, with_replays(view, plan))


def _sign(stores: Stores, chat: Chat, chosen: Plan) -> Plan:
    """Takes the same way as an agent that passes on a yes: the record has to hold the plan's digest."""
    stored = _stored(chosen.candidates)
    consent = Consent(Intent.APPROVE, expect=chosen.digest, via=Via.CHAT, saw_hints=True)
    chat.agreed = [chosen.digest]
    chat.save()
    try:
        return seek_approval(stores, lambda view, _: _plan(view, stored), consent)
    finally:
        chat.agreed = []
        chat.save()


def _fits(item: Item) -> bool:
    """Tells whether the chat can show all of an item, and sign it apart from the others."""
    if brings_a_guard(item) and not item.replay:
        return False
    return item.writes and not item.needs and chat_consent.fits_a_chat(item) and len(_lines(item)) <= _MOST_CHARACTERS


def _lines(item: Item) -> str:
    """Returns all that the person sees of one candidate."""
    preview = unstyle(item_preview(item))
    rows = [f"Publishes: {one_line(words)}" for words in item.published if one_line(words) not in preview]
    return "\n   ".join([preview, *rows, f"Readers: {item.audience}"])


def _question(plan: Plan) -> str:
    if len(plan.candidates) == 1:
        return "Type `engram yes` to sign it, or `engram no` to drop it."
    return "Type `engram yes` to sign them all, or `engram no` to drop them. Numbers choose some: `engram yes 1 2`."


def _leave(stores: Stores, plan: Plan, answered: Sequence[int]) -> str:
    """Queues what the answer did not name, and returns a sentence about that."""
    left = _keep(stores, [item for item in plan.candidates if item.n not in answered], "it was left open in a chat")
    return f" {count(left, 'other candidate waits', 'other candidates wait')} for `engram review`." if left else ""


def _keep(stores: Stores, items: Sequence[Item], reason: str) -> int:
    """Puts candidates in the inbox, unless they are there already, and counts them."""
    kept = [item for item in items if item.writes]
    if kept:
        view = stores.view()
        for item in kept:
            inbox.enqueue(view, item, reason)
    return len(kept)


def _stored(items: Sequence[Item]) -> list[Stored]:
    return [chat_consent.as_json(item.proposal) for item in items if item.proposal]


def _plan_to_show(view: View, stored: Sequence[Stored]) -> Plan:
    """Builds the plan with the replays that are ready. The person reads these and the model does not."""
    plan = build_to_show(view, lambda view, _: _plan(view, stored), UNREVISED, replays=False)
    return replace(plan, candidates=[_with_last_replay(view, item) for item in plan.candidates])


def _with_last_replay(view: View, item: Item) -> Item:
    if not brings_a_guard(item):
        return item
    from engram.approval.replay import last_replay

    replay = last_replay(view, item.details)
    if replay and len(replay.examples) > _MOST_HITS:
        # The commits come last, so this keeps both kinds.
        *first, last = replay.examples
        replay = replace(replay, examples=[*first[: _MOST_HITS - 1], last])
    return replace(item, replay=replay)


def _plan(view: View, stored: Sequence[Stored]) -> Plan:
    return plan_proposals(view, _proposals(view, stored))


def _proposals(view: View, stored: Sequence[Stored]) -> list[Proposal]:
    """Reads each candidate that waits from the inbox, as it is now. One that has left the inbox is settled."""
    waiting = {entry.id: entry for entry in inbox.read_queue(view).waiting}
    proposals = []
    for data in stored:
        if not data["waiting_at"]:
            proposals.append(chat_consent.read_proposal(data))
        elif data["waiting_at"] in waiting:
            proposals += inbox.dated_proposals([waiting[data["waiting_at"]]])
    return proposals
