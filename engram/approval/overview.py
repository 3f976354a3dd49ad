"""A plan summed up: what needs thought, where its candidates come from, and what it publishes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from click import style

from engram.approval.plan import Action, HintKind, Item, Plan, Verdict
from engram.formats.memory_keys import Load, read_load
from engram.formats.quote import Proof
from engram.formats.trace import Trace
from engram.guards.guard import Guard
from engram.text import count, one_line

# A batch of more than this opens with its summary, and is paged on a terminal.
LARGE_BATCH = 15
_MOST_RANGES = 30


class Concern(StrEnum):
    """A reason to think about an item, the weightiest first."""

    REPLACES = "Replaces or removes memory"
    ENDORSE = "Waits for your endorsement"
    GUARDS = "Guards what agents do"
    TOOL_OUTPUT = "Rests only on tool output"
    NO_PROOF = "Has no proof"
    CHOICE = "Stale or contested"
    MAY_DISAGREE = "May disagree with memory"
    ALWAYS = "Said in every chat"
    WARNING = "Has a warning"
    BLOCKED = "Blocked"


class WholeNote(NamedTuple):
    """A note that an approval would publish whole, as evidence."""

    trace: Trace
    # How many of its lines are not blank, and how many of those support no candidate.
    lines: int
    other_lines: int


def concerns_of(item: Item) -> list[Concern]:
    """Lists the reasons why an item needs more than a glance."""
    if item.rejected:
        return []
    if item.blocked:
        return [Concern.BLOCKED]
    if not item.writes:
        return [Concern.CHOICE] if item.choices else []
    retires = any(change.action in (Action.SUPERSEDE, Action.ARCHIVE, Action.REMOVE) for change in item.changes)
    holds = {
        Concern.REPLACES: retires,
        Concern.ENDORSE: item.action == Action.ENDORSE,
        Concern.GUARDS: bool(Guard({**item.details, "type": item.type})),
        Concern.TOOL_OUTPUT: item.proof == Proof.TOOL_OUTPUT,
        Concern.NO_PROOF: item.proof == Proof.OWN_WORD or (item.support == [] and not item.quotes),
        Concern.CHOICE: bool(item.choices),
        Concern.MAY_DISAGREE: any(hint.kind == HintKind.DUPLICATE for hint in item.hints),
        Concern.ALWAYS: read_load(item.details) == Load.ALWAYS,
        Concern.WARNING: bool(item.warnings),
    }
    return [concern for concern, is_so in holds.items() if is_so]


def by_file(plan: Plan) -> dict[str, list[int]]:
    """Returns the numbers of the candidates that come from each file or chat."""
    files: dict[str, list[int]] = {}
    for item in plan.candidates:
        if item.proposal and item.proposal.candidate.origin:
            files.setdefault(item.proposal.candidate.origin, []).append(item.n)
    return files


def whole_notes(plan: Plan) -> list[WholeNote]:
    """Lists the notes that would go into the team's history whole."""
    supporting: dict[Trace, set[int]] = {}
    for item in plan.candidates:
        note = item.proposal.note if item.proposal and item.proposal.whole_note else None
        if note and item.writes and not item.is_personal:
            supporting.setdefault(note, set()).update(number for number, _ in item.support or ())
    notes = []
    for trace in sorted(supporting):
        filled = {number for number, line in enumerate(trace.record["text"].split("\n"), 1) if line.strip()}
        notes.append(WholeNote(trace, len(filled), len(filled - supporting[trace])))
    return notes


def is_large(plan: Plan) -> bool:
    return len(plan.candidates) > LARGE_BATCH


def opening_lines(plan: Plan) -> Iterator[str]:
    """Sums up a large batch by source file. A small one needs no opening."""
    files = by_file(plan)
    if not is_large(plan) or not files:
        return
    items = {item.n: item for item in plan.candidates}
    yield style(f"{count(len(items), 'candidate')}, from {count(len(files), 'file')}:", bold=True)
    ranges = {name: number_ranges(numbers) for name, numbers in files.items()}
    width = min(max(map(len, ranges.values())), 12)
    for name, numbers in files.items():
        verdicts = _verdict_counts([items[n] for n in numbers])
        yield f"  {ranges[name]:>{width}}  {one_line(name)}  {style(verdicts, dim=True)}"


def closing_lines(plan: Plan) -> Iterator[str]:
    """Sums up a plan: first what needs thought, then its counts and digest, and last its notices."""
    if len(plan.candidates) > 1:
        numbers: dict[Concern, list[int]] = {concern: [] for concern in Concern}
        for item in plan.candidates:
            for concern in concerns_of(item):
                numbers[concern].append(item.n)
        for concern in Concern:
            if numbers[concern]:
                yield style(f"{concern}: ", fg="yellow") + number_ranges(numbers[concern])
    totals = [_verdict_counts(plan.candidates)] if plan.candidates else []
    if plan.passed_over:
        totals.append(f"{count(plan.passed_over, 'line')} passed over")
    if plan.writes:
        totals.append(f"digest {plan.digest}")
    if totals:
        yield style(" · ".join(totals), bold=True)
    for note in whole_notes(plan):
        opening = f"Approving publishes the whole note ({one_line(note.trace.record['source'])}) in git, as evidence"
        if note.other_lines:
            yield f"{opening}: {count(note.other_lines, 'other line')} too. Without --evidence note, those stay here."
        else:
            yield f"{opening}. It holds nothing else."
    for notice in plan.notices:
        yield style(one_line(notice), fg="yellow")


def number_ranges(numbers: Sequence[int]) -> str:
    """Spells rising numbers as the prompt takes them: 1,3,5-7."""
    runs: list[list[int]] = []
    for n in numbers:
        if runs and runs[-1][1] == n - 1:
            runs[-1][1] = n
        else:
            runs.append([n, n])
    spelt = ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs[:_MOST_RANGES])
    return f"{spelt},… ({len(numbers):,} in all)" if len(runs) > _MOST_RANGES else spelt


def _verdict_counts(items: Sequence[Item]) -> str:
    words: Counter[str] = Counter()
    for item in items:
        if item.rejected:
            words["rejected"] += 1
        elif item.blocked:
            words["blocked"] += 1
        else:
            words[item.action.upper() or Verdict(item.verdict)] += 1
    return ", ".join(f"{number:,} {word}" for word, number in words.items())
