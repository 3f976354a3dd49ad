"""The command `engram classify`."""

from __future__ import annotations

import click

from engram.api import Engram
from engram.cli.output import bold, command, finish


@command('engram classify "Never deploy on Fridays."')
@click.argument("text", nargs=-1, required=True)
@click.option("--dry-run", is_flag=True, expose_value=False, help="It never writes anything.")
def classify(text: tuple[str, ...]) -> int:
    """Say whether a text is memory, and of what kind."""
    kind = Engram.classify(" ".join(text))
    route = f"Its route is {kind['writeback_target']}. To keep it: engram save {kind['type']} TEXT"
    return finish(
        kind,
        f"{bold(kind['class'])} (rule: {kind['rule']})",
        route if kind["is_memory"] else "It would be refused as memory.",
    )
