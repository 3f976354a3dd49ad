"""The commands that check a store, and share it with a team."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from engram.approval.consent import ConsentOptions
from engram.cli.output import bold, command, connect, finish
from engram.cli.prompting import with_consent
from engram.git.location import BRANCH
from engram.programs import has_terminal
from engram.text import count, one_line
from engram.trust.problems import Problem, Verification

if TYPE_CHECKING:
    from engram.approval.results import Plan
    from engram.teams.results import MergeCheck


# Printing what a check found.

_STATUS_WIDTH = 10

accept_root_option = click.option(
    "--accept-root", "accept_roots", metavar="HASH", multiple=True, help="Trust this new root or store."
)


def describe_merge(check: MergeCheck) -> list[str]:
    from engram.teams.reports import other_evidence, tally, who_signed

    lines = [f"Merging {check.head[:10]} into {check.base[:10]}: {tally(check)}."]
    for evidence in other_evidence(check):
        lines.append(one_line(f"It publishes {evidence.path}, from {evidence.source}."))
    for waiting in check.unendorsed:
        lines.append(one_line(f"{waiting.id}: {who_signed(waiting)}."))
    if not check.repairs:
        return [*lines, *describe_check(check)]
    # The commands come last and alone, where they are easy to copy.
    fixed = [problem for problem in check.problems if any(repair in problem.remedy for repair in check.repairs)]
    return [
        *lines,
        *problem_lines([problem for problem in check.problems if problem not in fixed], check.warnings),
        *problem_lines(fixed, with_remedies=False),
        "",
        f"{count(len(check.problems), 'problem')}. Approved files were deleted, as by a plain `git revert`.",
        "To bring them back and approve the reversal, run:",
        *(f"  {bold(one_line(repair))}" for repair in check.repairs),
    ]


def describe_check(result: Verification | MergeCheck) -> list[str]:
    lines = problem_lines(result.problems, result.warnings)
    good = f"{count(result.memories, 'memory', 'memories')} and {count(result.receipts, 'receipt')} verified"
    if not result.ok:
        return [*lines, "", f"{count(len(result.problems), 'problem')}; {good}."]
    if result.warnings:
        good += f", with {count(len(result.warnings), 'warning')}"
    return [*lines, f"{click.style('ok', fg='green', bold=True)}: {good}."]


def problem_lines(
    problems: Sequence[Problem], warnings: Sequence[Problem] = (), with_remedies: bool = True
) -> list[str]:
    """Lists the findings. Those that share a remedy stand together, with that remedy once beneath them."""
    lines = []
    # Colour alone would not tell a warning from a problem in a log.
    for colour, mark, found in (("red", "", problems), ("yellow", " (a warning)" if problems else "", warnings)):
        by_remedy: dict[str, list[Problem]] = {}
        for problem in found:
            by_remedy.setdefault(problem.remedy, []).append(problem)
        for remedy, group in by_remedy.items():
            for problem in group:
                detail = problem.detail.removesuffix(remedy).rstrip() if with_remedies else problem.detail
                status = click.style(problem.status.ljust(_STATUS_WIDTH), fg=colour)
                lines.append(f"{status} {one_line(f'{problem.path}: {detail}')}{mark}")
            if remedy and with_remedies:
                lines.append(f"{'':{_STATUS_WIDTH}} {bold(one_line(remedy))}")
    return lines


@command("engram verify --base origin/main --format markdown")
@click.option("--base", metavar="REV", help="Check the result of merging into this commit.")
@click.option("--head", metavar="REV", help="The commit to merge.  [default: HEAD, and the working tree]")
@accept_root_option
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown", "github"], case_sensitive=False),
    default="text",
    help="markdown is a summary for the reviewer; github gives annotations.",
)
def verify(base: str | None, head: str | None, accept_roots: tuple[str, ...], style: str) -> int:
    """Check that every memory is what an approver signed."""
    result = connect().verify(base, head=head, accept_roots=accept_roots)
    if style == "text":
        lines = describe_check(result) if isinstance(result, Verification) else describe_merge(result)
    else:
        from engram.teams import reports

        lines = [reports.markdown(result) if style == "markdown" else reports.github(result)]
    return finish(result, *lines, status=int(not result.ok))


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


@command("engram install-hooks")
@click.option("--remove", is_flag=True, help="Remove the check.")
def install_hooks(remove: bool) -> int:
    """Verify memory before each push, keeping your own hooks."""
    hook = connect().install_hooks(remove=remove)
    if remove and hook.shared:
        stays = f"Its block stays in {one_line(hook.path)}, for other repositories that use it."
        return finish(hook, f"The check is off in this repository. {stays}")
    if remove:
        state = "Took the check out of" if hook.changed else "There is no check in"
        return finish(hook, f"{state} {one_line(hook.path)}. To add it: engram install-hooks")
    state = "Added the check to" if hook.changed else "The check is already in"
    notes = [f"Your own hook is kept, in {one_line(hook.kept)}, and runs after it."] if hook.kept else []
    if hook.shared:
        notes.append(
            "All repositories that share this core.hooksPath run that file. "
            "It checks only those where you ran `engram install-hooks`."
        )
    return finish(hook, f"{state} {one_line(hook.path)}.", *notes, "From now on, `git push` verifies memory first.")


@command("engram repair --base origin/main")
@click.option("--base", metavar="REV", help="Restore only what this commit has.  [default: all that was ever here]")
@with_consent
def repair(base: str | None, consent: ConsentOptions) -> Plan:
    """After `git revert`, restore its receipts and approve the reversal."""
    return connect().repair(base, **consent)


@command("engram sync --personal git@example.com:me/memory.git")
@click.argument("remote", required=False)
@click.option("--personal", is_flag=True, help="Only your personal store, private memory included.")
@accept_root_option
@click.option("--merge", metavar="REV", help="Merge this although it does not verify, to fix or endorse it here.")
@click.option("--publish", is_flag=True, help="Make the first push of the memory branch without asking.")
def sync(**options: Any) -> int:
    """Pull, verify and push a store that has its own branch or repository."""
    results = connect().sync(confirm=_confirm if has_terminal() else None, **options)
    lines = []
    for result in results:
        place = one_line(f"{os.path.abspath(result.store)} with {result.remote}")
        # The advice covers every problem, and a problem's own remedy may hold only after the merge.
        lines += problem_lines(result.problems, with_remedies=False)
        moved = f"pulled {count(result.pulled, 'commit')}, pushed {result.pushed:,}"
        if result.synced:
            lines.append(f"Verified and synced {place}: {moved}. See `engram log`.")
        elif result.ok:
            lines.append(f"Verified {place}: {moved}. Colleagues do not get all of it yet.")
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
