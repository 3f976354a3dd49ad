"""Who approved what, when, how and on what evidence. It comes from the receipts alone."""

from __future__ import annotations

from typing import NamedTuple

from engram.index import tables
from engram.index.open_store import OpenStore
from engram.recall.view import View


class LoggedChange(NamedTuple):
    id: str
    action: str
    source: str
    evidence: list[str]
    # False if the signer has since lost the right to it.
    counts: bool


class Approval(NamedTuple):
    receipt: str
    kind: str
    time: str
    approver: str
    proposer: str
    via: str
    store: str
    changes: list[LoggedChange]


def approvals(view: View, identifier: str | None = None, limit: int | None = None) -> list[Approval]:
    """Newest first, by the signers' own clocks."""
    found = [approval for opened in view.open_stores for approval in _of_shelf(view, opened, identifier, limit)]
    return sorted(found, key=lambda approval: approval.time, reverse=True)[:limit]


def _of_shelf(view: View, opened: OpenStore, identifier: str | None, limit: int | None) -> list[Approval]:
    index, authority = opened.index, opened.index.authority
    which, parameters = (
        ("name IN (SELECT receipt FROM versions WHERE id = ?)", [identifier]) if identifier else ("1", [])
    )
    found: list[Approval] = []
    for row in index.rows(f"SELECT * FROM receipts WHERE {which} ORDER BY time DESC", *parameters):
        if len(found) == limit:
            break
        changes = _changes(view, opened, row["name"], identifier) if row["store"] == authority.root else []
        if changes or (row["name"] in authority.accepted and view.actor is None):
            found.append(
                Approval(
                    receipt=row["name"],
                    kind=row["kind"],
                    time=row["time"],
                    approver=authority.name_of(row["key"]) or "",
                    proposer=row["proposer"],
                    via=authority.via_of(row["key"], row["via"]),
                    store="personal" if opened.store.personal else "workspace",
                    changes=changes,
                )
            )
    return found


def _changes(view: View, opened: OpenStore, receipt: str, identifier: str | None) -> list[LoggedChange]:
    index = opened.index
    sql = "SELECT id, action, source, evidence FROM versions WHERE receipt = ? AND id = coalesce(?, id)"
    changes = []
    for name, action, source, evidence in index.rows(sql, receipt, identifier):
        history = tables.history_of(index.db, name, index.authority)
        placed = any(version.receipt == receipt for version in history.versions)
        readable = view.may_read(opened.store, source, view.source(source).visibility)
        # A removed memory no longer says which project or audience it was for.
        removed = bool(history.heads) and history.heads[0].sha256 is None and view.actor is None
        if placed and readable and (removed or view.knows(name)):
            changes.append(LoggedChange(name, action, source, evidence.split(), receipt in history.counting))
    return changes
