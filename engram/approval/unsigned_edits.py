"""What becomes of a person's edit of a candidate that they did not go on to approve."""

from __future__ import annotations

from collections.abc import Sequence

from engram.approval import inbox
from engram.approval.overview import number_ranges
from engram.approval.plan import Item, Plan, Revisions
from engram.formats.candidate import format_candidate
from engram.formats.trace import Basis
from engram.recall.view import View


def unsigned_edits(plan: Plan, revisions: Revisions, settled: Sequence[Item] = ()) -> list[Item]:
    """Lists the edited items that are not among the `settled`. A blocked one may hold a secret, and is left out."""
    numbers = revisions.edits.keys() - {item.n for item in settled}
    return [item for item in plan.candidates if item.n in numbers and item.writes]


def keep_edits(view: View, items: Sequence[Item]) -> str:
    """Leaves each edit waiting in the inbox, and says so. One that cannot wait there is handed back as text."""
    kept, others = [], []
    for item in items:
        proposal = item.proposal
        assert proposal
        is_shared = proposal.waiting_at and proposal.waiting_at[1].startswith(inbox.SHARED)
        if is_shared or proposal.trust in (Basis.IMPORT, Basis.GUIDANCE):
            others.append(item)
            continue
        if proposal.waiting_at:
            inbox.rewrite(proposal.waiting_at, proposal.candidate)
        else:
            inbox.enqueue(view, item, "it was edited, and not yet approved")
        kept.append(item.n)
    waiting = f"Your edit of {number_ranges(kept)} waits for `engram review`." if kept else ""
    return "\n".join(filter(None, [waiting, hand_back(others)]))


def hand_back(items: Sequence[Item]) -> str:
    """Spells out edits that are written nowhere, as the answers that would make them again."""
    lines = [f"  E {item.n} {format_candidate(item.proposal.candidate)}" for item in items if item.proposal]
    return "\n".join(["To make your edit again:", *lines]) if lines else ""
