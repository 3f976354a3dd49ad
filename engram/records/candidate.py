"""A candidate: text that someone proposes as memory."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Candidate:
    type: str
    text: str
    context: str = ""
    key: str = ""
    tags: tuple[str, ...] = ()
    scope: str = ""
    depends_on: tuple[str, ...] = ()
    level: str = ""
    update: str = ""
    supersedes: str = ""
    applies_to: tuple[str, ...] = ()
    # Ids of hinted memories that the proposer says have nothing to do with this one, or "all".
    unrelated: tuple[str, ...] = ()
    # "add" overrules the verdict that Engram would give.
    verdict: str = ""
    source: str = ""
    # An import keeps its own id, title and any other frontmatter.
    id: str = ""
    title: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    # Where it was found: the name of a file or chat (never an absolute path), and the line there.
    origin: str = ""
    line: int = 0
    # The lines of the origin, word for word, that it rests on.
    support: tuple[str, ...] = ()
    # The person asked in so many words for this to be remembered.
    requested: bool = False

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Candidate:
        known = {item.name: data[item.name] for item in fields(cls) if item.name in data}
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in known.items()
        }
        return cls(**values)


@dataclass(frozen=True)
class Extraction:
    """What a reader found in some input, and how many of its lines it passed over."""

    candidates: list[Candidate]
    passed_over: int = 0
    notices: list[str] = field(default_factory=list)
