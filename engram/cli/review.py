"""The command `engram review`."""

from __future__ import annotations

from typing import Any

import click

from engram.cli.browser import review_in_browser
from engram.cli.options import evidence_option
from engram.cli.output import command, connect
from engram.cli.prompting import consent_options, run_plan


@command("engram review")
@click.option("--web", is_flag=True, help="Review in your browser, where you can also look through memory.")
@click.option("--no-open", is_flag=True, help="With --web, only print the link.")
@evidence_option
@consent_options
def review(web: bool, no_open: bool, evidence: str, **given: Any) -> int:
    """Go through what waits: candidates, hand edits, and stale memory."""
    if no_open and not web:
        raise click.UsageError("--no-open goes with --web.")
    if not web:
        return run_plan(lambda consent: connect().review(evidence=evidence, **consent), **given)
    if any(value not in (None, False) for value in given.values()):
        raise click.UsageError("With --web the page asks, so leave out --force, --dry-run, --expect and --reply.")
    return review_in_browser(evidence, opens=not no_open)
