"""The command `engram mcp`."""

from __future__ import annotations

import click

from engram.cli.output import bold, command, finish, named_store, warn


@command("engram mcp --identity agent --allow-propose")
@click.option("--identity", default="public_reader", show_default=True, metavar="ACTOR", help="Whom it acts as.")
@click.option("--allow-propose", is_flag=True, help="Offer memory_propose, which writes to the inbox.")
@click.option("--allow-promote", is_flag=True, help="Offer memory_promote to a reviewer. It signs with your key.")
@click.option("--share", is_flag=True, help="Put proposals in inbox/shared/, to be committed.")
@click.option("--list-tools", is_flag=True, help="Print the tools that it would offer, and stop.")
def mcp(identity: str, allow_propose: bool, allow_promote: bool, share: bool, list_tools: bool) -> int:
    """Serve memory to an agent over MCP, on stdin and stdout."""
    from engram.agents.mcp_tools import Launch, Toolbox

    toolbox = Toolbox(Launch(identity, allow_propose, allow_promote, share, store=named_store()))
    for message in toolbox.check():
        warn(message)
    if list_tools:
        tools = toolbox.offered().values()
        rows = (f"{bold(tool.name.ljust(20))} {tool.description.partition('. ')[0].rstrip('.')}" for tool in tools)
        return finish({"identity": identity, "tools": [tool.to_json() for tool in tools]}, *rows)
    from engram.agents.mcp_server import serve

    serve(toolbox)
    return 0
