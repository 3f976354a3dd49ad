"""The command `engram report`."""

from __future__ import annotations

from pathlib import Path

import click

from engram.cli.output import actor_option, bold, command, connect, finish
from engram.text import count, one_line


@command("engram report --open")
@click.option("-o", "--output", metavar="FILE", help="Where to write it.  [default: in your cache folder]")
@click.option("--open", "in_browser", is_flag=True, help="Open it in your browser.")
@actor_option
def report(output: str | None, in_browser: bool, actor: str | None) -> int:
    """Write one HTML page to look through it all."""
    page = connect().report(output, actor=actor)
    address = Path(page.path).resolve().as_uri()
    if in_browser:
        click.launch(address)
    summary = (
        f"Wrote {one_line(page.path)}: {count(page.memories, 'memory', 'memories')}, {page.waiting:,} waiting, "
        f"{page.stale:,} stale, {count(page.conflicts, 'conflict')}."
    )
    lines = [summary]
    if page.private:
        lines.append("It holds private memory. For a page to share: engram report --actor team_member")
    return finish(page, *lines, f"To look at it, open {bold(address)}")
