"""What a merge may do to the stores of a repository (docs/format.md, "Checking a merge").

1. Every store must verify after the merge. `succession` adds what one policy may do to the last.
2. A store at a new place, or under a new root, must be accepted by name, and a new root must replace the base's.
3. No store may go, and no receipt or evidence that lasts may be deleted or altered. `permanence` says what lasts.
4. What a store only warns of, such as a receipt with no effect, may stay but may not be added.
5. Nothing may hide a store from the check: a symlink, a submodule, or a folder's name in another letter case.
6. A pointer stands for the store that it names. Adding or changing it must be accepted, and it may not go.
7. The base's guards judge the change. One is eased only as far as a version that counts eases it.

Example: a branch reverts an approval with `git revert`. Both sides verify, since the receipt went with the memory.
But the base had that receipt and it lasts, so by rule 3 the merge is refused.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Set
from typing import NamedTuple

from engram.formats.layout import RECEIPTS
from engram.formats.receipt import Kind
from engram.guards.guard import Guard
from engram.trust import upstreams
from engram.trust.authority import Authority
from engram.trust.inspection import HistoriesOf, ReceiptRecord
from engram.trust.problems import FileStatus, Problem
from engram.trust.verifier import History

STORE_PARTS = ("memory", "traces", "policies", "inbox", upstreams.FOLDER)
_STORE_SIGN = re.compile(
    r"(?:^|/)(?=traces/receipts/[0-9a-f]{2}/[0-9a-f]{64}$)|(?:^|/)\.agents/\.engram/(?=memory/|policies/)",
    re.IGNORECASE,
)
_TRACES_FOLDER = re.compile(r"(?:^|/)(traces(?:/receipts)?)$", re.IGNORECASE)


class Lasting(NamedTuple):
    """A receipt or trace of the base that lasts, with its hash on each side. The hash of no file is empty."""

    path: str
    before: str
    after: str


def store_prefixes(paths: Iterable[str]) -> set[str]:
    """Returns where these files make a store, or would on a disk that ignores letter case.

    Each place is empty, or ends in a slash. A copy of an upstream is a part of the store that holds it.
    """
    found = set()
    for path in paths:
        sign = _STORE_SIGN.search(path)
        if sign:
            found.add(path[: sign.end()])
    copies = tuple(f"{prefix}{upstreams.FOLDER}/" for prefix in found)
    return {prefix for prefix in found if prefix in copies or not prefix.startswith(copies)}


def root_problem(
    base: Authority | None, merged: Authority, accepted: Collection[str], is_new_place: bool
) -> Problem | None:
    """Judges a store's root by rule 2. `base` is None if the base has no such store, or none that can be read."""
    if merged.root not in accepted and (is_new_place or not base or merged.root != base.root):
        what = "a store at this place" if is_new_place else "this root"
        return _unaccepted(RECEIPTS, f"the base lacks {what}", merged.root)
    if base and base.root not in (merged.root, *merged.former_roots):
        remedy = "Take that root out. Only `engram trust reset` makes one that may follow the base's."
        return Problem(RECEIPTS, FileStatus.INVALID, "its root does not replace the base's", remedy)
    return None


def lost_files(lasting: Iterable[Lasting]) -> list[Problem]:
    """Judges what lasts by rule 3. The remedy is left to the caller, who knows the base's name."""
    problems = []
    for path, before, after in lasting:
        what = "receipt" if RECEIPTS in path else "evidence"
        if not after:
            problems.append(Problem(path, FileStatus.MISSING, f"this {what} of the base is deleted", ""))
        elif after != before:
            problems.append(Problem(path, FileStatus.INVALID, f"this {what} of the base is altered", ""))
    return problems


def added_stray_files(warnings: Iterable[Problem], base_paths: Collection[str]) -> list[Problem]:
    """Picks the warnings that are problems by rule 4."""
    idle = (FileStatus.REVOKED, FileStatus.UNAPPROVED)
    return [warning for warning in warnings if warning.status in idle and warning.path not in base_paths]


def lookalike_name_problems(names: Iterable[str]) -> list[Problem]:
    """Judges the names at the top of a store by rule 5."""
    problems = []
    for name in names:
        if name not in STORE_PARTS and name.casefold() in STORE_PARTS:
            detail = f"on a disk that ignores letter case, this is {name.casefold()}/"
            problems.append(Problem(name, FileStatus.INVALID, detail, "Rename or delete it."))
    return problems


def hides_a_store(path: str, is_symlink: bool, paths: Iterable[str]) -> bool:
    """Tells whether this entry of a commit stands where a store, or a store's receipts, would be."""
    traces = _TRACES_FOLDER.search(path) if is_symlink else None
    if traces:
        memory = f"{path[: traces.start(1)]}memory/"
        return any(other.startswith(memory) for other in paths)
    return f"/{path.lower()}".endswith("/.agents/.engram")


def pointer_problem(path: str, base: str | None, merged: str | None, accepted: Collection[str]) -> Problem | None:
    """Judges a pointer by rule 6. Each side is the root that it names, empty if it names none, or None if absent."""
    if merged is None:
        return Problem(path, FileStatus.MISSING, "the pointer to the memory branch is deleted", "") if base else None
    if not merged:
        return Problem(path, FileStatus.INVALID, "this pointer names no root that can be read", "")
    if merged != base and merged not in accepted:
        return _unaccepted(path, "the base does not point to this root", merged)
    return None


def guards_in_force(base: Mapping[str, Guard], settled: Mapping[str, Guard | None]) -> dict[str, list[Guard]]:
    """Returns, for each rule, the guards that must all object to a line or a path, by rule 7.

    `settled` has each rule whose version after the merge counts: its guard then, or None if it no longer acts.
    A rule that is tampered with is not there, so it keeps the base's guard.
    """
    in_force = {}
    for identifier, guard in base.items():
        eased = settled.get(identifier, guard)
        if eased:
            in_force[identifier] = [guard, eased]
    return in_force


def _unaccepted(path: str, cause: str, root: str) -> Problem:
    remedy = f"If an admin confirms its id, pass --accept-root {root}"
    return Problem(path, FileStatus.INVALID, f"{cause}. {remedy}", remedy)


# The receipts and evidence that no commit may take out of a store (docs/format.md, "Checking a merge").
#
# 1. A receipt lasts if a key that the store ever trusted signed it, even a revoked one, since it holds its place.
# 2. One that waits for endorsements does not, until somebody has endorsed or followed it: its signer may withdraw it.
# 3. A trace lasts while a version that counts cites it, unless it went with a memory that was removed.
#
# Example: a pull request reverts an approval, and so deletes its receipt. That receipt lasts, so the check fails.


def is_lasting(record: ReceiptRecord, authority: Authority, histories_of: HistoriesOf) -> bool:
    if record.kind == Kind.INVALID:
        return False
    if record.name == authority.root or record.name in authority.former_roots or record.store in authority.former_roots:
        return True
    if record.store != authority.root or record.key not in authority.grants:
        return False
    if record.kind == Kind.MEMORY and authority.policy.format > 1:
        return not may_be_withdrawn(record.name, list(histories_of(record.name)), authority)
    return True


def may_be_withdrawn(receipt: str, histories: list[History], authority: Authority) -> bool:
    """Says whether a signer may take a receipt back. It takes the history of each memory that the receipt changes."""
    if not histories or receipt in authority.endorsers:
        return False
    # Until the policy is one again, what had enough people may only seem to lack them.
    if len(authority.heads) > 1 or authority.stranded:
        return False
    for history in histories:
        if receipt not in history.unendorsed or not any(head.receipt == receipt for head in history.heads):
            return False
    return True


def lasting_traces(citations: Iterable[tuple[History, str, Set[str]]]) -> set[str]:
    """Picks the traces that last. Each citation is a memory's history, one of its receipts, and what that cites."""
    needed: set[str] = set()
    cited: set[str] = set()
    released: set[str] = set()
    for history, receipt, traces in citations:
        current = history.current
        if _is_removed(history):
            released |= traces
        elif current and current.receipt == receipt:
            needed |= traces
        elif receipt in history.counting:
            cited |= traces
    return needed | (cited - released)


def _is_removed(history: History) -> bool:
    """A removal that lacks only people is included. It fails the check as `unendorsed`, which has the right remedy."""
    if history.finding.status not in (FileStatus.OK, FileStatus.UNENDORSED):
        return False
    return history.heads[0].sha256 is None
