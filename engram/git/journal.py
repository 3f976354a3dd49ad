"""Writing files and their commit so that a crash leaves all of it or none.

The order is: sign, write the journal, lock git's index, write the files, update the index, move the ref, unlock.
If the index were free at any point in between, a racing `git commit -a` could delete the approval.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress

from engram import home
from engram.errors import EngramError, Refused
from engram.formats.layout import RECEIPTS, is_under
from engram.git import commits, keys, refs, staging
from engram.git.files import PreparedFiles
from engram.git.location import Store, shown_path
from engram.git.lock import GIT_WAIT_SECONDS
from engram.git.repository import unfinished_operation
from engram.git.set_aside import set_aside
from engram.git.transaction import Transaction
from engram.git.tree_tree import DiskTree
from engram.trust.authority import Pin

_SIGNED_HERE = "signed.log"


class Unfinished(EngramError):
    """The approval is signed and in the journal; the next command completes it."""


def commit(transactions: Sequence[Transaction]) -> None:
    """Writes every store's part, or none. Call with the writer locks held."""
    with ExitStack() as index_locks:
        prepared = _prepare(transactions, index_locks)
        _record_signed([path for transaction in transactions for path in transaction.committed])
        try:
            for transaction, files in zip(transactions, prepared, strict=True):
                _put_in_place(transaction, files)
            for transaction in transactions:
                _land(transaction)
            index_locks.close()
            for transaction in transactions:
                transaction.drop_journal()
        except (OSError, EngramError) as error:
            raise Unfinished(
                f"The approval is signed, but writing it stopped. {_cause(error)} "
                "Once that is mended, any engram command finishes it."
            ) from error
    for transaction in transactions:
        # The approval is complete, and the next one tries these again.
        with suppress(OSError, EngramError):
            keys.mend_signers_setting(transaction.git, transaction.store)
            transaction.git.maintain()


def roll_forward(store: Store, wait: float = GIT_WAIT_SECONDS) -> None:
    """Finishes an interrupted approval. Call with the writer lock held. `wait` is for git's own locks."""
    if not os.path.exists(store.journal):
        return
    transaction = Transaction.from_journal(store)
    try:
        if transaction.is_decided():
            with staging.index_lock(store, wait):
                _resume(transaction, wait)
        transaction.drop_journal()
    except (OSError, EngramError) as error:
        raise Unfinished(
            f"An earlier approval in {shown_path(store.path)} was interrupted, and cannot be finished yet. "
            f"{_cause(error)} Once that is mended, any engram command finishes it."
        ) from error


def _prepare(transactions: Sequence[Transaction], index_locks: ExitStack) -> list[PreparedFiles]:
    """Does everything that can fail and still leave the stores as they were."""
    prepared = []
    for transaction in transactions:
        commits.check_unfiltered(transaction.git, transaction.store.prefix, transaction.committed)
        transaction.before = transaction.hashes_on_disk()
        prepared.append(PreparedFiles(transaction.store, transaction.files))
        if transaction is not transactions[-1]:
            transaction.wait_for(transactions[-1])
    try:
        for transaction in transactions:
            transaction.draft(transaction.base)
        for transaction in transactions:
            refs.wait_for_ref_locks(transaction.store, transaction.base, GIT_WAIT_SECONDS)
            transaction.write_journal()
        for transaction, files in zip(transactions, prepared, strict=True):
            index_locks.enter_context(staging.index_lock(transaction.store, GIT_WAIT_SECONDS))
            _catch_up(transaction)
            files.prepare()
    except BaseException as error:
        for files in prepared:
            files.clear_up()
        index_locks.close()
        for transaction in reversed(transactions):
            transaction.drop_journal()
        # The kinds of error that have a class of their own say what to do themselves.
        if isinstance(error, OSError) or type(error) is EngramError:
            raise EngramError(f"{_cause(error)} Nothing was written. Mend that, then try again.") from error
        raise
    return prepared


def _catch_up(transaction: Transaction) -> None:
    """Builds the commit again on any that were made while the approval was being signed."""
    head = refs.read_head(transaction.git)
    if unfinished_operation(transaction.store) or not transaction.fits(head):
        raise Refused(
            f"Git changed the branch or the store in {transaction.git.folder} during the approval. "
            "Nothing was written. Run it again."
        )
    if head != transaction.base:
        transaction.draft(head)
        transaction.write_journal()


def _put_in_place(transaction: Transaction, files: PreparedFiles) -> None:
    files.put_in_place()
    if transaction.new_root:
        transaction.store.pins.write(transaction.store.prefix, Pin(transaction.new_root))


def _land(transaction: Transaction) -> None:
    staging.stage(transaction.store, transaction.committed)
    while not refs.move_head(transaction.store, transaction.base, transaction.commit, transaction.subject):
        # The git of a killed approval may have got there after all.
        if refs.is_on_a_branch(transaction.git, transaction.commit):
            return
        # A `git commit` lets go of the index before it moves the branch.
        transaction.draft(refs.read_head(transaction.git))
        transaction.write_journal()


def _resume(transaction: Transaction, wait: float) -> None:
    store, git = transaction.store, transaction.git
    refs.drop_abandoned_ref_locks(store, transaction.base, transaction.commit)
    if refs.is_on_a_branch(git, transaction.commit):
        return
    operation = unfinished_operation(store)
    if operation:
        raise EngramError(f"A {operation} is unfinished in {git.folder}. Complete or abort it.")
    head = refs.read_head(git)
    if head != transaction.base and not transaction.lacking_in(head):
        # Someone has committed its files by hand.
        return
    if not transaction.fits(head):
        set_aside(transaction, head)
        return
    # A file that someone has edited since the crash keeps the edit, and shows up as modified.
    now = transaction.hashes_on_disk()
    files = PreparedFiles(
        store, {path: text for path, text in transaction.files.items() if now[path] == transaction.before[path]}
    )
    files.prepare()
    _put_in_place(transaction, files)
    refs.wait_for_ref_locks(store, head, wait)
    if head != transaction.base or not git.commit_of(transaction.commit):
        transaction.draft(head)
        transaction.write_journal()
    _land(transaction)


def _cause(error: OSError | EngramError) -> str:
    if isinstance(error, OSError):
        place = f"{shown_path(os.fsdecode(error.filename))}: " if error.filename else ""
        return f"{place}{error.strerror or error}."
    return str(error).rstrip(". \n") + "."


def _record_signed(paths: Iterable[str]) -> None:
    """Notes the receipts among these paths as the latest that were signed on this machine, in whichever store."""
    names = [path.rpartition("/")[2] for path in paths if is_under(path, RECEIPTS)]
    # Without the record, git's history still gives an order.
    with suppress(OSError):
        os.makedirs(home.data_path(), exist_ok=True)
        with open(home.data_path(_SIGNED_HERE), "ab", buffering=0) as log:
            log.write("".join(f"\n{name}" for name in names).encode())


def signed_here() -> list[str]:
    """Lists the receipts that were signed on this machine, oldest first. No clock decides that order."""
    return (DiskTree(home.data_path()).read(_SIGNED_HERE) or b"").decode(errors="replace").split()
