"""Proposing, promoting and conflicts."""

from __future__ import annotations

from typing import Any

import click

from engram.api.browsing import Browsing
from engram.api.curating import Curating
from engram.api.governing import Governing
from engram.approval.consent import Consent
from engram.cli.output import actor_option, bold, command, connect, dim, finish, say
from engram.cli.prompting import with_consent
from engram.plans.plan import Plan
from engram.plans.preview import preview
from engram.text import one_line, printable


@command('engram classify "Never deploy on Fridays."')
@click.argument("text", nargs=-1, required=True)
@click.option("--dry-run", is_flag=True, expose_value=False, help="It never writes anything.")
def classify(text: tuple[str, ...]) -> int:
    """Say whether a text is memory, and of what kind."""
    kind = Governing.classify(" ".join(text))
    route = f"Its route is {kind['writeback_target']}. To keep it: engram save {kind['type']} TEXT"
    return finish(
        kind,
        f"{bold(kind['class'])} (rule: {kind['rule']})",
        route if kind["is_memory"] else "It would be refused as memory.",
    )


@command('engram propose editor "Prefers tabs to spaces." --apply')
@click.argument("key")
@click.argument("content")
@click.option("--source", metavar="NAME", help="The source to propose to.  [default: profile-memory]")
@click.option("--owner", metavar="NAME", help="The source's owner, which must match the policy.")
@click.option(
    "--scope", type=click.Choice(["private", "team", "public"], case_sensitive=False), help="Who may read it."
)
@click.option("--confidence", help="high, medium, low, or a number from 0 to 1.")
@click.option("--class-name", metavar="CLASS", help="procedure, team_policy or stable_fact.")
@click.option("--actor", metavar="NAME", help="Who proposes.  [default: assistant]")
@click.option("--update", metavar="ID", help="The memory that it adds to.")
@click.option("--supersedes", metavar="ID", help="The memory that it replaces.")
@click.option("--global", "everywhere", is_flag=True, help="For all your projects, not only this one.")
@click.option("--share", is_flag=True, help="Put it in inbox/shared/, to be committed.")
@click.option("--apply/--dry-run", help="Write the candidate to the inbox.  [default: dry-run]")
def propose(key: str, content: str, **options: Any) -> int:
    """Put a candidate in the inbox, as an actor (alias: ingest)."""
    result = connect(Governing).propose(key, content, **options)
    summary = "{candidate_id}: {class}, {visibility}, for {writeback_target}, proposed by {actor}".format(**result)
    following = f"It waits in the inbox. Next: engram promote {result['candidate_id']} --apply"
    ending = "This was a dry run. To queue it, add --apply." if result["dry_run"] else following
    return finish(result, *map(one_line, [summary, *result["warnings"]]), ending)


@command("engram promote cand-3fa9c1 --reviewer reviewer --apply")
@click.argument("candidate_id")
@click.option(
    "--reviewer", default="reviewer", show_default=True, help="An actor that promotes, and did not propose it."
)
@click.option("--expect", metavar="DIGEST", help="Refuse any plan but this one.")
@click.option("--apply/--dry-run", help="Sign it.  [default: dry-run]")
def promote(candidate_id: str, **options: Any) -> int:
    """Decide on one waiting candidate, as a reviewer."""
    result = connect(Governing).promote(candidate_id, **options)
    say(preview(result.plan) + "\n")
    if result.dry_run:
        ending = "This was a dry run. To carry it out, add --apply."
    else:
        ending = "Memory is unchanged. See `engram conflicts`." if result.conflict_id else result.plan.message
    status = result.plan.exit_status if result.plan.outcome == "paused" else 0
    return finish(result, f"Decision: {result.decision}. {printable(ending)}", status=status)


@command("engram withdraw cand-3fa9c1")
@click.argument("candidate_id")
@click.option("--actor", metavar="NAME", help="Only if this actor proposed it.")
def withdraw(candidate_id: str, actor: str | None) -> int:
    """Take a candidate back."""
    identifier = connect(Curating).withdraw(candidate_id, actor=actor)
    return finish({"withdrawn": identifier}, f"Withdrew {one_line(identifier)}. For the rest: engram review")


@command("engram conflicts")
@actor_option
def conflicts(actor: str | None) -> int:
    """List open conflicts, with both sides."""
    found = connect(Browsing).conflicts(actor=actor)
    lines = []
    for conflict in found:
        lines.append(bold(one_line(conflict.id)) + f"  key: {one_line(conflict.key)}" * bool(conflict.key))
        for label, side in (("memory", conflict.existing), (conflict.kind, conflict.challenger)):
            lines.append(dim(f"  {label} {one_line(f'{side.id} ({side.source}, priority {side.priority})')}"))
            lines.append(f"    {one_line(side.text)}")
    ending = 'To close one: engram resolve ID --reason "why"' if found else "There are no open conflicts."
    return finish({"conflicts": found}, *lines, ending)


@command('engram resolve conflict-3fa9c1 --reason "Governance is right"')
@click.argument("conflict_id")
@click.option("--reason", required=True, help="Why. It goes into the audit log.")
@click.option("--keep", metavar="ID", help="Where both sides are memory, the one that stays.")
@with_consent
def resolve(conflict_id: str, reason: str, keep: str | None, consent: Consent) -> Plan:
    """Close a conflict, with a reason."""
    return connect(Governing).resolve(conflict_id, reason, keep=keep, **consent)
