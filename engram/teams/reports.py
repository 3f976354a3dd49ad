"""A check as Markdown for a reviewer, or as GitHub's annotations. Whatever users wrote stays text in both."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from engram.git.location import store_at
from engram.teams.merge_check import (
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
from engram.text import count, one_line, printable
from engram.trust.problems import Problem, Verification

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
        lines.append(f"::error title=Engram::{_escaped(f'Approved files were deleted. To mend that, run: {repair}')}")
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
            yield f"Approved files were deleted. To mend that, run:\n\n{_block(repair)}"
    else:
        yield f"{count(result.memories, 'memory', 'memories')} verified."
    yield from _problems("Problems", result.problems)
    if isinstance(result, MergeCheck):
        yield from _summary(result)
    yield from _problems("Warnings", result.warnings)


def _summary(check: MergeCheck) -> Iterator[str]:
    if check.unendorsed:
        yield "### Waiting for more approvers"
        yield from map(_unendorsed, check.unendorsed)
    for policy in check.policies:
        yield f"### Policy\n\n{_policy(policy)}"
    others = other_evidence(check)
    if others:
        yield (
            "### Other evidence\n\nThe merge publishes these too, such as the evidence of a memory that was added and "
            "then undone. `engram forget ID` removes a memory with its evidence."
        )
        yield from (f"- {_evidence(evidence)}" for evidence in others)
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


def _unendorsed(waiting: Unendorsed) -> str:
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
        *(f"- Evidence: {_evidence(evidence)}" for evidence in change.evidence),
    ]
    return "\n".join(lines)


def _details(details: Mapping[str, object]) -> Iterator[str]:
    for key, value in details.items():
        entries = value if isinstance(value, list) else [value]
        texts = [entry if isinstance(entry, str) else json.dumps(entry, ensure_ascii=False) for entry in entries]
        if texts:
            yield f"- {_span(key)}: {', '.join(_span(text, 0) for text in texts)}"


def _evidence(evidence: Evidence) -> str:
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
