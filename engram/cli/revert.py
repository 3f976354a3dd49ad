"""The command `engram revert`."""

from __future__ import annotations

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent


@command("engram revert 5d41402abc4b")
@click.argument("receipt")
@with_consent
def revert(receipt: str, consent: ConsentOptions) -> Plan:
    """Take back one approval, named by its receipt in `engram log`."""
    return connect().revert(receipt, **consent)
