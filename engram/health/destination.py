"""Writing a file that the user named, without losing their text or leading private memory into a commit."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Callable, Iterable

from engram import limits
from engram.errors import Refused
from engram.git.location import Store, shown_path, store_at
from engram.git.repository import Git
from engram.text import write_atomically

_STORE_FOLDERS = ("memory", "traces", "policies")


def could_be_committed(path: str) -> bool:
    """Says whether a path is inside a checkout, and git tracks it or does not ignore it."""
    path = os.path.realpath(path)
    worktree = store_at(os.path.dirname(path)).worktree
    return worktree is not None and Git(worktree).attempt("check-ignore", "-q", "--", path).returncode != 0


def is_within(path: str, folder: str) -> bool:
    return os.path.realpath(path).startswith(os.path.join(os.path.realpath(folder), ""))


def check_destination(path: str, stores: Iterable[Store], private: bool, otherwise: str) -> None:
    """Refuses a place where an export must not go. `otherwise` says how to leave private memory out."""
    name = shown_path(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise Refused(f"{name} is not a regular file. Give --output the name of a file.")
    if any(is_within(path, store.file(folder)) for store in stores for folder in _STORE_FOLDERS):
        raise Refused(f"{name} is inside the store, where only approvals write. Choose another --output.")
    if private and could_be_committed(path):
        raise Refused(
            f"{name} would hold private memory, and git could commit it. "
            f"Give an --output that is ignored or outside the repository, or {otherwise}."
        )


def check_replaceable(path: str, is_ours: Callable[[str], bool], kind: str) -> None:
    """Refuses to replace a file that is no earlier `kind` of ours, as `is_ours` tells from its text."""
    if not os.path.isfile(path):
        return
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = file.read(limits.BATCH_FILE_BYTES)
    if text.strip() and not is_ours(text):
        raise Refused(
            f"{shown_path(path)} is not an earlier {kind}, so it stays. Delete it, or choose another --output."
        )


def write_file(path: str, text: str, private: bool) -> None:
    """Writes through a symlink, and keeps the mode of a file that is there. A private file is for its owner alone."""
    path = os.path.realpath(path)
    mode = stat.S_IMODE(os.stat(path).st_mode) if os.path.exists(path) else None
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # The new file is made ready where nobody else can open it.
    with tempfile.TemporaryDirectory(prefix=".engram-", dir=os.path.dirname(path)) as folder:
        write_atomically(path, text.encode(), scratch=folder, mode=0o600 if private else mode)
