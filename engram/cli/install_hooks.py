"""The command `engram install-hooks`."""

from __future__ import annotations

import click

from engram.cli.output import command, connect, finish
from engram.text import one_line


@command("engram install-hooks")
@click.option("--remove", is_flag=True, help="Take the check out again.")
def install_hooks(remove: bool) -> int:
    """Verify memory before each push, keeping your own hooks."""
    hook = connect().install_hooks(remove=remove)
    if remove:
        state = "Took the check out of" if hook.changed else "There is no check in"
        return finish(hook, f"{state} {one_line(hook.path)}. To add it: engram install-hooks")
    state = "Added the check to" if hook.changed else "The check is already in"
    kept = [f"Your own hook is kept, in {one_line(hook.kept)}, and runs after it."] if hook.kept else []
    return finish(hook, f"{state} {one_line(hook.path)}.", *kept, "From now on, `git push` verifies memory first.")
