"""Approvals that other local branches hold, and the one that is checked out lacks."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from engram.formats.layout import RECEIPTS
from engram.git.location import Store
from engram.text import count

if TYPE_CHECKING:
    from engram.git.repository import Git

# Only the newest branches are looked at and named, so that a clone with hundreds stays quick.
_BRANCHES_SEARCHED = 50
_BRANCHES_NAMED = 3
_MOST_PICKS = 8


class Elsewhere(NamedTuple):
    branch: str
    approvals: int
    # Brings them to this branch.
    command: str

    def sentence(self) -> str:
        held = count(self.approvals, "approval")
        return f"The branch {self.branch} holds {held} that this one lacks. To bring that over: {self.command}"


def approvals_elsewhere(store: Store) -> list[Elsewhere]:
    """Lists the newest branches that have receipts which are not here. It is empty unless the store is beside code."""
    if store.personal or store.on_branch or not store.common_dir or not _has_several_branches(store.common_dir):
        return []
    from engram.git.repository import Git

    git = Git.of(store)
    newest = ("--sort=-committerdate", f"--count={_BRANCHES_SEARCHED}")
    names = git.attempt("for-each-ref", "--no-merged=HEAD", *newest, "--format=%(refname:strip=2)", "refs/heads/")
    branches = os.fsdecode(names.stdout).split("\n")[:-1]
    if not branches:
        return []
    folder = store.prefix + RECEIPTS
    questions = "".join(f"{name}:{folder}\n" for name in ("HEAD", *(f"refs/heads/{name}" for name in branches)))
    ours, *theirs = git.run("cat-file", "--batch-check=%(objectname)", data=os.fsencode(questions)).split("\n")
    # A branch without the folder gets a line that ends in a word, in place of a hash.
    trees = {tree for tree in theirs if tree != ours and " " not in tree + ours}
    lacking = _receipts_added(git, ours, trees)
    found: list[Elsewhere] = []
    named: set[str] = set()
    for name, tree in zip(branches, theirs, strict=False):
        receipts = {path for path in lacking.get(tree, ()) if not os.path.exists(store.file(f"{RECEIPTS}/{path}"))}
        if receipts - named and len(found) < _BRANCHES_NAMED:
            named |= receipts
            found.append(Elsewhere(name, len(receipts), _way_over(git, name, store.prefix, receipts)))
    return found


def _receipts_added(git: Git, ours: str, trees: set[str]) -> dict[str, list[str]]:
    """Returns, for each tree of receipts, the paths in it that ours lacks."""
    if not trees:
        return {}
    pairs = "".join(f"{ours} {tree}\n" for tree in trees).encode()
    added: dict[str, list[str]] = {}
    paths: list[str] = []
    for line in git.run("diff-tree", "--stdin", "-r", "--name-only", "--diff-filter=A", data=pairs).split("\n"):
        if line.startswith(f"{ours} "):
            paths = added.setdefault(line.partition(" ")[2], [])
        else:
            paths.append(line)
    return added


def _way_over(git: Git, branch: str, prefix: str, receipts: set[str]) -> str:
    """Returns the command that picks the approvals' own commits, or else the one that merges the branch."""
    if len(receipts) <= _MOST_PICKS:
        paths = [f":(literal){prefix}{RECEIPTS}/{path}" for path in receipts]
        span = f"HEAD..refs/heads/{branch}"
        commits = git.run("rev-list", "--reverse", "--no-merges", "--abbrev-commit", span, "--", *paths).split()
        if commits:
            return git.command("cherry-pick", *commits)
    return git.command("merge", branch)


def _has_several_branches(common_dir: str) -> bool:
    """Looks at git's files, which is far quicker than asking git. With reftable there is no telling."""
    if os.path.isdir(os.path.join(common_dir, "reftable")):
        return True
    heads = os.path.join(common_dir, "refs", "heads")
    names: set[str] = set()
    for folder, _, files in os.walk(heads):
        names.update(os.path.relpath(os.path.join(folder, name), heads).replace(os.sep, "/") for name in files)
    with suppress(OSError), open(os.path.join(common_dir, "packed-refs"), "rb") as packed:
        for line in packed.read().split(b" refs/heads/")[1:]:
            names.add(os.fsdecode(line.partition(b"\n")[0]))
    return len(names) > 1
