"""The command `engram completion`."""

from __future__ import annotations

import click
from click.shell_completion import get_completion_class

from engram.cli.output import command, finish


@command('eval "$(engram completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> int:
    """Print the script that sets up tab completion."""
    completer = get_completion_class(shell)
    assert completer
    script = completer(click.get_current_context().find_root().command, {}, "engram", "_ENGRAM_COMPLETE").source()
    return finish({"shell": shell, "script": script}, script)
