"""Writing inside a store without ever leaving it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from engram.errors import Refused
from engram.gates.paths import is_inside
from engram.store.location import Store, shown_path
from engram.text import write_atomically

# Ignored by git, and outside memory/, so that a fragment left by a crash harms nothing.
SCRATCH = "inbox/.tmp"


def check_writable(store: Store, paths: Iterable[str]) -> None:
    checked: set[str] = set()
    for path in (f"{SCRATCH}/file", *paths):
        if not is_inside(path):
            raise Refused(f"path safety: {path} leaves the store. Use a plain name.")
        while path and path not in checked:
            if os.path.islink(store.file(path)):
                raise Refused(f"path safety: {shown_path(store.file(path))} is a symlink. Remove it.")
            checked.add(path)
            path = path.rpartition("/")[0]


def write_files(store: Store, files: Mapping[str, str | None]) -> None:
    """None deletes."""
    check_writable(store, files)
    os.makedirs(store.file(SCRATCH), exist_ok=True)
    for path, content in files.items():
        if content is None:
            with suppress(FileNotFoundError):
                os.unlink(store.file(path))
        else:
            write_atomically(store.file(path), content.encode(errors="surrogateescape"), store.file(SCRATCH))
