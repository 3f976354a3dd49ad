"""Where things wait: candidates, their evidence, wrappers, conflicts and kept edits.

They belong to the clone. Git never removes a clone's main checkout, so that keeps them in its store's `inbox/`.
A linked worktree may be thrown away, so it keeps them under git's common directory. Only `inbox/shared/`, which is
committed, always stays in the checkout. Each place is given as a Store, whose paths start with `inbox/`.
"""

import os
from contextlib import suppress

from engram.store.location import Store, is_store, store_at
from engram.text import content_hash


def inbox_of(store: Store) -> Store:
    """Returns the place to write what waits for this store."""
    if store.git_dir == store.common_dir and not store.on_branch:
        return store
    return _outside_the_checkouts(store)


def inboxes_of(store: Store) -> list[Store]:
    """Returns every place where something may wait for this store, starting with the one that is written to."""
    if store.personal or not store.common_dir:
        return [store]
    places = [inbox_of(store), store, _outside_the_checkouts(store)]
    # A store on its own branch has one checkout.
    for checkout in [] if store.on_branch else _checkouts(store.common_dir):
        path = os.path.normpath(os.path.join(checkout, store.prefix))
        # At the top of a checkout that is no store, a folder called inbox is the project's own.
        if os.path.isdir(path) and os.path.realpath(path) == path and (store.prefix or is_store(path)):
            places.append(store if path == store.path else store_at(path))
    return list(dict.fromkeys(places))


def _outside_the_checkouts(store: Store) -> Store:
    assert store.common_dir
    name = "waiting" if store.on_branch else f"waiting-{content_hash(os.fsencode(store.prefix))[:12]}"
    return Store(os.path.join(store.common_dir, "engram", name), None, None, None)


def _checkouts(common_dir: str) -> list[str]:
    """Lists the clone's checkouts from git's own records, since a hook has no time to start git."""
    found = []
    if os.path.basename(common_dir) == ".git":
        found.append(os.path.dirname(common_dir))
    records = os.path.join(common_dir, "worktrees")
    if os.path.isdir(records):
        for name in sorted(os.listdir(records)):
            with suppress(OSError), open(os.path.join(records, name, "gitdir"), "rb") as file:
                pointer = os.path.join(records, name, os.fsdecode(file.read()).strip())
                found.append(os.path.realpath(os.path.dirname(pointer)))
    return found
