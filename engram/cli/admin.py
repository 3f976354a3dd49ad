"""The command `engram keys`."""

from __future__ import annotations

from typing import Any

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.options import personal_option
from engram.cli.output import bold, command, connect, connect_and_warn, dim, finish
from engram.cli.prompting import with_consent
from engram.formats.policy import Approver
from engram.text import count, one_line, printable
from engram.trust.rights import describe_rights


@click.group()
def keys() -> None:
    """Add, replace, remove or list the keys that may approve."""


@command("engram keys add colleague@example.com colleague.pub", group=keys)
@click.argument("name")
@click.argument("key")
@click.option("--admin", is_flag=True, help="It may also change the policy, and so the keys.")
@click.option(
    "--source",
    "sources",
    metavar="NAME",
    multiple=True,
    help="A source it may write. May be repeated.  [default: what NAME has, or all]",
)
@personal_option
@with_consent
def add(consent: ConsentOptions, **options: Any) -> Plan:
    """Let a key approve, or give it more rights. KEY is a .pub file, or its line."""
    return connect().keys_add(**options, **consent)


@command("engram keys replace colleague@example.com new.pub", group=keys)
@click.argument("name")
@click.argument("key")
@personal_option
@with_consent
def replace(consent: ConsentOptions, **options: Any) -> Plan:
    """Rotate a key: KEY gets the rights of the old one, whose approvals stay good."""
    return connect().keys_replace(**options, **consent)


@command("engram keys remove colleague@example.com --since 2026-03-01", group=keys)
@click.argument("name")
@click.option("--keep", is_flag=True, help="What it has approved stays good.  [default]")
@click.option("--revoke", is_flag=True, help="Withhold all that it approved.")
@click.option("--since", metavar="REV|DATE", help="Withhold what it approved after this commit, or from this day.")
@personal_option
@with_consent
def remove(keep: bool, consent: ConsentOptions, **options: Any) -> Plan:
    """Remove every key of a name, or one key by its fingerprint."""
    if keep and (options["revoke"] or options["since"] is not None):
        raise click.UsageError("--keep cannot go with --revoke or --since. Choose one.")
    return connect().keys_remove(**options, **consent)


@command("engram keys list", group=keys)
@personal_option
def list_(personal: bool) -> int:
    """Show who may approve what."""
    # The personal store can be listed even where the project's cannot be opened.
    memory = connect() if personal else connect_and_warn()
    listed = memory.keys_list(personal=personal)
    lines = []
    for key in (*listed.keys, *listed.removed):
        rights = describe_rights(Approver(key.name, key.key, key.admin, tuple(key.sources), key.add_only))
        lines += [
            f"{bold(one_line(key.name))} {'was removed' if key in listed.removed else f'may {rights}'}",
            dim(f"  {key.key.split()[0]} {key.fingerprint} · {count(key.approvals, 'approval')}"),
        ]
    return finish(listed, *lines, "", f"The store's id: {listed.store_id}", "To add a key: engram keys add NAME KEY")


@command("engram keys signers > allowed_signers", group=keys)
@personal_option
def signers(personal: bool) -> int:
    """Print the approvers as an allowed-signers file, and renew git's copy."""
    memory = connect() if personal else connect_and_warn()
    text = memory.keys_signers(personal=personal)
    return finish({"allowed_signers": text}, printable(text).rstrip())
