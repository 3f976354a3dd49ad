"""The options, the prompt and the ending that every command with a plan shares."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from engram.approval.consent import ConsentOptions, Via, has_terminal
from engram.approval.plan import Plan
from engram.approval.preview import preview
from engram.cli.output import finish, say, wants_json
from engram.cli.question import Question
from engram.text import printable

_OPTIONS = (
    click.option("-f", "--force", is_flag=True, help="Write with no prompt, because the person has said yes."),
    click.option("--dry-run", is_flag=True, help="Show the plan and its digest, and write nothing."),
    click.option("--expect", metavar="DIGEST", help="Refuse any plan but this one."),
    click.option("--reply", metavar="WORDS", help="The person's reply in a chat. Needs --expect."),
)


def with_consent(function: Callable[..., Plan]) -> Callable[..., int]:
    """Gives the consent options to a command that takes `consent` and returns a plan."""

    @wraps(function)
    def run(force: bool, dry_run: bool, expect: str | None, reply: str | None, **arguments: Any) -> int:
        return run_plan(lambda consent: function(consent=consent, **arguments), force, dry_run, expect, reply)

    return consent_options(run)


def consent_options(function: Callable[..., int]) -> Callable[..., int]:
    """Gives the consent options to a command that calls `run_plan` itself."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def run_plan(
    make: Callable[[ConsentOptions], Plan],
    force: bool = False,
    dry_run: bool = False,
    expect: str | None = None,
    reply: str | None = None,
    extra: dict[str, Any] | None = None,
) -> int:
    """Has `make` plan a change with the consent that these options give, and prints how it ended."""
    question = Question()
    via = Via.PROMPT if has_terminal() else Via.PIPED
    plan = make(ConsentOptions(force=force, dry_run=dry_run, expect=expect, reply=reply, ask=question, via=via))
    text = "" if question.was_asked else preview(plan)
    if text:
        say(text + "\n")
    if wants_json():
        say(printable(plan.message))
    return finish({**(extra or {}), **plan.to_json()}, printable(plan.message), status=plan.exit_status)
