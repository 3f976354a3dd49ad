"""The command `engram explain`."""

from __future__ import annotations

from engram.cli.hits import fact_rows
from engram.cli.output import (
    actor_option,
    bold,
    command,
    connect_and_warn,
    dim,
    finish,
    id_argument,
)
from engram.text import one_line

_EXPLAINED = (
    *("path", "source", "owner", "visibility", "confidence", "updated_at", "retrieval_reason", "writeback_target"),
    *("conflict_signal", "staleness_signal", "autosaved", "approver", "receipt", "evidence", "depends_on"),
)


@command("engram explain use-pnpm")
@id_argument()
@actor_option
def explain(id: str, actor: str | None) -> int:
    """Say where a memory comes from, and any reason to doubt it."""
    hit = connect_and_warn().explain(id, actor=actor)
    rows = fact_rows({name: getattr(hit, name) for name in _EXPLAINED})
    return finish(hit, bold(one_line(hit.title)), *rows, dim(f"For its text: engram show {one_line(hit.id)}"))
