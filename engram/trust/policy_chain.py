"""From policy receipts with good signatures to the store's authority. No I/O."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from engram.errors import Refused
from engram.records.policy import Approver, Policy, common_ground
from engram.records.policy_text import parse_policy
from engram.records.receipt import Receipt
from engram.text import content_hash
from engram.trust.authority import Authority, Untrusted
from engram.trust.disputes import settle
from engram.trust.pins import Pin


def resolve(receipts: Iterable[Receipt], pin: Pin) -> Authority:
    by_name = {receipt.name: receipt for receipt in receipts}
    root, former_roots = _choose_root(by_name, pin)
    policies, ancestors = _signed_by_admins(by_name, root)
    standing = _not_annulled(by_name, policies, ancestors, pin)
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


def _choose_root(receipts: dict[str, Receipt], pin: Pin) -> tuple[str, list[str]]:
    replaces = {
        name: receipt.payload.get("replaces")
        for name, receipt in receipts.items()
        if receipt.payload["store"] is None and not receipt.payload["after"]
    }
    newest = sorted(set(replaces) - set(replaces.values()))
    if not newest:
        raise Untrusted(
            "This store has no valid root policy under traces/receipts/. Restore it from git, "
            "or approve today's content under a new root with `engram trust reset`."
        )
    if pin.root and pin.root not in newest:
        raise Untrusted(
            f"This store's root is now {' or '.join(newest)}, but you trusted {pin.root}. Someone reset or "
            "replaced the store. If an admin confirms the new root, run `engram trust accept`."
        )
    if not pin.root and len(newest) > 1:
        raise Untrusted(
            f"This store has several roots: {', '.join(newest)}. "
            "Ask an admin which is right, then run `engram trust accept ROOT`."
        )
    lineage = [pin.root or newest[0]]
    while former := replaces.get(lineage[-1]):
        lineage.append(former)
    return lineage[0], lineage[1:]


def _signed_by_admins(receipts: dict[str, Receipt], root: str) -> tuple[dict[str, Policy], dict[str, set[str]]]:
    policies = {root: _policy_of(receipts[root])}
    if not policies[root].is_admin(receipts[root].payload["key"]):
        raise Untrusted(f"The root {root} is not signed by one of its admins. Run `engram trust reset`.")
    ancestors: dict[str, set[str]] = {root: set()}
    waiting = [r for r in receipts.values() if r.payload["store"] == root and r.payload["after"]]
    while ready := [r for r in waiting if policies.keys() >= set(r.payload["after"])]:
        for receipt in ready:
            waiting.remove(receipt)
            parents = receipt.payload["after"]
            if all(policies[parent].is_admin(receipt.payload["key"]) for parent in parents):
                policies[receipt.name] = _policy_of(receipt)
                ancestors[receipt.name] = set(parents).union(*(ancestors[parent] for parent in parents))
    return policies, ancestors


def _policy_of(receipt: Receipt) -> Policy:
    try:
        return parse_policy(receipt.payload["policy"], f"policy receipt {receipt.name[:12]}")
    except Refused as error:
        raise Untrusted(f"This Engram cannot read the signed policy. Upgrade Engram. ({error})") from None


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

    direct = {name: {other for other in policies if annuls(other, name)} for name in policies}
    for picked in set(pin.picked) & policies.keys():
        for name in {picked, *ancestors[picked]}:
            for rival in direct[name]:
                direct[rival].add(name)
            direct[name] = set()
    annulled_by = {name: direct[name].union(*(direct[a] for a in ancestors[name])) for name in policies}
    standing, undecided = settle(annulled_by)
    if undecided:
        sides = "; ".join(
            f"{name}, signed by {_signer_name(receipts[name], policies)}" for name in sorted(undecided) if direct[name]
        )
        raise Untrusted(
            f"Admins have removed each other in concurrent policies: {sides}. "
            "Find out which is right, then run `engram trust pick RECEIPT`."
        )
    return standing


def _signer_name(receipt: Receipt, policies: dict[str, Policy]) -> str:
    return policies[receipt.payload["after"][0]].approvers[receipt.payload["key"]].name
