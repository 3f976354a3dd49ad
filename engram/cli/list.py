"""The command `engram list`."""

from __future__ import annotations

from typing import Any

import click

from engram.cli.hits import marks
from engram.cli.output import (
    actor_option,
    bold,
    command,
    connect,
    dim,
    finish,
    source_option,
    tag_option,
    type_option,
    warn,
)
from engram.text import count, one_line


@command("engram list --type rule")
@type_option
@tag_option
@source_option
@click.option("--archived", is_flag=True, help="Include superseded and archived memory.")
@actor_option
def list_(**options: Any) -> int:
    """List verified memory."""
    listing = connect().list(**options)
    for message in listing.warnings:
        warn(message)
    lines = []
    for hit in listing.memories:
        labels = [hit.type]
        if hit.lifecycle != "active":
            labels.append(hit.lifecycle)
        labels += [label.lower() for label in marks(hit)]
        lines += [f"{bold(one_line(hit.id))}  {dim(' · '.join(labels))}", f"  {one_line(hit.text, 100)}"]
    advice = "For a whole one: engram show ID" if lines else "To add one: engram save TEXT"
    return finish(listing, *lines, dim(f"{count(len(listing.memories), 'memory', 'memories')}. {advice}"))
