"""Pulling, verifying and pushing a store that does not travel with the code. No lock waits on the network."""

from __future__ import annotations

import os
import random
import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from engram.agent_shell import require_person
from engram.approval import scratch
from engram.approval.flow import locked
from engram.errors import EngramError, Paused, Refused
from engram.formats.layout import RECEIPTS, receipt_path
from engram.git import branch
from engram.git.branch import explain_absence, pointed_root, pointer_text
from engram.git.files import check_writable
from engram.git.location import (
    BRANCH,
    POINTER,
    Store,
    branch_store,
    exists,
    has_pointer,
    personal_store,
    shown_path,
    store_at,
)
from engram.git.lock import writer_lock
from engram.git.repository import Git, create_repository, read_objects, unfinished_operation
from engram.index.database import open_index
from engram.programs import command_line
from engram.recall.view import Stores
from engram.teams.merge_check import edited_tree
from engram.teams.pull import Pulled, commit_tree, commit_working_tree, merge_unverified, pull, unrelated_store_error
from engram.teams.pull_request import read_roots, stray
from engram.teams.results import Synced
from engram.text import count, one_line, write_atomically
from engram.trust.problems import Problem

# Takes a question and its default, and returns the answer.
Confirm = Callable[[str, bool], bool]
# How often a sync starts again because someone else pushed first.
_ATTEMPTS = 6
# What git's receive-pack says, untranslated, of a ref that another push has just moved or still holds.
_LOST_RACE = re.compile(
    rb"^!\t[^\t]*\t\[(rejected\] \((fetch first|non-fast-forward)|remote rejected\] \((failed to (update ref|lock)"
    rb"|cannot lock ref|incorrect old value|reference already exists))",
    re.MULTILINE,
)


class _Request(NamedTuple):
    # A remote's name, or an address that becomes `origin`.
    remote: str | None
    accept_roots: set[str]
    merge: str | None
    confirm: Confirm | None
    publish: bool


def sync(
    stores: Stores,
    remote: str | None = None,
    *,
    personal: bool = False,
    accept_roots: Collection[str] = (),
    merge: str | None = None,
    confirm: Confirm | None = None,
    publish: bool = False,
) -> list[Synced]:
    """Pulls, verifies and pushes a store on its own branch or repository, and a personal one that has a remote.

    A `remote` is for the project's store alone. Only with `personal` is it for the personal store. `merge` names
    a commit to merge although it does not verify. The first push of the memory branch needs `publish`, or a yes
    from `confirm(question, default)`.
    """
    request = _Request(remote, read_roots(accept_roots), merge, confirm, publish)
    if request.accept_roots:
        require_person("trust a root")
    if merge:
        require_person("merge memory that does not verify")
    if personal and remote:
        _refuse_the_projects_remote(stores, remote)
    return [_sync_until_pushed(store, request) for store in _choose_stores(stores, request, personal)]


def _sync_until_pushed(store: Store, request: _Request) -> Synced:
    if store.on_branch:
        store = _repaired(store)
    pulled = 0
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            result = _sync(store, request)
            break
        except _Overtaken as error:
            if attempt == _ATTEMPTS:
                raise
            pulled += error.pulled
            store = branch.located(store) if store.on_branch else store
            # By chance, so that two clones do not keep meeting.
            time.sleep(random.uniform(0, 0.2 * attempt))
    return replace(result, pulled=result.pulled + pulled)


def _repaired(place: Store) -> Store:
    """Returns the memory branch's checkout in working order, with any approval that was made off the branch."""
    with writer_lock(place):
        store, left = branch.repair_checkout(place)
        git = branch.code_git(store)
        if os.path.isfile(store.file(".git")) and not exists(store) and git.commit_of(branch.LOCAL_REF):
            Git.of(store).run("checkout", "HEAD", "--", RECEIPTS)
        # A commit that a remote has is somebody's side branch, which was only being looked at.
        is_only_here = left and git.run("rev-list", "-1", left, "--not", branch.LOCAL_REF, "--remotes")
        if left and is_only_here and git.merge_base(left, branch.LOCAL_REF):
            merge_unverified(store, left, ())
    return store


def _refuse_the_projects_remote(stores: Stores, address: str) -> None:
    """Keeps personal memory from the place where the team fetches the code."""
    project = store_at(os.path.realpath(stores.folder)).worktree
    if not project or project == personal_store().path:
        return
    git = Git(project)
    for name in git.remotes():
        if _repository_at(git.settings[f"remote.{name}.url"], project) == _repository_at(address, os.getcwd()):
            raise Refused(
                f"That is this project's remote `{name}`, whose readers would get all your personal memory. "
                "Name a repository that only you can read."
            )


def _repository_at(address: str, folder: str) -> str:
    """Returns one spelling for the usual addresses of a repository: by path, by SSH and by HTTPS."""
    path = os.path.join(folder, address.removeprefix("file://"))
    if os.path.exists(path):
        return os.path.realpath(path)
    host_and_path = re.sub(r"^(?:[\w+.-]+://)?(?:[^/@]*@)?([^/:]*)(?::\d+/|:/?|/)", r"\1/", address)
    return host_and_path.rstrip("/").removesuffix(".git").casefold()


def _choose_stores(stores: Stores, request: _Request, personal: bool) -> list[Store]:
    workspace = stores.workspace
    if personal or (workspace and workspace.personal):
        return [personal_store()]
    with_personal = not request.remote and not request.merge and _has_remote(personal_store())
    chosen = []
    if workspace and not workspace.prefix and (not with_personal or _has_remote(workspace)):
        chosen.append(workspace)
    elif not workspace and (stores.absence or request.accept_roots or not with_personal):
        place = branch_store(store_at(os.path.realpath(stores.folder)))
        remotes = branch.code_git(place).remotes() if place else []
        # With no sign of a memory branch, an address is far more likely meant for the personal store.
        if place and remotes and (stores.absence or not request.remote or request.remote in remotes):
            chosen.append(place)
    if with_personal:
        chosen.append(personal_store())
    if chosen:
        return chosen
    here = "This store travels with the code, so use `git pull` and `git push`." if workspace else "No store is here."
    raise Refused(f"{stores.absence or here} For your personal store: `engram sync --personal URL`.")


def _has_remote(store: Store) -> bool:
    return exists(store) and bool(_git_with_remotes(store).remotes())


def _git_with_remotes(store: Store) -> Git:
    return branch.code_git(store) if store.on_branch else Git.of(store)


def _sync(store: Store, request: _Request) -> Synced:
    if store.personal and not exists(store) and request.remote:
        os.makedirs(store.path, mode=0o700, exist_ok=True)
        create_repository(store.path)
    git = _git_with_remotes(store)
    if not request.remote and not (os.path.isdir(git.folder) and git.remotes()):
        command = "engram sync --personal URL" if store.personal else "engram sync URL"
        raise Refused(f"{git.folder} has no remote to sync with. Name one, once: `{command}`.")
    local = BRANCH if store.on_branch else _branch_at_rest(store)
    remote, is_new = _find_remote(git, local, request.remote)
    outcome = None
    try:
        if store.on_branch:
            store, strays = fetch(store, remote, request.accept_roots, leave_out=bool(request.merge))
            if strays:
                return _refusal(store, remote, f"{remote}/{BRANCH}", Pulled(None, strays))
            target = BRANCH
        else:
            git.run("fetch", "--quiet", "--prune", "--no-tags", "--", remote)
            target = _remote_branch(git, remote, local)
        upstream = f"{remote}/{target}"
        if exists(store) and not git.commit_of(f"refs/remotes/{upstream}"):
            require_person("push memory to a remote for the first time")
        with locked([store]):
            ours = Git.of(store).commit_of("HEAD")
            if store.on_branch:
                commit_working_tree(store)
            if request.merge:
                merge_unverified(store, request.merge, request.accept_roots)
            outcome = pull(store, remote, upstream, request.accept_roots)
            moved_to = Git.of(store).commit_of("HEAD")
    finally:
        # A mistaken address must not be where the next sync sends memory.
        if is_new and not (outcome and exists(store)):
            git.run("remote", "remove", remote)
    theirs = git.commit_of(f"refs/remotes/{upstream}")
    pulled = _count_commits(git, theirs, ours) - _count_commits(git, theirs, moved_to)
    if not outcome.commit:
        return _refusal(store, remote, upstream, outcome, pulled)
    pushed = _count_commits(git, outcome.commit, theirs)
    try:
        if request.merge:
            # What is merged by name is there to be read first.
            result = Pushed(0, advice_after_merge(outcome))
        elif store.on_branch:
            result = push(store, remote, outcome, pushed, request.confirm, request.publish)
        else:
            if pushed:
                _push(git, remote, outcome.commit, target)
            result = Pushed(pushed, synced=True)
    except _Overtaken as error:
        error.pulled = pulled
        raise
    if (theirs or result.commits) and f"branch.{local}.merge" not in git.settings:
        git.configure(f"branch.{local}.remote", remote)
        git.configure(f"branch.{local}.merge", f"refs/heads/{target}")
    pushed, advice, side_branch, synced = result
    place, problems = shown_path(store.path), outcome.problems
    return Synced(place, remote, not problems, pulled, pushed, problems, advice, side_branch, synced)


def _branch_at_rest(store: Store) -> str:
    """Returns the branch that is checked out, and refuses if there is none, or git is in the middle of something."""
    git = Git.of(store)
    operation = unfinished_operation(store)
    if operation:
        raise Refused(f"A {operation} is unfinished in {git.folder}. Complete or abort it, then sync.")
    name = git.branch()
    if not name:
        raise Refused(f"{git.folder} is on no branch. Switch to one, then sync.")
    return name


def _find_remote(git: Git, local: str, wanted: str | None) -> tuple[str, bool]:
    """Returns the remote's name, and whether it was added just now."""
    names = git.remotes()
    if not wanted:
        usual = git.usual_remote(local)
        if not usual:
            raise Refused(f"{git.folder} has the remotes {' and '.join(names)}. Name one.")
        return usual, False
    address = os.path.abspath(wanted) if os.path.exists(wanted) else wanted
    for name in names:
        if name == wanted or git.settings.get(f"remote.{name}.url") == address:
            return name, False
    if names:
        raise Refused(
            f"{git.folder} syncs with {' and '.join(names)}. "
            "To change that, use `git remote set-url`, or `git remote add` another and name it."
        )
    git.run("remote", "add", "--", "origin", address)
    return "origin", True


def _remote_branch(git: Git, remote: str, local: str) -> str:
    listed = [ref for ref in git.refs(f"refs/remotes/{remote}/") if not ref.endswith("/HEAD")]
    theirs = [ref.removeprefix(f"refs/remotes/{remote}/") for ref in listed]
    if git.settings.get(f"branch.{local}.remote") == remote:
        local = git.settings.get(f"branch.{local}.merge", local).removeprefix("refs/heads/")
    if not theirs or local in theirs:
        return local
    if not git.commit_of("HEAD"):
        return (git.default_branch(remote) or theirs[0]).removeprefix(f"{remote}/")
    if not any(git.merge_base("HEAD", ref) for ref in listed):
        raise unrelated_store_error(git, remote)
    return local


def _count_commits(git: Git, tip: str | None, without: str | None) -> int:
    if not tip:
        return 0
    return int(git.run("rev-list", "--count", tip, *([f"^{without}"] if without else [])))


def _refusal(store: Store, remote: str, upstream: str, outcome: Pulled, pulled: int = 0) -> Synced:
    """Builds the result of a sync that would not verify, with the steps that fix it."""
    place = shown_path(store.path)
    git = _git_with_remotes(store)
    ours = git.commit_of(branch.LOCAL_REF if store.on_branch else "HEAD")
    theirs = git.commit_of(f"refs/remotes/{upstream}")
    is_behind = theirs and (git.merge_base(ours, theirs) != theirs if ours else store.on_branch)
    if store.on_branch and is_behind:
        steps = [["engram", "sync", "--merge", upstream]]
    elif store.on_branch:
        steps = []
    else:
        steps = [["git", "-C", place, "merge", upstream]] if is_behind else []
        steps.append(["engram", "--store", place, "repair" if outcome.needs_repair else "verify"])
    remedies = dict.fromkeys(problem.remedy for problem in outcome.problems)
    commands = ", then ".join(f"`{command_line(*step)}`" for step in steps)
    fixing = f"To fix it here, run {commands}." if steps else " ".join(remedies)
    return Synced(place, remote, False, pulled, 0, outcome.problems, f"{fixing} Then sync again.")


# What `sync` does only for the memory branch: taking it up, the first push, the pointer, and side branches.

_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")


class Pushed(NamedTuple):
    commits: int
    advice: str = ""
    side_branch: str | None = None
    synced: bool = False


def fetch(place: Store, remote: str, accept_roots: Collection[str], leave_out: bool) -> tuple[Store, list[Problem]]:
    """Fetches the branch and its side branches, and takes it up if it has no checkout yet.

    Files that have no place on it stop that, and are returned, unless `leave_out` asks for a commit without them.
    """
    git = branch.code_git(place)
    refspec = f"+refs/heads/{BRANCH}*:refs/remotes/{remote}/{BRANCH}*"
    git.run(*_FETCH, "--prune", "--", remote, refspec)
    if exists(place) or git.commit_of(f"refs/remotes/{remote}/{BRANCH}"):
        # In a shallow or single-branch clone, `git pull` would otherwise never bring a colleague's approvals.
        usual = git.attempt("config", "--get-all", f"remote.{remote}.fetch").stdout.decode(errors="replace")
        if f"refs/heads/*:refs/remotes/{remote}/*" not in usual and refspec not in usual:
            git.run("config", "--local", "--add", f"remote.{remote}.fetch", refspec)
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
    return branch.pin_and_check_out(offer, root), []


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
            f"empty remote. {scratch.take_scratch_notice(store)}"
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
            # A forge may word a lost race in its own way.
            tip = git.run("ls-remote", "--", remote, branch.LOCAL_REF).partition("\t")[0]
            if tip and tip != shared:
                raise _Overtaken(str(refusal)) from None
            if not shared:
                raise
            side_branch = _push_aside(git, remote, outcome.commit, shared, refusal)
            steps.append(f"{remote} refused a push to {BRANCH}, so this is pushed to {side_branch}.")
            steps.append(f"Open a pull request from there into {BRANCH}.")
    pointer_steps = _pointer_steps(store, remote)
    steps += pointer_steps
    if not shared:
        steps.append(f"Give {BRANCH} the default branch's protection, with the check that `engram ci init` writes.")
    return Pushed(commits, " ".join(steps), side_branch, not side_branch and not pointer_steps)


def advice_after_merge(outcome: Pulled) -> str:
    if outcome.problems:
        return "Nothing was pushed. An approver who has not signed it runs `engram endorse`, then `engram sync`."
    return "Nothing was pushed. To share the result, run `engram sync`."


class _Declined(EngramError):
    """The remote itself refused, as it does for a protected branch."""


class _Overtaken(EngramError):
    """Someone else pushed between our fetch and our push."""

    # How many commits the attempt had pulled by then.
    pulled = 0


def _push(git: Git, remote: str, commit: str, target: str) -> None:
    options = ("--porcelain", "--no-follow-tags", "--recurse-submodules=no")
    result = git.attempt("push", *options, "--", remote, f"{commit}:refs/heads/{target}")
    if not result.returncode:
        # A single-branch clone would not note this by itself.
        git.run("update-ref", f"refs/remotes/{remote}/{target}", commit)
        return
    complaint = one_line((result.stderr + result.stdout).decode(errors="replace"), 500)
    failure = f"`git push` failed in {git.folder}: {complaint} Nothing is lost."
    if _LOST_RACE.search(result.stdout):
        if target.startswith(f"{BRANCH}-"):
            advice = f"If someone has added to {target}, run `engram sync --merge {remote}/{target}`."
            raise EngramError(f"{failure} {advice}")
        raise _Overtaken(f"{failure} Others keep pushing first, or the remote's branch is locked. Sync again.")
    # This word of git's porcelain output is never translated.
    kind = _Declined if b"\t[remote rejected]" in result.stdout else EngramError
    raise kind(f"{failure} Fix that, then sync again.")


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
    vouched = branch.trusted_branch_root(offer, remote)
    if not vouched:
        raise Refused(
            f"{offer.name} is not checked out, since neither a pin nor {POINTER} on the default branch of {remote} "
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


def _pointer_steps(store: Store, remote: str) -> list[str]:
    """Says how to get the pointer to the remote's default branch, unless it is there. It writes one if need be."""
    authority = open_index(store).authority
    if store.project == store.path or branch.announced_root(store, remote) == authority.root:
        return []
    # It may have been merged since the last `git fetch`.
    with suppress(EngramError):
        _fetch_default_branch(branch.code_git(store), remote)
    if branch.announced_root(store, remote) == authority.root:
        return []
    if has_pointer(store) and pointed_root(store) not in authority.former_roots:
        return [f"New clones take it up once {POINTER} is on the default branch of {remote}. Get that merged."]
    top = store_at(store.project)
    check_writable(top, [POINTER])
    write_atomically(top.file(POINTER), pointer_text(authority.root).encode())
    git = Git(store.project)
    is_ignored = git.attempt("check-ignore", "-q", POINTER).returncode == 0
    command = git.command("add", *(["--force"] if is_ignored else []), POINTER.replace("/", os.sep))
    return [
        f"Wrote {shown_path(top.file(POINTER))}, by which clones trust the branch. Run `{command}`, and get it merged."
    ]
