"""Typed queries on the table `memories`."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from engram.index import fulltext, term_counts
from engram.index.queries import ACTIVE, LAST_TRACE, Filter, Order
from engram.index.rows import MemoryRow

_NO_LIMIT = -1


class Brief(NamedTuple):
    """The little that it takes to rank a memory, and to tell whether it may fit."""

    rowid: int
    id: str
    receipt: str
    size: int
    standing: int
    priority: int
    care: int
    approved: str
    applies_to: str | None


class Memories:
    """Answers from the index alone. `OpenStore.admitted` puts a row's file to the gate."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def rows(self, wanted: Filter, order: Order = Order.ANY, limit: int = _NO_LIMIT) -> list[MemoryRow]:
        select = f"SELECT * FROM memories WHERE {wanted.where} {order} LIMIT ?"
        return list(map(MemoryRow._make, self._db.execute(select, (*wanted.parameters, limit))))

    def briefs(self, wanted: Filter, order: Order = Order.ANY, limit: int = _NO_LIMIT) -> list[Brief]:
        select = f"SELECT {', '.join(Brief._fields)} FROM memories WHERE {wanted.where} {order} LIMIT ?"
        return list(map(Brief._make, self._db.execute(select, (*wanted.parameters, limit))))

    def briefs_among(self, wanted: Filter, identifiers: Sequence[str]) -> list[Brief]:
        """Returns those of a few ids that a broad filter keeps."""
        among = wanted.with_ids_like(identifiers)
        select = f"SELECT {', '.join(Brief._fields)} FROM memories INDEXED BY memories_by_id WHERE {among.where}"
        return list(map(Brief._make, self._db.execute(select, among.parameters)))

    def count(self, wanted: Filter) -> int:
        select = f"SELECT count(*) FROM memories WHERE {wanted.where}"
        return int(self._db.execute(select, wanted.parameters).fetchone()[0])

    def count_bad(self, wanted: Filter) -> int:
        """Counts what a filter keeps of the few files that failed verification, without a look at the rest."""
        select = f"SELECT count(*) FROM memories INDEXED BY bad_memories WHERE status != 'ok' AND {wanted.where}"
        return int(self._db.execute(select, wanted.parameters).fetchone()[0])

    def count_among(self, wanted: Filter, identifiers: Sequence[str]) -> int:
        """Counts those of a few ids that a broad filter keeps."""
        among = wanted.with_ids_like(identifiers)
        select = f"SELECT count(*) FROM memories INDEXED BY memories_by_id WHERE {among.where}"
        return int(self._db.execute(select, among.parameters).fetchone()[0])

    def scopes(self) -> dict[str, int]:
        """Returns each `applies_to` in use, as JSON, with the number of active memories that have it."""
        scoped = f"{ACTIVE.where} AND applies_to IS NOT NULL"
        return dict(self._db.execute(f"SELECT applies_to, count(*) FROM memories WHERE {scoped} GROUP BY applies_to"))

    def first_scoped_approval(self) -> str | None:
        """Returns when the oldest of the active memories that have an `applies_to` was approved."""
        select = f"SELECT min(approved) FROM memories WHERE {ACTIVE.where} AND applies_to IS NOT NULL"
        return self._db.execute(select).fetchone()[0] or None

    def last_traces(self) -> list[str]:
        """Returns the latest evidence of each active memory."""
        select = f"SELECT DISTINCT {LAST_TRACE} FROM memories WHERE {ACTIVE.where}"
        return [trace for (trace,) in self._db.execute(select) if trace]

    def count_searchable(self) -> int:
        """Counts the active memories without looking at each."""
        return term_counts.total(self._db)

    def matching(
        self, query: str, wanted: Filter, limit: int, peers: Sequence["Memories"] = ()
    ) -> list[fulltext.Match]:
        """Ranks by words. `peers` are the other indexes whose matches will be merged with these."""
        return fulltext.rank(self._db, query, *wanted, limit, [peer._db for peer in peers])

    def leading(self, query: str, wanted: Filter, limit: int, peers: Sequence["Memories"]) -> list[fulltext.Match]:
        """Ranks as `matching` does, but `limit` is for all the indexes together, and this one fills about its share."""
        return fulltext.rank(self._db, query, *wanted, limit, [peer._db for peer in peers], only_its_share=True)

    def similar(self, text: str, wanted: Filter, limit: int) -> list[MemoryRow]:
        """Returns the memories most like a text. An exact copy comes first, whatever its words."""
        rowids = fulltext.similar(self._db, text, *wanted, limit=limit)
        rows = {row.rowid: row for row in self.rows(wanted.with_rowids(rowids))}
        return [rows[rowid] for rowid in rowids if rowid in rows]
