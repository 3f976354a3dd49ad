"""repair, ci, install-hooks and sync."""

from __future__ import annotations

import os
import sys
from typing import Any

import click

from engram.api.collaborating import Collaborating
from engram.approval.consent import Consent
from engram.cli.checking import accept_root_option, describe_merge, problem_lines
from engram.cli.output import bold, command, connect, finish
from engram.cli.prompting import with_consent
from engram.plans.plan import Plan
from engram.text import count, one_line


@command("engram repair --base origin/main")
@click.option("--base", metavar="REV", help="Restore only what this commit has.  [default: all that was ever here]")
@with_consent
def repair(base: str | None, consent: Consent) -> Plan:
    """After `git revert`, restore its receipts and approve the reversal."""
    return connect(Collaborating).repair(base, **consent)


@click.group()
def ci() -> None:
    """Check memory in every pull request."""


@command("engram ci init --from git+https://example.com/engram.git@COMMIT", group=ci)
@click.option("--from", "source", metavar="SOURCE", help="The Engram to install, pinned by commit or by sha256.")
@click.option("--branch", metavar="NAME", help="Check pushes to this branch too.  [default: the default branch]")
@click.option("--overwrite", is_flag=True, help="Replace a workflow file that differs.")
def init(**options: Any) -> int:
    """Write a GitHub Actions workflow that runs `verify --base`."""
    made = connect(Collaborating).ci_init(**options)
    steps = [
        f"Commit it to {one_line(made.branch)}.",
        'In that branch\'s rules, require the check "Memory is approved".',
    ]
    if not made.source:
        steps.insert(0, "Set the repository variable ENGRAM_SOURCE to git+https://HOST/PATH@COMMIT, or use --from.")
    heading = f"Wrote {one_line(made.path)}." if made.written else f"{one_line(made.path)} is up to date."
    return finish(made, f"{bold(heading)} Next:", *(f"  {n}. {step}" for n, step in enumerate(steps, 1)))


@command('engram ci pre-push "$1"', group=ci)
@click.argument("remote")
def pre_push(remote: str) -> int:
    """Check the refs that git gives a pre-push hook on stdin."""
    checks = connect(Collaborating).ci_pre_push(remote, os.fsdecode(sys.stdin.buffer.read()))
    failed = {ref: check for ref, check in checks.items() if not check.ok}
    lines = [
        line
        for ref, check in failed.items()
        for line in (bold(f"Engram stopped the push of {one_line(ref)}."), *describe_merge(check))
    ]
    lines += ["To push it anyway: git push --no-verify"] * bool(failed)
    return finish({"ok": not failed, "refs": checks}, *lines, status=int(bool(failed)))


@command("engram install-hooks")
@click.option("--remove", is_flag=True, help="Take the check out again.")
def install_hooks(remove: bool) -> int:
    """Verify memory before each push, keeping your own hooks."""
    hook = connect(Collaborating).install_hooks(remove=remove)
    if remove:
        state = "Took the check out of" if hook.changed else "There is no check in"
        return finish(hook, f"{state} {one_line(hook.path)}. To add it: engram install-hooks")
    state = "Added the check to" if hook.changed else "The check is already in"
    kept = [f"Your own hook is kept, in {one_line(hook.kept)}, and runs after it."] if hook.kept else []
    return finish(hook, f"{state} {one_line(hook.path)}.", *kept, "From now on, `git push` verifies memory first.")


@command("engram sync --personal git@example.com:me/memory.git")
@click.argument("remote", required=False)
@click.option("--personal", is_flag=True, help="Only your personal store, private memory included.")
@accept_root_option
def sync(**options: Any) -> int:
    """Pull, verify and push a store that has its own repository."""
    results = connect(Collaborating).sync(**options)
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
