"""Building a signed commit from HEAD's tree and the given files, and moving the branch to it."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from dulwich.file import FileLocked
from dulwich.object_store import commit_tree_changes
from dulwich.objects import ZERO_SHA, Blob, Commit, ObjectID, Tree
from dulwich.refs import HEADREF, DiskRefsContainer
from dulwich.repo import Repo

from engram.errors import EngramError
from engram.store.git import Git
from engram.store.location import Store
from engram.trust.signer import Signer

_PACK_THRESHOLD = 500
_REF_WAIT_SECONDS = 5.0


class Draft(NamedTuple):
    commit: str
    parent: str | None


def open_repository(store: Store) -> Repo:
    """Opens the directory that git reports, never one that dulwich would discover for itself."""
    git = Git.of(store)
    git.check_supported()
    git_dir = git.run("rev-parse", "--absolute-git-dir")
    return Repo(controldir=git_dir, commondir=store.common_dir, worktree=git.folder)


def draft_commit(
    repository: Repo,
    prefix: str,
    files: Mapping[str, str | None],
    message: str,
    identity: str,
    signer: Signer,
) -> Draft:
    parent = repository.refs.follow(HEADREF)[1]
    base = repository[parent] if parent else None
    tree = repository[base.tree] if isinstance(base, Commit) else Tree()
    assert isinstance(tree, Tree)
    commit = Commit()
    commit.parents = [parent] if parent else []
    commit.author = commit.committer = identity.encode(errors="replace")
    commit.author_time = commit.commit_time = int(time.time())
    commit.author_timezone = commit.commit_timezone = time.localtime().tm_gmtoff
    commit.message = message.encode()
    while True:
        try:
            commit.tree = _write_tree(repository, tree.copy(), prefix, files)  # type: ignore[arg-type]
            commit.gpgsig = None
            commit.gpgsig = signer.sign([commit.as_raw_string()], "git")[0].rstrip(b"\n")
            repository.object_store.add_object(commit)
            return Draft(commit.id.decode(), parent.decode() if parent else None)
        except FileLocked as error:
            # Git never locks an object, and we hold the writer lock: a killed approval left this.
            os.unlink(error.lockfilename)


def move_head(repository: Repo, draft: Draft, identity: str, subject: str) -> bool:
    """False if someone else committed first."""
    deadline = time.monotonic() + _REF_WAIT_SECONDS
    while True:
        try:
            return repository.refs.set_if_equals(
                HEADREF,
                ObjectID(draft.parent.encode()) if draft.parent else ZERO_SHA,
                ObjectID(draft.commit.encode()),
                committer=identity.encode(errors="replace"),
                message=f"engram: {subject}".encode(),
            )
        except FileLocked as error:
            if time.monotonic() > deadline:
                raise EngramError(
                    f"{os.fsdecode(error.lockfilename)} is in the way. If no git command is running, delete it."
                ) from None
            time.sleep(0.02)


def drop_abandoned_ref_lock(repository: Repo, commit: str) -> None:
    """After a crash: git holds such a lock for an instant, so one that lasts, and is ours or empty, is dead."""
    assert isinstance(repository.refs, DiskRefsContainer)
    lock = repository.refs.refpath(repository.refs.follow(HEADREF)[0][-1]) + b".lock"
    with suppress(FileNotFoundError):
        first_seen = os.stat(lock)
        time.sleep(0.5)
        with open(lock, "rb") as file:
            ours = file.read().strip() in (b"", commit.encode())
        if ours and os.stat(lock).st_mtime_ns == first_seen.st_mtime_ns:
            os.unlink(lock)


def _write_tree(repository: Repo, tree: Tree, prefix: str, files: Mapping[str, str | None]) -> ObjectID:
    objects = repository.object_store
    changes: list[tuple[bytes, int | None, ObjectID | None]] = []
    blobs = []
    for path, content in files.items():
        name = os.fsencode(prefix + path)
        if content is not None:
            blobs.append(Blob.from_string(content.encode()))
            changes.append((name, stat.S_IFREG | 0o644, blobs[-1].id))
        else:
            with suppress(KeyError):
                tree.lookup_path(objects.__getitem__, name)
                changes.append((name, None, None))
    if len(blobs) > _PACK_THRESHOLD:
        objects.add_objects([(blob, None) for blob in {blob.id: blob for blob in blobs}.values()])
    else:
        for blob in blobs:
            objects.add_object(blob)
    return commit_tree_changes(objects, tree, changes)
