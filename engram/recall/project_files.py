"""The project's files and passages that memories refer to. No path is followed through a symlink."""

import os
import re
import stat
import unicodedata
from collections import deque
from collections.abc import Iterable
from functools import cached_property

from engram import limits
from engram.formats.globs import covered, fixed_folders
from engram.git.location import Store, store_at
from engram.git.tree import FILE, FOLDER, OTHER, DiskTree, Tree, checkouts
from engram.text import content_hash, relative_path, without_spaces

# Git tracks none of these, and they outlive the code that made them.
_NOT_THE_PROJECTS = frozenset((".git", ".engram", ".venv", "__pycache__", "node_modules", ".DS_Store"))


class ProjectFiles:
    """Reads any tree whose top is the project's, such as a commit's."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def kind(self, path: str) -> str | None:
        """Returns FILE, FOLDER or OTHER, or None if the project has nothing there."""
        kind: str | None = FOLDER
        reached = ""
        for name in path.split("/"):
            if kind != FOLDER or name in ("", "..") or "\\" in name or name[1:2] == ":":
                return None
            kind = self._kind_in(reached, name)
            reached = f"{reached}/{name}" if reached else name
        return kind

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        return self._tree.read(path, limit) if self.kind(path) == FILE else None

    def read_guidance(self, path: str) -> bytes | None:
        return self.read(path, limits.NOTE_BYTES)

    def checkout_with(self, path: str) -> "ProjectFiles":
        """Returns the files among which to look for a person's own file, which git does not copy to other worktrees."""
        return self

    def is_out_of_sight(self, path: str) -> bool:
        """Says whether a missing path is only left out of this checkout."""
        return False

    def has_match(self, glob: str, most_looked_at: int | None = None) -> bool:
        """Says whether a glob covers some file. If it would have to look at more names to be sure, it says yes."""
        waiting: deque[str] = deque()
        for folder in fixed_folders(glob):
            kind = self.kind(folder) if folder else FOLDER
            if kind == FOLDER:
                waiting.append(folder)
            elif kind or self.is_out_of_sight(folder):
                return True
        looked_at = 0
        while waiting:
            folder = waiting.popleft()
            for name, kind in self._tree.entries(folder).items():
                path = f"{folder}/{name}" if folder else name
                looked_at += 1
                if most_looked_at is not None and looked_at > most_looked_at:
                    return True
                if name in _NOT_THE_PROJECTS:
                    continue
                if kind == FOLDER:
                    waiting.append(path)
                elif covered([glob], [path]):
                    return True
        return False

    def _kind_in(self, folder: str, name: str) -> str | None:
        return self._tree.entries(folder).get(name)


class CheckedOutFiles(ProjectFiles):
    """Reads the files on the disk."""

    def __init__(self, project: str) -> None:
        super().__init__(DiskTree(project))
        self.project = project

    @cached_property
    def checkout(self) -> Store:
        return store_at(self.project)

    def read_guidance(self, path: str) -> bytes | None:
        """Follows a symlink that stays in the project, since many make CLAUDE.md a link to AGENTS.md."""
        if self.kind(path) == OTHER:
            path = relative_path(os.path.realpath(os.path.join(self.project, path)), self.project)
        return super().read_guidance(path)

    def checkout_with(self, path: str) -> "CheckedOutFiles":
        if self.kind(path) or not self.checkout.common_dir:
            return self
        for top in checkouts(self.checkout.common_dir):
            other = CheckedOutFiles(os.path.normpath(os.path.join(top, self.checkout.prefix)))
            if other.kind(path):
                return other
        return self

    def is_out_of_sight(self, path: str) -> bool:
        git_dir = self.checkout.git_dir
        if not git_dir or not os.path.exists(os.path.join(git_dir, "info", "sparse-checkout")):
            return False
        from engram.git.repository import Git

        listed = Git(self.project).attempt("ls-files", "-t", "--sparse", "--", f":(literal){path}")
        return listed.stdout.startswith(b"S ")

    def _kind_in(self, folder: str, name: str) -> str | None:
        try:
            mode = os.lstat(os.path.join(self.project, folder, name)).st_mode
        except (OSError, ValueError):
            return None
        if stat.S_ISDIR(mode):
            return FOLDER
        return FILE if stat.S_ISREG(mode) else OTHER


# The hash in `follows`, and finding its passage again in a guidance file, with no Markdown parser.
#
# A file is cut into blocks at blank lines, list items, headings, fences and table rows. Spacing, list markers and HTML
# comments are dropped, and the rest is put in NFC. A passage is one or more runs of whole blocks, and each run gives 16
# hex digits: five for its length, and eleven of its SHA-256. The passage is still there while every run is, wherever in
# the file that may be.

_LENGTH_DIGITS, _HASH_DIGITS = 5, 11
_RUN_DIGITS = _LENGTH_DIGITS + _HASH_DIGITS
_LIST_MARKER = re.compile(r"(?:[-*+]|\d{1,9}[.)])(?:\s|$)")
_BLOCK_OF_ONE_LINE = ("#", "```", "~~~", "|", "---", "===")


class GuidanceText:
    def __init__(self, text: str) -> None:
        # Where the block that holds each line starts and ends in `_words`, by line number.
        self._blocks: dict[int, list[int]] = {}
        pieces = []
        length = 0
        block = None
        for number, line in enumerate(_without_comments(unicodedata.normalize("NFC", text))):
            marker = _LIST_MARKER.match(line)
            stands_alone = line.startswith(_BLOCK_OF_ONE_LINE)
            if marker or stands_alone or not line:
                block = None
            words = without_spaces(line[marker.end() if marker else 0 :])
            if not words:
                continue
            block = self._blocks[number] = block or [length, length]
            pieces.append(words)
            length = block[1] = length + len(words)
            if stands_alone:
                block = None
        self._words = "".join(pieces)
        self._starts = {start for start, _ in self._blocks.values()}
        self._ends = {end for _, end in self._blocks.values()}

    def hash_of(self, runs: Iterable[tuple[int, int]]) -> str:
        """Hashes a passage. A run is its first line, counted from 0, and the line after its last.

        The result is empty if those lines hold no words.
        """
        digits = ""
        for first, after in runs:
            blocks = [self._blocks[number] for number in range(first, after) if number in self._blocks]
            if blocks:
                digits += self._digits(blocks[0][0], blocks[-1][1])
        return digits

    def holds(self, passage_hash: str) -> bool:
        """Says whether the passage with this hash is here, unchanged."""
        runs = [passage_hash[start : start + _RUN_DIGITS] for start in range(0, len(passage_hash), _RUN_DIGITS)]
        return bool(runs) and all(map(self._holds_run, runs))

    def holds_line(self, line: str) -> bool:
        """Says whether a line's words are here, for a passage that is known by its lines and not by a hash."""
        return GuidanceText(line)._words in self._words

    def _holds_run(self, digits: str) -> bool:
        length = int(digits[:_LENGTH_DIGITS], 16)
        for start in self._starts:
            if start + length in self._ends and self._digits(start, start + length) == digits:
                return True
        return False

    def _digits(self, start: int, end: int) -> str:
        words = self._words[start:end].encode(errors="replace")
        return f"{end - start:0{_LENGTH_DIGITS}x}{content_hash(words)[:_HASH_DIGITS]}"


def _without_comments(text: str) -> list[str]:
    """Returns the stripped lines, with comments blanked: a rule that is commented out has been switched off."""
    lines = []
    in_comment = False
    for line in text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n"):
        line = line.strip()
        if in_comment or line.startswith("<!--"):
            _, closing, line = line.partition("-->")
            in_comment = not closing
        lines.append(line.strip())
    return lines
