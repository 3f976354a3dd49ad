"""The command `engram audit`."""

from __future__ import annotations

from typing import Any

import click

from engram.cli.output import actor_option, bold, command, connect_and_warn, dim, finish, wants_json
from engram.health.audit import EVENTS, Event
from engram.text import count, one_line

_EVENTS_SHOWN = 50
_EVENT_COLOURS = {"promoted": "green", "rejected": "red", "conflict": "yellow"}


@command("engram audit --event rejected --since 2031-03-01")
@click.option(
    "--event",
    "events",
    multiple=True,
    metavar="EVENT",
    type=click.Choice(EVENTS, case_sensitive=False),
    help=f"Only this kind: {', '.join(EVENTS)}. May be repeated.",
)
@click.option("--id", metavar="ID", help="Only the id that starts so. With a file or its hash: who signed those bytes.")
@click.option("--source", metavar="NAME", help="Only events of this source.")
@click.option("--by", metavar="NAME", help="Only what this actor proposed, or this approver signed.")
@click.option("--since", metavar="DATE", help="Only on or after this day (UTC).")
@click.option("--until", metavar="DATE", help="Only on or before this day (UTC).")
@click.option(
    "-n", "--limit", type=click.IntRange(min=0), help=f"The most events.  [default: {_EVENTS_SHOWN}; all with --json]"
)
@actor_option
def audit(limit: int | None, **options: Any) -> int:
    """List who proposed and approved what, and who could."""
    trail = connect_and_warn().audit(limit=_EVENTS_SHOWN if limit is None and not wants_json() else limit, **options)
    counts = " · ".join(f"{bold(f'{number:,}')} {name}" for name, number in trail.counts.items())
    if len(trail.events) < trail.total:
        ending = f"The newest {len(trail.events):,} of {count(trail.total, 'event')}. For more, raise --limit."
    else:
        ending = f"{count(trail.total, 'event')}. For the evidence behind an approval: engram log ID"
    return finish(trail, counts, "", *map(_describe_event, trail.events), dim(ending))


def _describe_event(event: Event) -> str:
    facts = [
        event.source,
        event.actor and f"from {event.actor}",
        event.receipt and f"signed by {event.approver} via {event.via}, receipt {event.receipt[:12]}",
        event.reason,
    ]
    kind = click.style(event.event.ljust(10), fg=_EVENT_COLOURS.get(event.event))
    heading = f"{dim(one_line(event.time[:16].replace('T', ' ')))}  {kind}  {one_line(event.id or '')}".rstrip()
    lines = [dim(one_line(" · ".join(filter(None, facts))))]
    lines += [one_line(change.sentence()) for change in event.changes]
    lines += [one_line(f"{source} needs {people} people.") for source, people in event.approvals.items()]
    return f"\n{' ' * 18}".join([heading, *lines])
