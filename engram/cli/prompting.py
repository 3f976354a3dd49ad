"""The options, the prompt and the ending that every command with a plan shares."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from engram.approval.answers import check_answer
from engram.approval.consent import ConsentOptions
from engram.approval.consent import has_terminal as has_terminal
from engram.approval.outcome import how_to_approve
from engram.cli.output import bold, finish, say, wants_json, warn
from engram.errors import Refused
from engram.gates.reply import Answer, read_answer
from engram.plans.plan import Plan
from engram.plans.preview import preview
from engram.text import printable

_LONGEST_ANSWER = 2**20
_OPTIONS = (
    click.option("-f", "--force", is_flag=True, help="Write with no prompt, because the person has said yes."),
    click.option("--dry-run", is_flag=True, help="Show the plan and its digest, and write nothing."),
    click.option("--expect", metavar="DIGEST", help="Refuse any plan but this one."),
    click.option("--reply", metavar="WORDS", help="The person's reply in a chat. Needs --expect."),
)


def with_consent(function: Callable[..., Plan]) -> Callable[..., int]:
    """For a command that takes `consent` and returns a plan."""

    @wraps(function)
    def run(force: bool, dry_run: bool, expect: str | None, reply: str | None, **arguments: Any) -> int:
        return run_plan(lambda consent: function(consent=consent, **arguments), force, dry_run, expect, reply)

    for option in reversed(_OPTIONS):
        run = option(run)
    return run


def run_plan(
    make: Callable[[ConsentOptions], Plan],
    force: bool = False,
    dry_run: bool = False,
    expect: str | None = None,
    reply: str | None = None,
    extra: dict[str, Any] | None = None,
) -> int:
    shown = False

    def ask(plan: Plan) -> Answer:
        nonlocal shown
        shown = True
        say(preview(plan) + "\n")
        return _prompt(plan)

    via = "prompt" if has_terminal() else "piped"
    plan = make(ConsentOptions(force=force, dry_run=dry_run, expect=expect, reply=reply, ask=ask, via=via))
    if not shown and (text := preview(plan)):
        say(text + "\n")
    if wants_json():
        say(printable(plan.message))
    return finish({**(extra or {}), **plan.to_json()}, printable(plan.message), status=plan.exit_status)


def read_line(prompt: str) -> str | None:
    """From stdin, terminal or not. None at the end of input."""
    click.echo(prompt, nl=False, err=True)
    line = sys.stdin.buffer.readline(_LONGEST_ANSWER) if sys.stdin else b""
    if not line or not has_terminal():
        click.echo(err=True)
    return line.decode("utf-8-sig", errors="surrogateescape") if line else None


def _prompt(plan: Plan) -> Answer:
    items = plan.candidates
    choices = [("A", "approve" + " all" * (len(items) > 1))]
    if len(items) > 1:
        choices.append((f"A 1,{len(items)}", "only those"))
    if any(change.content for item in items for change in item.changes):
        choices.append(("B <note>", "approve, adding the note"))
    if overrulable := [item.n for item in items if item.proposal and item.verdict != "ADD" and not item.blocked]:
        choices.append((f"N {overrulable[0]}", "make that a plain ADD"))
    choices.append(("C", "cancel"))
    say("   ".join(f"{bold(keys)} {meaning}" for keys, meaning in choices))
    while (line := read_line("> ")) is not None:
        answer = read_answer(line, len(items))
        try:
            if answer is None or (answer.note and "B <note>" not in dict(choices)):
                raise Refused(f"That is not an answer. Type {', '.join(keys for keys, _ in choices)}.")
            check_answer(plan, answer)
        except Refused as error:
            warn(str(error), label="Again")
        else:
            return answer
    if not plan.signs and not has_terminal():
        return Answer("accept")
    if not has_terminal():
        warn(f"No answer came on stdin. {how_to_approve(plan)}")
    return Answer("cancel")
