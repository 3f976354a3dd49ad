"""Bringing the index up to date: what changed on disk, and which memories that touches."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

from engram.errors import Refused
from engram.formats.layout import RECEIPTS
from engram.formats.memory import id_of_path
from engram.formats.receipt import Kind, Receipt
from engram.git.signatures import checked_receipt
from engram.git.tree_tree import FOLDER, UNSETTLED
from engram.index import tables
from engram.index.examine import Refreshable, examine
from engram.index.rows import listing_digest
from engram.progress import tracked
from engram.text import content_hash
from engram.trust import policy_chain
from engram.trust.authority import Authority
from engram.trust.inspection import DESKTOP_LITTER, ReceiptRecord

_DEEPEST_FOLDER = 32
# The receipts that the authority is worked out from.
_OF_AUTHORITY = (Kind.POLICY, Kind.ENDORSEMENT)


def refresh(index: Refreshable, suspects: set[str]) -> None:
    """Records what has changed on disk. It runs inside the caller's transaction."""
    db = index.db
    state = index.state()
    if not state:
        tables.create(db)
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
    """Reads the policy receipts that an index knows of, checking each again."""
    paths = index.db.execute("SELECT path FROM receipts WHERE kind != 'memory' AND kind = 'policy'").fetchall()
    return [checked_receipt(path, index.tree.read(path)) for (path,) in paths]


def chain_of(index: Refreshable) -> policy_chain.Chain:
    """Returns every policy of the store, of which the authority holds only the outcome."""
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
        raise policy_chain.made_later()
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
