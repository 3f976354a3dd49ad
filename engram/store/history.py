"""A store as it was in earlier commits."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable

from dulwich.objects import Blob, Commit, ObjectID, Tree
from dulwich.repo import Repo

from engram import limits
from engram.store.git import Git
from engram.store.location import Store
from engram.store.tree import FILE, FOLDER, OTHER, UNSETTLED
from engram.text import content_hash, normalise


class CommitTree:
    """The store's files in one commit."""

    def __init__(self, repository: Repo, commit: str, prefix: str) -> None:
        self._objects = repository.object_store
        self._prefix = prefix
        found = repository[ObjectID(commit.encode())]
        assert isinstance(found, Commit)
        self._top = found.tree
        self._folders: dict[str, dict[str, tuple[int, ObjectID]]] = {}

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        entry = self.entry(path)
        if entry is None or not stat.S_ISREG(entry[0]):
            return None
        blob = self._objects[entry[1]]
        assert isinstance(blob, Blob)
        return blob.data[: limit + 1]

    def entries(self, folder: str) -> dict[str, str]:
        return {
            name: FILE if stat.S_ISREG(mode) else FOLDER if stat.S_ISDIR(mode) else OTHER
            for name, (mode, _) in self._folder((self._prefix + folder).rstrip("/")).items()
        }

    def stamp(self, folder: str) -> str:
        return UNSETTLED

    def entry(self, path: str) -> tuple[int, ObjectID] | None:
        """The mode and object id at a path."""
        return self._entry(self._prefix + path)

    def _entry(self, full_path: str) -> tuple[int, ObjectID] | None:
        if not full_path:
            return stat.S_IFDIR, self._top
        folder, _, name = full_path.rpartition("/")
        return self._folder(folder).get(name)

    def _folder(self, full_path: str) -> dict[str, tuple[int, ObjectID]]:
        if full_path not in self._folders:
            entry = self._entry(full_path)
            tree = self._objects[entry[1]] if entry and stat.S_ISDIR(entry[0]) else Tree()
            assert isinstance(tree, Tree)
            self._folders[full_path] = {os.fsdecode(i.path): (i.mode, i.sha) for i in tree.iteritems()}
        return self._folders[full_path]


def find_version(store: Store, identifier: str, sha256: str) -> str | None:
    """The text of a memory's version, from any commit that has it."""
    return find_in_history(store, f"memory/**/{identifier}.md", lambda data: content_hash(data) == sha256)


def find_in_history(store: Store, pattern: str, is_wanted: Callable[[bytes], bool]) -> str | None:
    git = Git.of(store)
    options = [
        "--all",
        "--reflog",
        "--full-history",
        "-m",
        "--raw",
        "--no-abbrev",
        "--no-renames",
        "--format=",
    ]
    log = git.run("log", "--no-show-signature", *options, "--", f":(glob){store.prefix}{pattern}")
    for blob in dict.fromkeys(line.split()[3] for line in log.split("\n") if line.startswith(":")):
        found = git.attempt("cat-file", "blob", blob)
        if found.returncode == 0 and is_wanted(found.stdout):
            return normalise(found.stdout).decode()
    return None
