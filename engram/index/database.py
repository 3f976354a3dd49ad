"""The cache of the verifier's last results: noticing when it is out of date, and reading a store through it.

It holds nothing that cannot be recomputed, and it only narrows: `trust/serving.py` decides what is served.

This file decides which pin a store is opened under (`trusted_pin`), and when the index has to catch up
(`Index.update`). `OpenStore` is the way from a row to a memory's text: it reads the file and hands the bytes to
`serving.admit`. It relies on `refresh.py` for what it records, and on the user's cache folder being out of reach of any
commit.
"""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from engram import home, limits
from engram.errors import EngramError, Refused
from engram.formats.layout import POLICY_PATH, UPSTREAMS, receipt_path
from engram.formats.memory_keys import Body
from engram.git.location import Store, find_workspace, has_pointer, shown_path
from engram.git.tree import FOLDER, UNSETTLED, DiskTree, Tree
from engram.index import terms
from engram.index.queries import VERIFIED, Memories, MemoryRow, Order, Standing, listing_digest
from engram.text import content_hash, decode, path_key
from engram.trust import serving, upstreams
from engram.trust.authority import Authority, Pin, Untrusted
from engram.trust.serving import Admitted, Claim, Reader, SignedReceipt, Use, Withheld
from engram.trust.verifier import Version

if TYPE_CHECKING:
    from engram.formats.memory import Frontmatter
    from engram.trust.problems import Problem


# Raise this whenever the tables, or the terms that text is indexed by, change.
FORMAT = 8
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
    """The record of one store's files, verified under one pin. Call `update` before anything else."""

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
        """Returns the queries on its rows. A row is not checked against its file."""
        return Memories(self.db)

    def close(self) -> None:
        """Closes the database."""
        self.db.close()

    def is_sound(self) -> bool:
        """Runs SQLite's integrity check."""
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
        """Catches up with the files, and returns itself. `suspects` are paths that differ from what is recorded.

        Raises:
            Untrusted: No policy can be put in force.
            IndexFault: The database is damaged.
        """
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

    def is_known_healthy(self) -> bool:
        """Says whether an earlier read found nothing to warn of, with these very receipts and this policy file."""
        self._as_checked = f"{self._state.get('refresh')} {self.file_hash(POLICY_PATH)}"
        return self._state.get("healthy") == self._as_checked

    def mark_healthy(self) -> None:
        """Records that the store is healthy as `is_known_healthy` saw it, so that later reads skip the check."""
        self._write_unless_busy("REPLACE INTO state VALUES ('healthy', ?)", [(self._as_checked,)])

    def state(self) -> dict[str, str]:
        """Returns the recorded pin and authority, or nothing if the index is new.

        Raises:
            IndexFault: The authority does not match its checksum.
        """
        if not self.db.execute("PRAGMA user_version").fetchone()[0]:
            return {}
        state = dict(self.db.execute("SELECT name, value FROM state"))
        # SQLite does not notice damage inside a value, and this one says who may read what.
        if state.get("checksum") != content_hash(str(state.get("authority"))):
            raise sqlite3.DatabaseError("the index's copy of the policy is damaged")
        return state

    def file_hash(self, path: str) -> str:
        """Returns the hash of a file as it is now, or "" if it cannot be read."""
        data = self.tree.read(path)
        return "" if data is None else content_hash(data)

    def changed_watched_files(self) -> set[str]:
        """Returns the watched paths, such as policy receipts, whose hashes are not the recorded ones."""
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
        """Writes an optional shortcut for later reads, or skips it if the database is locked."""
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
    """Returns the store's cached index, brought up to date. The root is pinned on first use.

    Raises:
        Untrusted: `trusted_pin` refuses the store, or no policy can be put in force under its pin.
        EngramError: The pin cannot be read or written.
    """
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
    """Returns the store's pin, or an empty one if its root may be trusted on first use.

    Raises:
        Untrusted: The user trusts another store in this repository, or trusts none and two stores claim the project.
        EngramError: The pin file is damaged, or cannot be read.
    """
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
    """Returns what claims another store for the project. Most have no pointer, and skip the imports."""
    if not store.on_branch and not has_pointer(store):
        return None
    from engram.git.branch import conflicting_store_problem

    return conflicting_store_problem(store)


def pin_first_use(store: Store, index: Index) -> None:
    """Pins the root that the index found, unless there is a pin already.

    Raises:
        Refused: The pin cannot be written.
    """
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
    """Returns the path of a store's index in the user's cache folder."""
    return home.cache_path(f"{path_key(store.path)}-{FORMAT}-{terms.BUILD}.sqlite")


def discard_index(store: Store) -> None:
    """Deletes a store's index. The next read builds it again."""
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            os.unlink(index_path(store) + suffix)


def _in_file(store: Store, tree: Tree, pin: Pin) -> Index:
    # It holds the words of private memory.
    home.make_cache_folder()
    index = Index(tree, pin, _connect(index_path(store)))
    index.db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_READING_CACHE}")
    return index


@cache
def check_sqlite() -> None:
    """Names what this Python's SQLite lacks. Otherwise every query would fail as if the index were damaged."""
    lack = "is too old" if sqlite3.sqlite_version_info < (3, 31) else ""
    with closing(sqlite3.connect(":memory:")) as db:
        for feature, query in (("FTS5", "SELECT fts5_source_id()"), ("JSON", "SELECT json(1)")):
            try:
                db.execute(query)
            except sqlite3.OperationalError:
                lack = lack or f"was built without {feature}"
    if lack:
        raise EngramError(
            f"This Python's SQLite, {sqlite3.sqlite_version}, {lack}. Engram needs SQLite 3.31 or later, with FTS5 "
            "and JSON. Install Engram with another Python, such as one from python.org or uv."
        )


def _connect(path: str) -> sqlite3.Connection:
    check_sqlite()
    db = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False)
    # SQLite's own `lower` knows only ASCII.
    db.create_function("casefold", 1, lambda value: str(value).casefold(), deterministic=True)
    return db


# One store, open for reading. Whatever it hands out was read just now, and has passed `serving.admit`.


class VerifiedMemory(NamedTuple):
    """A memory whose bytes are the approved ones."""

    id: str
    store: Store
    path: str
    content: str
    fields: Frontmatter
    body: Body
    source: str
    visibility: str
    receipt: str = ""
    approver: str = ""
    via: str = ""
    # The time in its receipt.
    approved: str = ""
    # The name of the upstream that it is from, which then starts its id too.
    upstream: str = ""
    # Whether it is active and in date, and whether its guards act.
    holds_today: bool = False
    may_act: bool = False

    @property
    def is_active(self) -> bool:
        """Says whether it is neither archived nor superseded."""
        return serving.is_active(self.fields)

    @property
    def shown_path(self) -> str:
        """Returns its path as a message gives it."""
        return shown_path(self.store.file(self.path))


class IndexedFiles:
    """Answers the gate's questions about a store. Each file is read once, however many memories rest on it."""

    def __init__(self, index: Index, is_personal: bool = False, upstream: str = "") -> None:
        self._index = index
        self.authority = index.authority
        self.is_personal = is_personal
        self.upstream = upstream
        self._hashes: dict[str, str] = {}
        self._receipts: dict[str, SignedReceipt] = {}

    @cached_property
    def keys_in_doubt(self) -> set[str]:
        """Returns the approvers' keys that the policy file lacks, while any receipt is damaged."""
        # The first condition lets SQLite use its small index of unusual receipts.
        if not self._index.db.execute("SELECT 1 FROM receipts WHERE kind != 'memory' AND kind = 'invalid'").fetchone():
            return set()
        from engram.formats.policy_text import parse_policy

        data = self._index.tree.read(POLICY_PATH, limits.POLICY_BYTES) or b""
        try:
            listed = parse_policy(decode(data, POLICY_PATH, limits.POLICY_BYTES), POLICY_PATH).approvers
        except Refused:
            return set()
        return self.authority.policy.approvers.keys() - listed.keys()

    def versions_of(self, identifier: str) -> list[Version]:
        """Returns every change to a memory that the index has recorded under this root."""
        select = "SELECT receipt, key, action, source, sha256, after FROM versions WHERE id = ? AND store = ?"
        rows = self._index.db.execute(select, (identifier, self.authority.root))
        return [Version._make((*row[:-1], tuple(row[-1].split()))) for row in rows]

    def receipt(self, name: str) -> SignedReceipt:
        """Returns a receipt as it is on the disk now. The gate checks that it has not changed."""
        if name not in self._receipts:
            path = receipt_path(name)
            data = self._index.tree.read(path) or b""
            self._hashes[path] = content_hash(data)
            self._receipts[name] = SignedReceipt(name, data)
        return self._receipts[name]

    def hash_now(self, path: str) -> str:
        """Returns the hash of a file on the disk, or "" if it is gone."""
        if path not in self._hashes:
            self._hashes[path] = self._index.file_hash(path)
        return self._hashes[path]

    def hash_when_checked(self, path: str) -> str | None:
        """Returns the hash that a receipt had when its signature was checked, or None if it never was."""
        row = self._index.db.execute("SELECT sha256 FROM receipts WHERE path = ?", (path,)).fetchone()
        return row[0] if row else None

    def admit(self, row: MemoryRow, reader: Reader, use: Use) -> Admitted:
        """Reads the file that a row points at, and returns what `serving.admit` makes of it.

        Raises:
            Withheld: The gate refuses it.
        """
        # A damaged value is no scope that a file could have, so the gate refuses it and the row is written again.
        try:
            scope = json.loads(row.applies_to or "[]")
        except ValueError:
            scope = row.applies_to
        opens_a_chat, loads_always = row.standing >= Standing.BACKGROUND, row.standing >= Standing.ALWAYS
        claim = Claim(row.id, row.lifecycle == "active", scope, opens_a_chat, loads_always)
        return serving.admit(self._index.tree.read(row.path, limits.MEMORY_BYTES) or b"", claim, self, reader, use)


class OpenStore:
    """One store with its index, open for reading."""

    def __init__(self, store: Store, index: Index, upstream: str = "") -> None:
        self.store = store
        # The name that the project gives it, if it is the copy of an upstream.
        self.upstream = upstream
        self.index = index
        self._files: IndexedFiles | None = None

    @classmethod
    def open(cls, store: Store) -> OpenStore:
        """Finishes any interrupted approval, and returns the store with an index that is up to date.

        Raises:
            EngramError: As `open_index` does.
        """
        finish_interrupted_approval(store)
        return cls(store, open_index(store))

    @property
    def memories(self) -> Memories:
        """Returns the queries on its rows. Pass the rows to `admitted` for their text."""
        return self.index.memories

    def served_id(self, identifier: str) -> str:
        """Returns the id under which a memory of this store is served."""
        return upstreams.qualified_id(self.upstream, identifier) if self.upstream else identifier

    def own_ids(self, served_ids: Iterable[str]) -> list[str]:
        """Returns the ids that this store has for those of the served ids that could be its own."""
        prefix = self.served_id("")
        return [identifier.removeprefix(prefix) for identifier in served_ids if identifier.startswith(prefix)]

    @property
    def files(self) -> IndexedFiles:
        """Returns this store as the gate asks about it."""
        # Each update of the index gives it a new authority, and what was read before that may be out of date.
        if not self._files or self._files.authority is not self.index.authority:
            self._files = IndexedFiles(self.index, self.store.personal, self.upstream)
        return self._files

    def admitted(self, rows: Sequence[MemoryRow], reader: Reader, use: Use) -> list[VerifiedMemory | None]:
        """Checks each row's file with the gate, and gives None for those that it refuses.

        The query that chose a row should have left such a file out. So the row is wrong, and is written again.
        """
        suspects: set[str] = set()
        entries: list[VerifiedMemory | None] = []
        for row in rows:
            try:
                entries.append(self._entry(row, self.files.admit(row, reader, use)))
            except Withheld as refusal:
                entries.append(None)
                suspects.update(filter(None, (row.path, refusal.receipt)))
        if suspects:
            self.index.update(suspects)
        return entries

    def held_over(self, row: MemoryRow, data: bytes, reader: Reader) -> VerifiedMemory | None:
        """Returns an earlier version of a withheld memory, if the gate lets these bytes go on acting as a guard."""
        try:
            return self._entry(row, serving.admit(data, Claim(row.id), self.files, reader, Use.HOLD_OVER))
        except Withheld:
            return None

    def unchecked(self, row: MemoryRow) -> VerifiedMemory:
        """Returns a row in a memory's shape, without its text. It only serves to choose which files to check."""
        fields = cast("Frontmatter", row.frontmatter)
        known = row.id, self.store, row.path, "", fields, Body("", ""), row.source, row.visibility
        return VerifiedMemory(*known, receipt=row.receipt, approved=row.approved)

    def _entry(self, row: MemoryRow, memory: Admitted) -> VerifiedMemory:
        return VerifiedMemory(
            id=self.served_id(row.id),
            store=self.store,
            path=row.path,
            content=memory.content,
            fields=cast("Frontmatter", self._fields_here(memory.fields) if self.upstream else memory.fields),
            body=memory.body,
            source=memory.source,
            visibility=memory.visibility,
            receipt=memory.receipt.name,
            approver=self.index.authority.name_of(memory.receipt.key) or "",
            via=memory.via,
            approved=memory.receipt.time,
            upstream=self.upstream,
            holds_today=memory.holds_today,
            may_act=memory.may_act,
        )

    def _fields_here(self, fields: dict[str, Any]) -> dict[str, Any]:
        fields = upstreams.fields_here(fields)
        for key in fields.keys() & {"id", "superseded_by"}:
            fields[key] = self.served_id(fields[key])
        for key in fields.keys() & {"depends_on", "supersedes"}:
            fields[key] = [self.served_id(identifier) for identifier in fields[key]]
        return fields


def finish_interrupted_approval(store: Store) -> None:
    """Completes an approval that a crash left in the journal, if the lock is free."""
    if not os.path.exists(store.journal):
        return
    from engram.errors import EngramError
    from engram.git.lock import writer_lock

    # A reader neither waits for a live writer nor fails for a dead one; the next writer reports it.
    with suppress(EngramError, OSError), writer_lock(store, wait=0):
        from engram.git.journal import roll_forward

        roll_forward(store, wait=0)


# The committed copies of upstream stores, each read as a store of its own.


class CopyTree:
    """The files of one copy, by their paths in the upstream store. It is empty if a symlink leads to it."""

    def __init__(self, tree: Tree, name: str) -> None:
        self._tree = tree
        self._folder = upstreams.folder_of(name)
        in_place = tree.entries("").get(UPSTREAMS) == FOLDER
        self.exists = in_place and tree.entries(UPSTREAMS).get(name) == FOLDER

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        """As `Tree.read`, within the copy."""
        return self._tree.read(f"{self._folder}/{path}", limit) if self.exists else None

    def entries(self, folder: str) -> dict[str, str]:
        """As `Tree.entries`, within the copy."""
        return self._tree.entries(f"{self._folder}/{folder}".rstrip("/")) if self.exists else {}

    def stamp(self, folder: str) -> str:
        """As `Tree.stamp`, within the copy."""
        return self._tree.stamp(f"{self._folder}/{folder}") if self.exists else ""


def build_fresh_copy_index(index: Index, name: str) -> Index:
    """Builds a fresh index of a copy. It raises `Untrusted` unless the copy has the root that our policy signs."""
    pin = upstreams.pin_of(index.authority.policy.upstreams[name])
    return Index(CopyTree(index.tree, name), pin, searchable=False).update()
