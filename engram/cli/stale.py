"""The command `engram stale`."""

from __future__ import annotations

from engram.cli.output import (
    actor_option,
    bold,
    command,
    connect_and_warn,
    finish,
)
from engram.text import one_line


@command("engram stale")
@actor_option
def stale(actor: str | None) -> int:
    """List memory that is overdue, or rests on something that changed."""
    hits = connect_and_warn().stale(actor=actor)
    lines = [f"{bold(one_line(hit.id))}  {one_line(hit.staleness_signal or '')}" for hit in hits]
    ending = "Nothing is stale."
    if hits:
        ending = "Repair what has moved with `engram review`. Or run `engram confirm ID` or `engram archive ID`."
    return finish({"stale": hits}, *lines, ending)
