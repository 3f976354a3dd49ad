"""The command `engram link`."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from engram.cli.host_changes import LINKED, dry_run_option, force_option, hosts_argument, run_change
from engram.cli.output import command, connect


@command("engram link claude codex")
@hosts_argument
@click.option("--identity", metavar="ACTOR", help="Whom its agents act as.  [default: as linked, else agent]")
@click.option("--local", is_flag=True, help="Link only yourself, and change no tracked file.")
@click.option("--share", is_flag=True, help="Put proposals where they get committed, for cloud agents.")
@force_option
@dry_run_option
def link(hosts: tuple[str, ...], force: bool, dry_run: bool, **options: Any) -> int:
    """Give agent hosts the MCP server, hooks and the /engram skill.

    The hosts are claude, codex, gemini, cursor, copilot (or vscode) and opencode. With none named, it takes those that
    it finds in the project or on PATH. Run it again to upgrade an older link.
    """
    return run_change(partial(connect().link, hosts, **options), force, dry_run, LINKED, "Already linked.")
