"""Settling a conflict."""

from __future__ import annotations

import os

from engram.approval import inbox, scratch, turned_down
from engram.approval.consent import Consent
from engram.approval.drafting_drafting import Drafter, item_for
from engram.approval.flow import seek_approval
from engram.approval.neighbours import Neighbours
from engram.approval.plan import Action, Choice, Item, Nearby, Outcome, Plan, Revisions, Verdict
from engram.errors import Refused
from engram.formats.layout import CONFLICTS
from engram.formats.policy import VISIBILITIES
from engram.gates.content import check_text
from engram.git.events import EventKind
from engram.git.files import write_files
from engram.git.location import personal_store
from engram.git.tree import inboxes_of
from engram.memory import lifecycle
from engram.recall import conflicts
from engram.recall.conflicts import Conflict, ConflictKind, Side
from engram.recall.stores import Stores
from engram.recall.view import View, pick_id


def resolve(stores: Stores, conflict_id: str, reason: str, *, keep: str | None = None, consent: Consent) -> Plan:
    """Closes a conflict. Where both sides are memory, the one not kept is superseded, which takes a signature."""
    check_text(reason)
    view = stores.view()
    conflict = _find(view, conflict_id)
    winner, loser = conflict.existing, conflict.challenger
    if keep and pick_id(keep, [winner.id, loser.id], "side", "engram conflicts") != winner.id:
        if conflict.kind == ConflictKind.CANDIDATE:
            raise Refused(f"To let the candidate win, propose it to {winner.source}, or archive {winner.id}.")
        if loser.priority < winner.priority:
            raise Refused(f"{winner.id} has the higher priority. To drop it, run `engram archive {winner.id}`.")
        winner, loser = loser, winner

    if conflict.kind == ConflictKind.CANDIDATE:
        plan = _dismiss_candidate(stores, conflict.id, reason, consent)
    else:
        plan = seek_approval(
            stores, lambda view, _: Plan([_keeping(view, 1, winner, loser, reason)], today=view.today), consent
        )
    if plan.outcome == Outcome.WRITTEN:
        side = min(winner, loser, key=lambda side: VISIBILITIES.index(side.visibility))
        place = Item(0, "", "", source=side.source, visibility=side.visibility)
        inbox.log(view, EventKind.RESOLVED, conflict.id, place, reason=reason)
    return plan


def contested_item(view: View, n: int, conflict: Conflict, choice: str) -> Item:
    """Offers the choice between two memories that disagree. It changes nothing until the person chooses."""
    first, second = conflict.existing, conflict.challenger
    choices = [Choice("first", f"keep {first.id}")]
    if second.priority >= first.priority:
        choices.append(Choice("second", f"keep {second.id}"))
    if choice in [offered.word for offered in choices]:
        winner, loser = (first, second) if choice == "first" else (second, first)
        item = _keeping(view, n, winner, loser, "a person chose between the two")
        item.chosen = choice
    else:
        reason = f"both answer the key `{conflict.key}`" if conflict.key else "both replace the same memory"
        item = item_for(n, view.require(first.id), verdict=Verdict.NOOP, action=Action.CONTESTED, reason=reason)
        item.text, item.details = f"first:  {first.text}\nsecond: {second.text}", {}
    item.choices = choices
    item.nearest = [Nearby(side.id, view.require(side.id).body.title, side.text) for side in (first, second)]
    return item


def _find(view: View, name: str) -> Conflict:
    found = {conflict.id: conflict for conflict in conflicts.open_conflicts(view)}
    return found[pick_id(name, list(found), "open conflict", "engram conflicts")]


def _keeping(view: View, n: int, winner: Side, loser: Side, reason: str) -> Item:
    kept, dropped = view.require(winner.id), view.require(loser.id)
    item = lifecycle.merge(Drafter(view), Neighbours(view), n, kept, dropped, reason, records_reason=True)
    # Naming the side to keep is the decision that --force otherwise leaves to a person.
    item.verdict, item.action = Verdict.UPDATE, Action.RESOLVE
    return item


def _dismiss_candidate(stores: Stores, identifier: str, reason: str, consent: Consent) -> Plan:
    """Drops a candidate that lost to a memory, and the record of their conflict. Neither was ever signed."""

    def build(view: View, _: Revisions) -> Plan:
        conflict = _find(view, identifier)
        stands = f"the candidate is dropped, and {conflict.existing.id} stands"
        item = Item(1, "candidate", conflict.challenger.text, verdict=Verdict.NOOP, reason=stands)
        item.action, item.source = Action.RESOLVE, conflict.challenger.source
        path = f"{CONFLICTS}/{identifier}.json"
        for store in (view.open_stores[0].store, personal_store()):
            item.files |= {(place, path): None for place in inboxes_of(store)}
        return Plan([item])

    def close(plan: Plan) -> Plan:
        if not plan.candidates:
            return plan.ended(Outcome.CANCELLED, "Cancelled. Nothing was written.")
        scratch.require_person(stores.workspace, "drop a candidate")
        view = stores.view()
        conflict = _find(view, identifier)
        for store, path in plan.candidates[0].files:
            if os.path.exists(store.file(path)):
                write_files(store, {path: None})
        deleted = []
        for waiting in inbox.read_queue(view).waiting:
            candidate, challenger = waiting.proposal.candidate, conflict.challenger
            if candidate.source == challenger.source and candidate.text.split() == challenger.text.split():
                deleted.append(turned_down.drop(view, waiting.proposal, EventKind.REJECTED, reason))
        next_step = turned_down.how_to_commit(view, [path for path in deleted if path], reason)
        return plan.ended(Outcome.WRITTEN, f"Closed {identifier}. {conflict.existing.id} stands.\n{next_step}".strip())

    return seek_approval(stores, build, consent, unsigned=close)
