"""The anchors that a memory is saved with: those that were asked for, and the project's paths that it names."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path

from engram import limits
from engram.formats.memory_keys import Anchor, is_project_path
from engram.git.location import Store
from engram.git.repository import Git
from engram.git.tree_tree import FILE, FOLDER
from engram.recall.project_files import CheckedOutFiles

# A word that could be a path. `app/(shop)/[slug]/page.tsx` is one.
_WORD = re.compile(r"""(?:[^\s`'"“”‘’<>,;:|()\[\]{}、。，：；（）「」]|\([\w.-]+\)(?=/)|\[[\w.\[\]-]+\](?=[/.]))+""")
_CODE = re.compile(r"`([^`\n]{1,200})`")
_MOST_NAMED = 8


class TrackedFiles:
    """What git tracks in the project. Git is asked once, and only when a path is really there."""

    def __init__(self, store: Store | None) -> None:
        self._store = store if store and store.project_worktree else None
        self._files = CheckedOutFiles(store.project if store else "")

    def fault_of(self, anchor: Anchor) -> str | None:
        """Says why an anchor cannot be made. It reads no file that git does not track, which may hold a secret."""
        if not self.is_tracked(anchor.path):
            return "it is not a file or folder that git tracks in this project, reached through no symlink"
        if not anchor.text:
            return None
        content = (self._files.read(anchor.path, limits.NOTE_BYTES) or b"").decode(errors="replace")
        return None if anchor.is_held_by(content) else "the file does not hold that text"

    def named_in(self, text: str) -> list[str]:
        """Returns the tracked paths that a text names. A plain word, such as `tests`, is taken for a word."""
        words = [word.rstrip(".!?") for word in _WORD.findall(text)]
        written = [word for word in words if "/" in word or "." in word]
        # In a code span, a path may hold spaces, and a file's name may be a plain word.
        for span in _CODE.findall(text):
            if "/" in span or (self._store and self._files.kind(span) == FILE):
                written.append(span)
        paths = dict.fromkeys(path.removeprefix("./").rstrip("/") for path in written)
        return [path for path in paths if self.is_tracked(path)][:_MOST_NAMED]

    def is_tracked(self, path: str) -> bool:
        if not self._store or not is_project_path(path):
            return False
        return self._files.kind(path) in (FILE, FOLDER) and path in self._tracked

    def holding(self, text: str) -> list[str]:
        """Returns the tracked files, outside the store, that hold some literal text."""
        if not self._store:
            return []
        search = ("grep", "--files-with-matches", "-z", "-I", "--no-color", "--fixed-strings", "-e", text)
        found = Git(self._store.project).attempt("-c", "grep.fullName=false", *search).stdout
        paths = filter(None, os.fsdecode(found).split("\0"))
        project, inside = Path(self._store.project), self._store.path
        return [path for path in paths if not (project / path).is_relative_to(inside)]

    @cached_property
    def _tracked(self) -> set[str]:
        """Returns the regular files that git tracks, and every folder above one."""
        assert self._store
        paths = set()
        for entry in Git(self._store.project).paths("ls-files", "--stage"):
            # Other modes are symlinks and submodules.
            path = entry.partition("\t")[2] if entry.startswith("100") else ""
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
        return paths
