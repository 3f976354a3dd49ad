"""Pulling, verifying and pushing a store that has a repository of its own."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection
from typing import NamedTuple

from engram.approval.seeking import locked
from engram.errors import EngramError, Refused
from engram.index.database import open_index
from engram.recall.verify import Problem
from engram.store import keys
from engram.store.git import Git, unfinished_operation
from engram.store.location import Store, exists, shown_path
from engram.teams.merging import Unrelated, merge
from engram.teams.pull_request import MergeCheck, check_merge
from engram.trust.authority import Pin


class Synced(NamedTuple):
    store: str
    remote: str
    ok: bool
    # Numbers of commits.
    pulled: int
    pushed: int
    problems: list[Problem]
    # What to do about the problems.
    advice: str = ""


def sync(store: Store, remote: str | None, accept_roots: Collection[str]) -> Synced:
    """`remote` is a name, or an address that becomes `origin`. No lock is held while the network is used."""
    git = Git.of(store)
    if not remote and not has_remote(store):
        command = "engram sync --personal URL" if store.personal else "engram sync URL"
        raise Refused(f"{git.folder} has no remote to sync with. Name one, once: `{command}`.")
    if not exists(store):
        os.makedirs(store.path, mode=0o700, exist_ok=True)
        git.run("init", "-q", ".")
    if operation := unfinished_operation(store):
        raise Refused(f"A {operation} is unfinished in {git.folder}. Complete or abort it, then sync.")
    if not (branch := git.branch()):
        raise Refused(f"{git.folder} is on no branch. Switch to one, then sync.")
    name, is_new = _remote(git, branch, remote)
    result = None
    try:
        git.run("fetch", "--quiet", "--prune", "--no-tags", "--", name)
        target = _remote_branch(git, name, branch)
        with locked([store]):
            result, commit = _pull(store, git, name, f"{name}/{target}", accept_roots)
    finally:
        # A mistaken address must not be where the next sync sends memory.
        if is_new and not (result and exists(store)):
            git.run("remote", "remove", name)
    if result.pushed:
        try:
            git.run("push", "--quiet", "--no-follow-tags", "--", name, f"{commit}:refs/heads/{target}")
        except EngramError as error:
            raise EngramError(f"{error} Nothing is lost. If someone pushed first, just sync again.") from None
    if result.ok and f"branch.{branch}.merge" not in git.settings:
        git.configure(f"branch.{branch}.remote", name)
        git.configure(f"branch.{branch}.merge", f"refs/heads/{target}")
    return result


def has_remote(store: Store) -> bool:
    return exists(store) and bool(Git.of(store).run("remote"))


def _remote(git: Git, branch: str, wanted: str | None) -> tuple[str, bool]:
    names = git.run("remote").split()
    usual = [git.settings.get(f"branch.{branch}.remote"), "origin", *names[: len(names) == 1]]
    if found := next((name for name in ([wanted] if wanted else usual) if name and name in names), None):
        return found, False
    if not wanted:
        raise Refused(f"{git.folder} has the remotes {' and '.join(names)}. Name one.")
    address = os.path.abspath(wanted) if os.path.exists(wanted) else wanted
    if found := next((name for name in names if git.settings.get(f"remote.{name}.url") == address), None):
        return found, False
    if names:
        raise Refused(f"{git.folder} syncs with {' and '.join(names)}. To change that, use `git remote set-url`.")
    git.run("remote", "add", "--", "origin", address)
    return "origin", True


def _remote_branch(git: Git, remote: str, branch: str) -> str:
    listed = git.run("for-each-ref", "--format=%(refname)", f"refs/remotes/{remote}/").split()
    theirs = [name for ref in listed if (name := ref.removeprefix(f"refs/remotes/{remote}/")) != "HEAD"]
    if git.settings.get(f"branch.{branch}.remote") == remote:
        branch = git.settings.get(f"branch.{branch}.merge", branch).removeprefix("refs/heads/")
    if not theirs or branch in theirs:
        return branch
    if not git.commit_of("HEAD"):
        return (git.default_branch(remote) or theirs[0]).removeprefix(f"{remote}/")
    if not any(git.merge_base("HEAD", ref) for ref in listed):
        raise _another_store(git, remote)
    return branch


def _pull(store: Store, git: Git, remote: str, upstream: str, accept_roots: Collection[str]) -> tuple[Synced, str]:
    """Also returns the verified commit, which alone may be pushed."""
    ours, theirs = git.commit_of("HEAD"), git.commit_of(f"refs/remotes/{upstream}")
    if not (start := ours or theirs):
        raise Refused(f"There is no store here yet, and none at {remote}. Save something first, then sync.")
    trusted = [open_index(store).authority.root] if ours else []
    try:
        # Each side is the base once, so that neither can drop what the other has.
        checks = [check_merge(git, theirs or start, None if ours else start, [*trusted, *accept_roots])]
        checks += [check_merge(git, ours, theirs, accept_roots)] if ours and theirs and ours != theirs else []
    except Unrelated:
        raise _another_store(git, remote) from None
    place = shown_path(store.path)
    if place not in checks[0].stores:
        raise _another_store(git, remote)
    if problems := sorted({problem.path: problem for check in checks for problem in check.problems}.values()):
        behind = ours and theirs and git.merge_base(ours, theirs) != theirs
        return Synced(place, remote, False, 0, 0, problems, _advice(place, upstream if behind else "", checks)), start
    commit = _joined(git, ours, theirs, upstream) if ours and theirs else start
    if commit != ours:
        git.run("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-verify-signatures", commit)
        for policy in checks[-1].policies:
            if policy.new_root:
                store.pins.write(store.prefix, Pin(policy.new_root))
        keys.write_signers(store, open_index(store).authority.policy)
    return Synced(place, remote, True, _commits(git, theirs, ours), _commits(git, commit, theirs), []), commit


def _joined(git: Git, ours: str, theirs: str, upstream: str) -> str:
    if (shared := git.merge_base(ours, theirs)) in (ours, theirs):
        return theirs if shared == ours else ours
    tree, conflicts = merge(git, ours, theirs)
    if conflicts:
        raise EngramError(
            f"Both sides changed {', '.join(conflicts[:5])}. In {git.folder}, run `git merge {upstream}`, then sync."
        )
    name, _, email = keys.commit_identity(git, keys.own_name(git)).removesuffix(">").partition(" <")
    identity = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in (("NAME", name), ("EMAIL", email))}
    signs = git.settings.get("gpg.format") == "ssh" and git.settings.get("commit.gpgsign") == "true"
    options = ["-S"] * signs + ["-p", ours, "-p", theirs, "-m", f"engram: Merge {upstream}"]
    return git.run("commit-tree", *options, tree, environment=identity)


def _commits(git: Git, tip: str | None, without: str | None) -> int:
    return int(git.run("rev-list", "--count", tip, *([f"^{without}"] if without else []))) if tip else 0


def _advice(place: str, upstream: str, checks: list[MergeCheck]) -> str:
    steps = [f"`{shlex.join(['git', '-C', place, 'merge', upstream])}`"] if upstream else []
    mend = "repair" if any(check.repairs for check in checks) else "verify"
    steps.append(f"`{shlex.join(['engram', '--store', place, mend])}`")
    return f"To mend it here, run {', then '.join(steps)}. Then sync again."


def _another_store(git: Git, remote: str) -> Refused:
    return Refused(
        f"{remote} does not hold the store at {git.folder}: they were made apart. Nothing was changed. Check the "
        "address. To join two stores, `engram export` this one, move its folder away, sync, then `engram import`."
    )
