"""From policy receipts to the store's authority (docs/format.md, "Choose the root" and "Find the policy in force").

1. The root is the one that the user has pinned, or else the only one that no other replaces.
2. A policy is admitted if an admin of each of its parents signed it.
3. A policy that removes an admin annuls what that admin signed concurrently, and all that follows from it.
4. The heads are the standing policies that no other follows. Only what they all grant is in force.
5. A stranded policy that binds narrows that further; see the section on gaps below.

Example: the root names the admins A and B. On one branch A removes B, and on another B adds C. Once they are merged,
both are admitted and A's annuls B's. A's is the only head, so neither B nor C may approve.

Start at `resolve`. It relies on its caller for receipts whose signatures are good and for the user's pin, and on
`formats/policy_text.py` to read each policy. It cannot know of a receipt that it is not given.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from engram.errors import Refused
from engram.formats.layout import receipt_path
from engram.formats.policy import EVERYTHING, FORCE_SETTINGS, Actor, Approver, Policy, Source, Upstream, narrower
from engram.formats.policy_text import parse_policy
from engram.formats.receipt import Kind, Receipt, fingerprint
from engram.text import content_hash, one_line
from engram.trust.authority import Authority, Disputed, NoRoot, Pin, Terms, Untrusted, folded_name, settle
from engram.trust.problems import Remedy


class Chain:
    """A store's policy receipts, and which of them stand (rules 1 to 4).

    Args:
        receipts: Policy receipts with good signatures. Those of other stores are ignored.
        pin: What the user already trusts.

    Raises:
        Untrusted: As `resolve` does.
    """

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
        """Returns the policy and the `keep` of an admitted receipt that can be read."""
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
    """Works out who has which rights in a store.

    Args:
        receipts: The policy receipts and endorsements that have good signatures, in any order.
        pin: What the user already trusts. With no root in it, the store's only root is taken.

    Returns:
        The authority under that root. The caller pins the root if this is its first use.

    Raises:
        NoRoot: There is no root, or it is not signed by one of its own admins.
        Disputed: Admins have removed each other, and the pin picks neither.
        Untrusted: The pinned root is gone or replaced, there are several roots and no pin, or a policy that would be in
            force cannot be read.
    """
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
    gap = judge(stranded, chain.policies, in_force.policy, settled)
    binding = [stranded[name].terms for name in gap.binding]
    gap_terms = [in_force, *binding] if binding else []
    today = _shared_terms([in_force, *binding])
    # Standing policies come last, so that the name of a key is theirs.
    ever = [stranded[name].terms.policy for name in (*gap.lifted, *gap.binding)]
    grants = _grants([*ever, *(chain.policies[name] for name in chain.standing)])
    endorsed = endorsements_by_receipt(endorsements, chain.root, grants)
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
        people=persons([terms.policy for terms in (*heads, *binding)]),
    )


def newer_release_error() -> Untrusted:
    """Returns the error for a store that has receipts of a later release, and no policy that this one can read."""
    return Untrusted("This store was made by a later Engram.", Remedy.UPGRADE)


def check_newer_receipt(path: str, key: str, store: str, authority: Authority) -> None:
    """Stops at a receipt from a later release if an approver signed it, since it may take something back.

    Args:
        path: The receipt's path, for the message.
        key: The key that signed it.
        store: The store that it names, or "" if it names none.
        authority: The rights in force.

    Raises:
        Untrusted: The key is an approver's, and the receipt may be this store's.
    """
    if key in authority.policy.approvers and store in ("", authority.root):
        raise Untrusted(f"{path} was signed with a later Engram.", Remedy.UPGRADE)


def newest_roots(receipts: Iterable[Receipt]) -> list[str]:
    """Lists the roots that no other replaces."""
    roots = {receipt.name: receipt.payload.get("replaces") for receipt in receipts if receipt.payload["store"] is None}
    return sorted(roots.keys() - roots.values())


def root_policy(root: Receipt) -> Policy:
    """Returns the policy of a root receipt.

    Raises:
        NoRoot: None of that policy's admins signed it.
        Untrusted: The policy cannot be read.
    """
    policy = readable_policy(root)
    if policy is None:
        raise _unreadable(root.name)
    if not policy.is_admin(root.payload["key"]):
        raise NoRoot(f"The root {root.name} is not signed by one of its admins.", Remedy.RESET)
    return policy


def readable_policy(receipt: Receipt) -> Policy | None:
    """Returns the policy in a policy receipt, or None if this release cannot read it."""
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


def _stranded(chain: Chain, in_force: Policy) -> dict[str, OrphanedKey]:
    found = {}
    for name, receipt in sorted(chain.receipts.items()):
        payload = receipt.payload
        if chain.ancestors.keys() >= set(payload["after"]):
            continue
        policy = readable_policy(receipt)
        if policy:
            terms = Terms(policy, frozenset(payload.get("keep", ())))
            found[name] = OrphanedKey(payload["key"], payload["after"], terms)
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


# Who has endorsed what, and which keys are one person (docs/format.md, "More than one approver").
#
# 1. An endorsement is recorded if it is of this store, and by a key that a policy has ever listed. Whether that key has
#    the right today is for verifier.py to say.
# 2. Keys are one person if any policy in force, or any that binds, gives them one name.
#
# Example: one head calls the keys A and B "zoe", and another calls B and C "z". All three are one person.


def endorsements_by_receipt(
    receipts: Iterable[Receipt], root: str, known_keys: Collection[str]
) -> dict[str, list[Receipt]]:
    """Returns the endorsements of each memory receipt, without those of another root or by an unknown key."""
    found: dict[str, list[Receipt]] = {}
    for endorsement in sorted(receipts, key=lambda receipt: receipt.name):
        payload = endorsement.payload
        if payload["store"] == root and payload["key"] in known_keys:
            for name in dict.fromkeys(payload["endorses"]):
                found.setdefault(name, []).append(endorsement)
    return found


def persons(policies: Sequence[Policy]) -> dict[str, str]:
    """Groups the keys that any of several policies gives one name. With one policy, the names say it all."""
    if len(policies) == 1:
        return {}
    group_of: dict[str, set[str]] = {}
    for policy in policies:
        namesakes: dict[str, set[str]] = {}
        for key, approver in policy.approvers.items():
            namesakes.setdefault(folded_name(approver.name), set()).add(key)
        for keys in namesakes.values():
            group = keys.union(*(group_of.get(key, ()) for key in keys))
            group_of |= dict.fromkeys(group, group)
    return {key: min(group) for key, group in sorted(group_of.items())}


# A gap in the policy's history never gives a right back (docs/format.md, "Gaps in the policy's history").
#
# 1. A policy is stranded if it follows one that is not admitted.
# 2. It binds if an admin of the policy in force signed it, or an admin of each of its parents, all of which bind or are
#    admitted. What binds can only take rights away.
# 3. It is lifted when one of its own admins follows it with a policy that binds, or settles it in a standing one.
# 4. Once it is settled, it lets no follower bind whose key the standing policies have removed as an admin.
#
# Example: an admin signs P1, which adds a key; P2, which adds an actor; and P3, which revokes the key. `git revert`
# deletes P2. P1 is then in force and P3 is stranded, but P3 binds, so the key stays revoked.


class OrphanedKey(NamedTuple):
    """A stranded policy receipt: the key that signed it, its parents, and what it allows."""

    key: str
    after: Sequence[str]
    terms: Terms


class Gap(NamedTuple):
    """The names of the stranded policies that matter."""

    # Those that bind and are not lifted.
    binding: list[str]
    lifted: list[str]


def judge(
    stranded: Mapping[str, OrphanedKey],
    admitted: Mapping[str, Policy],
    in_force: Policy,
    settlers: Mapping[str, list[str]],
) -> Gap:
    """Decides which stranded policies bind, and which are lifted.

    Args:
        stranded: The stranded policies that can be read, by receipt.
        admitted: The admitted policies that can be read, by receipt.
        in_force: What the heads all grant.
        settlers: For each receipt that standing policies settle, the keys that signed them.
    """
    settled = set()
    for name, receipt in stranded.items():
        if any(receipt.terms.policy.is_admin(key) for key in settlers.get(name, ())):
            settled.add(name)
    binding: dict[str, Policy] = {}

    def binds(receipt: OrphanedKey) -> bool:
        if in_force.is_admin(receipt.key):
            return True
        # Otherwise a removed admin could reopen a settled gap at any time, with a policy that only they could lift.
        if settled.intersection(receipt.after) and any(policy.is_admin(receipt.key) for policy in admitted.values()):
            return False
        parents = [binding.get(name) or admitted.get(name) for name in receipt.after]
        return all(parent and parent.is_admin(receipt.key) for parent in parents)

    while True:
        more = [
            name for name, receipt in stranded.items() if name not in binding and (name in settled or binds(receipt))
        ]
        if not more:
            break
        binding |= {name: stranded[name].terms.policy for name in more}

    lifted = set(settled)
    for name in binding:
        follower = stranded[name]
        lifted.update(
            parent for parent in follower.after if parent in binding and binding[parent].is_admin(follower.key)
        )
    # What an admin has joined past stays a part of the history, even if its signer is an admin no longer.
    lifted.update((stranded.keys() & settlers.keys()) - binding.keys())
    return Gap(sorted(binding.keys() - lifted), sorted(lifted))


# What several policies amount to (docs/format.md, "Find the policy in force", step 4).
#
# 1. `common_ground` is what two policies both grant. It is in force while a store has several heads.
# 2. `merged` is what an admin is offered to sign after a merge: each side's changes, and the narrower where both
#    changed one entry.
# 3. `with_removals` takes from an annulled policy only what it took away.
#
# Example: one branch adds the key A and another removes the key B. Until they are joined, neither A nor B may approve.
# Merged, A may and B may not.

# An actor with no rights, which owns a source whose owner cannot be agreed on.
NOBODY = "nobody"
# A policy's entries by section and name, so that one rule can combine them all. An absent entry is None.
Entries = dict[tuple[str, str], Any]


def common_ground(first: Policy, second: Policy) -> Policy:
    """Returns what two concurrent policies both grant. A source that only one has stays as it is."""

    def choose(section: str, _: Any, mine: Any, theirs: Any) -> Any:
        if section == "sources" and (mine is None or theirs is None):
            return mine or theirs
        return _shared(section, mine, theirs)

    return _policy(_combined(first, first, second, choose))


def granted_by_both(first: Policy, second: Policy) -> Policy:
    """Returns a policy that can be signed, and grants nothing that either withholds."""
    return _signable(_combined(first, first, second, lambda section, _, mine, theirs: _shared(section, mine, theirs)))


def merged(base: Policy, ours: Policy, theirs: Policy) -> Policy:
    """Returns a policy that has the changes that each side made to `base`."""

    def choose(section: str, before: Any, mine: Any, other: Any) -> Any:
        if mine == before:
            return other
        return mine if other in (before, mine) else _shared(section, mine, other)

    return _signable(_combined(base, ours, theirs, choose))


def with_removals(base: Policy, ours: Policy, fallen: Policy) -> Policy:
    """Returns `ours` without the rights that `fallen` took out of `base`, and with none that it added."""

    def choose(section: str, before: Any, mine: Any, other: Any) -> Any:
        if before is None or mine is None or _shared(section, before, other) == _shared(section, before, before):
            return mine
        return _shared(section, mine, other)

    return _signable(_combined(base, ours, fallen, choose))


def _combined(base: Policy, ours: Policy, theirs: Policy, choose: Callable[[str, Any, Any, Any], Any]) -> Entries:
    before, mine, other = _entries(base), _entries(ours), _entries(theirs)
    combined = {}
    for place in mine | other:
        entry = choose(place[0], before.get(place), mine.get(place), other.get(place))
        if entry is not None:
            combined[place] = entry
    return combined


def _shared(section: str, mine: Any, theirs: Any) -> Any:
    """Returns the narrower of two entries, field by field."""
    if mine is None or theirs is None:
        # A source that went would take its count of approvals with it, so it stays, closed to readers.
        source = mine or theirs
        return source._replace(owner="", exclusive=True) if section == "sources" and source else None
    if isinstance(mine, Approver):
        sources = _both(mine.sources, theirs.sources)
        add_only = mine.add_only or theirs.add_only
        return mine._replace(admin=mine.admin and theirs.admin, sources=sources, add_only=add_only)
    if isinstance(mine, Source):
        return mine._replace(
            priority=min(mine.priority, theirs.priority),
            owner=mine.owner if mine.owner == theirs.owner else "",
            visibility=narrower(mine.visibility, theirs.visibility),
            exclusive=mine.exclusive or theirs.exclusive,
            approvals=max(mine.approvals, theirs.approvals),
        )
    if isinstance(mine, Actor):
        promotes = mine.promotes and theirs.promotes
        return Actor(_both(mine.reads, theirs.reads), _both(mine.proposes, theirs.proposes), promotes)
    if isinstance(mine, Upstream):
        excepted = tuple(dict.fromkeys([*mine.excepted, *theirs.excepted]))
        return mine._replace(excepted=excepted) if mine.root == theirs.root else None
    if section == "format":
        return max(mine, theirs)
    if section == "force":
        return min(mine, theirs, key=FORCE_SETTINGS.index)
    return mine if mine == theirs else {"enabled": False}


def _both(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    if EVERYTHING in first:
        return tuple(second)
    return tuple(name for name in first if name in second or EVERYTHING in second)


def _entries(policy: Policy) -> Entries:
    entries: Entries = {("format", ""): policy.format, ("force", ""): policy.force, ("autosave", ""): policy.autosave}
    for section in ("approvers", "sources", "actors", "upstreams"):
        for name, entry in getattr(policy, section).items():
            # Lists become tuples, so that entries compare equal wherever they came from.
            entries[section, name] = entry._make(tuple(part) if isinstance(part, list) else part for part in entry)
    return entries


def _policy(entries: Entries) -> Policy:
    data: dict[str, Any] = {"approvers": [], "sources": {}, "actors": {}}
    for (section, name), entry in entries.items():
        if section == "approvers":
            data[section].append(entry._asdict())
        elif section == "upstreams":
            data.setdefault(section, {})[name] = {"url": entry.url, "root": entry.root, "except": entry.excepted}
        elif section in ("sources", "actors"):
            data[section][name] = entry._asdict()
        else:
            data[section] = entry
    return Policy(data)


def _signable(entries: Entries) -> Policy:
    """Returns the policy without the names of sources and actors that it does not define."""

    def known(names: tuple[str, ...], *others: str) -> tuple[str, ...]:
        return tuple(name for name in names if ("sources", name) in entries or name in (EVERYTHING, *others))

    tidy = dict(entries)
    for place, entry in entries.items():
        if isinstance(entry, Approver):
            tidy[place] = entry._replace(sources=known(entry.sources))
        elif isinstance(entry, Actor):
            reads = known(entry.reads, "private", "team", "public")
            tidy[place] = entry._replace(reads=reads, proposes=known(entry.proposes))
        elif isinstance(entry, Source) and ("actors", entry.owner) not in entries:
            tidy[place] = entry._replace(owner=NOBODY)
            tidy.setdefault(("actors", NOBODY), Actor())
    return _policy(tidy)
