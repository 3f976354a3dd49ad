"""The project's files, as far as memories rest on them. No path is followed through a symlink."""

import os
import stat
from collections import deque
from functools import cached_property

from engram import limits
from engram.formats.globs import covered, fixed_folders
from engram.git.location import Store, store_at
from engram.git.tree_tree import FILE, FOLDER, OTHER, DiskTree, Tree

# Git tracks none of these, and they outlive the code that made them.
_NOT_THE_PROJECTS = frozenset((".git", ".engram", ".venv", "__pycache__", "node_modules", ".DS_Store"))


class ProjectFiles:
    """Reads any tree whose top is the project's, such as a commit's."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def kind(self, path: str) -> str | None:
        """Returns FILE, FOLDER or OTHER, or None if the project has nothing there."""
        kind: str | None = FOLDER
        reached = ""
        for name in path.split("/"):
            if kind != FOLDER or name in ("", "..") or "\\" in name or name[1:2] == ":":
                return None
            kind = self._kind_in(reached, name)
            reached = f"{reached}/{name}" if reached else name
        return kind

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        return self._tree.read(path, limit) if self.kind(path) == FILE else None

    def read_guidance(self, path: str) -> bytes | None:
        return self.read(path, limits.NOTE_BYTES)

    def is_out_of_sight(self, path: str) -> bool:
        """Says whether a missing path is only left out of this checkout."""
        return False

    def has_match(self, glob: str, most_looked_at: int | None = None) -> bool:
        """Says whether a glob covers some file. If it would have to look at more names to be sure, it says yes."""
        waiting: deque[str] = deque()
        for folder in fixed_folders(glob):
            kind = self.kind(folder) if folder else FOLDER
            if kind == FOLDER:
                waiting.append(folder)
            elif kind or self.is_out_of_sight(folder):
                return True
        looked_at = 0
        while waiting:
            folder = waiting.popleft()
            for name, kind in self._tree.entries(folder).items():
                path = f"{folder}/{name}" if folder else name
                looked_at += 1
                if most_looked_at is not None and looked_at > most_looked_at:
                    return True
                if name in _NOT_THE_PROJECTS:
                    continue
                if kind == FOLDER:
                    waiting.append(path)
                elif covered([glob], [path]):
                    return True
        return False

    def _kind_in(self, folder: str, name: str) -> str | None:
        return self._tree.entries(folder).get(name)


class CheckedOutFiles(ProjectFiles):
    """Reads the files on the disk."""

    def __init__(self, project: str) -> None:
        super().__init__(DiskTree(project))
        self.project = project

    @cached_property
    def checkout(self) -> Store:
        return store_at(self.project)

    def read_guidance(self, path: str) -> bytes | None:
        """Follows a symlink that stays in the project, since many make CLAUDE.md a link to AGENTS.md."""
        if self.kind(path) == OTHER:
            path = os.path.relpath(os.path.realpath(os.path.join(self.project, path)), self.project).replace(
                os.sep, "/"
            )
        return super().read_guidance(path)

    def is_out_of_sight(self, path: str) -> bool:
        git_dir = self.checkout.git_dir
        if not git_dir or not os.path.exists(os.path.join(git_dir, "info", "sparse-checkout")):
            return False
        from engram.git.repository import Git

        listed = Git(self.project).attempt("ls-files", "-t", "--sparse", "--", f":(literal){path}")
        return listed.stdout.startswith(b"S ")

    def _kind_in(self, folder: str, name: str) -> str | None:
        try:
            mode = os.lstat(os.path.join(self.project, folder, name)).st_mode
        except (OSError, ValueError):
            return None
        if stat.S_ISDIR(mode):
            return FOLDER
        return FILE if stat.S_ISREG(mode) else OTHER
