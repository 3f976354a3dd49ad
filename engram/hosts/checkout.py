"""What git knows of the files that `link` writes, and the list that keeps a local link out of `git status`."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path

from engram.formats.marked_block import MarkedBlock
from engram.git.location import store_at
from engram.git.repository import Git
from engram.hosts.files import LinkChange, as_bytes, as_text, read


class Checkout:
    """A project's folder as git sees it. Outside a repository, nothing is tracked or ignored."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._place = store_at(str(project))

    def tracked(self, paths: Collection[str]) -> set[str]:
        if not self._place.worktree:
            return set()
        return set(Git(str(self._project)).files(*paths)).intersection(paths)

    def ignored(self, paths: Collection[str]) -> list[str]:
        if not self._place.worktree or not paths:
            return []
        data = b"\0".join(map(os.fsencode, paths))
        listed = Git(str(self._project)).attempt("check-ignore", "-z", "--stdin", data=data).stdout
        return [os.fsdecode(path) for path in listed.split(b"\0") if path]

    def exclude(self, add: Collection[str], drop: Collection[str]) -> LinkChange | None:
        """Plans a change to Engram's part of git's info/exclude, if it needs one."""
        if not self._place.common_dir:
            return None
        path = Path(os.path.relpath(Path(self._place.common_dir, "info", "exclude"), self._project)).as_posix()
        before = read(self._project, path)
        # Without Engram's part, the file's encoding is no concern of ours.
        if not add and b"# engram:begin" not in (before or b""):
            return None
        text = as_text(before, path) or ""
        markers = self._markers()
        start, end = markers.find(text, path) or (0, 0)
        listed = set(text[start:end].split("\n")[1:-1])
        wanted = listed.union(map(self._pattern, add)).difference(map(self._pattern, drop))
        if wanted == listed:
            return None
        if wanted:
            text = markers.put(text, "\n".join([markers.begin, *sorted(wanted), markers.end]), path)
        else:
            text = markers.remove(text, path)
        return LinkChange(path, before, as_bytes(text, like=before))

    def _markers(self) -> MarkedBlock:
        # All the worktrees of a clone share the file, and each is linked and unlinked by itself.
        is_main = self._place.git_dir == self._place.common_dir
        label = "" if is_main else f" {os.path.basename(self._place.git_dir or '')}"
        return MarkedBlock(f"# engram:begin{label}", f"# engram:end{label}")

    def _pattern(self, path: str) -> str:
        return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", self._place.prefix + path)
