"""Removing a memory, with its evidence and the copies of that in the inbox."""

from __future__ import annotations

import glob
import os
from contextlib import suppress
from dataclasses import replace
from typing import Unpack

from engram import home
from engram.approval import inbox
from engram.approval.consent import ConsentOptions, read_consent
from engram.approval.flow import seek_approval
from engram.approval.inbox import read_note, wrappers_of
from engram.approval.plan import Verdict
from engram.approval.results import Action, Item, Plan
from engram.errors import Refused
from engram.formats.layout import KEPT_EDITS, inbox_trace_path, trace_path
from engram.formats.trace import is_trace_id
from engram.formats.wrapper import parse_wrapper
from engram.git.location import Store, shown_path
from engram.git.tree import DiskTree, inbox_of, inboxes_of
from engram.index.database import FORMAT, OpenStore, index_path
from engram.index.queries import ALL
from engram.language.verdict import compare
from engram.memory.lifecycle import removal_item
from engram.memory.review import drop_from_draft
from engram.recall.history import approvals
from engram.recall.view import Stores, View, pick_id

_HISTORY_KEEPS_IT = (
    "Git history still holds the memory and its evidence, and the signed receipts still hold its id. "
    "Only rewriting that history erases the text."
)


def forget(stores: Stores, id: str, **consent: Unpack[ConsentOptions]) -> Plan:
    """Removes a memory, and the evidence that nothing else cites.

    This machine's copies of both go too.
    """
    checked = read_consent(consent)
    plan = seek_approval(stores, lambda view, _: plan_forget(view, id), checked)
    if plan.commit:
        for store in stores.existing():
            _clear_caches(store)
        if plan.written and drop_from_draft(stores.view(), plan.written[0]):
            return replace(plan, message=f"{plan.message}\nYour unsigned change of it in the review page is gone too.")
    return plan


def _clear_caches(store: Store) -> None:
    for path in cache_files(store):
        with suppress(OSError):
            os.unlink(path)


def cache_files(store: Store) -> list[str]:
    """Lists the store's indexes, whose free pages and search terms outlive a row, and cached reports and answers."""
    indexes = index_path(store).rpartition(f"-{FORMAT}-")[0]
    paths = glob.glob(glob.escape(indexes) + "-*.sqlite*")
    for folder in ("reports", "answers", "replays"):
        paths += glob.glob(glob.escape(home.cache_path(folder, "")) + "*")
    return paths


def plan_forget(view: View, name: str) -> Plan:
    """Plans to forget a memory, or the evidence that a removed one left behind, which its own id can also name."""
    try:
        entry = view.require(name)
    except Refused:
        item = _left_behind(view, name.strip())
        if not item:
            raise
    else:
        item = removal_item(view, 1, entry, Action.FORGET)
        opened = view.opened(entry.store)
        assert opened
        for trace in sorted({*entry.fields.get("evidence_refs", ()), *_evidence_of(view, entry.id)}):
            _remove_evidence(view, item, opened, trace)
        for place in inboxes_of(entry.store):
            for kept in DiskTree(place.path).entries(KEPT_EDITS):
                if kept.partition("-")[2] == f"{entry.id}.md":
                    item.inbox_files[place, f"{KEPT_EDITS}/{kept}"] = None
    return Plan([item], notices=[_HISTORY_KEEPS_IT], today=view.today)


def _evidence_of(view: View, identifier: str) -> set[str]:
    """Returns the traces that any version of a memory has cited."""
    traces: set[str] = set()
    for approval in approvals(view, identifier):
        for change in approval.changes:
            traces.update(change.evidence)
    return traces


def _left_behind(view: View, name: str) -> Item | None:
    """Plans to remove the evidence of a memory that is already gone, and returns None if there is none."""
    if is_trace_id(name):
        traces = {name}
    else:
        logged = {change.id for approval in approvals(view) for change in approval.changes}
        matches = [identifier for identifier in logged if name and identifier.startswith(name)]
        if not matches or any(view.count(ALL.with_id(identifier)) for identifier in matches):
            return None
        name = pick_id(name, matches, "removed memory", "engram log")
        traces = _evidence_of(view, name)
    item = Item(1, "evidence", "", name, Verdict.UPDATE, action=Action.FORGET, reason="the evidence is removed")
    found = []
    for opened in view.open_stores:
        for trace in sorted(traces):
            if opened.index.tree.read(trace_path(trace), 0) is not None:
                found.append(shown_path(opened.store.file(trace_path(trace))))
                item = replace(item, store=opened.store)
                _remove_evidence(view, item, opened, trace)
    if not found:
        return None
    if not item.files:
        raise Refused(" ".join(item.warnings))
    return replace(item, text="\n".join(found))


def _remove_evidence(view: View, item: Item, opened: OpenStore, trace: str) -> None:
    store = opened.store
    others = opened.memories.rows(ALL.other_than(str(item.id)).citing(trace), limit=1)
    if others:
        item.warnings.append(f"Its evidence {trace} stays, because {others[0].id} cites it too.")
    else:
        item.files[store, trace_path(trace)] = None
    whole = trace
    with suppress(Refused):
        whole = str(inbox.read_trace(store, trace).record.get("excerpt_of"))
    _remove_local_copies(view, item, store, whole if is_trace_id(whole) else trace, is_cited=bool(others))


def _remove_local_copies(view: View, item: Item, store: Store, trace: str, is_cited: bool) -> None:
    """Takes the memory out of its note's wrappers, and removes the note unless something else rests on it."""
    needed_in = []
    for place, path in wrappers_of(store, trace):
        if _take_out_of_wrapper(item, place, path):
            needed_in.append(place)
    if is_cited:
        return
    for waiting in inbox.read_queue(view).waiting:
        if waiting.proposal.excerpt_of == trace:
            needed_in.append(inbox_of(store))
    for place in inboxes_of(store):
        if DiskTree(place.path).read(inbox_trace_path(trace), 0) is not None:
            item.inbox_files[place, inbox_trace_path(trace)] = None
    if needed_in:
        place = needed_in[0]
        try:
            item.inbox_files[place, inbox_trace_path(trace)] = inbox.read_trace(store, trace).content
        except Refused:
            # The note was observed on another machine.
            return
        note = shown_path(place.file(inbox_trace_path(trace)))
        item.warnings.append(f"Other candidates rest on the same note, so they and {note} stay, on this machine only.")


def _take_out_of_wrapper(item: Item, place: Store, path: str) -> bool:
    """Plans to delete the wrapper, or just this memory's lines if it lists others. Says whether any others stay."""
    name = shown_path(place.file(path))
    try:
        text = read_note(place.file(path))
        candidates = parse_wrapper(text, name).candidates
    except Refused:
        item.warnings.append(f"{name} cannot be read, so it stays.")
        return True
    starts = {candidate.line: compare(item.text, candidate.text).verdict == Verdict.NOOP for candidate in candidates}
    if all(starts.values()):
        item.inbox_files[place, path] = None
        return False
    kept, is_forgotten = [], False
    for number, line in enumerate(text.split("\n"), 1):
        is_forgotten = starts.get(number, is_forgotten)
        if not is_forgotten:
            kept.append(line)
    item.inbox_files[place, path] = "\n".join(kept).rstrip("\n") + "\n"
    return True
