"""keys and trust."""

from __future__ import annotations

from typing import Any

import click

from engram.api.trusting import Trusting
from engram.approval.consent import Consent
from engram.changes.key_changes import describe_rights
from engram.cli.output import bold, command, connect, dim, finish, say
from engram.cli.prompting import read_line, with_consent
from engram.gates.reply import read_answer
from engram.plans.plan import Plan
from engram.records.policy import Approver
from engram.text import count, one_line, printable

_personal_option = click.option("--personal", is_flag=True, help="In your personal store.")


@click.group()
def keys() -> None:
    """Add, remove or list the keys that may approve."""


@command("engram keys add colleague@example.com colleague.pub", group=keys)
@click.argument("name")
@click.argument("key")
@click.option("--admin", is_flag=True, help="It may also change the policy, and so the keys.")
@click.option(
    "--source", "sources", metavar="NAME", multiple=True, help="A source it may write. May be repeated.  [default: all]"
)
@_personal_option
@with_consent
def add(consent: Consent, **options: Any) -> Plan:
    """Let a key approve, or give it more rights. KEY is a .pub file, or its line."""
    return connect(Trusting).keys_add(**options, **consent)


@command("engram keys remove colleague@example.com --since 2026-03-01", group=keys)
@click.argument("name")
@click.option("--keep", is_flag=True, help="What it has approved stays good.  [default]")
@click.option("--revoke", is_flag=True, help="Withhold all that it approved.")
@click.option("--since", metavar="REV|DATE", help="Withhold what it approved after this commit, or from this day.")
@_personal_option
@with_consent
def remove(keep: bool, consent: Consent, **options: Any) -> Plan:
    """Remove every key of a name, or one key by its fingerprint."""
    if keep and (options["revoke"] or options["since"] is not None):
        raise click.UsageError("--keep cannot go with --revoke or --since. Choose one.")
    return connect(Trusting).keys_remove(**options, **consent)


@command("engram keys list", group=keys)
@_personal_option
def list_(personal: bool) -> int:
    """Show who may approve what."""
    listed = connect(Trusting).keys_list(personal=personal)
    lines = []
    for key in (*listed.keys, *listed.removed):
        rights = describe_rights(Approver(key.name, key.key, key.admin, tuple(key.sources), key.add_only))
        lines += [
            f"{bold(one_line(key.name))} {'was removed' if key in listed.removed else f'may {rights}'}",
            dim(f"  {key.key.split()[0]} {key.fingerprint} · {count(key.approvals, 'approval')}"),
        ]
    return finish(listed, *lines, "", f"The store's id: {listed.store_id}", "To add a key: engram keys add NAME KEY")


@command("engram keys signers > allowed_signers", group=keys)
@_personal_option
def signers(personal: bool) -> int:
    """Print the approvers as an allowed-signers file, and renew git's copy."""
    text = connect(Trusting).keys_signers(personal=personal)
    return finish({"allowed_signers": text}, printable(text).rstrip())


@click.group()
def trust() -> None:
    """Recover from a lost admin key, or settle which root is right."""


@command("engram trust reset --key ~/.ssh/id_ed25519", group=trust)
@click.option("--key", metavar="FILE", help="The new admin's SSH key.  [default: the one you sign with]")
@_personal_option
@with_consent
def reset(consent: Consent, **options: Any) -> Plan:
    """Approve today's content under a new root, when no admin key is left."""
    return connect(Trusting).trust_reset(**options, **consent)


@command("engram trust accept", group=trust)
@click.argument("root", required=False)
@click.option("-f", "--force", is_flag=True, help="Do not ask. Giving ROOT, as an admin told it to you, is safer.")
@click.option("--dry-run", is_flag=True, help="Show the root, and change nothing.")
@_personal_option
def accept(root: str | None, force: bool, dry_run: bool, personal: bool) -> int:
    """Trust a new root, or a second store, in this clone."""
    api = connect(Trusting)
    found = api.trust_accept(root, personal=personal, dry_run=True)
    say(f"Root:      {found.store_id}\nSigned by: {one_line(found.signer)}, {found.fingerprint}")
    if found.trusted:
        return finish(found, "You already trust this root.")
    say(f"Until now: {found.previous or 'no root was trusted for this store'}")
    if dry_run:
        return finish(found, f"Nothing was changed. If an admin confirms it: engram trust accept {found.store_id}")
    if not root and not force:
        say(f"Anyone can make a root. Accept it only if an admin confirms it.\n{bold('A')} accept   {bold('C')} cancel")
        answer = read_answer(read_line("> ") or "", 0)
        if not answer or answer.action != "accept" or answer.note:
            return finish(found, "Cancelled. Nothing was changed.")
    found = api.trust_accept(found.store_id, personal=personal)
    return finish(found, "This clone now trusts that root. Check the store with `engram verify`.")


@command("engram trust pick 3fa9c1d07be2", group=trust)
@click.argument("receipt")
@_personal_option
def pick(receipt: str, personal: bool) -> int:
    """Choose between policies whose admins removed each other."""
    picked = connect(Trusting).trust_pick(receipt, personal=personal)
    return finish(
        picked,
        f"This clone now follows the policy {picked.receipt[:12]}. Its admins: {one_line(', '.join(picked.admins))}.",
        "Other clones stay stopped until they pick too. To end it for all, commit the deletion of:",
        *(f"  {one_line(path)}" for path in picked.overruled),
        "If the policy file is not the one you picked, `engram restore --all` brings that back.",
    )
