"""One writer at a time in a repository, and waiting for git's own locks."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from engram.errors import EngramError
from engram.git.location import Store

WAIT_SECONDS = 120.0
GIT_WAIT_SECONDS = 5.0
POLL_SECONDS = 0.01
_LOCK_PATIENCE_SECONDS = 0.3


class Busy(EngramError):
    pass


class GitLocked(EngramError):
    pass


@contextmanager
def writer_lock(store: Store, wait: float = WAIT_SECONDS) -> Iterator[None]:
    """Keeps other writers out. SQLite's lock is portable, is released when its holder dies, and is already imported."""
    folder = os.path.join(store.common_dir or os.path.dirname(store.journal), "engram")
    os.makedirs(folder, exist_ok=True)
    path = os.path.join(folder, "lock")
    deadline = time.monotonic() + wait
    # Ctrl-C cannot interrupt a wait inside SQLite, so each is short.
    while True:
        connection = try_to_lock(path, min(wait, 0.2))
        if connection:
            break
        if time.monotonic() >= deadline:
            raise Busy(f"Another approval is being written in {store.path}. Wait for it, then try again.")
    with closing(connection):
        yield


def wait_for_git(lock: str, deadline: float) -> None:
    """Waits for a lock of git's to go. Nothing tells a dead one from that of a commit whose editor is open."""
    while os.path.lexists(lock):
        if time.monotonic() >= deadline:
            raise GitLocked(f"{lock} exists. If no git command is running, delete it, then try again.")
        time.sleep(POLL_SECONDS)


def try_to_lock(path: str, wait: float) -> sqlite3.Connection | None:
    connection = None
    try:
        connection = sqlite3.connect(path, timeout=wait, isolation_level=None)
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN IMMEDIATE")
    except sqlite3.Error as error:
        if connection:
            connection.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return None
        raise EngramError(f"Cannot lock {path}: {error}. Check the disk, or delete that file.") from None
    return connection


def is_unlocked(stores: list[Store]) -> bool:
    """Tells whether no other approval is being written. A hook does not wait for one."""
    try:
        for store in stores:
            with writer_lock(store, wait=_LOCK_PATIENCE_SECONDS):
                pass
    except Busy:
        return False
    return True
