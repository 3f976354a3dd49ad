"""Printing a memory that was found."""

from __future__ import annotations

from typing import Any

from engram.cli.output import (
    dim,
)
from engram.recall.explain import Hit
from engram.text import one_line


def fact_rows(facts: dict[str, Any]) -> list[str]:
    rows = []
    for name, value in facts.items():
        if isinstance(value, list):
            value = ", ".join(map(str, value))
        if value in (None, ""):
            value = "none"
        rows.append(f"{dim(one_line(name).ljust(17))} {one_line(str(value))}")
    return rows


def marks(hit: Hit) -> list[str]:
    signals = (("Stale", hit.staleness_signal), ("Contested", hit.conflict_signal))
    found = [f"{label}: {why}" for label, why in signals if why]
    if hit.autosaved:
        found.append("Autosaved: no person reviewed it")
    return found
