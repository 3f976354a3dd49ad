"""The command `engram load`."""

from __future__ import annotations

import os
from typing import Any

import click

from engram.cli.hits import at_option
from engram.cli.output import (
    actor_option,
    command,
    connect,
    finish,
    warn,
)


@command('engram load "add a column to orders" --path db/orders.py')
@click.argument("task", nargs=-1)
@click.option(
    "--budget-tokens", type=click.IntRange(min=1), default=2000, show_default=True, help="The most to give at once."
)
@click.option("--path", "paths", multiple=True, help="A file that the task touches. May be repeated.")
@click.option("--explain", is_flag=True, help="Show what each hook would give for this task, and why.")
@actor_option
@at_option
def load(task: tuple[str, ...], **options: Any) -> int:
    """Print what an agent should know now, within a budget."""
    text = " ".join(task)
    if options["explain"]:
        from engram.agents.prompts import paths_named_in

        options |= {"moment": "chat", "paths": [*options["paths"], *paths_named_in(text, os.getcwd())]}
    loaded = connect().load(text, **options)
    for message in loaded.warnings:
        warn(message)
    if not loaded.text:
        left_out = f"{loaded.omitted:,} left out: raise --budget-tokens." if loaded.omitted else "See `engram list`."
        warn(f"Nothing to load. {left_out}", label="Note")
    return finish(loaded, *filter(None, [loaded.text]))
