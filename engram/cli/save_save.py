"""The command `engram save`."""

from __future__ import annotations

from typing import Any

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.options import (
    destination_option,
    proposer_option,
    scope_option,
    share_option,
)
from engram.cli.output import command, connect
from engram.cli.prompting import with_consent
from engram.errors import Refused
from engram.formats.candidate import is_memory_type


@command('engram save "Use pnpm, never npm, to install packages."')
@click.argument("type", metavar="[TYPE]", required=False)
@click.argument("text", nargs=-1, metavar="TEXT")
@scope_option
@destination_option
@click.option("--source-file", "source_files", multiple=True, help="It goes stale when this project file changes.")
@click.option("--review-after", metavar="DATE", help="It goes stale after this day.")
@click.option("--valid-until", metavar="DATE", help="It is not served after this day.")
@proposer_option
@share_option
@with_consent
def save(
    type: str | None,
    text: tuple[str, ...],
    scope: str | None,
    source_files: tuple[str, ...],
    review_after: str | None,
    valid_until: str | None,
    consent: ConsentOptions,
    **options: Any,
) -> Plan:
    """Save one rule, skill or piece of knowledge.

    With the text as its one argument, its wording decides which it is.
    """
    if text and not is_memory_type(type or ""):
        raise Refused("The type is not one that Engram knows. Use rule, skill or knowledge, or put the text in quotes.")
    files = [path.replace("\\", "/") for path in source_files]
    given = {"source_files": files, "review_after": review_after, "valid_until": valid_until}
    fields = {name: value for name, value in given.items() if value}
    return connect().save(
        type or "", " ".join(text) if text else None, scope=scope or "", fields=fields, **options, **consent
    )
