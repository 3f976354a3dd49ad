"""Pull requests, hooks and remotes."""

from __future__ import annotations

from collections.abc import Collection
from typing import Unpack

from engram.api.approving import Approving
from engram.api.checking import InRepository
from engram.approval.consent import Consent
from engram.changes.repair import plan_repair
from engram.errors import Refused
from engram.plans.plan import Plan
from engram.store.location import personal_store
from engram.teams import pre_push, syncing, workflow
from engram.teams.pull_request import MergeCheck


class Collaborating(Approving, InRepository):
    def repair(self, base: str | None = None, **consent: Unpack[Consent]) -> Plan:
        """After a plain `git revert`, plans to restore the receipts that it deleted and to approve the reversal."""
        plan = self._settle(lambda library, _: plan_repair(library, base), **consent)
        if plan.commit:
            plan.message = f"Repaired in the signed commit {plan.commit[:10]}. Next: `engram verify`, then push."
        return plan

    def ci_init(
        self, source: str | None = None, *, branch: str | None = None, overwrite: bool = False
    ) -> workflow.Workflow:
        """Writes a GitHub Actions workflow, which installs Engram from `source` and runs `verify --base`."""
        return workflow.write_workflow(self._git(), source, branch, overwrite)

    def ci_pre_push(self, remote: str, refs: str) -> dict[str, MergeCheck]:
        """The check of each ref in `refs`, which is what git gives a pre-push hook."""
        return dict(pre_push.check_push(self._git(), remote, refs))

    def install_hooks(self, *, remove: bool = False) -> pre_push.Hook:
        """Adds the check to git's pre-push hook, or takes it out again."""
        return (pre_push.remove if remove else pre_push.install)(self._git())

    def sync(
        self, remote: str | None = None, *, personal: bool = False, accept_roots: Collection[str] = ()
    ) -> list[syncing.Synced]:
        """Pulls, verifies and pushes a workspace store that is a repository, and a personal one that has a remote.

        A `remote` is for the workspace store alone. Only with `personal` is it for the personal store.
        """
        workspace = self._workspace
        if personal or (workspace and workspace.personal):
            stores = [personal_store()]
        else:
            stores = [workspace] if workspace and not workspace.prefix else []
            if not remote and syncing.has_remote(personal_store()):
                stores = [*filter(syncing.has_remote, stores), personal_store()]
        if not stores:
            here = (
                "This store travels with the code, so use `git pull` and `git push`"
                if workspace
                else "No store is here"
            )
            raise Refused(f"{here}. For your personal store: `engram sync --personal URL`.")
        return [syncing.sync(store, remote, accept_roots) for store in stores]
