"""The commands that agent hosts run."""

from __future__ import annotations

from typing import Any

import click

from engram.agents import hooks
from engram.agents.hook_formats import DEADLINES, HOSTS, Call
from engram.cli.output import bold, command, finish, named_store, warn


class _NeverFailing(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            # To a host, the exit status of wrong usage means that the prompt is to be blocked.
            hooks.write(hooks.failure(f"{error.format_message()} See `engram hook --help`."))
            ctx.exit(0)


@command("engram hook prompt --host claude", cls=_NeverFailing)
@click.argument("event", metavar="EVENT", type=click.Choice(list(map(str, DEADLINES)), case_sensitive=False))
@click.option("--host", required=True, type=click.Choice(HOSTS, case_sensitive=False), help="The calling host.")
@click.option("--identity", default="agent", show_default=True, metavar="ACTOR", help="The actor to act as.")
@click.option("--budget-tokens", type=click.IntRange(min=1), default=2000, show_default=True, help="Maximum tokens.")
@click.option("--user", is_flag=True, hidden=True)
def hook(event: str, **options: Any) -> int:
    """Answer an agent host's hook. It always exits 0.

    EVENT is session-start, prompt, before-tool, after-tool, subagent-start, turn-end, compact or session-end. The
    host's JSON comes on stdin. With ENGRAM_HOOKS=off it does nothing.
    """
    hooks.serve(Call(event, store=named_store(), **options))
    return 0


@command("engram mcp --identity agent --allow-propose")
@click.option("--identity", default="public_reader", show_default=True, metavar="ACTOR", help="The actor to act as.")
@click.option("--allow-propose", is_flag=True, help="Offer memory_propose, which writes to the inbox.")
@click.option("--allow-promote", is_flag=True, help="Offer memory_promote to a reviewer. It signs with your key.")
@click.option("--share", is_flag=True, help="Put proposals in inbox/shared/, to be committed.")
@click.option("--brief", is_flag=True, help="Offer only the everyday tools, in few tokens, as `link` does.")
@click.option("--list-tools", is_flag=True, help="Print the tools that it would offer, and stop.")
@click.option("--folder", default=".", hidden=True)
def mcp(identity: str, brief: bool, list_tools: bool, **options: Any) -> int:
    """Serve memory to an agent over MCP, on stdin and stdout."""
    from engram.agents.mcp_tools import ServerOptions, Toolbox

    toolbox = Toolbox(ServerOptions(identity, store=named_store(), brief=brief, **options))
    for message in toolbox.check():
        warn(message)
    if list_tools:
        tools = toolbox.offered().values()
        rows = (f"{bold(tool.name.ljust(20))} {tool.description.partition('. ')[0].rstrip('.')}" for tool in tools)
        return finish({"identity": identity, "tools": [tool.to_json(brief) for tool in tools]}, *rows)
    from engram.agents.mcp_server import serve

    serve(toolbox)
    return 0
