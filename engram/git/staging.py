"""Git's index: locking it in a way that a crash cannot leave locked, and bringing it up to date."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engram.git.location import Store
from engram.git.lock import wait_for_git
from engram.git.repository import Git
from engram.text import replace_file

# Tells a lock left by a killed approval from one of git's.
_MARK = b"Engram is writing an approval. If it was interrupted, any engram command finishes it and removes this.\n"


@contextmanager
def index_lock(store: Store, wait: float) -> Iterator[None]:
    """Keeps `git add`, `commit`, `checkout` and `merge` out. Call with the writer lock held."""
    lock = _index(store) + ".lock"
    deadline = time.monotonic() + wait
    _unlock(lock)
    marked = Path(scratch_folder(store), "mark")
    marked.unlink(missing_ok=True)
    marked.write_bytes(_MARK)
    try:
        while not _try_to_lock(marked, lock):
            wait_for_git(lock, deadline)
        yield
    finally:
        _unlock(lock)


def stage(store: Store, paths: Iterable[str]) -> None:
    """Records the files in git's index as they are on the disk. Call with the index locked."""
    index = _index(store)
    # A name of its own: the git of a killed approval may still be running.
    copy = os.path.join(scratch_folder(store), f"index-{os.urandom(8).hex()}")
    # The copy keeps the index's time, by which git notices files changed in the same instant.
    with suppress(FileNotFoundError):
        shutil.copy2(index, copy)
    prefix = store.prefix
    names = b"".join(os.fsencode(prefix + path) + b"\0" for path in sorted(paths))
    Git.of(store).run(
        "update-index", "--add", "--remove", "-z", "--stdin", data=names, environment={"GIT_INDEX_FILE": copy}
    )
    replace_file(copy, index)


def scratch_folder(store: Store) -> str:
    """Makes and returns the folder for fragments, beside the journal. Only the holder of the writer lock uses it."""
    os.makedirs(_scratch(store), exist_ok=True)
    return _scratch(store)


def clear_scratch(store: Store) -> None:
    shutil.rmtree(_scratch(store), ignore_errors=True)


def _try_to_lock(marked: Path, lock: str) -> bool:
    with suppress(FileExistsError):
        try:
            # A link appears with its mark already in it.
            os.link(marked, lock)
        except OSError:
            # FAT and some shared folders have no links.
            with open(lock, "xb") as file:
                file.write(_MARK)
        return True
    return False


def _unlock(lock: str) -> None:
    with suppress(FileNotFoundError):
        with open(lock, "rb") as file:
            ours = file.read(len(_MARK) + 1) == _MARK
        if ours:
            os.unlink(lock)


def _index(store: Store) -> str:
    return os.path.join(store.git_dir or "", "index")


def _scratch(store: Store) -> str:
    return os.path.join(os.path.dirname(store.journal), "scratch")
