"""Keeping a project's formatters off the store. One that rewrites an approved file makes it `modified`."""

from __future__ import annotations

import os

from engram import limits
from engram.git.location import Store
from engram.git.tree_tree import DiskTree
from engram.text import read_text, write_atomically

# Each formatter, with the way that the names of its settings files begin.
_FORMATTERS = {
    "prettier": (".prettierrc", "prettier.config", ".prettierignore"),
    "markdownlint": (".markdownlint",),
}


def ignore_files_without_store(store: Store) -> list[str]:
    """Returns the ignore files that the project's formatters read, and that do not name the store yet."""
    top = store.worktree or store.path
    names = os.listdir(top)
    manifest = DiskTree(top).read("package.json") or b""
    lacking = []
    for formatter, beginnings in _FORMATTERS.items():
        is_used = any(name.startswith(beginnings) for name in names) or f'"{formatter}'.encode() in manifest
        ignored = DiskTree(top).read(f".{formatter}ignore") or b""
        if is_used and _entries(store)[0].encode() not in ignored:
            lacking.append(f".{formatter}ignore")
    return lacking


def add_store_to(store: Store, ignore_files: list[str]) -> None:
    for name in ignore_files:
        path = os.path.join(store.worktree or store.path, name)
        text = read_text(path, limits.POLICY_BYTES) if os.path.exists(path) else ""
        write_atomically(path, "\n".join([*text.splitlines(), *_entries(store), ""]).encode())


def _entries(store: Store) -> list[str]:
    return [store.prefix] if store.prefix else ["memory/", "inbox/", "traces/", "policies/"]
