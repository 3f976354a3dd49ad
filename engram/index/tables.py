"""The index's tables."""

from __future__ import annotations

import sqlite3

from engram.index import fulltext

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
    # executescript would commit the caller's transaction.
    for statement in _TABLES.split(";"):
        db.execute(statement)
    fulltext.create(db)
