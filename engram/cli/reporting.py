"""report and demo."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from engram.api.reporting import Reporting
from engram.cli.output import actor_option, bold, command, connect, dim, finish, say, wants_json
from engram.text import count, one_line

if TYPE_CHECKING:
    from engram.oversight.demo.stage import Step


@command("engram report --open")
@click.option("-o", "--output", metavar="FILE", help="Where to write it.  [default: in your cache folder]")
@click.option("--open", "in_browser", is_flag=True, help="Open it in your browser.")
@actor_option
def report(output: str | None, in_browser: bool, actor: str | None) -> int:
    """Write one HTML page to look through it all."""
    page = connect(Reporting).report(output, actor=actor)
    address = Path(page.path).resolve().as_uri()
    if in_browser:
        click.launch(address)
    summary = (
        f"Wrote {one_line(page.path)}: {count(page.memories, 'memory', 'memories')}, {page.waiting:,} waiting, "
        f"{page.stale:,} stale, {count(page.conflicts, 'conflict')}."
    )
    caution = ["It holds private memory. For a page to share: engram report --actor team_member"] * page.private
    return finish(page, summary, *caution, f"To look at it, open {bold(address)}")


@command("engram demo flow")
@click.argument("name", required=False)
def demo(name: str | None) -> int:
    """Watch a scenario run in a scratch repository.

    With no NAME, list the scenarios. None of them touches your files, keys or settings.
    """
    if name is None:
        demos = Reporting.demos()
        lines = [f"{bold(name.ljust(20))}{about}" for name, about in demos.items()]
        listed = [{"name": name, "about": about} for name, about in demos.items()]
        return finish({"demos": listed}, *lines, "", "To run one: engram demo NAME")
    colour = sys.stdout.isatty() and not wants_json() and not os.environ.get("NO_COLOR")
    result = Reporting.demo(name, show=_show, colour=colour)
    if result.ok:
        ending = f"All {result.checks} checks passed. The scratch repository is gone. In one of your own: engram init"
    else:
        ending = "A check failed, so Engram does not work as it should here. Please report it, with this output."
    return finish(result, "", bold(ending), status=int(not result.ok))


def _show(step: Step) -> None:
    say(
        {
            "note": "\n\n" + click.style(f"# {step.text}", fg="cyan"),
            "command": f"\n{dim('$')} {bold(step.text)}",
            "output": step.text,
            "passed": f"{click.style('ok', fg='green', bold=True)}  {step.text}",
            "failed": f"{click.style('FAILED', fg='red', bold=True)}  {step.text}",
        }[step.kind]
    )
