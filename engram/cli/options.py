"""The options that several commands share."""

from __future__ import annotations

import sys

import click

from engram import limits
from engram.cli.prompting import has_terminal
from engram.text import decode

at_option = click.option("--at", metavar="REV", help="Answer as of this commit.")


_SCOPES = click.Choice(["workspace", "global", "private", "team", "public"], case_sensitive=False)


scope_option = click.option("--scope", type=_SCOPES, help="global and private go to your personal store.")


destination_option = click.option("--source", metavar="NAME", default="", help="The policy's source to save to.")


proposer_option = click.option("--actor", metavar="NAME", help="Propose as this actor of the policy.")


share_option = click.option("--share", is_flag=True, help="Sign nothing: put the candidates in inbox/shared/.")


evidence_option = click.option(
    "--evidence",
    type=click.Choice(["note", "excerpt"]),
    default="note",
    help="Publish the whole note, or only the supporting lines.",
)
personal_option = click.option("--personal", is_flag=True, help="In your personal store.")


def read_stdin() -> str:
    if has_terminal():
        click.echo("Type or paste the note, then end the input (Ctrl-D, or Ctrl-Z on Windows).", err=True)
    return decode(sys.stdin.buffer.read(limits.NOTE_BYTES + 1) if sys.stdin else b"", "stdin", limits.NOTE_BYTES)
