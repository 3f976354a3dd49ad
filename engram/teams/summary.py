"""What a merge would change, as a reviewer wants to know it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from engram import limits
from engram.approval.inbox import SHARED, parse_waiting
from engram.approval.preview import file_diff
from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats.body import read_body
from engram.formats.layout import trace_path
from engram.formats.trace import is_trace_id
from engram.guards.guard import Guard
from engram.index.database import Index
from engram.index.ledger import Ledger
from engram.index.queries import ALL, VERIFIED
from engram.teams.merge_check import (
    ChangeKind,
    Evidence,
    MergeCheck,
    MergedChange,
    MergedPolicy,
    Shared,
    Unendorsed,
    UpstreamChange,
)
from engram.teams.snapshots import Snapshot
from engram.text import normalise
from engram.trust import serving, upstreams
from engram.trust.problems import FileStatus, Problem, Remedy
from engram.trust.verifier import History

# Every memory has these, and the summary says elsewhere what matters of them.
_BOOKKEEPING = frozenset(
    ("schema_version", "id", "type", "scope", "lifecycle", "revision", "created", "updated", "evidence_refs")
) | {"confidence", "author_name", "author_email", "source_hashes"}
# Spells a path of a store for a person.
Shown = Callable[[str], str]


class _Memory(NamedTuple):
    path: str
    content: str
    fields: dict[str, Any]


def describe(result: MergeCheck, before: Snapshot | None, after: Snapshot) -> list[Problem]:
    """Adds what the merge does to a store to the result, and returns warnings about what it puts in the inbox."""
    assert after.index
    old = before.index if before else None
    old_files = before.tree.files if before else {}
    added = [path for path, listed in after.tree.files.items() if old_files.get(path) != listed]
    result.changes += _changes(old, after.index, after.shown)
    result.policies += _policy_changes(old, after.index)
    result.unendorsed += _unendorsed(old, after.index, after.shown)
    result.upstreams += _upstream_changes(before, after, added)
    for path in added:
        trace = path.rpartition("/")[2].removesuffix(".jsonl")
        if is_trace_id(trace) and path == trace_path(trace):
            result.evidence.append(_evidence(after.index, trace, after.shown))
    warnings = []
    for path in added:
        if path.startswith("inbox/") and not path.endswith(("/.gitignore", "/.gitkeep")):
            found = _shared(after, path)
            if isinstance(found, Shared):
                result.candidates.append(found)
            else:
                warnings.append(found)
    return warnings


def _changes(before: Index | None, after: Index, shown: Shown) -> Iterator[MergedChange]:
    """Yields only what is approved. The rest is among the problems."""
    ledger = Ledger.of(after)
    known = {record.name for record in Ledger.of(before).receipts()} if before else set()
    evidence = cache(lambda trace: _evidence(after, trace, shown))
    for identifier in dict.fromkeys(change.id for change in ledger.changes() if change.version.receipt not in known):
        history = ledger.history_of(identifier)
        current = history.current
        old = _memory(before, identifier) if before else None
        new = _memory(after, identifier)
        latest = new or old
        if not current or not latest or (current.sha256 and not new) or old == new:
            continue
        kind = _kind(old, new)
        receipt = ledger.receipt(current.receipt)
        assert receipt
        traces = []
        if kind in (ChangeKind.ADDED, ChangeKind.CHANGED):
            [signed] = [change for change in ledger.changes_to(identifier) if change.version == current]
            traces = [evidence(trace) for trace in signed.evidence if is_trace_id(trace)]
        successor = latest.fields.get("superseded_by")
        change = MergedChange(
            id=identifier,
            kind=kind,
            type=latest.fields["type"],
            path=shown(latest.path),
            text=read_body(latest.content).text,
            old_text=read_body(old.content).text if old else None,
            diff=file_diff(old.content, new.content) if old and new and kind == ChangeKind.CHANGED else "",
            superseded_by=str(successor) if successor else None,
            approvers=_signers(after, history, known),
            proposer=receipt.proposer,
            via=after.authority.via_of(receipt.key, receipt.via),
            evidence=traces,
        )
        change.details = {key: value for key, value in latest.fields.items() if key not in _BOOKKEEPING}
        change.guards = Guard(latest.fields).describe() if change.type == "rule" else []
        yield change


def _signers(index: Index, history: History, known: set[str]) -> list[str]:
    """Names everyone who signed or endorsed a step that the base lacks."""
    names = []
    for version in history.versions:
        if version.receipt in history.counting and version.receipt not in known:
            keys = [version.key, *index.authority.endorsers.get(version.receipt, ())]
            names += [name for name in map(index.authority.name_of, keys) if name]
    return list(dict.fromkeys(names))


def _unendorsed(before: Index | None, after: Index, shown: Shown) -> Iterator[Unendorsed]:
    if after.authority.policy.format == 1:
        return
    for row in after.memories.rows(ALL):
        if row.status != FileStatus.UNENDORSED:
            continue
        history = Ledger.of(after).history_of(row.id)
        old = _memory(before, row.id) if before else None
        for head in history.heads:
            if head.receipt not in history.unendorsed:
                continue
            needed, signed, could_sign = history.unendorsed[head.receipt]
            # Bytes that the receipt does not sign are not what anyone would endorse.
            diff = ""
            if head.sha256 == row.sha256:
                content = normalise(after.tree.read(row.path) or b"").decode(errors="replace")
                diff = file_diff(old.content if old else "", content)
            names = [approver.name for approver in could_sign]
            yield Unendorsed(row.id, shown(row.path), head.receipt, needed, signed, names, diff)


def _policy_changes(before: Index | None, after: Index) -> Iterator[MergedPolicy]:
    old = before.authority if before else None
    new = after.authority
    added = [name for name in new.accepted if not old or name not in old.accepted]
    if not added:
        return
    receipts = filter(None, map(Ledger.of(after).receipt, added))
    newest = next((head for head in new.heads if head in added), added[-1])
    yield MergedPolicy(
        approvers=list(dict.fromkeys(new.name_of(receipt.key) or "" for receipt in receipts)),
        new_root=None if old and old.root == new.root else new.root,
        diff=file_diff(old.heads[min(old.heads)] if old else "", new.heads.get(newest, "")),
    )


def _upstream_changes(before: Snapshot | None, after: Snapshot, added: list[str]) -> Iterator[UpstreamChange]:
    assert after.index
    for name in after.index.authority.policy.upstreams:
        folder = f"{upstreams.folder_of(name)}/"
        new = after.copy(name) if any(path.startswith(folder) for path in added) else None
        if new:
            old = before.copy(name) if before else None
            changes = _changes(old, new, partial(after.shown, folder=folder))
            yield UpstreamChange(name, list(changes), list(_policy_changes(old, new)))


def _shared(store: Snapshot, path: str) -> Shared | Problem:
    """Reads a file of the inbox as a shared candidate, or says why it is none."""
    folder, _, name = path.rpartition("/")
    if folder != SHARED or not name.endswith(".json"):
        detail = "it is not a shared candidate, and should not be committed"
        return Problem(path, FileStatus.UNAPPROVED, detail, Remedy.DELETE)
    try:
        record = parse_waiting(store.tree.read(path, limits.NOTE_BYTES) or b"", name)
    except Refused as error:
        return Problem(path, FileStatus.INVALID, str(error).removeprefix(name).lstrip(",: "), Remedy.DELETE)
    candidate = record["candidate"]
    # No gate has seen this file, and a log outlives a branch.
    text, *excerpt = (sanitise(text).text for text in (candidate["text"], *candidate.get("support", ())))
    shared = Shared(name.removesuffix(".json"), store.shown(path), candidate["type"], text, record["proposer"], excerpt)
    fields = {**candidate, **candidate.get("metadata", {})}
    shared.details = {
        sanitise(key).text: sanitise(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).text
        for key, value in fields.items()
        if value and key not in ("type", "text", "support", "metadata")
    }
    return shared


def _kind(old: _Memory | None, new: _Memory | None) -> ChangeKind:
    if not new:
        return ChangeKind.REMOVED
    if not serving.is_active(new.fields):
        return ChangeKind.SUPERSEDED if new.fields["lifecycle"] == "superseded" else ChangeKind.ARCHIVED
    return ChangeKind.CHANGED if old else ChangeKind.ADDED


def _memory(index: Index, identifier: str) -> _Memory | None:
    for row in index.memories.rows(VERIFIED.with_id(identifier)):
        return _Memory(row.path, normalise(index.tree.read(row.path) or b"").decode(), row.frontmatter)
    return None


def _evidence(index: Index, trace: str, shown: Shown) -> Evidence:
    try:
        record = json.loads(index.tree.read(trace_path(trace)) or b"")
        source, lines = str(record["source"]), len(record["text"].splitlines())
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        source, lines = "an unreadable trace", 0
    evidence = Evidence(trace, source, shown(trace_path(trace)))
    evidence.lines = lines
    return evidence
