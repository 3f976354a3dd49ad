"""The command `engram hook`."""

from __future__ import annotations

from typing import Any

import click

from engram.agents import hook_process, hooks
from engram.agents.hook_formats import HOSTS
from engram.cli.output import command, named_store


class _NeverFailing(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            # To a host, the exit status of wrong usage means that the prompt is to be blocked.
            hook_process.write(hooks.failure(f"{error.format_message()} See `engram hook --help`."))
            ctx.exit(0)


@command("engram hook prompt --host claude", cls=_NeverFailing)
@click.argument("event", metavar="EVENT", type=click.Choice(list(map(str, hooks.DEADLINES)), case_sensitive=False))
@click.option("--host", required=True, type=click.Choice(HOSTS, case_sensitive=False), help="Who calls it.")
@click.option("--identity", default="agent", show_default=True, metavar="ACTOR", help="Whom it acts as.")
@click.option("--budget-tokens", type=click.IntRange(min=1), default=2000, show_default=True, help="The most to print.")
def hook(event: str, **options: Any) -> int:
    """Answer an agent host's hook. It always exits 0.

    EVENT is session-start, prompt, before-tool, after-tool, subagent-start, turn-end, compact or session-end. The
    host's JSON comes on stdin. With ENGRAM_HOOKS=off it does nothing.
    """
    hook_process.serve(hooks.Call(event, store=named_store(), **options))
    return 0
