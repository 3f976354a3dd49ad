"""verify."""

from __future__ import annotations

import click

from engram.api.checking import Checking
from engram.cli.output import command, connect, dim, finish
from engram.recall.verify import REMEDIES, Verification
from engram.text import count, one_line


@command("engram verify")
def verify() -> int:
    """Check that every memory is what an approver signed."""
    result = connect(Checking).verify()
    return finish(result, *_describe(result), status=int(not result.ok))


def _describe(result: Verification) -> list[str]:
    lines = [
        f"{click.style(problem.status.ljust(10), fg=colour)} {one_line(f'{problem.path}: {problem.detail}')}"
        for colour, problems in (("red", result.problems), ("yellow", result.warnings))
        for problem in problems
    ]
    good = f"{count(result.memories, 'memory', 'memories')} and {count(result.receipts, 'receipt')} verified"
    if result.ok:
        warnings = f", with {count(len(result.warnings), 'warning')}" * bool(result.warnings)
        return [*lines, click.style("ok", fg="green", bold=True) + f": {good}{warnings}."]
    statuses = dict.fromkeys(problem.status for problem in result.problems if problem.status in REMEDIES)
    remedies = [dim(f"  {status}: {REMEDIES[status]}") for status in statuses]
    return [
        *lines,
        "",
        f"{count(len(result.problems), 'problem')}; {good}. What is not verified is never served.",
        *remedies,
    ]
