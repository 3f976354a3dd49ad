"""From policy receipts to the store's authority (docs/format.md, "Choose the root" and "Find the policy in force").

1. The root is the one that the user has pinned, or else the only one that no other replaces.
2. A policy is admitted if an admin of each of its parents signed it.
3. A policy that removes an admin annuls what that admin signed concurrently, and all that follows from it.
4. The heads are the standing policies that no other follows. Only what they all grant is in force.
5. A stranded policy that binds narrows that further; see gaps.py.

Example: the root names the admins A and B. On one branch A removes B, and on another B adds C. Once they are merged,
both are admitted and A's annuls B's. A's is the only head, so neither B nor C may approve.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from engram.errors import Refused
from engram.formats.layout import receipt_path
from engram.formats.policy import Approver, Policy
from engram.formats.policy_text import parse_policy
from engram.formats.receipt import Kind, Receipt, fingerprint
from engram.text import content_hash, one_line
from engram.trust import gaps, people
from engram.trust.authority import Authority, Disputed, NoRoot, Pin, Terms, Untrusted
from engram.trust.common_ground import common_ground
from engram.trust.disputes import settle
from engram.trust.problems import Remedy


class Chain:
    """A store's policy receipts, and which of them stand."""

    def __init__(self, receipts: Iterable[Receipt], pin: Pin) -> None:
        everything = {receipt.name: receipt for receipt in receipts}
        self.root, self.former_roots = _choose_root(everything, pin)
        self.receipts = {self.root: everything[self.root]}
        self.receipts |= {name: r for name, r in everything.items() if r.payload["store"] == self.root}
        # The admitted policies that can be read, and the ancestors of every admitted one.
        self.policies = {self.root: root_policy(self.receipts[self.root])}
        self.ancestors: dict[str, set[str]] = {self.root: set()}
        self._admit()
        standing = self._not_annulled(pin)
        unreadable = standing - self.policies.keys()
        if unreadable:
            raise _unreadable(min(unreadable))
        # Each comes after all that it follows.
        self.standing = sorted(standing, key=lambda name: (len(self.ancestors[name]), name))
        self.heads = self.newest_of(standing)

    def newest_of(self, admitted: Iterable[str]) -> list[str]:
        """Lists those of the receipts that none of the others follows."""
        names = set(admitted)
        return sorted(names.difference(*(self.ancestors[name] for name in names)))

    def parting_of(self, admitted: Iterable[str]) -> str:
        """Returns the latest policy that all of these receipts are, or descend from."""
        shared = set.intersection(*({name, *self.ancestors[name]} for name in admitted))
        return max(shared, key=lambda name: (len(self.ancestors[name]), name))

    def terms_of(self, name: str) -> Terms:
        return Terms(self.policies[name], frozenset(self.receipts[name].payload.get("keep", ())))

    def _admit(self) -> None:
        waiting = [receipt for receipt in self.receipts.values() if receipt.name != self.root]
        while True:
            ready = [receipt for receipt in waiting if self.policies.keys() >= set(receipt.payload["after"])]
            if not ready:
                return
            for receipt in ready:
                waiting.remove(receipt)
                parents = receipt.payload["after"]
                if all(self.policies[parent].is_admin(receipt.payload["key"]) for parent in parents):
                    self.ancestors[receipt.name] = set(parents).union(*(self.ancestors[parent] for parent in parents))
                    # An unreadable one stops the store only if it stands: a removed admin must not be able to.
                    policy = readable_policy(receipt)
                    if policy:
                        self.policies[receipt.name] = policy

    def _annuls(self, remover: str, name: str) -> bool:
        key = self.receipts[name].payload["key"]
        removal = self.receipts[remover].payload
        return (
            remover != name
            and remover not in self.ancestors[name]
            and name not in self.ancestors[remover]
            and not self.policies[remover].is_admin(key)
            and any(self.policies[parent].is_admin(key) for parent in removal["after"])
            and name not in removal.get("keep", ())
        )

    def _not_annulled(self, pin: Pin) -> set[str]:
        ancestors = self.ancestors
        annullers = {name: {other for other in self.policies if self._annuls(other, name)} for name in ancestors}
        # The user's pick turns the tables: it and its ancestors annul whatever annulled them.
        for picked in pin.picked:
            if picked not in ancestors:
                continue
            for name in {picked, *ancestors[picked]}:
                for rival in annullers[name]:
                    annullers[rival].add(name)
                annullers[name] = set()
        inherited = {name: annullers[name].union(*(annullers[a] for a in ancestors[name])) for name in ancestors}
        standing, undecided = settle(inherited)
        if undecided:
            sides = self.newest_of(undecided & self.policies.keys())
            told = "; ".join(f"{name} leaves {_admins(self.policies[name])}" for name in sides)
            raise Disputed(f"Admins have removed each other in concurrent policies: {told}.", Remedy.PICK, undecided)
        return standing


def resolve(receipts: Iterable[Receipt], pin: Pin) -> Authority:
    """Works out the authority from the policy receipts and endorsements that have good signatures."""
    receipts = list(receipts)
    endorsements = [receipt for receipt in receipts if receipt.kind == Kind.ENDORSEMENT]
    chain = Chain((receipt for receipt in receipts if receipt.kind != Kind.ENDORSEMENT), pin)
    heads = [chain.terms_of(name) for name in chain.heads]
    in_force = _shared_terms(heads)
    settled: dict[str, list[str]] = {}
    for name in chain.standing:
        payload = chain.receipts[name].payload
        for other in payload.get("settles", ()):
            settled.setdefault(other, []).append(payload["key"])

    stranded = _stranded(chain, in_force.policy)
    gap = gaps.judge(stranded, chain.policies, in_force.policy, settled)
    binding = [stranded[name].terms for name in gap.binding]
    gap_terms = [in_force, *binding] if binding else []
    today = _shared_terms([in_force, *binding])
    # Standing policies come last, so that the name of a key is theirs.
    ever = [stranded[name].terms.policy for name in (*gap.lifted, *gap.binding)]
    grants = _grants([*ever, *(chain.policies[name] for name in chain.standing)])
    endorsed = people.endorsements(endorsements, chain.root, grants)
    return Authority(
        root=chain.root,
        former_roots=chain.former_roots,
        policy=Policy(today.policy.data, [terms.policy for terms in gap_terms]),
        keep=today.keep,
        heads={name: chain.receipts[name].payload["policy"] for name in chain.heads},
        accepted={name: content_hash(chain.receipts[name].payload["policy"]) for name in chain.standing},
        grants=grants,
        stranded={name: _first_absent(chain, name) for name in gap.binding},
        gap_terms=gap_terms,
        partly_kept=sorted({name for terms in (*heads, *binding) for name in terms.keep} - today.keep),
        lifted=gap.lifted,
        fallen=sorted(chain.ancestors.keys() - {*chain.standing, *settled}),
        settled=settled,
        endorsements={name: [each.name for each in found] for name, found in endorsed.items()},
        endorsers={name: [each.payload["key"] for each in found] for name, found in endorsed.items()},
        people=people.persons([terms.policy for terms in (*heads, *binding)]),
    )


def made_later() -> Untrusted:
    """Returns the error for a store that has receipts of a later release, and no policy that this one can read."""
    return Untrusted("This store was made by a later Engram.", Remedy.UPGRADE)


def check_newer_receipt(path: str, key: str, store: str, authority: Authority) -> None:
    """Stops at a receipt from a later release if an approver signed it, since it may take something back."""
    if key in authority.policy.approvers and store in ("", authority.root):
        raise Untrusted(f"{path} was signed with a later Engram.", Remedy.UPGRADE)


def newest_roots(receipts: Iterable[Receipt]) -> list[str]:
    """Lists the roots that no other replaces."""
    roots = {receipt.name: receipt.payload.get("replaces") for receipt in receipts if receipt.payload["store"] is None}
    return sorted(roots.keys() - roots.values())


def root_policy(root: Receipt) -> Policy:
    policy = readable_policy(root)
    if policy is None:
        raise _unreadable(root.name)
    if not policy.is_admin(root.payload["key"]):
        raise NoRoot(f"The root {root.name} is not signed by one of its admins.", Remedy.RESET)
    return policy


def readable_policy(receipt: Receipt) -> Policy | None:
    try:
        return parse_policy(receipt.payload["policy"], f"policy receipt {receipt.name[:12]}")
    except Refused:
        return None


def _choose_root(receipts: dict[str, Receipt], pin: Pin) -> tuple[str, list[str]]:
    newest = newest_roots(receipts.values())
    if not newest:
        raise NoRoot("This store has no valid root policy under traces/receipts/.", Remedy.RESTORE_ROOT)
    if pin.root and pin.root not in newest:
        raise Untrusted(
            f"This store's root is now {' or '.join(newest)}, but you trusted {pin.root}. Someone reset or "
            "replaced the store, or this checkout is from before a reset. Unless that was meant, undo the commit.",
            Remedy.ACCEPT,
        )
    if not pin.root and len(newest) > 1:
        raise Untrusted(f"This store has several roots: {', '.join(newest)}.", Remedy.ACCEPT_ONE)
    lineage = [pin.root or newest[0]]
    while lineage[-1] in receipts and "replaces" in receipts[lineage[-1]].payload:
        lineage.append(receipts[lineage[-1]].payload["replaces"])
    return lineage[0], lineage[1:]


def _unreadable(name: str) -> Untrusted:
    return Untrusted(f"This Engram cannot read the policy signed in {receipt_path(name)}.", Remedy.UPGRADE)


def _stranded(chain: Chain, in_force: Policy) -> dict[str, gaps.Stranded]:
    found = {}
    for name, receipt in sorted(chain.receipts.items()):
        payload = receipt.payload
        if chain.ancestors.keys() >= set(payload["after"]):
            continue
        policy = readable_policy(receipt)
        if policy:
            terms = Terms(policy, frozenset(payload.get("keep", ())))
            found[name] = gaps.Stranded(payload["key"], payload["after"], terms)
        elif in_force.is_admin(payload["key"]):
            # It would bind, and may take away any right.
            raise _unreadable(name)
    return found


def _first_absent(chain: Chain, name: str) -> str:
    """Goes back from a stranded receipt to one that is absent, or else to the first that is not admitted."""
    while name in chain.receipts:
        parents = set(chain.receipts[name].payload["after"]) - chain.ancestors.keys()
        if not parents:
            break
        name = min(parents)
    return name


def _shared_terms(several: Sequence[Terms]) -> Terms:
    policy = reduce(common_ground, (terms.policy for terms in several))
    return Terms(policy, frozenset.intersection(*(terms.keep for terms in several)))


def _grants(policies: Iterable[Policy]) -> dict[str, list[Approver]]:
    grants: dict[str, list[Approver]] = {}
    for policy in policies:
        for key, approver in policy.approvers.items():
            held = grants.setdefault(key, [])
            if not held or held[-1] != approver:
                held.append(approver)
    return grants


def _admins(policy: Policy) -> str:
    # The key is what to go by: whoever signs a policy chooses its names.
    return ", ".join(f"{one_line(a.name, 60)} ({fingerprint(a.key)})" for a in policy.approvers.values() if a.admin)
