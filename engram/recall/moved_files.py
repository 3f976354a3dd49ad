"""What git's history says of the project's files: which were deleted, and where the others went."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from engram import home
from engram.errors import EngramError
from engram.formats.globs import covered, fixed_folders
from engram.formats.layout import receipt_path
from engram.formats.memory_keys import is_project_path
from engram.git.location import Store
from engram.git.repository import Git
from engram.index.database import OpenStore, VerifiedMemory
from engram.recall.project_files import CheckedOutFiles
from engram.text import content_hash, path_key, write_atomically

# Whether a glob that covers no file did cover some since a memory was approved. Only git's history knows.
#
# A rule may be about files that are yet to be made, so covering nothing is no fault in itself. Git's answer is kept in
# the cache until HEAD moves, so that hooks need not start git.

_NEVER, _IN_HEAD = "never", "in HEAD"
_TO_THE_SECOND = "%Y-%m-%dT%H:%M:%S"
# Hooks never use the network, which a partial clone would do unasked.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1"}


class LostScopes:
    def __init__(self, files: CheckedOutFiles, open_stores: Sequence[OpenStore]) -> None:
        self._files = files
        self._open_stores = open_stores
        self._head = _head_stamp(files.checkout.git_dir or "")
        # For each glob, when it last covered a file and the commit that ended that, looking back to `_since`.
        self._last: dict[str, str] = {}
        self._since = ""
        self._recall()

    def once_matched(self, glob: str, entry: VerifiedMemory) -> bool:
        if not self._files.checkout.git_dir:
            return False
        approved = entry.approved[:19]
        if glob not in self._last or approved < self._since:
            self._ask_git(glob, approved)
        last = self._last[glob]
        if last in (_NEVER, _IN_HEAD):
            return last == _IN_HEAD
        removed, _, commit = last.partition(" ")
        if removed != approved or entry.store.worktree != self._files.checkout.worktree:
            return removed >= approved
        # Within one second, only the order of the commits tells.
        receipt = entry.store.prefix + receipt_path(entry.receipt)
        return bool(self._git("rev-parse", "-q", "--verify", f"{commit}^:{receipt}"))

    def _recall(self) -> None:
        with suppress(OSError, ValueError), open(self._cache, "rb") as file:
            checksum, _, recorded = file.read().decode().partition("\n")
            if checksum == content_hash(self._head + recorded):
                self._since, self._last = json.loads(recorded)

    @property
    def _cache(self) -> str:
        return home.cache_path(f"{path_key(self._files.project)}-scopes")

    def _ask_git(self, asked: str, approved: str) -> None:
        """Asks at once about every other glob whose folder is gone, since those will be asked about next."""
        every: set[str] = set()
        since = approved
        for opened in self._open_stores:
            every.update(glob for scope in opened.memories.scopes() for glob in json.loads(scope))
            since = min(since, (opened.memories.first_scoped_approval() or since)[:19])
        globs = {asked, *self._last}
        for glob in every:
            if not glob.startswith("!") and all(
                folder and not self._files.kind(folder) for folder in fixed_folders(glob)
            ):
                globs.add(glob)
        tops = {folder.partition("/")[0] for glob in globs for folder in fixed_folders(glob)}
        within = [] if "" in tops else [f":(literal){top}" for top in sorted(tops - {".."})]

        last = dict.fromkeys(globs, _NEVER)
        _note(last, self._git("ls-tree", "-r", "-z", "--name-only", "HEAD", "--", *within).split("\0"), _IN_HEAD)
        # Along first parents, a branch's removals date from its merge.
        removals = ("--first-parent", "-m", "--no-renames", "--diff-filter=D", "--relative", "--name-only", "-z")
        shape = ("--no-show-signature", "--format=%x01%ct %H", f"--since={since}Z")
        for commit in self._git("log", *removals, *shape, "HEAD", "--", *within).split("\x01")[1:]:
            heading, *paths = commit.split("\0")
            seconds, _, name = heading.partition(" ")
            if seconds.isdecimal():
                removed = time.strftime(_TO_THE_SECOND, time.gmtime(int(seconds)))
                _note(last, [path.removeprefix("\n") for path in paths], f"{removed} {name}")

        self._since, self._last = since, last
        recorded = json.dumps([since, last])
        with suppress(OSError):
            write_atomically(self._cache, f"{content_hash(self._head + recorded)}\n{recorded}".encode())

    def _git(self, *arguments: str) -> str:
        """Returns nothing if git fails, since a memory is better served unmarked than not at all."""
        try:
            return Git(self._files.project).run(*arguments, environment=_OFFLINE)
        except EngramError:
            return ""


def _note(last: dict[str, str], paths: Iterable[str], when: str) -> None:
    files = [path for path in paths if path]
    for glob in last:
        if last[glob] == _NEVER:
            folders = tuple(fixed_folders(glob))
            if covered([glob], [path for path in files if path.startswith(folders)]):
                last[glob] = when


def _head_stamp(git_dir: str) -> str:
    """Changes whenever HEAD moves. Without a reflog, git's index stands in for it."""
    for name in (os.path.join("logs", "HEAD"), "index"):
        with suppress(OSError):
            status = os.stat(os.path.join(git_dir, name))
            return f"{status.st_mtime_ns}:{status.st_size}"
    return ""


# Where a file or folder of the project has gone, by git's renames.

_MOST_MOVES = 10
_RENAMES = ("--find-renames", "--diff-filter=R", "--name-status", "--relative", "--no-ext-diff", "-z")


class Renames:
    """Asks git once about each path. Paths are from the project's top."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._names: dict[str, str | None] = {}
        self._moves: dict[tuple[str, ...], list[tuple[str, str]]] = {}

    def new_name(self, path: str) -> str | None:
        """Returns today's name of a path that is gone, or None if it was deleted or is still there."""
        if path not in self._names:
            can_be_tracked = self._store.project_worktree and is_project_path(path)
            self._names[path] = self._follow(path) if can_be_tracked else None
        return self._names[path]

    def _follow(self, start: str) -> str | None:
        path = start
        for _ in range(_MOST_MOVES):
            if self._is_there(path):
                return None if path == start else path
            moved = _destination(path, self._moves_in("HEAD")) or self._last_committed_move(path)
            if not moved:
                return None
            path = moved
        return None

    def _is_there(self, path: str) -> bool:
        """Says whether a path holds a file. Ignored files, such as caches, keep a moved folder on the disk."""
        file = os.path.join(self._store.project, path)
        if not os.path.isdir(file):
            return os.path.lexists(file)
        return bool(self._git("ls-files", "--cached", "--others", "--exclude-standard", "--", f":(literal){path}"))

    def _last_committed_move(self, path: str) -> str | None:
        search = ("log", "-1", "--no-show-signature", "--no-renames", "--diff-filter=D", "--format=%H")
        commit = self._git(*search, "--", f":(literal){path}").strip()
        return _destination(path, self._moves_in(f"{commit}^", commit)) if commit else None

    def _moves_in(self, *revisions: str) -> list[tuple[str, str]]:
        """Lists the renames between two commits or, given one, between it and the checkout."""
        if revisions not in self._moves:
            # Each rename is three fields: its score, the old path and the new one.
            fields = self._git("diff", *_RENAMES, *revisions, "--").split("\0")
            self._moves[revisions] = list(zip(fields[1::3], fields[2::3], strict=False))
        return self._moves[revisions]

    def _git(self, *arguments: str) -> str:
        # A shallow clone may lack the commit, and then there is simply nothing to offer.
        return os.fsdecode(Git(self._store.project).attempt(*arguments).stdout)


def _destination(path: str, moves: list[tuple[str, str]]) -> str | None:
    """Returns where a file went, or the folder to which most of a folder's files did."""
    folders: Counter[str] = Counter()
    for old, new in moves:
        if old == path:
            return new
        inside = old.removeprefix(path)
        if old.startswith(f"{path}/") and new.endswith(inside):
            folders[new.removesuffix(inside)] += 1
    return folders.most_common(1)[0][0] if folders else None
