"""A store as one commit has it, and what a merge has taken out of it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress

from engram.formats.layout import receipt_path
from engram.git.history import CommitTree
from engram.git.location import shown_path
from engram.git.repository import Git
from engram.index.copies import survey_copy
from engram.index.database import Index
from engram.recall.permanence import lasting_receipts, lasting_traces
from engram.trust import upstreams
from engram.trust.authority import Pin, Untrusted
from engram.trust.merge_rules import Lasting


class Snapshot:
    """It is verified under the given root, else under an accepted one, else under its one newest root."""

    def __init__(self, tree: CommitTree, place: str, accepted: Collection[str] = (), root: str | None = None) -> None:
        self.tree = tree
        # A folder on the disk, or the name of a branch and a colon.
        self._place = place
        self._copies: dict[str, Index | None] = {}
        # Exactly one of these two is set.
        self.index: Index | None = None
        self.fault: Untrusted | None = None
        for candidate in [] if root else sorted(accepted):
            if receipt_path(candidate) in tree.files:
                with suppress(Untrusted):
                    self.index = Index(tree, Pin(candidate), searchable=False).update()
                    return
        try:
            self.index = Index(tree, Pin(root), searchable=False).update()
        except Untrusted as error:
            self.fault = error

    def shown(self, path: str = "", folder: str = "") -> str:
        """Spells a path of the store, or of a folder in it, for a person."""
        path = folder + path
        if self._place.endswith(":"):
            return self._place + path
        return shown_path(os.path.normpath(os.path.join(self._place, path)))

    def copy(self, name: str) -> Index | None:
        """Returns the copy of an upstream, or None if the policy names no such one, or it cannot be read."""
        if name not in self._copies:
            self._copies[name] = None
            if self.index and name in self.index.authority.policy.upstreams:
                with suppress(Untrusted):
                    self._copies[name] = survey_copy(self.index, name)
        return self._copies[name]

    def open_copy(self, index: Index, name: str) -> Index:
        """Opens a copy for `judge`, which wants the error of one that cannot be read."""
        return self.copy(name) or survey_copy(index, name)


def shown_in(git: Git, path: str) -> str:
    """Spells a path of the repository for a person."""
    return shown_path(os.path.normpath(os.path.join(git.folder, path)))


def lasting_and_touched(before: Snapshot, after: Snapshot) -> Iterator[Lasting]:
    """Yields the base's receipts and evidence that last, and that the merge touches."""
    assert before.index and after.index
    touched = _touched(before, after, "traces/")
    if touched:
        for path in (lasting_receipts(before.index) & touched) | lasting_traces(after.index, touched):
            yield Lasting(path, before.index.file_hash(path), after.index.file_hash(path))


def lasting_and_touched_in_copies(before: Snapshot, after: Snapshot) -> Iterator[Lasting]:
    """Yields the same for the receipts of each upstream whose entry in the policy is unchanged."""
    assert before.index and after.index
    for name, upstream in after.index.authority.policy.upstreams.items():
        if upstreams.may_be_replaced(before.index.authority.policy.upstreams.get(name), upstream):
            continue
        folder = f"{upstreams.folder_of(name)}/"
        touched = _touched(before, after, f"{folder}traces/")
        old_copy = before.copy(name) if touched else None
        for path in lasting_receipts(old_copy) if old_copy else ():
            if folder + path in touched:
                yield Lasting(
                    folder + path, before.index.file_hash(folder + path), after.index.file_hash(folder + path)
                )


def _touched(before: Snapshot, after: Snapshot, folder: str) -> set[str]:
    old, new = before.tree.files, after.tree.files
    return {path for path, listed in old.items() if path.startswith(folder) and new.get(path) != listed}
