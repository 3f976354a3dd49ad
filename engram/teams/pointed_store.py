"""The part of a merge's check that concerns a store on its own branch, when it is the code that changes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from engram.formats.layout import RECEIPTS, receipt_path
from engram.git import branch
from engram.git.history import CommitTree
from engram.git.location import BRANCH, POINTER
from engram.git.objects import Listed, Objects
from engram.git.pointer import root_in
from engram.recall.verify import judge
from engram.teams.merge_check import MergeCheck
from engram.teams.snapshots import Snapshot, shown_in
from engram.trust import merge_rules
from engram.trust.problems import FileStatus, Problem, Remedy

_SYNC = "Run `engram sync`, which says how to mend the branch."


def check(
    objects: Objects,
    result: MergeCheck,
    base: Mapping[str, Listed],
    merged: Mapping[str, Listed],
    accepted: Collection[str],
    restore_command: Callable[[str], str],
) -> Snapshot | None:
    """Judges the pointer and the branch, adds what it finds to the result, and returns the branch's store."""
    git = objects.git
    old, new = _root_named(objects, base), _root_named(objects, merged)
    if old is None and new is None:
        # Until the branch is shared there is no pointer, and only this clone's own branch is believed.
        is_alone = not result.stores and git.commit_of(branch.LOCAL_REF)
        return _judge_branch(objects, result, branch.LOCAL_REF, None) if is_alone else None

    pointer = shown_in(git, POINTER)
    problem = merge_rules.pointer_problem(pointer, old, new, accepted)
    if problem:
        usual = f"Run `{restore_command(POINTER)}`." if old else Remedy.DELETE
        result.problems.append(problem._replace(remedy=problem.remedy or usual))
    root = new if new and not problem else old
    if root and "" in map(_project_of, merge_rules.store_prefixes(merged)):
        detail = "the project has a store beside its code too, and a new clone would not know which to read"
        result.problems.append(Problem(pointer, FileStatus.INVALID, detail, "Take one of the two out."))
    remote = git.usual_remote(BRANCH)
    # What is shared comes first, since that is what a forge would judge.
    refs = git.existing([f"refs/remotes/{remote}/{BRANCH}", branch.LOCAL_REF])
    if root and refs:
        store = _judge_branch(objects, result, refs[0], root)
        if old and store.index and old not in (root, *store.index.authority.former_roots):
            detail = "the root that it names does not replace the base's"
            result.problems.append(Problem(pointer, FileStatus.INVALID, detail, f"Run `{restore_command(POINTER)}`."))
        return store
    result.stores.append(pointer)
    if root:
        detail = f"the branch {BRANCH}, which it points to, is not in this clone"
        result.problems.append(Problem(pointer, FileStatus.MISSING, detail, "Run `engram sync` to fetch it."))
    return None


def stray(path: str) -> Problem:
    return Problem(path, FileStatus.UNAPPROVED, f"it has no place on the branch {BRANCH}", Remedy.DELETE)


def _judge_branch(objects: Objects, result: MergeCheck, ref: str, root: str | None) -> Snapshot:
    listing = objects.listing(ref)
    store = Snapshot(CommitTree(objects, listing, ""), f"{branch.short_name(ref)}:", root=root)
    result.stores.append(store.shown())
    problems = [stray(path) for path in branch.strays(objects, listing)]
    if store.index:
        verdict = judge(store.index, store.open_copy)
        result.memories += verdict.memories
        result.receipts += verdict.receipts
        problems += verdict.problems
    elif root and receipt_path(root) not in listing:
        problems.append(Problem(RECEIPTS, FileStatus.INVALID, f"it lacks the root {root}, which the pointer names"))
    else:
        problems.append(Problem(RECEIPTS, FileStatus.INVALID, store.fault.cause if store.fault else ""))
    result.problems += [problem._replace(path=store.shown(problem.path), remedy=_SYNC) for problem in problems]
    return store


def _root_named(objects: Objects, listing: Mapping[str, Listed]) -> str | None:
    """Returns None if the commit has no pointer, and an empty text if its pointer names no root."""
    listed = listing.get(POINTER)
    if not listed:
        return None
    return (root_in(objects.blob(listed.object)) if listed.is_file else None) or ""


def _project_of(prefix: str) -> str:
    return prefix.removesuffix(".agents/.engram/")
