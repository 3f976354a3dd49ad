"""Printing a memory that was found."""

from __future__ import annotations

from typing import Any

from engram.cli.output import (
    dim,
)
from engram.recall.explain import Hit
from engram.text import one_line


def fact_rows(facts: dict[str, Any]) -> list[str]:
    texts = {name: ", ".join(map(str, v)) if isinstance(v, list) else v for name, v in facts.items()}
    return [
        f"{dim(one_line(name).ljust(17))} {one_line(str('none' if v in (None, '') else v))}"
        for name, v in texts.items()
    ]


def marks(hit: Hit) -> list[str]:
    signals = (("Stale", hit.staleness_signal), ("Contested", hit.conflict_signal))
    return [f"{label}: {why}" for label, why in signals if why] + ["Autosaved: no person reviewed it"] * hit.autosaved
