"""The command `engram withdraw`."""

from __future__ import annotations

import click

from engram.cli.output import command, connect, finish
from engram.text import one_line, printable


@command("engram withdraw cand-3fa9c1")
@click.argument("candidate_id")
@click.option("--actor", metavar="NAME", help="Only if this actor proposed it.")
def withdraw(candidate_id: str, actor: str | None) -> int:
    """Take a candidate back."""
    identifier = connect().withdraw(candidate_id, actor=actor)
    to_commit = getattr(identifier, "next_step", "")
    result = {"withdrawn": identifier, "next_step": to_commit or None}
    next_step = printable(to_commit) or "For the rest: engram review"
    return finish(result, f"Withdrew {one_line(identifier)}. {next_step}")
