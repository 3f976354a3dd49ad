"""What is wrong with a store's policy file and receipts (docs/format.md, "Judge the rest").

1. A damaged receipt is a problem, since it may have been a revocation. So is a stranded policy that binds.
2. The policy file must be the signed text.
3. A sound receipt with no effect is only a warning, and is none once a version that counts has followed it.
   It is a problem if it signs the bytes of a file that is withheld.
4. A source with too few people is a warning, and so are two memories that claim one key for the same files.

Example: an editor adds a blank line to the receipt that revoked a key. The receipt is `invalid` and the policy file is
no longer the signed text, and every read warns of both.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from engram.formats.layout import (
    INBOX,
    POLICIES,
    POLICY_PATH,
    RECEIPTS,
    TRACES,
    VERIFIED_FOLDERS,
    receipt_path,
    trace_path,
)
from engram.formats.trace import trace_id
from engram.text import is_hex
from engram.trust import upstreams
from engram.trust.authority import Authority
from engram.trust.problems import USUAL_REMEDIES, FileStatus, Problem, Remedy

if TYPE_CHECKING:
    from engram.trust.verifier import History


# What file managers leave behind is ignored wherever it is.
DESKTOP_LITTER = frozenset({".DS_Store", "Thumbs.db"})


class ReceiptRecord(NamedTuple):
    """A file under traces/receipts/. Of a damaged one, only the path, hash, kind and problem are known."""

    path: str
    name: str
    sha256: str
    kind: str
    problem: str
    store: str
    key: str
    proposer: str
    via: str
    time: str
    plan: str


class KeyHolder(NamedTuple):
    """An active memory that has a key."""

    path: str
    key: str | None
    visibility: str | None
    applies_to: Sequence[str]


# Gives the history of each memory that a receipt changes.
HistoriesOf = Callable[[str], Iterable["History"]]


def policy_problems(authority: Authority, file_hash: str) -> list[Problem]:
    """Judges the policy's history, and then its file, whose hash is "" if it is absent."""
    if authority.stranded:
        # The file cannot be right until the gap is fixed, and putting the older text back would mislead.
        detail = "this policy follows {}, which is gone or has no effect, so only what all policies grant holds"
        return [
            Problem(receipt_path(name), FileStatus.STRANDED, detail.format(absent[:12]))
            for name, absent in authority.stranded.items()
        ]
    signed = {authority.accepted[head] for head in authority.heads}
    if len(signed) > 1:
        detail = "two branches changed it, so only what both grant holds"
        return [Problem(POLICY_PATH, FileStatus.FORKED, detail, Remedy.APPLY)]
    if not file_hash:
        return [Problem(POLICY_PATH, FileStatus.MISSING, "the policy file is gone")]
    if file_hash not in signed:
        status = FileStatus.REPLAYED if file_hash in authority.accepted.values() else FileStatus.MODIFIED
        return [
            Problem(POLICY_PATH, status, "it is not the signed policy, and has no effect until an admin applies it")
        ]
    return []


def frozen_sources(authority: Authority) -> list[Problem]:
    """Warns of each source that asks for more people than may write it."""
    warnings = []
    for name, source in authority.policy.sources.items():
        able = [a for a in authority.policy.approvers.values() if a.may_write(name) and not a.add_only]
        people = len({authority.person_of(approver) for approver in able})
        if source.approvals > max(people, 1):
            detail = f"{name} needs {source.approvals} people and has {people}, so no change to it can count"
            warnings.append(Problem(POLICY_PATH, FileStatus.FROZEN, detail))
    return warnings


def shared_keys(claims: Iterable[KeyHolder]) -> list[Problem]:
    """Warns of each key that two memories claim for some of the same files, at the last path that does."""
    from engram.formats.globs import can_overlap

    holders: dict[str | None, list[KeyHolder]] = {}
    warnings = {}
    for claim in sorted(claims, key=lambda claim: claim.path):
        if claim.visibility == "private":
            continue
        earlier = holders.setdefault(claim.key, [])
        if any(can_overlap(claim.applies_to, other.applies_to) for other in earlier):
            detail = f"another memory also claims the key `{claim.key}`"
            warnings[claim.key] = Problem(claim.path, FileStatus.CONFLICT, detail)
        earlier.append(claim)
    return list(warnings.values())


def ineffective_receipt_problem(idle: Problem) -> Problem:
    """Returns the problem of a receipt with no effect that signs a withheld file. It is fixed with that file."""
    return replace(idle, remedy=USUAL_REMEDIES[idle.status])


def damaged(record: ReceiptRecord) -> Problem:
    return Problem(record.path, FileStatus.INVALID, record.problem)


def judge_sound_receipt(record: ReceiptRecord, authority: Authority, histories_of: HistoriesOf) -> Problem | None:
    """Says why a well-signed receipt has no effect. `policy_problems` reports the stranded ones."""
    # Every read imports inspection.py, and only the full check needs these.
    from engram.formats.receipt import Kind, fingerprint

    def idle(detail: str, remedy: str = Remedy.DELETE) -> Problem:
        return Problem(record.path, FileStatus.UNAPPROVED, detail, remedy)

    name = record.name
    if name == authority.root or name in authority.former_roots or record.store in authority.former_roots:
        return None
    if record.store != authority.root:
        return idle("this receipt belongs to another store")
    approver = authority.policy.approvers.get(record.key)
    if record.kind == Kind.MEMORY and approver and approver.is_unlimited:
        return None
    if record.kind == Kind.ENDORSEMENT and record.key in authority.grants:
        return None
    signer = authority.name_of(record.key) or f"the unknown key {fingerprint(record.key)}"
    if record.kind != Kind.MEMORY:
        if name in authority.fallen:
            return idle(f"this policy by {signer} is annulled, since another branch removed an admin", Remedy.APPLY)
        accounted_for = (authority.accepted, authority.settled, authority.stranded, authority.lifted)
        if any(name in names for names in accounted_for):
            return None
        return idle(f"this {record.kind} receipt by {signer} has no effect")
    for history in histories_of(name):
        if not any(version.receipt == name for version in history.versions):
            return idle(f"this receipt is signed by {signer}, which never had the right")
        if name not in history.counting and name not in history.unendorsed and not history.is_built_on(name):
            detail = f"this receipt is signed by {signer}, which has lost the right"
            return Problem(record.path, FileStatus.REVOKED, detail, Remedy.NONE)
    return None


# What may lie in a store beside its memory, receipts and policy (docs/format.md, "Judge the rest").
#
# 1. A symlink at the top of a store's folders is a problem, and so is a trace that does not match its name.
# 2. Anything else under `traces/`, and a trace that nothing cites, is only a warning.
# 3. In format 2, `upstream/` holds only the copies that the policy names, and a copy only what its verifier accounts
#    for.
#
# Example: someone commits `traces/notes.txt`. This store still verifies, with a warning. One that holds a copy of it
# does not, since nobody reviews a copy.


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


# What the branch `engram-memory` may hold. It is checked out inside git's own folder, so the list is short.
#
# 1. Regular files under memory/, traces/, policies/, upstream/ and inbox/shared/, and inbox/.gitignore.
# 2. At the top, a .gitattributes with none but Engram's own lines.
# 3. No other file whose name git acts on, such as a second .gitattributes, which could run a filter or hide a diff.
#
# See "A store on its own branch" in docs/format.md.

ATTRIBUTES_PATH = ".gitattributes"
ATTRIBUTES = (
    "memory/** text eol=lf",
    "policies/policy.yaml text eol=lf",
    "traces/** text eol=lf",
    "inbox/shared/** text eol=lf",
    "traces/receipts/** linguist-generated=true",
)
_FOLDERS = ("memory/", "traces/", "policies/", "upstream/", "inbox/shared/")


def may_be_on_branch(path: str, is_regular_file: bool) -> bool:
    """Tells whether the branch may hold this path. The content of .gitattributes is judged apart."""
    if not is_regular_file:
        return False
    if path in (ATTRIBUTES_PATH, "inbox/.gitignore"):
        return True
    # Windows takes a backslash for a slash.
    *folders, name = path.replace("\\", "/").lower().split("/")
    if any(folder.startswith(".git") for folder in folders) or (name.startswith(".git") and name != ".gitkeep"):
        return False
    return path.startswith(_FOLDERS)


def are_own_attributes(text: str) -> bool:
    return all(line in ATTRIBUTES or not line for line in text.splitlines())
