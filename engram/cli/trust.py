"""The command `engram trust`."""

from __future__ import annotations

from typing import Any

import click

from engram.approval.consent import ConsentOptions
from engram.approval.plan import Plan
from engram.cli.keyboard import read_line
from engram.cli.options import personal_option
from engram.cli.output import bold, command, connect, finish, say
from engram.cli.prompting import with_consent
from engram.gates.reply import read_answer
from engram.text import one_line


@click.group()
def trust() -> None:
    """Recover from a lost admin key, or settle which root is right."""


@command("engram trust reset --key ~/.ssh/id_ed25519", group=trust)
@click.option("--key", metavar="FILE", help="The new admin's SSH key.  [default: the one you sign with]")
@personal_option
@with_consent
def reset(consent: ConsentOptions, **options: Any) -> Plan:
    """Approve today's content under a new root, when no admin key is left."""
    return connect().trust_reset(**options, **consent)


@command("engram trust accept", group=trust)
@click.argument("root", required=False)
@click.option("-f", "--force", is_flag=True, help="Do not ask. Giving ROOT, as an admin told it to you, is safer.")
@click.option("--dry-run", is_flag=True, help="Show the root, and change nothing.")
@personal_option
def accept(root: str | None, force: bool, dry_run: bool, personal: bool) -> int:
    """Trust a new root, or a second store, in this clone."""
    api = connect()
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
@personal_option
def pick(receipt: str, personal: bool) -> int:
    """Choose between policies whose admins removed each other."""
    picked = connect().trust_pick(receipt, personal=personal)
    return finish(
        picked,
        f"This clone now follows the policy {picked.receipt[:12]}. Its admins: {one_line(', '.join(picked.admins))}.",
        "Other clones stay stopped until they pick too. To end it for all, commit the deletion of:",
        *(f"  {one_line(path)}" for path in picked.overruled),
        "If the policy file is not the one you picked, `engram restore --all` brings that back.",
    )
