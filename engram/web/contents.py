"""What the page shows of approved memory: only what the reader may see, and no path of this machine."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from engram.formats.memory_keys import read_anchors, read_follows, read_load
from engram.formats.quote import Speaker
from engram.formats.trace import Basis
from engram.gates.secrets import redact
from engram.git import events
from engram.guards.guard import Guard
from engram.health.evidence import EvidenceReader
from engram.index.open_store import VerifiedMemory
from engram.index.queries import ACTIVE, ALL, BAD, Order
from engram.recall import history
from engram.recall.conflicts import Conflict, open_conflicts
from engram.recall.explain import Explainer, Hit
from engram.recall.graph import graph
from engram.recall.view import View
from engram.trust import serving
from engram.trust.problems import Problem
from engram.web import told
from engram.web.items import Record
from engram.web.markdown import markdown_tree

_SHOWN_OF_A_HIT = (
    *("id", "title", "text", "context", "type", "scope", "lifecycle", "key", "tags", "applies_to", "source"),
    *("visibility", "conflict_signal", "staleness_signal", "autosaved"),
)
_LONGEST_TOPIC = 60


class Contents(NamedTuple):
    project: str
    store_id: str
    actor: str | None
    generated: str
    private: bool
    memories: list[Record]
    conflicts: list[Record]
    withheld: list[Record]
    edges: list[Record]
    approvals: list[Record]
    # What an agent is told as a chat starts, and the standing rules that there is no room for.
    start: Record
    unfit: list[str]


def gather(view: View, with_evidence: bool = False) -> Contents:
    """Reads all that the page shows, but for the queue. A served page asks for evidence only when it is opened."""
    approvals = history.approvals(view)
    # Several approvals can fall in one second, and then the list's own order is the best there is.
    places = {approval.receipt: place for place, approval in enumerate(approvals)}
    explainer, evidence = Explainer(view), EvidenceReader(view)
    memories = []
    for entry in sorted(_readable(view), key=lambda entry: places.get(entry.receipt, len(places))):
        record = _shown_memory(view, entry, explainer.hit(entry, ""))
        record["time"] = (
            approvals[places[entry.receipt]].time if entry.receipt in places else entry.fields.get("updated")
        )
        if with_evidence:
            record["support"] = support_of(evidence, entry, with_chats=False)
        memories.append(record)
    conflicts, withheld = open_conflicts(view), _withheld(view)
    sources = {conflict.challenger.source for conflict in conflicts}
    for approval in approvals:
        sources.update(change.source for change in approval.changes)
    visibilities = {view.source(name).visibility for name in sources}
    visibilities.update(record["visibility"] for record in (*memories, *withheld))
    return Contents(
        project=os.path.basename(view.workspace.store.project) if view.workspace else "Personal memory",
        store_id=view.project_ids[0],
        actor=view.actor,
        generated=events.now(),
        private="private" in visibilities,
        memories=memories,
        conflicts=without_secrets([_shown_conflict(conflict) for conflict in conflicts]),
        withheld=without_secrets(withheld),
        edges=[edge._asdict() for edge in graph(view).edges],
        approvals=[_shown_approval(approval) for approval in approvals],
        start=told.at_the_start(view),
        unfit=told.unfit_rules(view),
    )


def support_of(evidence: EvidenceReader, entry: VerifiedMemory, with_chats: bool = True) -> list[Record]:
    """Returns the lines of its evidence that support a memory, and where they are from."""
    shown = []
    for found in evidence.of(entry):
        is_chat = found.kind == Basis.CHAT or any(line.speaker not in ("", Speaker.NOTE) for line in found.lines)
        lines = None if is_chat and not with_chats else [list(line) for line in found.lines]
        shown.append({"origin": found.source, "kind": found.kind, "lines": lines})
    return shown


def _readable(view: View) -> Iterator[VerifiedMemory]:
    yield from view.entries(ALL)
    for copy in view.copies.opened:
        yield from view.entries_in(copy, ACTIVE)


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Returns a copy in which every string, however deep, is changed."""
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def without_secrets(records: list[Record]) -> list[Record]:
    """Redacts what comes from files that may have been made by hand, which no gate has seen."""
    return [with_texts(record, lambda text: redact(text)[0]) for record in records]


def _shown_memory(view: View, entry: VerifiedMemory, hit: Hit) -> Record:
    fields = entry.fields
    anchors, follows = read_anchors(fields), read_follows(fields)
    # An import of guidance gives its headings as the context, the narrowest last.
    heading = hit.context.rpartition(" > ")[2]
    if len(heading) > _LONGEST_TOPIC:
        heading = ""
    record = {name: getattr(hit, name) for name in _SHOWN_OF_A_HIT}
    record |= {
        "visibility": "private" if entry.store.personal else hit.visibility,
        "state": _state(entry, view.today),
        "markdown": markdown_tree(hit.text),
        "topics": list(dict.fromkeys(filter(None, [*hit.tags, heading]))),
        "paths": list(dict.fromkeys([*hit.applies_to, *(anchor.path for anchor in anchors)])),
        "anchors": [str(anchor) for anchor in anchors],
        "follows": follows and follows.path,
        "load": read_load(fields),
        "guards": Guard(fields).describe() if entry.may_act else None,
        "reason": str(fields.get("archive_reason", "")),
        "upstream": entry.upstream,
    }
    # Most are empty, and a large store has many.
    return {name: value for name, value in record.items() if value or name in ("text", "title")}


def _state(entry: VerifiedMemory, today: str) -> str:
    if not entry.is_active:
        return str(entry.fields["lifecycle"])
    if not serving.is_in_date(None, entry.fields.get("valid_until"), today):
        return "expired"
    return "active" if serving.is_in_date(entry.fields.get("valid_from"), None, today) else "scheduled"


def _shown_conflict(conflict: Conflict) -> Record:
    return conflict._asdict() | {"existing": conflict.existing._asdict(), "challenger": conflict.challenger._asdict()}


def _shown_approval(approval: history.Approval) -> Record:
    changes = [{"id": change.id, "action": change.action, "counts": change.counts} for change in approval.changes]
    return approval._asdict() | {"changes": changes, "endorsers": [signing.name for signing in approval.endorsers]}


def _withheld(view: View) -> list[Record]:
    """Names the files that are not served, but never quotes them: nobody approved their text."""
    return [
        {
            "path": row.path,
            "status": row.status,
            "remedy": Problem(row.path, row.status, row.detail).remedy,
            "visibility": "private" if opened.store.personal else "team",
        }
        for opened, row in view.select(BAD, Order.PATH)
    ]
