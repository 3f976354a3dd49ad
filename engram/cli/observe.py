"""The command `engram observe`."""

from __future__ import annotations

import shlex

import click

from engram.cli.options import chosen_proposer, list_passed_over, passed_over_option, read_stdin, with_option
from engram.cli.output import bold, command, connect, finish, say
from engram.cli.prompting import run_plan
from engram.text import count, one_line


@command("engram observe --file session.md")
@click.option("--file", metavar="FILE", help="A note or a transcript. Without it, the note is read from stdin.")
@click.option("--scope", type=click.Choice(["workspace", "global"]), default="workspace", help="Whose inbox.")
@click.option("--propose", is_flag=True, help="Go straight on to the preview.")
@with_option
@passed_over_option
def observe(file: str | None, scope: str, propose: bool, proposer: str | None, passed_over: bool) -> int:
    """Keep a session note as evidence, and list what it might teach."""
    store, proposer = connect(), chosen_proposer(proposer)
    if file and file != "-":
        seen = store.observe(file, scope=scope, proposer=proposer)
    else:
        seen = store.observe(text=read_stdin(), scope=scope, proposer=proposer)
    result = seen.to_json()
    result["passed_over_lines"] = [line._asdict() for line in seen.passed_over_lines if passed_over or line.bears_on]
    if passed_over:
        list_passed_over(seen.passed_over_lines)
    lines = [
        f"Trace:   {one_line(seen.trace_path)}",
        f"Wrapper: {one_line(seen.wrapper_path)}",
        f"{count(seen.candidates, 'candidate')}; {count(seen.passed_over, 'line')} passed over.",
    ]
    if propose:
        say("\n".join([*lines[:2], ""]))
        return run_plan(lambda consent: store.save_session(file=seen.wrapper_path, **consent), extra=result)
    following = f"engram save-session --file {one_line(shlex.quote(seen.wrapper_path))}"
    notices = (click.style(one_line(notice), fg="yellow") for notice in seen.notices)
    return finish(result, *lines, *notices, "", "Edit its `## Candidates` if you like, then:", f"  {bold(following)}")
