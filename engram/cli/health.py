"""The commands that examine a store, and export from it."""

from __future__ import annotations

import sys
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from engram.cli.output import actor_option, bold, command, connect, connect_and_warn, dim, finish, wants_json, warn
from engram.formats.policy import VISIBILITIES
from engram.health.audit import EVENTS
from engram.health.export import FORMATS
from engram.health.results import Event
from engram.text import count, one_line, printable

if TYPE_CHECKING:
    from engram.health.results import Check, Exposure, Identity, Scan


_ALIKE_SHOWN = 10


_STATUS_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@command("engram doctor")
def doctor() -> int:
    """Check the policy, signatures, index, git and your key."""
    diagnosis = connect().doctor()
    lines = []
    for store, of_store in groupby(diagnosis.checks, lambda check: check.store):
        lines.append(bold(f"{store.capitalize()} store"))
        for _, alike in groupby(of_store, lambda check: (check.name, check.status)):
            lines += _describe_checks(list(alike))
        lines.append("")
    warnings = count(len(diagnosis.warnings), "warning")
    if diagnosis.ok:
        ending = f"Healthy, with {warnings}." if diagnosis.warnings else "Healthy. Nothing needs you."
    else:
        ending = f"{count(len(diagnosis.problems), 'problem')} and {warnings}. Fix, then run `engram doctor` again."
    return finish(diagnosis, *lines, ending, status=int(not diagnosis.ok))


def _describe_checks(alike: list[Check]) -> list[str]:
    lines = []
    for check in alike[:_ALIKE_SHOWN]:
        status = click.style(check.status.ljust(8), fg=_STATUS_COLOURS[check.status])
        lines.append(f"  {status} {check.name:<11} {one_line(check.detail)}")
        if check.remedy:
            lines.append(dim(f"{'Remedy:':>18}     {one_line(check.remedy)}"))
    if len(alike) > _ALIKE_SHOWN:
        lines.append(f"{'':23}… and {len(alike) - _ALIKE_SHOWN:,} more, which --json lists.")
    return lines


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
@click.option("--id", metavar="ID", help="Only ids with this prefix. With a file or its hash: who signed those bytes.")
@click.option("--source", metavar="NAME", help="Only events of this source.")
@click.option("--by", metavar="NAME", help="Only what this actor proposed, or this approver signed.")
@click.option("--since", metavar="DATE", help="Only on or after this day (UTC).")
@click.option("--until", metavar="DATE", help="Only on or before this day (UTC).")
@click.option(
    "-n", "--limit", type=click.IntRange(min=0), help=f"Maximum events.  [default: {_EVENTS_SHOWN}; all with --json]"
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
    if trail.left_out:
        counts += f"\nLeft out by the policy: {one_line(', '.join(trail.left_out))}"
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


_SCAN_REMEDIES = {
    "secret": "revoke it first: whoever has a clone has the secret. Then `engram forget ID`",
    "email": "allow the address, or `engram forget ID` to remove the memory with its evidence",
    "home-path": "`engram forget ID`, then save the memory again with a relative path",
    "unscanned": "look at the file yourself; for a shallow clone, `git fetch --unshallow`",
}


@command("engram scan --allow '*@example.com'")
@click.option(
    "--history/--no-history",
    default=True,
    help="Every reachable commit too, with its message and its authors. [default: history]",
)
@click.option("--allow", multiple=True, metavar="ADDRESS", help="An address, or a glob, that may be public.")
@click.option("--strict", is_flag=True, help="Fail also for an approver or author who is not allowed.")
def scan(**options: Any) -> int:
    """Find secrets and personal data before going public.

    Addresses that may be public can be listed, one to a line, in the store's policies/scan-allow.txt.
    """
    result = connect().scan(**options)
    lines = [*map(_describe_exposure, result.findings), ""] if result.findings else []
    if result.identities:
        lines += [bold("Identities that would be public"), *map(_describe_identity, result.identities), ""]
    return finish(result, *lines, *_scan_ending(result), status=int(not result.ok))


def _describe_exposure(found: Exposure) -> str:
    place = found.path or "message"
    if found.line:
        place += f":{found.line}"
    commit = f" in commit {found.commit[:10]}" if found.commit else ""
    detail = found.email or (found.rule if found.rule != found.kind else "")
    kind = click.style(found.kind.ljust(10), fg="red" if found.kind == "secret" else "yellow")
    return f"{kind} {one_line(place)}{commit}  {one_line(detail)}".rstrip()


def _describe_identity(identity: Identity) -> str:
    who = f"{', '.join(identity.names)} <{identity.email}>" if identity.names else identity.email
    standing = "allowed" if identity.allowed else "not on the allow-list"
    return f"  {one_line(who)}  {dim(' · '.join([*identity.roles, standing]))}"


def _scan_ending(result: Scan) -> list[str]:
    read = count(result.files, "file") + ("" if result.commits is None else f" and {count(result.commits, 'commit')}")
    found = count(len(result.findings), "finding") if result.findings else "No secret, address or home path"
    lines = [f"{found} in {read}."]
    kinds = dict.fromkeys(finding.kind for finding in result.findings)
    lines += [dim(f"  {kind}: {_SCAN_REMEDIES[kind]}") for kind in kinds]
    if result.findings:
        lines.append(dim("  What was ever committed stays in history, until that is rewritten."))
    if "email" in kinds or not all(identity.allowed for identity in result.identities):
        lines.append(f"To allow an address: --allow ADDRESS, or a line in {one_line(result.allow_list)}")
    if result.team_memories:
        lines.append(
            f"A public repository would show {count(result.team_memories, 'team memory', 'team memories')} too. "
            "To publish only public memory: engram export --visibility public"
        )
    return lines


@command("engram export --format agents-md")
@click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    default="jsonl",
    show_default=True,
    help="The output format.",
)
@click.option(
    "--visibility",
    type=click.Choice(VISIBILITIES[::-1], case_sensitive=False),
    default="team",
    show_default=True,
    help="The audience: team gets public memory too, and private gets everything.",
)
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    help="A file, a folder, or - for stdout.  [default: stdout for jsonl, else the host's file in the project]",
)
@click.option("--dry-run", is_flag=True, help="Say which files would change, and write nothing.")
@actor_option
def export(**options: Any) -> int:
    """Write memory out for other tools, or for the public."""
    result = connect_and_warn().export(**options)
    for message in result.warnings:
        warn(message)
    what = f"{count(len(result.ids), 'memory', 'memories')} for a {result.visibility} audience"
    if result.content is not None and not wants_json():
        # Bytes, because an export is UTF-8 whatever the terminal speaks.
        click.echo(printable(result.content) if sys.stdout.isatty() else result.content.encode(), nl=False)
        click.echo(f"Exported {what}. For a file, add --output PATH.", err=True)
        return 0
    if result.dry_run:
        ending = f"This would export {what}. Nothing was written."
    else:
        ending = f"Exported {what}. Export again when memory changes."
    return finish(result, *(f"{file.change:<10}{one_line(file.path)}" for file in result.files), ending)


@command("engram rebuild-index")
def rebuild_index() -> int:
    """Rebuild the search index from the files."""
    built = connect().rebuild_index()
    advice = f"{built.withheld:,} withheld: see `engram verify`." if built.withheld else "Search is ready."
    return finish(built, f"Indexed {count(built.memories, 'memory', 'memories')}. {advice}")
