"""The command `engram propose`."""

from __future__ import annotations

from typing import Any

import click

from engram.cli.output import command, connect, finish
from engram.text import one_line


@command('engram propose editor "Prefers tabs to spaces." --apply')
@click.argument("key", metavar="[KEY]")
@click.argument("content", metavar="CONTENT", required=False)
@click.option("--source", metavar="NAME", help="The source to propose to.  [default: profile-memory]")
@click.option("--owner", metavar="NAME", help="The source's owner, which must match the policy.")
@click.option(
    "--scope", type=click.Choice(["private", "team", "public"], case_sensitive=False), help="Who may read it."
)
@click.option("--confidence", help="high, medium, low, or a number from 0 to 1.")
@click.option("--class-name", metavar="CLASS", help="procedure, team_policy or stable_fact.")
@click.option("--quote", "quotes", metavar="WORDS", multiple=True, help="Words that support it. May be repeated.")
@click.option("--actor", metavar="NAME", help="Who proposes.  [default: assistant]")
@click.option("--update", metavar="ID", help="The memory that it adds to.")
@click.option("--supersedes", metavar="ID", help="The memory that it replaces.")
@click.option("--global", "everywhere", is_flag=True, help="For all your projects, not only this one.")
@click.option("--share", is_flag=True, help="Put it in inbox/shared/, to be committed.")
@click.option("--apply/--dry-run", help="Write the candidate to the inbox.  [default: dry-run]")
def propose(key: str, content: str | None, **options: Any) -> int:
    """Put a candidate in the inbox, as an actor (alias: ingest)."""
    if content is None:
        key, content = "", key
    result = connect().propose(key, content, **options)
    summary = "{candidate_id}: {class}, {visibility}, for {writeback_target}, proposed by {actor}".format(**result)
    following = f"It waits in the inbox. Next: engram promote {result['candidate_id']} --apply"
    ending = "This was a dry run. To queue it, add --apply." if result["dry_run"] else following
    if result["rejected_before"]:
        ending = "It stays out of the inbox. To have it after all, a person can run `engram save` with this text."
    nearest = [f"Near it: {nearby['id']}: {nearby['title']}" for nearby in result["nearest"]]
    return finish(result, *map(one_line, [summary, *result["warnings"], *nearest]), ending)
