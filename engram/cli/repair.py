"""The command `engram repair`."""

from __future__ import annotations

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent


@command("engram repair --base origin/main")
@click.option("--base", metavar="REV", help="Restore only what this commit has.  [default: all that was ever here]")
@with_consent
def repair(base: str | None, consent: ConsentOptions) -> Plan:
    """After `git revert`, restore its receipts and approve the reversal."""
    return connect().repair(base, **consent)
