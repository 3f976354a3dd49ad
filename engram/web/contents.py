"""What the page shows: only what the reader may see, and no path of this machine."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from engram.gates.secrets import redact
from engram.plans import inbox
from engram.recall import changelog
from engram.recall.conflicts import open_conflicts
from engram.recall.explain import Explainer
from engram.recall.graph import graph
from engram.recall.verify import REMEDIES
from engram.recall.view import View
from engram.store import events
from engram.trust import access

_SHOWN_OF_A_MEMORY = (
    *("id", "title", "text", "context", "type", "scope", "lifecycle", "revision", "key", "tags", "applies_to"),
    *("depends_on", "source", "owner", "visibility", "confidence", "updated_at", "conflict_signal"),
    *("staleness_signal", "autosaved", "approver", "receipt", "evidence"),
)

Record = dict[str, Any]


class Contents(NamedTuple):
    project: str
    store_id: str
    actor: str | None
    generated: str
    private: bool
    memories: list[Record]
    waiting: list[Record]
    conflicts: list[Record]
    withheld: list[Record]
    edges: list[Record]
    approvals: list[Record]


def gather(view: View) -> Contents:
    explainer = Explainer(view)
    hits = [explainer.hit(entry, "") for entry in view.entries("1")]
    hits.sort(key=lambda hit: hit.updated_at, reverse=True)
    waiting, withheld = _waiting(view), _withheld(view)
    conflicts, approvals = open_conflicts(view), changelog.approvals(view)
    sides = [c._asdict() | {"existing": c.existing._asdict(), "challenger": c.challenger._asdict()} for c in conflicts]
    sources = {
        *(hit.source for hit in hits),
        *(record["source"] for record in waiting),
        *(conflict.challenger.source for conflict in conflicts),
        *(change.source for approval in approvals for change in approval.changes),
    }
    visibilities = {
        *(view.source(name).visibility for name in sources),
        *(hit.visibility for hit in hits),
        *(record["visibility"] for record in withheld),
    }
    return Contents(
        project=os.path.basename(view.workspace.store.project) if view.workspace else "Personal memory",
        store_id=view.project_ids[0],
        actor=view.actor,
        generated=events.now(),
        private="private" in visibilities,
        memories=[{name: value for name in _SHOWN_OF_A_MEMORY if (value := getattr(hit, name)) != []} for hit in hits],
        # These come from files that may have been made by hand, which no gate has seen.
        waiting=with_texts(waiting, _without_secrets),
        conflicts=with_texts(sides, _without_secrets),
        withheld=with_texts(withheld, _without_secrets),
        edges=[edge._asdict() for edge in graph(view).edges],
        approvals=[
            approval._asdict()
            | {"changes": [{"id": c.id, "action": c.action, "counts": c.counts} for c in approval.changes]}
            for approval in approvals
        ],
    )


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy in which every string, however deep, is changed."""
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _without_secrets(text: str) -> str:
    return redact(text)[0]


def _waiting(view: View) -> list[Record]:
    # Why a candidate waits may name the memory that it would replace.
    sees_all = view.actor is None or access.reads_everything(view.policy, view.actor)
    return [
        {
            "id": waiting.id,
            "type": candidate.type,
            "text": candidate.text,
            "source": candidate.source,
            "visibility": view.source(candidate.source).visibility,
            "proposer": waiting.proposal.proposer,
            "time": waiting.time,
            "reason": waiting.reason if sees_all else "",
        }
        for waiting in reversed(inbox.read_queue(view).waiting)
        if inbox.is_readable(view, waiting) and (candidate := waiting.proposal.candidate)
    ]


def _withheld(view: View) -> list[Record]:
    """Named, but never quoted: nobody approved their text."""
    return [
        {
            "path": row["path"],
            "status": row["status"],
            "remedy": REMEDIES.get(row["status"], ""),
            "visibility": "private" if opened.store.personal else "team",
        }
        for opened, row in view.rows("status != 'ok'", tail="ORDER BY path")
    ]
