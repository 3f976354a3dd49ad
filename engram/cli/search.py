"""The commands `search` and `load`. Agents run them often, so they are apart from the other readers."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import click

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
    wants_json,
    warn,
)
from engram.recall.search import snippet
from engram.text import count, one_line, printable

if TYPE_CHECKING:
    from engram.recall.hits import Hit


# What the commands that read memory share.

at_option = click.option("--at", metavar="WHEN", help="Answer as of this commit or date.")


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


@command('engram search "how do we run migrations?"')
@click.argument("query", nargs=-1, required=True)
@click.option("-n", "--limit", type=click.IntRange(min=1), default=10, show_default=True, help="Maximum results.")
@type_option
@tag_option
@source_option
@click.option("--since", metavar="DATE", help="Only memory updated on or after this day.")
@click.option("--until", metavar="DATE", help="Only memory updated on or before this day.")
@click.option("--semantic", is_flag=True, help="Rank by meaning too. Needs the [semantic] extra.")
@click.option("--model", metavar="NAME_OR_FOLDER", envvar="ENGRAM_MODEL", help="The ONNX model for --semantic.")
@actor_option
@at_option
def search(query: tuple[str, ...], **options: Any) -> int:
    """Find verified memory by plain words."""
    found = connect().search(" ".join(query), **options)
    for message in found.warnings:
        warn(message)
    summary = f"{count(len(found.hits), 'match', 'matches')}."
    if found.withheld:
        summary += f" {found.withheld:,} withheld as unverified: see `engram verify`."
    advice = "For a whole memory: engram show ID" if found.hits else "Try other words, or `engram list`."
    return finish(found, *(() if wants_json() else map(_describe, found.hits)), dim(f"{summary} {advice}"))


def _describe(hit: Hit) -> str:
    # Anywhere but on a terminal, the highlights would be stripped again.
    pieces = snippet(hit.text, hit.matched) if sys.stdout.isatty() else [(hit.snippet, False)]
    text = "".join(click.style(printable(p), fg="yellow", bold=True) if lit else printable(p) for p, lit in pieces)
    lines = [
        f"{bold(one_line(hit.id))}  {dim(one_line(f'{hit.type} · {hit.source} · {hit.updated_at}'))}",
        " ".join(text.split()),
    ]
    lines += [click.style(one_line(f"{label}: {why}"), fg="red") for label, why in marks(hit).items()]
    return "\n  ".join(lines) + "\n"


@command('engram load "add a column to orders" --path db/orders.py')
@click.argument("task", nargs=-1)
@click.option("--budget-tokens", type=click.IntRange(min=1), default=2000, show_default=True, help="Maximum tokens.")
@click.option("--path", "paths", multiple=True, help="A file that the task touches. May be repeated.")
@click.option("--explain", is_flag=True, help="Show what each hook would give for this task, and why.")
@actor_option
@at_option
def load(task: tuple[str, ...], **options: Any) -> int:
    """Print what an agent should know now, within a budget."""
    text = " ".join(task)
    if options["explain"]:
        from engram.agents.chat_hooks import paths_named_in

        options |= {"moment": "chat", "paths": [*options["paths"], *paths_named_in(text, os.getcwd())]}
    loaded = connect().load(text, **options)
    for message in loaded.warnings:
        warn(message)
    if not loaded.text:
        left_out = f"{loaded.omitted:,} left out: raise --budget-tokens." if loaded.omitted else "See `engram list`."
        warn(f"Nothing to load. {left_out}", label="Note")
    return finish(loaded, *filter(None, [loaded.text]))
