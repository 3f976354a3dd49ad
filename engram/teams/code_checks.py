"""What memory says about a change to the code: text that a rule guards against, and anchors that the change breaks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from functools import cached_property

from engram.formats.globs import covered
from engram.git.location import POINTER, Store
from engram.git.repository import CommitTree, Listed, Objects
from engram.guards.guard import Guard
from engram.index.database import Index, IndexedFiles, OpenStore
from engram.index.ledger import Ledger
from engram.index.queries import ACTIVE, ALL, BAD, MemoryRow
from engram.programs import command_line
from engram.recall.conflicts import conflicts_with_upstreams, way_to_settle
from engram.recall.project_files import ProjectFiles
from engram.recall.staleness import broken_between
from engram.recall.view import View
from engram.teams.merge_check import GUARDED, STALE, Snapshot, shown_in
from engram.teams.results import GuardedLine, MergeCheck
from engram.trust import merge_rules, upstreams
from engram.trust.problems import FileStatus, Problem
from engram.trust.serving import Reader, Use, Withheld

_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
# A generator may rewrite thousands of guarded files.
_PATHS_NAMED = 10


class CodeChange:
    """The files of the base and of the merge. They are compared as blobs, which no attribute can hide."""

    def __init__(
        self,
        objects: Objects,
        base: str,
        old: Mapping[str, Listed],
        merged: str,
        new: Mapping[str, Listed],
        store_prefixes: Iterable[str],
    ) -> None:
        self.objects = objects
        self.old, self.new = old, new
        self._base, self._merged = base, merged
        self._stores = tuple(f"{prefix}{part}/" for prefix in store_prefixes for part in merge_rules.STORE_PARTS)

    @cached_property
    def written(self) -> list[str]:
        """Lists the regular files outside the stores that are new or changed."""
        changed = [path for path, listed in self.new.items() if listed.is_file and listed != self.old.get(path)]
        return [path for path in changed if not path.startswith(self._stores)]

    @cached_property
    def touched(self) -> list[str]:
        """Lists every path outside the stores that is added, changed or deleted."""
        paths = {path for path, _ in self.old.items() ^ self.new.items()}
        return sorted(path for path in paths if not path.startswith(self._stores))

    @cached_property
    def former_names(self) -> dict[str, str]:
        """Maps each file that git takes for renamed to its name in the base."""
        options = ("-r", "-z", "--find-renames", "--diff-filter=R", "--name-status")
        fields = self.objects.git.run("diff-tree", *options, self._base, self._merged).split("\0")
        return dict(zip(fields[2::3], fields[1::3], strict=False))

    def text(self, listed: Listed | None) -> str:
        return self.objects.blob(listed.object).decode(errors="replace") if listed and listed.is_file else ""

    def added_lines(self, old: Listed, new: Listed) -> set[int]:
        """Returns the numbers of the lines that git's diff adds."""
        options = ("--text", "--no-ext-diff", "--no-textconv", "--no-color", "--unified=0", "--inter-hunk-context=0")
        numbers: set[int] = set()
        for start, length in _HUNK.findall(self.objects.git.attempt("diff", *options, old.object, new.object).stdout):
            numbers.update(range(int(start), int(start) + int(length or 1)))
        return numbers


def check(result: MergeCheck, change: CodeChange, project: str, before: Snapshot, after: Snapshot) -> bool:
    """Adds one store's findings to the result, and returns whether any of its memory is about files.

    `project` is the folder that the store's paths are relative to: empty, or ending in a slash.
    """
    guards = _guards_in_force(before, after)
    for finding, blocks in _guarded_lines(change, project, guards):
        (result.problems if blocks else result.warnings).append(finding)
    result.warnings.extend(_guarded_paths(change, project, guards))
    anchored = after.index.memories.rows(ACTIVE.with_field("anchors", "applies_to", "follows")) if after.index else []
    result.warnings.extend(_broken_by(change, project, anchored, after))
    return bool(guards or anchored)


def _guards_in_force(before: Snapshot, after: Snapshot) -> dict[str, list[Guard]]:
    if not before.index:
        return {}
    # Under another root, nothing that the change signs can ease a guard of the base.
    later = after.index if after.index and after.index.authority.root == before.index.authority.root else None
    own = _at_stake(before.index, later)
    guards = merge_rules.guards_in_force(own, _settled(later, own))
    for name, upstream in before.index.authority.policy.upstreams.items():
        still = later.authority.policy.upstreams.get(name) if later else upstream
        # A copy that the base cannot read has its guards again once the change has repaired it.
        copy = before.copy(name) or after.copy(name)
        if not copy or not still:
            continue
        excepted = {*upstream.excepted, *still.excepted}
        theirs = {id: guard for id, guard in _at_stake(copy, after.copy(name)).items() if id not in excepted}
        for identifier, both in merge_rules.guards_in_force(theirs, _settled(after.copy(name), theirs)).items():
            guards[upstreams.qualified_id(name, identifier)] = both
    return guards


def _at_stake(base: Index, merged: Index | None) -> dict[str, Guard]:
    """Returns the base's guards, with those of its withheld rules as the merge restores them.

    A merge that leaves such a rule withheld fails for that.
    """
    withheld = {row.id for row in base.memories.rows(BAD)}
    restored = {id: guard for id, guard in _acting(merged).items() if id in withheld} if merged and withheld else {}
    return restored | _acting(base)


def _acting(index: Index) -> dict[str, Guard]:
    """Returns the guard of each rule that may act and is about added lines or about paths."""
    guards = {}
    files = IndexedFiles(index)
    reader = Reader(None, index.authority.policy, (), date.today().isoformat())
    for row in index.memories.rows(ACTIVE.guarded()):
        with suppress(Withheld):
            guard = Guard(files.admit(row, reader, Use.ENFORCE).fields)
            if guard.checks_lines or guard.paths:
                guards[row.id] = guard
    return guards


def _settled(index: Index | None, identifiers: Iterable[str]) -> dict[str, Guard | None]:
    """Returns what is left of each guard whose rule is in order after the merge, or rightly removed."""
    if not index:
        return {}
    acting = _acting(index)
    settled = {}
    for identifier in identifiers:
        current = Ledger.of(index).history_of(identifier).current
        is_in_order = any(row.is_verified for row in index.memories.rows(ALL.with_id(identifier)))
        if is_in_order or (current and current.sha256 is None):
            settled[identifier] = acting.get(identifier)
    return settled


def _guarded_lines(
    change: CodeChange, project: str, guards: Mapping[str, list[Guard]]
) -> Iterator[tuple[GuardedLine, bool]]:
    """Yields each finding, and whether it fails the check."""
    for path in change.written if guards else ():
        if not path.startswith(project):
            continue
        inside = path.removeprefix(project)
        watching = {rule: both for rule, both in guards.items() if all(guard.watches(inside) for guard in both)}
        lines = change.text(change.new[path]).removesuffix("\n").split("\n") if watching else []
        for rule, (guard, eased) in watching.items():
            if not guard.patterns and not any(map(guard.objects_to, lines)):
                continue
            old = change.old.get(path)
            former = "" if old else change.former_names.get(path, "")
            # A file that comes from outside the rule's scope brings all of its lines with it.
            if former.startswith(project) and former and guard.watches(former.removeprefix(project)):
                old = change.old[former]
            for number, is_checked in _unwanted_lines(change, old, change.new[path], lines, guard).items():
                if eased.objects_to(lines[number - 1]) is False:
                    continue
                finding = _finding(shown_in(change.objects.git, path), number, rule, is_checked)
                yield finding, guard.blocks and eased.blocks
                if not is_checked:
                    break


def _unwanted_lines(
    change: CodeChange, old: Listed | None, new: Listed, lines: list[str], guard: Guard
) -> dict[int, bool]:
    """Returns the numbers of the added lines that the guard does not pass, and whether it could check each.

    One that only moved is not added. One on which a pattern ran out of time does not pass, or it could hide any other.
    """
    gained = Counter(map(str.strip, lines))
    if old and old.is_file:
        gained -= Counter(map(str.strip, change.text(old).split("\n")))
    unwanted = {}
    for number, line in enumerate(lines, 1):
        objects = line.strip() in gained and guard.objects_to(line)
        if objects is not False:
            unwanted[number] = objects is not None
    added = change.added_lines(old, new) if unwanted and old and old.is_file else set()
    return {number: is_checked for number, is_checked in unwanted.items() if number in added} or unwanted


def _finding(path: str, line: int, rule: str, is_checked: bool) -> GuardedLine:
    # The line itself is left out: a guard may well be about a secret.
    detail = f"line {line} adds text that the rule {rule} guards against"
    if not is_checked:
        detail = f"a pattern of the rule {rule} ran out of time, so line {line} could not be checked"
    remedy = f"Change that line. `{command_line('engram', 'show', rule)}` gives the rule."
    return GuardedLine(path, GUARDED, detail, remedy, rule, line)


def _guarded_paths(change: CodeChange, project: str, guards: Mapping[str, list[Guard]]) -> Iterator[GuardedLine]:
    """Warns of changed paths that a rule blocks agents from. A person or a generator may have every right to."""
    for rule, both in guards.items():
        if not all(guard.blocks and guard.paths for guard in both):
            continue
        inside = [path for path in change.touched if path.startswith(project)]
        paths = [p for p in inside if all(covered(guard.paths, [p.removeprefix(project)]) for guard in both)]
        detail = f"this change edits a path that the rule {rule} guards"
        if len(paths) > _PATHS_NAMED:
            detail += f" ({len(paths):,} in all)"
        remedy = f"Check that this is meant. `{command_line('engram', 'show', rule)}` gives the rule."
        for path in paths[:_PATHS_NAMED]:
            yield GuardedLine(shown_in(change.objects.git, path), GUARDED, detail, remedy, rule)


def upstream_conflicts(store: Snapshot) -> Iterator[Problem]:
    """Warns of each memory that would be served beside an upstream's that it disagrees with."""
    if not store.index or not store.index.authority.policy.upstreams:
        return
    view = View([OpenStore(Store(store.shown(), None, None, None), store.index)])
    for conflict in conflicts_with_upstreams(view):
        clash = "claims the same key as" if conflict.key else "contradicts"
        detail = f"{conflict.challenger.id} {clash} {conflict.existing.id}, and both would be served"
        path = store.shown(view.require(conflict.challenger.id).path)
        yield Problem(path, FileStatus.CONFLICT, detail, way_to_settle(conflict))


def _broken_by(change: CodeChange, project: str, rows: list[MemoryRow], store: Snapshot) -> Iterator[Problem]:
    """Warns of each memory with an anchor, a glob or a passage that holds in the base and not after the merge."""
    if not rows or change.old == change.new:
        return
    old = ProjectFiles(CommitTree(change.objects, change.old, project))
    new = ProjectFiles(CommitTree(change.objects, change.new, project))
    remedy = "Fix it along with this change: `engram review` offers the repair."
    if POINTER in change.new:
        remedy += " It counts here once `engram sync` has shared it."
    for row in rows:
        reasons = [stale.words for stale in broken_between(row.frontmatter, old, new)]
        if reasons:
            yield Problem(store.shown(row.path), STALE, f"this change breaks it: {'; '.join(reasons)}", remedy)
