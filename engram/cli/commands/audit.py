"""The command `engram audit`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from engram.cli.output import actor_option, bold, command, connect, dim, finish, wants_json
from engram.oversight.audit import EVENTS, Event
from engram.text import count, one_line

if TYPE_CHECKING:
    pass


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
@click.option("--id", metavar="ID", help="Only the memory, candidate or conflict whose id starts so.")
@click.option("--source", metavar="NAME", help="Only events of this source.")
@click.option("--by", metavar="NAME", help="Only what this actor proposed, or this approver signed.")
@click.option("--since", metavar="DATE", help="Only on or after this day (UTC).")
@click.option("--until", metavar="DATE", help="Only on or before this day (UTC).")
@click.option(
    "-n", "--limit", type=click.IntRange(min=0), help=f"The most events.  [default: {_EVENTS_SHOWN}; all with --json]"
)
@actor_option
def audit(limit: int | None, **options: Any) -> int:
    """Count and list what was proposed, promoted and rejected."""
    trail = connect().audit(limit=_EVENTS_SHOWN if limit is None and not wants_json() else limit, **options)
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
    return f"{heading}\n{' ' * 18}{dim(one_line(' · '.join(filter(None, facts))))}"
