"""Plans that change a policy."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from engram import limits
from engram.approval.consent import Consent
from engram.approval.seeking import seek_approval
from engram.errors import Refused
from engram.gates.content import check_text
from engram.index import tables
from engram.index.open_store import OpenStore
from engram.plans.plan import Plan, PolicyChange, Revisions
from engram.recall.stores import Stores
from engram.recall.view import View
from engram.records.memory import home_folder
from engram.records.policy import POLICY_PATH, PRIVATE_SOURCE, Policy
from engram.records.policy_text import edit_policy, parse_policy
from engram.records.receipt import parse_receipt
from engram.records.trace import receipt_path
from engram.store.location import shown_path
from engram.text import content_hash, count, decode


def policy_on_disk(opened: OpenStore) -> str:
    name = shown_path(opened.store.file(POLICY_PATH))
    data = opened.index.tree.read(POLICY_PATH, limits.POLICY_BYTES)
    if data is None:
        raise Refused(f"{name} is missing, or is not a file. Run `engram restore --all`.")
    return decode(data, name, limits.POLICY_BYTES)


def plan_policy(opened: OpenStore, text: str, subject: str, revoke: Collection[str] = ()) -> Plan:
    """What a key approved stays good when it loses a right, except for the receipts in `revoke`."""
    authority = opened.index.authority
    name = shown_path(opened.store.file(POLICY_PATH))
    try:
        check_text(text)
    except Refused as error:
        raise Refused(f"{name}: {error}") from None
    policy = parse_policy(text, name)
    keep = _still_good(opened, policy) - set(revoke)
    if list(authority.heads.values()) == [text] and keep == authority.keep:
        return Plan(message="The signed policy already says this.")
    moves = _moves(opened, policy)
    old_text = authority.heads[min(authority.heads)]
    plan = Plan(policy=PolicyChange(opened.store, subject, old_text, text, tuple(sorted(keep)), files=moves))
    if kept := keep - authority.keep:
        plan.notices.append(f"{count(len(kept), 'earlier approval')} by keys that lose a right will stay good.")
    if moves:
        plan.notices.append(f"{count(len(moves) // 2, 'memory', 'memories')} will move to the source's folder.")
    if len(authority.heads) > 1:
        plan.notices.append("This joins policies from two branches. The diff is against one of them.")
    return plan


def plan_policy_edit(
    opened: OpenStore,
    edit: Callable[[Any, Callable[[Any], Any]], object],
    subject: str,
    revoke: Collection[str] = (),
) -> Plan:
    """Edits the signed text, so that no unapplied edit rides along."""
    heads = opened.index.authority.heads
    if {content_hash(text) for text in heads.values()} != {content_hash(policy_on_disk(opened))}:
        raise Refused(
            f"{shown_path(opened.store.file(POLICY_PATH))} is not the signed policy. "
            "Sign it with `engram policy apply`, or undo it with `engram restore --all`, then try again."
        )
    return plan_policy(opened, edit_policy(heads[min(heads)], edit), subject, revoke)


def plan_actor(view: View, name: str, like: str) -> Plan:
    policy = view.policy
    source = f"{name}-private"
    if like not in policy.actors:
        raise Refused(f"There is no actor `{like}` to copy. The policy has {', '.join(policy.actors)}.")
    if name in policy.actors or source in policy.sources:
        raise Refused(f"The policy already has `{name}`. Choose another name.")
    model = policy.actors[like]
    owned = [n for n, s in policy.sources.items() if s.owner == like]
    closed = {n for n, s in policy.sources.items() if s.exclusive}
    # A wildcard would reach its peers' private sources.
    reads = ["private", "team", "public"] if "*" in model.reads else [*model.reads, *owned]
    proposes = list(policy.sources) if "*" in model.proposes else [*model.proposes, *owned]
    actor: dict[str, Any] = {
        "reads": [entry for entry in dict.fromkeys(reads) if entry not in closed],
        "proposes": [entry for entry in dict.fromkeys(proposes) if entry not in closed],
        **({"promotes": True} if model.promotes else {}),
    }
    own = {
        "priority": view.source(PRIVATE_SOURCE).priority,
        "owner": name,
        "visibility": "private",
        "exclusive": True,
    }

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        document["sources"][node(source)] = node(own)
        document["actors"][node(name)] = node(actor)

    return plan_policy_edit(view.open_stores[0], edit, f"Add the actor {name}")


def _still_good(opened: OpenStore, new: Policy) -> set[str]:
    index, authority = opened.index, opened.index.authority
    keep = set(authority.keep)
    for key, approver in authority.policy.approvers.items():
        successor = new.approvers.get(key)
        if (
            not successor
            or successor.add_only > approver.add_only
            or not all(map(successor.may_write, approver.sources))
        ):
            counts: dict[str, bool] = {}
            for name, receipt in index.rows(
                "SELECT id, receipt FROM versions WHERE key = ? AND store = ?", key, authority.root
            ):
                counts[receipt] = (
                    counts.get(receipt, True) and receipt in tables.history_of(index.db, name, authority).counting
                )
            keep |= {receipt for receipt, good in counts.items() if good}
    return keep | _kept_on_one_branch(opened) if len(authority.heads) > 1 else keep


def _kept_on_one_branch(opened: OpenStore) -> set[str]:
    """Receipts that one policy keeps, and whose key the others never removed."""
    index = opened.index
    payloads = [parse_receipt(index.tree.read(receipt_path(name)) or b"").payload for name in index.authority.heads]
    heads = [(set(p.get("keep", ())), parse_policy(p["policy"], POLICY_PATH).approvers) for p in payloads]
    return {
        name
        for name in set().union(*(kept for kept, _ in heads))
        for (key,) in index.rows("SELECT key FROM receipts WHERE name = ?", name)
        if all(name in kept or key in approvers for kept, approvers in heads)
    }


def _moves(opened: OpenStore, new: Policy) -> dict[str, str | None]:
    old = opened.index.authority.policy
    files: dict[str, str | None] = {}
    for source in {*old.sources, *new.sources}:
        if old.folder_of(source) != new.folder_of(source):
            for row in opened.select("status = 'ok' AND lifecycle = 'active' AND source = ?", [source]):
                if entry := opened.verified(row):
                    below = entry.path.removeprefix(home_folder(entry.fields, old.folder_of(source)))
                    files |= {
                        entry.path: None,
                        home_folder(entry.fields, new.folder_of(source)) + below: entry.content,
                    }
    return files


def policy_show(stores: Stores, *, personal: bool = False) -> dict[str, Any]:
    """The signed policy in force, and whether the file differs from it."""

    def read(view: View) -> dict[str, Any]:
        opened = _chosen(view, personal)
        authority = opened.index.authority
        return {
            "store_id": authority.root,
            "path": shown_path(opened.store.file(POLICY_PATH)),
            "applied": {opened.index.file_hash(POLICY_PATH)} == {authority.accepted[h] for h in authority.heads},
            "policy": authority.policy.data,
            "text": "\n---\n".join(authority.heads.values()),
        }

    return stores.read(read)


def policy_validate(stores: Stores, *, personal: bool = False) -> dict[str, Any]:
    """Checks the policy file against its schema and itself. It is refused if it fails."""
    shown = policy_show(stores, personal=personal)
    text = stores.read(lambda view: policy_on_disk(_chosen(view, personal)))
    parse_policy(text, shown["path"])
    return {"ok": True, "path": shown["path"], "applied": shown["applied"]}


def policy_apply(stores: Stores, *, personal: bool = False, consent: Consent) -> Plan:
    """Plans the edits in the policy file, for an admin to sign."""

    def build(view: View, _: Revisions) -> Plan:
        opened = _chosen(view, personal)
        return plan_policy(opened, policy_on_disk(opened), "Change the policy")

    return seek_approval(stores, build, consent)


def actor_add(stores: Stores, name: str, like: str = "agent", *, consent: Consent) -> Plan:
    """Adds an actor with the rights of another, and a private source of its own."""
    return seek_approval(stores, lambda view, _: plan_actor(view, name, like), consent)


def _chosen(view: View, personal: bool) -> OpenStore:
    if personal and not view.open_stores[-1].store.personal:
        raise Refused("There is no personal store yet. It is made when you first save with --scope global.")
    return view.open_stores[-1 if personal else 0]
