"""The review queue, and the life of a memory after it is approved."""

from __future__ import annotations

import os

from engram.approval.consent import Consent
from engram.approval.seeking import locked, seek_approval
from engram.changes import lifecycle
from engram.changes.hand_edits import HandEdits, bad_files
from engram.changes.restore import Restored, keep_edit, restore
from engram.errors import Refused
from engram.gates.content import check_text
from engram.plans import inbox
from engram.plans.dependencies import check_dependencies
from engram.plans.plan import Plan, Revisions
from engram.plans.planner import plan_proposals
from engram.recall.stores import Stores
from engram.recall.view import View
from engram.records.dates import read_date
from engram.store.events import Event


def review(stores: Stores, *, evidence: str = "note", consent: Consent) -> Plan:
    """Plans all that waits: files changed by hand, then the candidates in every inbox."""

    def build(view: View, revisions: Revisions) -> Plan:
        edits = HandEdits(view)
        items = [edits.of_file(n, opened, row) for n, (opened, row) in enumerate(bad_files(view), 1)]
        queue = inbox.read_queue(view)
        proposals = inbox.dated_proposals(queue.waiting)
        if evidence == "excerpt":
            proposals = [p._replace(note=None, excerpt_of=p.note.id) if p.note else p for p in proposals]
        plan = plan_proposals(view, proposals, revisions, known=edits.known, earlier=items)
        plan.notices = queue.unreadable
        plan.message = "" if plan.candidates else "Nothing waits for review."
        return plan

    return seek_approval(stores, build, consent)


def reject(stores: Stores, candidate_id: str, reason: str) -> str:
    """Drops a waiting candidate, and flags its text if it is proposed again. Returns its whole id."""
    return _drop(stores, candidate_id, Event.REJECTED, reason, None)


def withdraw(stores: Stores, candidate_id: str, *, actor: str | None = None) -> str:
    """Takes a candidate back. An actor can take back only its own. Returns its whole id."""
    return _drop(stores, candidate_id, Event.WITHDRAWN, "", actor)


def content(stores: Stores, id: str) -> str:
    """A memory's whole file, as approved."""
    return stores.read(lambda view: view.require(id).content)


def edit(stores: Stores, id: str, content: str, *, consent: Consent) -> Plan:
    """Plans `content`, a whole file, as the next version of a memory. An edit that is not saved is kept."""

    def build(view: View, _: Revisions) -> Plan:
        entry = view.require(id)
        if content.replace("\r\n", "\n") == entry.content:
            return Plan(message="Nothing was changed.")
        edits = HandEdits(view)
        opened = view.opened(entry.store)
        assert opened
        items = [edits.of_text(1, opened, entry.path, content.encode(errors="surrogateescape"), "it was edited")]
        check_dependencies(items, edits.known)
        return Plan(items, today=view.today)

    entry = stores.read(lambda view: view.require(id))
    if consent.dry_run or content == entry.content:
        return seek_approval(stores, build, consent)
    copy = keep_edit(entry.store, f"{entry.id}.md", content)
    plan = seek_approval(stores, build, consent)
    if plan.commit:
        os.unlink(copy)
    else:
        plan.message += f" Your edit is kept in {copy}."
    return plan


def restore_files(stores: Stores, id: str | None = None) -> Restored:
    """Brings back the approved bytes of one memory or, with no id, of everything. Edits go to the inbox."""
    with locked(stores.existing()):
        return stores.read(lambda view: restore(view, id))


def archive(stores: Stores, id: str, reason: str = "", *, consent: Consent) -> Plan:
    """Retires a memory to memory/archive/."""
    check_text(reason)
    return seek_approval(stores, lambda view, _: lifecycle.plan_archive(view, id, reason), consent)


def forget(stores: Stores, id: str, *, consent: Consent) -> Plan:
    """Removes a memory, and the evidence that nothing else cites."""
    return seek_approval(stores, lambda view, _: lifecycle.plan_forget(view, id), consent)


def revert(stores: Stores, receipt: str, *, consent: Consent) -> Plan:
    """Takes back one approval, by a new approval."""
    if not receipt:
        raise Refused("Name the receipt to revert. See `engram log`.")
    return seek_approval(stores, lambda view, _: lifecycle.plan_revert(view, receipt), consent)


def undo(stores: Stores, *, consent: Consent) -> Plan:
    """Reverts the last approval of memory."""
    return seek_approval(stores, lambda view, _: lifecycle.plan_revert(view, None), consent)


def confirm(
    stores: Stores, id: str, *, review_after: str | None = None, valid_until: str | None = None, consent: Consent
) -> Plan:
    """Renews a stale memory: its dates, the hashes of its source files and its prerequisites."""
    dates = (
        review_after and read_date(review_after, "review_after"),
        valid_until and read_date(valid_until, "valid_until"),
    )
    return seek_approval(stores, lambda view, _: lifecycle.plan_confirm(view, id, *dates), consent)


def deduplicate(stores: Stores, *, consent: Consent) -> Plan:
    """Plans a merge for each memory that another one repeats."""
    return seek_approval(stores, lambda view, _: lifecycle.plan_merges(view), consent)


def _drop(stores: Stores, candidate_id: str, event: Event, reason: str, actor: str | None) -> str:
    check_text(reason)
    with locked(stores.existing()):
        view = stores.view()
        queue = inbox.read_queue(view)
        if actor is not None:
            queue = inbox.Queue([entry for entry in queue.waiting if entry.proposal.proposer == actor], [])
        waiting = queue.require(candidate_id)
        inbox.drop(view, waiting.proposal, event, reason, actor)
    return waiting.id
