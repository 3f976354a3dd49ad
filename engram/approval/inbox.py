"""The inbox: candidates that wait for a person, the record of rejected ones, and the wrappers of notes."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from engram import limits
from engram.agent_shell import in_agent_shell
from engram.approval.evidence import is_from_chat, published_name
from engram.approval.plan import is_for_personal_store
from engram.approval.results import Item, Proposal
from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats import schema
from engram.formats.candidate import Candidate
from engram.formats.layout import (
    CONFLICTS,
    INBOX,
    KEPT_EDITS,
    LOCAL_CANDIDATES,
    SHARED_CANDIDATES,
    inbox_trace_path,
    trace_path,
)
from engram.formats.trace import Basis, Trace, trace_id
from engram.formats.wrapper import is_wrapper
from engram.git import events
from engram.git.events import EventKind
from engram.git.files import write_files
from engram.git.keys import own_name
from engram.git.location import Store, personal_store, shown_path
from engram.git.repository import Git
from engram.git.tree import FILE, DiskTree, inbox_of, inboxes_of, secure_inbox
from engram.language.verdict import fingerprint
from engram.programs import command_line
from engram.recall.view import View, pick_id
from engram.text import content_hash, decode, one_line, read_text

LOCAL, SHARED = LOCAL_CANDIDATES, SHARED_CANDIDATES


class UncleanTrace(Refused):
    """A trace that matches its hash, but may not be published as it is."""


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
    # The same messages, by file name.
    damaged: Mapping[str, str] = MappingProxyType({})

    def require(self, text: str) -> Waiting:
        """Returns the candidate that an id or a unique prefix means."""
        if f"{text}.json" in self.damaged:
            raise Refused(self.damaged[f"{text}.json"])
        identifier = pick_id(text, [entry.id for entry in self.waiting], "waiting candidate", "engram review")
        return next(entry for entry in self.waiting if entry.id == identifier)


def enqueue(view: View, item: Item, reason: str = "", identifier: str = "", share: bool = False) -> str:
    """Queues an item that has passed the gates, and returns the id under which it waits."""
    if item.rejected_before:
        return identifier
    assert item.proposal and item.store and item.id
    proposal, store = item.proposal, item.store
    if proposal.waiting_id:
        return proposal.waiting_id
    if share and store.personal:
        raise Refused("Private and global candidates cannot be shared: the file would be committed. Drop --share.")
    candidate = proposal.candidate
    if share:
        _refuse_personal_ids(view, candidate)
        # The file is committed, and sharing needs no preview. So it holds no words of a chat, and no file's name.
        sentences = tuple(quote.text for quote in item.excerpt if not is_from_chat(quote, proposal.trust))
        origin = published_name(proposal) if sentences else ""
        is_typed = proposal.trust == Basis.STATEMENT and proposal.credit == "" and not in_agent_shell()
        candidate = replace(candidate, support=sentences, quotes=candidate.quotes if is_typed else (), origin=origin)
    support = sanitise("\n".join(candidate.support)).text.split("\n") if candidate.support else ()
    metadata = {**candidate.metadata, "project": view.project_ids[0]} if store.personal else candidate.metadata
    candidate = replace(candidate, support=tuple(support), line=0, metadata=metadata)
    record: dict[str, Any] = {"format": 1, "proposer": proposal.proposer, "trust": proposal.trust}
    if proposal.credit is not None and not share:
        record["credit"] = proposal.credit
    elif proposal.credit == "":
        record["credit"] = own_name(Git.of(store))
    if proposal.said_in is not None and not share:
        record["said_in"] = proposal.said_in
    files: dict[str, str | None] = {}
    if proposal.note and not share and (store.personal or not proposal.partly_private):
        files[inbox_trace_path(proposal.note.id)] = proposal.note.content
    if proposal.excerpt_of:
        record["excerpt_of"] = proposal.excerpt_of
    record |= {"reason": reason, "time": events.now(), "candidate": candidate.to_json()}

    folder, places = (SHARED, [store]) if share else (LOCAL, inboxes_of(store))
    identifier = identifier or _unused_id(store, item.id, candidate)
    path = f"{folder}/{identifier}.json"
    if not any(os.path.exists(place.file(path)) for place in places):
        write_files(places[0], {**files, path: json.dumps(record, ensure_ascii=False, indent=2) + "\n"})
        log(view, EventKind.PROPOSED, identifier, item, actor=proposal.proposer)
    return identifier


def _refuse_personal_ids(view: View, candidate: Candidate) -> None:
    """Keeps the id of a personal memory, which is made of its text, out of a file that will be committed."""
    for name in filter(None, (candidate.supersedes, *candidate.unrelated)):
        try:
            named = view.require(name)
        except Refused:
            continue
        if named.store.personal:
            raise Refused(f"A shared candidate is committed, so it cannot name your personal memory {named.id}.")


def rewrite(waiting_at: tuple[Store, str], edit: Candidate) -> None:
    """Puts a person's edit in the place of a waiting candidate, under the same id."""
    store, path = waiting_at
    record = parse_waiting(DiskTree(store.path).read(path, limits.NOTE_BYTES) or b"", shown_path(store.file(path)))
    old = Candidate.from_json(record["candidate"])
    # An agent can read this file, so what the review found in chats stays out of it.
    support = tuple(line for line in old.support if line in edit.support)
    record["candidate"] = replace(edit, support=support, origin=old.origin, line=0).to_json()
    write_files(store, {path: json.dumps(record, ensure_ascii=False, indent=2) + "\n"})


def _unused_id(store: Store, identifier: str, candidate: Candidate) -> str:
    """Returns the memory's own id, unless that is waiting with other content."""
    content = json.dumps(candidate.to_json(), sort_keys=True)
    for place, folder in _folders_of(store):
        data = DiskTree(place.path).read(f"{folder}/{identifier}.json")
        try:
            same = data is None or json.dumps(json.loads(data)["candidate"], sort_keys=True) == content
        except (ValueError, KeyError, TypeError, RecursionError):
            same = False
        if not same:
            return f"{identifier}-{content_hash(content)[:6]}"
    return identifier


def read_queue(view: View) -> Queue:
    """Reads the candidates of the whole clone and the personal ones for this project, oldest first."""
    damaged: dict[str, str] = {}
    queue = Queue([], [], damaged)
    seen = set()
    folders = []
    if view.workspace:
        secure_inbox(view.workspace.store)
        folders = _folders_of(view.workspace.store)
    for store, folder in [*folders, (personal_store(), LOCAL)]:
        for name, kind in sorted(DiskTree(store.path).entries(folder).items()):
            if kind != FILE or not name.endswith(".json") or (store.personal, name) in seen:
                continue
            try:
                waiting = _read(view, store, f"{folder}/{name}")
            except Refused as error:
                queue.unreadable.append(str(error))
                damaged[name] = str(error)
                continue
            candidate = waiting.proposal.candidate
            project = candidate.metadata.get("project", view.project_ids[0])
            if not store.personal or candidate.scope == "global" or project in view.project_ids:
                seen.add((store.personal, name))
                queue.waiting.append(waiting)
    queue.waiting.sort(key=lambda waiting: (waiting.time, waiting.id))
    return queue


def dated_proposals(entries: Sequence[Waiting]) -> list[Proposal]:
    """Returns the proposals, with the time at which each was queued if that happened on this machine.

    The time lets the planner look for quotes in this project's chats, so it is only for a person's review.
    """
    tracked = cache(tracked_candidates)
    proposals = []
    for waiting in entries:
        is_local = waiting.path.startswith(LOCAL) and waiting.path not in tracked(waiting.store)
        proposals.append(replace(waiting.proposal, queued_at=waiting.time if is_local else ""))
    return proposals


def tracked_candidates(store: Store) -> set[str]:
    """Lists the candidate files that git tracks, which anyone who can push may have written."""
    if store.personal or not store.worktree:
        return set()
    listed = Git.of(store).files(store.prefix + LOCAL, store.prefix + SHARED)
    return {path.removeprefix(store.prefix) for path in listed}


def is_readable(view: View, waiting: Waiting) -> bool:
    """Says whether the view's actor may read the source that a candidate is for."""
    source = waiting.proposal.candidate.source
    return view.may_read(waiting.store, source, view.source(source).visibility)


def _folders_of(store: Store) -> list[tuple[Store, str]]:
    return [*((place, LOCAL) for place in inboxes_of(store)), (store, SHARED)]


def _read(view: View, store: Store, path: str) -> Waiting:
    owner = view.workspace.store if view.workspace and not store.personal else store
    name = shown_path(store.file(path))
    record = parse_waiting(DiskTree(store.path).read(path, limits.NOTE_BYTES) or b"", name)
    note, excerpt_of = None, record.get("trace") or record.get("excerpt_of", "")
    if "trace" in record:
        # Today's scanners may object to a note that earlier ones let through. Its excerpt is cleaned again.
        with suppress(UncleanTrace):
            note = read_trace(owner, record["trace"])
    proposal = Proposal(
        Candidate.from_json(record["candidate"]),
        proposer=record["proposer"] or "nobody",
        note=note,
        excerpt_of=excerpt_of,
        # Imports skip some gates, and a file cannot claim that for itself.
        trust=record["trust"] if record.get("trust") in (Basis.NOTE, Basis.CHAT) else Basis.STATEMENT,
        waiting_at=(store, path),
        # Anyone can write a shared file. It may name its writer, but not pass for what the reviewer typed.
        credit=record.get("credit") if path.startswith(LOCAL) else record.get("credit") or None,
        # Anyone who can push may have written a file in the checkout, with any count.
        said_in=record.get("said_in") if path.startswith(LOCAL) and store == inbox_of(owner) else None,
    )
    return Waiting(proposal.waiting_id, store, path, proposal, record.get("reason", ""), record.get("time", ""))


def parse_waiting(data: bytes, name: str) -> dict[str, Any]:
    """Parses a candidate's file, and refuses one that does not fit the schema."""
    try:
        record: dict[str, Any] = json.loads(decode(data, name, limits.NOTE_BYTES))
    except (ValueError, RecursionError) as error:
        raise Refused(f"{name}: this is not valid JSON ({error}). Fix or delete the file.") from None
    try:
        schema.validate(record, "proposal", name)
    except Refused as error:
        raise Refused(sanitise(str(error)).text) from None
    return record


def read_trace(store: Store, identifier: str) -> Trace:
    """Reads a trace from any of the store's inboxes, or from its approved evidence."""
    places = [(place, inbox_trace_path(identifier)) for place in inboxes_of(store)]
    for place, path in [*places, (store, trace_path(identifier))]:
        data = DiskTree(place.path).read(path)
        if data is None:
            continue
        name = shown_path(place.file(path))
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
        raise UncleanTrace(f"hash integrity: {name} is not a sanitised trace. Run `engram observe` on the note again.")
    raise Refused(f"hash integrity: the trace {identifier} is missing. Run `engram observe` on the note again.")


def log(view: View, event: EventKind, identifier: str, item: Item, **details: Any) -> None:
    """Logs an event, with what decides who may read of it."""
    place = {"source": item.source, "visibility": item.visibility, "personal": bool(item.store and item.store.personal)}
    events.record(view.open_stores[0].store, event, id=identifier, **place, **details)


def text_hash(text: str) -> str:
    """Hashes a text so that the same words in another form give the same hash."""
    return content_hash(fingerprint(text))


class Rejections:
    """The texts that were rejected in this clone, and the first wordings of those that were edited."""

    def __init__(self, view: View) -> None:
        self._store = view.open_stores[0].store

    def reason_for(self, text: str) -> str | None:
        """Returns why this text was rejected, or None if it never was."""
        return self._reasons.get(text_hash(text)) if self._reasons else None

    def covers(self, candidate: Candidate, beside: Sequence[str]) -> bool:
        """Says whether a model's candidate was rejected, in these words or in others that rested on the same sentences.

        `beside` has the texts of its whole answer. A rejected text that is still among them is about something else.
        """
        if self.reason_for(candidate.text):
            return True
        sentences = set(map(text_hash, candidate.support))
        present = set(map(text_hash, beside))
        for event in self._events:
            shared = sentences.intersection(event.get("support_hashes", ()))
            if event["text_hash"] not in present and 2 * len(shared) > len(sentences):
                return True
        return False

    @cached_property
    def _events(self) -> list[dict[str, Any]]:
        kinds = (EventKind.REJECTED, EventKind.REWORDED)
        return [event for event in events.read(self._store) if event["event"] in kinds and "text_hash" in event]

    @cached_property
    def _reasons(self) -> dict[str, str]:
        return {event["text_hash"]: event.get("reason") or "no reason given" for event in self._events}


def keep_edit(store: Store, name: str, text: str) -> str:
    """Keeps a text in the inbox, and returns where."""
    path = f"{KEPT_EDITS}/{content_hash(text.encode(errors='replace'))[:8]}-{name}"
    write_files(inbox_of(store), {path: text})
    return shown_path(inbox_of(store).file(path))


# What becomes of a candidate that is not approved: it is dropped, or its conflict is recorded.


def drop(view: View, proposal: Proposal, event: EventKind, reason: str, actor: str | None = None) -> str:
    """Records that a candidate was rejected or withdrawn, and deletes its file if it was waiting.

    Returns the path of that file if git tracks it, since its deletion then has to be committed.
    """
    candidate = proposal.candidate
    source = candidate.source or "unknown"
    visibility = view.source(source).visibility
    store = None
    if proposal.waiting_at:
        store = proposal.waiting_at[0]
    elif is_for_personal_store(view, candidate):
        store = personal_store()
    item = Item(0, candidate.type, candidate.text, source=source, visibility=visibility, store=store)
    to_commit = remove(proposal.waiting_at) if proposal.waiting_at else ""
    hashed = text_hash(candidate.text)
    details: dict[str, Any] = {"reason": reason, "actor": actor, "proposer": proposal.proposer, "text_hash": hashed}
    if proposal.said_in is not None:
        details["support_hashes"] = [text_hash(sentence) for sentence in candidate.support]
    log(view, event, proposal.waiting_id or f"cand-{hashed[:12]}", item, **details)
    return to_commit


def record_rewording(view: View, first_wording: str, kept: Sequence[str]) -> None:
    """Records that the person replaced or deleted a text, unless it is among the texts that they `kept`."""
    hashed = text_hash(first_wording)
    if hashed not in map(text_hash, kept):
        item = Item(0, "", "", source="unknown", visibility="private")
        log(view, EventKind.REWORDED, f"cand-{hashed[:12]}", item, reason="you edited it", text_hash=hashed)


def remove(waiting_at: tuple[Store, str]) -> str:
    """Deletes a candidate's file, and returns its path if git tracks it."""
    store, path = waiting_at
    write_files(store, {path: None})
    if path.startswith(SHARED_CANDIDATES) and path in tracked_candidates(store):
        return store.file(path)
    return ""


def how_to_commit(view: View, paths: Sequence[str], reason: str = "") -> str:
    """Tells how to commit the deletion of shared candidates. The text is empty if there are none."""
    if not paths:
        return ""
    store = view.open_stores[0].store
    git, names = "git", [shown_path(path) for path in paths]
    if store.on_branch:
        git, names = f"git -C {command_line(store.path)}", [os.path.relpath(path, store.path) for path in paths]
    message = f"Drop a shared candidate: {one_line(reason)}" if reason else "Drop shared candidates"
    command = f"{git} commit -m {command_line(message)} -- {command_line(*names)}"
    return f"Others still see what was shared, until you commit its deletion:\n  {command}"


def record_conflict(view: View, item: Item) -> None:
    """Keeps the record of a candidate that lost to a memory of higher priority."""
    conflict = item.conflict
    assert conflict and item.store
    winner = view.seen_by(None).get(conflict.existing.id)
    store = winner.store if winner and winner.store.personal else item.store
    path = f"{CONFLICTS}/{conflict.id}.json"
    if any(os.path.exists(place.file(path)) for place in inboxes_of(store)):
        return
    record = {
        "project": view.project_ids[0],
        "key": conflict.key,
        "existing": conflict.existing.id,
        "challenger": vars(conflict.challenger),
    }
    write_files(inbox_of(store), {path: json.dumps(record, ensure_ascii=False, indent=2) + "\n"})
    identifier = (item.proposal and item.proposal.waiting_id) or conflict.challenger.id
    details = {"conflict_id": conflict.id, "existing": conflict.existing.id, "reason": "a higher priority prevails"}
    log(view, EventKind.CONFLICT, identifier, item, proposer=item.proposal and item.proposal.proposer, **details)


# The wrappers in a clone's inboxes: finding them, and reading a file that may be one.

_HEADER_BYTES = 2000


def wrappers_of(store: Store, trace_id: str) -> list[tuple[Store, str]]:
    """Lists the wrappers that point at a trace, each as an inbox and a path in it. The kept copies come first."""
    secure_inbox(store)
    found = []
    for place in inboxes_of(store):
        tree = DiskTree(place.path)
        for name, kind in sorted(tree.entries(INBOX).items()):
            path = f"{INBOX}/{name}"
            if kind == FILE and name.endswith(".md"):
                head = tree.read(path, _HEADER_BYTES) or b""
                if trace_id.encode() in head and _is_wrapper(head):
                    found.append((place, path))
    return found


def locate_note(store: Store | None, path: str) -> str:
    """Returns the path itself or, for a wrapper that git has cleaned out of the inbox, that of its kept copy."""
    folder, name = os.path.split(os.path.realpath(path))
    if not store or folder != store.file(INBOX):
        return path
    secure_inbox(store)
    if os.path.lexists(path):
        return path
    safe = inbox_of(store)
    kept = sorted(each for each in DiskTree(safe.path).entries(INBOX) if each.endswith(".md"))
    if name in kept:
        return shown_path(safe.file(f"{INBOX}/{name}"))
    if kept:
        raise Refused(f"{path} does not exist. Give one of the wrappers in {shown_path(safe.file(INBOX))}.")
    return path


def read_note(path: str) -> str:
    """Reads a note or a wrapper."""
    folder, name = os.path.split(os.path.abspath(path))
    if name.lower().endswith((".json", ".jsonl")) and read_text(path, limits.NOTE_BYTES).strip():
        # Taken for a note, a whole chat would become evidence.
        raise Refused(
            f"{path} is not a Claude Code, Codex or Gemini CLI transcript as the host wrote it. "
            "Give that file, or a note in plain text. For a file of memories, use `engram import`."
        )
    # A wrapper holds its note and its candidates, so it may be larger than a note.
    wrapped = _is_wrapper(DiskTree(folder).read(name, _HEADER_BYTES) or b"")
    return read_text(path, limits.NOTE_BYTES * (3 if wrapped else 1))


def _is_wrapper(head: bytes) -> bool:
    return is_wrapper(head.decode("utf-8-sig", errors="replace"))
