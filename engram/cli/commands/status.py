"""The command `engram status`."""

from __future__ import annotations

from engram.cli.output import command, connect, finish, warn
from engram.text import one_line


@command("engram status")
def status() -> int:
    """Show what is remembered, withheld and waiting."""
    state = connect().status()
    for message in state.warnings:
        warn(message)
    rows = {
        "Store": f"{state.store} ({state.store_id[:12]})",
        "Personal": state.personal_store,
        "Memory": ", ".join(f"{n:,} {kind}" for kind, n in {**state.memories, "archived": state.archived}.items()),
        "Withheld": f"{state.withheld:,}",
        "Waiting": f"{state.waiting:,}",
        "Conflicts": f"{state.conflicts:,}",
        "Autosave": "on" if state.autosave else "off",
    }
    following = "review" if state.waiting or state.withheld else "conflicts" if state.conflicts else None
    ending = f"Next: engram {following}" if following else "Nothing needs you."
    return finish(state, *(f"{name + ':':<11}{one_line(value)}" for name, value in rows.items() if value), ending)
