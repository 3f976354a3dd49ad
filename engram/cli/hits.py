"""What the commands that read memory share."""

from __future__ import annotations

from typing import Any

import click

from engram.cli.output import dim
from engram.recall.explain import Hit
from engram.text import one_line

at_option = click.option("--at", metavar="REV", help="Answer as of this commit.")


def fact_rows(facts: dict[str, Any]) -> list[str]:
    rows = []
    for name, value in facts.items():
        if isinstance(value, list):
            value = ", ".join(map(str, value))
        if value in (None, ""):
            value = "none"
        rows.append(f"{dim(one_line(name).ljust(17))} {one_line(str(value))}")
    return rows


def marks(hit: Hit) -> dict[str, str]:
    """Returns each reason to doubt a memory, by its label."""
    found = {}
    if hit.staleness_signal:
        found["Stale"] = hit.staleness_signal
    if hit.conflict_signal:
        found["Contested"] = hit.conflict_signal
    if hit.autosaved:
        found["Autosaved"] = "no person reviewed it"
    return found
