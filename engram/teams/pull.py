"""Joining a store's commits with a remote's, once each side has been checked against the other."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from engram.errors import EngramError, Refused
from engram.formats.layout import RECEIPTS, SHARED_CANDIDATES, receipt_path
from engram.git import branch, keys
from engram.git.journal import roll_forward
from engram.git.location import BRANCH, Store, shown_path
from engram.git.lock import writer_lock
from engram.git.repository import CommitTree, Git, Listed, read_objects, unfinished_operation
from engram.index.database import open_index
from engram.teams.merge_check import (
    Snapshot,
    Unrelated,
    edited_tree,
    lasting_and_touched,
    lasting_and_touched_in_copies,
    merge,
    working_tree,
)
from engram.teams.pull_request import check_merge
from engram.teams.results import MergeCheck
from engram.text import one_line
from engram.trust import merge_rules
from engram.trust.authority import Pin
from engram.trust.inspection import ATTRIBUTES_PATH
from engram.trust.problems import FileStatus, Problem

# How long a read waits for an approval, or for another read's check, to end.
_LOCK_WAIT_SECONDS = 10.0


class Pulled(NamedTuple):
    # The commit that was checked, which alone may be pushed. None if nothing was merged.
    commit: str | None
    problems: list[Problem]
    # Whether a receipt is lost, so that the fixing starts with `engram repair`.
    needs_repair: bool = False


def pull(store: Store, remote: str, upstream: str, accept_roots: Collection[str], *, sign: bool = True) -> Pulled:
    """Merges the remote's branch, such as origin/main, if the result verifies. Call with the writer lock held.

    On the memory branch, changes that only wait for endorsements do not stop it, and are returned as problems.
    """
    git = Git.of(store)
    ours, fetched = git.commit_of("HEAD"), git.commit_of(f"refs/remotes/{upstream}")
    theirs = _with_true_base(store, ours, fetched) if ours and fetched else fetched
    start = ours or theirs
    if not start:
        raise Refused(f"There is no store here yet, and none at {remote}. Save something first, then sync.")
    trusted = [open_index(store).authority.root] if ours else []
    joined = None
    try:
        if store.on_branch and ours and theirs:
            joined = _without_conflicts(store, ours, theirs, upstream, [*trusted, *accept_roots], sign)
        # Each side is the base once, so that neither can drop what the other has.
        head = joined or (None if ours else start)
        base = upstream if theirs and theirs == fetched else theirs or start
        checks = [_check(git, base, head, [*trusted, *accept_roots])]
        if ours and theirs and ours != theirs:
            checks.append(_check(git, ours, joined or theirs, accept_roots))
    except Unrelated:
        raise unrelated_store_error(git, remote) from None
    if shown_path(store.path) not in checks[0].stores:
        raise unrelated_store_error(git, remote)
    # Where both checks name a path, the first has the remedy that is meant for this checkout.
    problems = sorted({problem.path: problem for check in reversed(checks) for problem in check.problems}.values())
    if _stop_it(store, problems):
        return Pulled(None, problems, any(check.repairs for check in checks))
    commit = joined or (_joined(store, ours, theirs, upstream, sign) if ours and theirs else start)
    if store.on_branch and fetched and _tree_of(git, commit) == _tree_of(git, fetched):
        # After a squash or a rebase there, our own commits add nothing, and would be offered for ever.
        commit = fetched
    elif fetched and theirs != fetched:
        # History that was squashed away, perhaps to be rid of a secret, must not be pushed back.
        commit = commit_tree(git, _tree_of(git, commit), [fetched], f"Carry approvals over to {upstream}", sign)
    if commit != ours:
        _move_to(store, commit, checks[-1])
    return Pulled(commit, problems)


def follow_fetch(store: Store) -> None:
    """Puts what git has fetched of the memory branch in force, if it passes the check of a pull. It uses no network.

    Otherwise the checkout stays as it is, and the cause is recorded for every read to warn of.
    """
    try:
        with writer_lock(store, _LOCK_WAIT_SECONDS):
            # Another process may have done it meanwhile.
            tip = branch.tip_to_check(store)
            if tip:
                branch.record_tip(store, _pull_fetched(store, tip))
    except (EngramError, OSError) as error:
        # That is no verdict on the tip, so the next read tries again.
        tip = branch.tip_to_check(store)
        if tip:
            cause = f"it could not be checked out ({one_line(str(error), 200).rstrip('.')})"
            branch.record_tip(store, tip._replace(notice=_held_back_notice(store, tip, cause)))
    branch.tip_to_check(store)


def _pull_fetched(store: Store, tip: branch.FetchedTip) -> branch.FetchedTip:
    git = Git.of(store)
    if not branch.is_worktree(store) or git.branch() != BRANCH or unfinished_operation(store):
        raise Refused("the checkout needs repair")
    roll_forward(store)
    edits = branch.stamps(map(store.file, _changed_paths(git)))
    try:
        # A read must never ask for a passphrase, or for a touch of the key.
        outcome = pull(store, tip.remote or "", f"{tip.remote}/{BRANCH}", (), sign=False)
    except Refused:
        outcome = Pulled(None, [])
    if outcome.commit:
        return tip._replace(is_settled=True, notice="")
    # Whoever pushed it chose its paths and its words, so none of them is passed on.
    cause = "it does not verify together with this clone's memory"
    return tip._replace(is_settled=True, edits=edits, notice=_held_back_notice(store, tip, cause))


def _held_back_notice(store: Store, tip: branch.FetchedTip, cause: str) -> str:
    removed = _keys_removed_at(store, tip.commits[1] or "")
    warning = f" It revokes the key of {one_line(', '.join(removed), 200)}, which still counts here." if removed else ""
    return f"What git fetched to {tip.remote}/{BRANCH} is not in force: {cause}.{warning} Run `engram sync`."


def _keys_removed_at(store: Store, commit: str) -> list[str]:
    """Names those whose keys approve here, and whom a well-signed policy in the commit has removed."""
    with suppress(EngramError), read_objects(branch.code_git(store)) as objects:
        ours = open_index(store).authority
        index = Snapshot(CommitTree(objects, objects.listing(commit), ""), store.path, root=ours.root).index
        if index:
            return index.authority.removed_among(ours.policy.approvers)
    return []


def merge_unverified(store: Store, revision: str, accept_roots: Collection[str]) -> None:
    """Merges a commit although the result may not verify, so that it can be fixed or endorsed here.

    It still drops no receipt, changes no root unasked, and checks out no file that has no place on the branch.
    """
    git = Git.of(store)
    ours, named = git.require_commit("HEAD"), git.require_commit(revision)
    if git.merge_base(ours, named) == named:
        return
    theirs = _with_true_base(store, ours, named)
    tree = merge(git, ours, theirs).tree
    with read_objects(git) as objects:
        own, listing = objects.listing(ours), objects.listing(tree)
        before = Snapshot(CommitTree(objects, own, ""), store.path, root=open_index(store).authority.root)
        after = Snapshot(CommitTree(objects, listing, ""), store.path, accept_roots)
        kept: dict[str, Listed | None] = {}
        if before.index and after.index:
            refusal = merge_rules.root_problem(before.index.authority, after.index.authority, accept_roots, False)
            if refusal:
                raise Refused(f"Nothing was merged: {refusal.sentence()}")
            lasting = [*lasting_and_touched(before, after), *lasting_and_touched_in_copies(before, after)]
            kept = {problem.path: own[problem.path] for problem in merge_rules.lost_files(lasting)}
        else:
            # The store cannot even be opened as they left it, so nothing that they did to the receipts is taken.
            kept = {path: own.get(path) for path in {*own, *listing} if path.startswith("traces/")}
        for path in branch.strays(objects, listing) if store.on_branch else ():
            kept[path] = own.get(path) if path == ATTRIBUTES_PATH else None
    tree = edited_tree(git, tree, kept)
    commit = commit_tree(git, tree, [ours, theirs], f"Merge {revision}")
    check = _check(git, ours, commit, accept_roots)
    if theirs != named:
        commit = commit_tree(git, tree, [named], f"Carry approvals over to {revision}")
    _move_to(store, commit, check)


def commit_working_tree(store: Store) -> None:
    """Commits what needs no signature, such as a shared candidate or a restored file, if the store verifies with it.

    Nobody works in the memory branch's checkout, so nobody else would.
    """
    git = Git.of(store)
    head = git.require_commit("HEAD")
    for is_last_try in (False, True):
        with read_objects(git) as objects:
            tree = working_tree(git, head, objects.listing(head))
        if not tree:
            return
        commit = commit_tree(git, tree, [head], "Commit the files that need no approval")
        problems = _check(git, head, commit, ()).problems
        if not _stop_it(store, problems):
            git.run("reset", "--quiet", "--mixed", commit)
            return
        # Deleting a withheld file is a step in fixing a commit that does not verify, and must not be undone.
        if is_last_try or set(problems) <= set(_check(git, head, head, ()).problems):
            return
        _undo_accidents(store)


def _undo_accidents(store: Store) -> None:
    """Puts back the files that an interrupted or a hand-made move left missing, empty, or as another commit has them.

    A file with any other content is somebody's edit, and stays.
    """
    git = Git.of(store)
    listed = git.run("rev-list", "--objects", "--no-object-names", "HEAD", f"--glob=refs/remotes/*/{BRANCH}*")
    known = set(listed.split())
    with read_objects(git) as objects:
        committed = objects.listing("HEAD")
    changed = [path for path in _changed_paths(git) if not path.startswith(SHARED_CANDIDATES) and "\n" not in path]
    written = [path for path in changed if os.path.isfile(store.file(path)) and os.path.getsize(store.file(path))]
    names = git.run("hash-object", "--stdin-paths", data=os.fsencode("".join(f"{path}\n" for path in written)))
    edited = {path for path, name in zip(written, names.split(), strict=True) if name not in known}
    accidents = [path for path in changed if path not in edited]
    for path in accidents:
        if path not in committed:
            os.unlink(store.file(path))
    paths = "".join(f"{path}\0" for path in accidents if path in committed)
    git.run("checkout-index", "--force", "--index", "-z", "--stdin", data=os.fsencode(paths))


def _changed_paths(git: Git) -> list[str]:
    lines = git.paths("status", "--porcelain", "--untracked-files=all", "--no-renames")
    return [line[3:] for line in lines if not line.endswith("/")]


def commit_tree(git: Git, tree: str, parents: list[str], subject: str, sign: bool = True) -> str:
    """Makes a commit in the user's name. With `sign`, it is signed if git is set to sign with SSH."""
    identity = keys.commit_identity(git, keys.own_name(git))
    name, _, email = identity.removesuffix(">").partition(" <")
    environment: dict[str, str] = {}
    for role in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": email}
    options = ["-m", f"engram: {subject}"]
    if git.is_on("format.signOff"):
        options += ["-m", f"Signed-off-by: {identity}"]
    if sign and git.settings.get("gpg.format") == "ssh" and git.is_on("commit.gpgSign"):
        options.append("-S")
    for parent in parents:
        options += ["-p", parent]
    return git.run("commit-tree", *options, tree, environment=environment)


def unrelated_store_error(git: Git, remote: str) -> Refused:
    return Refused(
        f"{remote} does not hold the store at {git.folder}: they were made apart. Nothing was changed. Check the "
        "address. To join two stores, `engram export` this one, move its folder away, sync, then `engram import`."
    )


def _check(git: Git, base: str, head: str | None, accept_roots: Collection[str]) -> MergeCheck:
    return check_merge(git, base, head, accept_roots, judge_code=False)


def _stop_it(store: Store, problems: list[Problem]) -> bool:
    return any(not store.on_branch or problem.status != FileStatus.UNENDORSED for problem in problems)


def _with_true_base(store: Store, ours: str, theirs: str) -> str:
    """Returns their commit or, if it holds our approvals in commits other than ours, a stand-in that merges rightly.

    After a squash, git takes the sides to have parted long ago, or never to have met. The receipts know better: the
    stand-in has their files, and descends from our newest approval that they have with all before it.
    """
    git = Git.of(store)
    if git.merge_base(ours, theirs) in (ours, theirs):
        return theirs
    with read_objects(git) as objects:
        received = objects.listing(theirs, RECEIPTS)
    if receipt_path(open_index(store).authority.root) not in received:
        return theirs
    options = ("--topo-order", "--reverse", "--format=%x00%H %P", "--raw", "--no-renames", "--no-show-signature")
    base = None
    ahead: set[str] = set()
    for entry in git.run("log", *options, ours, f"^{theirs}", "--").split("\0")[1:]:
        heading, *lines = entry.split("\n")
        commit, *parents = heading.split()
        added = [line.partition("\t")[2] for line in lines if f" A\t{RECEIPTS}/" in line]
        if not ahead.isdisjoint(parents) or any(path not in received for path in added):
            ahead.add(commit)
        elif added:
            base = commit
    return commit_tree(git, _tree_of(git, theirs), [base, theirs], "Stand in", sign=False) if base else theirs


def _without_conflicts(
    store: Store, ours: str, theirs: str, upstream: str, roots: Collection[str], sign: bool
) -> str | None:
    """Where git finds conflicts, returns a merge that takes one side's files and verifies, if there is one.

    After a squash, git sees a conflict in any file that has been changed again. The receipts know which is later.
    """
    git = Git.of(store)
    tree, conflicts, _ = merge(git, ours, theirs)
    for side in (ours, theirs) if conflicts else ():
        with read_objects(git) as objects:
            listing = objects.listing(side)
        settled = edited_tree(git, tree, {path: listing.get(path) for path in conflicts})
        commit = commit_tree(git, settled, [ours, theirs], f"Merge {upstream}", sign)
        if not _stop_it(store, _check(git, theirs, commit, roots).problems):
            return commit
    return None


def _joined(store: Store, ours: str, theirs: str, upstream: str, sign: bool) -> str:
    git = Git.of(store)
    shared = git.merge_base(ours, theirs)
    if shared in (ours, theirs):
        return theirs if shared == ours else ours
    tree, conflicts, _ = merge(git, ours, theirs)
    if conflicts:
        command = f"engram sync --merge {upstream}" if store.on_branch else git.command("merge", upstream)
        raise EngramError(f"Both sides changed {', '.join(conflicts[:5])}. Run `{command}`, then sync.")
    return commit_tree(git, tree, [ours, theirs], f"Merge {upstream}", sign)


def _tree_of(git: Git, commit: str) -> str:
    return git.run("rev-parse", f"{commit}^{{tree}}")


def _move_to(store: Store, commit: str, check: MergeCheck) -> None:
    git = Git.of(store)
    if store.on_branch or (git.commit_of("HEAD") and git.merge_base("HEAD", commit) != git.commit_of("HEAD")):
        # To git, a file that was put back by hand looks changed until the index has seen it.
        git.attempt("update-index", "-q", "--refresh")
        git.run("reset", "--quiet", "--keep", commit)
    else:
        git.run("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-verify-signatures", commit)
    for policy in check.policies:
        if policy.new_root:
            store.pins.write(store.prefix, Pin(policy.new_root))
    keys.write_signers(store, open_index(store).authority.policy)
