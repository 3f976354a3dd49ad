"""A check as Markdown for a reviewer, or as GitHub's annotations. Whatever users wrote stays text in both."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from engram.recall.verify import Problem, Verification
from engram.store.location import store_at
from engram.teams.pull_request import MergeCheck
from engram.teams.summary import Change, PolicyChange, Shared
from engram.text import count, one_line, printable

KINDS = ("added", "changed", "superseded", "archived", "removed")
# GitHub drops a job's summary that is larger than 1 MiB.
_SUMMARY_BYTES = 900_000
_BLOCK_CHARACTERS = 20_000


def tally(check: MergeCheck) -> str:
    kinds = Counter(change.kind for change in check.changes)
    parts = [f"{kinds[kind]:,} {kind}" for kind in KINDS if kinds[kind]]
    parts += ["the policy changed"] * bool(check.policies)
    parts += [count(len(check.candidates), "shared candidate")] * bool(check.candidates)
    return ", ".join(parts) or "no approved changes"


def markdown(result: Verification | MergeCheck) -> str:
    blocks, size = [], 0
    for block in _blocks(result):
        if (size := size + len(block.encode()) + 2) > _SUMMARY_BYTES:
            blocks.append("**The rest is left out.** `--json` lists everything.")
            break
        blocks.append(block)
    return "\n\n".join(blocks)


def github(result: Verification | MergeCheck) -> str:
    return "\n".join(_annotations(result))


def _annotations(result: Verification | MergeCheck) -> Iterator[str]:
    """Users' text stands only inside a command: the runner would obey `##[` anywhere in a plain line."""
    top = store_at(os.path.realpath(".")).worktree or "."
    # A step shows only its first ten errors.
    for repair in result.repairs if isinstance(result, MergeCheck) else ():
        yield f"::error title=Engram::{_escaped(f'Approved files were deleted. To mend that, run: {repair}')}"
    for level, problems in (("error", result.problems), ("warning", result.warnings)):
        for path, status, detail in problems:
            yield _annotation(level, os.path.relpath(path, top), status, f"{path}: {detail}")
    for waiting in result.candidates if isinstance(result, MergeCheck) else ():
        yield _annotation("notice", os.path.relpath(waiting.path, top), "waits for review", waiting.text[:1000])
    yield f"{_outcome(result)}{f'; {tally(result)}' if isinstance(result, MergeCheck) else ''}."


def _annotation(level: str, path: str, title: str, message: str) -> str:
    file = _escaped(path.replace(os.sep, "/")).replace(":", "%3A").replace(",", "%2C")
    return f"::{level} file={file},title=Engram%3A {title}::{_escaped(message)}"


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
        yield from map(_policy, result.policies)
        for kind in KINDS:
            if changes := [change for change in result.changes if change.kind == kind]:
                yield f"### {kind.capitalize()}"
                yield from map(_change, changes)
        if result.candidates:
            yield "### Shared candidates\n\nNobody has approved these, and they are not served. See `engram review`."
            yield from map(_candidate, result.candidates)
    yield from _problems("Warnings", result.warnings)


def _problems(title: str, problems: Sequence[Problem]) -> Iterator[str]:
    if problems:
        yield f"### {title}"
        yield _block("\n".join(one_line(f"{status}: {path}: {detail}") for path, status, detail in problems))


def _policy(change: PolicyChange) -> str:
    root = f" **It starts a new root:** {_span(change.new_root)}." if change.new_root else ""
    return f"### Policy\n\nSigned by {_spans(change.approvers)}.{root}\n\n{_block(change.diff, 'diff')}"


def _change(change: Change) -> str:
    successor = f", replaced by {_span(change.superseded_by)}" if change.superseded_by else ""
    lines = [
        f"**{change.type}** {_span(change.id)}{successor}",
        "",
        _block(change.diff, "diff") if change.diff else _block(change.text),
        "",
        f"- Approved by {_spans(change.approvers)} via {_span(change.via)}, proposed by {_span(change.proposer)}",
        *(f"- Evidence: {_span(evidence.source)}, in {_span(evidence.path)}" for evidence in change.evidence),
    ]
    return "\n".join(lines)


def _candidate(waiting: Shared) -> str:
    heading = f"**{waiting.type}** {_span(waiting.id)}, said to be from {_span(waiting.proposer)}"
    excerpt = ["Its excerpt:", _block("\n".join(waiting.excerpt))] if waiting.excerpt else []
    return "\n\n".join([heading, _block(waiting.text), *excerpt])


def _block(text: str, language: str = "text") -> str:
    shown = printable(text[:_BLOCK_CHARACTERS])
    fence = _fence(shown, 3)
    cut = "\n\n**This is cut short.** Read the whole of it in the files." * (len(text) > _BLOCK_CHARACTERS)
    return f"{fence}{language}\n{shown}\n{fence}{cut}"


def _spans(texts: Sequence[str]) -> str:
    return " and ".join(map(_span, texts))


def _span(text: str) -> str:
    line = one_line(text, 300) or "unknown"
    fence, gap = _fence(line, 1), " " * ("`" in line)
    return f"{fence}{gap}{line}{gap}{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
