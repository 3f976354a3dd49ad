"""The command `engram import`."""

from __future__ import annotations

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.options import scope_option
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent


@command("engram import memories.jsonl")
@click.argument("path")
@scope_option
@with_consent
def import_(path: str, scope: str | None, consent: ConsentOptions) -> Plan:
    """Bring in a JSONL file, a TypeScript Engram store or a folder of notes."""
    return connect().import_(path, scope=scope or "", **consent)
