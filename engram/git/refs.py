"""Where HEAD is, and moving it."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engram.errors import EngramError
from engram.git.location import Store
from engram.git.lock import GIT_WAIT_SECONDS, POLL_SECONDS, wait_for_git
from engram.git.repository import Git

# Git holds a ref's lock for an instant, and itself gives up on one after a tenth of a second.
_ABANDONED_SECONDS = 1.0
# With reftable, one lock covers every ref, so a large fetch may hold it for longer.
_TABLE_LOCK = os.path.join("reftable", "tables.list.lock")
_TABLE_ABANDONED_SECONDS = 3.0


class Head(NamedTuple):
    # A full ref name, or HEAD when detached.
    branch: str
    # None on an unborn branch.
    commit: str | None


def read_head(git: Git) -> Head:
    found = git.attempt("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
    if found.returncode:
        return Head(git.run("symbolic-ref", "HEAD"), None)
    commit, branch = os.fsdecode(found.stdout).split("\n")[:2]
    return Head(branch, commit)


def move_head(store: Store, old: Head, commit: str, reason: str) -> bool:
    """Moves HEAD by compare-and-swap, and returns False if someone else moved it first."""
    git = Git.of(store)
    try:
        git.run("update-ref", "-m", reason, "HEAD", commit, old.commit or "")
    except EngramError:
        wait_for_ref_locks(store, old, GIT_WAIT_SECONDS)
        if read_head(git) != old:
            return False
        git.run("update-ref", "-m", reason, "HEAD", commit, old.commit or "")
    return True


def is_on_a_branch(git: Git, commit: str) -> bool:
    return git.attempt("merge-base", "--is-ancestor", commit, "HEAD").returncode == 0 or bool(
        git.attempt("for-each-ref", "--count=1", "--contains", commit).stdout
    )


def wait_for_ref_locks(store: Store, head: Head, wait: float) -> None:
    deadline = time.monotonic() + wait
    for lock in _locks(store, head):
        wait_for_git(lock, deadline)


def drop_abandoned_ref_locks(store: Store, head: Head, commit: str) -> None:
    """Deletes the locks that a killed approval's git left: those that follow the journal, fit it, and last."""
    journal_time = os.stat(store.journal).st_mtime
    for lock in _locks(store, head):
        with suppress(FileNotFoundError):
            made = os.stat(lock).st_mtime
            if made < journal_time or not _may_be_ours(lock, commit):
                continue
            patience = _TABLE_ABANDONED_SECONDS if lock.endswith(_TABLE_LOCK) else _ABANDONED_SECONDS
            # The clock may have been set back since.
            deadline = min(made, time.time()) + patience
            while os.stat(lock).st_mtime == made and time.time() < deadline:
                time.sleep(POLL_SECONDS)
            if os.stat(lock).st_mtime == made:
                os.unlink(lock)


def _may_be_ours(lock: str, commit: str) -> bool:
    # A reftable's lock holds the names of tables, which do not tell whose update it is.
    return lock.endswith(_TABLE_LOCK) or Path(lock).read_bytes().strip() in (b"", commit.encode())


def _locks(store: Store, head: Head) -> list[str]:
    """Returns the paths that git locks to move HEAD."""
    git_dir, common_dir = store.git_dir or "", store.common_dir or ""
    if os.path.isdir(os.path.join(common_dir, "reftable")):
        return sorted({os.path.join(git_dir, _TABLE_LOCK), os.path.join(common_dir, _TABLE_LOCK)})
    locks = [os.path.join(git_dir, "HEAD.lock")]
    if head.branch != "HEAD":
        locks.append(os.path.join(common_dir, *f"{head.branch}.lock".split("/")))
    return locks
