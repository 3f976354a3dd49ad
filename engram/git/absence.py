"""A store that the repository has, and that is not on the disk: saying why, and bringing it where that is safe.

These run whenever no store is found, so they start git only if a file hints that there is something to find.
"""

from __future__ import annotations

import os
from contextlib import suppress

from engram.errors import EngramError
from engram.git.location import (
    BRANCH,
    POINTER,
    STORE_FOLDER,
    Store,
    branch_store,
    has_pointer,
    is_store,
    shown_path,
    store_at,
    upwards,
)
from engram.git.pointer import rival_of
from engram.trust.problems import FileStatus, Problem

_SPARSE_PATTERNS = os.path.join("info", "sparse-checkout")


def take_up_branch(folder: str) -> Store | None:
    """Checks the memory branch out, if the clone has fetched it and a pin or the remote's pointer vouches for it."""
    place = branch_store(store_at(os.path.realpath(folder)))
    if not place or not _may_have_branch(place):
        return None
    from engram.git import branch

    # Whatever stops it, `explain_absence` then names a command that shows the cause.
    with suppress(EngramError, OSError):
        offer = branch.find_offer(place)
        root = branch.vouched_root(offer) if offer else None
        if offer and root:
            return branch.take_up(offer, root)
    return None


def problems_of_place(folder: str, workspace: Store | None) -> list[Problem]:
    """Returns what is wrong with where the project's store is: it is not on the disk, or another claims its place."""
    problem = rival_of(workspace) if workspace else _find_absence(folder)
    return [problem] if problem else []


def explain_absence(folder: str) -> str | None:
    """Says why no store was found here although the repository has one, and which command brings it."""
    problem = _find_absence(folder)
    return in_words(problem) if problem else None


def in_words(absence: Problem) -> str:
    return f"{absence.detail[0].upper()}{absence.detail[1:]}. {absence.remedy}"


def _find_absence(folder: str) -> Problem | None:
    around = store_at(os.path.realpath(folder))
    if around.git_dir and os.path.exists(os.path.join(around.git_dir, _SPARSE_PATTERNS)):
        problem = left_out_of_checkout(around)
        if problem:
            return problem
    place = branch_store(around)
    return not_taken_up(place) if place and _may_have_branch(place) else None


def left_out_of_checkout(around: Store) -> Problem | None:
    """Describes a store that HEAD has at or above this folder, for a checkout that lacks it."""
    from engram.git.repository import Git

    git = Git.of(around)
    prefixes = []
    for folder in upwards(around.path):
        for path in (os.path.join(folder, STORE_FOLDER), folder):
            if not is_store(path):
                prefixes.append(around._replace(path=path).prefix)
    found = git.existing([f"HEAD:{prefix}traces/receipts" for prefix in prefixes])
    if not found:
        return None
    prefix = found[0].removeprefix("HEAD:").removesuffix("traces/receipts")
    # A store at the top shares its folder with files that are none of its own.
    parts = [prefix.removesuffix("/")] if prefix else ["memory", "traces", "policies", "inbox"]
    if git.is_on("core.sparseCheckout"):
        command = git.command("sparse-checkout", "add", *(part.removesuffix("/.engram") for part in parts))
        detail = "this sparse checkout leaves out the project's memory"
    else:
        command = git.command("restore", "--source", "HEAD", "--staged", "--worktree", "--", *parts)
        detail = "the project's memory is in HEAD, but its files are deleted"
    path = shown_path(os.path.normpath(os.path.join(git.folder, prefix)))
    return Problem(path, FileStatus.MISSING, detail, f"Run `{command}`.")


def not_taken_up(place: Store) -> Problem | None:
    """Describes a memory branch that has no checkout in this clone."""
    from engram.git import branch

    offer = branch.find_offer(place)
    if offer and not branch.vouched_root(offer):
        detail = f"neither a pin nor the remote's default branch vouches for the memory on {offer.name}"
        remedy = "Run `engram sync` to look again, or ask an admin for the store's id and run `engram trust accept ID`."
        return Problem(offer.name, FileStatus.UNAPPROVED, detail, remedy)
    if offer:
        state = "is not checked out yet"
    elif has_pointer(place) or branch.code_git(place).existing([f"HEAD:{POINTER}"]) or branch.announced_root(place):
        state = "this clone lacks"
    else:
        return None
    detail = f"the project's memory is on the branch {BRANCH}, which {state}"
    return Problem(BRANCH, FileStatus.MISSING, detail, "Run `engram sync`.")


def _may_have_branch(place: Store) -> bool:
    common_dir = place.common_dir or ""
    signs = [
        os.path.join(common_dir, "refs", "heads", BRANCH),
        os.path.join(common_dir, "refs", "remotes", "origin", BRANCH),
        # Only git can read the refs in a table, and a sparse checkout may leave the pointer out.
        os.path.join(common_dir, "reftable"),
        os.path.join(store_at(place.project).git_dir or "", _SPARSE_PATTERNS),
    ]
    if has_pointer(place) or any(map(os.path.exists, signs)):
        return True
    with suppress(OSError), open(os.path.join(common_dir, "packed-refs"), "rb") as refs:
        return f"/{BRANCH}\n".encode() in refs.read()
    return False
