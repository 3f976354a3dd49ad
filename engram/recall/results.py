"""What the commands that browse memory and its history return."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from engram.recall.hits import Hit
from engram.recall.usage import summarise
from engram.text import count, one_line


@dataclass(frozen=True)
class Listing:
    memories: list[Hit]
    warnings: list[str]


@dataclass(frozen=True)
class Rebuilt:
    memories: int
    withheld: int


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


def _label(text: str) -> str:
    return "".join(c if c.isalnum() or c in " -.," else f"#{ord(c)};" for c in one_line(text))


@dataclass(frozen=True)
class LoggedChange:
    """One change of an approval."""

    id: str
    action: str
    source: str
    evidence: list[str]
    # False if the signer has since lost the right to it, or too few people have signed it.
    counts: bool
    # The hash of the bytes that were signed. None for a removal.
    sha256: str | None = None
    # It would count if more people signed it.
    unendorsed: bool = False


@dataclass(frozen=True)
class Approval:
    """One receipt."""

    receipt: str
    kind: str
    time: str
    approver: str
    proposer: str
    via: str
    store: str
    changes: list[LoggedChange]
    # Of the approver's key.
    fingerprint: str = ""
    endorsers: Sequence[Signing] = ()


@dataclass(frozen=True)
class Signing:
    """One key's signature: on a receipt, or on an endorsement of it."""

    name: str
    fingerprint: str
    # By the signer's own clock.
    time: str
    via: str
    receipt: str


@dataclass(frozen=True)
class Tally:
    """How many commits or chats a guard was tried on, and how many of them it would have stopped."""

    read: int = 0
    hit: int = 0


@dataclass(frozen=True)
class ReplayHit:
    # chat, commit or file
    kind: str
    # The chat and its day, the commit and its file, or the file and its line.
    where: str
    # What was done there, redacted and on one line.
    text: str


@dataclass(frozen=True)
class Replay:
    """What a guard would have stopped. It is worked out on this machine, and is never signed or committed."""

    commits: Tally = Tally()
    chats: Tally = Tally()
    # How many of today's tracked files hold its text, match its pattern or lie in its paths.
    files: int = 0
    examples: Sequence[ReplayHit] = ()
    # A chat counts once in `chats`, and here for each of its stops.
    stops: int = 0

    @property
    def summary(self) -> str:
        chats, commits = count(self.chats.read, "chat"), count(self.commits.read, "commit")
        if self.chats.hit or self.commits.hit:
            parts = [f"{self.chats.hit} of your last {chats}"] if self.chats.read else []
            parts += [f"{self.commits.hit} of {commits}"] if self.commits.read else []
            return f"Would have stopped {', and '.join(parts)}."
        tried = [f"your last {chats}"] * bool(self.chats.read) + [commits] * bool(self.commits.read)
        result = f"it would have stopped nothing in {' or '.join(tried)}" if tried else "there is nothing to try it on"
        today = f" It matches {count(self.files, 'file')} today." if self.files else ""
        return f"This guard is untested: {result}.{today}"

    def lines(self) -> list[str]:
        """Returns the summary, and a line for each example."""
        examples = [": ".join(filter(None, (example.where, example.text))) for example in self.examples]
        return [self.summary, *(f"- {one_line(example)}" for example in examples)]

    def without_chat_words(self) -> Replay:
        """Returns what an agent or a stranger may see."""
        return replace(self, examples=[example for example in self.examples if example.kind != "chat"])

    def to_json(self) -> dict[str, Any]:
        parts = {"commits": vars(self.commits), "chats": vars(self.chats), "examples": list(map(vars, self.examples))}
        return vars(self) | parts | {"summary": self.summary}


@dataclass(frozen=True)
class Usage:
    """What one memory did on this machine."""

    id: str
    # The chats that a hook gave it to.
    told: int
    # The times that its guard stopped an agent.
    stopped: int
    # The stops after which the agent did the same anyway, before the person spoke again.
    overridden: int
    type: str = ""
    active: bool = True
    guarded: bool = False
    personal: bool = False

    @property
    def is_mostly_overridden(self) -> bool:
        return 2 * self.overridden > self.stopped

    @property
    def summary(self) -> str:
        stops = [count(self.stopped, "stop"), f"{self.overridden:,} overridden"] if self.guarded or self.stopped else []
        return ", ".join([*stops, f"told in {count(self.told, 'chat')}"])

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id, "told": self.told, "stopped": self.stopped, "overridden": self.overridden}


@dataclass(frozen=True)
class Week:
    # The date of its Monday.
    start: str
    stopped: int
    overridden: int


@dataclass(frozen=True)
class Stats:
    """What memory did on this machine in the last days."""

    days: int
    chats: int
    stopped: int
    overridden: int
    # Those with the most stops that were heeded come first, and then those told most.
    memories: list[Usage]
    # The oldest first.
    weeks: list[Week]

    @property
    def summary(self) -> str:
        return summarise(self.days, self.chats, self.stopped, self.overridden)

    def to_json(self) -> dict[str, Any]:
        """Returns only what a team can pool: ids and counts, and nothing of the personal store."""
        return {"chats": self.chats, "memories": [usage.to_json() for usage in self.memories if not usage.personal]}


@dataclass(frozen=True)
class Explained(Hit):
    """A memory as `explain` gives it."""

    # None unless it is a rule with a guard.
    replay: Replay | None = None
    # What it did in the last 30 days.
    usage: Usage | None = None
