"""Checking a store."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from engram.errors import Refused
from engram.recall.stores import Stores
from engram.recall.verify import Verification, verify
from engram.store.git import Git
from engram.store.location import store_at

if TYPE_CHECKING:
    from engram.teams.pull_request import MergeCheck


def repository_of(stores: Stores) -> Git:
    """The repository, even where a branch has deleted its store."""
    return Git.of(stores.workspace or store_at(os.path.realpath(stores.folder)))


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
        return verify(stores.existing())
    from engram.teams.pull_request import check_merge

    git = repository_of(stores)
    result = check_merge(git, base, head, accept_roots)
    if not result.stores:
        raise Refused(f"Neither side has an Engram store in {git.folder}. Check the folder, or run `engram init`.")
    return result
