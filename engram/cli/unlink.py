"""The command `engram unlink`."""

from __future__ import annotations

from functools import partial

from engram.cli.host_changes import dry_run_option, force_option, hosts_argument, run_change
from engram.cli.output import command, connect


@command("engram unlink cursor")
@hosts_argument
@force_option
@dry_run_option
def unlink(hosts: tuple[str, ...], force: bool, dry_run: bool) -> int:
    """Take out what `link` put in, for these hosts or for all."""
    done = "Unlinked: {files} changed. Memory is untouched; `engram link` links again."
    return run_change(partial(connect().unlink, hosts), force, dry_run, done, "Nothing to unlink.")
