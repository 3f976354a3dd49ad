"""Who approved what, when, how and on what evidence. It comes from the receipts alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from engram.index.ledger import Ledger
from engram.index.open_store import OpenStore
from engram.recall import provenance
from engram.recall.view import View
from engram.records.receipt import fingerprint


class _LoggedChangeFields(NamedTuple):
    id: str
    action: str
    source: str
    evidence: list[str]
    # False if the signer has since lost the right to it, or too few people have signed it.
    counts: bool


class LoggedChange(_LoggedChangeFields):
    """One change of an approval. Its last two attributes are outside the tuple."""

    # The hash of the bytes that were signed. None for a removal.
    sha256: str | None = None
    # It would count if more people signed it.
    unendorsed: bool = False

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "sha256": self.sha256, "unendorsed": self.unendorsed}


class _ApprovalFields(NamedTuple):
    receipt: str
    kind: str
    time: str
    approver: str
    proposer: str
    via: str
    store: str
    changes: list[LoggedChange]


class Approval(_ApprovalFields):
    """One receipt. Its last two attributes are outside the tuple."""

    # Of the approver's key.
    fingerprint: str = ""
    endorsers: Sequence[provenance.Signing] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            **self._asdict(),
            "changes": [change.to_json() for change in self.changes],
            "fingerprint": self.fingerprint,
            "endorsers": [signing._asdict() for signing in self.endorsers],
        }


def approvals(view: View, identifier: str | None = None, limit: int | None = None) -> list[Approval]:
    """Lists approvals, newest first by the signers' own clocks."""
    found = [approval for opened in view.open_stores for approval in _of_store(view, opened, identifier, limit)]
    return sorted(found, key=lambda approval: approval.time, reverse=True)[:limit]


def _of_store(view: View, opened: OpenStore, identifier: str | None, limit: int | None) -> list[Approval]:
    ledger, authority = Ledger.of(opened.index), opened.index.authority
    endorsements = provenance.endorsements(opened)
    found: list[Approval] = []
    for record in ledger.receipts_of_memory(identifier) if identifier else ledger.receipts():
        if len(found) == limit:
            break
        changes = _changes(view, opened, record.name, identifier)
        if not changes and (record.name not in authority.accepted or view.actor is not None):
            continue
        approval = Approval(
            receipt=record.name,
            kind=record.kind,
            time=record.time,
            approver=authority.name_of(record.key) or "",
            proposer=record.proposer,
            via=authority.via_of(record.key, record.via),
            store="personal" if opened.store.personal else "workspace",
            changes=changes,
        )
        approval.fingerprint = fingerprint(record.key)
        approval.endorsers = endorsements.get(record.name, [])
        found.append(approval)
    return found


def _changes(view: View, opened: OpenStore, receipt: str, identifier: str | None) -> list[LoggedChange]:
    ledger = Ledger.of(opened.index)
    changes = []
    for name, version, evidence in ledger.changes_in(receipt):
        if identifier not in (None, name):
            continue
        history = ledger.history_of(name)
        readable = view.may_read(opened.store, version.source, view.source(version.source).visibility)
        # A removed memory no longer says which project or audience it was for.
        removed = bool(history.heads) and history.heads[0].sha256 is None and view.actor is None
        if version in history.versions and readable and (removed or view.knows(name)):
            change = LoggedChange(name, version.action, version.source, evidence, receipt in history.counting)
            change.sha256, change.unendorsed = version.sha256, receipt in history.unendorsed
            changes.append(change)
    return changes
