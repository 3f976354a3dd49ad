"""Whether git would record an approval, keep the store's files and leave out the unreviewed ones."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator

from engram.errors import EngramError
from engram.formats.layout import VERIFIED_FOLDERS
from engram.git.journal import roll_forward
from engram.git.location import BRANCH, Store, shown_path
from engram.git.lock import writer_lock
from engram.git.repository import Git, unfinished_operation
from engram.git.set_aside import BRANCH_PREFIX
from engram.health.checks import Check
from engram.text import count

_UNREVIEWED = ("inbox", ":!inbox/.gitignore", ":!inbox/shared")


def check_git(store: Store) -> Iterator[Check]:
    """Yields each fault with its remedy, or else one check that passes."""
    if store.worktree is None:
        yield Check("git", "warning", "The store is in no repository, so it can only be read.", "Use a clone.")
        return
    git = Git.of(store) if store.on_branch else Git(store.path)
    git.check_supported()
    branch = git.branch()
    faults = [*_obstacles(store, git, branch), *_interruptions(store, git), *_file_faults(store, git)]
    yield from faults or [Check("git", "ok", f"On {branch}, with every approval committed.")]


def _command(store: Store, *arguments: str) -> str:
    """Spells a git command that acts on the store's checkout as a whole."""
    return Git.of(store).command(*arguments) if store.on_branch else shlex.join(["git", *arguments])


def _obstacles(store: Store, git: Git, branch: str | None) -> Iterator[Check]:
    operation = unfinished_operation(store)
    if operation:
        remedy = f"Finish it, or run `{_command(store, operation, '--abort')}`."
        yield Check("git", "problem", f"A {operation} is under way, so nothing can be approved.", remedy)
    elif not branch:
        command = _command(store, "switch", "-c", f"keep-{git.run('rev-parse', '--short', 'HEAD')}")
        if store.on_branch:
            command = _command(store, "switch", BRANCH)
        yield Check("git", "warning", "HEAD is on no branch, where an approval is easily lost.", f"Run `{command}`.")
    lock = os.path.join(store.git_dir or "", "index.lock")
    if os.path.exists(lock):
        remedy = "If no git command is running, delete it."
        yield Check("git", "problem", f"{shown_path(lock)} keeps git's index locked.", remedy)


def _interruptions(store: Store, git: Git) -> Iterator[Check]:
    if os.path.exists(store.journal):
        try:
            with writer_lock(store, wait=0):
                roll_forward(store, wait=0)
        except EngramError as error:
            yield Check("git", "problem", f"An approval is not finished. {error}", "Then run `engram doctor` again.")
    for name in git.run("for-each-ref", "--format=%(refname:short)", f"refs/heads/{BRANCH_PREFIX}*").split():
        merge, delete = _command(store, "merge", name), _command(store, "branch", "-D", name)
        remedy = f"Keep it with `{merge}`, if you want it. Then run `{delete}`."
        yield Check("git", "warning", f"The branch {name} holds an approval that was interrupted.", remedy)


def _file_faults(store: Store, git: Git) -> Iterator[Check]:
    def some(paths: list[str]) -> str:
        first = shown_path(store.file(paths[0]))
        return f"{first} and {count(len(paths) - 1, 'other')}" if len(paths) > 1 else first

    inbox = shown_path(store.file("inbox"))
    hidden = git.paths("ls-files", "--cached", "--others", "--ignored", "--exclude-standard", "--", *VERIFIED_FOLDERS)
    # Editors' and systems' droppings are ignored on purpose.
    hidden = [path for path in hidden if path.endswith((".md", ".jsonl", ".yaml")) or "." not in path]
    if hidden:
        found = git.run("check-ignore", "-v", "--no-index", "--", hidden[0]).partition("\t")[0]
        remedy = f"Remove the entry {found}."
        yield Check("git", "problem", f"A .gitignore hides {some(hidden)}, so git may drop approved memory.", remedy)
    tracked = git.paths("ls-files", "--", *_UNREVIEWED)
    if tracked:
        untrack = git.command("rm", "-r", "-q", "--cached", "--", *_UNREVIEWED)
        remedy = f"Run `{untrack}` and commit. Then run `engram scan --history`."
        yield Check("git", "problem", f"Git tracks {some(tracked)}, which nobody has reviewed.", remedy)
    if git.attempt("check-ignore", "-q", "--no-index", "inbox/note.md").returncode:
        remedy = f"Put the lines `/*`, `!/.gitignore` and `!/shared/` in {os.path.join(inbox, '.gitignore')}."
        yield Check("git", "problem", f"{inbox} is not ignored, so `git add -A` would publish sessions.", remedy)
    changes = git.paths("status", "--porcelain", "--no-renames", "--untracked-files=all", "--", *VERIFIED_FOLDERS)
    changed = [line[3:].removeprefix(store.prefix) for line in changes]
    if changed:
        step = "run `engram sync`" if store.on_branch else "commit that"
        remedy = f"If `engram verify` passes, {step}. Otherwise follow its advice."
        yield Check("git", "warning", f"Changes to {some(changed)} are not committed.", remedy)
