"""A candidate as the fields of a form, and back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from engram.approval.plan import Item
from engram.errors import Refused
from engram.formats.candidate import edit_candidate, format_candidate
from engram.formats.candidate_candidate import Candidate
from engram.formats.lists import split_list

_PLAIN = ("text", "type", "context", "key", "load", "supersedes", "guard_action")
_WITH_COMMAS = ("applies_to", "tags", "triggers", "guard_paths")
_ONE_TO_A_LINE = ("anchors", "guard_commands", "guard_text")


def form_of(item: Item, candidate: Candidate) -> dict[str, str]:
    """Returns the value of each field that the page lets a person edit."""
    form = {name: str(getattr(candidate, name)) for name in _PLAIN}
    form |= {name: ", ".join(getattr(candidate, name)) for name in _WITH_COMMAS}
    form |= {name: "\n".join(getattr(candidate, name)) for name in _ONE_TO_A_LINE}
    form["scope"] = "global" if item.scope == "global" else item.visibility
    return form


def edited(candidate: Candidate, changed: dict[str, str]) -> Candidate:
    """Returns the candidate with the changed fields, read just as an edit at the prompt is."""
    values: dict[str, Any] = {}
    for name, typed in changed.items():
        text = typed.replace("\r\n", "\n").strip()
        if name in _PLAIN or name == "scope":
            values[name] = text
        elif name in _WITH_COMMAS:
            values[name] = split_list(text)
        elif name in _ONE_TO_A_LINE:
            values[name] = tuple(line.strip() for line in text.split("\n") if line.strip())
        else:
            raise Refused(f"A candidate has no field `{name}` to edit. Reload the page.")
    if values.get("supersedes"):
        values |= {"update": "", "verdict": ""}
    if "scope" in values:
        candidate = candidate.with_scope(values.pop("scope"))
    return edit_candidate(candidate, format_candidate(replace(candidate, **values)))
