"""Keys and roots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Unpack

from engram.api.approving import Approving
from engram.approval.consent import Consent, settle
from engram.changes import key_changes, roots
from engram.errors import Refused
from engram.index.open_store import Shelf
from engram.plans.plan import Plan
from engram.recall.view import Library
from engram.ssh.signatures import fingerprint
from engram.store import keys
from engram.store.git import Git
from engram.store.location import Store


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


class Trusting(Approving):
    """With `personal`, each method is about the personal store."""

    def keys_add(
        self,
        name: str,
        key: str,
        *,
        admin: bool = False,
        sources: Sequence[str] = (),
        personal: bool = False,
        **consent: Unpack[Consent],
    ) -> Plan:
        """Lets a key approve: every source, or those named. `key` is a public key, or its file."""
        store = self._chosen(personal)
        return self._settle(lambda *_: key_changes.plan_add(Shelf.open(store), name, key, admin, sources), **consent)

    def keys_remove(
        self,
        name: str,
        *,
        revoke: bool = False,
        since: str | None = None,
        personal: bool = False,
        **consent: Unpack[Consent],
    ) -> Plan:
        """Removes every key of a name, or one by its fingerprint.

        What it approved stays good, unless `revoke` takes back all, or `since` all after a commit or from a date.
        """
        store = self._chosen(personal)
        return self._settle(lambda *_: key_changes.plan_remove(Shelf.open(store), name, revoke, since), **consent)

    def keys_list(self, *, personal: bool = False) -> Keys:
        """The approvers of the signed policy, and those of earlier ones."""

        def read() -> Keys:
            index = Shelf.open(self._chosen(personal)).index
            authority = index.authority
            sql = "SELECT key, count(*) FROM receipts WHERE kind = 'memory' AND store = ? GROUP BY key"
            signed = dict(index.db.execute(sql, (authority.root,)))
            found = Keys(authority.root, [], [])
            for key, held in authority.grants.items():
                present = authority.policy.approvers.get(key)
                name, _, admin, sources, add_only = present or held[-1]
                entry = Key(name, key, admin, list(sources), add_only, fingerprint(key), signed.get(key, 0))
                (found.keys if present else found.removed).append(entry)
            return found

        return self._mending(read)

    def keys_signers(self, *, personal: bool = False) -> str:
        """The approvers as an OpenSSH allowed-signers file. The copy that `init` gave to git is renewed too."""
        store = self._chosen(personal)
        policy = self._mending(lambda: Shelf.open(store).index.authority.policy)
        if store.common_dir:
            keys.write_signers(store, policy)
        return keys.allowed_signers(policy)

    def trust_reset(self, *, key: str | None = None, personal: bool = False, **consent: Unpack[Consent]) -> Plan:
        """Approves today's content under a new root, whose only admin is `key`, or else the configured key."""
        store = self._chosen(personal)
        git = Git.of(store)
        signer = keys.signer_for(git, key)

        def build(library: Library, _: frozenset[int]) -> Plan:
            return roots.plan_reset(library, keys.own_name(git), signer.public_key)

        plan = self._mending(
            lambda: settle(lambda: roots.library_to_reset(store), self._workspace, build, signer.key, **consent)
        )
        if plan.commit:
            keys.remember_key(git, signer)
            plan.message = (
                f"The store has a new root, in the signed commit {plan.commit[:10]}. Push it, and tell everyone "
                f"by another way than git to run:\n  engram trust accept {plan.receipts[0]}"
            )
        return plan

    def trust_accept(self, root: str | None = None, *, personal: bool = False, dry_run: bool = False) -> roots.Root:
        """Trusts the store's root from now on, in this clone. Naming it refuses any other."""
        return roots.accept(self._chosen(personal), root, dry_run)

    def trust_pick(self, receipt: str, *, personal: bool = False) -> roots.Pick:
        """Chooses, in this clone, between policies whose admins removed each other."""
        return roots.pick(self._chosen(personal), receipt)

    def _chosen(self, personal: bool) -> Store:
        store = self._stores()[-1 if personal else 0]
        if personal and not store.personal:
            raise Refused("There is no personal store yet. It is made when you first save with --scope global.")
        return store
