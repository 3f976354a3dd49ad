"""What one policy may do to the last: what it keeps, and what it may leave behind (docs/format.md, "Checking a merge").

1. A change of policy keeps the receipts that counted and otherwise would not, unless the admin revokes them.
2. In a merge, `keep` may not gain a receipt that did not count under the base's policy.
3. A head of the base may fall only if an admin of the base settles it.
4. A stranded policy that binds in the base must still bind, or be admitted or lifted.

Example: one admin signs a rule alone where two must, and then a policy that lists its receipt in `keep`. The store
verifies, since an admin can do anything, but the merge is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from engram.formats.layout import POLICY_PATH, receipt_path
from engram.formats.policy import EVERYTHING, Approver, Policy
from engram.formats.receipt import fingerprint
from engram.trust.authority import Authority, Terms
from engram.trust.policy_chain import Chain, granted_by_both, merged, with_removals
from engram.trust.problems import FileStatus, KeyChange, Problem, Remedy
from engram.trust.verifier import Version, trace_history

# The versions of one memory.
Versions = Sequence[Version]


def counting_receipts(memories: Iterable[Versions], authority: Authority) -> set[str]:
    """Returns the receipts of which every change counts."""
    good: set[str] = set()
    bad: set[str] = set()
    for versions in memories:
        counting = trace_history(versions, authority).counting
        good |= counting
        bad.update(version.receipt for version in versions if version.receipt not in counting)
    return good - bad


def unendorsed_receipts(memories: Iterable[Versions], authority: Authority) -> set[str]:
    """Returns the receipts with a latest change that lacks only people."""
    found: set[str] = set()
    for versions in memories:
        history = trace_history(versions, authority)
        found.update(head.receipt for head in history.heads if head.receipt in history.unendorsed)
    return found


def policy_problems(
    base: Authority, merged: Authority, memories_of: Callable[[str], Iterable[Versions]]
) -> list[Problem]:
    """Judges the policy after a merge. `memories_of` gives, from the merged store, all that a receipt changes."""
    if base.root != merged.root:
        return []
    problems = []
    forks = len(merged.heads) > 1 and merged.heads != base.heads
    if forks or any(_is_overruled(head, base, merged) for head in base.heads):
        problems.append(Problem(POLICY_PATH, FileStatus.FORKED, "it does not extend the base's policy", Remedy.APPLY))
    for name in base.stranded:
        is_lifted = name in merged.lifted and (name not in merged.settled or _is_settled(name, base, merged))
        if not is_lifted and name not in merged.stranded and name not in merged.accepted:
            detail = "this policy binds in the base, and the change removes the admin who signed it"
            problems.append(Problem(receipt_path(name), FileStatus.STRANDED, detail))
    for name in sorted(merged.keep.difference(base.keep, base.partly_kept)):
        if _is_unearned(name, base, merged, list(memories_of(name))):
            detail = "the policy's `keep` gains this receipt, which did not count"
            remedy = "Undo the commit that signed that policy, and have the change approved first."
            problems.append(Problem(receipt_path(name), FileStatus.UNAPPROVED, detail, remedy))
    return problems


def _is_overruled(head: str, base: Authority, merged: Authority) -> bool:
    """Says whether a head has fallen unsettled. One whose receipt is deleted is reported as a lost receipt."""
    if head in merged.fallen:
        return True
    return head not in merged.accepted and head in merged.settled and not _is_settled(head, base, merged)


def _is_settled(name: str, base: Authority, merged: Authority) -> bool:
    return any(base.policy.is_admin(key) for key in merged.settled[name])


def _is_unearned(name: str, base: Authority, merged: Authority, memories: Sequence[Versions]) -> bool:
    if not memories:
        # Otherwise one change could keep a receipt that is not here yet, and the next could bring it.
        is_policy = any(name in names for names in (merged.accepted, merged.fallen, merged.settled))
        return not is_policy and any(source.approvals > 1 for source in base.policy.sources.values())
    # The change may bring the receipt and its endorsements, so they are taken from it, and the rights from the base.
    judge = base._replace(endorsers=merged.endorsers)
    for versions in memories:
        [version] = [version for version in versions if version.receipt == name]
        if name in trace_history(versions, judge).counting:
            continue
        # A key may be added, used and removed on one branch. That is no way round a source that needs several people.
        is_new_right = not any(grant.may_write(version.source) for grant in base.grants.get(version.key, ()))
        needs_several = any(base.policy.approvals_of(other.source) > 1 for other in versions)
        if needs_several or not is_new_right or not _was_granted(version, merged):
            return True
    return False


def _was_granted(version: Version, authority: Authority) -> bool:
    return any(grant.may_write(version.source) for grant in authority.grants.get(version.key, ()))


def kept_by(new: Terms, good: set[str], memories: Sequence[Versions], authority: Authority) -> frozenset[str]:
    """Returns the `keep` for a new policy, under which all the `good` receipts still count."""
    return new.keep | (good - counting_receipts(memories, authority.under(new)))


# What an admin is offered to sign when the policy's history is not one line (docs/format.md, "Joining").
#
# 1. Several heads are merged, with each side's changes.
# 2. An annulled policy's removals are carried over, and none of its additions.
# 3. In a gap, only what the policy in force and every binding one all grant is signed.
# 4. What any of them revoked stays revoked.
#
# Example: a branch removes the admin B, while on main B adds the key C and revokes D. The join has none of B, C and D,
# and settles B's policy.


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


# Saying in words what a key may do, and how that differs between two policies.


def describe_rights(approver: Approver) -> str:
    """Returns a phrase that can follow "may", such as "approve every source"."""
    sources = "every source" if EVERYTHING in approver.sources else ", ".join(approver.sources) or "no source"
    if approver.add_only:
        return f"only add to {sources}"
    return f"approve {sources} and change the policy" if approver.admin else f"approve {sources}"


def key_changes(old: Policy | None, new: Policy) -> list[KeyChange]:
    """Lists the keys whose name or rights differ."""
    earlier = old.approvers if old else {}
    changes = []
    for key, named in (earlier | new.approvers).items():
        before, after = earlier.get(key), new.approvers.get(key)
        change = KeyChange(
            named.name,
            fingerprint(key),
            describe_rights(before) if before else None,
            describe_rights(after) if after else None,
        )
        if change.before != change.after or (before and before.name != named.name):
            changes.append(change)
    return changes
