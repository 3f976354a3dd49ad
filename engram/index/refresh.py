"""The index's tables, and bringing them up to date: finding what changed on disk, verifying it and writing its rows.

This is where the disk meets `trust/`. It decides nothing on rights, but it alone records a receipt's changes as
versions, and only once `checked_receipt` has passed it. `serving.admit` relies on that, and on the authority that is
stored here. To audit it, follow `refresh` into `_record_receipt`, `_resolve` and `_Examiner`; the rest serves search.
"""

from __future__ import annotations

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from engram import limits
from engram.errors import Refused
from engram.formats.layout import RECEIPTS, trace_path
from engram.formats.memory import Memory, id_of_path, parse_memory
from engram.formats.memory_keys import Body, read_anchors, read_follows
from engram.formats.receipt import Kind, Receipt
from engram.formats.trace import Basis
from engram.gates.paths import collision_key
from engram.git.signatures import checked_receipt
from engram.git.tree import FOLDER, UNSETTLED, Tree
from engram.guards.guard import Guard
from engram.index import fulltext
from engram.index.ledger import Ledger
from engram.index.queries import MemoryRow, ReviewLevel, Standing, listing_digest, standing_of
from engram.progress import tracked
from engram.text import content_hash, decode, estimate_tokens, normalise
from engram.trust import files as rules
from engram.trust import policy_chain, serving
from engram.trust.authority import Authority, Pin
from engram.trust.inspection import DESKTOP_LITTER, ReceiptRecord
from engram.trust.problems import OK, FileState, FileStatus
from engram.trust.verifier import History

_DEEPEST_FOLDER = 32
# The receipts that the authority is worked out from.
_OF_AUTHORITY = (Kind.POLICY, Kind.ENDORSEMENT)


def refresh(index: Refreshable, suspects: set[str]) -> None:
    """Verifies what has changed on disk, and records it. It runs inside the caller's transaction.

    Args:
        index: The index, which may be empty, with its files and its pin.
        suspects: Paths to read again, although their folders look unchanged.

    Raises:
        Untrusted: No policy can be put in force, or an approver has signed with a later release. A bad memory or
            receipt is only recorded.
        Refused: A policy receipt or endorsement that was recorded as good no longer is.
    """
    db = index.db
    state = index.state()
    if not state:
        create(db)
    changed = _changed_paths(index) | index.changed_watched_files() | suspects
    touched: dict[str, set[str]] = defaultdict(set)
    for path, identifier in db.execute("SELECT path, id FROM watched WHERE id != ''").fetchall():
        if path in changed:
            touched.setdefault(identifier, set())
    authority_changed = False
    for path in tracked([path for path in changed if path.startswith(RECEIPTS + "/")], "Checking signatures", 3000):
        authority_changed |= _record_receipt(index, path, touched)
    for path in changed:
        if path.startswith("memory/"):
            touched[id_of_path(path)].add(path)

    old = Authority.from_json(state["authority"]) if state else None
    if old and not authority_changed and state["pin"] == json.dumps(index.pin):
        authority = old
    else:
        authority = _resolve(index)
        if old:
            for identifier in _affected_by(index, old, authority):
                touched.setdefault(identifier, set())
    newer = db.execute("SELECT path, key, store FROM receipts WHERE kind != 'memory' AND kind = 'newer'")
    for path, key, store in newer.fetchall():
        policy_chain.check_newer_receipt(path, key, store, authority)
    examine(index, authority, touched)
    recorded = authority.to_json()
    state = {"pin": json.dumps(index.pin), "authority": recorded, "checksum": content_hash(recorded)}
    db.executemany("REPLACE INTO state VALUES (?, ?)", state.items())


def policy_receipts(index: Refreshable) -> list[Receipt]:
    """Returns the policy receipts that an index knows of, checking each again.

    Raises:
        Refused: One of them is no longer good.
    """
    paths = index.db.execute("SELECT path FROM receipts WHERE kind != 'memory' AND kind = 'policy'").fetchall()
    return [checked_receipt(path, index.tree.read(path)) for (path,) in paths]


def chain_of(index: Refreshable) -> policy_chain.Chain:
    """Returns every policy of the store, of which the authority holds only the outcome.

    Raises:
        Refused: As `policy_receipts` does.
        Untrusted: As `policy_chain.resolve` does.
    """
    return policy_chain.Chain(policy_receipts(index), index.pin)


def _changed_paths(index: Refreshable) -> set[str]:
    """Returns the files that appeared or vanished since their folder was last listed."""
    db, tree = index.db, index.tree
    known = dict(db.execute("SELECT path, stamp FROM folders"))
    changed: set[str] = set()
    waiting = sorted({"memory", RECEIPTS, *known}, reverse=True)
    gone: set[str] = set()
    while waiting:
        folder = waiting.pop()
        # Read before the listing, so that a change between the two is seen next time.
        stamp = tree.stamp(folder)
        if stamp == known.get(folder) and stamp != UNSETTLED and folder not in gone:
            continue
        entries = {} if folder in gone else tree.entries(folder)
        row = db.execute("SELECT entries FROM listings WHERE path = ?", (folder,)).fetchone()
        before: dict[str, str] = json.loads(row[0]) if row else {}
        for name, kind in entries.items() ^ before.items():
            path = _as_text(f"{folder}/{name}")
            if kind != FOLDER or path.count("/") >= _DEEPEST_FOLDER or "?" in path:
                changed.add(path)
            elif entries.get(name) != FOLDER:
                gone.add(path)
            elif path not in known:
                waiting.append(path)
        if folder in gone:
            db.execute("DELETE FROM folders WHERE path = ?", (folder,))
            db.execute("DELETE FROM listings WHERE path = ?", (folder,))
        else:
            db.execute("REPLACE INTO folders VALUES (?, ?, ?)", (folder, stamp, listing_digest(entries)))
            if entries != before:
                db.execute("REPLACE INTO listings VALUES (?, ?)", (folder, json.dumps(entries)))
    return {path for path in changed if path.rpartition("/")[2] not in DESKTOP_LITTER}


def _as_text(name: str) -> str:
    """Returns the name with `?` for each byte that is not UTF-8."""
    return name.encode(errors="replace").decode()


def _record_receipt(index: Refreshable, path: str, touched: dict[str, set[str]]) -> bool:
    """Records one file under traces/receipts/, and says whether the authority may have changed."""
    db = index.db
    old = db.execute("SELECT name, kind FROM receipts WHERE path = ?", (path,)).fetchone()
    if old:
        for (identifier,) in db.execute("SELECT id FROM versions WHERE receipt = ?", (old[0],)):
            touched.setdefault(identifier, set())
        db.execute("DELETE FROM versions WHERE receipt = ?", (old[0],))
        db.execute("DELETE FROM receipts WHERE path = ?", (path,))
        db.execute("DELETE FROM watched WHERE id = '' AND path = ?", (path,))
    was_of_authority = bool(old) and old[1] in _OF_AUTHORITY
    data = index.tree.read(path)
    folder, _, file_name = path.rpartition("/")
    if data is None and file_name not in map(_as_text, index.tree.entries(folder)):
        return was_of_authority

    payload: dict[str, Any] = {}
    name = problem = ""
    try:
        receipt = checked_receipt(path, data)
        name, payload, kind = receipt.name, receipt.payload, receipt.kind
    except Refused as error:
        kind, problem = Kind.INVALID, str(error)
    sha256 = "" if data is None else content_hash(data)
    details = (str(payload.get(key) or "") for key in ("store", "key", "proposer", "via", "time", "plan"))
    record = ReceiptRecord(path, name, sha256, kind, problem, *details)
    db.execute("INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", record)
    # Memory receipts and endorsements may be many, so each is hashed again only when its memory is a hit.
    if kind not in (Kind.MEMORY, Kind.ENDORSEMENT):
        db.execute("REPLACE INTO watched VALUES (?, '', ?)", (path, sha256))
    if kind != Kind.MEMORY:
        return was_of_authority or kind in _OF_AUTHORITY
    for change in payload["changes"]:
        touched.setdefault(change["id"], set())
        version = (change["id"], name, payload["store"], payload["key"], change["action"], change["source"])
        lists = (" ".join(change["after"]), " ".join(change.get("evidence", ())))
        db.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (*version, change["sha256"], *lists))
    return was_of_authority


def _resolve(index: Refreshable) -> Authority:
    unusual = index.db.execute("SELECT path, kind FROM receipts WHERE kind != 'memory'").fetchall()
    kinds = {kind for _, kind in unusual}
    if Kind.NEWER in kinds and Kind.POLICY not in kinds:
        raise policy_chain.newer_release_error()
    paths = [path for path, kind in unusual if kind in _OF_AUTHORITY]
    return policy_chain.resolve((checked_receipt(path, index.tree.read(path)) for path in paths), index.pin)


def _affected_by(index: Refreshable, old: Authority, new: Authority) -> set[str]:
    """Returns the memories whose standing a change of authority may have altered."""

    def ids(table: str, column: str, values: set[str] | frozenset[str]) -> set[str]:
        sql = f"SELECT id FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))"
        return {row[0] for row in index.db.execute(sql, (json.dumps(list(values)),))} if values else set()

    def rights(authority: Authority, key: str) -> object:
        held = [authority.policy.approvers.get(key), *authority.grants.get(key, ())]
        return [grant and (tuple(grant.sources), grant.add_only) for grant in held]

    # Gaps and counts of people tie a memory to keys other than its signer's. Such changes are rare.
    has_gap = bool(old.gap_terms or new.gap_terms)
    counts_changed = old.heads != new.heads and max(old.policy.format, new.policy.format) > 1
    if old.root != new.root or has_gap or counts_changed:
        return {row[0] for row in index.db.execute("SELECT id FROM versions UNION SELECT id FROM memories")}
    endorsed = {name for name in {*old.endorsers, *new.endorsers} if old.endorsers.get(name) != new.endorsers.get(name)}
    keys = {key for key in {*old.grants, *new.grants} if rights(old, key) != rights(new, key)}
    sources = {name for name, _ in old.policy.sources.items() ^ new.policy.sources.items()}
    return (
        ids("versions", "key", keys)
        | ids("versions", "receipt", (old.keep ^ new.keep) | endorsed)
        | ids("memories", "source", sources)
    )


# Reading memory files, putting them to the verifier, and recording the result in the index.

_NOTHING = Memory({}, Body("", ""))


class Refreshable(Protocol):
    """What a refresh needs of an index."""

    db: sqlite3.Connection
    tree: Tree
    pin: Pin
    searchable: bool

    def state(self) -> dict[str, str]:
        """Returns the recorded pin and authority, or nothing if the index is new."""

    def file_hash(self, path: str) -> str:
        """Returns the hash of a file as it is now, or "" if it cannot be read."""

    def changed_watched_files(self) -> set[str]:
        """Returns the watched paths whose hashes are not the recorded ones."""


class _File(NamedTuple):
    path: str
    sha256: str | None
    memory: Memory
    finding: FileState


def examine(index: Refreshable, authority: Authority, touched: Mapping[str, set[str]]) -> None:
    """Verifies again each id in `touched`, which gives any paths that are new for it."""
    examiner = _Examiner(index, authority)
    new_paths = {identifier: paths | examiner.forget(identifier) for identifier, paths in touched.items()}
    items = tracked(sorted(new_paths.items()), "Checking memory", long_from=5000)
    documents = (document for item in items for document in examiner.record(*item))
    if index.searchable:
        fulltext.add(index.db, documents)
    else:
        for _ in documents:
            pass


class _Examiner:
    def __init__(self, index: Refreshable, authority: Authority) -> None:
        self._index = index
        self._db = index.db
        self._authority = authority
        self._ledger = Ledger(index.db, authority)
        self._trace_hashes: dict[str, str] = {}
        # Without those that are gone, or are now reached through a symlink.
        self._folders = {path for (path,) in self._db.execute("SELECT path FROM folders")}
        self._rows = RowWriter(self._db, authority, index.tree)

    def forget(self, identifier: str) -> set[str]:
        """Drops what is recorded about an id, and returns the paths where it was."""
        if identifier:
            self._db.execute("DELETE FROM watched WHERE id = ?", (identifier,))
        return self._rows.forget(identifier)

    def record(self, identifier: str, paths: set[str]) -> Iterator[fulltext.IndexedDocument]:
        history = self._ledger.history_of(identifier)
        files: list[_File] = []
        for path in sorted(paths):
            file = self._judge(identifier, path, history)
            if file and file.finding == OK and any(earlier.finding == OK for earlier in files):
                file = file._replace(finding=rules.SECOND_COPY)
            if file:
                files.append(file)
        absence = None if files else rules.judge_absence(history, self._authority)
        if absence:
            files.append(_File(f"memory/{identifier}.md", None, _NOTHING, absence))
        for file in files:
            document = self._rows.insert(identifier, *file, history)
            if document:
                yield document

    def _judge(self, identifier: str, path: str, history: History) -> _File | None:
        tree = self._index.tree
        data = tree.read(path, limits.MEMORY_BYTES)
        if data is None:
            folder, _, name = path.rpartition("/")
            listed = (entry.encode(errors="replace").decode() for entry in tree.entries(folder))
            if name not in listed or folder not in self._folders:
                return None
            return _File(path, "", _NOTHING, rules.UNREADABLE)
        if path.rpartition("/")[0] not in self._folders or (path.endswith("/.gitkeep") and not normalise(data).strip()):
            return None
        sha256 = content_hash(data)
        try:
            memory = parse_memory(decode(data, path, limits.MEMORY_BYTES), path)
            finding = rules.judge_file(path, sha256, memory.fields, history, self._authority)
        except Refused as error:
            cause = _without_quotation(str(error).removeprefix(path))
            memory, finding = _NOTHING, rules.judge_unparsed(cause, history)
        if finding == OK:
            finding, trace = rules.judge_evidence(memory.fields.get("evidence_refs", ()), self._hash_of_trace)
            if trace:
                self._watch(trace_path(trace), identifier, self._hash_of_trace(trace))
        # A revoked key can leave thousands of files, and only a new receipt can fix them.
        if finding.status not in (FileStatus.OK, FileStatus.REVOKED):
            self._watch(path, identifier, self._index.file_hash(path))
        return _File(path, sha256, memory, finding)

    def _hash_of_trace(self, trace: str) -> str:
        if trace not in self._trace_hashes:
            self._trace_hashes[trace] = self._index.file_hash(trace_path(trace))
        return self._trace_hashes[trace]

    def _watch(self, path: str, identifier: str, sha256: str) -> None:
        self._db.execute("REPLACE INTO watched VALUES (?, ?, ?)", (path, identifier, sha256))


def _without_quotation(message: str) -> str:
    """Takes an unapproved file's own words out of a message, since a search passes it on to agents."""
    quotation = re.compile(r"(?s)`.*`")
    return quotation.sub(lambda m: m[0] if re.fullmatch(r"`[\w-]{1,20}`", m[0]) else "`…`", message).lstrip(",: ")


# Writing the verifier's finding on each memory file into the table `memories`.

_INSERT = f"INSERT INTO memories VALUES (NULL{', ?' * (len(MemoryRow._fields) - 1)})"


class RowWriter:
    """Serves one refresh, after its receipts are recorded."""

    def __init__(self, db: sqlite3.Connection, authority: Authority, tree: Tree) -> None:
        self._db = db
        self._tree = tree
        self._authority = authority
        self._was_empty = not db.execute("SELECT 1 FROM memories LIMIT 1").fetchone()
        self._sizes: dict[str, int] = {}
        self._signings: dict[str, tuple[str, bool]] = {}

    def forget(self, identifier: str) -> set[str]:
        """Drops the rows of an id, and returns the paths where it was."""
        if self._was_empty:
            return set()
        select = "SELECT rowid, path FROM memories WHERE folded_id = ? AND id = ?"
        rows = self._db.execute(select, (collision_key(identifier), identifier)).fetchall()
        for rowid, _ in rows:
            fulltext.remove(self._db, rowid)
            self._db.execute("DELETE FROM memories WHERE rowid = ?", (rowid,))
        return {path for _, path in rows}

    def insert(
        self, identifier: str, path: str, sha256: str | None, memory: Memory, finding: FileState, history: History
    ) -> fulltext.IndexedDocument | None:
        """Adds a file's row, and returns what a search should find it by, if anything."""
        fields, body = memory
        # A bad file's own word on its source is not taken over its receipt's.
        source_name = history.heads[0].source if history.heads else fields.get("source", "")
        source = self._authority.policy.sources.get(source_name)
        visibility = serving.visibility_of(fields, source)
        receipt = history.current.receipt if history.current else ""
        approved, autosaved = self._signing(receipt)
        row = MemoryRow(
            rowid=0,
            id=identifier,
            folded_id=collision_key(identifier),
            path=path,
            sha256=sha256,
            status=finding.status,
            detail=finding.detail,
            receipt=receipt,
            type=fields.get("type", ""),
            source=source_name,
            visibility=visibility,
            lifecycle=fields.get("lifecycle", "active"),
            priority=source.priority if source else 0,
            size=estimate_tokens(body.text + body.context),
            key=fields["key"].casefold() if "key" in fields else None,
            project=_text(fields, "project"),
            created=_text(fields, "created"),
            updated=_text(fields, "updated"),
            valid_from=_text(fields, "valid_from"),
            valid_until=_text(fields, "valid_until"),
            applies_to=_list(fields, "applies_to"),
            depends_on=_list(fields, "depends_on"),
            supersedes=_list(fields, "supersedes"),
            standing=standing_of(fields, autosaved),
            care=self._care(fields, history, autosaved),
            approved=approved,
            autosaved=autosaved,
            guarded=fields.get("type") == "rule" and bool(Guard(fields)) and not autosaved,
            fields=json.dumps(fields),
        )
        rowid = self._db.execute(_INSERT, row[1:]).lastrowid or 0
        if not body.text or row.lifecycle != "active":
            return None
        labels = [*fields.get("tags", ()), *fields.get("triggers", ()), fields.get("key", "")]
        labels += [anchor.path for anchor in read_anchors(fields) if anchor.path not in body.text]
        text = f"{body.text}\n{body.context}" if body.context else body.text
        return fulltext.IndexedDocument(rowid, body.title, text, " ".join(map(str, labels)), row.created or "")

    def _signing(self, receipt: str) -> tuple[str, bool]:
        """Returns when a receipt was signed, and whether it was by autosave."""
        if receipt not in self._signings:
            found = self._db.execute("SELECT time, key, via FROM receipts WHERE name = ?", (receipt,)).fetchone()
            time, key, via = found or ("", "", "")
            self._signings[receipt] = time, not serving.is_approved_by_a_person(self._authority.via_of(key, via))
        return self._signings[receipt]

    def _care(self, fields: Mapping[str, Any], history: History, autosaved: bool) -> ReviewLevel:
        """Judges by the smallest approval that the memory was ever a part of."""
        receipts = history.counting
        if not receipts:
            return ReviewLevel.BULK
        care = ReviewLevel.of(min(map(self._size_of, receipts)))
        if care != ReviewLevel.BULK and len(receipts) == 1 and self._was_imported(fields):
            return ReviewLevel.BULK
        return min(care, ReviewLevel.BATCH) if autosaved else care

    def _was_imported(self, fields: Mapping[str, Any]) -> bool:
        """Tells whether it came from a guidance file or an import. Evidence is read only for what stands."""
        if read_follows(fields):
            return True
        if standing_of(fields, autosaved=False) < Standing.RULE:
            return False
        for trace in fields.get("evidence_refs", ()):
            with suppress(ValueError, RecursionError):
                record = json.loads(self._tree.read(trace_path(trace)) or b"")
                if isinstance(record, dict) and record.get("trust") in (Basis.IMPORT, Basis.GUIDANCE):
                    return True
        return False

    def _size_of(self, receipt: str) -> int:
        if receipt not in self._sizes:
            select = "SELECT count(*) FROM versions WHERE receipt = ?"
            self._sizes[receipt] = self._db.execute(select, (receipt,)).fetchone()[0]
        return self._sizes[receipt]


def _text(fields: Mapping[str, Any], key: str) -> str | None:
    return str(fields[key]) if key in fields else None


def _list(fields: Mapping[str, Any], key: str) -> str | None:
    return json.dumps(fields[key]) if fields.get(key) else None


# The index's tables.

_TABLES = """
CREATE TABLE state (name TEXT PRIMARY KEY, value TEXT);

-- The folders under memory/ and traces/receipts/, as last listed.
CREATE TABLE folders (path TEXT PRIMARY KEY, stamp TEXT, digest TEXT) WITHOUT ROWID;
CREATE TABLE listings (path TEXT PRIMARY KEY, entries TEXT);

-- Files that every read hashes again: policy receipts, and the few known to be bad.
CREATE TABLE watched (path TEXT, id TEXT, sha256 TEXT, PRIMARY KEY (id, path)) WITHOUT ROWID;

-- kind is memory, policy, newer (from a later release) or invalid.
CREATE TABLE receipts (
    path TEXT PRIMARY KEY, name TEXT, sha256 TEXT, kind TEXT, problem TEXT,
    store TEXT, key TEXT, proposer TEXT, via TEXT, time TEXT, plan TEXT
);
CREATE INDEX receipts_by_name ON receipts (name);
CREATE INDEX unusual_receipts ON receipts (kind) WHERE kind != 'memory';

CREATE TABLE versions (
    id TEXT, receipt TEXT, store TEXT, key TEXT, action TEXT, source TEXT, sha256 TEXT, after TEXT, evidence TEXT
);
CREATE INDEX versions_by_id ON versions (id);
CREATE INDEX versions_by_receipt ON versions (receipt);

-- One row for each file under memory/, and one with no sha256 for an approved memory that has no file.
CREATE TABLE memories (
    rowid INTEGER PRIMARY KEY, id TEXT, folded_id TEXT, path TEXT, sha256 TEXT,
    status TEXT, detail TEXT, receipt TEXT,
    type TEXT, source TEXT, visibility TEXT, lifecycle TEXT, priority INTEGER, size INTEGER,
    key TEXT, project TEXT, created TEXT, updated TEXT, valid_from TEXT, valid_until TEXT,
    applies_to TEXT, depends_on TEXT, supersedes TEXT,
    standing INTEGER, care INTEGER, approved TEXT, autosaved INTEGER, guarded INTEGER, fields TEXT
);
CREATE INDEX memories_by_id ON memories (folded_id);
CREATE INDEX bad_memories ON memories (path) WHERE status != 'ok';
CREATE INDEX keyed_memories ON memories (key) WHERE key IS NOT NULL;
CREATE INDEX dependent_memories ON memories (depends_on) WHERE depends_on IS NOT NULL;
CREATE INDEX superseding_memories ON memories (supersedes) WHERE supersedes IS NOT NULL;
CREATE INDEX guarded_memories ON memories (guarded) WHERE guarded = 1;
CREATE INDEX scoped_memories ON memories (applies_to, approved, status, lifecycle)
WHERE status = 'ok' AND lifecycle = 'active' AND applies_to IS NOT NULL;
CREATE INDEX standing_memories ON memories (
    standing DESC, care DESC, priority DESC, approved DESC, size, id,
    receipt, applies_to, autosaved, source, visibility, project, valid_from, valid_until, status, lifecycle
) WHERE status = 'ok' AND lifecycle = 'active';

PRAGMA user_version = 1
"""


def create(db: sqlite3.Connection) -> None:
    """Makes the tables in an empty database."""
    # executescript would commit the caller's transaction.
    for statement in _TABLES.split(";"):
        db.execute(statement)
    fulltext.create(db)
