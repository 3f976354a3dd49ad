"""Typed queries on the receipts in an index, and on the versions of memory that they sign."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

from engram.trust.authority import Authority
from engram.trust.inspection import ReceiptRecord
from engram.trust.verifier import History, Version, trace_history

_VERSION = "id, receipt, key, action, source, sha256, after, evidence"


class Resolved(Protocol):
    """An index that is up to date."""

    db: sqlite3.Connection
    authority: Authority


class SignedChange(NamedTuple):
    id: str
    version: Version
    evidence: list[str]


class Ledger:
    """Versions are only ever those of this store's root. Receipts are all the files under traces/receipts/."""

    def __init__(self, db: sqlite3.Connection, authority: Authority) -> None:
        self._db = db
        self.authority = authority

    @classmethod
    def of(cls, index: Resolved) -> Ledger:
        return cls(index.db, index.authority)

    def receipts(self) -> list[ReceiptRecord]:
        """Lists every receipt, newest first by its signer's clock."""
        return self._receipts("1")

    def receipt(self, name: str) -> ReceiptRecord | None:
        return next(iter(self._receipts("name = ?", name)), None)

    def receipts_of_kind(self, kind: str) -> list[ReceiptRecord]:
        return self._receipts("kind = ?", kind)

    def receipts_of_memory(self, identifier: str) -> list[ReceiptRecord]:
        return self._receipts("name IN (SELECT receipt FROM versions WHERE id = ?)", identifier)

    def signed_by(self, keys: Collection[str], kind: str = "memory") -> list[ReceiptRecord]:
        records = self._receipts("kind = ? AND store = ?", kind, self.authority.root)
        return [record for record in records if record.key in keys]

    def parts_of(self, name: str) -> list[str]:
        """Lists the receipts of the approval that this one belongs to. A large approval is signed in parts."""
        select = "SELECT b.name FROM receipts a JOIN receipts b USING (time, plan, key) WHERE a.name = ?"
        return sorted(part for (part,) in self._db.execute(select, (name,)))

    def plan_of(self, name: str) -> str | None:
        """Returns the digest of the plan that a receipt approved, if this store has that receipt."""
        row = self._db.execute("SELECT plan FROM receipts WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def count_changes(self, key: str, since: str) -> int:
        """Counts the changes that a key says it signed at or after a time."""
        select = "SELECT count(*) FROM versions JOIN receipts ON receipt = name WHERE receipts.key = ? AND time >= ?"
        return int(self._db.execute(select, (key, since)).fetchone()[0])

    def changes(self) -> list[SignedChange]:
        """Lists every change, by id."""
        return self._changes("1")

    def changes_in(self, receipt: str) -> list[SignedChange]:
        return self._changes("receipt = ?", receipt)

    def changes_to(self, identifier: str) -> list[SignedChange]:
        return self._changes("id = ?", identifier)

    def versions_of(self, identifier: str) -> list[Version]:
        return [change.version for change in self.changes_to(identifier)]

    def history_of(self, identifier: str) -> History:
        return trace_history(self.versions_of(identifier), self.authority)

    def memories(self) -> list[list[Version]]:
        """Lists the versions of each memory."""
        by_id: dict[str, list[Version]] = {}
        for change in self.changes():
            by_id.setdefault(change.id, []).append(change.version)
        return list(by_id.values())

    def memories_in(self, receipt: str) -> Iterator[list[Version]]:
        """Yields the versions of each memory that a receipt changes."""
        for change in self.changes_in(receipt):
            yield self.versions_of(change.id)

    def histories_in(self, receipt: str) -> Iterator[History]:
        for versions in self.memories_in(receipt):
            yield trace_history(versions, self.authority)

    def cited_traces(self) -> set[str]:
        """Returns the traces that any receipt cites, including those under an earlier root."""
        rows = self._db.execute("SELECT DISTINCT evidence FROM versions")
        return {trace for (evidence,) in rows for trace in evidence.split()}

    def relied_on_by_bad_files(self) -> set[str]:
        """Returns the receipts that sign the very bytes of a file that is withheld."""
        select = "SELECT versions.receipt FROM memories JOIN versions USING (id, sha256) WHERE status != 'ok'"
        return {name for (name,) in self._db.execute(select)}

    def _receipts(self, where: str, *parameters: str) -> list[ReceiptRecord]:
        select = f"SELECT * FROM receipts WHERE {where} ORDER BY time DESC, path"
        return list(map(ReceiptRecord._make, self._db.execute(select, parameters)))

    def _changes(self, where: str, *parameters: str) -> list[SignedChange]:
        select = f"SELECT {_VERSION} FROM versions WHERE {where} AND store = ? ORDER BY id"
        rows = self._db.execute(select, (*parameters, self.authority.root))
        return [
            SignedChange(name, Version(receipt, key, action, source, sha256, tuple(after.split())), evidence.split())
            for name, receipt, key, action, source, sha256, after, evidence in rows
        ]
