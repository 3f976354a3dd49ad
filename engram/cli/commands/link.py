"""The command `engram link`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import click

from engram.cli.host_changes import dry_run_option, force_option, hosts_argument, run_change
from engram.cli.output import command, connect

if TYPE_CHECKING:
    pass


@command("engram link claude codex")
@hosts_argument
@click.option("--identity", default="agent", show_default=True, metavar="ACTOR", help="Whom its agents act as.")
@force_option
@dry_run_option
def link(hosts: tuple[str, ...], identity: str, force: bool, dry_run: bool) -> int:
    """Give agent hosts the MCP server, hooks and the /engram skill.

    The hosts are claude, codex, gemini, cursor, vscode and opencode. With none named, it takes those that it finds in
    the project or on PATH.
    """

    done = "Linked {hosts}: {files} changed. Commit them to link your team too; `engram unlink` undoes it."
    return run_change(partial(connect().link, hosts, identity=identity), force, dry_run, done, "Already linked.")
