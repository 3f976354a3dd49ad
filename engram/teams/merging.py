"""What a merge would give, worked out by git without touching the checkout."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable
from typing import NamedTuple

from engram.errors import EngramError, Refused
from engram.store.git import Git
from engram.text import one_line

_STORE_SIGN = re.compile(
    r"(?:^|/)(?=traces/receipts/[0-9a-f]{2}/[0-9a-f]{64}$)|(?:^|/)\.agents/\.engram/(?=memory/|policies/)",
    re.IGNORECASE,
)
STORE_PARTS = ("memory", "traces", "policies", "inbox")
_NOBODY = {f"GIT_{role}_{part}": "engram" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


class Merged(NamedTuple):
    # Conflicting files hold git's markers.
    tree: str
    conflicts: list[str]


class Unrelated(Refused):
    pass


def merge(git: Git, base: str, head: str) -> Merged:
    # A shallow clone hides a commit's parents from merge-base, but the commit itself still names them.
    header = git.run("cat-file", "commit", head).partition("\n\n")[0].split("\n")
    shared = base if f"parent {base}" in header else git.merge_base(base, head)
    if shared in (base, head):
        return Merged(git.run("rev-parse", f"{head if shared == base else base}^{{tree}}"), [])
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
    return Merged(tree, conflicts)


def store_prefixes(paths: Iterable[str]) -> set[str]:
    """Where these files make a store, or on a disk that ignores letter case would. Empty, or ending in a slash."""
    return {path[: found.end()] for path in paths if (found := _STORE_SIGN.search(path))}


def uncommitted(git: Git, head: str, tracked: Iterable[str]) -> str | None:
    """A commit on no branch that adds the working tree's changes to stores, if there are any."""
    status = git.run("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules")
    changed = [line[3:] for line in status.split("\0") if line and not line.endswith("/")]
    parts = tuple(f"{prefix}{part}/" for prefix in store_prefixes([*tracked, *changed]) for part in STORE_PARTS)
    names = b"".join(os.fsencode(path) + b"\0" for path in changed if f"{path}/".startswith(parts))
    if not names:
        return None
    with tempfile.TemporaryDirectory() as folder:
        apart = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        git.run("read-tree", head, environment=apart)
        git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", data=names, environment=apart)
        tree = git.run("write-tree", environment=apart)
    return git.run("commit-tree", "-p", head, "-m", "Uncommitted changes", tree, environment=_NOBODY)
