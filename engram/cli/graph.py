"""The command `engram graph`."""

from __future__ import annotations

import click

from engram.cli.output import (
    actor_option,
    command,
    connect_and_warn,
    finish,
)
from engram.text import printable


@command("engram graph --format mermaid")
@click.option("--format", "form", type=click.Choice(["tree", "mermaid"]), default="tree", help="How to draw it.")
@actor_option
def graph(form: str, actor: str | None) -> int:
    """Draw dependencies and supersession."""
    drawn = connect_and_warn().graph(actor=actor)
    text = drawn.as_mermaid() if form == "mermaid" else printable(drawn.as_tree())
    return finish(
        {**drawn._asdict(), form: text}, text or "No memory is linked to another. Link with `| DEPENDS_ON: id`."
    )
