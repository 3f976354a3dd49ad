"""One store's part of an approval, and the journal that keeps it until it is written."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from engram.errors import EngramError
from engram.formats.layout import POLICY_PATH, RECEIPTS, is_under
from engram.git import commits
from engram.git.location import Store
from engram.git.refs import Head
from engram.git.repository import Git
from engram.git.signer import Signer
from engram.git.staging import clear_scratch, scratch_folder
from engram.git.tree_tree import DiskTree
from engram.text import content_hash, write_atomically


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
