"""Putting an index's receipts and traces to the rules on what no commit may take out of a store."""

from __future__ import annotations

from collections.abc import Set

from engram.formats.layout import trace_path
from engram.index.database import Index
from engram.index.ledger import Ledger
from engram.trust import permanence


def lasting_receipts(index: Index) -> set[str]:
    """Returns the paths of the receipts that last."""
    ledger = Ledger.of(index)
    records = ledger.receipts()
    return {record.path for record in records if permanence.is_lasting(record, index.authority, ledger.histories_in)}


def lasting_traces(index: Index, paths: Set[str]) -> set[str]:
    """Returns those of the paths that are traces which last."""
    if not paths:
        return set()
    ledger = Ledger.of(index)
    citations = []
    for change in ledger.changes():
        traces = {path for path in map(trace_path, change.evidence) if path in paths}
        if traces:
            citations.append((ledger.history_of(change.id), change.version.receipt, traces))
    return permanence.lasting_traces(citations)
