"""The command `engram show`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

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
from engram.formats.trace import Basis
from engram.text import one_line, printable

if TYPE_CHECKING:
    from engram.health.evidence import Line


@command("engram show use-pnpm")
@id_argument()
@actor_option
def show(id: str, actor: str | None) -> int:
    """Print one memory with the lines that support it, or a trace of evidence."""
    shown = connect_and_warn().show(id, actor=actor)
    return finish(shown, *(_trace(shown) if "cited_by" in shown else _memory(shown)))


def _memory(shown: dict[str, Any]) -> list[str]:
    facts = {"path": shown["path"], **shown["fields"], "context": shown["context"], "approver": shown["approver"]}
    facts |= {
        "stale": shown["staleness_signal"],
        "contested": shown["conflict_signal"],
        "autosaved": shown["autosaved"],
    }
    rows = fact_rows({name: value for name, value in facts.items() if value and name != "schema_version"})
    lines = [bold(one_line(shown["title"])), "", printable(shown["text"]), "", *rows, ""]
    for support in shown.get("support", ()):
        # A person's own statement only repeats the text.
        if support.kind == Basis.STATEMENT:
            continue
        lines.append(dim(one_line(f"From {support.source} (engram show {support.trace}):")))
        lines += map(_quoted, support.lines)
        if not support.lines:
            lines.append("  No line of it says this.")
        lines.append("")
    if ":" not in shown["id"]:
        lines.append(dim(f"For its history: engram log {one_line(shown['id'])}"))
    return lines


def _trace(shown: dict[str, Any]) -> list[str]:
    rows = fact_rows({name: shown[name] for name in ("path", "source", "kind", "cited_by")})
    return [bold(shown["id"]), "", *map(_quoted, shown["lines"]), "", *rows]


def _quoted(line: Line) -> str:
    speaker = f"{line.speaker}, line {line.number}: " if line.speaker else ""
    return f"  > {speaker}{printable(line.text)}"
