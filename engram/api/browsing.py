"""Looking through memory, its history and its health."""

from __future__ import annotations

import builtins
from typing import Any, NamedTuple

from engram.api.base import Base
from engram.index.database import discard_index
from engram.recall import changelog
from engram.recall.conflicts import Conflict, open_conflicts
from engram.recall.explain import Explainer, Hit
from engram.recall.graph import Graph, graph
from engram.recall.search import Query, narrowed
from engram.recall.view import ACTIVE, Filter, Library

_MAY_GO_STALE = (
    "(depends_on IS NOT NULL OR valid_until IS NOT NULL"
    " OR instr(fields, '\"review_after\"') OR instr(fields, '\"source_files\"'))"
)


class Listing(NamedTuple):
    memories: list[Hit]
    warnings: list[str]


class Rebuilt(NamedTuple):
    memories: int
    withheld: int


class Browsing(Base):
    def list(
        self,
        *,
        actor: str | None = None,
        type: str | None = None,
        tags: tuple[str, ...] = (),
        source: str | None = None,
        archived: bool = False,
    ) -> Listing:
        """Verified memory, by id. With `archived`, the retired ones too."""
        wanted = narrowed(Filter("1" if archived else ACTIVE), Query("", type=type, tags=tags, source=source))
        return self._read(lambda library: Listing(_hits(library, wanted, "listed"), library.warnings()), actor)

    def ids(self, prefix: str = "") -> builtins.list[str]:
        """The ids that begin so, whatever their status."""
        where = "substr(id, 1, ?) = ?"
        return self._read(lambda library: sorted({row["id"] for _, row in library.rows(where, len(prefix), prefix)}))

    def explain(self, id: str, *, actor: str | None = None) -> Hit:
        """One memory, with where it comes from and any reason to doubt it."""
        return self._read(lambda library: Explainer(library).hit(library.require(id), "asked for by id"), actor)

    def show(self, id: str, *, actor: str | None = None) -> dict[str, Any]:
        """What `explain` gives, with the whole frontmatter under `fields`."""

        def read(library: Library) -> dict[str, Any]:
            entry = library.require(id)
            hit = Explainer(library).hit(entry, "asked for by id")
            return {**hit._asdict(), "fields": library.readable_fields(entry)}

        return self._read(read, actor)

    def stale(self, *, actor: str | None = None) -> builtins.list[Hit]:
        """Active memory that is overdue, expired, or rests on something that changed."""
        hits = self._read(lambda library: _hits(library, Filter(f"{ACTIVE} AND {_MAY_GO_STALE}"), "stale"), actor)
        return [hit for hit in hits if hit.staleness_signal]

    def conflicts(self, *, actor: str | None = None) -> builtins.list[Conflict]:
        """Open conflicts, with both sides."""
        return self._read(open_conflicts, actor)

    def log(
        self, id: str | None = None, *, limit: int | None = None, actor: str | None = None
    ) -> builtins.list[changelog.Approval]:
        """Approvals, newest first: all of them, or those of one memory."""

        def read(library: Library) -> list[changelog.Approval]:
            # A forgotten memory has a history, but no file to resolve its id by.
            if id and not library.knows(id) and (found := changelog.approvals(library, id, limit)):
                return found
            return changelog.approvals(library, id and library.resolve(id), limit)

        return self._read(read, actor)

    def graph(self, *, actor: str | None = None) -> Graph:
        """Dependencies and supersession."""
        return self._read(graph, actor)

    def rebuild_index(self) -> Rebuilt:
        """Throws the index away and builds it from the files."""
        for store in self._stores():
            discard_index(store)
        library = self._library()
        return Rebuilt(library.count("status = 'ok'"), library.count("status != 'ok'"))


def _hits(library: Library, wanted: Filter, reason: str) -> list[Hit]:
    explainer = Explainer(library)
    return [explainer.hit(entry, reason) for entry in library.entries(wanted.where, *wanted.parameters)]
