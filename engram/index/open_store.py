"""One store, open for reading. Whatever it hands out was read just now, and has passed `serving.admit`."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from engram import limits
from engram.formats.body import Body
from engram.formats.layout import receipt_path
from engram.git.location import Store, shown_path
from engram.index.database import Index, open_index
from engram.index.memories import Memories
from engram.index.rows import MemoryRow, Standing
from engram.text import content_hash
from engram.trust import serving, upstreams
from engram.trust.serving import Admitted, Claim, Reader, SignedReceipt, Use, Withheld
from engram.trust.verifier import Version

if TYPE_CHECKING:
    from engram.formats.frontmatter import Frontmatter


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
    # Whether it is active and in date, and whether its guards act.
    holds_today: bool = False
    may_act: bool = False

    @property
    def is_active(self) -> bool:
        return serving.is_active(self.fields)

    @property
    def shown_path(self) -> str:
        return shown_path(self.store.file(self.path))


class IndexedFiles:
    """Answers the gate's questions about a store. Each file is read once, however many memories rest on it."""

    def __init__(self, index: Index, is_personal: bool = False, upstream: str = "") -> None:
        self._index = index
        self.authority = index.authority
        self.is_personal = is_personal
        self.upstream = upstream
        self._hashes: dict[str, str] = {}
        self._receipts: dict[str, SignedReceipt] = {}

    def versions_of(self, identifier: str) -> list[Version]:
        select = "SELECT receipt, key, action, source, sha256, after FROM versions WHERE id = ? AND store = ?"
        rows = self._index.db.execute(select, (identifier, self.authority.root))
        return [Version._make((*row[:-1], tuple(row[-1].split()))) for row in rows]

    def receipt(self, name: str) -> SignedReceipt:
        if name not in self._receipts:
            path = receipt_path(name)
            data = self._index.tree.read(path) or b""
            self._hashes[path] = content_hash(data)
            self._receipts[name] = SignedReceipt(name, data)
        return self._receipts[name]

    def hash_now(self, path: str) -> str:
        if path not in self._hashes:
            self._hashes[path] = self._index.file_hash(path)
        return self._hashes[path]

    def hash_when_checked(self, path: str) -> str | None:
        row = self._index.db.execute("SELECT sha256 FROM receipts WHERE path = ?", (path,)).fetchone()
        return row[0] if row else None

    def admit(self, row: MemoryRow, reader: Reader, use: Use) -> Admitted:
        """Reads the file that a row points at, and puts it to the gate."""
        # A damaged value is no scope that a file could have, so the gate refuses it and the row is written again.
        try:
            scope = json.loads(row.applies_to or "[]")
        except ValueError:
            scope = row.applies_to
        opens_a_chat, loads_always = row.standing >= Standing.BACKGROUND, row.standing >= Standing.ALWAYS
        claim = Claim(row.id, row.lifecycle == "active", scope, opens_a_chat, loads_always)
        return serving.admit(self._index.tree.read(row.path, limits.MEMORY_BYTES) or b"", claim, self, reader, use)


class OpenStore:
    def __init__(self, store: Store, index: Index, upstream: str = "") -> None:
        self.store = store
        # The name that the project gives it, if it is the copy of an upstream.
        self.upstream = upstream
        self.index = index
        self._files: IndexedFiles | None = None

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

    @property
    def files(self) -> IndexedFiles:
        # Each update of the index gives it a new authority, and what was read before that may be out of date.
        if not self._files or self._files.authority is not self.index.authority:
            self._files = IndexedFiles(self.index, self.store.personal, self.upstream)
        return self._files

    def admitted(self, rows: Sequence[MemoryRow], reader: Reader, use: Use) -> list[VerifiedMemory | None]:
        """Puts each row's file to the gate, and gives None for those that it refuses.

        The query that chose a row should have left such a file out. So the row is wrong, and is written again.
        """
        suspects: set[str] = set()
        entries: list[VerifiedMemory | None] = []
        for row in rows:
            try:
                entries.append(self._entry(row, self.files.admit(row, reader, use)))
            except Withheld as refusal:
                entries.append(None)
                suspects.update(filter(None, (row.path, refusal.receipt)))
        if suspects:
            self.index.update(suspects)
        return entries

    def held_over(self, row: MemoryRow, data: bytes, reader: Reader) -> VerifiedMemory | None:
        """Returns an earlier version of a withheld memory, if the gate lets these bytes go on acting as a guard."""
        try:
            return self._entry(row, serving.admit(data, Claim(row.id), self.files, reader, Use.HOLD_OVER))
        except Withheld:
            return None

    def unchecked(self, row: MemoryRow) -> VerifiedMemory:
        """Returns a row in a memory's shape, without its text. It only serves to choose which files to check."""
        fields = cast("Frontmatter", row.frontmatter)
        known = row.id, self.store, row.path, "", fields, Body("", ""), row.source, row.visibility
        return VerifiedMemory(*known, receipt=row.receipt, approved=row.approved)

    def _entry(self, row: MemoryRow, memory: Admitted) -> VerifiedMemory:
        return VerifiedMemory(
            id=self.served_id(row.id),
            store=self.store,
            path=row.path,
            content=memory.content,
            fields=cast("Frontmatter", self._fields_here(memory.fields) if self.upstream else memory.fields),
            body=memory.body,
            source=memory.source,
            visibility=memory.visibility,
            receipt=memory.receipt.name,
            approver=self.index.authority.name_of(memory.receipt.key) or "",
            via=memory.via,
            approved=memory.receipt.time,
            upstream=self.upstream,
            holds_today=memory.holds_today,
            may_act=memory.may_act,
        )

    def _fields_here(self, fields: dict[str, Any]) -> dict[str, Any]:
        fields = upstreams.fields_here(fields)
        for key in fields.keys() & {"id", "superseded_by"}:
            fields[key] = self.served_id(fields[key])
        for key in fields.keys() & {"depends_on", "supersedes"}:
            fields[key] = [self.served_id(identifier) for identifier in fields[key]]
        return fields


def finish_interrupted_approval(store: Store) -> None:
    if not os.path.exists(store.journal):
        return
    from contextlib import suppress

    from engram.errors import EngramError
    from engram.git.lock import writer_lock

    # A reader neither waits for a live writer nor fails for a dead one; the next writer reports it.
    with suppress(EngramError, OSError), writer_lock(store, wait=0):
        from engram.git.journal import roll_forward

        roll_forward(store, wait=0)
