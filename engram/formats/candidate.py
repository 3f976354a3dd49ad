"""A candidate, which is text that someone proposes as memory: its fields, its quotes and its form as a line of text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from enum import StrEnum
from typing import Any

from engram import limits
from engram.errors import Refused
from engram.formats.memory_keys import GuardAction, Load, read_follows, read_lines
from engram.formats.schema import split_list

# True for a list.
_OWN_KEYS = {"title": False, "key": False, "level": False, "tags": True, "depends_on": True, "applies_to": True}
# The optional keys of a memory, each of which is a field of the same name here.
GUARD_LISTS = ("guard_commands", "guard_paths", "guard_text", "guard_patterns", "guard_run", "guard_before")
LIST_KEYS = ("triggers", "anchors", *GUARD_LISTS)
WORD_KEYS = ("load", "follows", "guard_action")
# These may stand under `metadata`, as an import's frontmatter or in a candidate that an earlier release queued.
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
    guard_patterns: tuple[str, ...] = ()
    guard_run: tuple[str, ...] = ()
    guard_before: tuple[str, ...] = ()
    guard_action: str = ""

    @property
    def has_guard(self) -> bool:
        return any(getattr(self, name) for name in GUARD_LISTS)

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
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items() if value
        }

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


@dataclass(frozen=True)
class PassedLine:
    """A line of a note or chat that gave no candidate."""

    line: int
    text: str
    # The name of the note or chat.
    origin: str = ""
    # The id of a memory that it seems to relate to.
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


# A quote: the words that support a candidate, and what became of the search for them.


class Speaker(StrEnum):
    PERSON = "person"
    ASSISTANT = "assistant"
    # Tool output, and text that was pasted into a prompt.
    TOOL = "tool"
    NOTE = "note"


class Proof(StrEnum):
    """What a candidate rests on. It tells where words came from, not that they are true."""

    QUOTED = "quoted"
    # Only tool output or pasted text, which is how memory is poisoned.
    TOOL_OUTPUT = "tool_output"
    # The proposer gave no quote, or none that was found.
    OWN_WORD = "own_word"


@dataclass(frozen=True)
class Quote:
    # The whole sentence if it was found, and otherwise the words as the proposer gave them.
    text: str
    found: bool = False
    line: int | None = None
    speaker: Speaker | None = None
    # The name of the note or chat.
    origin: str = ""
    # The lines around it, its own among them, by number. They are for the person's eyes, and are never stored.
    around: tuple[tuple[int, str], ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "found": self.found, "line": self.line, "speaker": self.speaker}


def proof_of(quotes: list[Quote]) -> Proof:
    """Names the best proof that some quotes give."""
    speakers = {quote.speaker for quote in quotes if quote.found}
    if not speakers:
        return Proof.OWN_WORD
    return Proof.TOOL_OUTPUT if speakers == {Speaker.TOOL} else Proof.QUOTED


# The names of verdicts and hints.


class Verdict(StrEnum):
    ADD = "ADD"
    UPDATE = "UPDATE"
    SUPERSEDE = "SUPERSEDE"
    NOOP = "NOOP"
    # A memory that outranks the candidate stands in its way. Only a plan gives this, never a comparison of words.
    CONFLICT = "CONFLICT"


class HintKind(StrEnum):
    # The two look alike and differ: the candidate may repeat the memory, or disagree with it.
    DUPLICATE = "duplicate"
    DEPENDS_ON = "depends_on"


# Candidates as text: `TYPE: rule | TEXT: … | KEY: …`, one to a line.
#
# A value goes on in lines indented by two spaces. Where it holds `| KEY:` itself, it is written `\| KEY:`.

_FIELDS = (
    *("type", "text", "context", "key", "tags", "scope", "depends_on", "level"),
    *("update", "supersedes", "applies_to", "unrelated", "verdict"),
)
# These count in upper case only, so that `| Load: 3.2` stays text. Each label may end in an S.
_UPPER_CASE_FIELDS = {
    "LOAD": "load",
    "TRIGGER": "triggers",
    "ANCHOR": "anchors",
    "GUARD_COMMAND": "guard_commands",
    "GUARD_PATH": "guard_paths",
    "GUARD_TEXT": "guard_text",
    "GUARD_PATTERN": "guard_patterns",
    "GUARD_RUN": "guard_run",
    "GUARD_BEFORE": "guard_before",
    "GUARD_ACTION": "guard_action",
    "QUOTE": "quotes",
}
_LABELS = {name: name.upper() for name in _FIELDS} | {name: label for label, name in _UPPER_CASE_FIELDS.items()}
_LABELS["triggers"] = "TRIGGERS"
_LISTS = ("tags", "depends_on", "applies_to", "unrelated", "triggers", "guard_paths")
# Their entries may hold commas, so each has a label of its own.
_REPEATABLE = ("anchors", "guard_commands", "guard_text", "guard_patterns", "guard_run", "guard_before", "quotes")
_KEYWORDS = ("scope", "level", "verdict", "load", "guard_action")
_TYPES = {
    "rule": "rule",
    "skill": "skill",
    "workflow": "skill",
    "procedure": "skill",
    "knowledge": "knowledge",
    "fact": "knowledge",
}
_FORM = "Write each candidate as `TYPE: rule | TEXT: …`, and indent any further lines of it by two spaces."

_NAME = f"(?:(?ai:{'|'.join(_FIELDS)})|(?:{'|'.join(_UPPER_CASE_FIELDS)})S?)".replace("_", "[_ -]")
_OPENING = re.compile(rf"[ \t]*+(?:(?:[-*+•]|\d{{1,6}}[.)])[ \t]++)?(?={_NAME}[ \t]*+:)")
_FIELD = re.compile(rf"(?:\A|(?<!\\)\|)[ \t]*+({_NAME})[ \t]*+:")
_PIPE_BEFORE_NAME = re.compile(rf"\|(?=[ \t]*+{_NAME}[ \t]*+:)")
_ESCAPED_PIPE = re.compile(rf"\\{_PIPE_BEFORE_NAME.pattern}")


def is_memory_type(word: str) -> bool:
    return word.strip().lower().removesuffix("s") in _TYPES


def memory_type(word: str) -> str:
    """Returns the type that a word means, such as `knowledge` for `Facts`."""
    found = _TYPES.get(word.strip().lower().removesuffix("s"))
    if found is None:
        raise Refused("The type is not one that Engram knows. Use rule, skill or knowledge.")
    return found


def is_candidate_line(line: str) -> bool:
    opening = _OPENING.match(line)
    if opening is None:
        return False
    return {"type", "text"} <= {name.lower() for name in _FIELD.findall(line[opening.end() :])}


def candidate_end(lines: list[str], start: int) -> int:
    """Returns the index just past the last line of the candidate that begins at `start`."""
    indent = _indent(lines[start]) + "  "
    end = start + 1
    for index in range(start + 1, len(lines)):
        line = lines[index]
        if line.strip():
            if not line.startswith(indent) or is_candidate_line(line):
                break
            end = index + 1
    return end


def without_candidates(text: str) -> str:
    """Blanks the candidates that stand in a note. Every line keeps its number."""
    lines = text.split("\n")
    for start, line in enumerate(lines):
        if is_candidate_line(line):
            end = candidate_end(lines, start)
            lines[start:end] = [""] * (end - start)
    return "\n".join(lines)


def parse_candidates(text: str, name: str, first_line: int = 1) -> list[Candidate]:
    """Reads text that holds nothing but candidates. A refusal never repeats a line, which may be a secret."""
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    entries: list[tuple[int, str]] = []
    for entry in _entries(lines, name, first_line):
        if len(entries) == limits.BATCH_CANDIDATES:
            raise Refused(
                f"{name} holds more than the limit of {limits.BATCH_CANDIDATES:,} candidates. Split it into parts."
            )
        entries.append(entry)
    return [_parse(body, name, line) for line, body in entries]


def edit_candidate(candidate: Candidate, text: str) -> Candidate:
    """Returns a candidate as a person has retyped it, with what the text form does not show kept as it was."""
    typed = parse_candidates(text, "the edit")
    if len(typed) != 1:
        raise Refused(f"The edit must hold one candidate, and holds {len(typed)}. {_FORM}")
    if typed[0].scope != candidate.scope:
        candidate = candidate.with_scope(typed[0].scope)
    if typed[0].text != candidate.text:
        candidate = replace(candidate, title="")
    return replace(candidate, **{field: getattr(typed[0], field) for field in _LABELS})


def format_candidate(candidate: Candidate) -> str:
    parts = []
    for name, label in _LABELS.items():
        value = getattr(candidate, name)
        if name == "guard_patterns":
            # A value loses the spaces at its ends when it is read, and in a pattern they count.
            entries = [re.sub(r"^ | $", "[ ]", entry) for entry in value]
        elif name in _REPEATABLE:
            entries = value
        elif name in _LISTS:
            entries = [", ".join(value)]
        else:
            entries = [value]
        for entry in filter(None, entries):
            parts.append(f"{label}: " + _PIPE_BEFORE_NAME.sub(r"\\|", entry))
    first, *rest = " | ".join(parts).split("\n")
    return "\n".join([first, *(f"  {line}" if line else "" for line in rest)])


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _entries(lines: list[str], name: str, first_line: int) -> Iterator[tuple[int, str]]:
    """Yields each candidate's line number and its text, without the bullet and the indentation."""
    index = 0
    while index < len(lines):
        line, number, end = lines[index], first_line + index, index + 1
        opening = _OPENING.match(line)
        if opening:
            end = candidate_end(lines, index)
            width = len(_indent(line)) + 2
            further = [more[width:] for more in lines[index + 1 : end]]
            yield number, "\n".join([line[opening.end() :], *further])
        elif line.lstrip().startswith("<!--"):
            end = next((last + 1 for last in range(index, len(lines)) if "-->" in lines[last]), 0)
            if not end or not lines[end - 1].rstrip().endswith("-->"):
                raise Refused(f"{name}, line {number}: this comment does not end a line with `-->`. Close it there.")
        elif line.strip() and not re.fullmatch(r"(?:`{3,}+|~{3,}+) ?[\w-]*", line.strip()):
            raise Refused(f"{name}, line {number}: this is not a candidate. {_FORM}")
        index = end


def _parse(body: str, name: str, line: int) -> Candidate:
    where = f"{name}, line {line}"
    _, *parts = _FIELD.split(body)
    values: dict[str, Any] = {}
    for label, written in zip(parts[::2], parts[1::2], strict=True):
        label = label.upper().replace(" ", "_").replace("-", "_")
        field = _UPPER_CASE_FIELDS.get(label.removesuffix("S"), label.lower())
        if field in values and field not in (*_REPEATABLE, "guard_paths"):
            raise Refused(
                f"{where}: {label} is given twice. Put each candidate on a line of its own, "
                "or write `\\|` for a `|` that is part of the text."
            )
        value = _ESCAPED_PIPE.sub("|", written).strip()
        if field in _LISTS:
            values[field] = values.get(field, ()) + split_list(value)
        elif field in _REPEATABLE:
            # An entry is one line, however it was wrapped.
            entry = " ".join(part.strip() for part in value.split("\n") if part.strip())
            values[field] = values.get(field, ()) + ((entry,) if entry else ())
        else:
            values[field] = value.lower() if field in _KEYWORDS else value
    for required in ("text", "type"):
        if not values.get(required):
            raise Refused(f"{where}: {required.upper()} is missing or empty. {_FORM}")
    try:
        values["type"] = memory_type(values["type"])
    except Refused as error:
        raise Refused(f"{where}: TYPE is unknown. Use rule, skill or knowledge.") from error
    return Candidate(**values, line=line)
