"""An item of a plan, as the page shows it."""

from __future__ import annotations

from typing import Any

from engram.approval import preview
from engram.approval.evidence import is_committed, unquoted_evidence
from engram.approval.plan import HintKind, Verdict
from engram.approval.preview import detail_text, details_and_guard
from engram.approval.results import Action, Item, Plan
from engram.formats.candidate import Proof
from engram.formats.memory_keys import read_body
from engram.git.location import shown_path
from engram.language.diff import word_diff
from engram.recall.view import View

Record = dict[str, Any]

_RELATIONS: dict[str, str] = {HintKind.DUPLICATE: "may repeat or disagree", HintKind.DEPENDS_ON: "may depend on"}
_LACKS_PROOF: dict[Proof | None, str] = {
    Proof.TOOL_OUTPUT: "It rests only on tool output or pasted text, which anyone can write.",
    Proof.OWN_WORD: "It has no proof: this is the proposer's own word.",
}


def shown_item(view: View, item: Item, is_served: bool) -> Record:
    """Returns what a reader needs to judge one item. Only the served page, which cannot be sent, quotes chats."""
    proposal = item.proposal
    details, guards = details_and_guard(item)
    changes_text = item.old_text not in (None, item.text)
    retired = [change.id for change in item.changes if change.action in (Action.SUPERSEDE, Action.ARCHIVE)]
    replay = item.replay if is_served else item.replay and item.replay.without_chat_words()
    superseded = [change for change in item.changes if change.action == Action.SUPERSEDE]
    return {
        "n": item.n,
        "id": item.id,
        "type": item.type,
        "text": item.text,
        "verdict": item.action.upper() or item.verdict,
        "reason": "" if item.verdict == Verdict.ADD and proposal else item.reason,
        "blocked": item.blocked,
        "visibility": "private" if item.is_personal else item.visibility,
        "personal": item.is_personal,
        "audience": item.audience,
        "published": item.published if is_served else [],
        "proposer": proposal and (proposal.credited or "a person here"),
        "origin": proposal and is_served and proposal.candidate.origin,
        "details": [[key.replace("_", " ").capitalize(), detail_text(value)] for key, value in details.items()],
        "guards": guards,
        "replay": replay and replay.to_json(),
        "said_in": item.said_in,
        "warnings": [*filter(None, [_LACKS_PROOF.get(item.proof)]), *item.warnings],
        "quotes": _shown_quotes(item, is_served),
        "target": item.target,
        "replaces": [read_body(change.content or "").text for change in superseded],
        "change": [list(piece) for piece in word_diff(item.old_text or "", item.text)] if changes_text else None,
        "file_diff": "" if item.blocked else item.diff,
        "made_stale": sorted({dependent for old in retired for dependent in view.dependents(old)}),
        "nearest": _nearest(item),
        "choices": [vars(choice) for choice in item.choices],
        "chosen": item.chosen,
    }


def shown_notes(plan: Plan) -> list[Record]:
    """Lists the notes that would be published whole, and hold more than what supports a candidate."""
    return [
        {"id": note.trace.id, "origin": note.trace.record["source"], "other_lines": note.other_lines}
        for note in preview.whole_notes(plan)
        if note.other_lines
    ]


def signed_files(item: Item) -> list[Record]:
    """Returns the source of each memory that an item writes or endorses."""
    if item.action == Action.ENDORSE:
        return [{"path": item.path or item.id, "content": item.diff or item.text}]
    return [{"path": shown_path(change.store.file(change.path)), "content": change.content} for change in item.changes]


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
