"""Which memories a query is about. Filters are built from the named ones at the end, one condition at a time:

ACTIVE.of_type("rule").from_source("project")
"""

import json
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from engram.gates.paths import collision_key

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
