"""The stores that a folder leads to, and the way to read them."""

import os
import sqlite3
from collections.abc import Callable
from typing import TypeVar

from engram.errors import Refused
from engram.index.database import discard_index
from engram.recall.view import View, existing_stores
from engram.store.location import Store, find_workspace

T = TypeVar("T")


class Stores:
    """Keeps nothing that it has read, so a long-running program sees each change at once."""

    def __init__(self, path: str | os.PathLike[str] = ".", store: str | os.PathLike[str] | None = None) -> None:
        self.folder = os.path.abspath(path)
        named = store or os.environ.get("ENGRAM_STORE")
        self.workspace = find_workspace(self.folder, os.fspath(named) if named else None)

    def existing(self) -> list[Store]:
        """Returns the workspace store and then the personal one, and refuses if there is neither."""
        if stores := existing_stores(self.workspace):
            return stores
        raise Refused(f"There is no Engram store at or above {self.folder}. Run `engram init`, or use --store.")

    def view(self, actor: str | None = None) -> View:
        """Opens the stores as this actor may see them. With no actor, the reader is the person at the keyboard."""
        self.existing()
        return View.open(self.workspace, actor)

    def read(self, read: Callable[[View], T], actor: str | None = None) -> T:
        """Calls `read` with a view, and once more with a new index if the old one proves damaged."""
        return self.retry_with_new_index(lambda: read(self.view(actor)))

    def retry_with_new_index(self, work: Callable[[], T]) -> T:
        """Does the work again if the index is damaged, which can show at any query. It is only a cache."""
        try:
            return work()
        except sqlite3.DatabaseError:
            for store in self.existing():
                discard_index(store)
            return work()
