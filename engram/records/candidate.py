"""A candidate: text that someone proposes as memory."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from typing import Any

from engram.records.lists import split_list

# True for a list.
_OWN_KEYS = {"title": False, "key": False, "level": False, "tags": True, "depends_on": True, "applies_to": True}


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

    def with_frontmatter(self, given: dict[str, Any]) -> Candidate:
        """Keys that a candidate has a field for go there, where the gates and verdicts look for them."""
        own = {name: value for name, value in given.items() if name in _OWN_KEYS}
        metadata = {name: value for name, value in given.items() if name not in own}
        lists = {name: split_list(value) for name, value in own.items() if _OWN_KEYS[name] and isinstance(value, str)}
        return self.from_json(asdict(self) | own | lists | {"metadata": metadata})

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
