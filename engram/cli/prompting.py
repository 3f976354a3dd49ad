"""The options, the prompt and the ending that every command with a plan shares."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from engram import limits
from engram.approval.consent import ConsentOptions
from engram.approval.preview import preview
from engram.approval.results import Via
from engram.cli.output import dim, finish, say, wants_json
from engram.cli.question import Question
from engram.programs import command_line, has_terminal
from engram.text import decode, one_line, printable

if TYPE_CHECKING:
    from engram.approval.results import Plan
    from engram.formats.candidate import PassedLine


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
    """Calls `make` with the consent that these options give, and prints how its plan ended."""
    question = Question()
    via = Via.PROMPT if has_terminal() else Via.PIPED
    plan = make(ConsentOptions(force=force, dry_run=dry_run, expect=expect, reply=reply, ask=question, via=via))
    text = "" if question.was_asked else preview(plan)
    if text:
        say(text + "\n")
    if wants_json():
        say(printable(plan.message))
    return finish({**(extra or {}), **plan.to_json()}, printable(plan.message), status=plan.exit_status)


# The options that several commands share.

_SCOPES = click.Choice(["workspace", "global", "private", "team", "public"], case_sensitive=False)

personal_option = click.option("--personal", is_flag=True, help="In your personal store.")
scope_option = click.option("--scope", type=_SCOPES, help="global and private go to your personal store.")
destination_option = click.option("--source", metavar="NAME", default="", help="The policy's source to save to.")
proposer_option = click.option("--actor", metavar="NAME", help="Propose as this actor of the policy.")
share_option = click.option("--share", is_flag=True, help="Sign nothing: put the candidates in inbox/shared/.")
evidence_option = click.option(
    "--evidence",
    type=click.Choice(["note", "excerpt"]),
    default="excerpt",
    help="Publish only the supporting sentences (the default), or the whole note.",
)
with_option = click.option(
    "--with",
    "proposer",
    metavar="PROPOSER",
    help="Who writes the candidates: claude, codex, gemini, rules or a command line.  "
    "[default: git config engram.proposer, or rules]",
)
passed_over_option = click.option("--passed-over", is_flag=True, help="List the lines that produced no candidate.")


def read_stdin() -> str:
    if has_terminal():
        click.echo("Type or paste the note, then end the input (Ctrl-D, or Ctrl-Z on Windows).", err=True)
    return decode(sys.stdin.buffer.read(limits.NOTE_BYTES + 1) if sys.stdin else b"", "stdin", limits.NOTE_BYTES)


def chosen_proposer(given: str | None) -> str | None:
    """Returns the proposer that a person's command asks for: the one given, or else the one in git's settings.

    The default is looked up here alone, so that no hook, MCP call or Python program runs a proposer unasked.
    """
    if given is None:
        from engram.capture.proposers import configured_proposer

        return configured_proposer(os.getcwd())
    from engram.capture.proposers import split_command

    try:
        words = split_command(given)
    except ValueError:
        return given
    # It runs in an empty folder, where `python3 propose.py` would not find its script.
    for place, word in enumerate(words):
        if place and ("." in word or "/" in word) and os.path.isfile(word):
            words[place] = os.path.abspath(word)
    return command_line(*words)


def list_passed_over(lines: Sequence[PassedLine]) -> None:
    origin = None
    for line in lines:
        if line.origin != origin:
            origin = line.origin
            say(f"Passed over in {one_line(origin)}:")
        related = f"  (relates to {line.bears_on})" if line.bears_on else ""
        say(f"{dim(str(line.line).rjust(6))}  {one_line(line.text, 300)}{related}")
    say("" if lines else "No passed-over line is known.\n")
