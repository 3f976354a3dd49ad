"""The command `engram sync`."""

from __future__ import annotations

import os
from typing import Any

import click

from engram.cli.findings import accept_root_option, problem_lines
from engram.cli.output import command, connect, finish
from engram.text import count, one_line


@command("engram sync --personal git@example.com:me/memory.git")
@click.argument("remote", required=False)
@click.option("--personal", is_flag=True, help="Only your personal store, private memory included.")
@accept_root_option
def sync(**options: Any) -> int:
    """Pull, verify and push a store that has its own repository."""
    results = connect().sync(**options)
    lines = []
    for result in results:
        place = one_line(f"{os.path.abspath(result.store)} with {result.remote}")
        if result.ok:
            moved = f"pulled {count(result.pulled, 'commit')}, pushed {result.pushed:,}"
            lines.append(f"Verified and synced {place}: {moved}. See `engram log`.")
        else:
            failure = f"Did not sync {place}: together they would not verify. Nothing was merged or pushed."
            lines += [*problem_lines(result.problems), failure, one_line(result.advice)]
    ok = all(result.ok for result in results)
    return finish({"ok": ok, "stores": results}, *lines, status=int(not ok))
