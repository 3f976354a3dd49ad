"""What plans of guidance files and of imports share: they are read again and again, and remember what was settled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from engram.approval import inbox
from engram.approval.plan import Revisions, Verdict
from engram.approval.planner import plan_proposals
from engram.approval.preview import number_ranges
from engram.approval.results import Item, Plan, Proposal
from engram.approval.verdicts import Neighbours, with_dependencies_checked
from engram.formats.candidate import Candidate
from engram.git.events import EventKind
from engram.index.database import VerifiedMemory
from engram.recall.view import Stores, View, existing_stores

_LEFT_OUT = "it was left out of an import"


def plan_bulk(
    view: View,
    proposals: Sequence[Proposal],
    revisions: Revisions,
    settled: Mapping[int, Item],
    drafts: Mapping[int, VerifiedMemory] | None = None,
) -> Plan:
    """Plans the proposals, and holds back those that were declined before.

    `settled` has, by number, the items for proposals that the caller has recognised, and `drafts` what those write.
    """
    plan = _plan_the_rest(view, proposals, revisions, settled, drafts or {})
    # A trace that many lines share would publish those that are blocked or held back too.
    if any(item.proposal and item.proposal.batch_trace and not item.writes for item in plan.candidates):
        # What is blocked stays so.
        settled = {n: replace(item, blocked=plan.candidates[n - 1].blocked) for n, item in settled.items()}
        plan = _plan_the_rest(view, proposals, revisions._replace(partial=True), settled, drafts or {})
    held = [item.n for item in plan.candidates if item.can_be_added and item.proposal and not item.target]
    if held:
        numbers = number_ranges(held)
        plan.notices.append(f"Held back, as declined or outdated: {numbers}. To take one, answer N {held[0]} first.")
        if not plan.writes:
            return replace(plan, message="Nothing is new. Nothing to write.")
    return plan


def held_back(n: int, candidate: Candidate, reason: str) -> Item:
    """Returns an item that writes nothing, unless the person overrules it."""
    return Item(n, candidate.type, candidate.text, verdict=Verdict.NOOP, reason=reason)


def duplicate_item(n: int, candidate: Candidate, memory: VerifiedMemory, reason: str) -> Item:
    """Returns the item for a candidate that has become this memory."""
    item = held_back(n, candidate, reason)
    return replace(item, id=memory.id, target=memory.id, path=memory.shown_path, identical=True)


def remember_declined(stores: Stores, plan: Plan) -> None:
    """Records the candidates that the person left out of their yes. Those that they rejected are recorded already."""
    # An update is offered for as long as the memory differs.
    new = [item.proposal for item in plan.left_out if item.proposal and not item.rejected and item.id != item.target]
    if new and existing_stores(stores.workspace):
        view = stores.view()
        for proposal in new:
            inbox.drop(view, proposal, EventKind.REJECTED, _LEFT_OUT)


def _plan_the_rest(
    view: View,
    proposals: Sequence[Proposal],
    revisions: Revisions,
    settled: Mapping[int, Item],
    drafts: Mapping[int, VerifiedMemory],
) -> Plan:
    known = Neighbours(view, within_batch=False)
    for n, draft in drafts.items():
        known.put(draft, n, comparable=False)
    # The planner screens and routes a rejected proposal, and goes no further.
    plan = plan_proposals(view, proposals, revisions._replace(rejected=revisions.rejected.union(settled)), known)
    items = [_as_settled(settled[item.n], item) if item.n in settled else item for item in plan.candidates]
    return replace(plan, candidates=with_dependencies_checked(items, known) if drafts else items)


def _as_settled(item: Item, screened: Item) -> Item:
    """Returns a settled item with the route that the planner found for it, unless either of them is blocked."""
    if screened.blocked or item.blocked:
        return replace(screened, rejected=False, blocked=screened.blocked or item.blocked)
    # An item that may have to wait for a person is no candidate for the inbox: it can be planned again.
    if not item.choices and item.verdict != Verdict.SUPERSEDE:
        item = replace(item, proposal=screened.proposal)
    if not item.writes:
        item = replace(item, scope=screened.scope, visibility=screened.visibility, source=screened.source)
    return replace(item, store=screened.store)
