"""Reading what a proposer printed. Nothing in it is trusted, and only some fields are taken."""

from __future__ import annotations

import json
from typing import Any

from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats.candidate import format_candidate, memory_type, parse_candidates
from engram.formats.candidate_candidate import Candidate
from engram.text import with_line_feeds

# A proposer cannot choose who reads a memory, overrule a verdict, claim the start of every chat or block a call.
_TEXT_FIELDS = ("context", "key", "supersedes")
_LIST_FIELDS = ("quotes", "tags", "triggers", "applies_to", "anchors", "guard_commands", "guard_paths", "guard_text")


def read_answer(printed: str) -> list[Candidate]:
    """Returns the candidate of each line that is a JSON object with a type and a text. Other lines are passed over."""
    candidates = []
    for line in with_line_feeds(printed).split("\n"):
        try:
            record = json.loads(line)
            if isinstance(record, dict):
                candidates.append(_candidate(record))
        except (ValueError, RecursionError, Refused):
            continue
    return candidates


def seems_to_hold_more(printed: str, candidates: list[Candidate]) -> bool:
    """Says whether an answer has JSON that gave no candidate, or words and no candidate at all."""
    lines = [line.strip() for line in printed.split("\n") if line.strip()]
    return sum(line.startswith("{") for line in lines) > len(candidates) or bool(lines and not candidates)


def _candidate(record: dict[str, Any]) -> Candidate:
    values: dict[str, Any] = {}
    for name in _TEXT_FIELDS:
        values[name] = _one_line(record.get(name))
    for name in _LIST_FIELDS:
        given = record.get(name)
        entries = given if isinstance(given, list) else [given]
        values[name] = tuple(filter(None, map(_one_line, entries)))
    candidate = Candidate(memory_type(_clean(record.get("type"))), _clean(record.get("text")), **values)
    # It is kept as text, so it is planned as that text reads back.
    [candidate] = parse_candidates(format_candidate(candidate), "the answer")
    return candidate


def _one_line(value: object) -> str:
    return " ".join(_clean(value).split())


def _clean(value: object) -> str:
    """Returns text that is safe to keep. What the gates take out leaves a mark, which blocks the candidate."""
    if not isinstance(value, str):
        return ""
    text = value.encode(errors="replace").decode().replace("\0", "").replace("\u00a0", " ")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return sanitise(text).text.strip()
