"""Mending what a plain `git revert` did to a store."""

from __future__ import annotations

from engram.admin.repair import plan_repair
from engram.approval.consent import Consent
from engram.approval.flow import seek_approval
from engram.approval.plan import Plan
from engram.recall.stores import Stores


def repair(stores: Stores, base: str | None = None, *, consent: Consent) -> Plan:
    """Plans to restore the receipts that a revert deleted, and to approve the reversal."""
    plan = seek_approval(stores, lambda view, _: plan_repair(view, base), consent)
    if plan.commit:
        plan.message = f"Repaired in the signed commit {plan.commit[:10]}. Next: `engram verify`, then push."
    return plan
