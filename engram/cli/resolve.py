"""The command `engram resolve`."""

from __future__ import annotations

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent


@command('engram resolve conflict-3fa9c1 --reason "Governance is right"')
@click.argument("conflict_id")
@click.option("--reason", required=True, help="Why. It goes into the audit log.")
@click.option("--keep", metavar="ID", help="Where both sides are memory, the one that stays.")
@with_consent
def resolve(conflict_id: str, reason: str, keep: str | None, consent: ConsentOptions) -> Plan:
    """Close a conflict, with a reason."""
    return connect().resolve(conflict_id, reason, keep=keep, **consent)
