"""The command `engram show`."""

from __future__ import annotations

from engram.cli.hits import fact_rows
from engram.cli.output import (
    actor_option,
    bold,
    command,
    connect,
    dim,
    finish,
    id_argument,
)
from engram.text import one_line, printable


@command("engram show use-pnpm")
@id_argument()
@actor_option
def show(id: str, actor: str | None) -> int:
    """Print one memory."""
    shown = connect().show(id, actor=actor)
    facts = {"path": shown["path"], **shown["fields"], "context": shown["context"], "approver": shown["approver"]}
    facts |= {
        "stale": shown["staleness_signal"],
        "contested": shown["conflict_signal"],
        "autosaved": shown["autosaved"],
    }
    rows = fact_rows({name: value for name, value in facts.items() if value and name != "schema_version"})
    ending = dim(f"For its history: engram log {one_line(shown['id'])}")
    return finish(shown, bold(one_line(shown["title"])), "", printable(shown["text"]), "", *rows, "", ending)
