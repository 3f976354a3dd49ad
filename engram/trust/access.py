"""What an actor may read, propose and promote. An actor that the policy does not know gets nothing."""

from __future__ import annotations

from engram.errors import Refused
from engram.records.policy import EVERYTHING, Policy, narrower


def reads_everything(policy: Policy, actor: str) -> bool:
    return actor in policy.actors and EVERYTHING in policy.actors[actor].reads


def may_read(policy: Policy, actor: str, source_name: str, visibility: str) -> bool:
    if reads_everything(policy, actor):
        return True
    source = policy.sources.get(source_name)
    if actor not in policy.actors or source is None:
        return False
    reads = policy.actors[actor].reads
    if source.owner == actor or source_name in reads:
        return True
    return not source.exclusive and narrower(visibility, source.visibility) in reads


def may_propose(policy: Policy, actor: str, source: str) -> bool:
    if actor not in policy.actors or source not in policy.sources:
        return False
    proposes = policy.actors[actor].proposes
    return policy.sources[source].owner == actor or source in proposes or EVERYTHING in proposes


def may_promote(policy: Policy, actor: str) -> bool:
    return actor in policy.actors and policy.actors[actor].promotes


def check_proposal(policy: Policy, actor: str, source: str) -> None:
    if source not in policy.sources:
        raise Refused(f"The policy has no source `{source}`. See `engram policy show`.")
    if not may_propose(policy, actor, source):
        cause = f"may not propose to {source}" if actor in policy.actors else "is not an actor in the policy"
        raise Refused(f"`{actor}` {cause}. See `engram policy show` for who may.")


def check_promotion(policy: Policy, reviewer: str, proposer: str) -> None:
    if not may_promote(policy, reviewer):
        raise Refused(f"`{reviewer}` may not promote. See `engram policy show` for who may.")
    if reviewer == proposer:
        raise Refused(f"`{reviewer}` proposed this candidate and cannot also promote it. Ask another reviewer.")
