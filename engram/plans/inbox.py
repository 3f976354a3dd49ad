"""Candidates that wait for a person, and the record of those that were turned down."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from engram import limits
from engram.errors import Refused
from engram.intake.sanitise import sanitise
from engram.language.verdict import fingerprint
from engram.plans.plan import Item, Proposal
from engram.recall import conflicts
from engram.recall.view import View, pick_id
from engram.records import schema
from engram.records.candidate import Candidate
from engram.records.trace import Trace, inbox_trace_path, trace_id, trace_path
from engram.store import events
from engram.store.files import write_files
from engram.store.git import Git
from engram.store.location import Store, personal_store, shown_path, store_at
from engram.store.tree import FILE, DiskTree
from engram.text import content_hash, decode

LOCAL, SHARED = "inbox/candidates", "inbox/shared"


class Waiting(NamedTuple):
    id: str
    store: Store
    path: str
    proposal: Proposal
    # Why it was not approved at once, if it was meant to be.
    reason: str
    time: str


class Queue(NamedTuple):
    waiting: list[Waiting]
    # One message for each file that could not be read.
    unreadable: list[str]

    def require(self, text: str) -> Waiting:
        for message in self.unreadable:
            if f"{text}.json" in message:
                raise Refused(message)
        identifier = pick_id(text, [entry.id for entry in self.waiting], "waiting candidate", "engram review")
        return next(entry for entry in self.waiting if entry.id == identifier)


def enqueue(view: View, item: Item, reason: str = "", identifier: str = "", share: bool = False) -> str:
    """Only for an item that passed the gates. Returns the id under which it waits."""
    assert item.proposal and item.store and item.id
    proposal, store = item.proposal, item.store
    if proposal.waiting_id:
        return proposal.waiting_id
    if share and store.personal:
        raise Refused("Private and global candidates cannot be shared: the file would be committed. Drop --share.")
    candidate = proposal.candidate
    support = sanitise("\n".join(candidate.support)).text.split("\n") if candidate.support else ()
    metadata = {**candidate.metadata, "project": view.project_ids[0]} if store.personal else candidate.metadata
    candidate = replace(candidate, support=tuple(support), line=0, metadata=metadata)
    record: dict[str, Any] = {"format": 1, "proposer": proposal.proposer, "trust": proposal.trust}
    files: dict[str, str | None] = {}
    if proposal.note and not share:
        record["trace"] = proposal.note.id
        files[inbox_trace_path(proposal.note.id)] = proposal.note.content
    elif original := proposal.excerpt_of or (proposal.note and proposal.note.id):
        record["excerpt_of"] = original
    identifier = identifier or _unused_id(store, item.id, candidate)
    path = f"{SHARED if share else LOCAL}/{identifier}.json"
    is_new = not os.path.exists(store.file(path))
    record |= {"reason": reason, "time": events.now(), "candidate": candidate.to_json()}
    if is_new:
        write_files(store, {**files, path: json.dumps(record, ensure_ascii=False, indent=2) + "\n"})
        log(view, "proposed", identifier, item, actor=proposal.proposer)
    return identifier


def _unused_id(store: Store, identifier: str, candidate: Candidate) -> str:
    """The memory's own id, unless that is waiting with other content."""
    content = json.dumps(candidate.to_json(), sort_keys=True)
    data = DiskTree(store.path).read(f"{LOCAL}/{identifier}.json")
    try:
        same = data is None or json.dumps(json.loads(data)["candidate"], sort_keys=True) == content
    except (ValueError, KeyError, TypeError):
        same = False
    return identifier if same else f"{identifier}-{content_hash(content)[:6]}"


def read_queue(view: View) -> Queue:
    """With the personal inbox, and the inboxes of the repository's other worktrees."""
    queue = Queue([], [])
    seen = set()
    for store, folder in _inboxes(view):
        for name, kind in sorted(DiskTree(store.path).entries(folder).items()):
            if kind != FILE or not name.endswith(".json") or (store.personal, name) in seen:
                continue
            try:
                waiting = _read(store, f"{folder}/{name}")
            except Refused as error:
                queue.unreadable.append(str(error))
                continue
            candidate = waiting.proposal.candidate
            project = candidate.metadata.get("project", view.project_ids[0])
            if not store.personal or candidate.scope == "global" or project in view.project_ids:
                seen.add((store.personal, name))
                queue.waiting.append(waiting)
    queue.waiting.sort(key=lambda waiting: (waiting.time, waiting.id))
    return queue


def is_readable(view: View, waiting: Waiting) -> bool:
    source = waiting.proposal.candidate.source
    return view.may_read(waiting.store, source, view.source(source).visibility)


def _inboxes(view: View) -> Iterator[tuple[Store, str]]:
    if view.workspace:
        store = view.workspace.store
        yield from ((store, LOCAL), (store, SHARED))
        if store.common_dir and os.path.isdir(os.path.join(store.common_dir, "worktrees")):
            for worktree in Git.of(store).worktrees():
                other = os.path.normpath(os.path.join(worktree, store.prefix))
                if other != store.path and os.path.isdir(other):
                    yield store_at(other), LOCAL
    yield personal_store(), LOCAL


def _read(store: Store, path: str) -> Waiting:
    name = shown_path(store.file(path))
    record = parse_waiting(DiskTree(store.path).read(path, limits.NOTE_BYTES) or b"", name)
    proposal = Proposal(
        Candidate.from_json(record["candidate"]),
        proposer=record["proposer"] or "nobody",
        note=read_trace(store, record["trace"]) if "trace" in record else None,
        excerpt_of=record.get("excerpt_of", ""),
        # Imports are spared some gates, and a file cannot claim that for itself.
        trust=record["trust"] if record.get("trust") in ("note", "chat") else "statement",
        waiting_at=(store, path),
    )
    return Waiting(proposal.waiting_id, store, path, proposal, record.get("reason", ""), record.get("time", ""))


def parse_waiting(data: bytes, name: str) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(decode(data, name, limits.NOTE_BYTES))
    except (ValueError, RecursionError) as error:
        raise Refused(f"{name}: this is not valid JSON ({error}). Mend or delete the file.") from None
    try:
        schema.validate(record, "proposal", name)
    except Refused as error:
        raise Refused(sanitise(str(error)).text) from None
    return record


def read_trace(store: Store, identifier: str) -> Trace:
    """From the inbox, or from the approved evidence."""
    tree = DiskTree(store.path)
    for path in (inbox_trace_path(identifier), trace_path(identifier)):
        if (data := tree.read(path)) is None:
            continue
        name = shown_path(store.file(path))
        if trace_id(data) != identifier:
            raise Refused(f"hash integrity: the trace {name} has changed. Run `engram observe` on the note again.")
        trace = Trace(identifier, decode(data, name, limits.BATCH_FILE_BYTES))
        try:
            text, _, _ = (trace.record[key] for key in ("text", "scope", "source"))
            # Anyone can make a file that matches its own hash.
            if sanitise(text).text == text:
                return trace
        except (ValueError, KeyError, TypeError):
            pass
        raise Refused(f"hash integrity: {name} is not a sanitised trace. Run `engram observe` on the note again.")
    raise Refused(f"hash integrity: the trace {identifier} is missing. Run `engram observe` on the note again.")


def drop(view: View, waiting: Waiting, event: str, reason: str, actor: str | None) -> None:
    write_files(waiting.store, {waiting.path: None})
    candidate = waiting.proposal.candidate
    details = {"reason": reason, "actor": actor, "proposer": waiting.proposal.proposer}
    source = candidate.source or "unknown"
    visibility = view.source(source).visibility
    item = Item(0, candidate.type, candidate.text, source=source, visibility=visibility, store=waiting.store)
    log(view, event, waiting.id, item, text_hash=text_hash(candidate.text), **details)


def record_conflict(view: View, item: Item) -> None:
    conflict = item.conflict
    assert conflict and item.store
    winner = view.seen_by(None).get(conflict.existing.id)
    store = winner.store if winner and winner.store.personal else item.store
    path = f"{conflicts.FOLDER}/{conflict.id}.json"
    if not os.path.exists(store.file(path)):
        record = {
            "project": view.project_ids[0],
            "key": conflict.key,
            "existing": conflict.existing.id,
            "challenger": conflict.challenger._asdict(),
        }
        write_files(store, {path: json.dumps(record, ensure_ascii=False, indent=2) + "\n"})
        identifier = (item.proposal and item.proposal.waiting_id) or conflict.challenger.id
        details = {"conflict_id": conflict.id, "existing": conflict.existing.id, "reason": "a higher priority prevails"}
        log(view, "conflict", identifier, item, proposer=item.proposal and item.proposal.proposer, **details)


def log(view: View, event: str, identifier: str, item: Item, **details: Any) -> None:
    place = {"source": item.source, "visibility": item.visibility, "personal": bool(item.store and item.store.personal)}
    events.record(view.open_stores[0].store, event, id=identifier, **place, **details)


def text_hash(text: str) -> str:
    return content_hash(fingerprint(text))


class Rejections:
    def __init__(self, view: View) -> None:
        self._store = view.open_stores[0].store

    def reason_for(self, text: str) -> str | None:
        return self._reasons.get(text_hash(text)) if self._reasons else None

    @cached_property
    def _reasons(self) -> dict[str, str]:
        rejected = (event for event in events.read(self._store) if event["event"] == "rejected")
        return {event["text_hash"]: event["reason"] or "no reason given" for event in rejected}
