"""link, unlink and mcp."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import click

from engram.cli.output import bold, command, connect, dim, finish, named_store, say, warn
from engram.text import count, one_line

if TYPE_CHECKING:
    from engram.api.linking import Linked
    from engram.hosts.link import Change

_hosts_argument = click.argument("hosts", metavar="[HOST]...", nargs=-1)
_force_option = click.option("-f", "--force", "-y", "--yes", "force", is_flag=True, help="Do not ask in a terminal.")
_dry_run_option = click.option("--dry-run", is_flag=True, help="Show the changes, and write nothing.")


@command("engram link claude codex")
@_hosts_argument
@click.option("--identity", default="agent", show_default=True, metavar="ACTOR", help="Whom its agents act as.")
@_force_option
@_dry_run_option
def link(hosts: tuple[str, ...], identity: str, force: bool, dry_run: bool) -> int:
    """Give agent hosts the MCP server, hooks and the /engram skill.

    The hosts are claude, codex, gemini, cursor, vscode and opencode. With none named, it takes those that it finds in
    the project or on PATH.
    """
    from engram.api.linking import Linking

    done = "Linked {hosts}: {files} changed. Commit them to link your team too; `engram unlink` undoes it."
    return _run(partial(connect(Linking).link, hosts, identity=identity), force, dry_run, done, "Already linked.")


@command("engram unlink cursor")
@_hosts_argument
@_force_option
@_dry_run_option
def unlink(hosts: tuple[str, ...], force: bool, dry_run: bool) -> int:
    """Take out what `link` put in, for these hosts or for all."""
    from engram.api.linking import Linking

    done = "Unlinked: {files} changed. Memory is untouched; `engram link` links again."
    return _run(partial(connect(Linking).unlink, hosts), force, dry_run, done, "Nothing to unlink.")


@command("engram mcp --identity agent --allow-propose")
@click.option("--identity", default="public_reader", show_default=True, metavar="ACTOR", help="Whom it acts as.")
@click.option("--allow-propose", is_flag=True, help="Offer memory_propose, which writes to the inbox.")
@click.option("--allow-promote", is_flag=True, help="Offer memory_promote to a reviewer. It signs with your key.")
@click.option("--share", is_flag=True, help="Put proposals in inbox/shared/, to be committed.")
@click.option("--list-tools", is_flag=True, help="Print the tools that it would offer, and stop.")
def mcp(identity: str, allow_propose: bool, allow_promote: bool, share: bool, list_tools: bool) -> int:
    """Serve memory to an agent over MCP, on stdin and stdout."""
    from engram.agents.tools import Launch, Toolbox

    toolbox = Toolbox(Launch(identity, allow_propose, allow_promote, share, store=named_store()))
    for message in toolbox.check():
        warn(message)
    if list_tools:
        tools = toolbox.offered().values()
        rows = (f"{bold(tool.name.ljust(20))} {tool.description.partition('. ')[0].rstrip('.')}" for tool in tools)
        return finish({"identity": identity, "tools": [tool.to_json() for tool in tools]}, *rows)
    from engram.agents.server import serve

    serve(toolbox)
    return 0


def _run(change: Callable[..., Linked], force: bool, dry_run: bool, done: str, unchanged: str) -> int:
    from engram.cli.prompting import has_terminal, read_line

    def confirm(changes: list[Change]) -> bool:
        _show(changes)
        if force or not has_terminal():
            return True
        answer = read_line(f"Change {count(len(changes), 'file')}? [Y/n] ")
        return answer is not None and answer.strip().lower() in ("", "y", "yes", "a")

    result = change(dry_run=dry_run, confirm=confirm)
    notes = [one_line(note) for note in result.notes]
    if not result.changes:
        return finish(result, f"{unchanged} Nothing was changed.", *notes)
    if result.written:
        summary = done.format(hosts=", ".join(result.hosts), files=count(len(result.changes), "file"))
        return finish(result, bold(summary), *notes)
    if dry_run:
        _show(result.changes)
        return finish(result, "Nothing was written. To make these changes, run it again without --dry-run.")
    return finish(result, "Cancelled. Nothing was written.")


def _show(changes: list[Change]) -> None:
    first_with: dict[tuple[bytes | None, bytes | None], str] = {}
    for change in changes:
        twin = first_with.setdefault((change.before, change.after), change.path)
        say(bold(f"{change.action.capitalize()} {one_line(change.path)}"))
        lines = change.diff().split("\n")[2:] if twin == change.path else [dim(f"as {one_line(twin)}"), ""]
        say("\n".join(click.style(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1])) for line in lines))
