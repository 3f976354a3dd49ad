"""Opening the copies of a project's upstreams, each under the root that the project's policy signs."""

from contextlib import suppress
from typing import TYPE_CHECKING

from engram.git.location import Store, shown_path
from engram.git.tree_tree import DiskTree
from engram.index.database import Index, cached_index
from engram.index.open_store import OpenStore
from engram.trust import upstreams
from engram.trust.authority import Untrusted

if TYPE_CHECKING:
    from engram.trust.problems import Problem


class Copies:
    """The copies that open, and a problem for each of the rest. The project's own memory is served all the same."""

    def __init__(self, workspace: OpenStore | None) -> None:
        self.opened: list[OpenStore] = []
        self.problems: list[Problem] = []
        if workspace:
            for name in workspace.index.authority.policy.upstreams:
                self._open(workspace, name)

    def _open(self, workspace: OpenStore, name: str) -> None:
        from engram.index.copies import CopyTree

        place = place_of_copy(workspace.store, name)
        exists = CopyTree(workspace.index.tree, name).exists
        if exists:
            with suppress(Untrusted):
                self.opened.append(OpenStore(place, index_of_copy(workspace, name), name))
                return
        from engram.trust.problems import FileStatus, Problem, Remedy

        status = FileStatus.INVALID if exists else FileStatus.MISSING
        cause = "it does not verify under the root that the policy names" if exists else "this upstream's copy is gone"
        self.problems.append(Problem(shown_path(place.path), status, cause, Remedy.UPDATE_UPSTREAM))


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
