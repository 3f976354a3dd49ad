"""The full check of a store: it walks the files, and puts each to the rules in trust/."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace

from engram.formats.layout import INBOX, POLICIES, POLICY_PATH, RECEIPTS, TRACES, UPSTREAMS, trace_path
from engram.formats.receipt import Kind
from engram.git.location import Store, shown_path
from engram.git.tree import FOLDER, OTHER, DiskTree, Tree
from engram.index.database import (
    CopyTree,
    Index,
    build_fresh_copy_index,
    finish_interrupted_approval,
    pin_first_use,
    trusted_pin,
)
from engram.index.health import has_a_changed_folder
from engram.index.ledger import Ledger
from engram.index.queries import ACTIVE, ALL, BAD, VERIFIED
from engram.trust import inspection, merge_rules, upstreams
from engram.trust.authority import Untrusted
from engram.trust.problems import FileStatus, Problem, Remedy, Verification
from engram.trust.serving import is_intact_trace

# Opens the index of a store's copy of the named upstream.
OpenCopy = Callable[[Index, str], Index]


def verify(stores: list[Store]) -> Verification:
    """Checks the stores, trusting no cache."""
    return combined(located(_verify_store(store), store) for store in stores)


def combined(results: Iterable[Verification]) -> Verification:
    results = list(results)
    problems = [problem for result in results for problem in result.problems]
    warnings = [warning for result in results for warning in result.warnings]
    memories, receipts = sum(r.memories for r in results), sum(r.receipts for r in results)
    return Verification(not problems, problems, warnings, memories, receipts)


def located(result: Verification, store: Store) -> Verification:
    """Returns the result with paths that can be opened from the working directory."""

    def place(problems: list[Problem]) -> list[Problem]:
        return [replace(problem, path=shown_path(store.file(problem.path))) for problem in problems]

    return replace(result, problems=place(result.problems), warnings=place(result.warnings))


def survey(store: Store) -> Index:
    """Builds a fresh index of the files on disk, in which even an edit that kept a file's time shows."""
    index = Index(DiskTree(store.path), trusted_pin(store), searchable=False).update()
    pin_first_use(store, index)
    return index


def untrusted(error: Untrusted) -> Verification:
    """Returns the result for a store that cannot be opened at all."""
    return Verification(False, [Problem(RECEIPTS, FileStatus.INVALID, str(error), error.remedy)], [])


def recheck_cached_files(index: Index) -> Index:
    """Hashes every file in a cached index, and verifies again those that have changed."""
    suspects = set()
    for record in Ledger.of(index).receipts():
        if index.file_hash(record.path) != record.sha256:
            suspects.add(record.path)
    traces: dict[str, str] = {}
    for row in index.memories.rows(ALL.with_file()):
        if index.file_hash(row.path) != row.sha256:
            suspects.add(row.path)
        elif row.is_verified:
            for trace in row.frontmatter.get("evidence_refs", ()):
                if trace not in traces:
                    traces[trace] = index.file_hash(trace_path(trace))
                if not is_intact_trace(trace, traces[trace]):
                    suspects.add(row.path)
    if has_a_changed_folder(index):
        # Any suspect has the update list every folder again.
        suspects.add(POLICY_PATH)
    return index.update(suspects)


def check_cached(store: Store, index: Index, open_copy: OpenCopy = build_fresh_copy_index) -> Verification:
    """Finds what `verify` would, without checking again the signatures and YAML of files that have not changed."""
    try:
        return located(judge(recheck_cached_files(index), open_copy), store)
    except Untrusted as error:
        return located(untrusted(error), store)


def judge(index: Index, open_copy: OpenCopy = build_fresh_copy_index) -> Verification:
    """Judges a store and its copies of upstreams. Paths are relative to the store."""
    result = judge_alone(index)
    if index.authority.policy.format == 1:
        return result
    problems = sorted([*result.problems, *_copy_problems(index, open_copy)])
    return replace(result, ok=not problems, problems=problems)


def judge_alone(index: Index) -> Verification:
    """Judges a store without its upstreams, as a copy is judged."""
    authority, ledger = index.authority, Ledger.of(index)
    bad = index.memories.rows(BAD)
    links = inspection.symlink_problems(_symlinks(index.tree))
    problems = [Problem(row.path, row.status, row.detail) for row in bad] + links
    for problem in inspection.policy_problems(authority, index.file_hash(POLICY_PATH)):
        if problem.status != FileStatus.MISSING or not any(link.path == POLICY_PATH for link in links):
            problems.append(problem)
    trace_problems, warnings = _judge_traces(index)
    problems += trace_problems
    warnings += [*_shared_keys(index), *inspection.frozen_sources(authority)]

    ineffective_receipt_problem = ledger.relied_on_by_bad_files() if bad else set()
    good_receipts = 0
    for record in ledger.receipts():
        if record.kind == Kind.INVALID:
            problems.append(inspection.damaged(record))
            continue
        idle = inspection.judge_sound_receipt(record, authority, ledger.histories_in)
        if idle and record.name in ineffective_receipt_problem:
            problems.append(inspection.ineffective_receipt_problem(idle))
        elif idle:
            warnings.append(idle)
        elif record.name not in authority.stranded:
            good_receipts += 1
    memories = index.memories.count(VERIFIED)
    return Verification(not problems, sorted(set(problems)), sorted(warnings), memories, good_receipts)


def _verify_store(store: Store) -> Verification:
    finish_interrupted_approval(store)
    try:
        return judge(survey(store))
    except Untrusted as error:
        return untrusted(error)


def _listing(tree: Tree, *folders: str) -> dict[str, str]:
    """Returns the kind of each entry of the folders, by its path."""
    return {posixpath.join(folder, name): kind for folder in folders for name, kind in tree.entries(folder).items()}


def _symlinks(tree: Tree) -> list[str]:
    return [path for path, kind in _listing(tree, "", TRACES, POLICIES, INBOX).items() if kind == OTHER]


def _entries_of_traces(tree: Tree) -> tuple[list[str], list[str]]:
    """Returns the paths of the folders that hold traces, and those of the other entries that are no symlink."""
    folders, others = [], []
    for name, kind in tree.entries(TRACES).items():
        if kind == FOLDER and inspection.holds_traces(name):
            folders.append(f"{TRACES}/{name}")
        elif kind != OTHER:
            others.append(f"{TRACES}/{name}")
    return folders, others


def _judge_traces(index: Index) -> tuple[list[Problem], list[Problem]]:
    """Returns the problems and the warnings."""
    folders, others = _entries_of_traces(index.tree)
    problems, uncited = [], set()
    for path in _listing(index.tree, *folders):
        problem = inspection.trace_problem(path, index.tree.read(path))
        if problem:
            problems.append(problem)
        else:
            uncited.add(path)
    uncited.difference_update(map(trace_path, Ledger.of(index).cited_traces()))
    if uncited:
        for row in index.memories.rows(VERIFIED):
            uncited.difference_update(map(trace_path, row.frontmatter.get("evidence_refs", ())))
    return problems, inspection.trace_warnings(others, uncited)


def _shared_keys(index: Index) -> list[Problem]:
    rows = index.memories.rows(ACTIVE.keyed())
    return inspection.shared_keys(
        inspection.KeyHolder(row.path, row.key, row.visibility, json.loads(row.applies_to or "[]")) for row in rows
    )


def _copy_problems(index: Index, open_copy: OpenCopy) -> Iterator[Problem]:
    named = index.authority.policy.upstreams
    is_folder = index.tree.entries("").get(UPSTREAMS, FOLDER) == FOLDER
    yield from inspection.unnamed_copies(_listing(index.tree, UPSTREAMS) if is_folder else [UPSTREAMS], named)
    for name in named:
        folder = upstreams.folder_of(name)
        for problem in _problems_in_copy(index, name, open_copy):
            yield replace(problem, path=f"{folder}/{problem.path}".rstrip("/"), remedy=Remedy.UPDATE_UPSTREAM)


def _problems_in_copy(index: Index, name: str, open_copy: OpenCopy) -> list[Problem]:
    tree = CopyTree(index.tree, name)
    if not tree.exists:
        return [Problem("", FileStatus.MISSING, "the copy of this upstream is gone")]
    try:
        result = judge_alone(open_copy(index, name))
    except Untrusted as error:
        return [Problem("", FileStatus.INVALID, f"this copy does not verify under its signed root. {error.cause}")]
    _, others = _entries_of_traces(tree)
    return result.problems + inspection.strays_in_copy([*_listing(tree, "", POLICIES), *others])


# Putting an index's receipts and traces to the rules on what no commit may take out of a store.


def lasting_receipts(index: Index) -> set[str]:
    """Returns the paths of the receipts that last."""
    ledger = Ledger.of(index)
    records = ledger.receipts()
    return {record.path for record in records if merge_rules.is_lasting(record, index.authority, ledger.histories_in)}


def lasting_traces(index: Index, paths: Set[str]) -> set[str]:
    """Returns those of the paths that are traces which last."""
    if not paths:
        return set()
    ledger = Ledger.of(index)
    citations = []
    for change in ledger.changes():
        traces = {path for path in map(trace_path, change.evidence) if path in paths}
        if traces:
            citations.append((ledger.history_of(change.id), change.version.receipt, traces))
    return merge_rules.lasting_traces(citations)
