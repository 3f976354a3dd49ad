"""The receipts and evidence that no commit may take out of a store (docs/format.md, "Checking a merge").

1. A receipt lasts if a key that the store ever trusted signed it, even a revoked one, since it holds its place.
2. One that waits for endorsements does not, until somebody has endorsed or followed it: its signer may withdraw it.
3. A trace lasts while a version that counts cites it, unless it went with a memory that was removed.

Example: a pull request reverts an approval, and so deletes its receipt. That receipt lasts, so the check fails.
"""

from __future__ import annotations

from collections.abc import Iterable, Set

from engram.formats.receipt import Kind
from engram.trust.authority import Authority
from engram.trust.inspection import HistoriesOf, ReceiptRecord
from engram.trust.problems import FileStatus
from engram.trust.verifier import History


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
