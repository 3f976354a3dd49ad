"""What a store's chain of policies amounts to."""

import json
from typing import NamedTuple

from engram.errors import EngramError
from engram.records.policy import Approver, Policy


class Pin(NamedTuple):
    """What this user already trusts about a store."""

    root: str | None = None
    # Policy receipts that the user chose when two admins had removed each other.
    picked: tuple[str, ...] = ()


class Untrusted(EngramError):
    """Nothing in the store can be believed until the user acts."""


class NoRoot(Untrusted):
    pass


class Disputed(Untrusted):
    def __init__(self, message: str, receipts: set[str]) -> None:
        super().__init__(message)
        # The policy receipts that stand or fall with the user's pick.
        self.receipts = receipts


class Authority(NamedTuple):
    root: str
    # The roots that this one replaced, newest first. Their receipts are inert.
    former_roots: list[str]
    policy: Policy
    keep: frozenset[str]
    # The text of each policy that no other follows, by its receipt. There are several after a merge.
    heads: dict[str, str]
    # The hash of each policy's text, by its receipt.
    accepted: dict[str, str]
    # Every right that each key has ever had.
    grants: dict[str, list[Approver]]

    def name_of(self, key: str) -> str | None:
        """The policy's name for a key. The name in a receipt is only the signer's own word."""
        return self.grants[key][-1].name if key in self.grants else None

    def via_of(self, key: str, claimed: str) -> str:
        """Any program can use an add-only key, so it is not believed when it says that a person was asked."""
        return "autosave" if key in self.grants and self.grants[key][-1].add_only else claimed

    def to_json(self) -> str:
        return json.dumps(self._replace(policy=self.policy.data, keep=sorted(self.keep)))  # type: ignore[arg-type]

    @classmethod
    def from_json(cls, text: str) -> "Authority":
        root, former_roots, policy, keep, heads, accepted, grants = json.loads(text)
        approvers = {key: [Approver(*grant) for grant in held] for key, held in grants.items()}
        return cls(root, former_roots, Policy(policy), frozenset(keep), heads, accepted, approvers)
