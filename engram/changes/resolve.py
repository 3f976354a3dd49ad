"""Closing a conflict."""

from __future__ import annotations

from engram.approval.consent import Consent
from engram.approval.seeking import seek_approval
from engram.changes import lifecycle
from engram.errors import Refused
from engram.gates.content import check_text
from engram.plans import inbox
from engram.plans.drafting import Drafter
from engram.plans.neighbours import Neighbours
from engram.plans.plan import Item, Plan, Revisions
from engram.recall import conflicts
from engram.recall.stores import Stores
from engram.recall.view import View, pick_id
from engram.records.policy import VISIBILITIES
from engram.store.events import Event
from engram.store.files import write_files


def resolve(stores: Stores, conflict_id: str, reason: str, *, keep: str | None = None, consent: Consent) -> Plan:
    """Closes a conflict. Where both sides are memory, the one not kept is superseded, which takes consent."""
    check_text(reason)
    view = stores.view()
    found = {conflict.id: conflict for conflict in conflicts.open_conflicts(view)}
    conflict = found[pick_id(conflict_id, list(found), "open conflict", "engram conflicts")]
    sides = [conflict.existing.id, conflict.challenger.id]
    if conflict.kind == "candidate":
        if keep and pick_id(keep, sides, "side", "engram conflicts") != sides[0]:
            raise Refused(f"To let the candidate win, propose it to {conflict.existing.source}, or archive {sides[0]}.")
        if consent.dry_run:
            return Plan(message=f"This would close {conflict.id}, and {sides[0]} would stand.")
        plan = Plan(outcome="written", message=f"Closed {conflict.id}. {sides[0]} stands.")
        _close(stores, view, conflict, reason)
    else:
        if keep and pick_id(keep, sides, "side", "engram conflicts") != sides[0]:
            if conflict.challenger.priority < conflict.existing.priority:
                raise Refused(f"{sides[0]} has the higher priority. To drop it, run `engram archive {sides[0]}`.")
            sides.reverse()

        def build(view: View, _: Revisions) -> Plan:
            winner, loser = map(view.require, sides)
            item = lifecycle.merge(Drafter(view), Neighbours(view), 1, winner, loser, reason)
            # Naming the side to keep is the decision that --force otherwise leaves to a person.
            item.verdict, item.action = "UPDATE", "resolve"
            return Plan([item], today=view.today)

        plan = seek_approval(stores, build, consent)
    if plan.outcome == "written":
        side = min(conflict.existing, conflict.challenger, key=lambda side: VISIBILITIES.index(side.visibility))
        place = Item(0, "", "", source=side.source, visibility=side.visibility)
        inbox.log(view, Event.RESOLVED, conflict.id, place, reason=reason)
    return plan


def _close(stores: Stores, view: View, conflict: conflicts.Conflict, reason: str) -> None:
    for store, recorded in list(conflicts.recorded_conflicts(view)):
        if recorded.id == conflict.id:
            write_files(store, {f"{conflicts.FOLDER}/{conflict.id}.json": None})
    for waiting in inbox.read_queue(view).waiting:
        candidate = waiting.proposal.candidate
        if (candidate.source, candidate.text.split()) == (
            conflict.challenger.source,
            conflict.challenger.text.split(),
        ):
            inbox.drop(view, waiting.proposal, Event.REJECTED, reason)
