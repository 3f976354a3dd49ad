"""Writing the verifier's finding on each memory file into the table `memories`."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from engram.formats.layout import trace_path
from engram.formats.memory import Memory
from engram.formats.memory_keys import read_anchors, read_follows
from engram.formats.trace import Basis
from engram.gates.paths import collision_key
from engram.git.tree_tree import Tree
from engram.guards.guard import Guard
from engram.index import fulltext
from engram.index.rows import Care, MemoryRow, Standing, standing_of
from engram.index.tokens import estimate_tokens
from engram.trust import serving
from engram.trust.authority import Authority
from engram.trust.problems import FileState
from engram.trust.verifier import History

_INSERT = f"INSERT INTO memories VALUES (NULL{', ?' * (len(MemoryRow._fields) - 1)})"


class RowWriter:
    """Serves one refresh, after its receipts are recorded."""

    def __init__(self, db: sqlite3.Connection, authority: Authority, tree: Tree) -> None:
        self._db = db
        self._tree = tree
        self._authority = authority
        self._was_empty = not db.execute("SELECT 1 FROM memories LIMIT 1").fetchone()
        self._sizes: dict[str, int] = {}
        self._signings: dict[str, tuple[str, bool]] = {}

    def forget(self, identifier: str) -> set[str]:
        """Drops the rows of an id, and returns the paths where it was."""
        if self._was_empty:
            return set()
        select = "SELECT rowid, path FROM memories WHERE folded_id = ? AND id = ?"
        rows = self._db.execute(select, (collision_key(identifier), identifier)).fetchall()
        for rowid, _ in rows:
            fulltext.remove(self._db, rowid)
            self._db.execute("DELETE FROM memories WHERE rowid = ?", (rowid,))
        return {path for _, path in rows}

    def insert(
        self, identifier: str, path: str, sha256: str | None, memory: Memory, finding: FileState, history: History
    ) -> fulltext.IndexedDocument | None:
        """Adds a file's row, and returns what a search should find it by, if anything."""
        fields, body = memory
        # A bad file's own word on its source is not taken over its receipt's.
        source_name = history.heads[0].source if history.heads else fields.get("source", "")
        source = self._authority.policy.sources.get(source_name)
        visibility = serving.visibility_of(fields, source)
        receipt = history.current.receipt if history.current else ""
        approved, autosaved = self._signing(receipt)
        row = MemoryRow(
            rowid=0,
            id=identifier,
            folded_id=collision_key(identifier),
            path=path,
            sha256=sha256,
            status=finding.status,
            detail=finding.detail,
            receipt=receipt,
            type=fields.get("type", ""),
            source=source_name,
            visibility=visibility,
            lifecycle=fields.get("lifecycle", "active"),
            priority=source.priority if source else 0,
            size=estimate_tokens(body.text + body.context),
            key=fields["key"].casefold() if "key" in fields else None,
            project=_text(fields, "project"),
            created=_text(fields, "created"),
            updated=_text(fields, "updated"),
            valid_from=_text(fields, "valid_from"),
            valid_until=_text(fields, "valid_until"),
            applies_to=_list(fields, "applies_to"),
            depends_on=_list(fields, "depends_on"),
            supersedes=_list(fields, "supersedes"),
            standing=standing_of(fields, autosaved),
            care=self._care(fields, history, autosaved),
            approved=approved,
            autosaved=autosaved,
            guarded=fields.get("type") == "rule" and bool(Guard(fields)) and not autosaved,
            fields=json.dumps(fields),
        )
        rowid = self._db.execute(_INSERT, row[1:]).lastrowid or 0
        if not body.text or row.lifecycle != "active":
            return None
        labels = [*fields.get("tags", ()), *fields.get("triggers", ()), fields.get("key", "")]
        labels += [anchor.path for anchor in read_anchors(fields) if anchor.path not in body.text]
        text = f"{body.text}\n{body.context}" if body.context else body.text
        return fulltext.IndexedDocument(rowid, body.title, text, " ".join(map(str, labels)), row.created or "")

    def _signing(self, receipt: str) -> tuple[str, bool]:
        """Returns when a receipt was signed, and whether it was by autosave."""
        if receipt not in self._signings:
            found = self._db.execute("SELECT time, key, via FROM receipts WHERE name = ?", (receipt,)).fetchone()
            time, key, via = found or ("", "", "")
            self._signings[receipt] = time, not serving.is_approved_by_a_person(self._authority.via_of(key, via))
        return self._signings[receipt]

    def _care(self, fields: Mapping[str, Any], history: History, autosaved: bool) -> Care:
        """Judges by the smallest approval that the memory was ever a part of."""
        receipts = history.counting
        if not receipts:
            return Care.BULK
        care = Care.of(min(map(self._size_of, receipts)))
        if care != Care.BULK and len(receipts) == 1 and self._was_imported(fields):
            return Care.BULK
        return min(care, Care.BATCH) if autosaved else care

    def _was_imported(self, fields: Mapping[str, Any]) -> bool:
        """Tells whether it came from a guidance file or an import. Evidence is read only for what stands."""
        if read_follows(fields):
            return True
        if standing_of(fields, autosaved=False) < Standing.RULE:
            return False
        for trace in fields.get("evidence_refs", ()):
            with suppress(ValueError, RecursionError):
                record = json.loads(self._tree.read(trace_path(trace)) or b"")
                if isinstance(record, dict) and record.get("trust") in (Basis.IMPORT, Basis.GUIDANCE):
                    return True
        return False

    def _size_of(self, receipt: str) -> int:
        if receipt not in self._sizes:
            select = "SELECT count(*) FROM versions WHERE receipt = ?"
            self._sizes[receipt] = self._db.execute(select, (receipt,)).fetchone()[0]
        return self._sizes[receipt]


def _text(fields: Mapping[str, Any], key: str) -> str | None:
    return str(fields[key]) if key in fields else None


def _list(fields: Mapping[str, Any], key: str) -> str | None:
    return json.dumps(fields[key]) if fields.get(key) else None
