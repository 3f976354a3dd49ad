"""The command `engram verify`."""

from __future__ import annotations

import click

from engram.cli.output import command, connect, finish
from engram.cli.teams import accept_root_option, describe_check, describe_merge
from engram.trust.problems import Verification


@command("engram verify --base origin/main --format markdown")
@click.option("--base", metavar="REV", help="Judge what merging into this commit would give.")
@click.option("--head", metavar="REV", help="What is merged.  [default: HEAD, and the working tree]")
@accept_root_option
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown", "github"], case_sensitive=False),
    default="text",
    help="markdown is a summary for the reviewer; github gives annotations.",
)
def verify(base: str | None, head: str | None, accept_roots: tuple[str, ...], style: str) -> int:
    """Check that every memory is what an approver signed."""
    result = connect().verify(base, head=head, accept_roots=accept_roots)
    if style == "text":
        lines = describe_check(result) if isinstance(result, Verification) else describe_merge(result)
    else:
        from engram.teams import reports

        lines = [reports.markdown(result) if style == "markdown" else reports.github(result)]
    return finish(result, *lines, status=int(not result.ok))
