"""The commands on keys, roots, the policy and upstreams."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from engram.admin.results import CopyState, UpdatedCopy
from engram.cli.output import bold, command, connect, connect_and_warn, dim, finish, say, warn
from engram.cli.prompting import personal_option, with_consent
from engram.cli.question import read_line
from engram.formats.policy import Approver
from engram.gates.reply import read_answer
from engram.text import count, one_line, printable
from engram.trust.problems import FileStatus
from engram.trust.succession import describe_rights

if TYPE_CHECKING:
    from engram.approval.consent import ConsentOptions
    from engram.approval.results import Plan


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
def keys_add(consent: ConsentOptions, **options: Any) -> Plan:
    """Let a key approve, or give it more rights. KEY is a .pub file, or its line."""
    return connect().keys_add(**options, **consent)


@command("engram keys replace colleague@example.com new.pub", group=keys)
@click.argument("name")
@click.argument("key")
@personal_option
@with_consent
def keys_replace(consent: ConsentOptions, **options: Any) -> Plan:
    """Rotate a key: KEY gets the rights of the old one, whose approvals stay valid."""
    return connect().keys_replace(**options, **consent)


@command("engram keys remove colleague@example.com --since 2026-03-01", group=keys)
@click.argument("name")
@click.option("--keep", is_flag=True, help="Its past approvals stay valid.  [default]")
@click.option("--revoke", is_flag=True, help="Stop serving all that it approved.")
@click.option("--since", metavar="REV|DATE", help="Stop serving what it approved after this commit, or from this day.")
@personal_option
@with_consent
def keys_remove(keep: bool, consent: ConsentOptions, **options: Any) -> Plan:
    """Remove every key of a name, or one key by its fingerprint."""
    if keep and (options["revoke"] or options["since"] is not None):
        raise click.UsageError("--keep cannot go with --revoke or --since. Choose one.")
    return connect().keys_remove(**options, **consent)


@command("engram keys list", group=keys)
@personal_option
def keys_list(personal: bool) -> int:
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
def keys_signers(personal: bool) -> int:
    """Print the approvers as an allowed-signers file, and update git's copy."""
    memory = connect() if personal else connect_and_warn()
    text = memory.keys_signers(personal=personal)
    return finish({"allowed_signers": text}, printable(text).rstrip())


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
@click.option("-f", "--force", is_flag=True, help="Do not ask. It is safer to give the ROOT that an admin sent you.")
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


@click.group()
def policy() -> None:
    """Show, check or sign the policy."""


@command("engram policy show", group=policy)
@personal_option
def show(personal: bool) -> int:
    """Print the signed policy."""
    shown = connect().policy_show(personal=personal)
    for problem in shown.problems:
        if problem.status in (FileStatus.MODIFIED, FileStatus.REPLAYED):
            warn(f"{shown.path} differs from this, and has no effect until `engram policy apply`.")
        else:
            warn(problem.sentence())
    return finish(shown, printable(shown.text).rstrip())


@command("engram policy validate", group=policy)
@personal_option
def validate(personal: bool) -> int:
    """Check the policy file, without signing it."""
    result = connect().policy_validate(personal=personal)
    state = "It is the signed policy." if result.applied else "To put it in force: engram policy apply"
    return finish(result, f"{one_line(result.path)} is valid. {state}")


@command("engram policy apply", group=policy)
@personal_option
@with_consent
def apply(personal: bool, consent: ConsentOptions) -> Plan:
    """Preview the edits to the policy file, and sign them as an admin."""
    return connect().policy_apply(personal=personal, **consent)


@click.group()
def actor() -> None:
    """Add an identity for an agent."""


@command("engram actor add scout --like agent", group=actor)
@click.argument("name")
@click.option("--like", metavar="ACTOR", default="agent", show_default=True, help="The actor whose rights it gets.")
@with_consent
def actor_add(name: str, like: str, consent: ConsentOptions) -> Plan:
    """Add an actor with a private source that its peers cannot read."""
    return connect().actor_add(name, like, **consent)


_HEADINGS = {
    CopyState.CURRENT: "{} is up to date.",
    CopyState.UPDATED: "Updated {}.",
    CopyState.DIFFERS: "The copy of {} is not what its URL serves.",
    CopyState.FAILED: "{} is left as it was.",
}


@click.group()
def upstream() -> None:
    """Serve another store's memory here, from a verified copy."""


@command("engram upstream add company git@example.com:team/memory.git", group=upstream)
@click.argument("name")
@click.argument("url")
@click.option("--root", metavar="ID", help="The id that the store must have.")
@with_consent
def upstream_add(name: str, url: str, root: str | None, consent: ConsentOptions) -> Plan:
    """Fetch the store of a git repository, for an admin to sign into the policy."""
    return connect().upstream_add(name, url, root=root, **consent)


@command("engram upstream update", group=upstream)
@click.argument("name", required=False)
@click.argument("url", required=False)
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 unless each copy is what its URL serves.")
def upstream_update(name: str | None, url: str | None, check: bool) -> int:
    """Update one upstream or all, and show what changed. It needs no key.

    URL overrides the policy's for this run. A local path is used only if given here.
    """
    result = connect().upstream_update(name, url, check=check)
    lines = []
    for copy in result.upstreams:
        lines += _describe(copy)
        if copy.problem:
            warn(copy.problem, label="Error", colour="red")
    # On stdout, which a scheduled job puts into its pull request.
    lines += map(one_line, result.warnings)
    if not result.upstreams:
        lines.append("The policy has no upstream. To add one: engram upstream add NAME URL")
    if result.next_step:
        lines += ["", f"To share it: {one_line(result.next_step)}"]
    elif any(copy.state == CopyState.DIFFERS and not copy.problem for copy in result.upstreams):
        lines += ["", "To take what is served, run this again without --check."]
    return finish(result, *lines, status=0 if result.ok else 1)


@command("engram upstream remove company", group=upstream)
@click.argument("name")
@with_consent
def upstream_remove(name: str, consent: ConsentOptions) -> Plan:
    """Stop serving an upstream, and delete its copy. An admin signs it."""
    return connect().upstream_remove(name, **consent)


def _describe(copy: UpdatedCopy) -> list[str]:
    lines = [bold(_HEADINGS[copy.state].format(copy.name))]
    for change in copy.changes:
        lines.append(f"  {change.kind} {one_line(change.subject)}")
        for detail in filter(None, (change.text, *change.guard)):
            lines.append(f"    {one_line(detail)}")
    if copy.state in (CopyState.UPDATED, CopyState.DIFFERS) and not copy.changes:
        lines.append("  Its files differ, but not its memory or its keys.")
    return lines
