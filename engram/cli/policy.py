"""The command `engram policy`."""

from __future__ import annotations

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.output import command, connect, finish, warn
from engram.cli.prompting import with_consent
from engram.text import one_line, printable
from engram.trust.problems import FileStatus

_personal_option = click.option("--personal", is_flag=True, help="The policy of your personal store.")


@click.group()
def policy() -> None:
    """Show, check or sign the policy."""


@command("engram policy show", group=policy)
@_personal_option
def show(personal: bool) -> int:
    """Print the signed policy."""
    shown = connect().policy_show(personal=personal)
    for problem in shown["problems"]:
        if problem.status in (FileStatus.MODIFIED, FileStatus.REPLAYED):
            warn(f"{shown['path']} differs from this, and has no effect until `engram policy apply`.")
        else:
            warn(problem.sentence())
    return finish(shown, printable(shown["text"]).rstrip())


@command("engram policy validate", group=policy)
@_personal_option
def validate(personal: bool) -> int:
    """Check the policy file, without signing it."""
    result = connect().policy_validate(personal=personal)
    state = "It is the signed policy." if result["applied"] else "To put it in force: engram policy apply"
    return finish(result, f"{one_line(result['path'])} is valid. {state}")


@command("engram policy apply", group=policy)
@_personal_option
@with_consent
def apply(personal: bool, consent: ConsentOptions) -> Plan:
    """Preview the edits to the policy file, and sign them as an admin."""
    return connect().policy_apply(personal=personal, **consent)
