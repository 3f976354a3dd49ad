"""Looking through memory."""

from __future__ import annotations

from typing import Any

import click

from engram.api.browsing import Browsing
from engram.cli.output import (
    actor_option,
    bold,
    command,
    connect,
    dim,
    finish,
    id_argument,
    source_option,
    tag_option,
    type_option,
    warn,
)
from engram.cli.recalling import marks
from engram.recall.changelog import Approval
from engram.text import count, one_line, printable

_EXPLAINED = (
    *("path", "source", "owner", "visibility", "confidence", "updated_at", "retrieval_reason", "writeback_target"),
    *("conflict_signal", "staleness_signal", "autosaved", "approver", "receipt", "evidence", "depends_on"),
)
_CHANGES_SHOWN = 20


@command("engram list --type rule")
@type_option
@tag_option
@source_option
@click.option("--archived", is_flag=True, help="Include superseded and archived memory.")
@actor_option
def list_(**options: Any) -> int:
    """List verified memory."""
    listing = connect(Browsing).list(**options)
    for message in listing.warnings:
        warn(message)
    lines = []
    for hit in listing.memories:
        states = [hit.lifecycle] * (hit.lifecycle != "active") + [mark.partition(":")[0].lower() for mark in marks(hit)]
        lines += [f"{bold(one_line(hit.id))}  {dim(' · '.join([hit.type, *states]))}", f"  {one_line(hit.text, 100)}"]
    advice = "For a whole one: engram show ID" if lines else "To add one: engram save TYPE TEXT"
    return finish(listing, *lines, dim(f"{count(len(listing.memories), 'memory', 'memories')}. {advice}"))


@command("engram show use-pnpm")
@id_argument()
@actor_option
def show(id: str, actor: str | None) -> int:
    """Print one memory."""
    shown = connect(Browsing).show(id, actor=actor)
    facts = {"path": shown["path"], **shown["fields"], "context": shown["context"], "approver": shown["approver"]}
    facts |= {
        "stale": shown["staleness_signal"],
        "contested": shown["conflict_signal"],
        "autosaved": shown["autosaved"],
    }
    rows = _rows({name: value for name, value in facts.items() if value and name != "schema_version"})
    ending = dim(f"For its history: engram log {one_line(shown['id'])}")
    return finish(shown, bold(one_line(shown["title"])), "", printable(shown["text"]), "", *rows, "", ending)


@command("engram explain use-pnpm")
@id_argument()
@actor_option
def explain(id: str, actor: str | None) -> int:
    """Say where a memory comes from, and any reason to doubt it."""
    hit = connect(Browsing).explain(id, actor=actor)
    rows = _rows({name: getattr(hit, name) for name in _EXPLAINED})
    return finish(hit, bold(one_line(hit.title)), *rows, dim(f"For its text: engram show {one_line(hit.id)}"))


@command("engram log use-pnpm")
@id_argument(required=False)
@click.option("-n", "--limit", type=click.IntRange(min=1), help="The most approvals to show.")
@actor_option
def log(id: str | None, limit: int | None, actor: str | None) -> int:
    """Show who approved what, when, how and on what evidence."""
    approvals = connect(Browsing).log(id, limit=limit, actor=actor)
    ending = dim(f"{count(len(approvals), 'approval')}. To take one back: engram revert RECEIPT")
    return finish({"approvals": approvals}, *map(_describe, approvals), ending)


@command("engram graph --format mermaid")
@click.option("--format", "form", type=click.Choice(["tree", "mermaid"]), default="tree", help="How to draw it.")
@actor_option
def graph(form: str, actor: str | None) -> int:
    """Draw dependencies and supersession."""
    drawn = connect(Browsing).graph(actor=actor)
    text = drawn.as_mermaid() if form == "mermaid" else printable(drawn.as_tree())
    return finish(
        {**drawn._asdict(), form: text}, text or "No memory is linked to another. Link with `| DEPENDS_ON: id`."
    )


@command("engram stale")
@actor_option
def stale(actor: str | None) -> int:
    """List memory that is overdue, or rests on something that changed."""
    hits = connect(Browsing).stale(actor=actor)
    lines = [f"{bold(one_line(hit.id))}  {one_line(hit.staleness_signal or '')}" for hit in hits]
    ending = "For each: engram confirm ID, engram edit ID or engram archive ID" if hits else "Nothing is stale."
    return finish({"stale": hits}, *lines, ending)


@command("engram rebuild-index")
def rebuild_index() -> int:
    """Build the search index again from the files."""
    built = connect(Browsing).rebuild_index()
    advice = f"{built.withheld:,} withheld: see `engram verify`." if built.withheld else "Search is ready."
    return finish(built, f"Indexed {count(built.memories, 'memory', 'memories')}. {advice}")


def _rows(facts: dict[str, Any]) -> list[str]:
    texts = {name: ", ".join(map(str, v)) if isinstance(v, list) else v for name, v in facts.items()}
    return [
        f"{dim(one_line(name).ljust(17))} {one_line(str('none' if v in (None, '') else v))}"
        for name, v in texts.items()
    ]


def _describe(approval: Approval) -> str:
    when = f"{approval.time[:16].replace('T', ' ')} UTC"
    how = f"via {approval.via}" + f", proposed by {approval.proposer}" * bool(approval.proposer)
    heading = [click.style(approval.receipt[:12], fg="yellow"), one_line(when), one_line(approval.approver)]
    lines = ["  ".join([*heading, dim(one_line(how))])]
    for change in approval.changes[:_CHANGES_SHOWN]:
        what = f"{change.action} {change.id}{'' if change.counts else ' (revoked)'}"
        lines.append(f"  {one_line(what)}  {dim(one_line(' '.join(change.evidence)))}")
    if len(approval.changes) > _CHANGES_SHOWN:
        lines.append(f"  … and {len(approval.changes) - _CHANGES_SHOWN:,} more")
    return "\n".join(lines if approval.changes else [*lines, f"  policy of the {approval.store} store"]) + "\n"
