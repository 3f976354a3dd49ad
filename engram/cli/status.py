"""The command `engram status`."""

from __future__ import annotations

import shlex

import click

from engram.approval import scratch
from engram.cli.output import command, connect, finish, wants_json, warn
from engram.errors import EngramError
from engram.text import count, one_line
from engram.trust.upstreams import is_local

_PROBLEMS_SHOWN = 10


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
        renewal = shlex.join(["engram", "upstream", "update", *named])
        lines.append(f"{'Upstream:':<11}{one_line(f'{copy.name}, {age}. To renew it: {renewal}')}")
        if copy.left_out:
            lines.append(f"{'':<11}It is served without {one_line(', '.join(copy.left_out))}.")
    for host in state.hosts:
        lines.append(f"{'Host:':<11}{host.title}: {host.summary}.")
        notes = [obstacle for obstacle in host.obstacles if obstacle.severity == "note"]
        lines += [f"{'':<11}{one_line(f'{note.detail} {note.remedy}')}" for note in notes]
    lines.append("")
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
