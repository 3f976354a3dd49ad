"""Looking through memory, its history and its health."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from engram.formats.memory_keys import read_lines
from engram.index.queries import ACTIVE, ALL, BAD, VERIFIED, Filter
from engram.recall import history
from engram.recall.conflicts import Conflict, open_conflicts
from engram.recall.explain import Explainer, Hit
from engram.recall.search import Query, narrowed
from engram.recall.view import Stores, View
from engram.text import one_line


@dataclass(frozen=True)
class Listing:
    memories: list[Hit]
    warnings: list[str]


@dataclass(frozen=True)
class Rebuilt:
    memories: int
    withheld: int


def list_memories(
    stores: Stores,
    *,
    actor: str | None = None,
    type: str | None = None,
    tags: tuple[str, ...] = (),
    source: str | None = None,
    archived: bool = False,
) -> Listing:
    """Returns verified memory, by id. With `archived`, the retired ones too."""
    wanted = narrowed(ALL if archived else ACTIVE, Query("", type=type, tags=tags, source=source))
    return stores.read(lambda view: Listing(_hits(view, wanted, "listed"), view.warnings()), actor)


def ids(stores: Stores, prefix: str = "") -> list[str]:
    """Returns the ids that begin so, whatever their status."""
    rows = stores.read(lambda view: list(view.select(ALL.with_id_starting(prefix))))
    return sorted({row.id for _, row in rows if row.id.startswith(prefix)})


def explain(stores: Stores, id: str, *, actor: str | None = None) -> Hit:
    """Returns one memory, with where it comes from and any reason to doubt it."""
    return stores.read(
        lambda view: Explainer(view, thorough=True).hit(view.require_served(id), "asked for by id"), actor
    )


def stale(stores: Stores, *, actor: str | None = None) -> list[Hit]:
    """Returns active memory that is overdue, expired, or rests on something that changed."""

    def read(view: View) -> list[Hit]:
        explainer = Explainer(view, thorough=True)
        return [explainer.hit(entry, "stale") for entry, _ in explainer.staleness.of_all()]

    return stores.read(read, actor)


def list_conflicts(stores: Stores, *, actor: str | None = None) -> list[Conflict]:
    """Returns open conflicts, with both sides."""
    return stores.read(open_conflicts, actor)


def log(
    stores: Stores, id: str | None = None, *, limit: int | None = None, actor: str | None = None
) -> list[history.Approval]:
    """Approvals, newest first: all of them, or those of one memory."""

    def read(view: View) -> list[history.Approval]:
        # A forgotten memory has a history, but no file to resolve its id by.
        if id and not view.knows(id) and (found := history.approvals(view, id, limit)):
            return found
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


@dataclass(frozen=True)
class Node:
    id: str
    title: str
    lifecycle: str


@dataclass(frozen=True)
class Edge:
    source: str
    target: str
    # depends_on or supersedes
    kind: str


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]
    edges: list[Edge]

    def as_tree(self) -> str:
        nodes = {node.id: node for node in self.nodes}
        below = defaultdict(list)
        for edge in self.edges:
            below[edge.source].append(edge)
        targets = {edge.target for edge in self.edges}
        lines = []
        drawn = set()
        # The last resort, all nodes, reaches any cycle that a merge has made.
        waiting = [(name, "", "") for name in reversed([*(n for n in nodes if n not in targets), *nodes])]
        while waiting:
            name, lead, indent = waiting.pop()
            if name in drawn and not lead:
                continue
            state = "" if nodes[name].lifecycle == "active" else f" ({nodes[name].lifecycle})"
            lines.append(f"{lead}{name}{state}  {one_line(nodes[name].title)}")
            for number, edge in enumerate(reversed(below[name] if name not in drawn else [])):
                branch, rail = ("├─ ", "│  ") if number else ("└─ ", "   ")
                waiting.append((edge.target, f"{indent}{branch}{edge.kind.replace('_', ' ')} ", indent + rail))
            drawn.add(name)
        return "\n".join(lines)

    def as_mermaid(self) -> str:
        names = {node.id: f"m{number}" for number, node in enumerate(self.nodes)}
        arrows = {"depends_on": "-->|depends on|", "supersedes": "-.->|supersedes|"}
        lines = [f'    {names[node.id]}["{_label(node.title)}<br/>{_label(node.id)}"]' for node in self.nodes]
        lines += [f"    {names[edge.source]} {arrows[edge.kind]} {names[edge.target]}" for edge in self.edges]
        return "\n".join(["flowchart TD", *lines])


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


def _label(text: str) -> str:
    return "".join(c if c.isalnum() or c in " -.," else f"#{ord(c)};" for c in one_line(text))
