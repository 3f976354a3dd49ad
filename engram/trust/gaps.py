"""A gap in the policy's history never gives a right back (docs/format.md, "Gaps in the policy's history").

1. A policy is stranded if it follows one that is not admitted.
2. It binds if an admin of the policy in force signed it, or an admin of each of its parents, all of which bind or are
   admitted. What binds can only take rights away.
3. It is lifted when one of its own admins follows it with a policy that binds, or settles it in a standing one.
4. Once it is settled, it lets no follower bind whose key the standing policies have removed as an admin.

Example: an admin signs P1, which adds a key; P2, which adds an actor; and P3, which revokes the key. `git revert`
deletes P2. P1 is then in force and P3 is stranded, but P3 binds, so the key stays revoked.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from engram.formats.policy import Policy
from engram.trust.authority import Terms


class Stranded(NamedTuple):
    key: str
    after: Sequence[str]
    terms: Terms


class Gap(NamedTuple):
    # Those that bind and are not lifted.
    binding: list[str]
    lifted: list[str]


def judge(
    stranded: Mapping[str, Stranded],
    admitted: Mapping[str, Policy],
    in_force: Policy,
    settlers: Mapping[str, list[str]],
) -> Gap:
    """Sorts out the stranded policies. `settlers` has the keys that settle each receipt in a standing policy."""
    settled = set()
    for name, receipt in stranded.items():
        if any(receipt.terms.policy.is_admin(key) for key in settlers.get(name, ())):
            settled.add(name)
    binding: dict[str, Policy] = {}

    def binds(receipt: Stranded) -> bool:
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
