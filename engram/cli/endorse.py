"""The command `engram endorse`."""

from __future__ import annotations

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent


@command("engram endorse")
@click.argument("id", required=False)
@click.option("--withdraw", is_flag=True, help="Take back your own change, which nobody has endorsed.")
@with_consent
def endorse(id: str | None, withdraw: bool, consent: ConsentOptions) -> Plan:
    """Add your signature to changes that need several people. ID is a memory or a receipt."""
    return connect().endorse(id, withdraw=withdraw, **consent)
