"""One store, open for reading. Whatever it hands out was hashed just now."""

import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from engram import limits
from engram.index.database import Index, open_index
from engram.index.memories import Memories
from engram.index.rows import MemoryRow, row_checksum
from engram.records.body import Body, read_body, title_for
from engram.records.layout import receipt_path, trace_path
from engram.store.location import Store, shown_path
from engram.text import content_hash, normalise
from engram.trust import serving, upstreams

if TYPE_CHECKING:
    from engram.records.frontmatter import Frontmatter


class VerifiedMemory(NamedTuple):
    """A memory whose bytes are the approved ones."""

    id: str
    store: Store
    path: str
    content: str
    fields: "Frontmatter"
    body: Body
    source: str
    visibility: str
    receipt: str = ""
    approver: str = ""
    via: str = ""
    # The time in its receipt.
    approved: str = ""
    # The name of the upstream that it is from, which then starts its id too.
    upstream: str = ""

    @property
    def is_active(self) -> bool:
        return serving.is_active(self.fields)

    @property
    def shown_path(self) -> str:
        return shown_path(self.store.file(self.path))


class OpenStore:
    def __init__(self, store: Store, index: Index, upstream: str = "") -> None:
        self.store = store
        # The name that the project gives it, if it is the copy of an upstream.
        self.upstream = upstream
        self.index = index
        self._hashes: dict[str, str] = {}
        self._signed: dict[str, tuple[str | None, str, str]] = {}

    @classmethod
    def open(cls, store: Store) -> "OpenStore":
        finish_interrupted_approval(store)
        return cls(store, open_index(store))

    @property
    def memories(self) -> Memories:
        return self.index.memories

    def served_id(self, identifier: str) -> str:
        """Returns the id under which a memory of this store is served."""
        return upstreams.qualified_id(self.upstream, identifier) if self.upstream else identifier

    def own_ids(self, served_ids: Iterable[str]) -> list[str]:
        """Returns the ids that this store has for those of the served ids that could be its own."""
        prefix = self.served_id("")
        return [identifier.removeprefix(prefix) for identifier in served_ids if identifier.startswith(prefix)]

    def verified(self, row: MemoryRow) -> VerifiedMemory | None:
        return self.all_verified([row])[0]

    def all_verified(self, rows: Sequence[MemoryRow]) -> list[VerifiedMemory | None]:
        """Gives None where a file, its receipt or its evidence is not as recorded, and then mends the index."""
        suspects: set[str] = set()
        entries = [self._entry(row, suspects) for row in rows]
        if suspects:
            self._hashes.clear()
            self._signed.clear()
            self.index.update(suspects)
        return entries

    def unchecked(self, row: MemoryRow) -> VerifiedMemory:
        """Returns a row in a memory's shape, without its text. It only serves to choose which files to check."""
        fields = cast("Frontmatter", row.frontmatter)
        known = row.id, self.store, row.path, "", fields, Body("", ""), row.source, row.visibility
        return VerifiedMemory(*known, receipt=row.receipt, approved=row.approved)

    def _entry(self, row: MemoryRow, suspects: set[str]) -> VerifiedMemory | None:
        index = self.index
        if row.checksum != row_checksum(row.source, row.visibility, row.fields):
            raise sqlite3.DatabaseError("the index's copy of a memory's fields is damaged")
        fields = json.loads(row.fields)
        data = index.tree.read(row.path, limits.MEMORY_BYTES) or b""
        receipt = receipt_path(row.receipt)
        if receipt not in self._signed:
            signed = index.db.execute("SELECT sha256, key, via FROM receipts WHERE path = ?", (receipt,)).fetchone()
            self._signed[receipt] = signed or (None, "", "")
        sha256, key, via = self._signed[receipt]
        if self._hash(receipt) != sha256:
            suspects.update((receipt, row.path))
            return None
        for path in map(receipt_path, index.authority.endorsements.get(row.receipt, ())):
            recorded = index.db.execute("SELECT sha256 FROM receipts WHERE path = ?", (path,)).fetchone()
            if (self._hash(path),) != recorded:
                suspects.update((path, row.path))
                return None
        evidence = fields.get("evidence_refs", ())
        if content_hash(data) != row.sha256 or not all(map(self._is_intact, evidence)):
            suspects.add(row.path)
            return None
        content = normalise(data).decode()
        body = read_body(content)
        return VerifiedMemory(
            id=self.served_id(row.id),
            store=self.store,
            path=row.path,
            content=content,
            fields=cast("Frontmatter", self._fields_here(fields) if self.upstream else fields),
            body=body._replace(title=body.title or fields.get("title") or title_for(body.text)),
            source=row.source,
            visibility=row.visibility,
            receipt=row.receipt,
            approver=index.authority.name_of(key) or "",
            via=index.authority.via_of(key, via),
            approved=row.approved,
            upstream=self.upstream,
        )

    def _fields_here(self, fields: dict[str, Any]) -> dict[str, Any]:
        fields = upstreams.fields_here(fields)
        for key in fields.keys() & {"id", "superseded_by"}:
            fields[key] = self.served_id(fields[key])
        for key in fields.keys() & {"depends_on", "supersedes"}:
            fields[key] = [self.served_id(identifier) for identifier in fields[key]]
        return fields

    def _is_intact(self, trace: str) -> bool:
        return serving.is_intact_trace(trace, self._hash(trace_path(trace)))

    def _hash(self, path: str) -> str:
        if path not in self._hashes:
            self._hashes[path] = self.index.file_hash(path)
        return self._hashes[path]


def finish_interrupted_approval(store: Store) -> None:
    if not os.path.exists(store.journal):
        return
    from contextlib import suppress

    from engram.errors import EngramError
    from engram.store.lock import writer_lock

    # A reader neither waits for a live writer nor fails for a dead one; the next writer reports it.
    with suppress(EngramError, OSError), writer_lock(store, wait=0):
        from engram.store.journal import roll_forward

        roll_forward(store, wait=0)
