"""What the checks of a merge share: the merged tree, each store as a commit has it, and the result."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from engram.errors import EngramError, Refused
from engram.formats.layout import receipt_path
from engram.git.location import shown_path
from engram.git.repository import CommitTree, Git, Listed
from engram.index.database import Index, build_fresh_copy_index
from engram.recall.verify import lasting_receipts, lasting_traces
from engram.text import one_line
from engram.trust import upstreams
from engram.trust.authority import Pin, Untrusted
from engram.trust.inspection import DESKTOP_LITTER
from engram.trust.merge_rules import STORE_PARTS, Lasting, store_prefixes

# The result of checking a merge.

# The statuses that only the check of a merge gives.
GUARDED = "guarded"
STALE = "stale"


# A store as one commit has it, and what a merge has taken out of it.


class Snapshot:
    """It is verified under the given root, else under an accepted one, else under its one newest root."""

    def __init__(self, tree: CommitTree, place: str, accepted: Collection[str] = (), root: str | None = None) -> None:
        self.tree = tree
        # A folder on the disk, or the name of a branch and a colon.
        self._place = place
        self._copies: dict[str, Index | None] = {}
        # Exactly one of these two is set.
        self.index: Index | None = None
        self.fault: Untrusted | None = None
        for candidate in [] if root else sorted(accepted):
            if receipt_path(candidate) in tree.files:
                with suppress(Untrusted):
                    self.index = Index(tree, Pin(candidate), searchable=False).update()
                    return
        try:
            self.index = Index(tree, Pin(root), searchable=False).update()
        except Untrusted as error:
            self.fault = error

    def shown(self, path: str = "", folder: str = "") -> str:
        """Spells a path of the store, or of a folder in it, for a person."""
        path = folder + path
        if self._place.endswith(":"):
            return self._place + path
        return shown_path(os.path.normpath(os.path.join(self._place, path)))

    def copy(self, name: str) -> Index | None:
        """Returns the copy of an upstream, or None if the policy names no such one, or it cannot be read."""
        if name not in self._copies:
            self._copies[name] = None
            if self.index and name in self.index.authority.policy.upstreams:
                with suppress(Untrusted):
                    self._copies[name] = build_fresh_copy_index(self.index, name)
        return self._copies[name]

    def open_copy(self, index: Index, name: str) -> Index:
        """Opens a copy for `judge`, which wants the error of one that cannot be read."""
        return self.copy(name) or build_fresh_copy_index(index, name)


def shown_in(git: Git, path: str) -> str:
    """Spells a path of the repository for a person."""
    return shown_path(os.path.normpath(os.path.join(git.folder, path)))


def lasting_and_touched(before: Snapshot, after: Snapshot) -> Iterator[Lasting]:
    """Yields the base's receipts and evidence that last, and that the merge touches."""
    assert before.index and after.index
    touched = _touched(before, after, "traces/")
    if touched:
        for path in (lasting_receipts(before.index) & touched) | lasting_traces(after.index, touched):
            yield Lasting(path, before.index.file_hash(path), after.index.file_hash(path))


def lasting_and_touched_in_copies(before: Snapshot, after: Snapshot) -> Iterator[Lasting]:
    """Yields the same for the receipts of each upstream whose entry in the policy is unchanged."""
    assert before.index and after.index
    for name, upstream in after.index.authority.policy.upstreams.items():
        if upstreams.may_be_replaced(before.index.authority.policy.upstreams.get(name), upstream):
            continue
        folder = f"{upstreams.folder_of(name)}/"
        touched = _touched(before, after, f"{folder}traces/")
        old_copy = before.copy(name) if touched else None
        for path in lasting_receipts(old_copy) if old_copy else ():
            if folder + path in touched:
                yield Lasting(
                    folder + path, before.index.file_hash(folder + path), after.index.file_hash(folder + path)
                )


def _touched(before: Snapshot, after: Snapshot, folder: str) -> set[str]:
    old, new = before.tree.files, after.tree.files
    return {path for path, listed in old.items() if path.startswith(folder) and new.get(path) != listed}


# What a merge would give, worked out by git without touching the checkout.

# A larger file that is not committed yet is passed over, so that a check does not copy it into the repository.
_UNCOMMITTED_CODE_BYTES = 5 * 2**20


class Merged(NamedTuple):
    # Conflicting files hold git's markers.
    tree: str
    conflicts: list[str]
    # Whether the head lacks commits of the base.
    is_behind: bool


class Unrelated(Refused):
    pass


def merge(git: Git, base: str, head: str) -> Merged:
    # A shallow clone hides a commit's parents from merge-base, but the commit itself still names them.
    header = git.run("cat-file", "commit", head).partition("\n\n")[0].split("\n")
    shared = base if f"parent {base}" in header else git.merge_base(base, head)
    if shared == base:
        return Merged(git.run("rev-parse", f"{head}^{{tree}}"), [], is_behind=False)
    if shared == head:
        return Merged(git.run("rev-parse", f"{base}^{{tree}}"), [], is_behind=True)
    if shared is None and git.run("rev-parse", "--is-shallow-repository") == "true":
        raise Refused(
            "This shallow clone does not reach the commit where the branches parted. Run `git fetch --unshallow`, "
            "or set `fetch-depth: 0` for actions/checkout."
        )
    if shared is None:
        raise Unrelated(f"{base[:10]} and {head[:10]} have no history in common. Name the branch that it merges into.")
    result = git.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head)
    if result.returncode > 1 or not result.stdout:
        complaint = one_line(result.stderr.decode(errors="replace"), 200)
        raise EngramError(f"`git merge-tree --write-tree` failed ({complaint}). It needs git 2.38 or later.")
    tree, *conflicts = filter(None, os.fsdecode(result.stdout).split("\0"))
    return Merged(tree, conflicts, is_behind=True)


def working_tree(git: Git, head: str, tracked: Iterable[str], with_code: bool = False) -> str | None:
    """Returns the head's tree with the uncommitted changes to stores in it, or None if there are none."""
    status = git.run("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules")
    changed = [line[3:] for line in status.split("\0") if line and not line.endswith("/")]
    parts = tuple(f"{prefix}{part}/" for prefix in store_prefixes([*tracked, *changed]) for part in STORE_PARTS)
    names = b""
    for path in changed:
        is_wanted = f"{path}/".startswith(parts) or (with_code and not _is_large(os.path.join(git.folder, path)))
        if is_wanted and os.path.basename(path) not in DESKTOP_LITTER:
            names += os.fsencode(path) + b"\0"
    if not names:
        return None
    with _scratch_index(git, head) as apart:
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", data=names, environment=apart)
        return git.run("write-tree", environment=apart)


def edited_tree(git: Git, tree: str, files: Mapping[str, Listed | None]) -> str:
    """Returns the tree with these entries in it, and without those that are None."""
    lines = b""
    for path, listed in files.items():
        mode, name = listed or (0, "0" * len(tree))
        lines += f"{mode:o} {name}\t".encode() + os.fsencode(path) + b"\0"
    with _scratch_index(git, tree) as apart:
        git.run("update-index", "--add", "--replace", "-z", "--index-info", data=lines, environment=apart)
        return git.run("write-tree", environment=apart)


@contextmanager
def _scratch_index(git: Git, start: str) -> Iterator[dict[str, str]]:
    """Gives the environment in which git uses an index of its own, which begins as this commit or tree."""
    with tempfile.TemporaryDirectory() as folder:
        apart = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        git.run("read-tree", start, environment=apart)
        yield apart


def _is_large(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > _UNCOMMITTED_CODE_BYTES
