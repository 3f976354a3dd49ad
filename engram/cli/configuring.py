"""init, policy and actor."""

from __future__ import annotations

from typing import Any

import click

from engram.api.configuring import Configuring
from engram.approval.consent import Consent
from engram.cli.output import bold, command, connect, finish, named_store, warn
from engram.cli.prompting import has_terminal, with_consent
from engram.plans.plan import Plan
from engram.store.location import shown_path
from engram.text import one_line, printable

_personal_option = click.option("--personal", is_flag=True, help="The policy of your personal store.")


@command("engram init")
@click.option("--key", metavar="FILE", help="The SSH key to sign with.  [default: git's, else a new one]")
@click.option("--here", is_flag=True, help="Make this folder the store, as a repository of its own.")
@click.option("--passphrase", is_flag=True, help="Guard a generated key with a passphrase.")
@click.option(
    "--allowed-signers/--no-allowed-signers", default=None, help="Set git's allowed-signers file.  [default: if unset]"
)
@click.option(
    "--ignore-formatters/--no-ignore-formatters", default=None, help="Add the store to formatters' ignore files."
)
def init(ignore_formatters: bool | None, **options: Any) -> int:
    """Make a store in this repository, or set up your key for one."""
    attended = has_terminal()
    made = Configuring.init(
        store=named_store(),
        ignore_formatters=ignore_formatters if attended else bool(ignore_formatters),
        confirm=(lambda question, default: click.confirm(question, default, err=True)) if attended else None,
        **options,
    )
    place = one_line(made.store if shown_path(made.store) == "." else shown_path(made.store))
    lines = [bold(f"Made the store {place}." if made.created else f"The store {place} exists, and is unchanged.")]
    lines += [f"Its id:   {made.store_id}", f"Your key: {one_line(made.key or '')}", *map(one_line, made.notes)]
    if made.created:
        lines += [
            "For GitHub or GitLab to mark approvals verified, add this as a signing key in your SSH settings:",
            f"  {made.public_key}",
        ]
    return finish(
        made, *lines, "", f"Next: {bold('engram observe --file session.md')}, or {bold('engram link')} for agents"
    )


@click.group()
def policy() -> None:
    """Show, check or sign the policy."""


@command("engram policy show", group=policy)
@_personal_option
def show(personal: bool) -> int:
    """Print the signed policy."""
    shown = connect(Configuring).policy_show(personal=personal)
    if not shown["applied"]:
        warn(f"{shown['path']} differs from this, and has no effect until `engram policy apply`.")
    return finish(shown, printable(shown["text"]).rstrip())


@command("engram policy validate", group=policy)
@_personal_option
def validate(personal: bool) -> int:
    """Check the policy file, without signing it."""
    result = connect(Configuring).policy_validate(personal=personal)
    state = "It is the signed policy." if result["applied"] else "To put it in force: engram policy apply"
    return finish(result, f"{one_line(result['path'])} is valid. {state}")


@command("engram policy apply", group=policy)
@_personal_option
@with_consent
def apply(personal: bool, consent: Consent) -> Plan:
    """Preview the edits to the policy file, and sign them as an admin."""
    return connect(Configuring).policy_apply(personal=personal, **consent)


@click.group()
def actor() -> None:
    """Add an identity for an agent."""


@command("engram actor add scout --like agent", group=actor)
@click.argument("name")
@click.option("--like", metavar="ACTOR", default="agent", show_default=True, help="The actor whose rights it gets.")
@with_consent
def add(name: str, like: str, consent: Consent) -> Plan:
    """Add an actor with a private source that its peers cannot read."""
    return connect(Configuring).actor_add(name, like, **consent)
