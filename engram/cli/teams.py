"""Printing what a check found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from engram.cli.output import bold
from engram.text import count, one_line
from engram.trust.problems import Problem, Verification

if TYPE_CHECKING:
    from engram.teams.merge_check import MergeCheck

_STATUS_WIDTH = 10

accept_root_option = click.option(
    "--accept-root", "accept_roots", metavar="HASH", multiple=True, help="Admit this new root or store."
)


def describe_merge(check: MergeCheck) -> list[str]:
    from engram.teams.reports import other_evidence, tally, who_signed

    lines = [f"Merging {check.head[:10]} into {check.base[:10]}: {tally(check)}."]
    for evidence in other_evidence(check):
        lines.append(one_line(f"It publishes {evidence.path}, from {evidence.source}."))
    for waiting in check.unendorsed:
        lines.append(one_line(f"{waiting.id}: {who_signed(waiting)}."))
    if not check.repairs:
        return [*lines, *describe_check(check)]
    # The commands come last and alone, where they are easy to copy.
    mended = [problem for problem in check.problems if any(repair in problem.remedy for repair in check.repairs)]
    return [
        *lines,
        *problem_lines([problem for problem in check.problems if problem not in mended], check.warnings),
        *problem_lines(mended, with_remedies=False),
        "",
        f"{count(len(check.problems), 'problem')}. Approved files were deleted, as by a plain `git revert`.",
        "To bring them back and approve the reversal, run:",
        *(f"  {bold(one_line(repair))}" for repair in check.repairs),
    ]


def describe_check(result: Verification | MergeCheck) -> list[str]:
    lines = problem_lines(result.problems, result.warnings)
    good = f"{count(result.memories, 'memory', 'memories')} and {count(result.receipts, 'receipt')} verified"
    if not result.ok:
        return [*lines, "", f"{count(len(result.problems), 'problem')}; {good}."]
    if result.warnings:
        good += f", with {count(len(result.warnings), 'warning')}"
    return [*lines, f"{click.style('ok', fg='green', bold=True)}: {good}."]


def problem_lines(
    problems: Sequence[Problem], warnings: Sequence[Problem] = (), with_remedies: bool = True
) -> list[str]:
    """Lists the findings. Those that share a remedy stand together, with that remedy once beneath them."""
    lines = []
    # Colour alone would not tell a warning from a problem in a log.
    for colour, mark, found in (("red", "", problems), ("yellow", " (a warning)" if problems else "", warnings)):
        by_remedy: dict[str, list[Problem]] = {}
        for problem in found:
            by_remedy.setdefault(problem.remedy, []).append(problem)
        for remedy, group in by_remedy.items():
            for problem in group:
                detail = problem.detail.removesuffix(remedy).rstrip() if with_remedies else problem.detail
                status = click.style(problem.status.ljust(_STATUS_WIDTH), fg=colour)
                lines.append(f"{status} {one_line(f'{problem.path}: {detail}')}{mark}")
            if remedy and with_remedies:
                lines.append(f"{'':{_STATUS_WIDTH}} {bold(one_line(remedy))}")
    return lines
