"""Adding, replacing and removing an approver's key: the plans, and the commands that run them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Unpack

from engram import limits
from engram.admin import roots
from engram.admin.policy_plans import plan_policy_edit
from engram.admin.restore import restore, restore_root
from engram.admin.results import Key, Keys, Pick, Restored, Root
from engram.agent_shell import require_person
from engram.approval.consent import ConsentOptions, read_consent
from engram.approval.flow import locked, seek_approval
from engram.approval.plan import Revisions
from engram.approval.results import Plan
from engram.errors import Refused
from engram.formats.layout import RECEIPTS
from engram.formats.policy import EVERYTHING, Approver
from engram.formats.policy_text import key_as_written
from engram.formats.receipt import Kind, fingerprint
from engram.formats.schema import read_date
from engram.formats.writing import plain_entry
from engram.git import branch
from engram.git.keys import (
    allowed_signers,
    check_public_key,
    literal_key,
    own_name,
    remember_key,
    signer_for,
    write_signers,
)
from engram.git.location import Store, branch_store, store_at
from engram.git.repository import Git, read_objects
from engram.index.database import OpenStore
from engram.index.ledger import Ledger
from engram.index.queries import VERIFIED
from engram.recall.view import Stores, View
from engram.text import count, one_line, read_text
from engram.trust.authority import Authority, folded_name
from engram.trust.succession import describe_rights


def plan_add(opened: OpenStore, name: str, given_key: str, admin: bool, sources: Sequence[str]) -> Plan:
    """Plans to add a key, or to give a listed one what is named.

    With no sources named, a person whom the store knows keeps those that they had, and anyone else gets all.
    """
    key = _public_key(given_key)
    authority = opened.index.authority
    policy = authority.policy
    unknown = set(sources) - {EVERYTHING, *policy.sources}
    if unknown:
        raise Refused(f"There is no source `{min(unknown)}`. The policy has {', '.join(policy.sources)}.")
    held = policy.approvers.get(key)
    if held and held.add_only:
        raise Refused(f"That is the add-only key {held.name}, which a program signs with. Give a person's key.")
    if held:
        wanted = [*held.sources, *sources]
        admin = admin or held.admin
    else:
        wanted = list(sources) or _usual_sources(authority, name, key)
    wanted = [EVERYTHING] if EVERYTHING in wanted else list(dict.fromkeys(wanted))
    if held and (held.name, held.admin, list(held.sources)) == (name, admin, wanted):
        return Plan(message=f"{name} already has these rights. See `engram keys list`.")
    approver = Approver(name, key, admin, tuple(wanted))
    plan = _plan_entry(opened, approver, held, f"{'Change' if held else 'Add'} the key of {name}")
    earlier = {record.name for record in Ledger.of(opened.index).signed_by([key])} - authority.keep
    if earlier and not held:
        plan.notices.append(f"{count(len(earlier), 'approval')} that this key has already signed will start to count.")
    if not held and key in authority.grants:
        plan.notices.append(f"This key, of {authority.name_of(key)}, was removed before. If it was stolen, cancel.")
    return plan


def plan_replace(opened: OpenStore, who: str, given_key: str) -> Plan:
    """Plans to put a new key in the place of an old one, with the same rights. What that approved stays good."""
    key = _public_key(given_key)
    authority = opened.index.authority
    listed = [old for old in _keys_of(opened, who) if old in authority.policy.approvers]
    if not listed:
        raise Refused(f"The key of {who} is already removed. Add the new one with `engram keys add NAME KEY`.")
    if len(listed) > 1:
        raise Refused(f"{who} has several keys. Name one by its fingerprint, from `engram keys list`.")
    old = authority.policy.approvers[listed[0]]
    if key == old.key:
        return Plan(message=f"That is already the key of {old.name}. See `engram keys list`.")
    if key in authority.grants:
        raise Refused(f"That key is, or was, the key of {authority.name_of(key)}. Make a new one with `ssh-keygen`.")
    plan = _plan_entry(opened, old._replace(key=key), old, f"Replace the key of {old.name}")
    plan.notices.append(f"If the old key was stolen, then run: engram keys remove {fingerprint(old.key)} --since REV")
    return plan


def plan_remove(opened: OpenStore, who: str, revoke: bool, since: str | None) -> Plan:
    """Plans to remove keys. One that is already removed can still have its approvals revoked."""
    authority, ledger = opened.index.authority, Ledger.of(opened.index)
    removed = _keys_of(opened, who)
    name = authority.name_of(removed[0])
    if not any(a.admin for key, a in authority.policy.approvers.items() if key not in removed):
        raise Refused(
            f"That would leave no admin. First add one with `engram keys add NAME KEY --admin`. If {name} has "
            "several keys, name one by its fingerprint from `engram keys list`."
        )
    approvals = ledger.signed_by(removed)
    signed = {record.name: record.time for record in (*approvals, *ledger.signed_by(removed, Kind.ENDORSEMENT))}
    distrusted: set[str] = set(signed) if revoke else set()
    notices: list[str] = []
    if since is not None:
        distrusted, notices = _signed_since(opened, signed, since)
    revoked = {record.name for record in approvals if record.name in distrusted}
    for receipt, endorsements in authority.endorsements.items():
        if distrusted.intersection(endorsements):
            revoked.add(receipt)
    if authority.policy.approvers.keys().isdisjoint(removed) and revoked.isdisjoint(authority.keep):
        return Plan(message=f"The key of {name} is already removed. See `engram keys list`.")

    def edit(document: Any, _: object) -> None:
        for position, key in reversed(list(enumerate(authority.policy.approvers))):
            if key in removed:
                del document[key_as_written("approvers", document)][position]

    plan = plan_policy_edit(opened, edit, f"Remove the key of {name}", revoked)
    if revoked:
        withheld = opened.memories.count(VERIFIED.signed_in(revoked))
        notices.append(
            f"{count(len(revoked), 'approval')} will be revoked, and {count(withheld, 'memory', 'memories')} "
            "withheld. Then run `engram review`: it brings back what the key changed, and shows what it added."
        )
    elif signed and since is None:
        notices.append("If the key was stolen, use --since REV or --revoke instead.")
    policies = ledger.signed_by(removed, Kind.POLICY)
    if (revoke or since) and any(record.name in authority.accepted for record in policies):
        others = ", ".join(a.name for key, a in authority.policy.approvers.items() if key not in removed)
        notices.append(f"The policies that this key signed stay in force. Check who else is listed: {others}.")
    plan.notices.extend(notices)
    return plan


def _plan_entry(opened: OpenStore, approver: Approver, in_place_of: Approver | None, subject: str) -> Plan:
    listed = list(opened.index.authority.policy.approvers)

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        entries = document[key_as_written("approvers", document)]
        if in_place_of:
            entries[listed.index(in_place_of.key)] = node(plain_entry(approver))
        else:
            entries.append(node(plain_entry(approver)))

    plan = plan_policy_edit(opened, edit, subject)
    plan.notices.insert(
        0, f"{approver.name} will {describe_rights(approver)}, with the key {fingerprint(approver.key)}."
    )
    return plan


def _usual_sources(authority: Authority, name: str, key: str) -> list[str]:
    """Returns the sources that this person has today, or else last had, or else all."""
    today = authority.policy.approvers.values()
    last = [held[-1] for held in authority.grants.values()]
    for approvers in (today, last):
        theirs = [a for a in approvers if not a.add_only and (a.key == key or folded_name(a.name) == folded_name(name))]
        if theirs:
            known = (EVERYTHING, *authority.policy.sources)
            return [source for approver in theirs for source in approver.sources if source in known]
    return [EVERYTHING]


def _public_key(given: str) -> str:
    text = given
    if not literal_key(given):
        path = os.path.expanduser(given)
        files = [file for file in (f"{path}.pub", path) if os.path.isfile(file)]
        text = read_text(files[0], limits.MEMORY_BYTES) if files else ""
    keys = set(filter(None, map(literal_key, text.splitlines())))
    if len(keys) != 1:
        # Not echoed: it may be a private key, pasted by mistake.
        cause = f"holds {len(keys)} keys" if keys else "is neither an SSH public key nor a file that holds one"
        raise Refused(f"KEY {cause}. Give one .pub file, or its line in quotes.")
    key = keys.pop()
    check_public_key(key)
    return key


def _keys_of(opened: OpenStore, who: str) -> list[str]:
    authority = opened.index.authority
    named = [key for key in authority.grants if who in (authority.name_of(key), fingerprint(key))]
    if named:
        return named
    if literal_key(who) or os.path.isfile(who):
        key = _public_key(who)
        if key in authority.grants:
            return [key]
    raise Refused(f"No approver has the name or key `{one_line(who, 60)}`. See `engram keys list`.")


def _signed_since(opened: OpenStore, signed: dict[str, str], since: str) -> tuple[set[str], list[str]]:
    """Returns the receipts to revoke, and a notice.

    A thief chooses a receipt's time, so a receipt stays good only if an earlier commit already holds it.
    """
    git = Git.of(opened.store)
    late: set[str] = set()
    caution = ""
    commit = git.commit_of(since)
    if not commit:
        try:
            start = datetime.fromisoformat(read_date(since, "--since")).astimezone(UTC)
        except (Refused, ValueError, OverflowError):
            raise Refused(
                f"--since: `{one_line(since, 60)}` is neither a commit here nor a date. "
                "Give the last commit that you trust, or YYYY-MM-DD."
            ) from None
        commit = _last_commit_before(git, start)
        late = {name for name, time in signed.items() if time >= start.strftime("%Y-%m-%dT%H:%M:%S")}
        caution = " A commit's date can be forged: check it, or name the commit yourself."
    if not commit:
        return set(signed), ["This clone has no commit from before that date, so nothing that the key signed stays."]
    with read_objects(git) as objects:
        held = {path.rpartition("/")[2] for path in objects.listing(commit, opened.store.prefix + RECEIPTS)}
    return (signed.keys() - held) | late, [f"Only approvals that the commit {commit[:10]} holds stay good.{caution}"]


def _last_commit_before(git: Git, start: datetime) -> str | None:
    """Goes from the oldest onwards, so that a backdated commit cannot vouch for what came before it."""
    found = None
    for line in git.run("rev-list", "--first-parent", "--reverse", "--timestamp", "HEAD", "--").splitlines():
        seconds, commit = line.split()
        if int(seconds) >= start.timestamp():
            break
        found = commit
    return found


# The commands on keys and roots, and the one that restores what was signed.


def keys_add(
    stores: Stores,
    name: str,
    key: str,
    *,
    admin: bool = False,
    sources: Sequence[str] = (),
    personal: bool = False,
    **consent: Unpack[ConsentOptions],
) -> Plan:
    """Lets a key approve: every source, or those named. `key` is a public key, or its file."""
    checked = read_consent(consent)
    store = _chosen(stores, personal)
    named = [sources] if isinstance(sources, str) else sources
    return seek_approval(stores, lambda *_: plan_add(OpenStore.open(store), name, key, admin, named), checked)


def keys_replace(
    stores: Stores, name: str, key: str, *, personal: bool = False, **consent: Unpack[ConsentOptions]
) -> Plan:
    """Puts a new key in the place of a name's key, with the same rights. What the old one approved stays good.

    `name` may also be the fingerprint of one key.
    """
    checked = read_consent(consent)
    store = _chosen(stores, personal)
    return seek_approval(stores, lambda *_: plan_replace(OpenStore.open(store), name, key), checked)


def keys_remove(
    stores: Stores,
    name: str,
    *,
    revoke: bool = False,
    since: str | None = None,
    personal: bool = False,
    **consent: Unpack[ConsentOptions],
) -> Plan:
    """Removes every key of a name, or one by its fingerprint.

    What it approved stays good, unless `revoke` takes back all, or `since` all after a commit or from a date.
    """
    checked = read_consent(consent)
    store = _chosen(stores, personal)
    return seek_approval(stores, lambda *_: plan_remove(OpenStore.open(store), name, revoke, since), checked)


def keys_list(stores: Stores, *, personal: bool = False) -> Keys:
    """Returns the approvers of the signed policy, and those of earlier ones."""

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
    """Returns the approvers as an OpenSSH allowed-signers file, and renews git's copy of it."""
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


def trust_reset(
    stores: Stores, *, key: str | None = None, personal: bool = False, **consent: Unpack[ConsentOptions]
) -> Plan:
    """Approves today's content under a new root, whose only admin is `key`, or else the configured key."""
    checked = read_consent(consent)
    store = _chosen(stores, personal)
    git = Git.of(store)
    signer = signer_for(git, key)

    def build(view: View, _: Revisions) -> Plan:
        return roots.plan_reset(view, own_name(git), signer.public_key)

    plan = seek_approval(_StoreToReset(stores, store), build, checked._replace(key=signer.key))
    if plan.commit:
        remember_key(git, signer)
        message = (
            f"The store has a new root, in the signed commit {plan.commit[:10]}. Push it, and tell everyone "
            f"by another way than git to run:\n  engram trust accept {plan.receipts[0]}"
        )
        return replace(plan, message=message)
    return plan


def trust_accept(stores: Stores, root: str | None = None, *, personal: bool = False, dry_run: bool = False) -> Root:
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


def trust_pick(stores: Stores, receipt: str, *, personal: bool = False) -> Pick:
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
