"""Dependencies and supersession between memories."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from engram.formats.memory_keys import read_lines
from engram.index.queries import ALL
from engram.recall.view import View
from engram.text import one_line


class Node(NamedTuple):
    id: str
    title: str
    lifecycle: str


class Edge(NamedTuple):
    source: str
    target: str
    # depends_on or supersedes
    kind: str


class Graph(NamedTuple):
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
    linked = sorted({name for edge in edges for name in edge[:2]})
    entries = {name: entry for name in linked if (entry := view.get(name))}
    edges = [edge for edge in edges if edge.source in entries and edge.target in entries]
    shown = {name for edge in edges for name in edge[:2]}
    nodes = [Node(e.id, e.body.title, e.fields.get("lifecycle", "active")) for e in entries.values() if e.id in shown]
    return Graph(nodes, edges)


def _label(text: str) -> str:
    return "".join(c if c.isalnum() or c in " -.," else f"#{ord(c)};" for c in one_line(text))
