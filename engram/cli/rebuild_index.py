"""The command `engram rebuild-index`."""

from __future__ import annotations

from engram.cli.output import (
    command,
    connect,
    finish,
)
from engram.text import count


@command("engram rebuild-index")
def rebuild_index() -> int:
    """Build the search index again from the files."""
    built = connect().rebuild_index()
    advice = f"{built.withheld:,} withheld: see `engram verify`." if built.withheld else "Search is ready."
    return finish(built, f"Indexed {count(built.memories, 'memory', 'memories')}. {advice}")
