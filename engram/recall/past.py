"""The store as it was at a commit: what agents were told then."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from engram.errors import Refused
from engram.git.location import BRANCH, Store
from engram.git.repository import CommitTree, Git, read_objects
from engram.index.database import Index, OpenStore, open_index
from engram.recall.view import View
from engram.trust.authority import Untrusted


@contextmanager
def view_at(store: Store, revision: str, actor: str | None) -> Iterator[View]:
    git = Git.of(store)
    commit = git.require_commit(revision)
    day = git.run("log", "-1", "--no-show-signature", "--format=%cs", commit)
    present = open_index(store)
    with read_objects(git) as objects:
        tree = CommitTree(objects, objects.listing(commit, store.prefix), store.prefix)
        if not tree.entries("traces/receipts"):
            if store.on_branch:
                raise Refused(f"Memory is on the branch {BRANCH}. Name one of its commits, such as {BRANCH}~1.")
            raise Refused(f"There was no store at {revision}. Choose a later commit.")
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
