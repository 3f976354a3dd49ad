"""Pull requests, hooks and remotes."""

from __future__ import annotations

from collections.abc import Collection

from engram.approval.consent import Consent
from engram.approval.seeking import seek_approval
from engram.changes.repair import plan_repair
from engram.errors import Refused
from engram.plans.plan import Plan
from engram.recall.stores import Stores
from engram.store.location import personal_store
from engram.teams import pre_push, syncing, workflow
from engram.teams.checking import repository_of
from engram.teams.pull_request import MergeCheck


def repair(stores: Stores, base: str | None = None, *, consent: Consent) -> Plan:
    """After a plain `git revert`, plans to restore the receipts that it deleted and to approve the reversal."""
    plan = seek_approval(stores, lambda view, _: plan_repair(view, base), consent)
    if plan.commit:
        plan.message = f"Repaired in the signed commit {plan.commit[:10]}. Next: `engram verify`, then push."
    return plan


def ci_init(
    stores: Stores, source: str | None = None, *, branch: str | None = None, overwrite: bool = False
) -> workflow.Workflow:
    """Writes a GitHub Actions workflow, which installs Engram from `source` and runs `verify --base`."""
    return workflow.write_workflow(repository_of(stores), source, branch, overwrite)


def ci_pre_push(stores: Stores, remote: str, refs: str) -> dict[str, MergeCheck]:
    """The check of each ref in `refs`, which is what git gives a pre-push hook."""
    return dict(pre_push.check_push(repository_of(stores), remote, refs))


def install_hooks(stores: Stores, *, remove: bool = False) -> pre_push.Hook:
    """Adds the check to git's pre-push hook, or takes it out again."""
    return (pre_push.remove if remove else pre_push.install)(repository_of(stores))


def sync(
    stores: Stores, remote: str | None = None, *, personal: bool = False, accept_roots: Collection[str] = ()
) -> list[syncing.Synced]:
    """Pulls, verifies and pushes a workspace store that is a repository, and a personal one that has a remote.

    A `remote` is for the workspace store alone. Only with `personal` is it for the personal store.
    """
    workspace = stores.workspace
    if personal or (workspace and workspace.personal):
        chosen = [personal_store()]
    else:
        chosen = [workspace] if workspace and not workspace.prefix else []
        if not remote and syncing.has_remote(personal_store()):
            chosen = [*filter(syncing.has_remote, chosen), personal_store()]
    if not chosen:
        here = "This store travels with the code, so use `git pull` and `git push`" if workspace else "No store is here"
        raise Refused(f"{here}. For your personal store: `engram sync --personal URL`.")
    return [syncing.sync(store, remote, accept_roots) for store in chosen]
