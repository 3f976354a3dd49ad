"""The command `engram init`."""

from __future__ import annotations

from typing import Any

import click

from engram.api import Engram
from engram.approval.consent import has_terminal
from engram.cli.output import bold, command, finish, named_store, wants_json
from engram.git.location import BRANCH, shown_path, store_at
from engram.text import one_line


@command("engram init")
@click.option("--key", metavar="FILE", help="The SSH key to sign with.  [default: git's, else a new one]")
@click.option("--here", is_flag=True, help="Make this folder the store, as a repository of its own.")
@click.option("--branch", is_flag=True, help="Keep the store on a branch of its own, apart from the code.")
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
    made = Engram.init(
        store=named_store(),
        ignore_formatters=ignore_formatters if attended else bool(ignore_formatters),
        confirm=(lambda question, default: click.confirm(question, default, err=True)) if attended else None,
        **options,
    )
    place = one_line(made.store if shown_path(made.store) == "." else shown_path(made.store))
    store = store_at(made.store)
    if store.on_branch:
        place = f"on the branch {BRANCH}, checked out at {place}"
    lines = [bold(f"Made the store {place}." if made.created else f"The store {place} exists, and is unchanged.")]
    lines += [f"Its id:   {made.store_id}", f"Your key: {one_line(made.key or '')}", *map(one_line, made.notes)]
    if made.created:
        lines += [
            "For GitHub or GitLab to mark approvals verified, add this as a signing key in your SSH settings:",
            f"  {made.public_key}",
        ]
    if made.created and store.on_branch:
        lines.append("Every worktree of this clone reads it. It stays on this machine until you run `engram sync`.")
    elif made.created and store.prefix:
        lines.append("Approvals are committed with your code. `engram init --branch` keeps a project's memory apart.")
    if not attended or wants_json() or options["here"]:
        next_step = f"Next: {bold('engram observe --file session.md')}, or {bold('engram link')} for agents"
        return finish(made, *lines, "", next_step)
    from engram.cli.setup import first_steps

    finish(made, *lines)
    first_steps(Engram(".", named_store()), is_new=made.created, on_branch=store.on_branch)
    return 0
