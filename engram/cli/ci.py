"""The command `engram ci`."""

from __future__ import annotations

import os
import sys
from typing import Any

import click

from engram.cli.output import bold, command, connect, finish
from engram.cli.teams import describe_merge
from engram.git.location import BRANCH
from engram.text import one_line


@click.group()
def ci() -> None:
    """Check memory in every pull request."""


@command("engram ci init --from git+https://example.com/engram.git@COMMIT", group=ci)
@click.option("--from", "source", metavar="SOURCE", help="The Engram to install, pinned by commit or by sha256.")
@click.option("--branch", metavar="NAME", help="Check pushes to this branch too.  [default: the default branch]")
@click.option("--overwrite", is_flag=True, help="Replace a workflow file that differs.")
def init(**options: Any) -> int:
    """Write a GitHub Actions workflow that runs `verify --base`."""
    made = connect().ci_init(**options)
    steps = [
        f"Commit it to {one_line(made.branch)}.",
        "If the repository is public, allow the event pull_request_target for this workflow, in Settings > Actions > "
        "Policies. GitHub blocks it there by default.",
        f'In the rules of that branch, and of {BRANCH} if you have one, require the check "Memory is approved".',
    ]
    if not made.source:
        steps.insert(0, "Set the repository variable ENGRAM_SOURCE to git+https://HOST/PATH@COMMIT, or use --from.")
    heading = f"Wrote {one_line(made.path)}." if made.written else f"{one_line(made.path)} is up to date."
    return finish(made, f"{bold(heading)} Next:", *(f"  {n}. {step}" for n, step in enumerate(steps, 1)))


@command('engram ci pre-push "$1"', group=ci)
@click.argument("remote")
def pre_push(remote: str) -> int:
    """Check the refs that git gives a pre-push hook on stdin."""
    checks = connect().ci_pre_push(remote, os.fsdecode(sys.stdin.buffer.read()))
    failed = {ref: check for ref, check in checks.items() if not check.ok}
    lines = []
    for ref, check in failed.items():
        lines += [bold(f"Engram stopped the push of {one_line(ref)}."), *describe_merge(check)]
    if failed:
        lines.append("To push it anyway: git push --no-verify")
    return finish({"ok": not failed, "refs": checks}, *lines, status=int(bool(failed)))
