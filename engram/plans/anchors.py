"""The anchors that a memory is saved with: those that were asked for, and the project's paths that it names."""

from __future__ import annotations

import os
import re
from functools import cached_property

from engram import limits
from engram.records.memory_keys import Anchor, is_project_path
from engram.store.git import Git
from engram.store.location import Store

# A word that could be a path. `app/(shop)/[slug]/page.tsx` is one.
_WORD = re.compile(r"""(?:[^\s`'"“”‘’<>,;:|()\[\]{}、。，：；（）「」]|\([\w.-]+\)(?=/)|\[[\w.\[\]-]+\](?=[/.]))+""")
_CODE = re.compile(r"`([^`\n]{1,200})`")
_MOST_NAMED = 8


class TrackedFiles:
    """What git tracks in the project. Git is asked once, and only when a path is really there."""

    def __init__(self, store: Store | None) -> None:
        self._store = store if store and store.project_worktree else None

    def fault_of(self, anchor: Anchor) -> str | None:
        """Says why an anchor cannot be made. It reads no file that git does not track, which may hold a secret."""
        if not self.is_tracked(anchor.path):
            return "it is not a file or folder that git tracks in this project, reached through no symlink"
        if anchor.text and not anchor.is_held_by(self._read(anchor.path)):
            return "the file does not hold that text"
        return None

    def named_in(self, text: str) -> list[str]:
        """Returns the tracked paths that a text names. A plain word, such as `tests`, is taken for a word."""
        words = [word.rstrip(".!?") for word in _WORD.findall(text)]
        written = [word for word in words if "/" in word or "." in word]
        # In a code span, a path may hold spaces, and a file's name may be a plain word.
        for span in _CODE.findall(text):
            if "/" in span or (self._store and os.path.isfile(self._file(span))):
                written.append(span)
        paths = dict.fromkeys(path.removeprefix("./").rstrip("/") for path in written)
        return [path for path in paths if self.is_tracked(path)][:_MOST_NAMED]

    def is_tracked(self, path: str) -> bool:
        if not self._store or not is_project_path(path):
            return False
        file = self._file(path)
        is_plain = (os.path.isfile(file) or os.path.isdir(file)) and os.path.realpath(file) == file
        return is_plain and path in self._tracked

    def holding(self, text: str) -> list[str]:
        """Returns the tracked files, outside the store, that hold some literal text."""
        if not self._store:
            return []
        search = ("grep", "--files-with-matches", "-z", "-I", "--no-color", "--fixed-strings", "-e", text)
        found = Git(self._store.project).attempt("-c", "grep.fullName=false", *search).stdout
        paths = filter(None, os.fsdecode(found).split("\0"))
        return [path for path in paths if not self._file(path).startswith(self._store.path + os.sep)]

    @cached_property
    def _tracked(self) -> set[str]:
        """Returns the regular files that git tracks, and every folder above one."""
        assert self._store
        paths = set()
        for entry in Git(self._store.project).run("ls-files", "--stage", "-z").split("\0"):
            # Other modes are symlinks and submodules.
            path = entry.partition("\t")[2] if entry.startswith("100") else ""
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
        return paths

    def _file(self, path: str) -> str:
        assert self._store
        return os.path.join(self._store.project, *path.split("/"))

    def _read(self, path: str) -> str:
        try:
            with open(self._file(path), "rb") as file:
                return file.read(limits.NOTE_BYTES).decode(errors="replace")
        except OSError:
            return ""
