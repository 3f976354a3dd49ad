"""The file, committed with the code, that names the root of the store on the memory branch."""

import json
import os

from engram.formats.layout import receipt_path
from engram.formats.trace import is_hex
from engram.git.location import BRANCH, POINTER, STORE_FOLDER, Store, has_pointer, is_store, shown_path
from engram.git.tree_tree import DiskTree
from engram.text import normalise
from engram.trust.problems import FileStatus, Problem

POINTER_BYTES = 4096


def pointer_text(root: str) -> str:
    return json.dumps({"root": root}, indent=2) + "\n"


def root_in(data: bytes | None) -> str | None:
    """Returns the root that a pointer names, or None if it names none."""
    if not data or len(data) > POINTER_BYTES:
        return None
    try:
        root = json.loads(normalise(data))["root"].strip().lower()
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    return root if len(root) == 64 and is_hex(root) else None


def pointed_root(store: Store) -> str | None:
    """Returns the root that the pointer in the code's worktree names."""
    return root_in(DiskTree(store.project_worktree or store.path).read(POINTER, POINTER_BYTES))


def rival_of(store: Store) -> Problem | None:
    """Finds a pointer, or a store beside the code, that disagrees with this store. Every read may call it."""
    if store.personal or store.project != store.project_worktree:
        return None
    beside = os.path.join(store.project, STORE_FOLDER)
    if store.on_branch and is_store(beside):
        detail = f"this store is not served, since the project's memory is on the branch {BRANCH}"
        return Problem(shown_path(beside), FileStatus.UNAPPROVED, detail, f"Run `{_removal(store, beside)}`.")
    if not has_pointer(store):
        return None
    root = pointed_root(store)
    if root and os.path.exists(store.file(receipt_path(root))):
        return None
    path = os.path.join(store.project, *POINTER.split("/"))
    removal = _removal(store, path)
    if not root:
        return Problem(shown_path(path), FileStatus.INVALID, "it names no root that can be read", f"Run `{removal}`.")
    command = f"engram sync --accept-root {root}" if store.on_branch else f"engram trust accept {root}"
    detail = f"this pointer names the root {root}, which is not that of {shown_path(store.path)}"
    remedy = f"If an admin confirms that root, run `{command}`. If not, run `{removal}`."
    return Problem(shown_path(path), FileStatus.UNAPPROVED, detail, remedy)


def _removal(store: Store, path: str) -> str:
    from engram.git.repository import Git

    return Git(store.project).command("rm", "-r", "-q", os.path.relpath(path, store.project).replace(os.sep, "/"))
