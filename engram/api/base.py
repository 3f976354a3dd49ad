"""What every part of the API shares: the store, and reading it."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable
from typing import Self, TypeVar

from engram.errors import Refused
from engram.index.database import discard_index
from engram.recall.view import Library, existing_stores
from engram.store.location import Store, find_workspace

T = TypeVar("T")


class Base:
    """Holds no state between calls, so a long-running program sees each change at once."""

    def __init__(self, path: str | os.PathLike[str] = ".", store: str | os.PathLike[str] | None = None) -> None:
        self._folder = os.path.abspath(path)
        named = store or os.environ.get("ENGRAM_STORE")
        self._workspace = find_workspace(self._folder, os.fspath(named) if named else None)

    @classmethod
    def open(cls, path: str | os.PathLike[str] = ".", store: str | os.PathLike[str] | None = None) -> Self:
        """Finds the store as the command line would from the folder `path`."""
        opened = cls(path, store)
        opened._stores()
        return opened

    def _stores(self) -> list[Store]:
        if stores := existing_stores(self._workspace):
            return stores
        raise Refused(f"There is no Engram store at or above {self._folder}. Run `engram init`, or use --store.")

    def _library(self, actor: str | None = None) -> Library:
        self._stores()
        return Library.open(self._workspace, actor)

    def _read(self, read: Callable[[Library], T], actor: str | None = None) -> T:
        return self._mending(lambda: read(self._library(actor)))

    def _mending(self, work: Callable[[], T]) -> T:
        """A damaged index can show at any query. It is only a cache, so it is thrown away."""
        try:
            return work()
        except sqlite3.DatabaseError:
            for store in self._stores():
                discard_index(store)
            return work()
