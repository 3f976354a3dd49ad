"""What becomes of a candidate that is not approved: it is dropped, or its conflict is recorded."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Sequence

from engram.approval.inbox import log, text_hash, tracked_candidates
from engram.approval.plan import Item, Proposal
from engram.approval.routing import is_for_personal_store
from engram.formats.layout import CONFLICTS, SHARED_CANDIDATES
from engram.git.events import EventKind
from engram.git.files import write_files
from engram.git.location import Store, personal_store, shown_path
from engram.git.tree import inbox_of, inboxes_of
from engram.recall.view import View
from engram.text import one_line


def drop(view: View, proposal: Proposal, event: EventKind, reason: str, actor: str | None = None) -> str:
    """Records that a candidate was rejected or withdrawn, and deletes its file if it was waiting.

    Returns the path of that file if git tracks it, since its deletion then has to be committed.
    """
    candidate = proposal.candidate
    source = candidate.source or "unknown"
    visibility = view.source(source).visibility
    item = Item(0, candidate.type, candidate.text, source=source, visibility=visibility)
    if proposal.waiting_at:
        item.store = proposal.waiting_at[0]
    elif is_for_personal_store(view, candidate):
        item.store = personal_store()
    to_commit = remove(proposal.waiting_at) if proposal.waiting_at else ""
    hashed = text_hash(candidate.text)
    details = {"reason": reason, "actor": actor, "proposer": proposal.proposer, "text_hash": hashed}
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
        git, names = f"git -C {shlex.quote(store.path)}", [os.path.relpath(path, store.path) for path in paths]
    message = f"Drop a shared candidate: {one_line(reason)}" if reason else "Drop shared candidates"
    command = f"{git} commit -m {shlex.quote(message)} -- {shlex.join(names)}"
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
        "challenger": conflict.challenger._asdict(),
    }
    write_files(inbox_of(store), {path: json.dumps(record, ensure_ascii=False, indent=2) + "\n"})
    identifier = (item.proposal and item.proposal.waiting_id) or conflict.challenger.id
    details = {"conflict_id": conflict.id, "existing": conflict.existing.id, "reason": "a higher priority prevails"}
    log(view, EventKind.CONFLICT, identifier, item, proposer=item.proposal and item.proposal.proposer, **details)
