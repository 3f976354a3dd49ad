"""The commands that look through memory and its history."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from engram.cli.output import (
    actor_option,
    bold,
    command,
    connect,
    connect_and_warn,
    dim,
    finish,
    id_argument,
    source_option,
    tag_option,
    type_option,
    warn,
)
from engram.cli.search import at_option, fact_rows, marks
from engram.formats.trace import Basis
from engram.health.results import ShownMemory, ShownTrace
from engram.recall.common_results import ConflictKind
from engram.recall.conflicts import way_to_settle
from engram.recall.usage import USUAL_DAYS
from engram.text import count, one_line, printable

if TYPE_CHECKING:
    from engram.health.results import Line
    from engram.recall.results import Approval


@command("engram list --type rule")
@type_option
@tag_option
@source_option
@click.option("--archived", is_flag=True, help="Include superseded and archived memory.")
@at_option
@actor_option
def list_(**options: Any) -> int:
    """List verified memory."""
    listing = connect().list(**options)
    for message in listing.warnings:
        warn(message)
    lines = []
    for hit in listing.memories:
        labels = [hit.type]
        if hit.lifecycle != "active":
            labels.append(hit.lifecycle)
        labels += [label.lower() for label in marks(hit)]
        lines += [f"{bold(one_line(hit.id))}  {dim(' · '.join(labels))}", f"  {one_line(hit.text, 100)}"]
    advice = "For a whole one: engram show ID" if lines else "To add one: engram save TEXT"
    return finish(listing, *lines, dim(f"{count(len(listing.memories), 'memory', 'memories')}. {advice}"))


@command("engram show use-pnpm")
@id_argument()
@actor_option
def show(id: str, actor: str | None) -> int:
    """Print one memory with the lines that support it, or a trace of evidence."""
    shown = connect_and_warn().show(id, actor=actor)
    return finish(shown, *(_trace(shown) if isinstance(shown, ShownTrace) else _memory(shown)))


def _memory(shown: ShownMemory) -> list[str]:
    facts = {"path": shown.path, **shown.fields, "context": shown.context, "approver": shown.approver}
    facts |= {
        "stale": shown.staleness_signal,
        "contested": shown.conflict_signal,
        "autosaved": shown.autosaved,
    }
    rows = fact_rows({name: value for name, value in facts.items() if value and name != "schema_version"})
    lines = [bold(one_line(shown.title)), "", printable(shown.text), "", *rows, ""]
    for support in shown.support or ():
        # A person's own statement only repeats the text.
        if support.kind == Basis.STATEMENT:
            continue
        lines.append(dim(one_line(f"From {support.source} (engram show {support.trace}):")))
        lines += map(_quoted, support.lines)
        if not support.lines:
            lines.append("  No line of it says this.")
        lines.append("")
    lines.append(dim(f"For its history: engram log {one_line(shown.id)}"))
    return lines


def _trace(shown: ShownTrace) -> list[str]:
    rows = fact_rows({name: getattr(shown, name) for name in ("path", "source", "kind", "cited_by")})
    return [bold(shown.id), "", *map(_quoted, shown.lines), "", *rows]


def _quoted(line: Line) -> str:
    speaker = f"{line.speaker}, line {line.number}: " if line.speaker else ""
    return f"  > {speaker}{printable(line.text)}"


_EXPLAINED = (
    *("path", "source", "owner", "visibility", "confidence", "updated_at", "retrieval_reason", "writeback_target"),
    *("conflict_signal", "staleness_signal", "autosaved", "approver", "endorsers", "receipt", "evidence"),
    "depends_on",
)


@command("engram explain use-pnpm")
@id_argument()
@actor_option
def explain(id: str, actor: str | None) -> int:
    """Say where a memory comes from, any reason to doubt it, and what its guard would have stopped."""
    hit = connect_and_warn().explain(id, actor=actor)
    rows = fact_rows({name: getattr(hit, name) for name in _EXPLAINED})
    if hit.usage:
        rows += ["", f"In {USUAL_DAYS} days on this machine: {hit.usage.summary}."]
    if hit.replay:
        rows += ["", *hit.replay.lines(), ""]
    return finish(hit, bold(one_line(hit.title)), *rows, dim(f"For its text: engram show {one_line(hit.id)}"))


_CHANGES_SHOWN = 20


@command("engram log use-pnpm")
@id_argument(required=False)
@click.option("-n", "--limit", type=click.IntRange(min=1), help="Maximum approvals.")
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


@command("engram graph --format mermaid")
@click.option("--format", "form", type=click.Choice(["tree", "mermaid"]), default="tree", help="The output format.")
@actor_option
def graph(form: str, actor: str | None) -> int:
    """Draw dependencies and supersession."""
    drawn = connect_and_warn().graph(actor=actor)
    text = drawn.as_mermaid() if form == "mermaid" else printable(drawn.as_tree())
    return finish({**vars(drawn), form: text}, text or "No memory is linked to another. Link with `| DEPENDS_ON: id`.")


@command("engram stale")
@actor_option
def stale(actor: str | None) -> int:
    """List memory that is overdue, or depends on something that changed."""
    hits = connect_and_warn().stale(actor=actor)
    lines = [f"{bold(one_line(hit.id))}  {one_line(hit.staleness_signal or '')}" for hit in hits]
    ending = "Nothing is stale."
    if hits:
        ending = "Repair what has moved with `engram review`. Or run `engram confirm ID` or `engram archive ID`."
    return finish({"stale": hits}, *lines, ending)


@command("engram conflicts")
@actor_option
def conflicts(actor: str | None) -> int:
    """List open conflicts, with both sides."""
    found = connect_and_warn().conflicts(actor=actor)
    lines = []
    for conflict in found:
        heading = bold(one_line(conflict.id))
        if conflict.key:
            heading += f"  key: {one_line(conflict.key)}"
        lines.append(heading)
        is_upstream = conflict.kind == ConflictKind.UPSTREAM
        labels = ("upstream", "memory") if is_upstream else ("memory", conflict.kind)
        for label, side in zip(labels, (conflict.existing, conflict.challenger), strict=True):
            lines.append(dim(f"  {label} {one_line(f'{side.id} ({side.source}, priority {side.priority})')}"))
            lines.append(f"    {one_line(side.text)}")
        if is_upstream:
            lines.append(f"  {one_line(way_to_settle(conflict))}")
    ending = 'To close one: engram resolve ID --reason "why"' if found else "There are no open conflicts."
    if not found or any(conflict.kind != ConflictKind.UPSTREAM for conflict in found):
        lines.append(ending)
    return finish({"conflicts": found}, *lines)


@command("engram report --open")
@click.option("-o", "--output", metavar="FILE", help="Where to write it.  [default: in your cache folder]")
@click.option("--open", "in_browser", is_flag=True, help="Open it in your browser.")
@actor_option
def report(output: str | None, in_browser: bool, actor: str | None) -> int:
    """Write an HTML page for browsing memory."""
    page = connect().report(output, actor=actor)
    for message in page.warnings:
        warn(message)
    address = Path(page.path).resolve().as_uri()
    if in_browser:
        click.launch(address)
    summary = (
        f"Wrote {one_line(page.path)}: {count(page.memories, 'memory', 'memories')}, {page.waiting:,} waiting, "
        f"{page.stale:,} stale, {count(page.conflicts, 'conflict')}."
    )
    lines = [summary]
    if page.private:
        lines.append("It holds private memory. For a page to share: engram report --actor team_member")
    return finish(page, *lines, f"To look at it, open {bold(address)}")
