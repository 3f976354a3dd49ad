"""An interrupted approval that no longer fits the checkout, after a switch of branch or a pull."""

from __future__ import annotations

from engram.git import commits, staging
from engram.git.files import PreparedFiles
from engram.git.refs import Head
from engram.git.transaction import Transaction
from engram.text import content_hash

BRANCH_PREFIX = "engram/interrupted-"


def set_aside(transaction: Transaction, head: Head) -> None:
    """Puts the approval's commit on the branch that it was made for, or, if that has moved on, on a new one."""
    _take_back_files(transaction, head)
    git, base = transaction.git, transaction.base
    if not git.commit_of(transaction.commit):
        transaction.draft(base._replace(commit=base.commit and git.commit_of(base.commit)))
        transaction.write_journal()
    name = base.branch.removeprefix("refs/heads/")
    is_unmoved = name != "HEAD" and git.commit_of(base.branch) == base.commit
    # Git refuses a branch that some worktree has checked out.
    if not is_unmoved or git.attempt("branch", "--force", "--", name, transaction.commit).returncode:
        git.run("branch", BRANCH_PREFIX + transaction.commit[:10], transaction.commit)


def _take_back_files(transaction: Transaction, head: Head) -> None:
    """Undoes the files that were already written, which git carried along to where they do not belong."""
    now = transaction.hashes_on_disk()
    with commits.open_objects(transaction.git) as objects:
        at_head = commits.read_files(objects, head.commit, transaction.store.prefix, transaction.committed)
    restored = {
        path: at_head[path]
        for path, ours in transaction.committed.items()
        if now[path] in (_hash(ours), _hash(at_head[path]))
    }
    files = PreparedFiles(transaction.store, restored)
    files.prepare()
    files.put_in_place()
    files.clear_up()
    staging.stage(transaction.store, restored)


def _hash(text: str | None) -> str | None:
    return None if text is None else content_hash(text.encode(errors="surrogateescape"))
