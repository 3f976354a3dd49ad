"""Printing what a check found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from engram.cli.output import bold, dim
from engram.recall.verify import REMEDIES, Problem, Verification
from engram.text import count, one_line

if TYPE_CHECKING:
    from engram.teams.pull_request import MergeCheck


accept_root_option = click.option(
    "--accept-root", "accept_roots", metavar="HASH", multiple=True, help="Admit this new root or store."
)


def describe_merge(check: MergeCheck) -> list[str]:
    from engram.teams.reports import tally

    heading = f"Merging {check.head[:10]} into {check.base[:10]}: {tally(check)}."
    if not check.repairs:
        return [heading, *describe_check(check)]
    return [
        heading,
        *problem_lines(check.problems, check.warnings),
        "",
        f"{count(len(check.problems), 'problem')}. Approved files were deleted, as by a plain `git revert`.",
        "To bring them back and approve the reversal, run:",
        *(f"  {bold(one_line(repair))}" for repair in check.repairs),
    ]


def problem_lines(problems: Sequence[Problem], warnings: Sequence[Problem] = ()) -> list[str]:
    return [
        f"{click.style(problem.status.ljust(10), fg=colour)} {one_line(f'{problem.path}: {problem.detail}')}"
        for colour, found in (("red", problems), ("yellow", warnings))
        for problem in found
    ]


def describe_check(result: Verification | MergeCheck) -> list[str]:
    lines = problem_lines(result.problems, result.warnings)
    good = f"{count(result.memories, 'memory', 'memories')} and {count(result.receipts, 'receipt')} verified"
    if result.ok:
        warnings = f", with {count(len(result.warnings), 'warning')}" * bool(result.warnings)
        return [*lines, click.style("ok", fg="green", bold=True) + f": {good}{warnings}."]
    statuses = dict.fromkeys(problem.status for problem in result.problems if problem.status in REMEDIES)
    remedies = [dim(f"  {status}: {REMEDIES[status]}") for status in statuses]
    first = [] if isinstance(result, Verification) else [dim("Merge the base into this branch, if it is behind. Then:")]
    return [
        *lines,
        "",
        f"{count(len(result.problems), 'problem')}; {good}. What is not verified is never served.",
        *first,
        *remedies,
    ]
