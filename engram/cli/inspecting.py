"""status and completion."""

from __future__ import annotations

import click
from click.shell_completion import get_completion_class

from engram.api.inspecting import Inspecting
from engram.cli.output import command, connect, finish, warn
from engram.text import one_line


@command("engram status")
def status() -> int:
    """Show what is remembered, withheld and waiting."""
    state = connect(Inspecting).status()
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


@command('eval "$(engram completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> int:
    """Print the script that sets up tab completion."""
    completer = get_completion_class(shell)
    assert completer
    script = completer(click.get_current_context().find_root().command, {}, "engram", "_ENGRAM_COMPLETE").source()
    return finish({"shell": shell, "script": script}, script)
