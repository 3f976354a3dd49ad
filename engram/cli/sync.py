"""The command `engram sync`."""

from __future__ import annotations

import os
from typing import Any

import click

from engram.approval.consent import has_terminal
from engram.cli.output import command, connect, finish
from engram.cli.teams import accept_root_option, problem_lines
from engram.text import count, one_line


@command("engram sync --personal git@example.com:me/memory.git")
@click.argument("remote", required=False)
@click.option("--personal", is_flag=True, help="Only your personal store, private memory included.")
@accept_root_option
@click.option("--merge", metavar="REV", help="Merge this although it does not verify, to mend or endorse it here.")
@click.option("--publish", is_flag=True, help="Make the first push of the memory branch without asking.")
def sync(**options: Any) -> int:
    """Pull, verify and push a store that has its own branch or repository."""
    results = connect().sync(confirm=_confirm if has_terminal() else None, **options)
    lines = []
    for result in results:
        place = one_line(f"{os.path.abspath(result.store)} with {result.remote}")
        # The advice covers every problem, and a problem's own remedy may hold only after the merge.
        lines += problem_lines(result.problems, with_remedies=False)
        if result.ok and result.advice and not result.pulled and not result.pushed:
            lines.append(f"Verified {place}.")
        elif result.ok:
            moved = f"pulled {count(result.pulled, 'commit')}, pushed {result.pushed:,}"
            lines.append(f"Verified and synced {place}: {moved}. See `engram log`.")
        elif options["merge"]:
            lines.append(f"Merged {one_line(options['merge'])}. The store does not verify yet.")
        elif not result.pulled and not result.pushed:
            lines.append(f"Did not sync {place}: together they would not verify. Nothing was merged or pushed.")
        if result.advice:
            lines.append(one_line(result.advice))
    ok = all(results)
    return finish({"ok": ok, "stores": results}, *lines, status=int(not ok))


def _confirm(question: str, default: bool) -> bool:
    return click.confirm(one_line(question), default, err=True)
