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
    ending = "To mend, confirm or archive them: engram review" if hits else "Nothing is stale."
    return finish({"stale": hits}, *lines, ending)
