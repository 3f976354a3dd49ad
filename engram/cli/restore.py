"""The command `engram restore`."""

from __future__ import annotations

import click

from engram.cli.output import command, connect, finish, id_argument
from engram.text import one_line

_NEXT_STEP = (
    "Commit any change that `git status` shows or, if memory is on its own branch, run `engram sync`. "
    "Then: engram verify"
)


@command("engram restore --all")
@id_argument(required=False)
@click.option("--all", "everything", is_flag=True, help="Everything that `verify` complains of.")
def restore(id: str | None, everything: bool) -> int:
    """Bring back the approved bytes, and keep the edit in the inbox."""
    if bool(id) == everything:
        raise click.UsageError("Give one id, or --all.")
    result = connect().restore(id)
    lines = [
        *(f"Restored {path}" for path in result.restored),
        *(f"Kept what was there as {path}" for path in result.kept),
        *(f"Left {message}" for message in result.left),
    ]
    ending = _NEXT_STEP if lines else "Nothing needed restoring."
    return finish(result, *map(one_line, lines), ending, status=int(bool(result.left)))
