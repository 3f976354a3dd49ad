"""The proposer that git's settings name."""

from __future__ import annotations

import os

from engram.errors import Refused
from engram.git.repository import Git


def configured_proposer(folder: str) -> str | None:
    """Returns `git config engram.proposer`, unless a file of the worktree sets it, which anyone may have pushed."""
    git = Git(folder)
    printed = git.attempt("config", "--show-origin", "-z", "--get", "engram.proposer").stdout
    origin, _, command = os.fsdecode(printed).removesuffix("\0").partition("\0")
    if not command.strip():
        return None
    top = os.fsdecode(git.attempt("rev-parse", "--show-toplevel").stdout).removesuffix("\n")
    if top and origin.startswith("file:"):
        file = os.path.realpath(os.path.join(top, origin.removeprefix("file:")))
        # A repository's settings often include a committed file. A home folder under git is the person's own.
        is_own = os.path.realpath(top) == os.path.realpath(os.path.expanduser("~"))
        parts = os.path.relpath(file, os.path.realpath(top)).split(os.sep)
        if parts[0] not in (os.pardir, ".git") and not is_own:
            raise Refused(
                f"{file} sets engram.proposer, and no file of the worktree may name a program to run. "
                "Give --with, or set it with `git config --local engram.proposer rules`."
            )
    return command
