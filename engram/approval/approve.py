"""The one function that writes memory or policy."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto

from engram.approval.commit_message import commit_message
from engram.approval.endorsements import Endorsement
from engram.approval.plan import Action, Change, Item, Plan, PolicyChange
from engram.approval.signing import Receipts
from engram.errors import Refused
from engram.formats.layout import POLICY_PATH
from engram.git import journal, keys, refs
from engram.git.files import write_files
from engram.git.location import Store
from engram.git.repository import Git, unfinished_operation
from engram.git.transaction import Transaction
from engram.recall.view import View
from engram.trust import joins


class Warrant(Enum):
    """The ground on which a plan is signed. `who_signs`, in flow.py, gives all but the last."""

    # A person at a terminal, or a script or CI outside an agent's shell.
    PERSON = auto()
    # The person's own yes in a chat, as the hooks recorded it.
    CHAT_YES = auto()
    # Autosave, or an MCP server with --allow-promote.
    SET_UP = auto()
    SCRATCH = auto()
    # The root of a new store, which holds no memory and has the default policy.
    EMPTY_STORE = auto()


def stores_written(plan: Plan, items: Sequence[Item]) -> set[Store]:
    """Returns the stores that signing the plan's policy and these items would commit to."""
    stores = {change.store for item in items for change in item.changes}
    stores |= {store for item in items for store, _ in item.files}
    stores |= {item.store for item in items if isinstance(item, Endorsement) and item.store}
    if plan.policy:
        stores.add(plan.policy.store)
    return stores


def approve(
    view: View | None, plan: Plan, items: Sequence[Item], warrant: Warrant, via: str, key: str | None = None
) -> None:
    """Signs and commits the plan's policy and the given items, and records the result in the plan.

    The caller holds the writer locks, and built the plan while holding them. Only a new store has no view.
    """
    if not isinstance(warrant, Warrant) or (warrant == Warrant.EMPTY_STORE and (view or items)):
        raise Refused("Nothing was signed: this change did not go through the check of who signs.")
    if plan.policy and view and not items and _ends_a_conflict(view, plan.policy):
        plan.receipts += _sign_and_stage(view, plan.policy, via, key)
        return
    stores = stores_written(plan, items)
    parts = [_sign(view, store, plan, items, via, key) for store in sorted(stores, key=lambda store: store.personal)]
    journal.commit([transaction for transaction, _ in parts])
    for transaction, receipts in parts:
        plan.commit = plan.commit or transaction.commit
        plan.receipts += receipts.names
        plan.unendorsed += receipts.unendorsed
        # It only lets `git log` show names, and the next approval writes it again.
        with suppress(OSError):
            keys.write_signers(transaction.store, receipts.policy)
    for item in items:
        for (store, path), content in item.inbox_files.items():
            if store not in stores:
                write_files(store, {path: content})
    plan.written = list(dict.fromkeys(item.id for item in items if item.id))


def _sign(
    view: View | None, store: Store, plan: Plan, items: Sequence[Item], via: str, key: str | None
) -> tuple[Transaction, Receipts]:
    """Returns one store's part of an approval, with its receipts signed and nothing written."""
    git = Git.of(store)
    git.check_supported()
    operation = unfinished_operation(store)
    if operation:
        raise Refused(f"A {operation} is unfinished in {git.folder}. Complete or abort it, then approve.")
    # Read first: a passphrase can keep the signer waiting for minutes.
    base = refs.read_head(git)
    signer = keys.signer_for(git, key)
    policy_change = plan.policy if plan.policy and plan.policy.store == store else None
    mine = [item for item in items if any(change.store == store for change in item.changes)]
    changes = _merged([change for item in mine for change in item.changes if change.store == store])

    receipts = Receipts(view.opened(store) if view else None, policy_change, signer, keys.own_name(git), via)
    receipts.add_changes(changes, {item.proposal.credited for item in mine if item.proposal} - {""}, plan.digest)
    endorsed = [item for item in items if isinstance(item, Endorsement) and item.store == store]
    if endorsed:
        receipts.add_endorsement(endorsed)

    files: dict[str, str | None] = {}
    if policy_change:
        files |= {POLICY_PATH: policy_change.text, **(policy_change.files or {})}
    files |= {path: text for item in items for (owner, path), text in item.files.items() if owner == store}
    files |= {path: None for change in changes for path in change.vacated}
    files |= {change.path: change.content for change in changes}
    transaction = Transaction(
        store,
        git,
        signer,
        base,
        committed=files | receipts.sign(),
        local={path: text for item in items for (owner, path), text in item.inbox_files.items() if owner == store},
        message=commit_message(
            policy_change, mine or [item for item in items if item.store == store], changes, receipts.names, via
        ),
        identity=keys.commit_identity(git, receipts.approver.name),
        new_root=receipts.new_root,
    )
    return transaction, receipts


def _ends_a_conflict(view: View, change: PolicyChange) -> bool:
    """Says whether git has stopped in a merge, or the like, that left the policy's history to be joined."""
    opened = view.opened(change.store)
    is_join = opened is not None and not change.is_root and joins.is_needed(opened.index.authority)
    return is_join and unfinished_operation(change.store) is not None


def _sign_and_stage(view: View, change: PolicyChange, via: str, key: str | None) -> list[str]:
    """Signs a policy and leaves it for the person's own commit, since no other can be made until theirs is."""
    store, git = change.store, Git.of(change.store)
    receipts = Receipts(view.opened(store), change, keys.signer_for(git, key), keys.own_name(git), via)
    # The receipt goes first: after a crash, `restore` can write the rest from it.
    files = {**receipts.sign(), POLICY_PATH: change.text, **(change.files or {})}
    write_files(store, files)
    git.run("update-index", "--add", "--remove", "--", *(store.prefix + path for path in files))
    return receipts.names


def _merged(changes: Sequence[Change]) -> list[Change]:
    """Returns one change for each id, since a batch may add a memory and then update it."""
    merged: dict[str, Change] = {}
    for change in changes:
        earlier = merged.get(change.id)
        if earlier:
            action = Action.ADD if earlier.action == Action.ADD else change.action
            change = change._replace(action=action, vacated=(*earlier.vacated, *change.vacated))
        merged[change.id] = change
    return list(merged.values())
