"""Renewing the copies of upstream stores. It needs no key: a copy counts by its own receipts, under a signed root."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

from engram.admin.copy import held_copy, remove_empty_folders, write_copy, writes_for
from engram.admin.entries import entry_of, signed_policy, workspace_of
from engram.admin.summary import Difference, differences
from engram.admin.upstreams import fetch_store
from engram.approval.flow import locked
from engram.errors import EngramError, Refused
from engram.formats.policy import Upstream
from engram.git.location import Store
from engram.git.repository import Git
from engram.recall.stores import Stores
from engram.text import count
from engram.trust import upstreams


class CopyState(StrEnum):
    CURRENT = "current"
    UPDATED = "updated"
    # Only a check finds this: the copy is not what the URL serves.
    DIFFERS = "differs"
    # The URL could not be reached, or what it serves may not replace the copy.
    FAILED = "failed"


class UpdatedCopy(NamedTuple):
    name: str
    state: CopyState
    changes: list[Difference]
    # Why it failed, or how it differs beyond its changes.
    problem: str = ""


class UpdatedUpstreams(NamedTuple):
    ok: bool
    upstreams: list[UpdatedCopy]
    # What to run to share the update. It is empty if nothing was written.
    next_step: str = ""

    def __bool__(self) -> bool:
        return self.ok


def upstream_update(
    stores: Stores, name: str | None = None, url: str | None = None, *, check: bool = False
) -> UpdatedUpstreams:
    """Makes one copy, or each, what its URL serves. With `check`, it only compares them.

    A named one is refused if it cannot be updated. Among all, one that fails does not hold back the others.
    """
    store, policy = workspace_of(stores), signed_policy(stores)
    if name is not None:
        results = [_update(stores, store, name, entry_of(policy, name), url, check)]
    elif url is not None:
        raise Refused("A URL is for one upstream. Name it too.")
    else:
        results = []
        for each, entry in policy.upstreams.items():
            try:
                results.append(_update(stores, store, each, entry, None, check))
            except EngramError as error:
                results.append(UpdatedCopy(each, CopyState.FAILED, [], str(error)))
    states = {result.state for result in results}
    next_step = _how_to_share(store) if CopyState.UPDATED in states else ""
    return UpdatedUpstreams(states <= {CopyState.CURRENT, CopyState.UPDATED}, results, next_step)


def _update(stores: Stores, store: Store, name: str, entry: Upstream, url: str | None, check: bool) -> UpdatedCopy:
    # A path in a policy means something else on each machine, and could make one of them publish its own files.
    if url is None and upstreams.is_local(entry.url):
        raise Refused(f"The URL of {name} is local, so it must be given: `engram upstream update {name} URL`.")
    fetched = fetch_store(entry.url if url is None else url, entry.root, stores.folder)
    with locked([store]):
        held = held_copy(store, name, entry)
        changes = differences(held.contents, fetched.contents, entry.excepted)
        dropped = upstreams.dropped_receipts(held.receipts, fetched.files)
        if dropped:
            problem = (
                f"The copy of {name} has {count(len(dropped), 'receipt')} that its URL does not serve, such as "
                f"{dropped[0]}. Either that store went back in time, or the copy holds what it never merged. Nothing "
                "was changed. Ask its admins; to start afresh, an admin here removes the upstream and adds it again."
            )
            if not check:
                raise Refused(problem)
            return UpdatedCopy(name, CopyState.DIFFERS, changes, problem)
        writes = writes_for(store, name, fetched.files)
        if check:
            return UpdatedCopy(name, CopyState.DIFFERS if writes else CopyState.CURRENT, changes)
        if writes:
            write_copy(store, name, writes)
        remove_empty_folders(store)
    return UpdatedCopy(name, CopyState.UPDATED if writes else CopyState.CURRENT, changes)


def _how_to_share(store: Store) -> str:
    if store.on_branch:
        return "engram sync"
    git, folder = Git.of(store), store.prefix + upstreams.FOLDER
    return f"{git.command('add', '--all', folder)} && {git.command('commit', '-m', 'Update upstream memory', folder)}"
