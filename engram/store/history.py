"""A store as it was in earlier commits."""

from __future__ import annotations

import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, NamedTuple

from engram import limits
from engram.errors import EngramError
from engram.store.git import Git
from engram.store.location import Store
from engram.store.tree import FILE, FOLDER, OTHER, UNSETTLED
from engram.text import content_hash, normalise

_RAW_DIFFS = ("--no-show-signature", "--full-history", "-m", "--raw", "--no-abbrev", "--no-renames", "--format=")


class Listed(NamedTuple):
    mode: int
    object: str


class Objects:
    """Reads through git itself, which also knows partial clones and alternates."""

    def __init__(self, git: Git, requests: IO[bytes], replies: IO[bytes]) -> None:
        self.git, self._requests, self._replies = git, requests, replies

    def blob(self, name: str) -> bytes:
        self._requests.write(f"{name}\n".encode())
        self._requests.flush()
        header = self._replies.readline().split()
        if len(header) != 3:
            raise EngramError(f"The object {name} is not in {self.git.folder}. Run `git fetch`, or `git fsck`.")
        return self._replies.read(int(header[2]) + 1)[:-1]

    def listing(self, revision: str, prefix: str = "") -> dict[str, Listed]:
        """Every file of a commit or tree, by its path in the repository."""
        lines = self.git.run("ls-tree", "-r", "-z", revision, "--", f":(literal){prefix or '.'}").split("\0")
        entries = (line.partition("\t") for line in lines if line)
        return {path: Listed(int(about[:6], 8), about.rpartition(" ")[2]) for about, _, path in entries}


@contextmanager
def read_objects(git: Git) -> Iterator[Objects]:
    with git.start("cat-file", "--batch") as process:
        assert process.stdin and process.stdout
        yield Objects(git, process.stdin, process.stdout)


class CommitTree:
    """The store's files in one commit."""

    def __init__(self, objects: Objects, listing: Mapping[str, Listed], prefix: str) -> None:
        self._objects = objects
        self.files = {path[len(prefix) :]: listed for path, listed in listing.items() if path.startswith(prefix)}
        self._folders: dict[str, dict[str, str]] = defaultdict(dict)
        for path, listed in self.files.items():
            kind = FILE if stat.S_ISREG(listed.mode) else OTHER
            while path:
                path, _, name = path.rpartition("/")
                self._folders[path][name], kind = kind, FOLDER

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        listed = self.files.get(path)
        return self._objects.blob(listed.object)[: limit + 1] if listed and stat.S_ISREG(listed.mode) else None

    def entries(self, folder: str) -> dict[str, str]:
        return dict(self._folders.get(folder, {}))

    def stamp(self, folder: str) -> str:
        return UNSETTLED


def find_version(store: Store, identifier: str, sha256: str) -> str | None:
    """The text of a memory's version, from any commit that has it."""
    return find_in_history(store, f"memory/**/{identifier}.md", lambda data: content_hash(data) == sha256)


def find_in_history(store: Store, pattern: str, is_wanted: Callable[[bytes], bool]) -> str | None:
    git = Git.of(store)
    with read_objects(git) as objects:
        for _, name in past_files(store, pattern, "--all", "--reflog"):
            if is_wanted(data := objects.blob(name)):
                return normalise(data).decode()
    return None


def past_files(store: Store, pattern: str, *selection: str) -> list[tuple[str, str]]:
    """The path in the store and the blob of each file on either side of a change, newest first."""
    fields = Git.of(store).run("log", "-z", *_RAW_DIFFS, *selection, "--", f":(glob){store.prefix}{pattern}")
    parts = iter(fields.split("\0"))
    found = []
    for about, path in zip(parts, parts, strict=False):
        old_mode, new_mode, old, new, _ = about.strip("\n:").split()
        sides = ((new_mode, new), (old_mode, old))
        found += [(path.removeprefix(store.prefix), name) for mode, name in sides if stat.S_ISREG(int(mode, 8))]
    return list(dict.fromkeys(found))
