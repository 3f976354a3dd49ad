"""The index: what the verifier last concluded about a store, and how to tell that it is out of date.

It holds nothing that cannot be recomputed, and it only narrows: `trust/serving.py` decides what is served.
"""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from engram import home
from engram.errors import Refused
from engram.formats.layout import POLICY_PATH
from engram.git.location import Store, find_workspace, has_pointer
from engram.git.tree_tree import UNSETTLED, DiskTree, Tree
from engram.index import stems
from engram.index.memories import Memories
from engram.index.queries import VERIFIED, Order
from engram.index.rows import listing_digest
from engram.text import content_hash
from engram.trust.authority import Authority, Pin, Untrusted

if TYPE_CHECKING:
    from engram.trust.problems import Problem

# Raise this whenever the tables, or the terms that text is indexed by, change.
FORMAT = 7
_PATIENCE_SECONDS = 0.25
# In KB. A reader seldom needs a page twice, and fresh memory costs more than a read. A rebuild needs them all.
_READING_CACHE, _WRITING_CACHE = "PRAGMA cache_size = -128", "PRAGMA cache_size = -131072"
# A large store has hundreds of shards. An approved change in one also adds a receipt, and a file that left one is
# missed when it is a hit, so they matter only while something is withheld.
_FOLDERS_TO_WATCH = """SELECT path, stamp, digest FROM folders
WHERE path NOT GLOB 'memory/*/[0-9a-f][0-9a-f]' OR EXISTS (SELECT 1 FROM memories WHERE status != 'ok')"""
# The others say that the file is locked, read-only or full, and may be sound.
DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
# What any query may raise. The index is only a cache, so the cure is to build it again.
IndexFault = sqlite3.DatabaseError


class Index:
    def __init__(self, tree: Tree, pin: Pin, db: sqlite3.Connection | None = None, searchable: bool = True):
        self.tree = tree
        self.pin = pin
        self.searchable = searchable
        self.db = db or _connect(":memory:")
        self.authority: Authority
        self._state: dict[str, str] = {}
        self._as_checked = ""

    def __del__(self) -> None:
        # A connection refers to itself, so it would stay open until the next full garbage collection.
        self.db.close()

    @property
    def memories(self) -> Memories:
        return Memories(self.db)

    def close(self) -> None:
        self.db.close()

    def is_sound(self) -> bool:
        """Has SQLite check its own file."""
        return bool(self.db.execute("PRAGMA quick_check").fetchone()[0] == "ok")

    def agrees_with(self, other: Index) -> bool:
        """Says whether both hold the same verified memories, for the same readers."""

        def contents(index: Index) -> list[object]:
            rows = index.memories.rows(VERIFIED, Order.PATH)
            return [(row.path, row.sha256, row.source, row.visibility, row.fields) for row in rows]

        return contents(self) == contents(other)

    def watched_paths(self) -> list[str]:
        """Returns the folders and files of the store that each read looks at, to notice a change."""
        folders = [path for path, _, _ in self.db.execute(_FOLDERS_TO_WATCH)]
        return [POLICY_PATH, *folders] + [path for (path,) in self.db.execute("SELECT DISTINCT path FROM watched")]

    def update(self, suspects: Iterable[str] = ()) -> Index:
        """Catches up with the files. `suspects` are paths that were found to differ from what is recorded."""
        suspects = set(suspects)
        state = self.state()
        if suspects or state.get("pin") != json.dumps(self.pin) or self._has_changed():
            from engram.index.refresh import refresh

            self._lock_or_copy()
            self.db.execute(_WRITING_CACHE)
            try:
                refresh(self, suspects)
                self.db.execute("REPLACE INTO state VALUES ('refresh', ?)", (os.urandom(8).hex(),))
            except BaseException:
                self.db.rollback()
                raise
            self.db.commit()
            # A log that outlives this process would be read from end to end by each later one.
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            state = self.state()
        self.authority = Authority.from_json(state["authority"])
        self._state = state
        return self

    def is_untroubled(self) -> bool:
        """Says whether an earlier read found nothing to warn of, with these very receipts and this policy file."""
        self._as_checked = f"{self._state.get('refresh')} {self.file_hash(POLICY_PATH)}"
        return self._state.get("untroubled") == self._as_checked

    def note_untroubled(self) -> None:
        """Spares later reads the check, and its imports, for as long as all is as `is_untroubled` saw it."""
        self._write_unless_busy("REPLACE INTO state VALUES ('untroubled', ?)", [(self._as_checked,)])

    def state(self) -> dict[str, str]:
        if not self.db.execute("PRAGMA user_version").fetchone()[0]:
            return {}
        state = dict(self.db.execute("SELECT name, value FROM state"))
        # SQLite does not notice damage inside a value, and this one says who may read what.
        if state.get("checksum") != content_hash(str(state.get("authority"))):
            raise sqlite3.DatabaseError("the index's copy of the policy is damaged")
        return state

    def file_hash(self, path: str) -> str:
        data = self.tree.read(path)
        return "" if data is None else content_hash(data)

    def changed_watched_files(self) -> set[str]:
        watched = self.db.execute("SELECT DISTINCT path, sha256 FROM watched").fetchall()
        return {path for path, sha256 in watched if self.file_hash(path) != sha256}

    def _has_changed(self) -> bool:
        settled = []
        for folder, recorded, listed in self.db.execute(_FOLDERS_TO_WATCH).fetchall():
            stamp = self.tree.stamp(folder)
            if stamp != recorded or stamp == UNSETTLED:
                if listing_digest(self.tree.entries(folder)) != listed:
                    return True
                if stamp != UNSETTLED:
                    settled.append((stamp, folder, listed))
        if settled:
            self._write_unless_busy("UPDATE folders SET stamp = ? WHERE path = ? AND digest = ?", settled)
        return bool(self.changed_watched_files())

    def _write_unless_busy(self, statement: str, rows: Iterable[tuple[str, ...]]) -> None:
        """Writes what only saves the next reader some work, and so is not worth a wait."""
        with suppress(sqlite3.OperationalError), self.db:
            self.db.execute("PRAGMA busy_timeout = 0")
            self.db.execute("BEGIN IMMEDIATE")
            self.db.executemany(statement, rows)
        self.db.execute(f"PRAGMA busy_timeout = {_PATIENCE_SECONDS * 1000:.0f}")

    def _lock_or_copy(self) -> None:
        try:
            self.db.execute("BEGIN IMMEDIATE")
            # Only a write shows that the file is read-only.
            self.db.execute("PRAGMA application_id = 0")
        except sqlite3.OperationalError:
            self.db.rollback()
            # Readers never wait for a writer: carry on with a private copy.
            shared, self.db = self.db, _connect(":memory:")
            shared.execute("BEGIN")
            shared.execute("PRAGMA user_version")
            shared.backup(self.db)
            shared.close()
            self.db.execute("BEGIN IMMEDIATE")


def open_index(store: Store) -> Index:
    """Returns the store's cached index, brought up to date. The root is pinned on first use."""
    pin, tree = trusted_pin(store), DiskTree(store.path)
    index = cached_index(store, tree, pin)
    pin_first_use(store, index)
    return index


def cached_index(store: Store, tree: Tree, pin: Pin) -> Index:
    """Returns the index that is kept for this folder, or one in memory if none can be kept."""
    return _cached(store, tree, pin) or Index(tree, pin).update()


def _cached(store: Store, tree: Tree, pin: Pin) -> Index | None:
    """Returns None if the file cannot be used. A damaged one is built again."""
    for _ in range(2):
        try:
            return _in_file(store, tree, pin).update()
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF not in DAMAGE:
                break
        except OSError:
            break
        discard_index(store)
    return None


def trusted_pin(store: Store) -> Pin:
    pins = store.pins.read()
    if pins and store.prefix not in pins:
        raise Untrusted(
            f"{store.path} is a second store in a repository where you trust the one at ./{min(pins)}. "
            "If an admin confirms it, run `engram trust accept`."
        )
    rival = None if pins else rival_store(store)
    if rival:
        raise Untrusted(
            f"{store.path} and {rival.path} disagree on the project's memory, so neither is served.",
            "Ask an admin which root is right, then run `engram trust accept ROOT`.",
        )
    is_nested = not pins and not store.on_branch and store.worktree not in (None, store.project)
    if is_nested and (above := find_workspace(os.path.dirname(store.project))):
        raise Untrusted(
            f"{store.path} is a second store, below {above.path}. If an admin confirms it, run `engram trust accept`."
        )
    return pins.get(store.prefix, Pin())


def rival_store(store: Store) -> Problem | None:
    """Returns what claims another store for the project. Most have no pointer, and are spared the imports."""
    if not store.on_branch and not has_pointer(store):
        return None
    from engram.git.pointer import rival_of

    return rival_of(store)


def pin_first_use(store: Store, index: Index) -> None:
    if not index.pin.root:
        index.pin = index.pin._replace(root=index.authority.root)
        try:
            store.pins.write(store.prefix, index.pin)
        except OSError as error:
            # Without the pin, a replaced root would go unnoticed at every later read.
            raise Refused(
                f"Cannot record in {home.data_path()} that you trust this store: {error.strerror}. "
                "Make that folder writable, or set ENGRAM_HOME to one that is."
            ) from None
        with suppress(sqlite3.OperationalError):
            index.db.execute("UPDATE state SET value = ? WHERE name = 'pin'", (json.dumps(index.pin),))


def index_path(store: Store) -> str:
    return home.cache_path(f"{content_hash(os.fsencode(store.path))[:32]}-{FORMAT}-{stems.BUILD}.sqlite")


def discard_index(store: Store) -> None:
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            os.unlink(index_path(store) + suffix)


def _in_file(store: Store, tree: Tree, pin: Pin) -> Index:
    # It holds the words of private memory.
    os.makedirs(home.cache_path(), mode=0o700, exist_ok=True)
    index = Index(tree, pin, _connect(index_path(store)))
    index.db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_READING_CACHE}")
    return index


def _connect(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False)
    # SQLite's own `lower` knows only ASCII.
    db.create_function("casefold", 1, lambda value: str(value).casefold(), deterministic=True)
    return db
