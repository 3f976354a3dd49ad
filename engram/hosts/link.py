"""Linking and unlinking, from the plan to the files."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from engram import home
from engram.agent_shell import in_agent_shell, require_person
from engram.approval import scratch
from engram.errors import EngramError, Refused
from engram.git.location import store_at
from engram.hosts.advice import what_to_commit
from engram.hosts.catalogue import HOSTS
from engram.hosts.files import LinkChange
from engram.hosts.installed import linked_identity
from engram.hosts.plan import LinkPlan, apply, plan_link, plan_unlink
from engram.recall.rights import rights_of
from engram.recall.stores import Stores

# Is shown the changes before they are made, and says whether to make them.
Confirm = Callable[[list[LinkChange]], bool]

_WHY_PUT_BACK = "`take-control --move` took these rules out, and agents get them only while linked. Put them back?"


class Linked(NamedTuple):
    hosts: list[str]
    changes: list[LinkChange]
    written: bool
    notes: list[str]


def link(
    stores: Stores,
    hosts: Sequence[str] = (),
    *,
    identity: str | None = None,
    local: bool = False,
    share: bool = False,
    dry_run: bool = False,
    confirm: Confirm | None = None,
) -> Linked:
    """Sets up these hosts or, given none, those found in the project or on PATH. It upgrades an older link."""
    workspace = stores.workspace
    if not workspace:
        raise Refused(f"There is no Engram store at or above {stores.folder}. Run `engram init` first.")
    plan = plan_link(
        _top(stores),
        _names(hosts),
        identity=identity,
        store=None if workspace.on_branch else workspace.path,
        local=local,
        share=share,
        state_folder=_state(),
    )
    for host, actor in plan.identities.items():
        # An identity that reads less is given fewer rules and guards.
        if not dry_run and linked_identity(plan.project, host) not in (None, actor):
            require_person("change the identity of a linked host")
    if share:
        how = "shared by `engram sync`" if workspace.on_branch else "committed with their work"
        plan.notes.append(f"Agents' proposals go to the store's inbox/shared/, to be {how}.")
    for actor in dict.fromkeys(plan.identities.values()):
        if not stores.read(partial(rights_of, actor=actor)).proposes:
            plan.notes.append(f"The policy lets `{actor}` propose nothing, so its agents will only recall.")
    linked = _carry_out(plan, dry_run, confirm)
    if linked.written and plan.changes:
        linked.notes.insert(0, what_to_commit(plan.project, [change.path for change in plan.changes], local))
    if linked.written or not (dry_run or linked.changes):
        scratch.end(workspace, "the project was linked")
        signed_by_agent = "" if in_agent_shell() else scratch.tell_once(workspace)
        if signed_by_agent:
            linked.notes.append(signed_by_agent)
    return linked


def unlink(
    stores: Stores, hosts: Sequence[str] = (), *, dry_run: bool = False, confirm: Confirm | None = None
) -> Linked:
    """Takes out what `link` put in, for these hosts or for all. It works even once the store is gone."""
    if not dry_run:
        require_person("unlink a host, which turns its guards off")
    plan = plan_unlink(_top(stores), _names(hosts), state_folder=_state())
    unlinked = _carry_out(plan, dry_run, confirm)
    if unlinked.changes and not (unlinked.written or dry_run):
        return unlinked
    back = offer_moved_rules(stores, plan.hosts, dry_run=dry_run, confirm=confirm)
    changes, notes = [*unlinked.changes, *back.changes], [*unlinked.notes, *back.notes]
    return Linked(plan.hosts, changes, unlinked.written or back.written, notes)


def offer_moved_rules(stores: Stores, hosts: Sequence[str], *, dry_run: bool, confirm: Confirm | None) -> Linked:
    """Offers to put back what `take-control --move` took out, for these hosts, which Engram will no longer tell."""
    # The planner is slow to import, and `link` does not need it.
    from engram.memory.take_control import rules_to_put_back

    try:
        found = stores.read(rules_to_put_back) if stores.workspace else []
    except EngramError as error:
        return Linked(list(hosts), [], False, [f"No rule that was moved out of a file can be put back: {error}"])
    files, changes = [], []
    for file in found:
        name = Path(os.path.relpath(file.path, _top(stores))).as_posix()
        # A file such as CLAUDE.md is one host's own. AGENTS.md is everyone's.
        owners = {host for host in HOSTS if host in name.lower()}
        if not owners or not owners.isdisjoint(hosts):
            files.append(file)
            changes.append(LinkChange(name, file.old.encode(), file.new.encode(), _WHY_PUT_BACK))
    if dry_run or not changes:
        return Linked(list(hosts), changes, False, [])
    if confirm and not confirm(changes):
        note = "The rules that were moved stay in memory only. To put them back in their files, run this again."
        return Linked(list(hosts), [], False, [note])
    return Linked(list(hosts), changes, True, [file.write() for file in files])


def _top(stores: Stores) -> Path:
    """Returns where the hosts are started: the store's project, unless this folder lies outside it."""
    folder = Path(stores.folder).resolve()
    if stores.workspace and folder.is_relative_to(stores.workspace.project):
        return Path(stores.workspace.project)
    return Path(store_at(str(folder)).worktree or folder)


def _names(hosts: Sequence[str]) -> Sequence[str]:
    return [hosts] if isinstance(hosts, str) else hosts


def _state() -> Path:
    return Path(home.data_path())


def _carry_out(plan: LinkPlan, dry_run: bool, confirm: Confirm | None) -> Linked:
    changes = plan.all_changes
    written = bool(changes) and not dry_run and (confirm is None or confirm(changes))
    if written:
        apply(plan)
    return Linked(plan.hosts, changes, written, plan.notes)
