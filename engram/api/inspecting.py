"""A store at a glance."""

from __future__ import annotations

from typing import NamedTuple

from engram.api.base import Base
from engram.changes import autosave
from engram.changes.hand_edits import bad_files
from engram.plans import inbox
from engram.recall.conflicts import open_conflicts
from engram.recall.view import ACTIVE, Library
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


class Inspecting(Base):
    def status(self) -> Status:
        """What is remembered, withheld and waiting."""

        def read(library: Library) -> Status:
            withheld = len(bad_files(library))
            queue = inbox.read_queue(library)
            last = library.shelves[-1].store
            return Status(
                store=shown_path(library.shelves[0].store.path),
                store_id=library.project_ids[0],
                personal_store=last.path if last.personal else None,
                memories={kind: library.count(f"{ACTIVE} AND type = '{kind}'") for kind in TYPE_FOLDERS},
                archived=library.count("status = 'ok' AND lifecycle != 'active'"),
                withheld=withheld,
                waiting=len(queue.waiting),
                conflicts=len(open_conflicts(library)),
                autosave=autosave.active_shelf(library) is not None,
                warnings=[*library.warnings(), *queue.unreadable],
            )

        return self._read(read)
