"""The receipts and evidence that no commit may take out of a store."""

from __future__ import annotations

from engram.recall import tables
from engram.recall.index import Index
from engram.records.trace import trace_path


def lasting_receipts(index: Index) -> set[str]:
    """Their paths. A revoked receipt is among them, since it holds its place in the order; a stranger's is not."""
    authority = index.authority
    lineage = {authority.root, *authority.former_roots}
    return {
        path
        for path, name, store, key in index.rows("SELECT path, name, store, key FROM receipts WHERE kind != 'invalid'")
        if name in lineage or store in authority.former_roots or (store == authority.root and key in authority.grants)
    }


def is_lasting_trace(index: Index, path: str) -> bool:
    """True if an approved version cites it, unless it went with a memory that was removed."""
    trace = path.rpartition("/")[2].removesuffix(".jsonl")
    cited = released = False
    for row in (
        index.rows("SELECT * FROM versions WHERE instr(evidence, ?)", trace) if trace_path(trace) == path else ()
    ):
        history = tables.history_of(index.db, row["id"], index.authority)
        if history.current and history.current.sha256 is None:
            released = True
        elif history.current and history.current.receipt == row["receipt"]:
            return True
        else:
            cited |= row["receipt"] in history.counting
    return cited and not released
