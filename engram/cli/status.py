"""The commands `engram status` and `engram stats`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from engram.approval import scratch
from engram.cli.output import actor_option, bold, command, connect, connect_and_warn, dim, finish, wants_json, warn
from engram.errors import EngramError
from engram.programs import command_line
from engram.recall.usage import KEPT_DAYS, USUAL_DAYS
from engram.text import count, one_line
from engram.trust.upstreams import is_local

if TYPE_CHECKING:
    from engram.recall.results import Usage

_PROBLEMS_SHOWN = 10
_RULES_SHOWN = 5


@command("engram status")
def status() -> int:
    """Show what is remembered, and whether anything needs you."""
    memory = connect()
    try:
        state = memory.status()
    except EngramError as error:
        if not wants_json():
            raise
        # A script gets the same problems as from `verify`, even where nothing can be counted.
        problems = memory.verify().problems
        warn(str(error), label="Error", colour="red")
        return finish({"ok": False, "error": str(error), "problems": problems}, status=error.exit_status)
    rows = {
        "Store": f"{state.store} ({state.store_id[:12]})",
        "Personal": state.personal_store,
        "Memory": ", ".join(f"{n:,} {kind}" for kind, n in {**state.memories, "archived": state.archived}.items()),
        "Withheld": f"{state.withheld:,}",
        "Waiting": f"{state.waiting:,}",
        "Conflicts": f"{state.conflicts:,}",
        "Autosave": "on" if state.autosave else "off",
    }
    lines = [f"{name + ':':<11}{one_line(value)}" for name, value in rows.items() if value]
    for copy in state.upstreams:
        age = (
            f"last changed {copy.updated}, {count(copy.days or 0, 'day')} ago" if copy.updated else "not committed yet"
        )
        # A local URL is taken only from the command line.
        named = [copy.name, copy.url] if is_local(copy.url) else [copy.name]
        renewal = command_line("engram", "upstream", "update", *named)
        lines.append(f"{'Upstream:':<11}{one_line(f'{copy.name}, {age}. To renew it: {renewal}')}")
        if copy.left_out:
            lines.append(f"{'':<11}It is served without {one_line(', '.join(copy.left_out))}.")
    for host in state.hosts:
        lines.append(f"{'Host:':<11}{host.title}: {host.summary}.")
        notes = [obstacle for obstacle in host.obstacles if obstacle.severity == "note"]
        lines += [f"{'':<11}{one_line(f'{note.detail} {note.remedy}')}" for note in notes]
    lines += ["", state.usage]
    if state.scratch:
        lines.append(scratch.DESCRIPTION)
    if state.signed_by_agent:
        lines.append(state.signed_by_agent)
    for problem in state.problems[:_PROBLEMS_SHOWN]:
        lines.append(f"{click.style('Problem:', fg='red', bold=True)} {one_line(problem.sentence())}")
    if len(state.problems) > _PROBLEMS_SHOWN:
        lines.append(f"… and {len(state.problems) - _PROBLEMS_SHOWN:,} more, which `engram verify` lists.")
    for todo in state.todo:
        lines.append(one_line(f"{todo.detail} {todo.remedy}"))
    if state.ok and not state.todo and not state.signed_by_agent:
        lines.append("Nothing needs you.")
    return finish(state, *lines)


@command("engram stats --days 7")
@click.option(
    "--days",
    type=click.IntRange(1, KEPT_DAYS),
    default=USUAL_DAYS,
    show_default=True,
    help="The number of days to count.",
)
@actor_option
def stats(days: int, actor: str | None) -> int:
    """Show what each memory did in chats on this machine.

    The JSON holds only ids and counts, and nothing of your personal store, so that a team can pool it.
    """
    result = connect_and_warn().stats(days, actor=actor)
    if not result.chats and not result.stopped:
        return finish(result, result.summary, "Hooks do the counting. To see whether they run: engram status")
    active = [usage for usage in result.memories if usage.active]
    used = [usage for usage in active if (usage.told or usage.stopped) and not usage.is_mostly_overridden]
    overridden = sorted((usage for usage in active if usage.is_mostly_overridden), key=lambda usage: -usage.overridden)
    unused = [usage for usage in active if usage.type == "rule" and not usage.told and not usage.stopped]
    used.sort(key=lambda usage: usage.type != "rule")
    lines = [result.summary]
    if used:
        lines += _section("Did most", used, f"For more on one: engram explain {used[0].id}")
    if overridden:
        step = f"If the agent was right, narrow the guard. If not, make it block: engram edit {overridden[0].id}"
        lines += _section("Mostly overridden", overridden, step)
    if unused:
        step = f"It may be new, or known from a guidance file. If it no longer holds: engram archive {unused[0].id}"
        lines += _section("Never used", unused, step)
    return finish(result, *lines)


def _section(title: str, memories: list[Usage], next_step: str) -> list[str]:
    shown = memories[:_RULES_SHOWN]
    width = max(len(one_line(usage.id)) for usage in shown)
    lines = ["", bold(title)]
    for usage in shown:
        counts = usage.summary if usage.told or usage.stopped else ""
        lines.append(f"  {one_line(usage.id):<{width}}  {counts}".rstrip())
    if len(memories) > len(shown):
        lines.append(f"  … and {len(memories) - len(shown):,} more, which --json lists.")
    return [*lines, dim(f"  {one_line(next_step)}")]
