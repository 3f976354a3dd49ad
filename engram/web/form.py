"""The one form that edits a candidate or a memory. Its values are plain text, by the name of each field."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from engram.approval.plan import route
from engram.approval.planner import screen
from engram.approval.results import Proposal
from engram.errors import Refused
from engram.formats.candidate import Candidate
from engram.formats.memory import parse_memory
from engram.formats.memory_keys import Body, read_lines, title_for
from engram.formats.schema import split_list
from engram.formats.trace import Basis
from engram.formats.writing import edit_memory
from engram.gates.secrets import redact
from engram.recall.view import View
from engram.text import printable

Values = dict[str, str]


@dataclass(frozen=True)
class Field:
    label: str
    # "commas" and "lines" are lists.
    kind: Literal["line", "text", "commas", "lines"] = "line"
    choices: tuple[str, ...] = ()
    # It is folded away with the other fields of a guard, unless one of them is set.
    guards: bool = False


FIELDS = {
    "text": Field("Text", "text"),
    "type": Field("Type", choices=("rule", "skill", "knowledge")),
    "scope": Field("Who may read it", choices=("team", "public", "private", "global")),
    "applies_to": Field("Applies to (globs, with commas)", "commas"),
    "load": Field("Load", choices=("", "always", "matched")),
    "title": Field("Heading"),
    "context": Field("Context"),
    "key": Field("Key"),
    "tags": Field("Tags", "commas"),
    "triggers": Field("Triggers", "commas"),
    "supersedes": Field("Supersedes (an id)"),
    "review_after": Field("Review after (YYYY-MM-DD)"),
    "valid_until": Field("Valid until (YYYY-MM-DD)"),
    "anchors": Field("Anchors (one to a line)", "lines"),
    "guard_commands": Field("Guarded commands (one to a line)", "lines", guards=True),
    "guard_paths": Field("Guarded files (globs, with commas)", "commas", guards=True),
    "guard_text": Field("Guarded text (one to a line)", "lines", guards=True),
    "guard_patterns": Field("Guarded patterns (a regex to a line)", "lines", guards=True),
    "guard_run": Field("Must run first (any one line)", "lines", guards=True),
    "guard_before": Field("Must run before (git commit if empty)", "lines", guards=True),
    "guard_action": Field("A guard will", choices=("", "remind", "block"), guards=True),
}
# A memory keeps its audience, and a candidate has no heading or dates yet.
_CANDIDATE_ONLY = ("scope", "supersedes")
_MEMORY_ONLY = ("title", "review_after", "valid_until")


def candidate_values(view: View, proposal: Proposal) -> Values:
    """Fills the form from a candidate."""
    candidate = proposal.candidate
    values = {name: _as_text(name, getattr(candidate, name)) for name in FIELDS if name not in _MEMORY_ONLY}
    with suppress(Refused):
        place = route(view, candidate, proposal.proposer)
        values["scope"] = "global" if place.scope == "global" else place.visibility
    return values


def memory_values(content: str) -> Values:
    """Fills the form from a memory's file."""
    fields, body = parse_memory(content, "the memory")
    given = {**fields, "title": body.title, "text": body.text, "context": body.context}
    return {name: _as_text(name, given.get(name, "")) for name in FIELDS if name not in _CANDIDATE_ONLY}


def tidied(typed: Values) -> Values:
    """Returns typed values as the form would show them again, so that spacing alone is no change."""
    return {name: _as_text(name, _parsed(name, text)) for name, text in typed.items() if name in FIELDS}


def edited_candidate(candidate: Candidate, changed: Values) -> Candidate:
    """Returns a candidate with the changed fields. The planner's gates check it."""
    values = {name: _parsed(name, text) for name, text in changed.items()}
    if "text" in values:
        values["title"] = ""
    if values.get("supersedes"):
        values |= {"update": "", "verdict": ""}
    if "scope" in values:
        candidate = candidate.with_scope(values.pop("scope"))
    return replace(candidate, **values)


def edited_memory(content: str, changed: Values) -> str:
    """Returns a memory's file with the changed fields, and refuses what a candidate could not say either."""
    whole = {name: _parsed(name, text) for name, text in (memory_values(content) | changed).items()}
    candidate = Candidate(**{name: value for name, value in whole.items() if name not in _MEMORY_ONLY})
    screen(Proposal(candidate, trust=Basis.GUIDANCE), plain_add=True)

    values = {name: whole[name] for name in changed}
    old = parse_memory(content, "the memory").body
    text = values.pop("text", old.text)
    body = Body(values.pop("title", old.title) or title_for(text), text, values.pop("context", old.context))
    return edit_memory(content, {name: value or None for name, value in values.items()}, None if body == old else body)


def _parsed(name: str, typed: str) -> Any:
    text = typed.replace("\r\n", "\n").strip()
    if FIELDS[name].kind == "commas":
        return split_list(text)
    if FIELDS[name].kind == "lines":
        return tuple(line.strip() for line in text.split("\n") if line.strip())
    return text


def _as_text(name: str, value: object) -> str:
    """Spells a value for the form. What is typed there is kept on disk, so no secret stays in it."""
    separator = {"commas": ", ", "lines": "\n"}.get(FIELDS[name].kind)
    text = separator.join(read_lines(value)) if separator else str(value)
    return printable(redact(text)[0]) if text else ""
