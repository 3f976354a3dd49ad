"""Looking through memory: its list, its history, its health and the graph of its dependencies."""

from __future__ import annotations

from engram.formats.memory_keys import read_lines
from engram.index.queries import ACTIVE, ALL, BAD, VERIFIED, Filter
from engram.recall import history
from engram.recall.common_results import Conflict
from engram.recall.conflicts import open_conflicts
from engram.recall.explain import Explainer
from engram.recall.hits import Hit
from engram.recall.results import Approval, Edge, Graph, Listing, Node, Rebuilt
from engram.recall.search import Query, narrowed
from engram.recall.view import Stores, View


def list_memories(
    stores: Stores,
    *,
    actor: str | None = None,
    type: str | None = None,
    tags: tuple[str, ...] = (),
    source: str | None = None,
    archived: bool = False,
    at: str | None = None,
) -> Listing:
    """Returns verified memory, by id. With `archived`, the retired ones too. `at` is a commit or a date."""
    wanted = narrowed(ALL if archived else ACTIVE, Query("", type=type, tags=tags, source=source))
    return stores.read_at(at, lambda view: Listing(_hits(view, wanted, "listed"), view.warnings()), actor)


def ids(stores: Stores, prefix: str = "") -> list[str]:
    """Returns the ids that begin so, whatever their status."""
    rows = stores.read(lambda view: list(view.select(ALL.with_id_starting(prefix))))
    return sorted({row.id for _, row in rows if row.id.startswith(prefix)})


def stale(stores: Stores, *, actor: str | None = None) -> list[Hit]:
    """Returns active memory that is overdue, expired, or rests on something that changed."""

    def read(view: View) -> list[Hit]:
        explainer = Explainer(view, thorough=True)
        return [explainer.hit(entry, "stale") for entry, _ in explainer.staleness.of_all()]

    return stores.read(read, actor)


def list_conflicts(stores: Stores, *, actor: str | None = None) -> list[Conflict]:
    """Returns open conflicts, with both sides."""
    return stores.read(open_conflicts, actor)


def log(stores: Stores, id: str | None = None, *, limit: int | None = None, actor: str | None = None) -> list[Approval]:
    """Approvals, newest first: all of them, or those of one memory."""

    def read(view: View) -> list[Approval]:
        # A forgotten memory has a history, but no file to resolve its id by.
        if id and not view.knows(id) and (found := history.approvals(view, id, limit)):
            return found
        if id and id.strip().partition(":")[0] in view.policy.upstreams and ":" in id:
            return history.approvals(view, view.require_served(id).id, limit)
        return history.approvals(view, id and view.resolve(id), limit)

    return stores.read(read, actor)


def draw_graph(stores: Stores, *, actor: str | None = None) -> Graph:
    """Returns dependencies and supersession."""
    return stores.read(graph, actor)


def rebuild_index(stores: Stores) -> Rebuilt:
    """Throws the index away and builds it from the files."""
    stores.discard_indexes()
    view = stores.view()
    return Rebuilt(view.count(VERIFIED), view.count(BAD))


def _hits(view: View, wanted: Filter, reason: str) -> list[Hit]:
    explainer = Explainer(view)
    return [explainer.hit(entry, reason) for entry in view.served(wanted)]


# Dependencies and supersession between memories.


def graph(view: View) -> Graph:
    """Draws only the memories that are linked to another."""
    edges = [
        Edge(entry.id, target, kind)
        for entry in view.entries(ALL.with_field("depends_on", "supersedes"))
        for kind in ("depends_on", "supersedes")
        for target in read_lines(entry.fields.get(kind))
    ]
    linked = sorted({name for edge in edges for name in (edge.source, edge.target)})
    entries = {name: entry for name in linked if (entry := view.get(name))}
    edges = [edge for edge in edges if edge.source in entries and edge.target in entries]
    shown = {name for edge in edges for name in (edge.source, edge.target)}
    nodes = [Node(e.id, e.body.title, e.fields.get("lifecycle", "active")) for e in entries.values() if e.id in shown]
    return Graph(nodes, edges)
