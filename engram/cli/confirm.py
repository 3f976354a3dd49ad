"""The command `engram confirm`."""

from __future__ import annotations

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect, id_argument
from engram.cli.prompting import with_consent


@command("engram confirm use-pnpm")
@id_argument()
@click.option("--review-after", metavar="DATE", help="The next review. A date that has passed moves on 180 days.")
@click.option("--valid-until", metavar="DATE", help="The last day to serve it.")
@with_consent
def confirm(id: str, review_after: str | None, valid_until: str | None, consent: ConsentOptions) -> Plan:
    """Say that a stale memory still holds."""
    return connect().confirm(id, review_after=review_after, valid_until=valid_until, **consent)
