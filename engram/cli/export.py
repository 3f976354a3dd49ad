"""The command `engram export`."""

from __future__ import annotations

import sys
from typing import Any

import click

from engram.cli.output import actor_option, command, connect_and_warn, finish, wants_json, warn
from engram.formats.policy import VISIBILITIES
from engram.health.export_formats import FORMATS
from engram.text import count, one_line, printable


@command("engram export --format agents-md")
@click.option(
    "--format", type=click.Choice(FORMATS, case_sensitive=False), default="jsonl", show_default=True, help="For whom."
)
@click.option(
    "--visibility",
    type=click.Choice(VISIBILITIES[::-1], case_sensitive=False),
    default="team",
    show_default=True,
    help="The audience: team gets public memory too, and private gets everything.",
)
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="A file, a folder, or - for stdout.  [default: stdout for jsonl, else the host's file in the project]",
)
@click.option("--dry-run", is_flag=True, help="Say which files would change, and write nothing.")
@actor_option
def export(**options: Any) -> int:
    """Write memory out for other tools, or for the public."""
    result = connect_and_warn().export(**options)
    for message in result.warnings:
        warn(message)
    what = f"{count(len(result.ids), 'memory', 'memories')} for a {result.visibility} audience"
    if result.content is not None and not wants_json():
        # Bytes, because an export is UTF-8 whatever the terminal speaks.
        click.echo(printable(result.content) if sys.stdout.isatty() else result.content.encode(), nl=False)
        click.echo(f"Exported {what}. For a file, add --output PATH.", err=True)
        return 0
    if result.dry_run:
        ending = f"This would export {what}. Nothing was written."
    else:
        ending = f"Exported {what}. Export again when memory changes."
    return finish(result, *(f"{file.change:<10}{one_line(file.path)}" for file in result.files), ending)
