"""Where `init` puts a store, and when it must not make one."""

from __future__ import annotations

import os

from engram.errors import Refused
from engram.git import absence
from engram.git.branch import short_name
from engram.git.location import (
    BRANCH,
    STORE_FOLDER,
    Store,
    branch_store,
    exists,
    find_workspace,
    is_checkout,
    shown_path,
    store_at,
)
from engram.git.repository import Git, create_repository


def choose_place(start: str, named: str | None, here: bool, on_branch: bool) -> Store:
    """Returns the store that is there, or else the place for a new one, in a repository that it makes if need be."""
    if on_branch and (here or named):
        raise Refused("--branch chooses the store's place itself. Drop --here, --store and ENGRAM_STORE.")
    found = None if here or named else find_workspace(start) or absence.take_up_branch(start)
    if found and on_branch and not found.on_branch:
        raise Refused(
            f"This repository has a store already, at {shown_path(found.path)}, and a second would be a stranger to "
            "it. docs/teams.md says how to move a store to its own branch."
        )
    if found:
        return found
    place = _place_in_tree(start, named, here)
    if exists(place):
        return place
    apart = branch_store(place)
    if apart and exists(apart):
        if place.project == place.worktree:
            return apart
        # Someone who names a folder within the project means a further store.
        return place
    _refuse_second_root(place, store_at(os.path.realpath(start)) if not (here or named) else None)
    if on_branch and apart:
        return apart
    _refuse_if_excluded(place)
    return place


def _place_in_tree(start: str, named: str | None, here: bool) -> Store:
    folder = os.path.realpath(named or start)
    around = store_at(folder).worktree
    if named and not here and around == folder and os.path.isdir(os.path.join(folder, ".git")):
        named = None
    if named and folder.endswith(os.sep + STORE_FOLDER):
        top, path = around or folder.removesuffix(os.sep + STORE_FOLDER), folder
    elif here:
        top, path = folder, folder
    elif named:
        top, path = around or folder, folder
    else:
        top = around or folder
        path = os.path.join(top, STORE_FOLDER)
    if os.path.realpath(path) != path:
        raise Refused(f"path safety: {path} is reached through a symlink. Remove the link.")
    if not is_checkout(top):
        os.makedirs(top, exist_ok=True)
        create_repository(top)
    return store_at(path)


def _refuse_second_root(place: Store, start: Store | None) -> None:
    """Refuses where the repository has a store that this checkout does not show."""
    git = Git.of(place)
    receipts = f"{place.prefix}traces/receipts"
    reason = absence.left_out_of_checkout(start or place)
    apart = branch_store(place)
    if not reason and apart and place.project == place.worktree:
        reason = absence.not_taken_up(apart)
    if reason:
        raise Refused(f"{absence.in_words(reason)} Nothing was made.")
    branches = git.refs("refs/heads/")
    for remote in git.remotes():
        default = git.default_branch(remote)
        if default:
            branches.append(f"refs/remotes/{default}")
    for found in git.existing([f"{ref}:{receipts}" for ref in branches if ref != f"refs/heads/{BRANCH}"]):
        name = short_name(found.partition(":")[0])
        if git.attempt("merge-base", "--is-ancestor", name, "HEAD").returncode:
            command = git.command("merge", name)
        else:
            command = git.command("restore", "--source", name, "--staged", "--worktree", "--", place.prefix or ".")
        raise Refused(
            f"The branch {name} has the project's store, and a second root could never be merged with it. "
            f"To bring it here, run `{command}`. Nothing was made."
        )


def _refuse_if_excluded(place: Store) -> None:
    """Refuses a place that this user keeps out of the repository, by a rule that no commit shares."""
    probe = os.fsencode(f"{place.prefix}memory/rules/a.md") + b"\0"
    answer = Git.of(place).attempt("check-ignore", "--no-index", "--verbose", "-z", "--stdin", data=probe).stdout
    if not answer:
        return
    source, _, pattern = os.fsdecode(answer).split("\0")[:3]
    is_shared = os.path.basename(source) == ".gitignore" and not os.path.isabs(source)
    if not is_shared and not pattern.startswith("!"):
        raise Refused(
            f"{source} keeps {place.prefix or 'memory/'} out of this repository, so nothing was committed. To keep "
            f"memory off the code's branches, run `engram init --branch`. Or remove the line `{pattern}` there."
        )
