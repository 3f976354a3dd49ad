"""Importing the memory of another store or tool."""

from __future__ import annotations

from pathlib import Path

from engram.approval.bulk import remember_declined
from engram.approval.consent import Consent
from engram.approval.plan import Plan
from engram.memory.from_import import from_import
from engram.memory.importing import plan_import
from engram.memory.save import PathLike, save_batches, store_for_notes
from engram.recall.stores import Stores


def import_memory(stores: Stores, path: PathLike, *, scope: str = "", consent: Consent) -> Plan:
    """Plans a JSONL file, a store of the TypeScript Engram or a folder of notes, as one approval."""
    store_for_notes(stores, scope)
    plan = save_batches(
        stores, lambda view: [from_import(view, Path(path), scope)], planner=plan_import, consent=consent
    )
    remember_declined(stores, plan)
    return plan
