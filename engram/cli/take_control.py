"""The command `engram take-control`."""

from __future__ import annotations

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent


@command("engram take-control AGENTS.md")
@click.argument("files", nargs=-1)
@click.option("--move", is_flag=True, help="Take the approved passages out of the files, after showing the diff.")
@with_consent
def take_control(files: tuple[str, ...], move: bool, consent: ConsentOptions) -> Plan:
    """Turn AGENTS.md and other guidance files into memory."""
    return connect().take_control(files, move=move, **consent)
