"""A store at a glance. Its problems are the very ones that `verify` fails."""

from __future__ import annotations

from typing import Any, NamedTuple

from engram.admin.upstream_age import CopyAge, ages_of_copies
from engram.agent_shell import in_agent_shell
from engram.approval import scratch
from engram.approval.pending import has_candidate_files
from engram.git.absence import problems_of_place
from engram.git.location import shown_path
from engram.health.todo import Todo, things_to_do
from engram.index.database import Index
from engram.index.queries import ACTIVE, BAD, RETIRED
from engram.recall.conflicts import open_conflicts
from engram.recall.copies import index_of_copy
from engram.recall.stores import Stores
from engram.recall.verify import catch_up, check_cached
from engram.recall.view import View
from engram.trust.problems import Problem


class _StatusFields(NamedTuple):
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


class Status(_StatusFields):
    """What is remembered, and what needs a person. The attributes below stand outside the tuple."""

    problems: list[Problem]
    # What is no fault, but is worth a person's time.
    todo: list[Todo]
    upstreams: list[CopyAge]
    # An agent can sign in this store.
    scratch: bool
    # What an agent signed while it could. A person is told this once, and otherwise it is empty.
    signed_by_agent: str

    @property
    def ok(self) -> bool:
        """Tells whether `verify` would pass."""
        return not self.problems

    def to_json(self) -> dict[str, Any]:
        outside = {"problems": self.problems, "todo": self.todo, "upstreams": self.upstreams}
        of_scratch = {"scratch": self.scratch, "signed_by_agent": self.signed_by_agent}
        return {"ok": self.ok, **self._asdict(), **outside, **of_scratch}


class Health(NamedTuple):
    """Whether the stores verify. It is false if they do not."""

    ok: bool
    memories: int
    withheld: int
    warnings: list[str]

    def __bool__(self) -> bool:
        return self.ok


def status(stores: Stores) -> Status:
    """Counts what is remembered, withheld and waiting, and lists what needs a person."""

    def read(view: View) -> Status:
        problems = _problems(stores, view)
        waiting, unreadable = _waiting(stores, view)
        last = view.open_stores[-1].store
        found = Status(
            store=shown_path(view.open_stores[0].store.path),
            store_id=view.project_ids[0],
            personal_store=last.path if last.personal else None,
            memories={kind: view.count(ACTIVE.of_type(kind)) for kind in ("rule", "skill", "knowledge")},
            archived=view.count(RETIRED),
            withheld=view.count(BAD),
            waiting=waiting,
            conflicts=len(open_conflicts(view)),
            autosave=_autosaves(view),
            warnings=[*view.warnings(), *unreadable],
        )
        found.problems = problems
        found.todo = list(things_to_do(view, found.waiting, found.conflicts, unreadable))
        found.upstreams = ages_of_copies(view.open_stores[0].store, view.policy)
        found.scratch = scratch.is_scratch(view.open_stores[0].store)
        found.signed_by_agent = "" if in_agent_shell() else scratch.tell_once(view.open_stores[0].store)
        return found

    return stores.read(read)


def health(stores: Stores, *, actor: str | None = None) -> Health:
    """Hashes every file. An actor learns nothing of a memory that it may not read, not even that one is broken."""

    def read(view: View) -> Health:
        problems = _problems(stores, view)
        withheld = view.count(BAD)
        is_well = not problems if actor is None else not (withheld or view.problems() or stores.absence)
        return Health(is_well, view.count(ACTIVE), withheld, view.warnings())

    return stores.read(read, actor)


def _problems(stores: Stores, view: View) -> list[Problem]:
    """Finds what `verify` would, without checking again the signatures of files that have not changed."""

    def cached_copy(_: Index, name: str) -> Index:
        assert view.workspace
        return catch_up(index_of_copy(view.workspace, name))

    problems = problems_of_place(stores.folder, stores.workspace)
    for opened in view.open_stores:
        problems += check_cached(opened.store, opened.index, cached_copy).problems
    return problems


def _waiting(stores: Stores, view: View) -> tuple[int, list[str]]:
    """Returns how many candidates wait, and a message for each that cannot be read."""
    # The inbox is slow to import, and is mostly empty.
    if not has_candidate_files(stores):
        return 0, []
    from engram.approval.inbox import read_queue

    queue = read_queue(view)
    return len(queue.waiting), queue.unreadable


def _autosaves(view: View) -> bool:
    if not any(opened.index.authority.policy.autosave["enabled"] for opened in view.open_stores):
        return False
    from engram.admin.autosave import active_store

    return active_store(view) is not None
