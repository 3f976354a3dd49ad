"""Plans that change a policy."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from engram import limits
from engram.errors import Refused
from engram.gates.content import check_text
from engram.index import tables
from engram.index.open_store import Shelf
from engram.plans.plan import Plan, PolicyChange
from engram.recall.view import Library
from engram.records.memory import home_folder
from engram.records.policy import POLICY_PATH, PRIVATE_SOURCE, Policy
from engram.records.policy_text import edit_policy, parse_policy
from engram.records.receipt import parse_receipt
from engram.records.trace import receipt_path
from engram.store.location import shown_path
from engram.text import content_hash, count, decode


def policy_on_disk(shelf: Shelf) -> str:
    name = shown_path(shelf.store.file(POLICY_PATH))
    data = shelf.index.tree.read(POLICY_PATH, limits.POLICY_BYTES)
    if data is None:
        raise Refused(f"{name} is missing, or is not a file. Run `engram restore --all`.")
    return decode(data, name, limits.POLICY_BYTES)


def plan_policy(shelf: Shelf, text: str, subject: str, revoke: Collection[str] = ()) -> Plan:
    """What a key approved stays good when it loses a right, except for the receipts in `revoke`."""
    authority = shelf.index.authority
    name = shown_path(shelf.store.file(POLICY_PATH))
    try:
        check_text(text)
    except Refused as error:
        raise Refused(f"{name}: {error}") from None
    policy = parse_policy(text, name)
    keep = _still_good(shelf, policy) - set(revoke)
    if list(authority.heads.values()) == [text] and keep == authority.keep:
        return Plan(message="The signed policy already says this.")
    moves = _moves(shelf, policy)
    old_text = authority.heads[min(authority.heads)]
    plan = Plan(policy=PolicyChange(shelf.store, subject, old_text, text, tuple(sorted(keep)), files=moves))
    if kept := keep - authority.keep:
        plan.notices.append(f"{count(len(kept), 'earlier approval')} by keys that lose a right will stay good.")
    if moves:
        plan.notices.append(f"{count(len(moves) // 2, 'memory', 'memories')} will move to the source's folder.")
    if len(authority.heads) > 1:
        plan.notices.append("This joins policies from two branches. The diff is against one of them.")
    return plan


def plan_policy_edit(
    shelf: Shelf,
    edit: Callable[[Any, Callable[[Any], Any]], object],
    subject: str,
    revoke: Collection[str] = (),
) -> Plan:
    """Edits the signed text, so that no unapplied edit rides along."""
    heads = shelf.index.authority.heads
    if {content_hash(text) for text in heads.values()} != {content_hash(policy_on_disk(shelf))}:
        raise Refused(
            f"{shown_path(shelf.store.file(POLICY_PATH))} is not the signed policy. "
            "Sign it with `engram policy apply`, or undo it with `engram restore --all`, then try again."
        )
    return plan_policy(shelf, edit_policy(heads[min(heads)], edit), subject, revoke)


def plan_actor(library: Library, name: str, like: str) -> Plan:
    policy = library.policy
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
        "priority": library.source(PRIVATE_SOURCE).priority,
        "owner": name,
        "visibility": "private",
        "exclusive": True,
    }

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        document["sources"][node(source)] = node(own)
        document["actors"][node(name)] = node(actor)

    return plan_policy_edit(library.shelves[0], edit, f"Add the actor {name}")


def _still_good(shelf: Shelf, new: Policy) -> set[str]:
    index, authority = shelf.index, shelf.index.authority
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
    return keep | _kept_on_one_branch(shelf) if len(authority.heads) > 1 else keep


def _kept_on_one_branch(shelf: Shelf) -> set[str]:
    """Receipts that one policy keeps, and whose key the others never removed."""
    index = shelf.index
    payloads = [parse_receipt(index.tree.read(receipt_path(name)) or b"").payload for name in index.authority.heads]
    heads = [(set(p.get("keep", ())), parse_policy(p["policy"], POLICY_PATH).approvers) for p in payloads]
    return {
        name
        for name in set().union(*(kept for kept, _ in heads))
        for (key,) in index.rows("SELECT key FROM receipts WHERE name = ?", name)
        if all(name in kept or key in approvers for kept, approvers in heads)
    }


def _moves(shelf: Shelf, new: Policy) -> dict[str, str | None]:
    old = shelf.index.authority.policy
    files: dict[str, str | None] = {}
    for source in {*old.sources, *new.sources}:
        if old.folder_of(source) != new.folder_of(source):
            for row in shelf.select("status = 'ok' AND lifecycle = 'active' AND source = ?", [source]):
                if entry := shelf.verified(row):
                    below = entry.path.removeprefix(home_folder(entry.fields, old.folder_of(source)))
                    files |= {
                        entry.path: None,
                        home_folder(entry.fields, new.folder_of(source)) + below: entry.content,
                    }
    return files
