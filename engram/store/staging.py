"""Bringing git's index up to date with an approval, in a way that a crash cannot leave locked."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from engram.errors import EngramError
from engram.store.git import Git
from engram.store.location import Store

# We take index.lock ourselves and mark it, so that one left by a killed approval can be told from git's.
_MARK = b"engram\n"
_WAIT_SECONDS = 5.0


class IndexLocked(EngramError):
    pass


def wait_until_free(store: Store) -> None:
    """Call with the writer lock held."""
    lock = _index(store) + ".lock"
    deadline = time.monotonic() + _WAIT_SECONDS
    while os.path.exists(lock):
        expired = time.monotonic() > deadline
        with suppress(FileNotFoundError):
            content = Path(lock).read_bytes()
            # A claim is left only by a death between creating the lock and marking it.
            if content == _MARK or (expired and not content and os.path.exists(_claim(store))):
                os.unlink(lock)
                return
        if expired:
            raise IndexLocked(f"{lock} exists. If no git command is running, delete it, then try again.")
        time.sleep(0.02)


def stage(store: Store, paths: Iterable[str]) -> None:
    index = _index(store)
    copy = f"{index}.engram-{os.getpid()}"
    _take_lock(store)
    try:
        for name in os.listdir(os.path.dirname(index)):
            if name.startswith("index.engram-"):
                os.unlink(os.path.join(os.path.dirname(index), name))
        # The copy keeps the index's time, by which git notices files changed in the same instant.
        with suppress(FileNotFoundError):
            shutil.copy2(index, copy)
        names = b"".join(os.fsencode(store.prefix + path) + b"\0" for path in paths)
        Git.of(store).run(
            "update-index",
            "--add",
            "--remove",
            "-z",
            "--stdin",
            data=names,
            environment={"GIT_INDEX_FILE": copy},
        )
        os.replace(copy, index)
    finally:
        os.unlink(index + ".lock")


def _take_lock(store: Store) -> None:
    while True:
        wait_until_free(store)
        Path(_claim(store)).touch()
        try:
            with suppress(FileExistsError), open(_index(store) + ".lock", "xb", buffering=0) as lock:
                try:
                    lock.write(_MARK)
                except OSError:
                    os.unlink(lock.name)
                    raise
                return
        finally:
            os.unlink(_claim(store))


def _index(store: Store) -> str:
    return os.path.join(store.git_dir or "", "index")


def _claim(store: Store) -> str:
    return store.journal + ".locking"
