"""Reading a store's files, from the disk or from a commit, through one interface."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from typing import Protocol

from engram import limits

FILE, FOLDER, OTHER = "file", "folder", "other"
UNSETTLED = "?"
# A second change within the clock's step would leave a folder's time as it is. FAT's step is two seconds.
_SETTLING_NANOSECONDS = 2_100_000_000
_OPEN_FLAGS = sum(getattr(os, flag, 0) for flag in ("O_RDONLY", "O_BINARY", "O_NOFOLLOW", "O_NONBLOCK"))


class Tree(Protocol):
    """Paths are relative to the store and use `/`."""

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        """Returns at most `limit` + 1 bytes of a regular file, or None."""

    def entries(self, folder: str) -> dict[str, str]:
        """Returns each name in a folder, as FILE, FOLDER or OTHER. A symlink is OTHER and is never followed."""

    def stamp(self, folder: str) -> str:
        """Returns a text that changes whenever the folder's entries do. UNSETTLED promises nothing."""


class DiskTree:
    def __init__(self, root: str) -> None:
        self._root = root + os.sep

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        try:
            descriptor = os.open(self._root + path, _OPEN_FLAGS)
        except OSError:
            return None
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                return None
            wanted, data = min(status.st_size, limit + 1), b""
            while len(data) < wanted:
                more = os.read(descriptor, wanted - len(data))
                if not more:
                    break
                data += more
            return data
        finally:
            os.close(descriptor)

    def entries(self, folder: str) -> dict[str, str]:
        if folder and os.path.islink(self._root + folder):
            return {}
        try:
            with os.scandir(self._root + folder) as found:
                return {entry.name: _kind(entry) for entry in found}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def stamp(self, folder: str) -> str:
        try:
            status = os.lstat(self._root + folder)
        except OSError:
            return ""
        if time.time_ns() - status.st_ctime_ns < _SETTLING_NANOSECONDS:
            return UNSETTLED
        return f"{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def walk(tree: Tree, folder: str = "") -> Iterator[tuple[str, str]]:
    """Yields the path and kind of all below a folder that is not itself one, in order. It follows no symlink."""
    # No recursion: a stranger's commit may nest folders to any depth.
    waiting = [(folder, FOLDER)]
    while waiting:
        path, kind = waiting.pop()
        if kind != FOLDER:
            yield path, kind
            continue
        for name, kind in sorted(tree.entries(path).items(), reverse=True):
            waiting.append((f"{path}/{name}" if path else name, kind))


def _kind(entry: os.DirEntry[str]) -> str:
    if entry.is_file(follow_symlinks=False):
        return FILE
    return FOLDER if entry.is_dir(follow_symlinks=False) else OTHER
