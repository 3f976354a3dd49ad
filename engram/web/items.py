"""A plan as the page shows it, and a candidate as the fields of a form."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from engram.approval import preview
from engram.approval.evidence import is_committed, unquoted_evidence
from engram.approval.plan import HintKind, Verdict
from engram.approval.preview import detail_text, details_and_guard
from engram.approval.results import Action, Item, Plan
from engram.errors import Refused
from engram.formats.candidate import Candidate, Proof, edit_candidate, format_candidate
from engram.formats.schema import split_list
from engram.git.location import shown_path
from engram.language.diff import word_diff
from engram.recall.view import View
from engram.text import content_hash

Record = dict[str, Any]

_RELATIONS: dict[str, str] = {HintKind.DUPLICATE: "may repeat or disagree", HintKind.DEPENDS_ON: "may depend on"}
_LACKS_PROOF: dict[Proof | None, str] = {
    Proof.TOOL_OUTPUT: "It rests only on tool output or pasted text, which anyone can write.",
    Proof.OWN_WORD: "It has no proof: this is the proposer's own word.",
}
_DATES = re.compile(r"(?m)^(?:created|updated): .*$")


def shown_item(view: View, item: Item, is_served: bool) -> Record:
    """Returns what a reader needs to judge one item. Only the served page, which cannot be sent, quotes chats."""
    proposal = item.proposal
    details, guards = details_and_guard(item)
    changes_text = item.old_text not in (None, item.text) and not item.diff
    retired = [change.id for change in item.changes if change.action in (Action.SUPERSEDE, Action.ARCHIVE)]
    return {
        "n": item.n,
        "id": item.id,
        "type": item.type,
        "text": item.text,
        "verdict": item.action.upper() or item.verdict,
        "reason": "" if item.verdict == Verdict.ADD and proposal else item.reason,
        "blocked": item.blocked,
        "visibility": "private" if item.is_personal else item.visibility,
        "audience": item.audience,
        "proposer": proposal and (proposal.credited or "a person here"),
        "origin": proposal and is_served and proposal.candidate.origin,
        "details": [[key.replace("_", " ").capitalize(), detail_text(value)] for key, value in details.items()],
        "guards": guards,
        "warnings": [*filter(None, [_LACKS_PROOF.get(item.proof)]), *item.warnings],
        "quotes": _shown_quotes(item, is_served),
        "target": item.target,
        "change": [list(piece) for piece in word_diff(item.old_text or "", item.text)] if changes_text else None,
        "file_diff": "" if item.blocked else item.diff,
        "made_stale": sorted({dependent for old in retired for dependent in view.dependents(old)}),
        "nearest": _nearest(item),
        "choices": [vars(choice) for choice in item.choices],
        "chosen": item.chosen,
    }


def shown_plan(view: View, plan: Plan, keys: Mapping[int, str]) -> Record:
    """Returns a plan with all that the page needs to act on it."""
    notes = preview.whole_notes(plan)
    items = []
    for item in plan.candidates:
        proposal = item.proposal
        files = _signed_files(item)
        # A date changes at midnight, and a yes should not.
        undated = [_DATES.sub("", file["content"] or "") for file in files]
        actions = {
            "key": keys[item.n],
            "writes": item.writes,
            "rejectable": bool(proposal and proposal.waiting_at),
            "fields": form_of(item, proposal.candidate) if proposal else None,
            "files": files,
            "note": proposal.note.id if proposal and proposal.note and proposal.whole_note else None,
            "stamp": content_hash(json.dumps([item.verdict, item.target, item.diff, undated])),
            "wording": content_hash(json.dumps([item.verdict, item.target, item.text, item.details], default=str)),
        }
        items.append(shown_item(view, item, is_served=True) | actions)
    return {
        "digest": plan.digest,
        "items": items,
        "notices": plan.notices,
        "notes": [
            {
                "id": note.trace.id,
                "origin": note.trace.record["source"],
                "text": note.trace.record["text"],
                "other_lines": note.other_lines,
            }
            for note in notes
            if note.other_lines
        ],
    }


def _signed_files(item: Item) -> list[Record]:
    """Returns the source of each memory that an item writes or endorses."""
    files = [{"path": shown_path(change.store.file(change.path)), "content": change.content} for change in item.changes]
    if item.action == Action.ENDORSE:
        return [{"path": item.path or item.id, "content": item.diff or item.text}]
    return files


def _shown_quotes(item: Item, is_served: bool) -> list[Record]:
    """Lists an item's quotes, and every other sentence that approving it would publish."""
    if not is_served:
        return []
    quotes = [*item.quotes, *unquoted_evidence(item)]
    return [
        {
            **quote.to_json(),
            "origin": quote.origin,
            "around": "\n".join(line for _, line in quote.around if line.strip()),
            "published": quote.found and item.writes and not item.is_personal and is_committed(item, quote),
        }
        for quote in quotes
    ]


def _nearest(item: Item) -> list[Record]:
    nearest = {near.id: {"id": near.id, "text": near.text, "relation": ""} for near in item.nearest}
    for hint in item.hints:
        nearest.setdefault(hint.id, {"id": hint.id, "text": hint.title})["relation"] = _RELATIONS[hint.kind]
    return sorted(nearest.values(), key=lambda near: not near["relation"])


# A candidate as the fields of a form, and back.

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
