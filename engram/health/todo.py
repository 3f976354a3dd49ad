"""What is worth a person's time in a store that may well verify, each with the one thing to do."""

from __future__ import annotations

import os
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from engram.formats.layout import SHARED_CANDIDATES
from engram.git.other_branches import approvals_elsewhere
from engram.health.export import outdated_exports
from engram.hosts.health import outdated_links
from engram.index.open_store import OpenStore
from engram.index.queries import BAD
from engram.recall.rehearsal import as_the_hooks_see, crowding
from engram.recall.staleness import Staleness
from engram.recall.view import View
from engram.text import count
from engram.trust.problems import FileStatus

_REVIEW = "Run `engram review`."
_UNFIT_NAMED = 3


class TodoKind(StrEnum):
    WAITING = "waiting"
    UNREADABLE = "unreadable"
    CONFLICTS = "conflicts"
    STALE = "stale"
    CROWDED = "crowded"
    ENDORSE = "endorse"
    ELSEWHERE = "elsewhere"
    UNCOMMITTED = "uncommitted"
    LINK = "link"
    EXPORT = "export"


class Todo(NamedTuple):
    kind: TodoKind
    detail: str
    remedy: str


def things_to_do(view: View, waiting: int, conflicts: int, unreadable: list[str]) -> Iterator[Todo]:
    """Yields them, the most pressing first."""
    if waiting:
        yield Todo(TodoKind.WAITING, f"{count(waiting, 'candidate waits', 'candidates wait')}.", _REVIEW)
    for message in unreadable:
        # The message has its own next step.
        yield Todo(TodoKind.UNREADABLE, message, "")
    if conflicts:
        detail = f"{count(conflicts, 'conflict is', 'conflicts are')} open."
        yield Todo(TodoKind.CONFLICTS, detail, "See `engram conflicts`.")
    stale = Staleness(view, thorough=True).of_all()
    if stale:
        yield Todo(TodoKind.STALE, f"{count(len(stale), 'memory is', 'memories are')} stale.", _REVIEW)
    yield from _crowded(view)
    if view.workspace:
        yield from _to_endorse(view.workspace)
        yield from _in_git(view.workspace)
        for outdated in outdated_exports(view):
            entries = count(outdated.entries, "entry", "entries")
            detail = f"The export in {outdated.path} gives agents {entries} that memory does not hold."
            yield Todo(TodoKind.EXPORT, detail, f"Run `engram export --format {outdated.format}`.")
        hosts = outdated_links(view.workspace.store.project)
        if hosts:
            detail = f"The link to {', '.join(hosts)} is an older one: you cannot approve in the chat."
            yield Todo(TodoKind.LINK, detail, f"To upgrade it, run `engram link {' '.join(hosts)}`.")


def _crowded(view: View) -> Iterator[Todo]:
    unfit = crowding(as_the_hooks_see(view)).left_out
    if unfit:
        rules = count(len(unfit), "standing rule does", "standing rules do")
        detail = f"{rules} not fit at the start of a chat, such as {', '.join(unfit[:_UNFIT_NAMED])}."
        remedy = "With `engram edit ID`, set `load: always` on what matters most, or `load: matched` on the rest."
        yield Todo(TodoKind.CROWDED, detail, remedy)


def _to_endorse(opened: OpenStore) -> Iterator[Todo]:
    # What follows is slow to import, and is seldom needed.
    if not any(row.status == FileStatus.UNENDORSED for row in opened.memories.rows(BAD)):
        return
    from engram.memory.endorse import waiting_for_me

    mine = waiting_for_me(opened)
    if mine:
        detail = f"{count(len(mine), 'approval waits', 'approvals wait')} for your signature."
        yield Todo(TodoKind.ENDORSE, detail, "Run `engram endorse`.")


def _in_git(opened: OpenStore) -> Iterator[Todo]:
    store = opened.store
    for other in approvals_elsewhere(store):
        detail = f"The branch {other.branch} holds {count(other.approvals, 'approval')} that this one lacks."
        yield Todo(TodoKind.ELSEWHERE, detail, f"To bring that over, run `{other.command}`.")
    # Deleting its last file leaves the folder, so git is asked only where something was once shared.
    if not store.worktree or not os.path.isdir(store.file(SHARED_CANDIDATES)):
        return
    from engram.git.repository import Git

    git, folder = Git.of(store), store.prefix + SHARED_CANDIDATES
    deleted = git.paths("ls-files", "--deleted", "--", f":(literal){folder}")
    if deleted:
        detail = f"Others still see {count(len(deleted), 'shared candidate')} that you dropped."
        command = git.command("commit", "-m", "Drop shared candidates", "--", *deleted)
        yield Todo(TodoKind.UNCOMMITTED, detail, f"Run `{command}`.")
