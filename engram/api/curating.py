"""The review queue, and the life of a memory after it is approved."""

from __future__ import annotations

import os
from typing import Unpack

from engram.api.approving import Approving
from engram.approval.consent import Consent, locked
from engram.changes import lifecycle
from engram.changes.hand_edits import HandEdits, bad_files
from engram.changes.restore import Restored, keep_edit, restore
from engram.errors import Refused
from engram.gates.content import check_text
from engram.plans import inbox
from engram.plans.dependencies import check_dependencies
from engram.plans.plan import Plan
from engram.plans.planner import plan_proposals
from engram.recall.view import Library
from engram.records.dates import read_date


class Curating(Approving):
    def review(self, *, evidence: str = "note", **consent: Unpack[Consent]) -> Plan:
        """Plans all that waits: files changed by hand, then the candidates in every inbox."""

        def build(library: Library, plain_adds: frozenset[int]) -> Plan:
            edits = HandEdits(library)
            items = [edits.of_file(n, shelf, row) for n, (shelf, row) in enumerate(bad_files(library), 1)]
            queue = inbox.read_queue(library)
            proposals = [waiting.proposal for waiting in queue.waiting]
            if evidence == "excerpt":
                proposals = [p._replace(note=None, excerpt_of=p.note.id) if p.note else p for p in proposals]
            plan = plan_proposals(library, proposals, plain_adds, known=edits.known, earlier=items)
            plan.notices = queue.unreadable
            plan.message = "" if plan.candidates else "Nothing waits for review."
            return plan

        return self._settle(build, **consent)

    def reject(self, candidate_id: str, reason: str) -> str:
        """Drops a waiting candidate, and flags its text if it is proposed again. Returns its whole id."""
        return self._drop(candidate_id, "rejected", reason, None)

    def withdraw(self, candidate_id: str, *, actor: str | None = None) -> str:
        """Takes a candidate back. An actor can take back only its own. Returns its whole id."""
        return self._drop(candidate_id, "withdrawn", "", actor)

    def content(self, id: str) -> str:
        """A memory's whole file, as approved."""
        return self._read(lambda library: library.require(id).content)

    def edit(self, id: str, content: str, **consent: Unpack[Consent]) -> Plan:
        """Plans `content`, a whole file, as the next version of a memory. An edit that is not saved is kept."""

        def build(library: Library, _: frozenset[int]) -> Plan:
            entry = library.require(id)
            if content.replace("\r\n", "\n") == entry.content:
                return Plan(message="Nothing was changed.")
            edits = HandEdits(library)
            shelf = library.shelf_of(entry.store)
            assert shelf
            items = [edits.of_text(1, shelf, entry.path, content.encode(errors="surrogateescape"), "it was edited")]
            check_dependencies(items, edits.known)
            return Plan(items, today=library.today)

        entry = self._read(lambda library: library.require(id))
        if consent.get("dry_run") or content == entry.content:
            return self._settle(build, **consent)
        copy = keep_edit(entry.store, f"{entry.id}.md", content)
        plan = self._settle(build, **consent)
        if plan.commit:
            os.unlink(copy)
        else:
            plan.message += f" Your edit is kept in {copy}."
        return plan

    def restore(self, id: str | None = None) -> Restored:
        """Brings back the approved bytes of one memory or, with no id, of everything. Edits go to the inbox."""
        with locked(self._stores()):
            return self._read(lambda library: restore(library, id))

    def archive(self, id: str, reason: str = "", **consent: Unpack[Consent]) -> Plan:
        """Retires a memory to memory/archive/."""
        check_text(reason)
        return self._settle(lambda library, _: lifecycle.plan_archive(library, id, reason), **consent)

    def forget(self, id: str, **consent: Unpack[Consent]) -> Plan:
        """Removes a memory, and the evidence that nothing else cites."""
        return self._settle(lambda library, _: lifecycle.plan_forget(library, id), **consent)

    def revert(self, receipt: str, **consent: Unpack[Consent]) -> Plan:
        """Takes back one approval, by a new approval."""
        if not receipt:
            raise Refused("Name the receipt to revert. See `engram log`.")
        return self._settle(lambda library, _: lifecycle.plan_revert(library, receipt), **consent)

    def undo(self, **consent: Unpack[Consent]) -> Plan:
        """Reverts the last approval of memory."""
        return self._settle(lambda library, _: lifecycle.plan_revert(library, None), **consent)

    def confirm(
        self, id: str, *, review_after: str | None = None, valid_until: str | None = None, **consent: Unpack[Consent]
    ) -> Plan:
        """Renews a stale memory: its dates, the hashes of its source files and its prerequisites."""
        dates = (
            review_after and read_date(review_after, "review_after"),
            valid_until and read_date(valid_until, "valid_until"),
        )
        return self._settle(lambda library, _: lifecycle.plan_confirm(library, id, *dates), **consent)

    def deduplicate(self, **consent: Unpack[Consent]) -> Plan:
        """Plans a merge for each memory that another one repeats."""
        return self._settle(lambda library, _: lifecycle.plan_merges(library), **consent)

    def _drop(self, candidate_id: str, event: str, reason: str, actor: str | None) -> str:
        check_text(reason)
        with locked(self._stores()):
            library = self._library()
            queue = inbox.read_queue(library)
            if actor is not None:
                queue = inbox.Queue([entry for entry in queue.waiting if entry.proposal.proposer == actor], [])
            waiting = queue.require(candidate_id)
            inbox.drop(library, waiting, event, reason, actor)
        return waiting.id
