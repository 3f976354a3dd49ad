"""What an admin is offered to sign when the policy's history is not one line (docs/format.md, "Joining").

1. Several heads are merged, with each side's changes.
2. An annulled policy's removals are carried over, and none of its additions.
3. In a gap, only what the policy in force and every binding one all grant is signed.
4. What any of them revoked stays revoked.

Example: a branch removes the admin B, while on main B adds the key C and revokes D. The join has none of B, C and D,
and settles B's policy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from engram.formats.policy import Policy
from engram.trust.authority import Authority
from engram.trust.common_ground import granted_by_both, merged, with_removals
from engram.trust.policy_chain import Chain
from engram.trust.succession import Versions, counting_receipts


class Join(NamedTuple):
    policy: Policy
    settles: tuple[str, ...]
    # The receipts that count under one head's `keep`, and that no other head has taken back.
    kept: set[str]
    # The receipts that an annulled policy took back.
    revoked: set[str]
    # The annulled policies that no other follows.
    fallen: list[str]


def is_needed(authority: Authority) -> bool:
    return len(authority.heads) > 1 or bool(authority.fallen or authority.stranded)


def join(chain: Chain, authority: Authority, edited: Policy | None, memories: Sequence[Versions]) -> Join:
    """Works out the joined policy. `edited` is what the policy file says, if that is no signed text."""
    signed = chain.policies[chain.heads[0]]
    for number, head in enumerate(chain.heads[1:], 2):
        signed = merged(chain.policies[chain.parting_of(chain.heads[:number])], signed, chain.policies[head])
    policy = edited or signed

    revoked: set[str] = set()
    fallen = chain.newest_of(chain.policies.keys() & set(authority.fallen))
    for name in fallen:
        theirs = chain.terms_of(name)
        # Git merges the annulled policy's lines into the file, and they must not pass for an edit.
        policy = merged(theirs.policy, policy, signed)
        # One that removed every admin of today lost a dispute, and taking its removals would leave no admin.
        if not any(authority.policy.is_admin(key) for key in theirs.policy.approvers if theirs.policy.is_admin(key)):
            continue
        base = chain.terms_of(chain.parting_of([name, chain.heads[0]]))
        policy = with_removals(base.policy, policy, theirs.policy)
        before = counting_receipts(memories, authority.under(base))
        revoked |= before - counting_receipts(memories, authority.under(theirs))

    binding = authority.gap_terms[1:]
    for terms in binding:
        policy = granted_by_both(policy, terms.policy)
    heads = [chain.terms_of(name) for name in chain.heads]
    kept = counting_receipts(memories, authority._replace(gap_terms=[*heads, *binding]))
    unsettled = {*authority.fallen, *authority.stranded, *(set(authority.lifted) - authority.settled.keys())}
    return Join(policy, tuple(sorted(unsettled)), kept, revoked, fallen)
