"""Checking the stores as they are, or as a merge would leave them, and fixing what a plain `git revert` did."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from engram.admin.restore import plan_repair
from engram.approval.consent import ConsentOptions, read_consent
from engram.approval.flow import seek_approval
from engram.approval.results import Plan
from engram.errors import Refused
from engram.formats.layout import RECEIPTS
from engram.git.branch import problems_of_place, tip_to_check
from engram.git.location import BRANCH, store_at
from engram.git.repository import Git
from engram.recall.verify import combined, verify
from engram.recall.view import Stores, existing_stores, held_back
from engram.trust.problems import FileStatus, Problem, Verification

if TYPE_CHECKING:
    from engram.teams.results import MergeCheck


def repository_of(stores: Stores) -> Git:
    """Returns the git of the code's checkout, even where a branch has deleted its store."""
    return Git.of_project(stores.on_disk or store_at(os.path.realpath(stores.folder)))


def verify_stores(
    stores: Stores, base: str | None = None, *, head: str | None = None, accept_roots: Collection[str] = ()
) -> Verification | MergeCheck:
    """Judges every file against the receipts, trusting no cache.

    With `base`, judges every store of the repository as merging `head` into that commit would leave it.
    `head` defaults to HEAD and the working tree.
    """
    if base is None:
        if head or accept_roots:
            raise Refused("--head and --accept-root need --base REV. To trust a root here: `engram trust accept`.")
        if stores.updates_branch and stores.workspace and stores.workspace.on_branch and tip_to_check(stores.workspace):
            from engram.teams.pull import follow_fetch

            follow_fetch(stores.workspace)
        problems = problems_of_place(stores.folder, stores.workspace)
        found = existing_stores(stores.workspace) if problems else stores.existing()
        notice = held_back(stores.workspace)
        warnings = [Problem(BRANCH, FileStatus.UNAPPROVED, notice, "Run `engram sync`.")] if notice else []
        return combined([Verification(not problems, problems, warnings), verify(found)])
    from engram.teams.pull_request import check_merge

    git = repository_of(stores)
    store = stores.on_disk
    if store and store.on_branch:
        is_inside = (os.path.realpath(stores.folder) + os.sep).startswith(store.path + os.sep)
        # A base that has a store at its top is a commit of the memory branch, and not of the code.
        if is_inside or git.existing([f"{base}:{RECEIPTS}"]):
            git = Git.of(store)
    result = check_merge(git, base, head, accept_roots)
    if not result.stores:
        raise Refused(f"Neither side has an Engram store in {git.folder}. Check the folder, or run `engram init`.")
    return result


# Fixing what a plain `git revert` did to a store.


def repair(stores: Stores, base: str | None = None, **consent: Unpack[ConsentOptions]) -> Plan:
    """Plans to restore the receipts that a plain `git revert` deleted, and to approve the reversal."""
    checked = read_consent(consent)
    plan = seek_approval(stores, lambda view, _: plan_repair(view, base), checked)
    if plan.commit:
        message = f"Repaired in the signed commit {plan.commit[:10]}. Next: `engram verify`, then push."
        return replace(plan, message=message)
    return plan
