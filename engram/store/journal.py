"""Writing files and their commit so that a crash leaves all of it or none.

The order is: sign, write the journal, write the files, update git's index, move the ref. With the ref
moved first, a racing `git commit -a` would delete the approval.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass

from dulwich.repo import Repo

from engram.errors import EngramError
from engram.store import commits, staging
from engram.store.files import check_writable, write_files
from engram.store.git import Git, unfinished_operation
from engram.store.location import Store
from engram.store.tree import DiskTree
from engram.text import content_hash, write_atomically
from engram.trust.pins import Pin
from engram.trust.signer import Signer


class Unfinished(EngramError):
    """The approval is signed and in the journal; the next command completes it."""


@dataclass
class Transaction:
    # By path in the store. None deletes.
    committed: dict[str, str | None]
    # Inbox files, which git never sees.
    local: dict[str, str | None]
    message: str
    identity: str
    new_root: str | None = None


def commit(store: Store, transaction: Transaction, signer: Signer) -> str:
    """Call with the writer lock held."""
    paths = [*transaction.committed, *transaction.local]
    check_writable(store, paths)
    staging.wait_until_free(store)
    with commits.open_repository(store) as repository:
        draft = _draft(repository, store, transaction, signer)
        entry = {
            "transaction": vars(transaction),
            "signer": asdict(signer),
            "draft": draft,
            "before": _hashes(store, paths),
        }
        write_atomically(store.journal, json.dumps(entry).encode(), durable=True)
        try:
            return _apply(repository, store, transaction, signer, draft, skip=frozenset())
        except (OSError, EngramError) as error:
            raise Unfinished(
                f"The approval is signed, but writing it stopped: {error} "
                "Once that is mended, any engram command finishes it."
            ) from error


def roll_forward(store: Store) -> None:
    """Call with the writer lock held."""
    try:
        with open(store.journal, "rb") as file:
            entry = json.load(file)
    except FileNotFoundError:
        return
    transaction, draft = Transaction(**entry["transaction"]), commits.Draft(*entry["draft"])
    git = Git.of(store)
    landed = git.attempt("merge-base", "--is-ancestor", draft.commit, "HEAD").returncode == 0
    if landed or git.attempt("for-each-ref", "--count=1", "--contains", draft.commit).stdout:
        os.unlink(store.journal)
        return
    if operation := unfinished_operation(store):
        raise Unfinished(f"An interrupted approval waits for the {operation} to end. Finish or abort that.")
    # A file that someone has edited since the crash keeps the edit, and shows up as modified.
    before: Mapping[str, str | None] = entry["before"]
    edited = frozenset(path for path, now in _hashes(store, list(before)).items() if now != before[path])
    with commits.open_repository(store) as repository:
        commits.drop_abandoned_ref_lock(repository, draft.commit)
        signer = Signer(**entry["signer"])
        if not git.commit_of(draft.commit):
            draft = _draft(repository, store, transaction, signer)
        _apply(repository, store, transaction, signer, draft, skip=edited)


def _apply(
    repository: Repo,
    store: Store,
    transaction: Transaction,
    signer: Signer,
    draft: commits.Draft,
    skip: frozenset[str],
) -> str:
    files = transaction.committed | transaction.local
    write_files(store, {path: content for path, content in files.items() if path not in skip})
    if transaction.new_root:
        store.pins.write(store.prefix, Pin(transaction.new_root))
    staging.stage(store, transaction.committed)
    subject = transaction.message.partition("\n")[0]
    while not commits.move_head(repository, draft, transaction.identity, subject):
        draft = _draft(repository, store, transaction, signer)
        with open(store.journal, "rb") as file:
            entry = {**json.load(file), "draft": draft}
        write_atomically(store.journal, json.dumps(entry).encode(), durable=True)
    with suppress(FileNotFoundError):
        os.unlink(store.journal)
    return draft.commit


def _draft(repository: Repo, store: Store, transaction: Transaction, signer: Signer) -> commits.Draft:
    return commits.draft_commit(
        repository, store.prefix, transaction.committed, transaction.message, transaction.identity, signer
    )


def _hashes(store: Store, paths: list[str]) -> dict[str, str | None]:
    tree = DiskTree(store.path)
    return {path: None if (data := tree.read(path)) is None else content_hash(data) for path in paths}
