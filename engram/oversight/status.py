"""A store at a glance."""

from __future__ import annotations

from typing import NamedTuple

from engram.changes import autosave
from engram.changes.hand_edits import bad_files
from engram.plans import inbox
from engram.recall.conflicts import open_conflicts
from engram.recall.stores import Stores
from engram.recall.view import ACTIVE, View
from engram.records.memory import TYPE_FOLDERS
from engram.store.location import shown_path


class Status(NamedTuple):
    store: str
    store_id: str
    personal_store: str | None
    # Active memory, by type.
    memories: dict[str, int]
    archived: int
    withheld: int
    waiting: int
    conflicts: int
    autosave: bool
    warnings: list[str]


def status(stores: Stores) -> Status:
    """What is remembered, withheld and waiting."""

    def read(view: View) -> Status:
        withheld = len(bad_files(view))
        queue = inbox.read_queue(view)
        last = view.open_stores[-1].store
        return Status(
            store=shown_path(view.open_stores[0].store.path),
            store_id=view.project_ids[0],
            personal_store=last.path if last.personal else None,
            memories={kind: view.count(f"{ACTIVE} AND type = '{kind}'") for kind in TYPE_FOLDERS},
            archived=view.count("status = 'ok' AND lifecycle != 'active'"),
            withheld=withheld,
            waiting=len(queue.waiting),
            conflicts=len(open_conflicts(view)),
            autosave=autosave.active_store(view) is not None,
            warnings=[*view.warnings(), *queue.unreadable],
        )

    return stores.read(read)


class Health(NamedTuple):
    ok: bool
    memories: int
    withheld: int
    warnings: list[str]


def health(stores: Stores, *, actor: str | None = None) -> Health:
    """Hashes every file, and counts only those that the actor may read."""
    from engram.changes.hand_edits import bad_files

    def read(view: View) -> Health:
        withheld = len(bad_files(view))
        return Health(not withheld, view.count(ACTIVE), withheld, view.warnings())

    return stores.read(read, actor)
