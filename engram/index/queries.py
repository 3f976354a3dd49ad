"""Typed queries on the table `memories`."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

from engram.gates.paths import collision_key
from engram.index import fulltext
from engram.text import content_hash

# A row of the table `memories`, which says what is worth a look and is never itself served.

# Saving one memory changes two, if it supersedes another.
_SINGLE_CHANGES = 2
_BATCH_CHANGES = 10


class Standing(IntEnum):
    """A memory's claim to be said at the start of a chat."""

    ON_DEMAND = -1
    BACKGROUND = 0
    RULE = 1
    ALWAYS = 2


class ReviewLevel(IntEnum):
    """How much of a person's attention a memory had when it was approved."""

    BULK = 0
    BATCH = 1
    SINGLE = 2

    @classmethod
    def of(cls, changes: int) -> "ReviewLevel":
        """Judges by how many memories one approval changed."""
        if changes > _BATCH_CHANGES:
            return cls.BULK
        return cls.SINGLE if changes <= _SINGLE_CHANGES else cls.BATCH


class MemoryRow(NamedTuple):
    """What the index says of one file under memory/. It has not been checked against the file."""

    rowid: int
    id: str
    folded_id: str
    path: str
    # None for an approved memory that has no file.
    sha256: str | None
    status: str
    detail: str
    # Empty unless a version of it counts.
    receipt: str
    type: str
    source: str
    visibility: str
    lifecycle: str
    priority: int
    # The tokens in its text and context.
    size: int
    key: str | None
    project: str | None
    created: str | None
    updated: str | None
    valid_from: str | None
    valid_until: str | None
    # These three are lists in JSON.
    applies_to: str | None
    depends_on: str | None
    supersedes: str | None
    standing: int
    care: int
    # The time in its receipt.
    approved: str
    autosaved: int
    guarded: int
    fields: str

    @property
    def frontmatter(self) -> dict[str, Any]:
        return dict(json.loads(self.fields))

    @property
    def is_verified(self) -> bool:
        return self.status == "ok"


def standing_of(fields: Mapping[str, Any], autosaved: bool) -> Standing:
    from engram.formats.memory_keys import Load, read_load

    load = read_load(fields)
    if load == Load.ALWAYS and not autosaved:
        return Standing.ALWAYS
    if load == Load.MATCHED or fields.get("applies_to"):
        return Standing.ON_DEMAND
    return Standing.RULE if fields.get("type") == "rule" else Standing.BACKGROUND


def listing_digest(entries: dict[str, str]) -> str:
    return content_hash(json.dumps(entries, sort_keys=True))[:32]


# Which memories a query is about. Filters are built from the named ones at the end, one condition at a time:
#
# ACTIVE.of_type("rule").from_source("project")

_IN_LIST = "IN (SELECT value FROM json_each(?))"
LAST_TRACE = "json_extract(fields, '$.evidence_refs[#-1]')"
_LAST_CHARACTER = "\U0010ffff"


class Order(StrEnum):
    ANY = ""
    # The plus keeps SQLite from scanning a whole index only because it is in this order.
    ID = "ORDER BY +id"
    FOLDED_ID = "ORDER BY folded_id"
    PATH = "ORDER BY path"
    # Who gets the room at the start of a chat. The index `standing_memories` is in this order.
    IMPORTANCE = "ORDER BY standing DESC, care DESC, priority DESC, approved DESC, size, id"
    # The same order for a few rows, which are quicker sorted than picked from that index.
    IMPORTANCE_OF_FEW = "ORDER BY +standing DESC, care DESC, priority DESC, approved DESC, size, id"


class Filter(NamedTuple):
    """A condition on the table `memories`. Its fields are for the index alone to read."""

    where: str
    parameters: tuple[object, ...] = ()

    def within(self, other: "Filter") -> "Filter":
        return self._also(other.where, *other.parameters)

    def with_id(self, identifier: str) -> "Filter":
        return self._also("folded_id = ? AND id = ?", collision_key(identifier), identifier)

    def with_id_like(self, identifier: str) -> "Filter":
        """Keeps the ids that a file system might take for this one: in any letter case, for instance."""
        return self._also("folded_id = ?", collision_key(identifier))

    def with_ids_like(self, identifiers: Iterable[str]) -> "Filter":
        return self._among("folded_id", map(collision_key, identifiers))

    def with_id_starting(self, prefix: str) -> "Filter":
        """Keeps the ids that begin so, in any letter case."""
        folded = collision_key(prefix)
        return self._also("folded_id >= ? AND folded_id < ?", folded, folded + _LAST_CHARACTER)

    def with_id_near(self, folded: str) -> "Filter":
        """Keeps the ids that this may be a slip for. A slip in the first letter leaves the end intact."""
        return self._also("(substr(folded_id, 1, 1) = ? OR instr(folded_id, ?))", folded[:1], folded[2:] or "/")

    def other_than(self, identifier: str) -> "Filter":
        return self._also("id != ?", identifier)

    def with_rowids(self, rowids: Iterable[int]) -> "Filter":
        return self._among("rowid", rowids)

    def with_key(self, key: str) -> "Filter":
        return self._also("key = ?", key.casefold())

    def keyed(self) -> "Filter":
        return self._also("key IS NOT NULL")

    def of_type(self, type: str) -> "Filter":
        return self._also("type = ?", str(type))

    def from_source(self, source: str) -> "Filter":
        return self._also("source = ?", source)

    def signed_in(self, receipts: Iterable[str]) -> "Filter":
        """Keeps the memories whose current version is in one of these receipts."""
        return self._among("receipt", receipts)

    def tagged(self, tag: str) -> "Filter":
        return self._also(
            "EXISTS (SELECT 1 FROM json_each(fields, '$.tags') WHERE casefold(value) = ?)", tag.casefold()
        )

    def updated_since(self, day: str) -> "Filter":
        return self._also("updated >= ?", day)

    def updated_until(self, day: str) -> "Filter":
        return self._also("updated <= ?", day)

    def in_date(self, today: str) -> "Filter":
        in_date = "(valid_from IS NULL OR valid_from <= ?) AND (valid_until IS NULL OR valid_until >= ?)"
        return self._also(in_date, today, today)

    def with_file(self) -> "Filter":
        """Leaves out the row that stands for an approved memory whose file is missing."""
        return self._also("sha256 IS NOT NULL")

    def citing(self, trace: str) -> "Filter":
        return self._also("instr(fields, ?)", trace)

    def with_field(self, *names: str) -> "Filter":
        """Keeps the memories whose frontmatter has any of these keys."""
        tests = " OR ".join("json_type(fields, ?) IS NOT NULL" for _ in names)
        return self._also(f"({tests})", *(f"$.{name}" for name in names))

    def resting_on_something(self, traces: Iterable[str]) -> "Filter":
        """Keeps what could go stale: it has a date, a scope or a file to rest on, or one of these is its last trace."""
        in_columns = "applies_to IS NOT NULL OR depends_on IS NOT NULL OR valid_until IS NOT NULL"
        keys = " OR ".join(
            f"instr(fields, '\"{key}\"')" for key in ("review_after", "source_files", "anchors", "follows")
        )
        return self._also(f"({in_columns} OR {keys} OR {LAST_TRACE} {_IN_LIST})", json.dumps(list(traces)))

    def depending_on(self, identifier: str) -> "Filter":
        return self._also("depends_on IS NOT NULL AND instr(depends_on, ?)", json.dumps(identifier))

    def superseding(self, identifier: str) -> "Filter":
        return self._also("supersedes IS NOT NULL AND instr(supersedes, ?)", json.dumps(identifier))

    def superseding_any(self) -> "Filter":
        return self._also("supersedes IS NOT NULL")

    def guarded(self) -> "Filter":
        """Keeps the rules with a guard that a person approved."""
        return self._also("guarded = 1")

    def standing(self) -> "Filter":
        """Keeps what is said at the start of every chat: `load: always`, and rules that are not tied to a task."""
        return self._also("standing > 0")

    def background(self) -> "Filter":
        """Keeps what is said at the start only if there is room: unscoped memory other than rules."""
        return self._also("standing = 0")

    def scoped_to(self, scopes: Iterable[str]) -> "Filter":
        """Keeps the memories whose `applies_to` is one of these, as `OpenStore.scopes` spells them."""
        return self._also("applies_to IS NOT NULL")._among("applies_to", scopes)

    def for_projects(self, roots: Iterable[str]) -> "Filter":
        """Keeps what is for all projects, or for one of these."""
        return self._also(f"(project IS NULL OR project {_IN_LIST})", json.dumps(list(roots)))

    def readable_as(self, pairs: Iterable[tuple[str, str]]) -> "Filter":
        """Keeps the memories with one of these pairs of a source and a visibility."""
        return self._among("source || '/' || visibility", (f"{source}/{visibility}" for source, visibility in pairs))

    def with_visibility(self, visibilities: Iterable[str]) -> "Filter":
        return self._among("visibility", visibilities)

    def reviewed(self) -> "Filter":
        """Leaves out what was autosaved."""
        return self._also("autosaved = 0")

    def without_ids(self, identifiers: Iterable[str]) -> "Filter":
        return self._also(f"id NOT {_IN_LIST}", json.dumps(list(identifiers)))

    def _among(self, column: str, values: Iterable[object]) -> "Filter":
        return self._also(f"{column} {_IN_LIST}", json.dumps(list(values)))

    def _also(self, where: str, *parameters: object) -> "Filter":
        return Filter(f"{self.where} AND {where}", (*self.parameters, *parameters))


# Every file under memory/, whatever its status.
ALL = Filter("1")
VERIFIED = Filter("status = 'ok'")
ACTIVE = Filter("status = 'ok' AND lifecycle = 'active'")
# Verified, and archived or superseded.
RETIRED = Filter("status = 'ok' AND lifecycle != 'active'")
# What failed verification, and those of them that would otherwise be served.
BAD = Filter("status != 'ok'")
WITHHELD = Filter("status != 'ok' AND lifecycle = 'active'")


# The queries.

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
        return fulltext.memory_count(self._db)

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
