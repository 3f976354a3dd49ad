"""The stores that a folder leads to, and the way to read them."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from engram.errors import Refused
from engram.git.location import Store, find_workspace
from engram.git.tree_tree import DiskTree
from engram.index.database import IndexFault, discard_index, rival_store
from engram.recall.copies import place_of_copy
from engram.recall.view import View, existing_stores
from engram.text import one_line
from engram.trust import upstreams

T = TypeVar("T")


class Stores:
    """Keeps nothing that it has read, so a long-running program sees each change at once."""

    def __init__(
        self, path: str | os.PathLike[str] = ".", store: str | os.PathLike[str] | None = None, take_up: bool = True
    ) -> None:
        self.folder = os.path.abspath(path)
        named = store or os.environ.get("ENGRAM_STORE")
        self.on_disk = find_workspace(self.folder, os.fspath(named) if named else None)
        self._takes_up = take_up

    @cached_property
    def workspace(self) -> Store | None:
        """Returns the project's store. In a new clone, the memory branch is checked out when it is first needed."""
        if self.on_disk or not self._takes_up:
            return self.on_disk
        from engram.git.absence import take_up_branch

        return take_up_branch(self.folder)

    @cached_property
    def absence(self) -> str | None:
        """Says why the project's store is not here, if it has one, and which command brings it."""
        if self.workspace:
            return None
        from engram.git.absence import explain_absence

        return explain_absence(self.folder)

    def existing(self) -> list[Store]:
        """Returns the workspace store and then the personal one, and refuses if there is neither."""
        stores = existing_stores(self.workspace)
        if not stores:
            nothing = f"There is no Engram store at or above {self.folder}. Run `engram init`, or use --store."
            raise Refused(self.absence or nothing)
        return stores

    def view(self, actor: str | None = None) -> View:
        """Opens the stores as this actor may see them. With no actor, the reader is the person at the keyboard."""
        self.existing()
        view = View.open(self.workspace, actor)
        if self.absence:
            view.notices.append(self.absence)
        rival = rival_store(self.workspace) if self.workspace else None
        if rival:
            view.notices.append(one_line(rival.sentence()))
        return view

    def read(self, read: Callable[[View], T], actor: str | None = None) -> T:
        """Calls `read` with a view, and once more with a new index if the old one proves damaged."""
        return self.retry_with_new_index(lambda: read(self.view(actor)))

    def retry_with_new_index(self, work: Callable[[], T]) -> T:
        """Does the work again if the index is damaged, which can show at any query. It is only a cache."""
        try:
            return work()
        except IndexFault:
            self.discard_indexes()
            return work()

    def discard_indexes(self) -> None:
        for store in self.existing():
            discard_index(store)
            for name in DiskTree(store.path).entries(upstreams.FOLDER):
                discard_index(place_of_copy(store, name))
