"""Writing inside a store without ever leaving it."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress

from engram.errors import Refused
from engram.formats.layout import INBOX, SCRATCH, SHARED_CANDIDATES, is_under
from engram.gates.paths import is_inside
from engram.git.location import Store, shown_path
from engram.text import replace_file, write_atomically

# Only the holder of the writer lock uses it.
_PREPARED = f"{SCRATCH}/approval"
_OWNER_ONLY = 0o600


def check_writable(store: Store, paths: Iterable[str]) -> None:
    """Refuses a path that leaves the store, or passes through a symlink."""
    checked: set[str] = set()
    for path in (_PREPARED, *paths):
        if not is_inside(path):
            raise Refused(f"path safety: {path} leaves the store. Use a plain name.")
        while path and path not in checked:
            if os.path.islink(store.file(path)):
                raise Refused(f"path safety: {shown_path(store.file(path))} is a symlink. Remove it.")
            checked.add(path)
            path = path.rpartition("/")[0]


def write_files(store: Store, files: Mapping[str, str | None]) -> None:
    """Writes each file atomically, and deletes those whose content is None."""
    check_writable(store, files)
    os.makedirs(store.file(SCRATCH), exist_ok=True)
    for path, content in files.items():
        if content is None:
            with suppress(FileNotFoundError):
                os.unlink(store.file(path))
        else:
            mode = _OWNER_ONLY if _is_unpublished(path) else None
            write_atomically(store.file(path), content.encode(errors="surrogateescape"), store.file(SCRATCH), mode=mode)


def _is_unpublished(path: str) -> bool:
    """Says whether a file stays on this machine. Such a file may hold the words of a chat."""
    return is_under(path, INBOX) and not is_under(path, SHARED_CANDIDATES) and not path.endswith("/.gitignore")


class PreparedFiles:
    """Files written in two steps. The first takes all the space and changes nothing; the second only renames."""

    def __init__(self, store: Store, files: Mapping[str, str | None]) -> None:
        check_writable(store, files)
        self._store, self._files = store, files
        self._scratch = store.file(_PREPARED)
        self._folders = {os.path.dirname(store.file(path)) for path in files}

    def prepare(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)
        for folder in (self._scratch, *self._folders):
            os.makedirs(folder, exist_ok=True)
            if not os.access(folder, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES), folder)
        for number, (path, content) in enumerate(self._files.items()):
            if os.path.isdir(self._store.file(path)):
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), self._store.file(path))
            if content is not None:
                with open(os.path.join(self._scratch, str(number)), "xb") as file:
                    if _is_unpublished(path):
                        os.chmod(file.name, _OWNER_ONLY)
                    file.write(content.encode(errors="surrogateescape"))

    def put_in_place(self) -> None:
        for number, (path, content) in enumerate(self._files.items()):
            if content is None:
                with suppress(FileNotFoundError):
                    os.unlink(self._store.file(path))
            else:
                replace_file(os.path.join(self._scratch, str(number)), self._store.file(path))
        os.rmdir(self._scratch)

    def clear_up(self) -> None:
        """Removes what was prepared, and folders that are left empty, which would look like a store."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        for folder in (self._store.file(SCRATCH), *self._folders):
            while folder != self._store.worktree:
                with suppress(OSError):
                    os.rmdir(folder)
                folder = os.path.dirname(folder)
