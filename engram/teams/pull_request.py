"""The check for a pull request: would every store still be sound after the merge?

It reads commits alone. Roots come from the base, so it needs no key, pin or cache, and leaves none.
"""

from __future__ import annotations

import os
import re
import shlex
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from engram.errors import Refused
from engram.index import tables
from engram.index.database import Index
from engram.index.refresh import RECEIPTS
from engram.recall.permanence import lasting_receipts, lasting_traces
from engram.recall.verify import Problem, judge
from engram.records.policy import POLICY_PATH
from engram.records.trace import receipt_path
from engram.store.git import Git
from engram.store.history import CommitTree
from engram.store.location import shown_path
from engram.store.objects import Listed, Objects, read_objects
from engram.teams import summary
from engram.teams.merging import STORE_PARTS, merge, store_prefixes, uncommitted
from engram.trust.authority import Pin, Untrusted


@dataclass
class MergeCheck:
    # The commits that were compared.
    base: str
    head: str
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    # How many are in good order after the merge.
    memories: int = 0
    receipts: int = 0
    stores: list[str] = field(default_factory=list)
    changes: list[summary.Change] = field(default_factory=list)
    policies: list[summary.PolicyChange] = field(default_factory=list)
    candidates: list[summary.Shared] = field(default_factory=list)
    # Commands that bring back what the branch deleted.
    repairs: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def _asdict(self) -> dict[str, Any]:
        return {"ok": self.ok, **vars(self)}


class _BaseStore(NamedTuple):
    tree: CommitTree
    # None if the base's own root cannot be told.
    verified: Index | None


def check_merge(git: Git, base: str, head: str | None = None, accept_roots: Collection[str] = ()) -> MergeCheck:
    """With no `head`, both HEAD and the working tree must pass."""
    roots = {root.strip().lower() for root in accept_roots}
    if not all(re.fullmatch("[0-9a-f]{64}", root) for root in roots):
        raise Refused("--accept-root takes a store's whole id, 64 hex digits. Ask an admin for it.")
    with read_objects(git) as objects:
        checker = _Checker(objects, base, roots)
        commit = git.require_commit(head or "HEAD")
        committed = checker.check(commit)
        dirty = None if head else uncommitted(git, commit, objects.listing(commit))
        if not dirty:
            return committed
        result = checker.check(dirty)
    result.head = commit
    mended = [problem for problem in committed.problems if problem.path not in {p.path for p in result.problems}]
    result.problems += [p._replace(detail=f"{p.detail} (in HEAD; commit the working tree's version)") for p in mended]
    return result


class _Checker:
    def __init__(self, objects: Objects, base: str, accepted: set[str]) -> None:
        self._objects, self._base_name, self._accepted = objects, base, accepted
        self._base = objects.git.require_commit(base)
        self._listing = objects.listing(self._base)
        self._stores = {prefix: self._open(prefix) for prefix in sorted(store_prefixes(self._listing))}

    def check(self, head: str) -> MergeCheck:
        result = MergeCheck(self._base, head)
        merged = merge(self._objects.git, self._base, head)
        listing = self._objects.listing(merged.tree)
        prefixes = store_prefixes(listing)
        continued = {self._check_store(result, prefix, listing) for prefix in sorted(prefixes)}
        for prefix in sorted(self._stores.keys() - prefixes - continued):
            result.stores.append(self._shown(prefix))
            result.problems.append(Problem(self._shown(prefix + RECEIPTS), "missing", "the whole store is deleted"))
            result.repairs.append(self._checkout_command(prefix))
        for path, listed in listing.items():
            if listed != self._listing.get(path) and _hides_a_store(path, listed, listing):
                detail = "a submodule or symlink in place of a store cannot be checked from this repository"
                found = result.warnings if path in self._listing else result.problems
                found.append(Problem(self._shown(path), "unapproved", detail))
                result.stores.append(self._shown(path))
        # What is wrong with such a file is git's markers, which are in nobody's checkout yet.
        conflicts, detail = set(map(self._shown, merged.conflicts)), "git cannot merge it. Merge the base first"
        result.problems = sorted(
            Problem(p.path, "forked", detail) if p.path in conflicts and p.status in ("modified", "invalid") else p
            for p in result.problems
        )
        return result

    def _open(self, prefix: str) -> _BaseStore:
        tree = CommitTree(self._objects, self._listing, prefix)
        try:
            return _BaseStore(tree, self._index(tree))
        except Untrusted:
            return _BaseStore(tree, None)

    def _index(self, tree: CommitTree) -> Index:
        """Under the store's one newest root or, if it has several, an accepted one."""
        for root in sorted(root for root in self._accepted if receipt_path(root) in tree.files):
            with suppress(Untrusted):
                return Index(tree, Pin(root), searchable=False).update()
        return Index(tree, Pin(), searchable=False).update()

    def _check_store(self, result: MergeCheck, prefix: str, listing: dict[str, Listed]) -> str | None:
        """Returns where the base has this store."""
        tree = CommitTree(self._objects, listing, prefix)
        result.stores.append(self._shown(prefix))
        origin = prefix if prefix in self._stores else self._moved_from(tree)
        before = None if origin is None else self._stores[origin].verified
        old_files = {} if origin is None else self._stores[origin].tree.files
        try:
            index = self._trusted(tree, before, is_new=prefix not in self._stores)
        except Untrusted as error:
            problems, warnings = [Problem(RECEIPTS, "invalid", str(error))], []
            if before and receipt_path(before.authority.root) not in tree.files:
                problems.append(Problem(receipt_path(before.authority.root), "missing", "the base's root is deleted"))
                result.repairs.append(self._checkout_command(prefix))
        else:
            verdict = judge(index)
            result.memories += verdict.memories
            result.receipts += verdict.receipts
            added = [w for w in verdict.warnings if w.path not in old_files and _is_litter(index, w)]
            added += _look_alikes(tree)
            lost = list(_lost(before, index, old_files, tree.files)) if before else []
            # A lost receipt explains the rest, and must be the last word on its own path.
            found = [*verdict.problems, *added, *(_policy_problems(before, index) if before else ()), *lost]
            problems = list({problem.path: problem for problem in found}.values())
            warnings = [warning for warning in verdict.warnings if warning not in added]
            if lost:
                result.repairs.append(self._repair_command(prefix))
            result.changes += summary.changes(before, index, lambda path: self._shown(prefix + path))
            result.policies += summary.policy_changes(before, index)
            candidates, faults = summary.shared(tree, old_files, lambda path: self._shown(prefix + path))
            result.candidates += candidates
            warnings += faults
        result.problems += [problem._replace(path=self._shown(prefix + problem.path)) for problem in problems]
        result.warnings += [warning._replace(path=self._shown(prefix + warning.path)) for warning in warnings]
        return origin

    def _moved_from(self, tree: CommitTree) -> str | None:
        for prefix, store in self._stores.items():
            if store.verified and receipt_path(store.verified.authority.root) in tree.files:
                return prefix
        return None

    def _trusted(self, tree: CommitTree, before: Index | None, is_new: bool) -> Index:
        try:
            index = self._index(tree)
        except Untrusted as error:
            raise Untrusted(f"after the merge, a new clone could not read this store. {error}") from None
        root = index.authority.root
        if root not in self._accepted and (is_new or not before or root != before.authority.root):
            what = "a store at this place" if is_new else "this root"
            raise Untrusted(f"the base lacks {what}. If an admin confirms its id, pass --accept-root {root}")
        if before and before.authority.root not in (root, *index.authority.former_roots):
            raise Untrusted("its root does not replace the base's. Make a new root with `engram trust reset`.")
        return index

    def _repair_command(self, prefix: str) -> str:
        usual = len(self._stores) == 1 and prefix in ("", ".agents/.engram/")
        return shlex.join(
            ["engram", "repair", "--base", self._base_name, *(() if usual else ("--store", prefix or "."))]
        )

    def _checkout_command(self, prefix: str) -> str:
        # A store at the top shares its folder with files that are not to be touched.
        parts = [prefix] if prefix else [part for part in STORE_PARTS if self._stores[prefix].tree.entries(part)]
        paths = (f":/{part}" for part in parts)
        return shlex.join(["git", "restore", "--source", self._base_name, "--staged", "--worktree", *paths])

    def _shown(self, path: str) -> str:
        return shown_path(os.path.normpath(os.path.join(self._objects.git.folder, path)))


def _hides_a_store(path: str, listed: Listed, listing: dict[str, Listed]) -> bool:
    if linked := stat.S_ISLNK(listed.mode) and re.search(r"(?i)(?:^|/)(traces(?:/receipts)?)$", path):
        return any(other.startswith(f"{path[: linked.start(1)]}memory/") for other in listing)
    return f"/{path.lower()}".endswith("/.agents/.engram")


def _is_litter(index: Index, warning: Problem) -> bool:
    """A store only warns of it, but a pull request may not add it."""
    if warning.status == "revoked":
        # An approver who signed the memory again has made this receipt a part of its history.
        sql = "SELECT id, receipt FROM versions WHERE instr(after, ?)"
        followers = index.rows(sql, warning.path.rpartition("/")[2])
        return not any(name in tables.history_of(index.db, id, index.authority).counting for id, name in followers)
    return warning.status == "unapproved"


def _look_alikes(tree: CommitTree) -> Iterator[Problem]:
    for name in tree.entries(""):
        if name not in STORE_PARTS and name.casefold() in STORE_PARTS:
            yield Problem(name, "invalid", f"on a disk that ignores letter case, this is {name.casefold()}/")


def _lost(before: Index, after: Index, old: dict[str, Listed], new: dict[str, Listed]) -> Iterator[Problem]:
    touched = {path for path, listed in old.items() if path.startswith("traces/") and new.get(path) != listed}
    receipts = lasting_receipts(before) & touched
    for path in receipts | lasting_traces(after, touched):
        if before.file_hash(path) != after.file_hash(path):
            status, fate = ("invalid", "altered") if path in new else ("missing", "deleted")
            yield Problem(path, status, f"this {'receipt' if path in receipts else 'evidence'} of the base is {fate}")


def _policy_problems(before: Index, after: Index) -> Iterator[Problem]:
    old, new = before.authority, after.authority
    present = {head for head in old.heads if after.file_hash(receipt_path(head))}
    overruled = not present <= new.accepted.keys()
    if old.root == new.root and (overruled or (len(new.heads) > 1 and new.heads != old.heads)):
        detail = "it does not extend the base's policy. Merge the base, then have an admin run `engram policy apply`"
        yield Problem(POLICY_PATH, "forked", detail)
