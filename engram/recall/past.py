"""The store as it was at a commit or on a day: what was served to agents then."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time

from engram.errors import Refused
from engram.formats.schema import read_date
from engram.git.location import BRANCH, Store
from engram.git.repository import CommitTree, Git, read_objects
from engram.index.database import Index, OpenStore, open_index
from engram.recall.view import View
from engram.trust.authority import Untrusted


@contextmanager
def view_at(store: Store, revision: str, actor: str | None) -> Iterator[View]:
    git = Git.of(store)
    commit, day = _commit_and_day(git, revision)
    present = open_index(store)
    with read_objects(git) as objects:
        tree = CommitTree(objects, objects.listing(commit, store.prefix), store.prefix)
        if not tree.entries("traces/receipts"):
            if store.on_branch:
                raise Refused(f"Memory is on the branch {BRANCH}. Name a date, or a commit such as {BRANCH}~1.")
            raise Refused(f"There was no store at {revision}. Choose a later commit or date.")
        for root in (present.authority.root, *present.authority.former_roots):
            try:
                index = Index(tree, present.pin._replace(root=root)).update()
            except Untrusted:
                continue
            view = View([OpenStore(store, index)], actor, today=day)
            if not store.on_branch:
                top = store._replace(path=store.project).prefix
                view.past_tree = CommitTree(objects, objects.listing(commit, top), top)
            yield view
            return
    raise Untrusted(f"At {revision} the store had a root that you do not trust. Choose another commit.")


def _commit_and_day(git: Git, revision: str) -> tuple[str, str]:
    """Reads a commit or else a date, which means the branch as it stood at the end of that day, or at that time."""
    commit = git.commit_of(revision)
    if commit:
        return commit, git.run("log", "-1", "--no-show-signature", "--format=%cs", commit)
    try:
        day = read_date(revision, "--at")
        moment = datetime.combine(datetime.fromisoformat(day), time.max)
        if ":" in revision:
            moment = datetime.fromisoformat(revision.strip())
        seconds = moment.timestamp()
    except (Refused, ValueError, OverflowError, OSError):
        raise Refused(
            f"`{revision}` is not a commit in {git.folder}, or a clear date. Write a date as YYYY-MM-DD; "
            "for a commit, check the name, or fetch it first."
        ) from None
    # Only first parents: what a side branch held on that day had not reached this one.
    for line in git.run("rev-list", "--first-parent", "--timestamp", "HEAD", "--").split("\n"):
        committed, _, commit = line.partition(" ")
        if int(committed) <= seconds:
            return commit, day
    raise Refused(f"This clone has no commit as old as {revision}. Choose a later date, or `git fetch --unshallow`.")
