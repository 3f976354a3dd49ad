"""Bringing memory in from elsewhere: a JSONL file, a TypeScript Engram store, or a folder of notes."""

from __future__ import annotations

import os
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from engram.errors import Refused

if TYPE_CHECKING:
    from engram.capture.import_formats import Imported

_USUAL_PLACE = Path(".agents", ".engram")
_TYPESCRIPT_FILES = ("memory.hashes.json", "memory.index.json", "engram.config.json")
_TYPESCRIPT_FOLDERS = ("rules", "skills", "knowledge")
_FILES_TO_SAMPLE = 5


def is_typescript_store(folder: Path) -> bool:
    """Says whether the folder is a store of the TypeScript Engram, or a project that has one."""
    return _typescript_store(folder) is not None


def read_import(path: Path) -> Imported:
    """Reads a file or a folder, in whichever of the three forms it has."""
    # Imported late: `init` asks the question above, and should not pay for the parsers.
    from engram.capture.import_formats import read_lines, read_notes, read_store

    if not os.path.isdir(path):
        return read_lines(path)
    store = _typescript_store(path)
    if store:
        return read_store(store)
    if (path / "policies" / "policy.yaml").exists() and (path / "traces" / "receipts").exists():
        raise Refused(f"{path} is an Engram store. Run `engram export --format jsonl` there and import that.")
    return read_notes(path)


def _typescript_store(folder: Path) -> Path | None:
    for store in (folder / _USUAL_PLACE, folder):
        if any(os.path.isfile(store / name) for name in _TYPESCRIPT_FILES):
            return store
        for name in _TYPESCRIPT_FOLDERS:
            if any(map(_is_typescript_memory, islice((store / name).glob("*.md"), _FILES_TO_SAMPLE))):
                return store
    return None


def _is_typescript_memory(path: Path) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        head = file.read(8192)
    return all(mark in head for mark in (b"\nid:", b"\ntype:", b"\n## Content"))
