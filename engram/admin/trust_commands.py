"""The commands on keys and roots, and the one that restores what was signed."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from engram.admin import roots
from engram.admin.keys import plan_add, plan_remove, plan_replace
from engram.admin.restore import Restored, restore, restore_root
from engram.agent_shell import require_person
from engram.approval.consent import Consent
from engram.approval.flow import locked, seek_approval
from engram.approval.plan import Plan, Revisions
from engram.errors import Refused
from engram.formats.receipt import fingerprint
from engram.git import branch
from engram.git.keys import allowed_signers, own_name, remember_key, signer_for, write_signers
from engram.git.location import Store, branch_store, store_at
from engram.git.repository import Git
from engram.index.ledger import Ledger
from engram.index.open_store import OpenStore
from engram.recall.stores import Stores
from engram.recall.view import View


class Key(NamedTuple):
    name: str
    key: str
    admin: bool
    sources: list[str]
    add_only: bool
    fingerprint: str
    # How many receipts of memory it has signed.
    approvals: int


class Keys(NamedTuple):
    store_id: str
    keys: list[Key]
    # With the rights that they last had.
    removed: list[Key]


def keys_add(
    stores: Stores,
    name: str,
    key: str,
    *,
    admin: bool = False,
    sources: Sequence[str] = (),
    personal: bool = False,
    consent: Consent,
) -> Plan:
    """Lets a key approve: every source, or those named. `key` is a public key, or its file."""
    store = _chosen(stores, personal)
    named = [sources] if isinstance(sources, str) else sources
    return seek_approval(stores, lambda *_: plan_add(OpenStore.open(store), name, key, admin, named), consent)


def keys_replace(stores: Stores, name: str, key: str, *, personal: bool = False, consent: Consent) -> Plan:
    """Puts a new key in the place of a name's key, or of one named by its fingerprint, with the same rights."""
    store = _chosen(stores, personal)
    return seek_approval(stores, lambda *_: plan_replace(OpenStore.open(store), name, key), consent)


def keys_remove(
    stores: Stores,
    name: str,
    *,
    revoke: bool = False,
    since: str | None = None,
    personal: bool = False,
    consent: Consent,
) -> Plan:
    """Removes every key of a name, or one by its fingerprint.

    What it approved stays good, unless `revoke` takes back all, or `since` all after a commit or from a date.
    """
    store = _chosen(stores, personal)
    return seek_approval(stores, lambda *_: plan_remove(OpenStore.open(store), name, revoke, since), consent)


def keys_list(stores: Stores, *, personal: bool = False) -> Keys:
    """Lists the approvers of the signed policy, and those of earlier ones."""

    def read() -> Keys:
        index = OpenStore.open(_chosen(stores, personal)).index
        authority = index.authority
        signed = Counter(record.key for record in Ledger.of(index).signed_by(authority.grants))
        found = Keys(authority.root, [], [])
        for key, held in authority.grants.items():
            present = authority.policy.approvers.get(key)
            name, _, admin, sources, add_only = present or held[-1]
            entry = Key(name, key, admin, list(sources), add_only, fingerprint(key), signed.get(key, 0))
            (found.keys if present else found.removed).append(entry)
        return found

    return stores.retry_with_new_index(read)


def keys_signers(stores: Stores, *, personal: bool = False) -> str:
    """Returns the approvers as an OpenSSH allowed-signers file. The copy that `init` gave to git is renewed too."""
    store = _chosen(stores, personal)
    policy = stores.retry_with_new_index(lambda: OpenStore.open(store).index.authority.policy)
    if store.common_dir:
        write_signers(store, policy)
    return allowed_signers(policy)


class _StoreToReset(Stores):
    """Opens only one store, and does so even if that has lost its root."""

    def __init__(self, stores: Stores, store: Store) -> None:
        vars(self).update(vars(stores))
        self._store = store

    def view(self, actor: str | None = None) -> View:
        return roots.view_to_reset(self._store)


def trust_reset(stores: Stores, *, key: str | None = None, personal: bool = False, consent: Consent) -> Plan:
    """Approves today's content under a new root, whose only admin is `key`, or else the configured key."""
    store = _chosen(stores, personal)
    git = Git.of(store)
    signer = signer_for(git, key)

    def build(view: View, _: Revisions) -> Plan:
        return roots.plan_reset(view, own_name(git), signer.public_key)

    plan = seek_approval(_StoreToReset(stores, store), build, consent._replace(key=signer.key))
    if plan.commit:
        remember_key(git, signer)
        plan.message = (
            f"The store has a new root, in the signed commit {plan.commit[:10]}. Push it, and tell everyone "
            f"by another way than git to run:\n  engram trust accept {plan.receipts[0]}"
        )
    return plan


def trust_accept(
    stores: Stores, root: str | None = None, *, personal: bool = False, dry_run: bool = False
) -> roots.Root:
    """Trusts the store's root from now on, in this clone. Naming it refuses any other."""
    if not dry_run:
        require_person("trust a root")
    workspace = stores.workspace
    if not personal and not (workspace and (workspace.on_branch or roots.has_root(workspace, root))):
        place = branch_store(store_at(os.path.realpath(stores.folder)))
        offer = branch.find_offer(place) if place else None
        if offer:
            return roots.accept_branch(offer, root, dry_run)
    return roots.accept(_chosen(stores, personal), root, dry_run)


def trust_pick(stores: Stores, receipt: str, *, personal: bool = False) -> roots.Pick:
    """Chooses, in this clone, between policies whose admins removed each other."""
    require_person("choose between disputed policies")
    return roots.pick(_chosen(stores, personal), receipt)


def restore_files(stores: Stores, id: str | None = None) -> Restored:
    """Brings back the approved bytes of one memory or, with no id, of everything. Edits go to the inbox."""
    with locked(stores.existing()):
        result = Restored([], [], [])
        if id is None:
            for store in stores.existing():
                restore_root(store, result)
        return stores.read(lambda view: restore(view, id, result))


def _chosen(stores: Stores, personal: bool) -> Store:
    store = stores.existing()[-1 if personal else 0]
    if personal and not store.personal:
        raise Refused("There is no personal store yet. It is made when you first save with --scope global.")
    return store
