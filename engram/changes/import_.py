"""Importing the memory of another store or tool."""

from __future__ import annotations

from pathlib import Path

from engram.approval.consent import Consent
from engram.changes.save import PathLike, save_batches, store_for_notes
from engram.plans.bulk import remember_declined
from engram.plans.from_import import from_import
from engram.plans.plan import Plan
from engram.plans.reimport import plan_import
from engram.recall.stores import Stores


def import_memory(stores: Stores, path: PathLike, *, scope: str = "", consent: Consent) -> Plan:
    """Plans a JSONL file, a store of the TypeScript Engram or a folder of notes, as one approval."""
    store_for_notes(stores, scope)
    plan = save_batches(
        stores, lambda view: [from_import(view, Path(path), scope)], planner=plan_import, consent=consent
    )
    remember_declined(stores, plan)
    return plan
