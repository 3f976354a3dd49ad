"""The command `engram observe`."""

from __future__ import annotations

import shlex

import click

from engram.cli.options import (
    read_stdin,
)
from engram.cli.output import bold, command, connect, finish, say
from engram.cli.prompting import run_plan
from engram.text import count, one_line


@command("engram observe --file session.md")
@click.option("--file", metavar="FILE", help="A note or a transcript. Without it, the note is read from stdin.")
@click.option("--scope", type=click.Choice(["workspace", "global"]), default="workspace", help="Whose inbox.")
@click.option("--propose", is_flag=True, help="Go straight on to the preview.")
def observe(file: str | None, scope: str, propose: bool) -> int:
    """Keep a session note as evidence, and list what it might teach."""
    store = connect()
    seen = store.observe(file, scope=scope) if file and file != "-" else store.observe(text=read_stdin(), scope=scope)
    lines = [
        f"Trace:   {one_line(seen.trace_path)}",
        f"Wrapper: {one_line(seen.wrapper_path)}",
        f"{count(seen.candidates, 'candidate')}; {count(seen.passed_over, 'line')} passed over.",
    ]
    if propose:
        say("\n".join([*lines[:2], ""]))
        return run_plan(lambda consent: store.save_session(file=seen.wrapper_path, **consent), extra=seen._asdict())
    following = f"engram save-session --file {one_line(shlex.quote(seen.wrapper_path))}"
    notices = (click.style(one_line(notice), fg="yellow") for notice in seen.notices)
    return finish(seen, *lines, *notices, "", "Edit its `## Candidates` if you like, then:", f"  {bold(following)}")
