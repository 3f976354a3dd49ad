"""One writer at a time in a repository."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from engram.errors import EngramError
from engram.store.location import Store

WAIT_SECONDS = 120.0


class Busy(EngramError):
    pass


@contextmanager
def writer_lock(store: Store, wait: float = WAIT_SECONDS) -> Iterator[None]:
    """SQLite's file lock: portable, released by the system when its holder dies, and already imported."""
    folder = os.path.join(store.common_dir or os.path.dirname(store.journal), "engram")
    os.makedirs(folder, exist_ok=True)
    with closing(sqlite3.connect(os.path.join(folder, "lock"), timeout=wait, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            raise Busy(f"Cannot lock {store.path} ({error}). Wait for the other approval, then retry.") from None
        yield
