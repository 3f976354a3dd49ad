"""The command `engram upstream`."""

from __future__ import annotations

import click

from engram.admin.update import CopyState, UpdatedCopy
from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import bold, command, connect, finish, warn
from engram.cli.prompting import with_consent
from engram.text import one_line

_HEADINGS = {
    CopyState.CURRENT: "{} is up to date.",
    CopyState.UPDATED: "Updated {}.",
    CopyState.DIFFERS: "The copy of {} is not what its URL serves.",
    CopyState.FAILED: "{} is left as it was.",
}


@click.group()
def upstream() -> None:
    """Serve another store's memory here, from a verified copy."""


@command("engram upstream add company git@example.com:team/memory.git", group=upstream)
@click.argument("name")
@click.argument("url")
@click.option("--root", metavar="ID", help="The id that the store must have.")
@with_consent
def add(name: str, url: str, root: str | None, consent: ConsentOptions) -> Plan:
    """Fetch the store of a git repository, for an admin to sign into the policy."""
    return connect().upstream_add(name, url, root=root, **consent)


@command("engram upstream update", group=upstream)
@click.argument("name", required=False)
@click.argument("url", required=False)
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 unless each copy is what its URL serves.")
def update(name: str | None, url: str | None, check: bool) -> int:
    """Renew one copy or all, and say what changed. It needs no key.

    URL takes the place of the policy's for this run. A local one is only ever taken from here.
    """
    result = connect().upstream_update(name, url, check=check)
    lines = []
    for copy in result.upstreams:
        lines += _describe(copy)
        if copy.problem:
            warn(copy.problem, label="Error", colour="red")
    if not result.upstreams:
        lines.append("The policy has no upstream. To add one: engram upstream add NAME URL")
    if result.next_step:
        lines += ["", f"To share it: {one_line(result.next_step)}"]
    elif any(copy.state == CopyState.DIFFERS and not copy.problem for copy in result.upstreams):
        lines += ["", "To take what is served, run this again without --check."]
    return finish(result, *lines, status=0 if result.ok else 1)


@command("engram upstream remove company", group=upstream)
@click.argument("name")
@with_consent
def remove(name: str, consent: ConsentOptions) -> Plan:
    """Stop serving an upstream, and delete its copy. An admin signs it."""
    return connect().upstream_remove(name, **consent)


def _describe(copy: UpdatedCopy) -> list[str]:
    lines = [bold(_HEADINGS[copy.state].format(copy.name))]
    for change in copy.changes:
        lines.append(f"  {change.kind} {one_line(change.subject)}")
        for detail in filter(None, (change.text, *change.guard)):
            lines.append(f"    {one_line(detail)}")
    if copy.state in (CopyState.UPDATED, CopyState.DIFFERS) and not copy.changes:
        lines.append("  Its files differ, but not its memory or its keys.")
    return lines
