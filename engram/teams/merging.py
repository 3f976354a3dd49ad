"""What a merge would give, worked out by git without touching the checkout."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from engram.errors import EngramError, Refused
from engram.git.objects import Listed
from engram.git.repository import Git
from engram.text import one_line
from engram.trust.inspection import DESKTOP_LITTER
from engram.trust.merge_rules import STORE_PARTS, store_prefixes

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
