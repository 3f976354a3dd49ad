"""Who has endorsed what, and which keys are one person (docs/format.md, "More than one approver").

1. An endorsement is recorded if it is of this store, and by a key that a policy has ever listed. Whether that key has
   the right today is for verifier.py to say.
2. Keys are one person if any policy in force, or any that binds, gives them one name.

Example: one head calls the keys A and B "zoe", and another calls B and C "z". All three are one person.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from engram.formats.policy import Policy
from engram.formats.receipt import Receipt
from engram.trust.authority import folded_name


def endorsements(receipts: Iterable[Receipt], root: str, known_keys: Collection[str]) -> dict[str, list[Receipt]]:
    """Sorts endorsements by the receipts that they endorse."""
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
