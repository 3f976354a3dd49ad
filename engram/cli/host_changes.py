"""What `link` and `unlink` share: their options, and showing the changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from engram.cli.output import bold, dim, finish, say
from engram.text import count, one_line

if TYPE_CHECKING:
    from engram.hosts.files import LinkChange
    from engram.hosts.link import Linked

LINKED = "Linked {hosts}: {files} changed. `engram unlink` undoes it."

hosts_argument = click.argument("hosts", metavar="[HOST]...", nargs=-1)
force_option = click.option("-f", "--force", "-y", "--yes", "force", is_flag=True, help="Do not ask in a terminal.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the changes, and write nothing.")


def run_change(change: Callable[..., Linked], force: bool, dry_run: bool, done: str, unchanged: str) -> int:
    """Shows a link or an unlink, asks on a terminal, and says what came of it."""
    from engram.approval.consent import has_terminal
    from engram.cli.keyboard import read_line
    from engram.hosts.catalogue import HOSTS

    def confirm(changes: list[LinkChange]) -> bool:
        show_changes(changes)
        if force or not has_terminal():
            return True
        answer = read_line(f"Change {count(len(changes), 'file')}? [Y/n] ")
        return answer is not None and answer.strip().lower() in ("", "y", "yes", "a")

    result = change(dry_run=dry_run, confirm=confirm)
    notes = [one_line(note) for note in result.notes]
    if not result.changes:
        return finish(result, f"{unchanged} Nothing was changed.", *notes)
    if result.written:
        titles = ", ".join(HOSTS[name].title for name in result.hosts)
        summary = done.format(hosts=titles, files=count(len(result.changes), "file"))
        return finish(result, bold(summary), *notes)
    if dry_run:
        show_changes(result.changes)
        return finish(result, "Nothing was written. To make these changes, run it again without --dry-run.")
    return finish(result, "Cancelled. Nothing was written.")


def show_changes(changes: list[LinkChange]) -> None:
    first_with: dict[tuple[bytes | None, bytes | None], str] = {}
    for change in changes:
        twin = first_with.setdefault((change.before, change.after), change.path)
        say(bold(f"{change.action.capitalize()} {one_line(change.path)}"))
        if change.reason:
            say(change.reason)
        lines = change.diff().split("\n")[2:] if twin == change.path else [dim(f"as {one_line(twin)}"), ""]
        say("\n".join(click.style(line, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1])) for line in lines))
