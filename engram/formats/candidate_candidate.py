"""A candidate: text that someone proposes as memory."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple

from engram.formats.lists import split_list
from engram.formats.memory_keys import GuardAction, Load, read_follows, read_lines

# True for a list.
_OWN_KEYS = {"title": False, "key": False, "level": False, "tags": True, "depends_on": True, "applies_to": True}
# The optional keys of a memory, each of which is a field of the same name here.
LIST_KEYS = ("triggers", "anchors", "guard_commands", "guard_paths", "guard_text")
WORD_KEYS = ("load", "follows", "guard_action")
# In JSON these stand under `metadata`, since the first release refuses a candidate with a field that it does not know.
_IN_METADATA = (*LIST_KEYS, *WORD_KEYS, "quotes")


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
    # The words that its proposer says support it.
    quotes: tuple[str, ...] = ()
    load: str = ""
    triggers: tuple[str, ...] = ()
    anchors: tuple[str, ...] = ()
    follows: str = ""
    guard_commands: tuple[str, ...] = ()
    guard_paths: tuple[str, ...] = ()
    guard_text: tuple[str, ...] = ()
    guard_action: str = ""

    @property
    def has_guard(self) -> bool:
        return bool(self.guard_commands or self.guard_paths or self.guard_text)

    def optional_keys(self) -> dict[str, Any]:
        """Returns the optional keys of a memory that this candidate sets, as frontmatter."""
        keys: dict[str, Any] = {}
        for name in LIST_KEYS:
            keys[name] = list(getattr(self, name))
        for name in WORD_KEYS:
            keys[name] = str(getattr(self, name))
        return {name: value for name, value in keys.items() if value}

    def with_scope(self, scope: str) -> Candidate:
        """Returns it for another scope, without the source and visibility that went with the last one."""
        metadata = {name: value for name, value in self.metadata.items() if name not in ("visibility", "project")}
        return replace(self, scope=scope, source="", metadata=metadata)

    def with_frontmatter(self, given: dict[str, Any]) -> Candidate:
        """Returns it with further frontmatter. A key that has a field goes there, where the gates look for it."""
        data: dict[str, Any] = asdict(self) | {"metadata": {}}
        for name, value in given.items():
            if name not in _OWN_KEYS:
                data["metadata"][name] = value
            elif _OWN_KEYS[name] and isinstance(value, str):
                data[name] = split_list(value)
            else:
                data[name] = value
        return self.from_json(data)

    def to_json(self) -> dict[str, Any]:
        data = asdict(self)
        for name in _IN_METADATA:
            value = data.pop(name)
            if value:
                data["metadata"][name] = list(value) if isinstance(value, tuple) else value
        return {name: value for name, value in data.items() if value}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Candidate:
        values = {item.name: data[item.name] for item in fields(cls) if item.name in data}
        metadata = dict(values.pop("metadata", {}))
        for name in _IN_METADATA:
            if name in metadata and _fits(name, metadata[name]):
                values[name] = metadata.pop(name)
        for name, value in values.items():
            if isinstance(value, list):
                values[name] = tuple(value)
        return cls(**values, metadata=metadata)


def _fits(name: str, value: object) -> bool:
    """Says whether a value can be the field of that name. One that cannot stays plain frontmatter."""
    if name == "load":
        return value in tuple(Load)
    if name == "guard_action":
        return value in tuple(GuardAction)
    if name == "follows":
        return read_follows({name: value}) is not None
    return isinstance(value, list | tuple) and read_lines(value) == tuple(value)


class PassedLine(NamedTuple):
    """A line of a note or chat that gave no candidate."""

    line: int
    text: str
    # The name of the note or chat.
    origin: str = ""
    # The id of a memory that it seems to bear on.
    bears_on: str | None = None


@dataclass(frozen=True)
class Extraction:
    """What a reader found in some input, and how many of its lines it passed over."""

    candidates: list[Candidate]
    passed_over: int = 0
    notices: list[str] = field(default_factory=list)
    passed_over_lines: list[PassedLine] = field(default_factory=list)
    # How many of a proposer's candidates were left out, because none of their quotes was found.
    dropped: int = 0
