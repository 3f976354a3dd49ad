"""Writing files and their commit so that a crash leaves all of it or none, and finishing an interrupted approval.

The order is: sign, write the journal, lock git's index, write the files, update the index, move the ref, unlock.
If the index were free at any point in between, a racing `git commit -a` could delete the approval.
"""

from __future__ import annotations

import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from engram import home
from engram.errors import EngramError, Refused
from engram.formats.layout import POLICY_PATH, RECEIPTS, is_under
from engram.git import commits, keys
from engram.git.files import PreparedFiles
from engram.git.keys import Signer
from engram.git.location import Store, shown_path
from engram.git.lock import GIT_WAIT_SECONDS, POLL_SECONDS, wait_for_git
from engram.git.repository import Git, unfinished_operation
from engram.git.tree import DiskTree
from engram.text import content_hash, replace_file, write_atomically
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
                "Once that is fixed, any engram command finishes it."
            ) from error
    for transaction in transactions:
        # The approval is complete, and the next one tries these again.
        with suppress(OSError, EngramError):
            keys.fix_signers_setting(transaction.git, transaction.store)
            transaction.git.maintain()


def roll_forward(store: Store, wait: float = GIT_WAIT_SECONDS) -> None:
    """Finishes an interrupted approval. Call with the writer lock held. `wait` is for git's own locks."""
    if not os.path.exists(store.journal):
        return
    transaction = Transaction.from_journal(store)
    try:
        if transaction.is_decided():
            with index_lock(store, wait):
                _resume(transaction, wait)
        transaction.drop_journal()
    except (OSError, EngramError) as error:
        raise Unfinished(
            f"An earlier approval in {shown_path(store.path)} was interrupted, and cannot be finished yet. "
            f"{_cause(error)} Once that is fixed, any engram command finishes it."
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
            wait_for_ref_locks(transaction.store, transaction.base, GIT_WAIT_SECONDS)
            transaction.write_journal()
        for transaction, files in zip(transactions, prepared, strict=True):
            index_locks.enter_context(index_lock(transaction.store, GIT_WAIT_SECONDS))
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
            raise EngramError(f"{_cause(error)} Nothing was written. Fix that, then try again.") from error
        raise
    return prepared


def _catch_up(transaction: Transaction) -> None:
    """Builds the commit again on any that were made while the approval was being signed."""
    head = read_head(transaction.git)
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
    stage(transaction.store, transaction.committed)
    while not move_head(transaction.store, transaction.base, transaction.commit, transaction.subject):
        # The git of a killed approval may have got there after all.
        if is_on_a_branch(transaction.git, transaction.commit):
            return
        # A `git commit` lets go of the index before it moves the branch.
        transaction.draft(read_head(transaction.git))
        transaction.write_journal()


def _resume(transaction: Transaction, wait: float) -> None:
    store, git = transaction.store, transaction.git
    drop_abandoned_ref_locks(store, transaction.base, transaction.commit)
    if is_on_a_branch(git, transaction.commit):
        return
    operation = unfinished_operation(store)
    if operation:
        raise EngramError(f"A {operation} is unfinished in {git.folder}. Complete or abort it.")
    head = read_head(git)
    if head != transaction.base and not transaction.lacking_in(head):
        # Someone has committed its files by hand.
        return
    if not transaction.fits(head):
        park_commit(transaction, head)
        return
    # A file that someone has edited since the crash keeps the edit, and shows up as modified.
    now = transaction.hashes_on_disk()
    files = PreparedFiles(
        store, {path: text for path, text in transaction.files.items() if now[path] == transaction.before[path]}
    )
    files.prepare()
    _put_in_place(transaction, files)
    wait_for_ref_locks(store, head, wait)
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


# One store's part of an approval, and the journal that keeps it until it is written.


@dataclass
class Transaction:
    store: Store
    git: Git
    signer: Signer
    # What the commit is built on.
    base: Head
    # By path in the store. None deletes.
    committed: dict[str, str | None]
    # Inbox files, which git never sees.
    local: dict[str, str | None]
    message: str
    identity: str
    new_root: str | None = None
    commit: str = ""
    # The hash that each file had at the start.
    before: dict[str, str | None] = field(default_factory=dict)
    # In an approval of two stores: the other's journal, and one of its receipts.
    partner: tuple[str, str] | None = None

    @property
    def files(self) -> dict[str, str | None]:
        """Returns the files in the order of writing: new ones, then receipts, then those that are replaced.

        New files are not served until their receipt is there, and then all at once.
        """

        def turn(path: str) -> int:
            if is_under(path, RECEIPTS):
                return 1
            return 2 if self.before.get(path) else 0

        return {path: self.committed[path] for path in sorted(self.committed, key=turn)} | self.local

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    def hashes_on_disk(self) -> dict[str, str | None]:
        tree = DiskTree(self.store.path)
        hashes = {}
        for path in (*self.committed, *self.local):
            data = tree.read(path)
            hashes[path] = None if data is None else content_hash(data)
        return hashes

    def draft(self, base: Head) -> None:
        """Signs the commit, which no branch holds yet."""
        message = self.message
        if self.git.is_on("format.signOff"):
            message += f"Signed-off-by: {self.identity}\n"
        with commits.open_objects(self.git) as objects:
            tree = commits.write_tree(objects, base.commit, self.store.prefix, self.committed)
            self.commit = commits.write_commit(objects, tree, base.commit, message, self.identity, self.signer)
        self.base = base

    def lacking_in(self, head: Head) -> set[str]:
        """Returns the paths at which that commit differs from the approval."""
        if head.commit is None:
            return set(self.committed)
        with commits.open_objects(self.git) as objects:
            tree = commits.write_tree(objects, head.commit, self.store.prefix, self.committed)
        return self._differences(head.commit, tree)

    def fits(self, head: Head) -> bool:
        """Tells whether it is still the same branch and policy, and nobody else has changed these files."""
        if head == self.base:
            return True
        if head.branch != self.base.branch or head.commit is None:
            return False
        if self.base.commit and not self.git.commit_of(self.base.commit):
            return False
        changed = self._differences(self.base.commit or commits.EMPTY_TREE, head.commit)
        if POLICY_PATH in changed and POLICY_PATH not in self.committed:
            return False
        return changed.isdisjoint(self.committed) or changed.isdisjoint(self.lacking_in(head))

    def wait_for(self, other: Transaction) -> None:
        """Makes this journal count only once the other's is written, so that both count or neither."""
        receipt = next(path for path in other.committed if is_under(path, RECEIPTS))
        self.partner = other.store.journal, other.store.file(receipt)

    def is_decided(self) -> bool:
        if self.partner is None:
            return True
        journal, receipt = self.partner
        with suppress(FileNotFoundError), open(journal, "rb") as file:
            if os.path.basename(receipt).encode() in file.read():
                return True
        return os.path.exists(receipt)

    def write_journal(self) -> None:
        record = {name: value for name, value in vars(self).items() if name not in ("store", "git")}
        record["signer"] = asdict(self.signer)
        write_atomically(self.store.journal, json.dumps(record).encode(), scratch_folder(self.store), durable=True)

    def drop_journal(self) -> None:
        clear_scratch(self.store)
        with suppress(FileNotFoundError):
            os.unlink(self.store.journal)

    @classmethod
    def from_journal(cls, store: Store) -> Transaction:
        try:
            with open(store.journal, "rb") as file:
                record = json.load(file)
            record |= {"signer": Signer(**record["signer"]), "base": Head(*record["base"])}
            return cls(store, Git.of(store), **record)
        except (ValueError, KeyError, TypeError):
            raise EngramError(
                f"{store.journal}, the record of an interrupted approval, is damaged. "
                "Delete it, then run `engram verify`."
            ) from None

    def _differences(self, old: str, new: str) -> set[str]:
        prefix = self.store.prefix
        names = self.git.run("diff-tree", "-r", "-z", "--name-only", old, new).split("\0")
        return {name.removeprefix(prefix) for name in names if name and name.startswith(prefix)}


# Git's index: locking it in a way that a crash cannot leave locked, and bringing it up to date.

# Tells a lock left by a killed approval from one of git's.
_MARK = b"Engram is writing an approval. If it was interrupted, any engram command finishes it and removes this.\n"


@contextmanager
def index_lock(store: Store, wait: float) -> Iterator[None]:
    """Keeps `git add`, `commit`, `checkout` and `merge` out. Call with the writer lock held."""
    lock = _index(store) + ".lock"
    deadline = time.monotonic() + wait
    _unlock(lock)
    marked = Path(scratch_folder(store), "mark")
    marked.unlink(missing_ok=True)
    marked.write_bytes(_MARK)
    try:
        while not _try_to_lock(marked, lock):
            wait_for_git(lock, deadline)
        yield
    finally:
        _unlock(lock)


def stage(store: Store, paths: Iterable[str]) -> None:
    """Records the files in git's index as they are on the disk. Call with the index locked."""
    index = _index(store)
    # A name of its own: the git of a killed approval may still be running.
    copy = os.path.join(scratch_folder(store), f"index-{os.urandom(8).hex()}")
    # The copy keeps the index's time, by which git notices files changed in the same instant.
    with suppress(FileNotFoundError):
        shutil.copy2(index, copy)
    prefix = store.prefix
    names = b"".join(os.fsencode(prefix + path) + b"\0" for path in sorted(paths))
    Git.of(store).run(
        "update-index", "--add", "--remove", "-z", "--stdin", data=names, environment={"GIT_INDEX_FILE": copy}
    )
    replace_file(copy, index)


def scratch_folder(store: Store) -> str:
    """Makes and returns the folder for fragments, beside the journal. Only the holder of the writer lock uses it."""
    os.makedirs(_scratch(store), exist_ok=True)
    return _scratch(store)


def clear_scratch(store: Store) -> None:
    shutil.rmtree(_scratch(store), ignore_errors=True)


def _try_to_lock(marked: Path, lock: str) -> bool:
    with suppress(FileExistsError):
        try:
            # A link appears with its mark already in it.
            os.link(marked, lock)
        except OSError:
            # FAT and some shared folders have no links.
            with open(lock, "xb") as file:
                file.write(_MARK)
        return True
    return False


def _unlock(lock: str) -> None:
    with suppress(FileNotFoundError):
        with open(lock, "rb") as file:
            ours = file.read(len(_MARK) + 1) == _MARK
        if ours:
            os.unlink(lock)


def _index(store: Store) -> str:
    return os.path.join(store.git_dir or "", "index")


def _scratch(store: Store) -> str:
    return os.path.join(os.path.dirname(store.journal), "scratch")


# An interrupted approval that no longer fits the checkout, after a switch of branch or a pull.

BRANCH_PREFIX = "engram/interrupted-"


def park_commit(transaction: Transaction, head: Head) -> None:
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
    stage(transaction.store, restored)


def _hash(text: str | None) -> str | None:
    return None if text is None else content_hash(text.encode(errors="surrogateescape"))


# Where HEAD is, and moving it.

# Git holds a ref's lock for an instant, and itself gives up on one after a tenth of a second.
_ABANDONED_SECONDS = 1.0
# With reftable, one lock covers every ref, so a large fetch may hold it for longer.
_TABLE_LOCK = os.path.join("reftable", "tables.list.lock")
_TABLE_ABANDONED_SECONDS = 3.0


class Head(NamedTuple):
    # A full ref name, or HEAD when detached.
    branch: str
    # None on an unborn branch.
    commit: str | None


def read_head(git: Git) -> Head:
    found = git.attempt("rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--")
    if found.returncode:
        return Head(git.run("symbolic-ref", "HEAD"), None)
    commit, branch = os.fsdecode(found.stdout).split("\n")[:2]
    return Head(branch, commit)


def move_head(store: Store, old: Head, commit: str, reason: str) -> bool:
    """Moves HEAD by compare-and-swap, and returns False if someone else moved it first."""
    git = Git.of(store)
    try:
        git.run("update-ref", "-m", reason, "HEAD", commit, old.commit or "")
    except EngramError:
        wait_for_ref_locks(store, old, GIT_WAIT_SECONDS)
        if read_head(git) != old:
            return False
        git.run("update-ref", "-m", reason, "HEAD", commit, old.commit or "")
    return True


def is_on_a_branch(git: Git, commit: str) -> bool:
    return git.attempt("merge-base", "--is-ancestor", commit, "HEAD").returncode == 0 or bool(
        git.attempt("for-each-ref", "--count=1", "--contains", commit).stdout
    )


def wait_for_ref_locks(store: Store, head: Head, wait: float) -> None:
    deadline = time.monotonic() + wait
    for lock in _locks(store, head):
        wait_for_git(lock, deadline)


def drop_abandoned_ref_locks(store: Store, head: Head, commit: str) -> None:
    """Deletes the locks that a killed approval's git left: those that follow the journal, fit it, and last."""
    journal_time = os.stat(store.journal).st_mtime
    for lock in _locks(store, head):
        with suppress(FileNotFoundError):
            made = os.stat(lock).st_mtime
            if made < journal_time or not _may_be_ours(lock, commit):
                continue
            patience = _TABLE_ABANDONED_SECONDS if lock.endswith(_TABLE_LOCK) else _ABANDONED_SECONDS
            # The clock may have been set back since.
            deadline = min(made, time.time()) + patience
            while os.stat(lock).st_mtime == made and time.time() < deadline:
                time.sleep(POLL_SECONDS)
            if os.stat(lock).st_mtime == made:
                os.unlink(lock)


def _may_be_ours(lock: str, commit: str) -> bool:
    # A reftable's lock holds the names of tables, which do not tell whose update it is.
    return lock.endswith(_TABLE_LOCK) or Path(lock).read_bytes().strip() in (b"", commit.encode())


def _locks(store: Store, head: Head) -> list[str]:
    """Returns the paths that git locks to move HEAD."""
    git_dir, common_dir = store.git_dir or "", store.common_dir or ""
    if os.path.isdir(os.path.join(common_dir, "reftable")):
        return sorted({os.path.join(git_dir, _TABLE_LOCK), os.path.join(common_dir, _TABLE_LOCK)})
    locks = [os.path.join(git_dir, "HEAD.lock")]
    if head.branch != "HEAD":
        locks.append(os.path.join(common_dir, *f"{head.branch}.lock".split("/")))
    return locks
