"""The command `engram search`."""

from __future__ import annotations

import sys
from typing import Any

import click

from engram.cli.hits import at_option, marks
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
from engram.recall.explain import Hit
from engram.recall.snippets import snippet
from engram.text import count, one_line, printable


@command('engram search "how do we run migrations?"')
@click.argument("query", nargs=-1, required=True)
@click.option("-n", "--limit", type=click.IntRange(min=1), default=10, show_default=True, help="The most hits.")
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
