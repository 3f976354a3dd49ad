"""The command `engram doctor`."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

import click

from engram.cli.output import bold, command, connect, dim, finish
from engram.text import count, one_line

if TYPE_CHECKING:
    from engram.health.checks import Check


_ALIKE_SHOWN = 10


_STATUS_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@command("engram doctor")
def doctor() -> int:
    """Check the policy, signatures, index, git and your key."""
    diagnosis = connect().doctor()
    lines = []
    for store, of_store in groupby(diagnosis.checks, lambda check: check.store):
        lines.append(bold(f"{store.capitalize()} store"))
        for _, alike in groupby(of_store, lambda check: (check.name, check.status)):
            lines += _describe_checks(list(alike))
        lines.append("")
    warnings = count(len(diagnosis.warnings), "warning")
    if diagnosis.ok:
        ending = f"Healthy, with {warnings}." if diagnosis.warnings else "Healthy. Nothing needs you."
    else:
        ending = f"{count(len(diagnosis.problems), 'problem')} and {warnings}. Mend, then run `engram doctor` again."
    return finish(diagnosis, *lines, ending, status=int(not diagnosis.ok))


def _describe_checks(alike: list[Check]) -> list[str]:
    lines = []
    for check in alike[:_ALIKE_SHOWN]:
        status = click.style(check.status.ljust(8), fg=_STATUS_COLOURS[check.status])
        lines.append(f"  {status} {check.name:<11} {one_line(check.detail)}")
        if check.remedy:
            lines.append(dim(f"{'Remedy:':>18}     {one_line(check.remedy)}"))
    if len(alike) > _ALIKE_SHOWN:
        lines.append(f"{'':23}… and {len(alike) - _ALIKE_SHOWN:,} more, which --json lists.")
    return lines
