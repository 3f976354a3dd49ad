"""Mending a plain `git revert`: the receipts that it deleted come back, and the reversal is approved."""

from __future__ import annotations

from collections.abc import Mapping, Set

from engram import limits
from engram.admin.policy_plans import plan_policy, policy_on_disk
from engram.admin.restore import intact_records
from engram.approval.drafting_drafting import Drafter, change_to, item_for, warn_of_dependents
from engram.approval.plan import Action, Change, Item, Plan, Verdict
from engram.formats.layout import POLICY_PATH
from engram.formats.memory import id_of_path
from engram.git.history import CommitTree, past_files
from engram.git.location import Store, shown_path
from engram.git.objects import read_objects
from engram.git.repository import Git
from engram.git.tree_tree import FILE, FOLDER, UNSETTLED, DiskTree, Tree
from engram.index.database import Index
from engram.index.ledger import Ledger
from engram.index.open_store import OpenStore
from engram.index.queries import BAD
from engram.recall.permanence import lasting_receipts, lasting_traces
from engram.recall.view import View
from engram.text import content_hash, count, decode, normalise
from engram.trust.problems import FileStatus


class _Overlaid:
    """A tree as it would be with some files added or replaced."""

    def __init__(self, below: Tree, files: Mapping[str, str]) -> None:
        self._below, self._files = below, files

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        return self._files[path].encode()[: limit + 1] if path in self._files else self._below.read(path, limit)

    def entries(self, folder: str) -> dict[str, str]:
        start = f"{folder}/" if folder else ""
        added = (path[len(start) :].partition("/") for path in self._files if path.startswith(start))
        return self._below.entries(folder) | {name: FOLDER if deeper else FILE for name, deeper, _ in added}

    def stamp(self, folder: str) -> str:
        return UNSETTLED


def plan_repair(view: View, base: str | None) -> Plan:
    """Plans to bring back what the branch ever had or, with a base, only what that has."""
    opened = view.open_stores[0]
    store, disk = opened.store, DiskTree(opened.store.path)
    lost = _lost_files(store, base)
    trial = Index(_Overlaid(disk, lost), opened.index.pin, searchable=False).update()
    receipts = sorted(lasting_receipts(trial) & lost.keys())
    files = {path: lost[path] for path in (*receipts, *sorted(lasting_traces(trial, lost.keys())))}
    if not files:
        return Plan(message="No receipt or evidence is lost, so there is nothing to repair. See `engram verify`.")
    # The new receipt has to follow the restored ones, so the approval too must see the store with them in it.
    opened.index = index = Index(_Overlaid(disk, files), opened.index.pin, searchable=False).update()

    plan = Plan()
    signed = {content_hash(text) for text in index.authority.heads.values()}
    if index.file_hash(POLICY_PATH) in set(index.authority.accepted.values()) - signed:
        plan = plan_policy(opened, policy_on_disk(opened), "Revert the policy")
    what = f"{count(len(receipts), 'receipt')} and {count(len(files) - len(receipts), 'trace')}"
    restoring = Item(
        1, "records", what, verdict=Verdict.UPDATE, action=Action.RESTORE, path=shown_path(store.file("traces"))
    )
    restoring.reason, restoring.files = "from git history", {(store, path): text for path, text in files.items()}
    plan.candidates, plan.today = [restoring], view.today
    ledger = Ledger.of(index)
    touched = {change.id for path in receipts for change in ledger.changes_in(path.rpartition("/")[2])}
    drafter, texts = Drafter(view), _reverted_texts(store, touched)
    for identifier in sorted(touched):
        item = _reversal(drafter, opened, len(plan.candidates) + 1, identifier, texts)
        if item:
            item.needs = {restoring.n}
            plan.candidates.append(item)
    return plan


def _lost_files(store: Store, base: str | None) -> dict[str, str]:
    """Returns the intact receipts and traces that this branch had, and the disk no longer has."""
    git, disk, folder = Git.of(store), DiskTree(store.path), f"{store.prefix}traces/"
    deleted = past_files(store, "traces/**", "--diff-filter=DMT", "HEAD")
    with read_objects(git) as objects:
        committed = CommitTree(objects, objects.listing("HEAD", folder), store.prefix).files
        changed = git.paths("diff-index", "--name-only", "HEAD", "--", f":(literal){folder}")
        uncommitted = committed.keys() & {path.removeprefix(store.prefix) for path in changed}
        versions = [*((path, committed[path].object) for path in uncommitted), *deleted]
        if base:
            wanted = CommitTree(objects, objects.listing(git.require_commit(base), folder), store.prefix).files
            versions = [(path, wanted[path].object) for path in wanted.keys() & dict(versions).keys()]
    # The oldest intact copy has the last word.
    intact = intact_records(store, versions)
    return {path: text for path, text in intact.items() if normalise(disk.read(path) or b"") != text.encode()}


def _reverted_texts(store: Store, identifiers: Set[str]) -> dict[str | None, bytes]:
    """Returns past versions of these memories, by hash, in one walk of the history: a revert may undo thousands."""
    with read_objects(Git.of(store)) as objects:
        versions = past_files(store, "memory/**", "--diff-filter=DM", "HEAD")
        found = (objects.blob(name) for path, name in versions if id_of_path(path) in identifiers)
        return {content_hash(data): data for data in found}


def _reversal(
    drafter: Drafter, opened: OpenStore, n: int, identifier: str, texts: Mapping[str | None, bytes]
) -> Item | None:
    """Approves what the revert left: no file, or an earlier version."""
    rows = opened.memories.rows(BAD.with_id(identifier))
    current = Ledger.of(opened.index).history_of(identifier).current
    if not rows:
        return None
    row = rows[0]
    name = shown_path(opened.store.file(row.path))
    if not current or (row.status != FileStatus.REPLAYED and row.sha256 is not None):
        return Item(n, "memory", identifier, blocked=f"{name} is {row.status}. After this, run `engram review`.")
    content = decode(texts.get(current.sha256, b""), name, limits.MEMORY_BYTES)
    reverted = drafter.entry(opened.store, content, retiring=True) if content else None
    if row.sha256 is None:
        item = item_for(n, reverted) if reverted else Item(n, "memory", identifier, identifier, path=name)
        item.reason = "the file is removed"
        item.changes = [Change(opened.store, identifier, Action.REMOVE, current.source, row.path, None)]
        warn_of_dependents(item, drafter.view, identifier)
    else:
        text = decode(opened.index.tree.read(row.path) or b"", name, limits.MEMORY_BYTES)
        earlier = drafter.entry(opened.store, text, row.path)
        item = item_for(n, earlier, old_text=reverted.body.text if reverted else None)
        item.changes = [change_to(earlier, Action.REVERT, row.path)]
    item.verdict, item.action = Verdict.UPDATE, Action.REVERT
    return item
