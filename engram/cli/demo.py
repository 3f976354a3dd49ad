"""The command `engram demo`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

import click

from engram.api import Engram
from engram.cli.output import bold, command, dim, finish, say, wants_json

if TYPE_CHECKING:
    from engram.health.stage import Step


@command("engram demo flow")
@click.argument("name", required=False)
def demo(name: str | None) -> int:
    """Watch a scenario run in a scratch repository.

    With no NAME, list the scenarios. None of them touches your files, keys or settings.
    """
    if name is None:
        demos = Engram.demos()
        lines = [f"{bold(name.ljust(20))}{about}" for name, about in demos.items()]
        listed = [{"name": name, "about": about} for name, about in demos.items()]
        return finish({"demos": listed}, *lines, "", "To run one: engram demo NAME")
    colour = sys.stdout.isatty() and not wants_json() and not os.environ.get("NO_COLOR")
    result = Engram.demo(name, show=_show, colour=colour)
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
