"""Reading a store's files, from the disk or a commit, and finding the inboxes where things wait."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

from engram import limits
from engram.errors import Refused
from engram.formats.layout import CONFLICTS, INBOX, KEPT_EDITS, LOCAL_CANDIDATES
from engram.git.location import USUAL_PREFIX, Store, is_store, store_at
from engram.text import content_hash, replace_file

# Reading a store's files, from the disk or from a commit, through one interface.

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
        # Windows has no O_NOFOLLOW.
        if not hasattr(os, "O_NOFOLLOW") and os.path.islink(self._root + path):
            return None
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
        # On Windows, st_ctime is when the folder was made.
        changed = status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns
        if time.time_ns() - changed < _SETTLING_NANOSECONDS:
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


# Where things wait: candidates, their evidence, wrappers, conflicts and kept edits.
#
# They belong to the clone, so they are kept under git's common directory, which `git clean`, `git stash --all` and
# `git worktree remove` never touch. A checkout holds only `inbox/shared/`, which is committed, and the wrappers, which
# people edit there. Each place is given as a Store, whose paths start with `inbox/`.

# An empty file for each wrapper that has a kept copy. Git removes it with the wrapper, and a person does not.
_MARKS = f"{INBOX}/.kept"
# Release 0.2.0 wrote these in the checkout. Traces go first, since candidates rest on them.
_FOLDERS = (f"{INBOX}/traces", LOCAL_CANDIDATES, CONFLICTS, KEPT_EDITS)


def inbox_of(store: Store) -> Store:
    """Returns the place to write what waits for this store."""
    if store.personal or not store.common_dir:
        return store
    folder = os.path.join(store.common_dir, "engram", "waiting")
    # A store that was moved to its branch keeps its inbox, in every clone.
    beside_code = f"{folder}-{content_hash(os.fsencode(USUAL_PREFIX if store.on_branch else store.prefix))[:12]}"
    is_on_branch = store.on_branch and (os.path.isdir(folder) or not os.path.isdir(beside_code))
    return Store(folder if is_on_branch else beside_code, None, None, None)


def place_for_wrappers(store: Store) -> Store:
    """Returns where a new wrapper is put for a person to edit. A linked worktree may be thrown away."""
    return store if store.git_dir == store.common_dir and not store.on_branch else inbox_of(store)


def inboxes_of(store: Store) -> list[Store]:
    """Returns every place where something may wait for this store, starting with the one that is written to."""
    if store.personal or not store.common_dir:
        return [store]
    places = [inbox_of(store), store]
    # A store on its own branch has one checkout.
    for checkout in [] if store.on_branch else checkouts(store.common_dir):
        path = os.path.normpath(os.path.join(checkout, store.prefix))
        # At the top of a checkout that is no store, a folder called inbox is the project's own.
        if os.path.isdir(path) and os.path.realpath(path) == path and (store.prefix or is_store(path)):
            places.append(store if path == store.path else store_at(path))
    return list(dict.fromkeys(places))


def secure_inbox(store: Store) -> None:
    """Puts what lies only in a checkout's ignored inbox out of git's reach."""
    safe, *checkouts = inboxes_of(store)
    for checkout in checkouts:
        # Every place is read anyway, so a clone that cannot be written to still works.
        with suppress(OSError, Refused):
            if not os.path.islink(checkout.file(INBOX)):
                _keep_wrappers(checkout, safe)
                _move_waiting_files(checkout, safe)


def _keep_wrappers(checkout: Store, safe: Store) -> None:
    """Keeps a copy of each wrapper, and drops the copy of one that the person deleted.

    No wrapper is ever put back in the checkout, where it would make `git stash pop` fail.
    """
    wrappers = [name for name in _files_in(checkout, INBOX) if name.endswith(".md")]
    marks = _files_in(checkout, _MARKS)
    for name in set(marks) - set(wrappers):
        with suppress(FileNotFoundError):
            os.unlink(safe.file(f"{INBOX}/{name}"))
        os.unlink(checkout.file(f"{_MARKS}/{name}"))
    for name in wrappers:
        _link_or_copy(checkout.file(f"{INBOX}/{name}"), safe.file(f"{INBOX}/{name}"))
        if name not in marks:
            from engram.git.files import write_files

            write_files(checkout, {f"{_MARKS}/{name}": ""})


def _link_or_copy(source: str, target: str) -> None:
    """Prefers a hard link, which has an edit as soon as it is saved, unless the editor replaces the file."""
    if os.path.exists(target) and os.path.samefile(source, target):
        return
    os.makedirs(os.path.dirname(target), exist_ok=True)
    draft = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        os.link(source, draft)
    except OSError:
        import shutil

        shutil.copy2(source, draft)
    replace_file(draft, target)
    # Renaming does nothing if another process has just made the same link.
    with suppress(FileNotFoundError):
        os.unlink(draft)


def _move_waiting_files(checkout: Store, safe: Store) -> None:
    paths = [f"{folder}/{name}" for folder in _FOLDERS for name in _files_in(checkout, folder)]
    if not paths:
        return
    from engram.git.repository import Git

    # Anyone who can push may have written a tracked file, so it must not pass for this machine's own.
    listed = Git.of(checkout).attempt("ls-files", "-z", "--", f":(literal){checkout.prefix}{INBOX}")
    tracked = set(os.fsdecode(listed.stdout).split("\0"))
    for path in [] if listed.returncode else paths:
        if checkout.prefix + path not in tracked and not os.path.lexists(safe.file(path)):
            _link_or_copy(checkout.file(path), safe.file(path))
            os.unlink(checkout.file(path))


def _files_in(place: Store, folder: str) -> list[str]:
    return [name for name, kind in DiskTree(place.path).entries(folder).items() if kind == FILE]


def checkouts(common_dir: str) -> list[str]:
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
