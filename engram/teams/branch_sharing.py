"""What `sync` does only for the memory branch: taking it up, the first push, the pointer, and side branches."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import NamedTuple

from engram.approval import scratch
from engram.errors import EngramError, Paused, Refused
from engram.formats.layout import receipt_path
from engram.git import branch
from engram.git.absence import explain_absence
from engram.git.files import check_writable
from engram.git.location import BRANCH, POINTER, Store, exists, has_pointer, shown_path, store_at
from engram.git.objects import read_objects
from engram.git.pointer import pointed_root, pointer_text
from engram.git.repository import Git
from engram.index.database import open_index
from engram.teams.merging import edited_tree
from engram.teams.pointed_store import stray
from engram.teams.pull import Pulled, commit_tree
from engram.text import count, one_line, write_atomically
from engram.trust.problems import Problem

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")


class Pushed(NamedTuple):
    commits: int
    advice: str = ""
    side_branch: str | None = None


def fetch(place: Store, remote: str, accept_roots: Collection[str], leave_out: bool) -> tuple[Store, list[Problem]]:
    """Fetches the branch and its side branches, and takes it up if it has no checkout yet.

    Files that have no place on it stop that, and are returned, unless `leave_out` asks for a commit without them.
    """
    git = branch.code_git(place)
    git.run(*_FETCH, "--prune", "--", remote, f"+refs/heads/{BRANCH}*:refs/remotes/{remote}/{BRANCH}*")
    if exists(place):
        return place, []
    offer = branch.find_offer(place, remote)
    if not offer:
        reason = f"{remote} has no branch {BRANCH}. Whoever made the store shares it with `engram sync`."
        if not has_pointer(place):
            reason = explain_absence(place.project) or "No store is here."
        raise Refused(f"{reason} For your personal store: `engram sync --personal URL`.")
    root = _root_to_trust(offer, remote, accept_roots)
    with read_objects(git) as objects:
        strays = branch.strays(objects, objects.listing(offer.commit))
    if strays and not leave_out:
        return place, [stray(f"{offer.name}:{path}") for path in strays]
    if strays:
        tree = edited_tree(git, offer.commit, dict.fromkeys(strays))
        offer = offer._replace(commit=commit_tree(git, tree, [offer.commit], "Take out what is no part of the store"))
    return branch.take_up(offer, root), []


def push(
    store: Store, remote: str, outcome: Pulled, commits: int, confirm: Callable[[str, bool], bool] | None, publish: bool
) -> Pushed:
    """Pushes the commit that was checked: to the shared branch if it may go there, and otherwise to a side branch.

    The first push needs `publish`, or a yes to `confirm`.
    """
    assert outcome.commit
    git = branch.code_git(store)
    shared = git.commit_of(f"refs/remotes/{remote}/{BRANCH}")
    if outcome.problems:
        if not shared or not commits:
            return Pushed(0, advice_after_merge(outcome))
        side = _push_aside(git, remote, outcome.commit, shared)
        return Pushed(
            commits,
            f"That waits for more approvers, so it is pushed to {side}, and not to {BRANCH}. Ask one of them to run "
            f"`engram sync --merge {remote}/{side}`, then `engram endorse`, then `engram sync`.",
            side,
        )
    steps = []
    if not shared:
        warning = (
            f"A first push gives the project's memory ({count(commits, 'commit')}) to all who can read {remote}. "
            f"CI and deploy services may build the branch {BRANCH}, and a forge may make it the default branch of an "
            f"empty remote. {scratch.tell_once(store)}"
        ).rstrip()
        if publish:
            steps.append(warning)
        elif not confirm:
            raise Paused(f"Nothing was pushed. {warning} To go ahead, run `engram sync --publish`.")
        elif not confirm(f"{warning} Push it?", False):
            return Pushed(0, "Nothing was pushed. The memory stays in this clone.")
    side_branch = None
    if commits:
        try:
            _push(git, remote, outcome.commit, BRANCH)
        except _Declined as refusal:
            if not shared:
                raise
            side_branch = _push_aside(git, remote, outcome.commit, shared, refusal)
            steps.append(f"{remote} refused a push to {BRANCH}, so this is pushed to {side_branch}.")
            steps.append(f"Open a pull request from there into {BRANCH}.")
    steps += _write_pointer(store, remote)
    if not shared:
        steps.append(f"Give {BRANCH} the default branch's protection, with the check that `engram ci init` writes.")
    return Pushed(commits, " ".join(steps), side_branch)


def advice_after_merge(outcome: Pulled) -> str:
    if outcome.problems:
        return "Nothing was pushed. An approver who has not signed it runs `engram endorse`, then `engram sync`."
    return "Nothing was pushed. To share the result, run `engram sync`."


class _Declined(EngramError):
    """The remote itself refused, as it does for a protected branch."""


def _push(git: Git, remote: str, commit: str, target: str) -> None:
    options = ("--porcelain", "--no-follow-tags", "--recurse-submodules=no")
    result = git.attempt("push", *options, "--", remote, f"{commit}:refs/heads/{target}")
    if not result.returncode:
        # A single-branch clone would not note this by itself.
        git.run("update-ref", f"refs/remotes/{remote}/{target}", commit)
        return
    complaint = one_line((result.stderr + result.stdout).decode(errors="replace"), 500)
    if target == BRANCH:
        advice = "If someone pushed first, just sync again."
    else:
        advice = f"If someone has added to {target}, run `engram sync --merge {remote}/{target}`."
    # This word of git's porcelain output is never translated.
    kind = _Declined if b"\t[remote rejected]" in result.stdout else EngramError
    raise kind(f"`git push` failed in {git.folder}: {complaint} Nothing is lost. {advice}")


def _push_aside(git: Git, remote: str, commit: str, shared: str, cause: EngramError | None = None) -> str:
    """Pushes a side branch named after its first commit, so that a later sync adds to the same pull request."""
    first = git.run("rev-list", "--topo-order", "--reverse", commit, f"^{shared}").partition("\n")[0]
    side = f"{BRANCH}-{first[:10]}"
    try:
        _push(git, remote, commit, side)
    except _Declined as error:
        raise cause or error from None
    return side


def _root_to_trust(offer: branch.Offer, remote: str, accept_roots: Collection[str]) -> str:
    git = branch.code_git(offer.place)
    for root in sorted(accept_roots):
        if git.existing([f"{offer.commit}:{receipt_path(root)}"]):
            return root
    if offer.place.prefix not in offer.place.pins.read():
        _fetch_default_branch(git, remote)
    vouched = branch.vouched_root(offer, remote)
    if not vouched:
        raise Refused(
            f"{offer.name} is not taken up, since neither a pin nor {POINTER} on the default branch of {remote} "
            "vouches for it. Ask an admin for the store's id, then run `engram trust accept ID`."
        )
    return vouched


def _fetch_default_branch(git: Git, remote: str) -> None:
    """Asks the remote which branch is its default, and fetches that. A shallow clone stays shallow."""
    first_line = git.run("ls-remote", "--symref", "--", remote, "HEAD").partition("\t")[0]
    if not first_line.startswith("ref: refs/heads/"):
        return
    name = first_line.removeprefix("ref: refs/heads/")
    ours = f"refs/remotes/{remote}/{name}"
    options = []
    if git.run("rev-parse", "--is-shallow-repository") == "true" and not git.commit_of(ours):
        options.append("--depth=1")
    git.run(*_FETCH, *options, "--", remote, f"+refs/heads/{name}:{ours}")
    git.run("symbolic-ref", f"refs/remotes/{remote}/HEAD", ours)


def _write_pointer(store: Store, remote: str) -> list[str]:
    """Writes the pointer into the code's worktree, unless it is there or on the remote, and says to commit it."""
    authority = open_index(store).authority
    is_due = not has_pointer(store) or pointed_root(store) in authority.former_roots
    if not is_due or store.project == store.path or branch.announced_root(store, remote) == authority.root:
        return []
    top = store_at(store.project)
    check_writable(top, [POINTER])
    write_atomically(top.file(POINTER), pointer_text(authority.root).encode())
    git = Git(store.project)
    is_ignored = git.attempt("check-ignore", "-q", POINTER).returncode == 0
    command = git.command("add", *(["--force"] if is_ignored else []), POINTER.replace("/", os.sep))
    return [
        f"Wrote {shown_path(top.file(POINTER))}, by which clones trust the branch. Run `{command}`, and get it merged."
    ]
