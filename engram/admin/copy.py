"""The copy of an upstream that is in this store, and the writes that make it equal to what was fetched."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from engram.admin.summary import NOTHING, CopyContents, contents_of
from engram.formats.policy import Upstream
from engram.git.files import check_writable, write_files
from engram.git.history import CommitTree
from engram.git.location import Store
from engram.git.objects import read_objects
from engram.git.repository import Git
from engram.git.tree_tree import DiskTree, Tree, walk
from engram.index.copies import CopyTree
from engram.index.database import Index
from engram.recall.permanence import lasting_receipts
from engram.text import normalise
from engram.trust import upstreams
from engram.trust.authority import Untrusted


class Held(NamedTuple):
    contents: CopyContents
    # The paths of the receipts that no update may drop.
    receipts: set[str]


def held_copy(store: Store, name: str, entry: Upstream) -> Held:
    """Reads the copy on the disk and the one in HEAD, so that deleting files is no way to take an older copy."""
    held = _read(DiskTree(store.path), name, entry)
    git = Git.of(store)
    if not git.commit_of("HEAD"):
        return held
    with read_objects(git) as objects:
        listing = objects.listing("HEAD", f"{store.prefix}{upstreams.folder_of(name)}/")
        committed = _read(CommitTree(objects, listing, store.prefix), name, entry)
    # A copy on the disk that is no further on than the committed one may be damaged, and says less of what was served.
    is_further_on = held.receipts > committed.receipts
    return Held(held.contents if is_further_on else committed.contents, held.receipts | committed.receipts)


def writes_for(store: Store, name: str, files: Mapping[str, str]) -> dict[str, str | None]:
    """Returns what to write, by path in this store, for the copy to hold just these files. None deletes."""
    folder = upstreams.folder_of(name)
    check_writable(store, [folder])
    tree = CopyTree(DiskTree(store.path), name)
    writes: dict[str, str | None] = {f"{folder}/{path}": None for path, _ in walk(tree) if path not in files}
    for path, text in files.items():
        data = tree.read(path)
        if data is None or normalise(data) != text.encode():
            writes[f"{folder}/{path}"] = text
    return writes


def write_copy(store: Store, name: str, writes: Mapping[str, str | None]) -> None:
    """Makes the writes, first clearing away whatever stands where a file or a folder belongs."""
    folder = store.file(upstreams.folder_of(name))
    if os.path.isfile(folder):
        os.unlink(folder)
    for path, text in writes.items():
        if text is None or os.path.islink(store.file(path)):
            os.unlink(store.file(path))
    remove_empty_folders(store)
    write_files(store, {path: text for path, text in writes.items() if text is not None})


def remove_empty_folders(store: Store) -> None:
    """Removes the folders that deleting a copy's files has emptied, since an empty one would count as a stray."""
    for folder, _, _ in os.walk(store.file(upstreams.FOLDER), topdown=False):
        with suppress(OSError):
            os.rmdir(folder)


def _read(tree: Tree, name: str, entry: Upstream) -> Held:
    try:
        index = Index(CopyTree(tree, name), upstreams.pin_of(entry), searchable=False).update()
    except Untrusted:
        # It is absent, or of a root that the policy no longer names.
        return Held(NOTHING, set())
    return Held(contents_of(index), lasting_receipts(index))
