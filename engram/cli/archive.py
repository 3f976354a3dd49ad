"""The command `engram archive`."""

from __future__ import annotations

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect, id_argument
from engram.cli.prompting import with_consent


@command('engram archive use-pnpm --reason "We moved to bun"')
@id_argument()
@click.option("--reason", default="", help="Recorded in the archived file.")
@with_consent
def archive(id: str, reason: str, consent: ConsentOptions) -> Plan:
    """Retire a memory that no longer holds."""
    return connect().archive(id, reason, **consent)
