"""Where a file or folder of the project has gone, by git's renames."""

from __future__ import annotations

import os
from collections import Counter

from engram.formats.memory_keys import is_project_path
from engram.git.location import Store
from engram.git.repository import Git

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
