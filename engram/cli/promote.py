"""The command `engram promote`."""

from __future__ import annotations

from typing import Any

import click

from engram.approval.plan import Outcome
from engram.approval.preview import preview
from engram.cli.output import command, connect, finish, say
from engram.text import printable


@command("engram promote cand-3fa9c1 --reviewer reviewer --apply")
@click.argument("candidate_id")
@click.option(
    "--reviewer", default="reviewer", show_default=True, help="An actor that promotes, and did not propose it."
)
@click.option("--expect", metavar="DIGEST", help="Refuse any plan but this one.")
@click.option("--apply/--dry-run", help="Sign it.  [default: dry-run]")
def promote(candidate_id: str, **options: Any) -> int:
    """Decide on one waiting candidate, as a reviewer."""
    result = connect().promote(candidate_id, **options)
    say(preview(result.plan) + "\n")
    if result.plan.outcome == Outcome.PAUSED:
        return finish(result, printable(result.plan.message), status=result.plan.exit_status)
    if result.dry_run:
        ending = "This was a dry run. To carry it out, add --apply."
    else:
        ending = "Memory is unchanged. See `engram conflicts`." if result.conflict_id else result.plan.message
    return finish(result, f"Decision: {result.decision}. {printable(ending)}")
