"""The check for a pull request: would every store still be sound after the merge?

It gathers both sides from commits, and puts them to the rules in trust/merge_rules.py. Roots come from the base, so it
needs no key, pin or cache, and leaves none.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property

from engram.errors import Refused
from engram.formats.layout import POLICY_PATH, RECEIPTS, receipt_path
from engram.git import branch
from engram.git.branch import root_in
from engram.git.location import BRANCH, POINTER, USUAL_PREFIX
from engram.git.repository import NOBODY, CommitTree, Git, Listed, Objects, read_objects
from engram.index.ledger import Ledger
from engram.programs import command_line
from engram.recall.verify import judge
from engram.teams import code_checks, reports
from engram.teams.merge_check import (
    Merged,
    Snapshot,
    lasting_and_touched,
    lasting_and_touched_in_copies,
    merge,
    shown_in,
    working_tree,
)
from engram.teams.results import MergeCheck
from engram.trust import merge_rules, succession, upstreams
from engram.trust.problems import FileStatus, Problem, Remedy, Verification

Listing = dict[str, Listed]


def check_merge(
    git: Git, base: str, head: str | None = None, accept_roots: Collection[str] = (), *, judge_code: bool = True
) -> MergeCheck:
    """Judges the merge of `head` into `base`. With no `head`, both HEAD and the working tree must pass."""
    with read_objects(git) as objects:
        checker = _Checker(objects, base, read_roots(accept_roots), judge_code)
        commit = git.require_commit(head or "HEAD")
        committed = checker.check(commit)
        tree = None if head else working_tree(git, commit, objects.listing(commit), checker.watches_code)
        if not tree:
            return committed
        result = checker.check(git.run("commit-tree", "-p", commit, "-m", "Uncommitted", tree, environment=NOBODY))
    result = replace(result, head=commit)
    still_wrong = {problem.path for problem in result.problems}
    for problem in committed.problems:
        if problem.path not in still_wrong:
            remedy = "Commit the working tree's version."
            result.problems.append(replace(problem, detail=f"{problem.detail} (in HEAD)", remedy=remedy))
    return result


def read_roots(given: Collection[str]) -> set[str]:
    roots = {root.strip().lower() for root in given}
    if not all(re.fullmatch("[0-9a-f]{64}", root) for root in roots):
        raise Refused("--accept-root takes a store's whole id, 64 hex digits. Ask an admin for it.")
    return roots


class _Checker:
    def __init__(self, objects: Objects, base: str, accepted: set[str], judge_code: bool) -> None:
        self._objects, self._git = objects, objects.git
        self._base_name, self._accepted, self._judges_code = base, accepted, judge_code
        self._base = self._git.require_commit(base)
        self._listing = objects.listing(self._base)
        self._stores = self._snapshots(self._listing)
        # Whether any memory has a guard, an anchor or a glob, for which the code's changes matter.
        self.watches_code = False
        # Of each store in the merge that is being checked.
        self._verdicts: list[Verification] = []

    def check(self, head: str) -> MergeCheck:
        result = MergeCheck(self._base, head)
        self._verdicts = []
        merged = merge(self._git, self._base, head)
        listing = self._objects.listing(merged.tree)
        stores = self._snapshots(listing)
        # Each store of the base that is still there, with the folder that its paths are relative to.
        kept: list[tuple[str, Snapshot, Snapshot]] = []
        for prefix, after in stores.items():
            before = self._stores.get(prefix) or self._moved_to(after)
            self._check_store(result, merged, prefix, before, after)
            if self._judges_code:
                result.warnings.extend(code_checks.upstream_conflicts(after))
            if before:
                kept.append((prefix.removesuffix(USUAL_PREFIX), before, after))
        apart = check(self._objects, result, self._verdicts, self._listing, listing, self._accepted, self._restore)
        if apart and apart.index:
            moved = self._moved_to(apart)
            if moved and moved.index:
                lost = merge_rules.lost_files(lasting_and_touched(moved, apart))
                remedy = f"Bring it to the branch {BRANCH} before the store leaves the code."
                result.problems.extend([replace(p, path=apart.shown(p.path), remedy=remedy) for p in lost])
            kept.append(("", moved or apart, apart))
        self._check_deleted_stores(result, [before for _, before, _ in kept])
        self._check_hidden_stores(result, listing)
        if self._is_memory_branch:
            result.problems.extend([stray(self._shown(p)) for p in branch.strays(self._objects, listing)])
        elif self._judges_code:
            change = code_checks.CodeChange(self._objects, self._base, self._listing, merged.tree, listing, stores)
            for project, before, after in kept:
                self.watches_code |= code_checks.check(result, change, project, before, after)
        result.problems.sort()
        memories = sum(verdict.memories for verdict in self._verdicts)
        return replace(result, memories=memories, receipts=sum(verdict.receipts for verdict in self._verdicts))

    def _check_store(
        self, result: MergeCheck, merged: Merged, prefix: str, before: Snapshot | None, after: Snapshot
    ) -> None:
        result.stores.append(after.shown())
        base = before.index.authority if before and before.index else None
        refusal: Problem | None
        if after.index:
            refusal = merge_rules.root_problem(base, after.index.authority, self._accepted, prefix not in self._stores)
        else:
            assert after.fault
            detail = f"after the merge, a new clone could not read this store. {after.fault.cause}"
            remedy = after.fault.remedy if prefix in self._stores else "Take these files out."
            refusal = Problem(RECEIPTS, FileStatus.INVALID, detail, remedy)
        if not refusal:
            problems = self._judge(result, merged, prefix, before, after)
        elif base and receipt_path(base.root) not in after.tree.files and prefix in self._stores:
            problems = [refusal, Problem(receipt_path(base.root), FileStatus.MISSING, "the base's root is deleted")]
            problems = _fixed_by(self._restore(*self._parts(prefix)), problems, result)
        else:
            problems = [refusal]
        result.problems.extend([replace(problem, path=after.shown(problem.path)) for problem in problems])

    def _judge(
        self, result: MergeCheck, merged: Merged, prefix: str, before: Snapshot | None, after: Snapshot
    ) -> list[Problem]:
        """Returns the problems of a store whose root is sound, and adds the rest of what it finds to the result."""
        assert after.index
        verdict = judge(after.index, after.open_copy)
        self._verdicts.append(verdict)
        litter = merge_rules.added_stray_files(verdict.warnings, before.tree.files if before else ())
        warnings = [warning for warning in verdict.warnings if warning not in litter]
        warnings += reports.describe(result, before, after)
        result.warnings.extend([replace(warning, path=after.shown(warning.path)) for warning in warnings])

        found = [
            *verdict.problems,
            *map(_as_problem, litter),
            *merge_rules.lookalike_name_problems(after.tree.entries("")),
        ]
        if before and before.index:
            memories_in = Ledger.of(after.index).memories_in
            found += succession.policy_problems(before.index.authority, after.index.authority, memories_in)
        if merged.is_behind:
            found = [self._after_merging(problem, prefix + problem.path in merged.conflicts) for problem in found]
        if before and before.index:
            lost = merge_rules.lost_files(lasting_and_touched(before, after))
            if lost:
                # A lost receipt explains the rest.
                found = _fixed_by(self._repair(prefix), [*found, *lost], result)
            lost = merge_rules.lost_files(lasting_and_touched_in_copies(before, after))
            if lost:
                in_copies = [problem for problem in found if problem.path.startswith(f"{upstreams.FOLDER}/")]
                found += _fixed_by(self._restore(prefix + upstreams.FOLDER), [*in_copies, *lost], result)
        # The last word on each path stands.
        return list({problem.path: problem for problem in found}.values())

    def _after_merging(self, problem: Problem, is_conflict: bool) -> Problem:
        """Rewords a problem for a branch that is behind, where it may not show until the base is merged."""
        command = command_line("git", "merge", self._base_name)
        if self._is_memory_branch:
            command = command_line("engram", "sync", "--merge", self._base_name)
        # What is wrong with such a file is git's markers, which are in nobody's checkout yet.
        if is_conflict and problem.path == POLICY_PATH:
            problem = Problem(POLICY_PATH, FileStatus.FORKED, "git cannot merge it", Remedy.APPLY)
        elif is_conflict and problem.status in (FileStatus.MODIFIED, FileStatus.INVALID):
            remedy = f"Run `{command}`, and keep the version that was approved last."
            return Problem(problem.path, FileStatus.FORKED, "git cannot merge it", remedy)
        return replace(problem, remedy=f"Merge the base with `{command}`. {problem.remedy}")

    def _check_deleted_stores(self, result: MergeCheck, kept: list[Snapshot]) -> None:
        for prefix, store in self._stores.items():
            if store not in kept:
                result.stores.append(store.shown())
                problem = Problem(store.shown(RECEIPTS), FileStatus.MISSING, "the whole store is deleted")
                result.problems.extend(_fixed_by(self._restore(*self._parts(prefix)), [problem], result))

    def _check_hidden_stores(self, result: MergeCheck, listing: Listing) -> None:
        for path, listed in listing.items():
            if listed != self._listing.get(path) and merge_rules.hides_a_store(
                path, stat.S_ISLNK(listed.mode), listing
            ):
                detail = "a submodule or symlink in place of a store cannot be checked from this repository"
                if path in self._listing:
                    remedy = "Check it in its own repository."
                    result.warnings.append(Problem(self._shown(path), FileStatus.UNAPPROVED, detail, remedy))
                else:
                    result.problems.append(Problem(self._shown(path), FileStatus.UNAPPROVED, detail, Remedy.DELETE))
                result.stores.append(self._shown(path))

    @cached_property
    def _is_memory_branch(self) -> bool:
        """Tells the memory branch from a repository of a store's own, which may hold other files too."""
        top = self._stores.get("")
        if not top:
            return False
        if self._base_name.rpartition("/")[2] == BRANCH or self._git.branch() == BRANCH:
            return True
        if not top.index or branch.strays(self._objects, self._listing):
            return False
        root = receipt_path(top.index.authority.root)
        refs = self._git.refs(branch.LOCAL_REF, f"refs/remotes/*/{BRANCH}")
        return bool(self._git.existing([f"{ref}:{root}" for ref in refs]))

    def _snapshots(self, listing: Listing) -> dict[str, Snapshot]:
        snapshots = {}
        for prefix in sorted(merge_rules.store_prefixes(listing)):
            tree = CommitTree(self._objects, listing, prefix)
            snapshots[prefix] = Snapshot(tree, os.path.join(self._git.folder, prefix), self._accepted)
        return snapshots

    def _moved_to(self, after: Snapshot) -> Snapshot | None:
        """Returns the base's store whose root this one holds."""
        for store in self._stores.values():
            if store.index and receipt_path(store.index.authority.root) in after.tree.files:
                return store
        return None

    def _repair(self, prefix: str) -> str:
        command = ["engram", "repair", "--base", self._base_name]
        if len(self._stores) > 1 or prefix not in ("", USUAL_PREFIX):
            command += ["--store", self._shown(prefix)]
        return command_line(*command)

    def _parts(self, prefix: str) -> list[str]:
        # A store at the top shares its folder with files that are not to be touched.
        return [prefix] if prefix else [part for part in merge_rules.STORE_PARTS if self._stores[""].tree.entries(part)]

    def _restore(self, *paths: str) -> str:
        return self._git.command("restore", "--source", self._base_name, "--staged", "--worktree", "--", *paths)

    def _shown(self, path: str) -> str:
        return shown_in(self._git, path)


def _as_problem(litter: Problem) -> Problem:
    """Gives a warning the remedy that it needs as a problem. In a store, a revoked receipt needs none."""
    if litter.status == FileStatus.REVOKED:
        return replace(litter, remedy="Run `engram review` to approve its memory again. If that is gone, delete it.")
    return litter


def _fixed_by(command: str, problems: list[Problem], result: MergeCheck) -> list[Problem]:
    result.repairs.append(command)
    return [replace(problem, remedy=f"Run `{command}`.") for problem in problems]


# The part of a merge's check that concerns a store on its own branch, when it is the code that changes.

_SYNC = "Run `engram sync`, which says how to fix the branch."


def check(
    objects: Objects,
    result: MergeCheck,
    verdicts: list[Verification],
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
        return _judge_branch(objects, result, verdicts, branch.LOCAL_REF, None) if is_alone else None

    pointer = shown_in(git, POINTER)
    problem = merge_rules.pointer_problem(pointer, old, new, accepted)
    if problem:
        usual = f"Run `{restore_command(POINTER)}`." if old else Remedy.DELETE
        result.problems.append(replace(problem, remedy=problem.remedy or usual))
    root = new if new and not problem else old
    if root and "" in map(_project_of, merge_rules.store_prefixes(merged)):
        detail = "the project has a store beside its code too, and a new clone would not know which to read"
        result.problems.append(Problem(pointer, FileStatus.INVALID, detail, "Take one of the two out."))
    remote = git.usual_remote(BRANCH)
    # What is shared comes first, since that is what a forge would judge.
    refs = git.existing([f"refs/remotes/{remote}/{BRANCH}", branch.LOCAL_REF])
    if root and refs:
        store = _judge_branch(objects, result, verdicts, refs[0], root)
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


def _judge_branch(
    objects: Objects, result: MergeCheck, verdicts: list[Verification], ref: str, root: str | None
) -> Snapshot:
    listing = objects.listing(ref)
    store = Snapshot(CommitTree(objects, listing, ""), f"{branch.short_name(ref)}:", root=root)
    result.stores.append(store.shown())
    problems = [stray(path) for path in branch.strays(objects, listing)]
    if store.index:
        verdict = judge(store.index, store.open_copy)
        verdicts.append(verdict)
        problems += verdict.problems
    elif root and receipt_path(root) not in listing:
        problems.append(Problem(RECEIPTS, FileStatus.INVALID, f"it lacks the root {root}, which the pointer names"))
    else:
        problems.append(Problem(RECEIPTS, FileStatus.INVALID, store.fault.cause if store.fault else ""))
    result.problems.extend([replace(problem, path=store.shown(problem.path), remedy=_SYNC) for problem in problems])
    return store


def _root_named(objects: Objects, listing: Mapping[str, Listed]) -> str | None:
    """Returns None if the commit has no pointer, and an empty text if its pointer names no root."""
    listed = listing.get(POINTER)
    if not listed:
        return None
    return (root_in(objects.blob(listed.object)) if listed.is_file else None) or ""


def _project_of(prefix: str) -> str:
    return prefix.removesuffix(".agents/.engram/")
