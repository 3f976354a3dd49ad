"""Telling a reviewer when the standing rules will not all fit at the start of a chat."""

from __future__ import annotations

from engram.approval.overview import number_ranges
from engram.approval.plan import Change, Plan
from engram.formats.memory import parse_memory
from engram.index.open_store import VerifiedMemory
from engram.index.rows import Standing, standing_of
from engram.recall.view import View
from engram.text import count

# The identity that `link` gives the hooks.
_AGENT = "agent"


def note_crowding(view: View, plan: Plan) -> None:
    """Adds a notice if the plan adds a standing rule, and some will then be left out of the start."""
    # Repairs add nothing to the start.
    if all(item.choices or not item.writes for item in plan.candidates):
        return
    changes = {change.id: (item.n, change) for item in plan.candidates if item.writes for change in item.changes}
    drafts = [_draft(change) for _, change in changes.values() if change.content]
    standing = [d for d in drafts if d.is_active and standing_of(d.fields, autosaved=False) >= Standing.RULE]
    if not standing or not view.open_stores:
        return
    from engram.recall.rehearsal import crowding

    reader = view.seen_by(view.actor or (_AGENT if _AGENT in view.policy.actors else None))
    left_out = crowding(reader, standing, changes.keys()).left_out
    if not left_out:
        return
    numbers = sorted({changes[identifier][0] for identifier in left_out if identifier in changes})
    among = f" (here: {number_ranges(numbers)})" if numbers else ""
    plan.notices.append(
        f"{count(len(left_out), 'standing rule')} will not fit at the start of a chat{among}, and will come only when "
        "a task calls. To choose what is always said, use LOAD: always or LOAD: matched."
    )


def _draft(change: Change) -> VerifiedMemory:
    content = change.content or ""
    fields, body = parse_memory(content, change.path)
    visibility = fields.get("visibility", "")
    return VerifiedMemory(change.id, change.store, change.path, content, fields, body, change.source, visibility)
