"""What may lie in a store beside its memory, receipts and policy (docs/format.md, "Judge the rest").

1. A symlink at the top of a store's folders is a problem, and so is a trace that does not match its name.
2. Anything else under `traces/`, and a trace that nothing cites, is only a warning.
3. In format 2, `upstream/` holds only the copies that the policy names, and a copy only what its verifier accounts for.

Example: someone commits `traces/notes.txt`. This store still verifies, with a warning. One that holds a copy of it
does not, since nobody reviews a copy.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from engram.formats.layout import INBOX, POLICIES, POLICY_PATH, RECEIPTS, TRACES, VERIFIED_FOLDERS, trace_path
from engram.formats.trace import is_hex, trace_id
from engram.trust import upstreams
from engram.trust.inspection import DESKTOP_LITTER
from engram.trust.problems import FileStatus, Problem, Remedy


def symlink_problems(symlinks: Iterable[str]) -> list[Problem]:
    """Judges symlinks by rule 1. Those under memory/, and among traces and receipts, are judged as files."""
    problems = []
    for path in symlinks:
        if path in (*VERIFIED_FOLDERS, INBOX) or path.rpartition("/")[0] in (TRACES, POLICIES, INBOX):
            problems.append(Problem(path, FileStatus.INVALID, "it is a symlink"))
    return problems


def holds_traces(name: str) -> bool:
    """Says whether the folder of traces/ with this name is one that traces are kept in."""
    return len(name) == 2 and is_hex(name)


def trace_problem(path: str, data: bytes | None) -> Problem | None:
    """Judges an entry of such a folder. `data` is None unless it is a regular file."""
    if _is_litter(path) or (data is not None and trace_path(trace_id(data)) == path):
        return None
    return Problem(path, FileStatus.INVALID, "the trace does not match its name")


def trace_warnings(others: Iterable[str], uncited: Iterable[str]) -> list[Problem]:
    """Judges by rule 2 the other entries of traces/, and the traces that nothing cites. Both are paths."""
    warnings = []
    for path in others:
        if path != RECEIPTS and not _is_litter(path):
            warnings.append(_unwanted(path, "it is neither a trace nor a receipt of this store"))
    return warnings + [_unwanted(path, "no approval cites this trace") for path in uncited if not _is_litter(path)]


def unnamed_copies(paths: Iterable[str], named: Collection[str]) -> list[Problem]:
    """Judges the entries of upstream/ by rule 3, or `upstream` itself if it is no folder."""
    expected = {upstreams.folder_of(name) for name in named}
    detail = "it is no copy of an upstream that the policy names"
    return [_unwanted(path, detail) for path in paths if path not in expected and not _is_litter(path)]


def strays_in_copy(paths: Iterable[str]) -> list[Problem]:
    """Judges by rule 3 the entries of a copy's top and of its policies/, and those of its traces/ that hold none."""
    expected = (*VERIFIED_FOLDERS, POLICY_PATH, RECEIPTS)
    detail = "it is no part of the upstream store"
    return [_unwanted(path, detail) for path in paths if path not in expected and not _is_litter(path)]


def _is_litter(path: str) -> bool:
    return path.rpartition("/")[2] in DESKTOP_LITTER


def _unwanted(path: str, detail: str) -> Problem:
    return Problem(path, FileStatus.UNAPPROVED, detail, Remedy.DELETE)
