"""Importing the memory of another store or tool."""

from __future__ import annotations

from pathlib import Path

from engram.approval.consent import Consent
from engram.changes.saving import PathLike, save_batches, store_for_notes
from engram.plans.from_import import from_import
from engram.plans.plan import Plan
from engram.recall.stores import Stores


def import_memory(stores: Stores, path: PathLike, *, scope: str = "", consent: Consent) -> Plan:
    """Plans a JSONL file, a store of the TypeScript Engram or a folder of notes, as one approval."""
    store_for_notes(stores, scope)
    return save_batches(stores, lambda view: [from_import(view, Path(path), scope)], consent=consent)
