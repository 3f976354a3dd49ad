"""What a store's policies and endorsements amount to: who may sign what today, and who ever could.

`policy_chain.resolve` works out an `Authority`, and the rest of `trust/` relies on it. This file decides three things
itself: which keys are one person, which receipts count as autosaved, and which of several records that annul each other
stand.
"""

import json
import unicodedata
from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

from engram.errors import EngramError
from engram.formats.policy import Approver, Policy

AUTOSAVE = "autosave"


class Pin(NamedTuple):
    """What this user already trusts about a store."""

    root: str | None = None
    # Policy receipts that the user chose when two admins had removed each other.
    picked: tuple[str, ...] = ()


class Untrusted(EngramError):
    """Nothing in the store can be believed until the user acts."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".rstrip())
        self.cause, self.remedy = cause, remedy


class NoRoot(Untrusted):
    """The store has no valid root policy."""


class Disputed(Untrusted):
    """Admins have removed each other, and the user has to pick a side."""

    def __init__(self, cause: str, remedy: str, receipts: set[str]) -> None:
        super().__init__(cause, remedy)
        # The policy receipts that stand or fall with the user's pick.
        self.receipts = receipts


class Terms(NamedTuple):
    """What one policy receipt allows: its policy, and the receipts that it keeps good whatever that says."""

    policy: Policy
    keep: frozenset[str]


class Authority(NamedTuple):
    """The policy in force in one store, with as much of its history as the verifier needs."""

    root: str
    # The roots that this one replaced, newest first. Their receipts are inert.
    former_roots: list[str]
    # What every head, and every stranded policy that binds, grants and keeps.
    policy: Policy
    keep: frozenset[str]
    # The text of each standing policy that no other follows, by its receipt. There are several after a merge.
    heads: dict[str, str]
    # The hash of each standing policy's text, by its receipt.
    accepted: dict[str, str]
    # Every right that each key has ever had, the latest last.
    grants: dict[str, list[Approver]]
    # The stranded policies that bind and are not lifted, each with a receipt whose absence strands it.
    stranded: Mapping[str, str] = {}
    # Empty unless there are such: the terms in force, and then those of each.
    gap_terms: Sequence[Terms] = ()
    # The receipts that some of the heads and binding policies keep, and others do not.
    partly_kept: Sequence[str] = ()
    # The stranded policies that are lifted, and so are no problem.
    lifted: Sequence[str] = ()
    # The annulled policies that no standing policy has settled.
    fallen: Sequence[str] = ()
    # For each receipt that standing policies settle, the keys that signed them.
    settled: Mapping[str, list[str]] = {}
    # For each memory receipt, the names of its endorsements, and the keys that signed them whatever their rights today.
    endorsements: Mapping[str, list[str]] = {}
    endorsers: Mapping[str, list[str]] = {}
    # The person behind each key, where several policies may name it differently.
    people: Mapping[str, str] = {}

    @property
    def terms(self) -> Sequence[Terms]:
        """Lists the terms that must all allow a version."""
        return self.gap_terms or [Terms(self.policy, self.keep)]

    def under(self, terms: Terms) -> "Authority":
        """Returns the authority that these terms would be, if they alone were in force."""
        grants = dict(self.grants)
        for key, approver in terms.policy.approvers.items():
            grants[key] = [*grants.get(key, ()), approver]
        return self._replace(policy=terms.policy, keep=terms.keep, grants=grants, gap_terms=(), people={})

    def name_of(self, key: str) -> str | None:
        """Returns the policy's name for a key. The name in a receipt is only the signer's own word."""
        return self.grants[key][-1].name if key in self.grants else None

    def removed_among(self, approvers: Mapping[str, Approver]) -> list[str]:
        """Returns the names of those approvers, of any policy, whose key this store once had and has removed."""
        removed = self.grants.keys() - self.policy.approvers.keys()
        return sorted({approver.name for key, approver in approvers.items() if key in removed})

    def person_of(self, approver: Approver) -> str:
        """Returns a value that is equal for all the keys of one person."""
        return self.people.get(approver.key) or folded_name(approver.name)

    def via_of(self, key: str, claimed: str) -> str:
        """Says how a receipt was approved. Any program can use an add-only key, so its own word is not taken."""
        return AUTOSAVE if any(grant.add_only for grant in self.grants.get(key, ())) else claimed

    def to_json(self) -> str:
        """Returns it as text, for the index to keep."""
        record = self._asdict()
        record["policy"], record["keep"] = self.policy.data, sorted(self.keep)
        record["gap_terms"] = [(terms.policy.data, sorted(terms.keep)) for terms in self.gap_terms]
        return json.dumps(record)

    @classmethod
    def from_json(cls, text: str) -> "Authority":
        """Reads what `to_json` wrote. It checks no signature, so the text must be the user's own."""
        record: dict[str, Any] = json.loads(text)
        gap_terms = [Terms(Policy(data), frozenset(keep)) for data, keep in record["gap_terms"]]
        record["gap_terms"] = gap_terms
        record["policy"] = Policy(record["policy"], [terms.policy for terms in gap_terms])
        record["keep"] = frozenset(record["keep"])
        record["grants"] = {key: [Approver(*grant) for grant in held] for key, held in record["grants"].items()}
        return cls(**record)


def folded_name(name: str) -> str:
    """Returns a name in the form in which names are compared: case-folded, and in NFC."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


# Settling records that annul each other.


def settle(annulled_by: Mapping[str, Set[str]]) -> tuple[set[str], set[str]]:
    """Decides which records stand. One stands once all that annul it have fallen, and falls once one of them stands.

    Args:
        annulled_by: For each record, the records that annul it.

    Returns:
        The records that stand, and those left undecided in a circle. The rest have fallen.
    """
    standing: set[str] = set()
    fallen: set[str] = set()
    undecided = set(annulled_by)
    while True:
        standing |= {name for name in undecided if annulled_by[name] <= fallen}
        fallen |= {name for name in undecided if annulled_by[name] & standing}
        if undecided.isdisjoint(standing | fallen):
            return standing, undecided
        undecided -= standing | fallen
