"""Opening the copies of a project's upstreams, each under the root that the project's policy signs."""

from typing import NamedTuple

from engram.index.database import Index, cached_index
from engram.index.open_store import OpenStore
from engram.store.location import Store, shown_path
from engram.store.tree import DiskTree
from engram.trust import upstreams
from engram.trust.authority import Untrusted
from engram.trust.problems import FileStatus, Problem, Remedy


class Copies(NamedTuple):
    opened: list[OpenStore]
    # One for each copy that is absent or cannot be trusted. The project's own memory is served all the same.
    problems: list[Problem]


def open_copies(workspace: OpenStore) -> Copies:
    from engram.index.copies import CopyTree

    copies = Copies([], [])
    for name in workspace.index.authority.policy.upstreams:
        place = place_of_copy(workspace.store, name)
        if not CopyTree(workspace.index.tree, name).exists:
            status, cause = FileStatus.MISSING, "the copy of this upstream is gone"
        else:
            try:
                copies.opened.append(OpenStore(place, index_of_copy(workspace, name), name))
                continue
            except Untrusted:
                status, cause = FileStatus.INVALID, "it does not verify under the root that the policy names"
        copies.problems.append(Problem(shown_path(place.path), status, cause, Remedy.UPDATE_UPSTREAM))
    return copies


def index_of_copy(workspace: OpenStore, name: str) -> Index:
    """Returns a copy's index, which is cached unless the copy is read from a commit."""
    from engram.index.copies import CopyTree

    tree = CopyTree(workspace.index.tree, name)
    pin = upstreams.pin_of(workspace.index.authority.policy.upstreams[name])
    if isinstance(workspace.index.tree, DiskTree):
        return cached_index(place_of_copy(workspace.store, name), tree, pin)
    return Index(tree, pin).update()


def place_of_copy(store: Store, name: str) -> Store:
    """Returns a copy as a store with no repository, which nothing can write to."""
    return Store(store.file(upstreams.folder_of(name)), None, None, None)
