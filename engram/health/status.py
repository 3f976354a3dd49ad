"""A store at a glance, and what to do next. Its problems are the very ones that `verify` fails."""

from __future__ import annotations

import os
from collections.abc import Iterator

from engram.admin.upstream_age import ages_of_copies, upstream_warnings
from engram.agent_shell import in_agent_shell
from engram.approval import scratch
from engram.approval.pending import has_candidate_files
from engram.formats.layout import SHARED_CANDIDATES
from engram.git.branch import approvals_elsewhere, problems_of_place, recorded_tip, unpushed_approvals
from engram.git.location import shown_path
from engram.health.common_results import Health, Status, Todo, TodoKind
from engram.health.export import outdated_exports
from engram.hosts.health import HostState, host_states
from engram.index.database import Index, OpenStore
from engram.index.queries import ACTIVE, BAD, RETIRED
from engram.recall.conflicts import open_conflicts
from engram.recall.rehearsal import crowding, hook_view
from engram.recall.staleness import Staleness
from engram.recall.usage import Counts
from engram.recall.verify import check_cached, recheck_cached_files
from engram.recall.view import Stores, View, held_back, index_of_copy
from engram.text import count
from engram.trust.problems import FileStatus, Problem


def status(stores: Stores) -> Status:
    """Returns what is remembered, withheld and waiting."""

    def read(view: View) -> Status:
        problems = _problems(stores, view)
        waiting, unreadable = _waiting(stores, view)
        last = view.open_stores[-1].store
        conflicts = len(open_conflicts(view))
        project = stores.workspace.project if stores.workspace else stores.folder
        hosts = host_states(project, stores.folder)
        return Status(
            store=shown_path(view.open_stores[0].store.path),
            store_id=view.project_ids[0],
            personal_store=last.path if last.personal else None,
            memories={kind: view.count(ACTIVE.of_type(kind)) for kind in ("rule", "skill", "knowledge")},
            archived=view.count(RETIRED),
            withheld=view.count(BAD),
            waiting=waiting,
            conflicts=conflicts,
            autosave=_autosaves(view),
            warnings=[*view.warnings(), *unreadable],
            problems=problems,
            todo=[*_in_hosts(hosts), *list_todos(view, waiting, conflicts, unreadable)],
            upstreams=ages_of_copies(view.open_stores[0].store, view.policy),
            hosts=hosts,
            usage=Counts(project).summary,
            scratch=scratch.is_scratch(view.open_stores[0].store),
            signed_by_agent="" if in_agent_shell() else scratch.take_scratch_notice(view.open_stores[0].store),
        )

    return stores.read(read)


def health(stores: Stores, *, actor: str | None = None) -> Health:
    """Hashes every file, and counts only those that the actor may read.

    An actor learns nothing of a memory that it may not read, not even that one is broken.
    """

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
        return recheck_cached_files(index_of_copy(view.workspace, name))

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


# What is worth a person's time in a store that may well verify, each with the one thing to do.

_REVIEW = "Run `engram review`."
_UNFIT_NAMED = 3


def list_todos(view: View, waiting: int, conflicts: int, unreadable: list[str]) -> Iterator[Todo]:
    """Yields them, the most pressing first."""
    if notice := held_back(view.open_stores[0].store):
        yield Todo(TodoKind.HELD_BACK, notice, "")
    if waiting:
        yield Todo(TodoKind.WAITING, f"{count(waiting, 'candidate waits', 'candidates wait')}.", _REVIEW)
    for message in unreadable:
        # The message has its own next step.
        yield Todo(TodoKind.UNREADABLE, message, "")
    for warning in upstream_warnings(view):
        yield Todo(TodoKind.UPSTREAM, warning, "")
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


def _in_hosts(hosts: list[HostState]) -> Iterator[Todo]:
    for host in hosts:
        for obstacle in host.obstacles:
            if obstacle.severity != "note":
                yield Todo(TodoKind.LINK, obstacle.detail, obstacle.remedy)


def _crowded(view: View) -> Iterator[Todo]:
    reader = hook_view(view)
    unfit = crowding(reader, unloaded=_not_loaded_by_a_host(reader)).left_out
    if unfit:
        rules = count(len(unfit), "standing rule does", "standing rules do")
        detail = f"{rules} not fit at the start of a chat, such as {', '.join(unfit[:_UNFIT_NAMED])}."
        remedy = "With `engram edit ID`, set `load: always` on what matters most, or `load: matched` on the rest."
        yield Todo(TodoKind.CROWDED, detail, remedy)


def _not_loaded_by_a_host(view: View) -> list[str]:
    """Returns the standing rules that follow a guidance file which some linked host does not load by itself."""
    followers = list(view.entries(ACTIVE.standing().with_field("follows"))) if view.workspace else []
    if not followers:
        return []
    from engram.hosts.health import host_states
    from engram.hosts.own_guidance import OwnGuidance

    project = view.open_stores[0].store.project
    hosts = [OwnGuidance(state.host, project, project) for state in host_states(project, project)]
    unloaded = []
    for entry in followers:
        if not all(host.holds(entry.body.text) or host.has_passage_of(entry.fields) for host in hosts):
            unloaded.append(entry.id)
    return unloaded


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
    # `git status` says this of a store beside the code, and a branch that was never shared may be meant to stay here.
    tip = recorded_tip(store) if store.on_branch else None
    if tip and tip.commits[1] not in (None, tip.commits[0]) and (unpushed := unpushed_approvals(store)):
        yield Todo(TodoKind.UNPUSHED, unpushed, "")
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
