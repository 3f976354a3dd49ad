"""The receipts and evidence that no commit may take out of a store."""

from __future__ import annotations

from collections.abc import Set

from engram.index import tables
from engram.index.database import Index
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


def lasting_traces(index: Index, paths: Set[str]) -> set[str]:
    """Those of the paths that an approved version cites, unless they went with a memory that was removed."""
    needed: set[str] = set()
    cited: set[str] = set()
    released: set[str] = set()
    for identifier, receipt, evidence in index.rows("SELECT id, receipt, evidence FROM versions") if paths else ():
        if traces := {path for path in map(trace_path, evidence.split()) if path in paths}:
            history = tables.history_of(index.db, identifier, index.authority)
            if history.current and history.current.sha256 is None:
                released |= traces
            elif history.current and history.current.receipt == receipt:
                needed |= traces
            elif receipt in history.counting:
                cited |= traces
    return needed | (cited - released)
