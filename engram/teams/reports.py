"""Reports for a reviewer: what a merge would change, and what its check found."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from engram import limits
from engram.approval.inbox import SHARED, parse_waiting
from engram.approval.preview import file_diff
from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats.layout import trace_path
from engram.formats.memory_keys import read_body
from engram.formats.trace import is_trace_id
from engram.git.location import store_at
from engram.guards.guard import Guard
from engram.index.database import Index
from engram.index.ledger import Ledger
from engram.index.queries import ALL, VERIFIED
from engram.teams.merge_check import Snapshot
from engram.teams.results import (
    ChangeKind,
    Evidence,
    GuardedLine,
    MergeCheck,
    MergedChange,
    MergedPolicy,
    Shared,
    Unendorsed,
    UpstreamChange,
)
from engram.text import count, normalise, one_line, printable
from engram.trust import serving, upstreams
from engram.trust.problems import FileStatus, Problem, Remedy, Verification
from engram.trust.verifier import History

# What a merge would change, as a reviewer wants to know it.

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
    result.changes.extend(_changes(old, after.index, after.shown))
    result.policies.extend(_policy_changes(old, after.index))
    result.unendorsed.extend(_unendorsed(old, after.index, after.shown))
    result.upstreams.extend(_upstream_changes(before, after, added))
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
        yield MergedChange(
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
            details={key: value for key, value in latest.fields.items() if key not in _BOOKKEEPING},
            guards=Guard(latest.fields).describe() if latest.fields["type"] == "rule" else [],
        )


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
    fields = {**candidate, **candidate.get("metadata", {})}
    details = {
        sanitise(key).text: sanitise(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).text
        for key, value in fields.items()
        if value and key not in ("type", "text", "support", "metadata")
    }
    proposer = record.get("credit") or record["proposer"]
    return Shared(name.removesuffix(".json"), store.shown(path), candidate["type"], text, proposer, excerpt, details)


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
    return Evidence(trace, source, shown(trace_path(trace)), lines)


# A check as Markdown for a reviewer, or as GitHub's annotations. Whatever users wrote stays text in both.

# GitHub drops a job's summary that is larger than 1 MiB.
_SUMMARY_BYTES = 900_000
_BLOCK_CHARACTERS = 20_000


def tally(check: MergeCheck) -> str:
    """Says in a few words what the merge would change."""
    parts = _kinds(check.changes)
    if check.policies:
        parts.append("the policy changed")
    if check.unendorsed:
        parts.append(f"{len(check.unendorsed):,} waiting for more approvers")
    if check.upstreams:
        parts.append(f"{count(len(check.upstreams), 'upstream')} updated")
    if check.candidates:
        parts.append(count(len(check.candidates), "shared candidate"))
    others = other_evidence(check)
    if others:
        parts.append(count(len(others), "other file") + " of evidence")
    return ", ".join(parts) or "no approved changes"


def other_evidence(check: MergeCheck) -> list[Evidence]:
    """Returns the evidence that is published although no added or changed memory is listed with it."""
    listed = {evidence.path for change in check.changes for evidence in change.evidence}
    return [evidence for evidence in check.evidence if evidence.path not in listed]


def who_signed(waiting: Unendorsed) -> str:
    others = f"{' or '.join(waiting.could_sign)} could sign" if waiting.could_sign else "nobody else may sign"
    return f"{' and '.join(waiting.signed)} signed, of {waiting.needed} needed; {others}"


def markdown(result: Verification | MergeCheck) -> str:
    blocks = []
    size = 0
    for block in _blocks(result):
        size += len(block.encode()) + 2
        if size > _SUMMARY_BYTES:
            blocks.append("**The rest is left out.** `--json` lists everything.")
            break
        blocks.append(block)
    return "\n\n".join(blocks)


def github(result: Verification | MergeCheck) -> str:
    """Writes annotations. Users' text stands only in those: the runner would obey `##[` in any plain line."""
    top = store_at(os.path.realpath(".")).worktree or "."
    check = result if isinstance(result, MergeCheck) else None
    lines = []
    # A step shows only its first ten errors.
    for repair in check.repairs if check is not None else ():
        lines.append(f"::error title=Engram::{_escaped(f'Approved files were deleted. To fix that, run: {repair}')}")
    for level, problems in (("error", result.problems), ("warning", result.warnings)):
        for problem in problems:
            line = problem.line if isinstance(problem, GuardedLine) else 0
            path = os.path.relpath(problem.path, top)
            lines.append(_annotation(level, path, problem.status, f"{problem.path}: {problem.explanation()}", line))
    for waiting in check.candidates if check is not None else ():
        lines.append(_annotation("notice", os.path.relpath(waiting.path, top), "waits for review", waiting.text[:1000]))
    lines.append(f"{_outcome(result)}." if check is None else f"{_outcome(result)}; {tally(check)}.")
    return "\n".join(lines)


def _kinds(changes: Sequence[MergedChange]) -> list[str]:
    kinds = Counter(change.kind for change in changes)
    return [f"{kinds[kind]:,} {kind}" for kind in ChangeKind if kinds[kind]]


def _annotation(level: str, path: str, title: str, message: str, line: int = 0) -> str:
    place = _escaped(path.replace(os.sep, "/")).replace(":", "%3A").replace(",", "%2C")
    if line:
        place += f",line={line}"
    return f"::{level} file={place},title=Engram%3A {title}::{_escaped(message)}"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _outcome(result: Verification | MergeCheck) -> str:
    return "Memory verifies" if result.ok else f"Memory has {count(len(result.problems), 'problem')}"


def _blocks(result: Verification | MergeCheck) -> Iterator[str]:
    yield f"## {_outcome(result)}"
    if isinstance(result, MergeCheck):
        yield f"Merging `{result.head[:10]}` into `{result.base[:10]}`: {tally(result)}."
        for repair in result.repairs:
            yield f"Approved files were deleted. To fix that, run:\n\n{_block(repair)}"
    else:
        yield f"{count(result.memories, 'memory', 'memories')} verified."
    yield from _problems("Problems", result.problems)
    if isinstance(result, MergeCheck):
        yield from _summary(result)
    yield from _problems("Warnings", result.warnings)


def _summary(check: MergeCheck) -> Iterator[str]:
    if check.unendorsed:
        yield "### Waiting for more approvers"
        yield from map(_describe_unendorsed, check.unendorsed)
    for policy in check.policies:
        yield f"### Policy\n\n{_policy(policy)}"
    others = other_evidence(check)
    if others:
        yield (
            "### Other evidence\n\nThe merge publishes these too, such as the evidence of a memory that was added and "
            "then undone. `engram forget ID` removes a memory with its evidence."
        )
        yield from (f"- {_describe_evidence(evidence)}" for evidence in others)
    for kind in ChangeKind:
        changes = [change for change in check.changes if change.kind == kind]
        if changes:
            yield f"### {kind.capitalize()}"
            yield from map(_change, changes)
    for upstream in check.upstreams:
        yield from _upstream(upstream)
    if check.candidates:
        yield "### Shared candidates\n\nNobody has approved these, and they are not served. See `engram review`."
        yield from map(_candidate, check.candidates)


def _problems(title: str, problems: Sequence[Problem]) -> Iterator[str]:
    if problems:
        yield f"### {title}"
        yield _block("\n".join(one_line(f"{p.status}: {p.path}: {p.explanation()}") for p in problems))


def _describe_unendorsed(waiting: Unendorsed) -> str:
    others = f"{' or '.join(map(_span, waiting.could_sign))} could sign" if waiting.could_sign else "Nobody else may"
    heading = f"{_span(waiting.id)} needs {waiting.needed} people. {_spans(waiting.signed)} signed. {others}."
    return f"{heading}\n\n{_block(waiting.diff, 'diff')}" if waiting.diff else heading


def _policy(change: MergedPolicy) -> str:
    root = f" **It starts a new root:** {_span(change.new_root)}." if change.new_root else ""
    return f"Signed by {_spans(change.approvers)}.{root}\n\n{_block(change.diff, 'diff')}"


def _upstream(upstream: UpstreamChange) -> Iterator[str]:
    yield f"### Upstream {_span(upstream.name)}"
    yield f"{', '.join(_kinds(upstream.changes)).capitalize() or 'No memory changed'}. The names are its own approvers."
    for policy in upstream.policies:
        yield f"**Its policy changed.** {_policy(policy)}"
    for change in upstream.changes:
        yield f"{change.kind.capitalize()}: {_change(change)}"


def _change(change: MergedChange) -> str:
    successor = f", replaced by {_span(change.superseded_by)}" if change.superseded_by else ""
    is_served = change.kind in (ChangeKind.ADDED, ChangeKind.CHANGED)
    lines = [
        f"**{change.type}** {_span(change.id)}{successor}",
        "",
        _block(change.diff, "diff") if change.diff else _block(change.text),
        "",
        *(f"- **{'Guard' if is_served else 'Guard that ends'}:** {_span(sentence, 0)}" for sentence in change.guards),
        *_details(change.details),
        f"- Approved by {_spans(change.approvers)} via {_span(change.via)}, proposed by {_span(change.proposer)}",
        *(f"- Evidence: {_describe_evidence(evidence)}" for evidence in change.evidence),
    ]
    return "\n".join(lines)


def _details(details: Mapping[str, object]) -> Iterator[str]:
    for key, value in details.items():
        entries = value if isinstance(value, list) else [value]
        texts = [entry if isinstance(entry, str) else json.dumps(entry, ensure_ascii=False) for entry in entries]
        if texts:
            yield f"- {_span(key)}: {', '.join(_span(text, 0) for text in texts)}"


def _describe_evidence(evidence: Evidence) -> str:
    return f"{_span(evidence.source)}, {count(evidence.lines, 'line')}, in {_span(evidence.path)}"


def _candidate(waiting: Shared) -> str:
    parts = [f"**{waiting.type}** {_span(waiting.id)}, said to be from {_span(waiting.proposer)}", _block(waiting.text)]
    if waiting.details:
        parts.append("\n".join(_details(waiting.details)))
    if waiting.excerpt:
        parts += ["Its excerpt:", _block("\n".join(waiting.excerpt))]
    return "\n\n".join(parts)


def _block(text: str, language: str = "text") -> str:
    shown = printable(text[:_BLOCK_CHARACTERS])
    fence = _fence(shown, 3)
    block = f"{fence}{language}\n{shown}\n{fence}"
    if len(text) > _BLOCK_CHARACTERS:
        return f"{block}\n\n**This is cut short.** Read the whole of it in the files."
    return block


def _spans(texts: Sequence[str]) -> str:
    return " and ".join(map(_span, texts))


def _span(text: str, width: int = 300) -> str:
    line = one_line(text, width) or "unknown"
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line else f"{fence}{line}{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
