"""The command `engram actor`."""

from __future__ import annotations

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent


@click.group()
def actor() -> None:
    """Add an identity for an agent."""


@command("engram actor add scout --like agent", group=actor)
@click.argument("name")
@click.option("--like", metavar="ACTOR", default="agent", show_default=True, help="The actor whose rights it gets.")
@with_consent
def add(name: str, like: str, consent: ConsentOptions) -> Plan:
    """Add an actor with a private source that its peers cannot read."""
    return connect().actor_add(name, like, **consent)
