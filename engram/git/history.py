"""A store as it was in earlier commits."""

from __future__ import annotations

import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from engram import limits
from engram.formats.memory import id_of_path
from engram.git.location import Store
from engram.git.objects import Listed, Objects, read_objects
from engram.git.repository import Git
from engram.git.tree_tree import FILE, FOLDER, OTHER, UNSETTLED
from engram.text import content_hash, normalise

_RAW_DIFFS = ("--no-show-signature", "--full-history", "-m", "--raw", "--no-abbrev", "--no-renames", "--format=")
_MOST_SEARCHED_FOR = 25


class CommitTree:
    """The store's files in one commit."""

    def __init__(self, objects: Objects, listing: Mapping[str, Listed], prefix: str) -> None:
        self._objects = objects
        self.files = {path[len(prefix) :]: listed for path, listed in listing.items() if path.startswith(prefix)}
        self._folders: dict[str, dict[str, str]] = defaultdict(dict)
        for path, listed in self.files.items():
            kind = FILE if listed.is_file else OTHER
            while path:
                path, _, name = path.rpartition("/")
                self._folders[path][name] = kind
                kind = FOLDER

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        listed = self.files.get(path)
        if not listed or not listed.is_file:
            return None
        return self._objects.blob(listed.object)[: limit + 1]

    def entries(self, folder: str) -> dict[str, str]:
        return self._folders.get(folder, {})

    def stamp(self, folder: str) -> str:
        return UNSETTLED


def find_version(store: Store, identifier: str, sha256: str) -> str | None:
    """Returns the text of a memory's version, from any commit that has it."""
    return find_in_history(store, f"memory/**/{identifier}.md", lambda data: content_hash(data) == sha256)


def find_recent_versions(store: Store, folder: str, wanted: Mapping[str, str]) -> dict[str, bytes]:
    """Returns those versions that git has, by hash, looking first where a file that has just changed would be.

    `wanted` gives the memory's id for each hash, the most wanted first. `folder` is the one in the store that holds the
    memories. A hook waits for this, so history is searched for only the first few that HEAD lacks.
    """
    found: dict[str, bytes] = {}
    with read_objects(Git.of(store)) as objects:

        def look_at(blobs: Iterable[str]) -> None:
            for data in map(objects.blob, blobs):
                if (sha256 := content_hash(data)) in wanted:
                    found[sha256] = data

        identifiers = set(wanted.values())
        head = objects.listing("HEAD", store.prefix + folder)
        look_at(file.object for path, file in head.items() if file.is_file and id_of_path(path) in identifiers)
        for sha256 in [sha256 for sha256 in wanted if sha256 not in found][:_MOST_SEARCHED_FOR]:
            for commits in (("-1", "HEAD"), ("--all", "--reflog")):
                if sha256 not in found:
                    look_at(blob for _, blob in past_files(store, f"{folder}/**/{wanted[sha256]}.md", *commits))
    return found


def find_in_history(store: Store, pattern: str, is_wanted: Callable[[bytes], bool]) -> str | None:
    """Returns the text of the newest wanted file that any commit has had at a path that matches."""
    with read_objects(Git.of(store)) as objects:
        for _, name in past_files(store, pattern, "--all", "--reflog"):
            data = objects.blob(name)
            if is_wanted(data):
                return normalise(data).decode()
    return None


def past_files(store: Store, pattern: str, *selection: str) -> list[tuple[str, str]]:
    """Returns the path in the store and the blob of each file on either side of a change, newest first."""
    fields = Git.of(store).run("log", "-z", *_RAW_DIFFS, *selection, "--", f":(glob){store.prefix}{pattern}")
    parts = iter(fields.split("\0"))
    found = []
    for about, path in zip(parts, parts, strict=False):
        old_mode, new_mode, old, new, _ = about.strip("\n:").split()
        for mode, name in ((new_mode, new), (old_mode, old)):
            if stat.S_ISREG(int(mode, 8)):
                found.append((path.removeprefix(store.prefix), name))
    return list(dict.fromkeys(found))
