"""Joining a store's commits with a remote's, once each side has been checked against the other."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from engram.errors import EngramError, Refused
from engram.git import branch, keys
from engram.git.location import Store, shown_path
from engram.git.repository import CommitTree, Git, Listed, read_objects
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
from engram.trust import merge_rules
from engram.trust.authority import Pin
from engram.trust.inspection import ATTRIBUTES_PATH
from engram.trust.problems import FileStatus, Problem


class Pulled(NamedTuple):
    # The commit that was checked, which alone may be pushed. None if nothing was merged.
    commit: str | None
    problems: list[Problem]
    # Whether a receipt is lost, so that the fixing starts with `engram repair`.
    needs_repair: bool = False


def pull(store: Store, remote: str, upstream: str, accept_roots: Collection[str]) -> Pulled:
    """Merges the remote's branch, such as origin/main, if the result verifies. Call with the writer lock held.

    On the memory branch, changes that only wait for endorsements do not stop it, and are returned as problems.
    """
    git = Git.of(store)
    ours, theirs = git.commit_of("HEAD"), git.commit_of(f"refs/remotes/{upstream}")
    start = ours or theirs
    if not start:
        raise Refused(f"There is no store here yet, and none at {remote}. Save something first, then sync.")
    trusted = [open_index(store).authority.root] if ours else []
    joined = None
    try:
        if store.on_branch and ours and theirs:
            joined = _without_conflicts(store, ours, theirs, upstream, [*trusted, *accept_roots])
        # Each side is the base once, so that neither can drop what the other has.
        head = joined or (None if ours else start)
        checks = [_check(git, upstream if theirs else start, head, [*trusted, *accept_roots])]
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
    commit = joined or (_joined(git, ours, theirs, upstream) if ours and theirs else start)
    if store.on_branch and theirs and _tree_of(git, commit) == _tree_of(git, theirs):
        # After a squash or a rebase there, our own commits add nothing, and would be offered for ever.
        commit = theirs
    if commit != ours:
        _move_to(store, commit, checks[-1])
    return Pulled(commit, problems)


def merge_unverified(store: Store, revision: str, accept_roots: Collection[str]) -> None:
    """Merges a commit although the result may not verify, so that it can be fixed or endorsed here.

    It still drops no receipt, changes no root unasked, and checks out no file that has no place on the branch.
    """
    git = Git.of(store)
    ours, theirs = git.require_commit("HEAD"), git.require_commit(revision)
    if git.merge_base(ours, theirs) == theirs:
        return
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
    commit = commit_tree(git, edited_tree(git, tree, kept), [ours, theirs], f"Merge {revision}")
    _move_to(store, commit, _check(git, ours, commit, accept_roots))


def commit_working_tree(store: Store) -> None:
    """Commits what needs no signature, such as a shared candidate or a restored file, if the store verifies with it.

    Nobody works in the memory branch's checkout, so nobody else would.
    """
    git = Git.of(store)
    head = git.require_commit("HEAD")
    with read_objects(git) as objects:
        tree = working_tree(git, head, objects.listing(head))
    if tree:
        commit = commit_tree(git, tree, [head], "Commit the files that need no approval")
        if not _stop_it(store, _check(git, head, commit, ()).problems):
            git.run("reset", "--quiet", "--mixed", commit)


def commit_tree(git: Git, tree: str, parents: list[str], subject: str) -> str:
    """Makes a commit in the user's name, which is signed if git is set to sign with SSH."""
    identity = keys.commit_identity(git, keys.own_name(git))
    name, _, email = identity.removesuffix(">").partition(" <")
    environment: dict[str, str] = {}
    for role in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": email}
    options = ["-m", f"engram: {subject}"]
    if git.is_on("format.signOff"):
        options += ["-m", f"Signed-off-by: {identity}"]
    if git.settings.get("gpg.format") == "ssh" and git.is_on("commit.gpgSign"):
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


def _without_conflicts(store: Store, ours: str, theirs: str, upstream: str, roots: Collection[str]) -> str | None:
    """Where git finds conflicts, returns a merge that takes one side's files and verifies, if there is one.

    After a squash, git sees a conflict in any file that has been changed again. The receipts know which is later.
    """
    git = Git.of(store)
    tree, conflicts, _ = merge(git, ours, theirs)
    for side in (ours, theirs) if conflicts else ():
        with read_objects(git) as objects:
            listing = objects.listing(side)
        settled = edited_tree(git, tree, {path: listing.get(path) for path in conflicts})
        commit = commit_tree(git, settled, [ours, theirs], f"Merge {upstream}")
        if not _stop_it(store, _check(git, theirs, commit, roots).problems):
            return commit
    return None


def _joined(git: Git, ours: str, theirs: str, upstream: str) -> str:
    shared = git.merge_base(ours, theirs)
    if shared in (ours, theirs):
        return theirs if shared == ours else ours
    tree, conflicts, _ = merge(git, ours, theirs)
    if conflicts:
        command = git.command("merge", upstream)
        raise EngramError(f"Both sides changed {', '.join(conflicts[:5])}. Run `{command}`, then sync.")
    return commit_tree(git, tree, [ours, theirs], f"Merge {upstream}")


def _tree_of(git: Git, commit: str) -> str:
    return git.run("rev-parse", f"{commit}^{{tree}}")


def _move_to(store: Store, commit: str, check: MergeCheck) -> None:
    git = Git.of(store)
    if store.on_branch:
        git.run("reset", "--quiet", "--keep", commit)
    else:
        git.run("merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-verify-signatures", commit)
    for policy in check.policies:
        if policy.new_root:
            store.pins.write(store.prefix, Pin(policy.new_root))
    keys.write_signers(store, open_index(store).authority.policy)
