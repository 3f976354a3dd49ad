"""What a reader of the repository would get: the store's files, now and in every reachable commit."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from engram import limits
from engram.errors import EngramError
from engram.git.location import Store
from engram.git.objects import Objects, read_objects
from engram.git.repository import Git
from engram.git.tree_tree import DiskTree

# History is read in pages, so that memory does not grow with its size.
_PAGE_COMMITS = 500
# A push sends the real objects, whatever `git replace` shows in their place.
_REAL_OBJECTS = {"GIT_NO_REPLACE_OBJECTS": "1"}
_ABSENT_OR_SUBMODULE = ("000000", "160000")


class File(NamedTuple):
    # Relative to the store.
    path: str
    # None if it cannot be read, or is past the limit.
    data: bytes | None
    # The commit that brought it. None for the working tree.
    commit: str | None = None


class Commit(NamedTuple):
    id: str
    identities: set[tuple[str, str]]
    message: str


def working_files(store: Store) -> Iterator[File]:
    """Yields all that git tracks or would add."""
    if store.worktree:
        paths = {path.removeprefix(store.prefix) for path in Git.of(store).files(store.prefix or ".", untracked=True)}
    else:
        walked = (os.path.join(folder, name) for folder, _, names in os.walk(store.path) for name in names)
        paths = {os.path.relpath(path, store.path).replace(os.sep, "/") for path in walked}
    tree = DiskTree(store.path)
    for path in sorted(paths):
        if os.path.islink(store.file(path)):
            yield File(path, os.fsencode(os.readlink(store.file(path))))
        elif os.path.isfile(store.file(path)):
            data = tree.read(path)
            yield File(path, data if data is not None and len(data) <= limits.BATCH_FILE_BYTES else None)


class CommitHistory:
    def __init__(self, store: Store) -> None:
        self._git = Git.of(store)
        self._prefix = store.prefix
        self._paths = [f":(literal){store.prefix}"] if store.prefix else []

    @property
    def is_shallow(self) -> bool:
        return self._git.run("rev-parse", "--is-shallow-repository") == "true"

    def commits(self) -> Iterator[Commit]:
        """Yields every commit, since a repository is made public as a whole."""
        for page in self._pages():
            layout = "--format=%H%x00%an%x00%ae%x00%cn%x00%ce%x00%B"
            log = self._ask(
                page, "log", "--stdin", "--no-walk", "--no-show-signature", "--encoding=UTF-8", "-z", layout
            )
            fields = iter(log.decode(errors="replace").split("\0")[:-1])
            for name, author, author_email, committer, email, message in zip(*[fields] * 6, strict=True):
                yield Commit(name, {(author, author_email), (committer, email)}, message)

    def files(self) -> Iterator[File]:
        """Yields each version of each of the store's files once, oldest first."""
        seen: set[tuple[str, str]] = set()
        with read_objects(self._git, _REAL_OBJECTS) as objects:
            for page in self._pages():
                for blob, file in self._changes(page):
                    if (blob, file.path) not in seen:
                        seen.add((blob, file.path))
                        yield file._replace(data=_content(objects, blob))

    def _pages(self) -> Iterator[list[str]]:
        commits = self._ask([], "rev-list", "--all", "--topo-order", "--reverse").decode().split()
        for start in range(0, len(commits), _PAGE_COMMITS):
            yield commits[start : start + _PAGE_COMMITS]

    def _changes(self, commits: list[str]) -> Iterator[tuple[str, File]]:
        # With -c a merge lists what none of its parents had.
        options = ("--stdin", "-r", "-c", "--raw", "--root", "--no-renames", "-z")
        fields = map(os.fsdecode, self._ask(commits, "diff-tree", *options, "--", *self._paths).split(b"\0"))
        commit = ""
        for field in fields:
            if not field.startswith(":"):
                commit = field
                continue
            # Modes and then objects, each for the parents and then the result.
            columns, path = field.split(), next(fields)
            if columns[field.count(":")] not in _ABSENT_OR_SUBMODULE:
                yield columns[-2], File(path.removeprefix(self._prefix), None, commit)

    def _ask(self, lines: list[str], *arguments: str) -> bytes:
        question = "".join(f"{line}\n" for line in lines).encode()
        result = self._git.attempt(*arguments, data=question, environment=_REAL_OBJECTS)
        if result.returncode:
            raise EngramError(f"`git {arguments[0]}` cannot read the history in {self._git.folder}. Run `git fsck`.")
        return result.stdout


def _content(objects: Objects, blob: str) -> bytes | None:
    """Returns None for a file that is past the limit, or that this clone lacks."""
    try:
        return objects.blob(blob) if objects.size(blob) <= limits.BATCH_FILE_BYTES else None
    except EngramError:
        return None
