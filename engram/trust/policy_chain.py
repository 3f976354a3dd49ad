"""From policy receipts with good signatures to the store's authority. No I/O."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce

from engram.errors import Refused
from engram.records.policy import Approver, Policy, common_ground
from engram.records.policy_text import parse_policy
from engram.records.receipt import Receipt
from engram.records.trace import receipt_path
from engram.ssh.signatures import fingerprint
from engram.text import content_hash, one_line
from engram.trust.authority import Authority, Disputed, NoRoot, Pin, Untrusted
from engram.trust.disputes import settle

_RESTORE_OR_RESET = "Restore the root from git, or approve today's content under a new one with `engram trust reset`."


def resolve(receipts: Iterable[Receipt], pin: Pin) -> Authority:
    by_name = {receipt.name: receipt for receipt in receipts}
    root, former_roots = _choose_root(by_name, pin)
    policies, ancestors = _signed_by_admins(by_name, root)
    standing = _not_annulled(by_name, policies, ancestors, pin)
    if unreadable := standing - policies.keys():
        raise _unreadable(min(unreadable))
    accepted = sorted(standing, key=lambda name: (len(ancestors[name]), name))
    heads = sorted(standing.difference(*(ancestors[name] for name in accepted)))
    grants: dict[str, list[Approver]] = {}
    for name in accepted:
        for key, approver in policies[name].approvers.items():
            if approver not in grants.setdefault(key, [])[-1:]:
                grants[key].append(approver)
    return Authority(
        root=root,
        former_roots=former_roots,
        policy=reduce(common_ground, (policies[name] for name in heads)),
        keep=frozenset.intersection(*(frozenset(by_name[name].payload.get("keep", ())) for name in heads)),
        heads={name: by_name[name].payload["policy"] for name in heads},
        accepted={name: content_hash(by_name[name].payload["policy"]) for name in accepted},
        grants=grants,
    )


def newest_roots(receipts: Iterable[Receipt]) -> list[str]:
    """The roots that no other replaces."""
    roots = {receipt.name: receipt.payload.get("replaces") for receipt in receipts if receipt.payload["store"] is None}
    return sorted(roots.keys() - roots.values())


def root_policy(root: Receipt) -> Policy:
    policy = _policy_of(root)
    if not policy.is_admin(root.payload["key"]):
        raise NoRoot(f"The root {root.name} is not signed by one of its admins. {_RESTORE_OR_RESET}")
    return policy


def _choose_root(receipts: dict[str, Receipt], pin: Pin) -> tuple[str, list[str]]:
    newest = newest_roots(receipts.values())
    if not newest:
        raise NoRoot(f"This store has no valid root policy under traces/receipts/. {_RESTORE_OR_RESET}")
    if pin.root and pin.root not in newest:
        raise Untrusted(
            f"This store's root is now {' or '.join(newest)}, but you trusted {pin.root}. Someone reset or "
            "replaced the store, or this checkout is from before a reset. If an admin confirms that root, run "
            "`engram trust accept`. If not, revert the commit that brought it."
        )
    if not pin.root and len(newest) > 1:
        raise Untrusted(
            f"This store has several roots: {', '.join(newest)}. "
            "Ask an admin which is right, then run `engram trust accept ROOT`."
        )
    lineage = [pin.root or newest[0]]
    while lineage[-1] in receipts and (former := receipts[lineage[-1]].payload.get("replaces")):
        lineage.append(former)
    return lineage[0], lineage[1:]


def _signed_by_admins(receipts: dict[str, Receipt], root: str) -> tuple[dict[str, Policy], dict[str, set[str]]]:
    """The policies that can be read, and the ancestors of every one that an admin signed."""
    policies = {root: root_policy(receipts[root])}
    ancestors: dict[str, set[str]] = {root: set()}
    waiting = [receipt for receipt in receipts.values() if receipt.payload["store"] == root]
    while ready := [r for r in waiting if policies.keys() >= set(r.payload["after"])]:
        for receipt in ready:
            waiting.remove(receipt)
            parents = receipt.payload["after"]
            if all(policies[parent].is_admin(receipt.payload["key"]) for parent in parents):
                ancestors[receipt.name] = set(parents).union(*(ancestors[parent] for parent in parents))
                # It stops the store only if it stands: a removed admin must not be able to.
                with suppress(Untrusted):
                    policies[receipt.name] = _policy_of(receipt)
    return policies, ancestors


def _policy_of(receipt: Receipt) -> Policy:
    try:
        return parse_policy(receipt.payload["policy"], f"policy receipt {receipt.name[:12]}")
    except Refused:
        raise _unreadable(receipt.name) from None


def _unreadable(name: str) -> Untrusted:
    return Untrusted(f"This Engram cannot read the policy signed in {receipt_path(name)}. Upgrade Engram.")


def _not_annulled(
    receipts: dict[str, Receipt], policies: dict[str, Policy], ancestors: dict[str, set[str]], pin: Pin
) -> set[str]:
    def annuls(remover: str, name: str) -> bool:
        key = receipts[name].payload["key"]
        return (
            remover != name
            and remover not in ancestors[name]
            and name not in ancestors[remover]
            and not policies[remover].is_admin(key)
            and any(policies[parent].is_admin(key) for parent in receipts[remover].payload["after"])
            and name not in receipts[remover].payload.get("keep", ())
        )

    direct = {name: {other for other in policies if annuls(other, name)} for name in ancestors}
    for picked in filter(ancestors.__contains__, pin.picked):
        for name in {picked, *ancestors[picked]}:
            for rival in direct[name]:
                direct[rival].add(name)
            direct[name] = set()
    annulled_by = {name: direct[name].union(*(direct[a] for a in ancestors[name])) for name in ancestors}
    standing, undecided = settle(annulled_by)
    if undecided:
        readable = undecided & policies.keys()
        sides = "; ".join(
            f"{name} leaves {_admins(policies[name])}"
            for name in sorted(readable.difference(*(ancestors[name] for name in readable)))
        )
        raise Disputed(
            f"Admins have removed each other in concurrent policies: {sides}. "
            "Find out which is right, then run `engram trust pick RECEIPT`.",
            undecided,
        )
    return standing


def _admins(policy: Policy) -> str:
    # The key is what to go by: whoever signs a policy chooses its names.
    return ", ".join(f"{one_line(a.name, 60)} ({fingerprint(a.key)})" for a in policy.approvers.values() if a.admin)
