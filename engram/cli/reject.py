"""The command `engram reject`."""

from __future__ import annotations

import click

from engram.cli.output import command, connect, finish
from engram.text import one_line, printable


@command('engram reject cand-3fa9c1 --reason "Only true last week"')
@click.argument("candidate_id")
@click.argument("words", nargs=-1, metavar="[REASON]")
@click.option("--reason", default="", help="Why. It is shown if the same text is proposed again.")
def reject(candidate_id: str, words: tuple[str, ...], reason: str) -> int:
    """Drop a waiting candidate, with a reason."""
    reason = reason or " ".join(words)
    identifier = connect().reject(candidate_id, reason)
    to_commit = getattr(identifier, "next_step", "")
    result = {"rejected": identifier, "reason": reason, "next_step": to_commit or None}
    next_step = printable(to_commit) or "For the rest: engram review"
    return finish(result, f"Rejected {one_line(identifier)}. {next_step}")
