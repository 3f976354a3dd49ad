"""The review queue: all that waits for a person, as one plan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from engram.approval import inbox, scratch, turned_down
from engram.approval.consent import Consent, Intent
from engram.approval.dependencies import check_dependencies
from engram.approval.flow import locked, seek_approval
from engram.approval.plan import UNREVISED, Action, Item, Plan, Revisions
from engram.approval.planner import plan_proposals
from engram.errors import PlanChanged, Refused
from engram.formats.trace import Basis
from engram.gates.content import check_text
from engram.git.events import EventKind
from engram.memory import lifecycle
from engram.memory.broken_links import LINKS
from engram.memory.edit import HandEdits, failing_files
from engram.memory.edit_edit import edit_item
from engram.memory.endorse import items_for_me, only_lacks_people
from engram.memory.resolve import contested_item
from engram.memory.stale_offers import StaleOffers
from engram.recall.conflicts import ConflictKind, open_conflicts
from engram.recall.stores import Stores
from engram.recall.view import View
from engram.text import count


class ChangeRequest(NamedTuple):
    """A change to one memory that a person asks for, to be signed with the rest of a review."""

    # Action.UPDATE, CONFIRM or ARCHIVE.
    action: Action
    id: str
    # The whole new file for an update, or the reason to archive.
    text: str = ""


class Agenda:
    """Keeps a review to what waited when it began, so that its numbers hold while agents go on proposing."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = {}

    def keep(self, part: str, names: Sequence[str]) -> list[str]:
        """Returns the names that this part had at first, and refuses if one of them has gone."""
        first = self._names.setdefault(part, list(names))
        if not set(first) <= set(names):
            raise PlanChanged(
                "This is no longer the plan that was previewed: some of it was settled elsewhere. "
                "Nothing was written. Review it again."
            )
        return first


class Dropped(str):
    """The whole id of a candidate that was dropped."""

    # How to commit the deletion of a shared candidate. It is empty for any other.
    next_step: str = ""


def review(stores: Stores, *, evidence: str = "excerpt", consent: Consent) -> Plan:
    """Plans all that waits, and signs what the person approves."""
    if evidence not in ("note", "excerpt"):
        raise Refused("`evidence` is note or excerpt.")
    agenda = Agenda()

    def build(view: View, revisions: Revisions) -> Plan:
        plan = plan_review(view, revisions._replace(whole_notes=evidence == "note"), agenda=agenda)
        if consent.intent == Intent.APPROVE and not consent.expect:
            _leave_endorsements(plan)
        return plan

    return seek_approval(stores, build, consent)


def plan_review(
    view: View,
    revisions: Revisions = UNREVISED,
    *,
    agenda: Agenda | None = None,
    requests: Sequence[ChangeRequest] = (),
    every_stale: bool = False,
) -> Plan:
    """Plans files changed by hand, then candidates, contested and stale memory, endorsements, and last the `requests`.

    It writes nothing. Builds that share an `agenda` number their items alike. Stale memory that has no link to repair
    is only counted, unless `every_stale` asks for it: a date that passes must not fill a queue that scripts read.
    """
    agenda = agenda or Agenda()
    edits = HandEdits(view)
    files = {}
    for opened, row in failing_files(view):
        if not only_lacks_people(opened, row):
            files[opened.store.file(row.path)] = (opened, row)
    items = edits.of_files([files[path] for path in agenda.keep("files", list(files))], revisions.choices)

    queue = inbox.read_queue(view)
    waiting = {entry.store.file(entry.path): entry for entry in queue.waiting}
    proposals = inbox.dated_proposals([waiting[path] for path in agenda.keep("candidates", list(waiting))])
    plan = plan_proposals(view, proposals, revisions, known=edits.known, earlier=items)
    plan.notices += queue.unreadable

    stale = StaleOffers(view)
    offered = list(stale.broken) if every_stale else stale.stale_by(LINKS)
    if len(offered) < len(stale.broken):
        plan.notices.append(
            f"{count(len(stale.broken) - len(offered), 'memory is', 'memories are')} stale, with nothing to repair. "
            "See `engram stale`, then run `engram confirm ID` or `engram archive ID`."
        )
    offers = _offers(view, revisions, agenda, len(plan.candidates) + 1, stale, offered)
    first_request = len(plan.candidates) + len(offers) + 1
    requested = [_requested(view, edits, n, request) for n, request in enumerate(requests, first_request)]
    # What the person asked for goes before what Engram offers.
    _keep_apart(plan.candidates, [*requested, *offers])
    plan.candidates += [*offers, *requested]
    if requested:
        check_dependencies(plan.candidates, edits.known)
    if not plan.candidates:
        plan.message = "Nothing waits for review."
    return plan


def reject(stores: Stores, candidate_id: str, reason: str) -> Dropped:
    """Drops a waiting candidate, and keeps its text from being proposed again. Returns its whole id."""
    return _drop(stores, candidate_id, EventKind.REJECTED, reason, None)


def withdraw(stores: Stores, candidate_id: str, *, actor: str | None = None) -> Dropped:
    """Takes a candidate back. An actor can take back only its own. Returns its whole id."""
    return _drop(stores, candidate_id, EventKind.WITHDRAWN, "", actor)


def _offers(
    view: View, revisions: Revisions, agenda: Agenda, first: int, stale: StaleOffers, stale_ids: list[str]
) -> list[Item]:
    items: list[Item] = []
    conflicts = {conflict.id: conflict for conflict in open_conflicts(view) if conflict.kind == ConflictKind.MEMORY}
    for name in agenda.keep("conflicts", list(conflicts)):
        n = first + len(items)
        items.append(contested_item(view, n, conflicts[name], revisions.choices.get(n, "")))
    for name in agenda.keep("stale", stale_ids):
        n = first + len(items)
        items.append(stale.item(n, name, revisions.choices.get(n, "")))
    endorsements = {f"{item.target} {item.id}": item for item in items_for_me(view, first + len(items))}
    items += [endorsements[name] for name in agenda.keep("endorsements", list(endorsements))]
    return items


def _leave_endorsements(plan: Plan) -> None:
    """Takes the endorsements out of a plan that nobody has seen. A second signature stands for a second reading."""
    others = [item for item in plan.candidates if item.action != Action.ENDORSE]
    if len(others) < len(plan.candidates):
        plan.notices.append("Changes wait for your endorsement. To read them, run `engram endorse`.")
        plan.candidates = others


def _requested(view: View, edits: HandEdits, n: int, request: ChangeRequest) -> Item:
    try:
        if request.action == Action.UPDATE:
            return edit_item(view, edits, n, request.id, request.text)
        if request.action == Action.CONFIRM:
            return lifecycle.confirm_item(view, n, request.id)
        if request.action == Action.ARCHIVE:
            return lifecycle.archive_item(view, n, request.id, request.text)
    except Refused as error:
        return Item(n, "memory", request.id, blocked=str(error))
    raise Refused(f"A memory can be updated, confirmed or archived in a review, but not given `{request.action}`.")


def _keep_apart(earlier: Sequence[Item], later: Sequence[Item]) -> None:
    """Empties each later item that changes a memory which another item changes, since both start from one version."""
    changed_by = {change.id: item.n for item in earlier if item.writes for change in item.changes}
    for item in later:
        others = [changed_by[change.id] for change in item.changes if change.id in changed_by]
        if others:
            item.changes, item.files = [], {}
            item.blocked = f"number {others[0]} changes the same memory. Approve that first."
        for change in item.changes:
            changed_by[change.id] = item.n


def _drop(stores: Stores, candidate_id: str, event: EventKind, reason: str, actor: str | None) -> Dropped:
    check_text(reason)
    with locked(stores.existing()):
        view = stores.view()
        queue = inbox.read_queue(view)
        if actor is not None:
            queue = inbox.Queue([entry for entry in queue.waiting if entry.proposal.proposer == actor], [])
        waiting = queue.require(candidate_id)
        # An agent may take back what an agent proposed, but not what a person saved or said.
        is_an_agents = waiting.proposal.credited in view.policy.actors and waiting.proposal.trust != Basis.CHAT
        if event != EventKind.WITHDRAWN or not is_an_agents:
            scratch.require_person(None if waiting.store.personal else stores.workspace, "drop this candidate")
        deleted = turned_down.drop(view, waiting.proposal, event, reason, actor)
    dropped = Dropped(waiting.id)
    if deleted:
        dropped.next_step = turned_down.how_to_commit(view, [deleted], reason)
    return dropped
