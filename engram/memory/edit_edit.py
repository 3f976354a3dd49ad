"""Editing a copy of a memory."""

from __future__ import annotations

import os

from engram.approval.consent import Consent
from engram.approval.dependencies import check_dependencies
from engram.approval.flow import seek_approval
from engram.approval.inbox import keep_edit
from engram.approval.plan import Item, Plan, Revisions
from engram.errors import Refused
from engram.formats.memory import parse_memory
from engram.index.open_store import VerifiedMemory
from engram.memory.edit import HandEdits
from engram.recall.stores import Stores
from engram.recall.view import View


class _OutdatedCopy(Refused):
    """An edit that began before the memory's last approval, and would undo it."""


def content(stores: Stores, id: str) -> str:
    """Returns a memory's whole file, as approved."""
    return stores.read(lambda view: view.require(id).content)


def edit(stores: Stores, id: str, content: str, *, consent: Consent) -> Plan:
    """Plans `content`, a whole file, as the next version of a memory. An edit that is not saved is kept."""

    def build(view: View, _: Revisions) -> Plan:
        if content.replace("\r\n", "\n") == view.require(id).content:
            return Plan(message="Nothing was changed.")
        _refuse_outdated_copy(view.require(id), content)
        edits = HandEdits(view)
        items = [edit_item(view, edits, 1, id, content)]
        check_dependencies(items, edits.known)
        return Plan(items, today=view.today)

    entry = stores.read(lambda view: view.require(id))
    if consent.dry_run or content == entry.content:
        return seek_approval(stores, build, consent)
    copy = keep_edit(entry.store, f"{entry.id}.md", content)
    try:
        plan = seek_approval(stores, build, consent)
    except _OutdatedCopy as error:
        raise Refused(f"{error} Your edit is kept in {copy}.") from None
    if plan.commit:
        os.unlink(copy)
    else:
        plan.message += f" Your edit is kept in {copy}."
    return plan


def _refuse_outdated_copy(entry: VerifiedMemory, content: str) -> None:
    try:
        copied = int(parse_memory(content, entry.id).fields["revision"])
        current = int(entry.fields["revision"])
    except (Refused, KeyError, TypeError, ValueError):
        # The plan says what is wrong with such a file.
        return
    if copied < current:
        raise _OutdatedCopy(
            f"{entry.id} is at revision {current}, and this is an edit of revision {copied}, which would undo the "
            f"later change. Run `engram edit {entry.id}` again."
        )


def edit_item(view: View, edits: HandEdits, n: int, identifier: str, content: str) -> Item:
    """Plans a whole file as the next version of a memory."""
    entry = view.require(identifier)
    opened = view.opened(entry.store)
    assert opened
    return edits.of_text(n, opened, entry.path, content.encode(errors="surrogateescape"), "it was edited")
