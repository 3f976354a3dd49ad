"""What the page shows of approved memory and what agents are told: only what the reader may see, and no local path."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import astuple
from typing import Any, NamedTuple

from engram.formats.candidate import Speaker
from engram.formats.globs import covered, in_project
from engram.formats.memory_keys import Load, Moment, read_anchors, read_follows, read_load
from engram.formats.trace import Basis
from engram.gates.secrets import redact
from engram.git import events
from engram.guards.guard import Guard
from engram.health.evidence import EvidenceReader
from engram.health.stats import usage_of
from engram.index.database import VerifiedMemory
from engram.index.queries import ACTIVE, ALL, BAD, Order
from engram.language.verdict import content_words
from engram.recall import history
from engram.recall.browsing import graph
from engram.recall.common_results import Conflict
from engram.recall.conflicts import open_conflicts
from engram.recall.explain import Explainer
from engram.recall.hits import Hit
from engram.recall.load import Request
from engram.recall.rehearsal import START_TOKENS, LoadStep, crowding, hook_view, simulate_chat
from engram.recall.results import Approval
from engram.recall.staleness import Staleness
from engram.recall.view import View
from engram.text import estimate_tokens
from engram.trust import serving
from engram.trust.problems import Problem
from engram.web.items import Record

_SHOWN_OF_A_HIT = (
    *("id", "title", "text", "context", "type", "scope", "lifecycle", "key", "tags", "applies_to", "source"),
    *("visibility", "conflict_signal", "staleness_signal", "autosaved"),
)
_LONGEST_TOPIC = 60
_MOST_LEFT_OUT = 200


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
    # What all memory did on this machine, and the stops by week. Each memory has its own counts.
    usage: Record


def gather(view: View, with_evidence: bool = False) -> Contents:
    """Reads all that the page shows, but for the queue. A served page asks for evidence only when it is opened."""
    approvals = history.approvals(view)
    # Several approvals can fall in one second, and then the list's own order is the best there is.
    places = {approval.receipt: place for place, approval in enumerate(approvals)}
    explainer, evidence = Explainer(view), EvidenceReader(view)
    stats = usage_of(view)
    # With nothing counted, as where no host is linked, zeros would say that the memory is of no use.
    usages = {usage.id: usage for usage in stats.memories} if stats.chats or stats.stopped else {}
    memories = []
    for entry in sorted(_readable(view), key=lambda entry: places.get(entry.receipt, len(places))):
        record = _shown_memory(view, entry, explainer.hit(entry, ""))
        record["time"] = (
            approvals[places[entry.receipt]].time if entry.receipt in places else entry.fields.get("updated")
        )
        if usage := usages.get(entry.id):
            # Once it blocks, or has lost its guard, there is nothing left to fix.
            overridden = usage.is_mostly_overridden and "guards" in record and not Guard(entry.fields).blocks
            record["usage"] = usage.to_json() | {"summary": usage.summary, "mostly_overridden": overridden}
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
        edges=[vars(edge) for edge in graph(view).edges],
        approvals=[_shown_approval(approval) for approval in approvals],
        start=startup_memory(view),
        unfit=rules_over_budget(view),
        usage={"days": stats.days, "summary": stats.summary, "weeks": list(map(vars, stats.weeks))},
    )


def support_of(evidence: EvidenceReader, entry: VerifiedMemory, with_chats: bool = True) -> list[Record]:
    """Returns the lines of its evidence that support a memory, and where they are from."""
    shown = []
    for found in evidence.of(entry):
        is_chat = found.kind == Basis.CHAT or any(line.speaker not in ("", Speaker.NOTE) for line in found.lines)
        lines = None if is_chat and not with_chats else [list(astuple(line)) for line in found.lines]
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
    return vars(conflict) | {"existing": vars(conflict.existing), "challenger": vars(conflict.challenger)}


def _shown_approval(approval: Approval) -> Record:
    changes = [{"id": change.id, "action": change.action, "counts": change.counts} for change in approval.changes]
    return vars(approval) | {"changes": changes, "endorsers": [signing.name for signing in approval.endorsers]}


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


# What an agent would be told: the hooks' own answers, worked out without a chat.


def answer(view: View, prompt: str, path: str) -> Record:
    """Returns what a chat would get with this prompt, and then on reading this file, and what it would not."""
    project = view.open_stores[0].store.project
    paths = [in_project(path.strip(), project, project)] if path.strip() else []
    steps = simulate_chat(hook_view(view), Request(prompt, START_TOKENS, paths))
    told = {hit.id for step in steps for hit in step.loaded.hits}
    shown = {str(step.moment): _shown(step) for step in steps if step.moment != Moment.START}
    return shown | {"left_out": _left_out(view, told, prompt, paths)}


def _left_out(view: View, told: set[str], prompt: str, paths: list[str]) -> Record:
    """Lists the rules that were not told, and other memory that shares a word with the question, the closest first."""
    asked = content_words(" ".join([prompt, *paths]).replace("/", " "))
    found = []
    for entry in _readable(view):
        if entry.is_active and entry.id not in told:
            shared = len(asked & content_words(entry.body.text))
            if shared or entry.fields["type"] == "rule":
                found.append((shared, entry))
    found.sort(key=lambda pair: (-pair[0], pair[1].id))
    hooks, staleness = hook_view(view), Staleness(view)
    entries = []
    for _, entry in found[:_MOST_LEFT_OUT]:
        why, fix = _why_left_out(hooks, staleness, entry, paths)
        entries.append({"id": entry.id, "text": entry.body.text, "reason": why, "fix": "" if entry.upstream else fix})
    return {"entries": entries, "total": len(found), "path": paths[0] if paths else ""}


def _why_left_out(hooks: View, staleness: Staleness, entry: VerifiedMemory, paths: list[str]) -> tuple[str, str]:
    """Returns the reason, and the field of the form that could change that, if there is one."""
    globs, state = entry.fields.get("applies_to", ()), _state(entry, hooks.today)
    if state == "expired":
        return f"it was valid until {entry.fields['valid_until']}", "valid_until"
    if state == "scheduled":
        return f"it is valid only from {entry.fields['valid_from']}", ""
    if not hooks.find(entry.id):
        return f"the policy does not let agents read {entry.source}", ""
    if staleness.is_switched_off(entry):
        return "the passage that it follows has changed: see Stale or contested", ""
    if globs and not covered(globs, paths):
        return f"it applies only to {', '.join(globs)}", "applies_to"
    is_standing = entry.fields["type"] == "rule" and read_load(entry.fields) != Load.MATCHED
    if globs or is_standing or read_load(entry.fields) == Load.ALWAYS:
        return "others ranked higher, and took the room", "load"
    return "it is told only when a prompt or a file calls for it, and these did not", "triggers"


def startup_memory(view: View) -> Record:
    """Returns what every chat starts with."""
    return _shown(simulate_chat(hook_view(view), Request(budget=START_TOKENS))[0])


def rules_over_budget(view: View) -> list[str]:
    """Returns the ids of the standing rules that the start of a chat has no room for."""
    return crowding(hook_view(view)).left_out


def _shown(step: LoadStep) -> Record:
    entries = [
        {"id": hit.id, "text": hit.text, "reason": hit.retrieval_reason, "tokens": estimate_tokens(hit.text)}
        for hit in step.loaded.hits
    ]
    return {"entries": entries, "tokens": step.loaded.tokens, "text": step.loaded.text}
