"""The command `engram log`."""

from __future__ import annotations

import click

from engram.cli.output import (
    actor_option,
    command,
    connect_and_warn,
    dim,
    finish,
    id_argument,
)
from engram.recall.history import Approval
from engram.text import count, one_line

_CHANGES_SHOWN = 20


@command("engram log use-pnpm")
@id_argument(required=False)
@click.option("-n", "--limit", type=click.IntRange(min=1), help="The most approvals to show.")
@actor_option
def log(id: str | None, limit: int | None, actor: str | None) -> int:
    """Show who approved what, when, how and on what evidence."""
    approvals = connect_and_warn().log(id, limit=limit, actor=actor)
    ending = dim(f"{count(len(approvals), 'approval')}. To take one back: engram revert RECEIPT")
    return finish({"approvals": approvals}, *map(_describe, approvals), ending)


def _describe(approval: Approval) -> str:
    when = f"{approval.time[:16].replace('T', ' ')} UTC"
    how = f"via {approval.via}"
    if approval.proposer:
        how += f", proposed by {approval.proposer}"
    if approval.endorsers:
        how += f", endorsed by {', '.join(sorted({signing.name for signing in approval.endorsers}))}"
    heading = [click.style(approval.receipt[:12], fg="yellow"), one_line(when), one_line(approval.approver)]
    lines = ["  ".join([*heading, dim(one_line(how))])]
    for change in approval.changes[:_CHANGES_SHOWN]:
        what = f"{change.action} {change.id}"
        if not change.counts:
            what += " (unendorsed)" if change.unendorsed else " (revoked)"
        lines.append(f"  {one_line(what)}  {dim(one_line(' '.join(change.evidence)))}")
    if len(approval.changes) > _CHANGES_SHOWN:
        lines.append(f"  … and {len(approval.changes) - _CHANGES_SHOWN:,} more")
    return "\n".join(lines if approval.changes else [*lines, f"  policy of the {approval.store} store"]) + "\n"
