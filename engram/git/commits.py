"""Building a signed commit from another commit's tree and the given files."""

from __future__ import annotations

import io
import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache

from dulwich.errors import NotTreeError
from dulwich.object_store import BaseObjectStore, MemoryObjectStore, commit_tree_changes
from dulwich.objects import Blob, Commit, ObjectID, RawObjectID, ShaFile, Tree
from dulwich.pack import write_pack_objects

from engram.errors import Refused
from engram.git.keys import Signer
from engram.git.repository import Git, Objects, read_objects

EMPTY_TREE = Tree().id.decode()
# Git's own limit: it keeps a fetch of this many objects as a pack.
_PACK_THRESHOLD = 100
_TYPE_NUMBERS = {"commit": Commit.type_num, "tree": Tree.type_num, "blob": Blob.type_num}


class _Draft(MemoryObjectStore):
    """New objects, held in memory, in front of those that the repository has."""

    def __init__(self, stored: Objects) -> None:
        super().__init__()
        self._stored = stored

    def __getitem__(self, name: ObjectID | RawObjectID) -> ShaFile:
        with suppress(KeyError):
            return super().__getitem__(name)
        kind, content = self._stored.read(name.decode())
        return ShaFile.from_raw_string(_TYPE_NUMBERS[kind], content)


@contextmanager
def open_objects(git: Git) -> Iterator[BaseObjectStore]:
    """Lets dulwich build objects, and has git store them at the end.

    If dulwich stored them, a crash would leave lock files that `git fsck` objects to.
    """
    with read_objects(git) as stored:
        draft = _Draft(stored)
        yield draft
    objects = [draft[name] for name in draft]
    if objects:
        pack = io.BytesIO()
        write_pack_objects(pack, objects, draft.object_format)
        command = ("unpack-objects", "-q") if len(objects) < _PACK_THRESHOLD else ("index-pack", "--stdin")
        git.run(*command, data=pack.getvalue())


def check_unfiltered(git: Git, prefix: str, files: Mapping[str, str | None]) -> None:
    """Refuses files that git would filter. A commit of the signed bytes would go around git-crypt or Git LFS."""
    if not any(name.startswith("filter.") for name in git.settings):
        return
    names = b"".join(os.fsencode(prefix + path) + b"\0" for path, content in files.items() if content is not None)
    answers = git.run("check-attr", "-z", "--stdin", "filter", data=names).split("\0")
    for path, driver in zip(answers[::3], answers[2::3], strict=False):
        if {f"filter.{driver}.clean", f"filter.{driver}.process"} & git.settings.keys():
            raise Refused(
                f"Git passes {path} through the filter `{driver}`, and Engram commits files as they are. "
                f"To allow that, add the line `{prefix}** -filter` to the end of the repository's .gitattributes."
            )


def read_files(
    objects: BaseObjectStore, commit: str | None, prefix: str, paths: Iterable[str]
) -> dict[str, str | None]:
    """Returns the text that the commit has at each path of the store, or None where it has none."""
    tree = _tree_of(objects, commit)
    load = cache(objects.__getitem__)
    texts: dict[str, str | None] = dict.fromkeys(paths)
    for path in texts:
        with suppress(KeyError, NotTreeError):
            _, name = tree.lookup_path(load, os.fsencode(prefix + path))
            texts[path] = objects[name].as_raw_string().decode(errors="surrogateescape")
    return texts


def write_tree(objects: BaseObjectStore, parent: str | None, prefix: str, files: Mapping[str, str | None]) -> str:
    """Builds the parent's tree with these files in it, and without those whose content is None."""
    tree, load = _tree_of(objects, parent), cache(objects.__getitem__)
    changes: list[tuple[bytes, int | None, ObjectID | None]] = []
    for path, content in files.items():
        name = os.fsencode(prefix + path)
        if content is not None:
            blob = Blob.from_string(content.encode(errors="surrogateescape"))
            objects.add_object(blob)
            changes.append((name, stat.S_IFREG | 0o644, blob.id))
        else:
            with suppress(KeyError):
                tree.lookup_path(load, name)
                changes.append((name, None, None))
    return commit_tree_changes(objects, _tree_of(objects, parent), changes).decode()


def write_commit(
    objects: BaseObjectStore, tree: str, parent: str | None, message: str, identity: str, signer: Signer
) -> str:
    """Builds and signs a commit, and returns its hash."""
    commit = Commit()
    commit.tree = ObjectID(tree.encode())
    commit.parents = [ObjectID(parent.encode())] if parent else []
    commit.author = commit.committer = identity.encode(errors="replace")
    commit.author_time = commit.commit_time = int(time.time())
    commit.author_timezone = commit.commit_timezone = time.localtime().tm_gmtoff
    commit.message = message.encode()
    commit.gpgsig = signer.sign([commit.as_raw_string()], "git")[0].rstrip(b"\n")
    objects.add_object(commit)
    return commit.id.decode()


def _tree_of(objects: BaseObjectStore, commit: str | None) -> Tree:
    if commit is None:
        return Tree()
    found = objects[ObjectID(commit.encode())]
    assert isinstance(found, Commit)
    tree = objects[found.tree]
    assert isinstance(tree, Tree)
    return tree
