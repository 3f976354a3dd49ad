r"""Candidates as text: `TYPE: rule | TEXT: … | KEY: …`, one to a line.

A value goes on in lines indented by two spaces. Where it holds `| KEY:` itself, it is written `\| KEY:`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from engram import limits
from engram.errors import Refused
from engram.formats.candidate_candidate import Candidate
from engram.formats.lists import split_list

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
    "GUARD_ACTION": "guard_action",
    "QUOTE": "quotes",
}
_LABELS = {name: name.upper() for name in _FIELDS} | {name: label for label, name in _UPPER_CASE_FIELDS.items()}
_LABELS["triggers"] = "TRIGGERS"
_LISTS = ("tags", "depends_on", "applies_to", "unrelated", "triggers", "guard_paths")
# Their entries may hold commas, so each has a label of its own.
_REPEATABLE = ("anchors", "guard_commands", "guard_text", "quotes")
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
    for field, label in _LABELS.items():
        value = getattr(candidate, field)
        if field in _REPEATABLE:
            entries = value
        elif field in _LISTS:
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
