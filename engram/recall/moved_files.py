"""Whether a glob that covers no file did cover some since a memory was approved. Only git's history knows.

A rule may be about files that are yet to be made, so covering nothing is no fault in itself. Git's answer is kept in
the cache until HEAD moves, which spares the hooks a process.
"""

import json
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from engram import home
from engram.errors import EngramError
from engram.formats.globs import covered, fixed_folders
from engram.formats.layout import receipt_path
from engram.index.open_store import OpenStore, VerifiedMemory
from engram.recall.project_files import CheckedOutFiles
from engram.text import content_hash, write_atomically

_NEVER, _IN_HEAD = "never", "in HEAD"
_TO_THE_SECOND = "%Y-%m-%dT%H:%M:%S"
# Hooks never use the network, which a partial clone would do unasked.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1"}


class LostScopes:
    def __init__(self, files: CheckedOutFiles, open_stores: Sequence[OpenStore]) -> None:
        self._files = files
        self._open_stores = open_stores
        self._head = _head_stamp(files.checkout.git_dir or "")
        # For each glob, when it last covered a file and the commit that ended that, looking back to `_since`.
        self._last: dict[str, str] = {}
        self._since = ""
        self._recall()

    def once_matched(self, glob: str, entry: VerifiedMemory) -> bool:
        if not self._files.checkout.git_dir:
            return False
        approved = entry.approved[:19]
        if glob not in self._last or approved < self._since:
            self._ask_git(glob, approved)
        last = self._last[glob]
        if last in (_NEVER, _IN_HEAD):
            return last == _IN_HEAD
        removed, _, commit = last.partition(" ")
        if removed != approved or entry.store.worktree != self._files.checkout.worktree:
            return removed >= approved
        # Within one second, only the order of the commits tells.
        receipt = entry.store.prefix + receipt_path(entry.receipt)
        return bool(self._git("rev-parse", "-q", "--verify", f"{commit}^:{receipt}"))

    def _recall(self) -> None:
        with suppress(OSError, ValueError), open(self._cache, "rb") as file:
            checksum, _, recorded = file.read().decode().partition("\n")
            if checksum == content_hash(self._head + recorded):
                self._since, self._last = json.loads(recorded)

    @property
    def _cache(self) -> str:
        return home.cache_path(f"{content_hash(os.fsencode(self._files.project))[:32]}-scopes")

    def _ask_git(self, asked: str, approved: str) -> None:
        """Asks at once about every other glob whose folder is gone, since those will be asked about next."""
        every: set[str] = set()
        since = approved
        for opened in self._open_stores:
            every.update(glob for scope in opened.memories.scopes() for glob in json.loads(scope))
            since = min(since, (opened.memories.first_scoped_approval() or since)[:19])
        globs = {asked, *self._last}
        for glob in every:
            if not glob.startswith("!") and all(
                folder and not self._files.kind(folder) for folder in fixed_folders(glob)
            ):
                globs.add(glob)
        tops = {folder.partition("/")[0] for glob in globs for folder in fixed_folders(glob)}
        within = [] if "" in tops else [f":(literal){top}" for top in sorted(tops - {".."})]

        last = dict.fromkeys(globs, _NEVER)
        _note(last, self._git("ls-tree", "-r", "-z", "--name-only", "HEAD", "--", *within).split("\0"), _IN_HEAD)
        # Along first parents, a branch's removals date from its merge.
        removals = ("--first-parent", "-m", "--no-renames", "--diff-filter=D", "--relative", "--name-only", "-z")
        shape = ("--no-show-signature", "--format=%x01%ct %H", f"--since={since}Z")
        for commit in self._git("log", *removals, *shape, "HEAD", "--", *within).split("\x01")[1:]:
            heading, *paths = commit.split("\0")
            seconds, _, name = heading.partition(" ")
            if seconds.isdecimal():
                removed = time.strftime(_TO_THE_SECOND, time.gmtime(int(seconds)))
                _note(last, [path.removeprefix("\n") for path in paths], f"{removed} {name}")

        self._since, self._last = since, last
        recorded = json.dumps([since, last])
        with suppress(OSError):
            write_atomically(self._cache, f"{content_hash(self._head + recorded)}\n{recorded}".encode())

    def _git(self, *arguments: str) -> str:
        """Returns nothing if git fails, since a memory is better served unmarked than not at all."""
        from engram.git.repository import Git

        try:
            return Git(self._files.project).run(*arguments, environment=_OFFLINE)
        except EngramError:
            return ""


def _note(last: dict[str, str], paths: Iterable[str], when: str) -> None:
    files = [path for path in paths if path]
    for glob in last:
        if last[glob] == _NEVER:
            folders = tuple(fixed_folders(glob))
            if covered([glob], [path for path in files if path.startswith(folders)]):
                last[glob] = when


def _head_stamp(git_dir: str) -> str:
    """Changes whenever HEAD moves. Without a reflog, git's index stands in for it."""
    for name in (os.path.join("logs", "HEAD"), "index"):
        with suppress(OSError):
            status = os.stat(os.path.join(git_dir, name))
            return f"{status.st_mtime_ns}:{status.st_size}"
    return ""
