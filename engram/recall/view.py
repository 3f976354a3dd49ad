"""Opening the workspace store, the personal store and upstream copies, and reading them together as one actor may.

This file decides which stores a reader sees, under which root an upstream's copy is opened, and who the gate is told
the reader is. It relies on `OpenStore.admitted` for every memory that it returns. `select`, `count` and the filters
speak only for the index, whose rows hold no memory's text.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from engram import limits
from engram.errors import Refused
from engram.formats.layout import POLICY_PATH
from engram.formats.policy import VISIBILITIES, Source
from engram.gates.paths import collision_key
from engram.git.location import Store, exists, find_workspace, follow_rename, personal_store, shown_path
from engram.git.tree import DiskTree, Tree
from engram.index.database import Index, IndexFault, OpenStore, VerifiedMemory, cached_index, discard_index, rival_store
from engram.index.queries import ACTIVE, ALL, BAD, VERIFIED, WITHHELD, Filter, MemoryRow, Order
from engram.text import is_hex, one_line
from engram.trust import access, upstreams
from engram.trust.authority import Untrusted
from engram.trust.serving import Reader, Use

if TYPE_CHECKING:
    from engram.trust.problems import Problem


# Opening the copies of a project's upstreams, each under the root that the project's policy signs.


class Copies:
    """The copies that open, and a problem for each of the rest. The project's own memory is served all the same."""

    def __init__(self, workspace: OpenStore | None) -> None:
        self.opened: list[OpenStore] = []
        self.problems: list[Problem] = []
        if workspace:
            for name in workspace.index.authority.policy.upstreams:
                self._open(workspace, name)

    def _open(self, workspace: OpenStore, name: str) -> None:
        from engram.index.database import CopyTree

        place = place_of_copy(workspace.store, name)
        exists = CopyTree(workspace.index.tree, name).exists
        if exists:
            with suppress(Untrusted):
                self.opened.append(OpenStore(place, index_of_copy(workspace, name), name))
                return
        from engram.trust.problems import FileStatus, Problem, Remedy

        status = FileStatus.INVALID if exists else FileStatus.MISSING
        cause = "it does not verify under the root that the policy names" if exists else "this upstream's copy is gone"
        self.problems.append(Problem(shown_path(place.path), status, cause, Remedy.UPDATE_UPSTREAM))


def index_of_copy(workspace: OpenStore, name: str) -> Index:
    """Returns a copy's index, which is cached unless the copy is read from a commit."""
    from engram.index.database import CopyTree

    tree = CopyTree(workspace.index.tree, name)
    pin = upstreams.pin_of(workspace.index.authority.policy.upstreams[name])
    if isinstance(workspace.index.tree, DiskTree):
        return cached_index(place_of_copy(workspace.store, name), tree, pin)
    return Index(tree, pin).update()


def place_of_copy(store: Store, name: str) -> Store:
    """Returns a copy as a store with no repository, which nothing can write to."""
    return Store(store.file(upstreams.folder_of(name)), None, None, None)


# One actor's view of the stores.

_NAMED_BAD_FILES = 10
_NO_SOURCE = Source(0, "", "private")


def existing_stores(workspace: Store | None) -> list[Store]:
    """Returns the stores in the order in which they are locked."""
    stores = [workspace] if workspace and not workspace.personal else []
    return [*stores, personal_store()] if exists(personal_store()) else stores


def held_back(workspace: Store | None) -> str:
    """Says why the tip of the memory branch that git has fetched is not served. It is empty if nothing is held back."""
    if not workspace or not workspace.on_branch:
        return ""
    from engram.git.branch import recorded_tip

    tip = recorded_tip(workspace)
    return tip.notice if tip else ""


class View:
    """The open stores as one actor may see them on one day. The project's store comes first, and its policy rules."""

    def __init__(self, open_stores: Sequence[OpenStore], actor: str | None = None, today: str = "") -> None:
        self.open_stores = open_stores
        # With no actor, the reader is the person at the keyboard, who can open the files anyway.
        self.actor = actor
        self.today = today or date.today().isoformat()
        self.workspace = None if open_stores[0].store.personal else open_stores[0]
        authority = open_stores[0].index.authority
        self.policy = authority.policy
        self.project_ids = [authority.root, *authority.former_roots]
        self._visible: dict[OpenStore, Filter] = {}
        # Set when this is the store as it was at a commit.
        self.past_tree: Tree | None = None
        # What every read should say, beyond what is wrong with the stores that are open.
        self.notices: list[str] = []
        # Where the reader is, which tells the project even if that has no store.
        self.folder = os.curdir

    @cached_property
    def copies(self) -> Copies:
        """Opens the copies of the project's upstreams. They are only ever read."""
        return Copies(self.workspace)

    @cached_property
    def served_stores(self) -> list[OpenStore]:
        """Lists the open stores, and then the upstream copies."""
        return [*self.open_stores, *self.copies.opened]

    @classmethod
    def open(cls, workspace: Store | None, actor: str | None = None) -> "View":
        """Opens the project's store, if there is one, and the personal store.

        Raises:
            Untrusted: One of them has no policy that can be put in force.
        """
        return cls([OpenStore.open(store) for store in existing_stores(workspace)], actor)

    def seen_by(self, actor: str | None) -> "View":
        """Returns a view of the same stores for another actor."""
        seen = View(self.open_stores, actor, self.today)
        seen.past_tree, seen.notices, seen.folder = self.past_tree, self.notices, self.folder
        return seen

    def opened(self, store: Store) -> OpenStore | None:
        """Returns a store or a copy as it is open in this view, or None."""
        for opened in self.open_stores:
            if opened.store == store:
                return opened
        return next((opened for opened in self.copies.opened if opened.store == store), None)

    def source(self, name: str) -> Source:
        """Returns a source from the first policy that has it. An unknown one is private."""
        policies = (opened.index.authority.policy for opened in self.open_stores)
        return next((p.sources[name] for p in policies if name in p.sources), _NO_SOURCE)

    def source_of(self, entry: VerifiedMemory) -> Source:
        """Returns a memory's source, which for upstream memory is one of the upstream's own policy."""
        opened = self.opened(entry.store) if entry.upstream else None
        return (
            opened.index.authority.policy.sources.get(entry.source, _NO_SOURCE) if opened else self.source(entry.source)
        )

    def may_read(self, store: Store, source: str, visibility: str) -> bool:
        """Says whether this actor may read memory of that store, source and visibility."""
        opened = self.opened(store)
        if opened and opened.upstream:
            return upstreams.may_read(self.policy, self.actor, visibility)
        holder = opened.index.authority.policy if opened else self.policy
        return access.may_read_from(self.policy, holder, self.actor, source, visibility, personal=store.personal)

    @property
    def reader(self) -> Reader:
        """Returns who asks, as the gate wants it."""
        return Reader(self.actor, self.policy, self.project_ids, self.today)

    def admitted(self, opened: OpenStore, rows: Sequence[MemoryRow], use: Use = Use.SHOW) -> list[VerifiedMemory]:
        """Returns the memories of those rows that pass the gate for this reader."""
        return [entry for entry in opened.admitted(rows, self.reader, use) if entry]

    def visible(self, opened: OpenStore) -> Filter:
        """Narrows a query to what the gate is likely to let this reader have. It decides nothing."""
        if opened not in self._visible:
            self._visible[opened] = self._filter_for(opened)
        return self._visible[opened]

    def _filter_for(self, opened: OpenStore) -> Filter:
        if opened.upstream:
            readable = [name for name in VISIBILITIES if upstreams.may_read(self.policy, self.actor, name)]
            excepted = self.policy.upstreams[opened.upstream].excepted
            return ALL.with_visibility(readable).reviewed().without_ids(excepted)
        found = ALL.for_projects(self.project_ids) if opened.store.personal else ALL
        if self.actor is None or (not opened.store.personal and access.reads_everything(self.policy, self.actor)):
            return found
        pairs = []
        for source in {*self.policy.sources, *opened.index.authority.policy.sources}:
            for visibility in VISIBILITIES:
                if self.may_read(opened.store, source, visibility):
                    pairs.append((source, visibility))
        return found.readable_as(pairs)

    def servable(self, opened: OpenStore) -> Filter:
        """Narrows `visible` to what is active and in date."""
        return self.visible(opened).within(ACTIVE).in_date(self.today)

    def select(
        self, wanted: Filter, order: Order = Order.ANY, limit: int = -1
    ) -> Iterator[tuple[OpenStore, MemoryRow]]:
        """Yields what the index says, which is not checked against the files. The order and limit are per store."""
        for opened in self.open_stores:
            for row in opened.memories.rows(self.visible(opened).within(wanted), order, limit):
                yield opened, row

    def count(self, wanted: Filter) -> int:
        """Counts the rows that `select` would yield."""
        return sum(opened.memories.count(self.visible(opened).within(wanted)) for opened in self.open_stores)

    def entries(self, wanted: Filter = ACTIVE) -> Iterator[VerifiedMemory]:
        """Yields the memories that a filter keeps and that pass the gate, by store and then by id."""
        for opened in self.open_stores:
            yield from self.entries_in(opened, wanted)

    def entries_in(self, opened: OpenStore, wanted: Filter, use: Use = Use.SHOW) -> list[VerifiedMemory]:
        """Returns the memories of one store that a filter keeps and that pass the gate for this use, by id."""
        wanted = self.visible(opened).within(VERIFIED).within(wanted)
        rows = opened.memories.rows(wanted, Order.ID)
        entries = self.admitted(opened, rows, use)
        if len(entries) < len(rows):
            # A row was wrong and has been written again. Its memory may be wanted all the same.
            return self.admitted(opened, opened.memories.rows(wanted, Order.ID), use)
        return entries

    def served(self, wanted: Filter = ACTIVE, use: Use = Use.SHOW) -> Iterator[VerifiedMemory]:
        """Yields what `entries` does, and then the same from each upstream."""
        for opened in self.served_stores:
            yield from self.entries_in(opened, wanted, use)

    def find(self, served_id: str) -> VerifiedMemory | None:
        """Returns what `get` does, or an upstream's memory by its `name:id`."""
        for opened in self.served_stores:
            for identifier in opened.own_ids([served_id]):
                for entry in self.entries_in(opened, ALL.with_id(identifier)):
                    return entry
        return None

    def require_served(self, text: str) -> VerifiedMemory:
        """Returns what `require` does, or an upstream's memory by the start of its `name:id`."""
        name, colon, start = text.strip().partition(":")
        for opened in self.copies.opened:
            if colon and opened.upstream == name:
                rows = opened.memories.rows(
                    self.visible(opened).within(VERIFIED).with_id_starting(start), Order.FOLDED_ID, 6
                )
                identifier = pick_id(text.strip(), [opened.served_id(row.id) for row in rows], "memory", "engram list")
                if entry := self.find(identifier):
                    return entry
                raise Refused(f"{identifier} is not as it was approved. See `engram verify` for the remedy.")
        return self.require(text)

    def similar(self, store: Store, text: str, limit: int) -> list[VerifiedMemory]:
        """Returns the active memories of one store that are most like a text, the nearest first."""
        opened = self.opened(store)
        if not opened:
            return []
        rows = opened.memories.similar(text, self.visible(opened).within(ACTIVE), limit)
        return self.admitted(opened, rows)

    def guarded(self) -> list[VerifiedMemory]:
        """Returns the rules whose guards act for this reader."""
        return list(self.served(ACTIVE.guarded().in_date(self.today), Use.ENFORCE))

    def watched_paths(self) -> list[str]:
        """Returns the folders and files of which one changes when what is approved does."""
        paths = [opened.store.file(path) for opened in self.served_stores for path in opened.index.watched_paths()]
        # A copy that would not open has no index to say what to watch.
        for name in self.policy.upstreams:
            folder = upstreams.folder_of(name)
            paths += [self.open_stores[0].store.file(path) for path in (folder, f"{folder}/traces/receipts")]
        if self.workspace and self.workspace.store.on_branch:
            from engram.git.branch import files_of_tip

            paths += files_of_tip(self.workspace.store)
        return paths

    def get(self, identifier: str) -> VerifiedMemory | None:
        """Returns the memory with exactly this id, active or not, or None unless it passes the gate."""
        return next(self.entries(ALL.with_id(identifier)), None)

    def resolve(self, text: str) -> str:
        """Returns the id that a whole id, a file name, a unique prefix or a `short_id` means.

        Raises:
            Refused: It means no memory, or several, or an upstream's.
        """
        name, colon, _ = text.strip().partition(":")
        if colon and name in self.policy.upstreams:
            url = self.policy.upstreams[name].url
            raise Refused(f"{text.strip()} is an upstream's, and is only read here. Propose the change at {url}.")
        wanted = collision_key(text.strip().replace("\\", "/").rpartition("/")[2].removesuffix(".md"))
        rows = self.select(ALL.with_id_starting(wanted), Order.FOLDED_ID, limit=6)
        matches = [row.id for _, row in rows] if wanted else []
        if not matches:
            matches = [row.id for _, row in self.select(ALL.with_id_near(wanted))]
            ending_so = sorted({name for name in matches if short_id(name) == wanted})
            if len(ending_so) > 1:
                raise Refused(f"`{wanted}` could mean {', '.join(ending_so[:5])}. Give the whole id.")
            if ending_so:
                return ending_so[0]
        return pick_id(wanted or text, matches, "memory", "engram list")

    def require(self, text: str) -> VerifiedMemory:
        """Returns the memory that `resolve` takes this text to mean.

        Raises:
            Refused: `resolve` refuses the text, or the memory does not pass the gate.
        """
        identifier = self.resolve(text)
        if entry := self.get(identifier):
            return entry
        for opened, row in self.select(ALL.with_id_like(identifier)):
            raise Refused(f"{describe_bad_file(opened, row)}. See `engram verify` for the remedy.")
        raise Refused(f"{identifier} has just been removed. See `engram list`.")

    def holders_of(self, key: str) -> list[VerifiedMemory]:
        """Returns the active memories that have this `key`."""
        return list(self.entries(ACTIVE.with_key(key)))

    def dependents(self, identifier: str) -> list[str]:
        """Returns the ids of the active memories that, by the index, depend on this one."""
        return sorted(row.id for _, row in self.select(ACTIVE.depending_on(identifier)))

    def readable_fields(self, entry: VerifiedMemory) -> dict[str, Any]:
        """Returns the frontmatter, without the ids of memories that this reader may not know of."""
        fields: dict[str, Any] = dict(entry.fields)
        if self.actor is not None:
            for key in {"depends_on", "supersedes"} & fields.keys():
                fields[key] = [other for other in fields[key] if self.knows(other)]
            if "superseded_by" in fields and not self.knows(fields["superseded_by"]):
                del fields["superseded_by"]
        return fields

    def knows(self, identifier: str) -> bool:
        """Says whether the index has a memory with this id that the actor may see."""
        for opened in self.served_stores:
            for own_id in opened.own_ids([identifier]):
                if opened.memories.count(self.visible(opened).with_id_like(own_id)):
                    return True
        return False

    def count_withheld(self) -> int:
        """Counts the memories that would be served if they verified."""
        return sum(opened.memories.count_bad(self.visible(opened).within(WITHHELD)) for opened in self.served_stores)

    def problems(self) -> "list[Problem]":
        """Lists what is wrong with the stores' policies, receipts and copies, by paths that can be opened from here."""
        found = list(self.copies.problems)
        for opened in self.served_stores:
            if not opened.index.is_known_healthy():
                found += _problems_of(opened)
        return found

    def warnings(self) -> list[str]:
        """Says what every read should warn of. Each is one line, whatever a file is called."""
        warnings = [*self.notices, *(one_line(problem.sentence()) for problem in self.problems())]
        if self.actor is not None and self.actor not in self.policy.actors:
            unknown = f"`{self.actor}` is not an actor in the policy, so it reads nothing. See `engram policy show`."
            return [one_line(unknown), *warnings]
        named = []
        for opened in self.served_stores:
            for row in opened.memories.rows(self.visible(opened).within(BAD), Order.PATH, _NAMED_BAD_FILES + 1):
                named.append(describe_bad_file(opened, row))
        if len(named) > _NAMED_BAD_FILES:
            named[_NAMED_BAD_FILES:] = ["more files are withheld: see `engram verify`"]
        return warnings + named


def _problems_of(opened: OpenStore) -> "list[Problem]":
    from dataclasses import replace

    from engram.index.health import standing_problems
    from engram.trust.problems import Remedy

    found = []
    for problem in standing_problems(opened.index):
        remedy = Remedy.UPDATE_UPSTREAM if opened.upstream else problem.remedy
        if problem.path == POLICY_PATH and opened.files.keys_in_doubt:
            detail = "it lacks a key that the damaged receipt may have removed, so what that key signed is withheld"
            problem = replace(problem, detail=detail)
        found.append(replace(problem, path=shown_path(opened.store.file(problem.path)), remedy=remedy))
    if not found:
        opened.index.mark_healthy()
    return found


def describe_bad_file(opened: OpenStore, row: MemoryRow) -> str:
    """Says in one line why a file is not served."""
    return one_line(f"{shown_path(opened.store.file(row.path))} is {row.status}: {row.detail}".rstrip("."))


def short_id(identifier: str) -> str:
    """Returns the hash that ends an id of Engram's making, whose words only repeat the text. Other ids stay whole."""
    words, _, ending = identifier.rpartition("-")
    return ending if words and len(ending) == 6 and is_hex(ending) and ":" not in words else identifier


def pick_id(text: str, identifiers: Sequence[str], kind: str, listing: str) -> str:
    """Returns the one id that equals the text or starts with it. `kind` and `listing` are for the message.

    Raises:
        Refused: None does, or several do.
    """
    wanted = collision_key(text)
    exact = [name for name in identifiers if collision_key(name) == wanted]
    matches = sorted(set(exact or (name for name in identifiers if collision_key(name).startswith(wanted))))
    if wanted and len(matches) == 1:
        return matches[0]
    if wanted and matches:
        raise Refused(f"`{text}` could mean {', '.join(matches[:5])}. Give more of the id.")
    from difflib import get_close_matches

    # What was typed may be only the start of an id.
    starts = {name[: len(wanted) + 1]: name for name in identifiers[:5000]}
    close = get_close_matches(wanted[: limits.ID_BYTES], starts, n=1, cutoff=0.7)
    advice = f"Did you mean {starts[close[0]]}?" if close else f"See `{listing}`."
    raise Refused(f"There is no {kind} `{text}`. {advice}")


# The stores that a folder leads to, and the way to read them.

T = TypeVar("T")


class Stores:
    """Keeps nothing that it has read, so a long-running program sees each change at once."""

    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        store: str | os.PathLike[str] | None = None,
        update_branch: bool = True,
    ) -> None:
        self.folder = os.path.abspath(path)
        named = store or os.environ.get("ENGRAM_STORE")
        self.on_disk = find_workspace(self.folder, os.fspath(named) if named else None)
        self.updates_branch = update_branch
        if self.on_disk:
            follow_rename(self.on_disk)

    @cached_property
    def workspace(self) -> Store | None:
        """Returns the project's store. In a new clone, the memory branch is checked out when it is first needed."""
        if self.on_disk or not self.updates_branch:
            return self.on_disk
        from engram.git.branch import check_out_trusted_branch

        return check_out_trusted_branch(self.folder)

    @cached_property
    def absence(self) -> str | None:
        """Says why the project's store is not here, if it has one, and which command brings it."""
        if self.workspace:
            return None
        from engram.git.branch import explain_absence

        return explain_absence(self.folder)

    def existing(self) -> list[Store]:
        """Returns the workspace store and then the personal one, and refuses if there is neither."""
        stores = existing_stores(self.workspace)
        if not stores:
            nothing = f"There is no Engram store at or above {self.folder}. Run `engram init`, or use --store."
            raise Refused(self.absence or nothing)
        return stores

    def view(self, actor: str | None = None) -> View:
        """Opens the stores as this actor may see them. With no actor, the reader is the person at the keyboard.

        Raises:
            Refused: There is no store.
            Untrusted: A store has no policy that can be put in force.
        """
        self.existing()
        view = View.open(self.workspace, actor)
        view.folder = self.folder
        if self.absence:
            view.notices.append(self.absence)
        if notice := held_back(self.workspace):
            view.notices.append(notice)
        rival = rival_store(self.workspace) if self.workspace else None
        if rival:
            view.notices.append(one_line(rival.sentence()))
        return view

    def read(self, read: Callable[[View], T], actor: str | None = None) -> T:
        """Calls `read` with a view, and once more with a new index if the old one proves damaged."""
        return self.retry_with_new_index(lambda: read(self.view(actor)))

    def read_at(self, revision: str | None, read: Callable[[View], T], actor: str | None = None) -> T:
        """Calls `read` with a view of the store as it was at a commit or, given none, as it is now."""
        if revision is None:
            return self.read(read, actor)
        from engram.recall.past import view_at

        with view_at(self.existing()[0], revision, actor) as view:
            return read(view)

    def retry_with_new_index(self, work: Callable[[], T]) -> T:
        """Does the work again if the index is damaged, which can show at any query. It is only a cache."""
        try:
            return work()
        except IndexFault:
            self.discard_indexes()
            return work()

    def discard_indexes(self) -> None:
        """Deletes the indexes of the stores and their upstream copies."""
        for store in self.existing():
            discard_index(store)
            for name in DiskTree(store.path).entries(upstreams.FOLDER):
                discard_index(place_of_copy(store, name))
