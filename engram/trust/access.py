"""What an actor may read, propose and promote (docs/format.md, "Who may read").

1. An actor that the policy does not know gets nothing.
2. It reads a source that it owns or names in `reads`, and everything if it names `*`.
3. It reads any other source by visibility, unless that source is `exclusive`.
4. While the policy's history has a gap, each policy that binds must allow it too.
5. The personal store is only for the person's own agents: the actors that may read some private source.

Example: with `reads: [team, public]`, an actor reads `governance`, which is team memory, and not `scout-private`.
"""

from __future__ import annotations

from engram.errors import Refused
from engram.formats.policy import EVERYTHING, Policy, narrower


def reads_everything(policy: Policy, actor: str) -> bool:
    return actor in policy.actors and EVERYTHING in policy.actors[actor].reads


def may_read(policy: Policy, actor: str, source_name: str, visibility: str) -> bool:
    if reads_everything(policy, actor):
        return True
    source = policy.sources.get(source_name)
    if actor not in policy.actors or source is None:
        return False
    if not all(may_read(veto, actor, source_name, visibility) for veto in policy.vetoes):
        return False
    reads = policy.actors[actor].reads
    if source.owner == actor or source_name in reads:
        return True
    return not source.exclusive and narrower(visibility, source.visibility) in reads


def is_own_agent(policy: Policy, actor: str) -> bool:
    """Tells an actor that works for the person from one that stands for others, such as `team_member`."""
    private = (name for name, source in policy.sources.items() if source.visibility == "private")
    return reads_everything(policy, actor) or any(may_read(policy, actor, name, "private") for name in private)


def may_read_from(
    project: Policy, holder: Policy, actor: str | None, source: str, visibility: str, personal: bool = False
) -> bool:
    """Says whether a project's actor may read a memory of the store whose policy is `holder`.

    With no actor, the reader is the person at the keyboard, who can open the files anyway.
    """
    if actor is None:
        return True
    if actor not in project.actors:
        return False
    if personal and not is_own_agent(holder if actor in holder.actors else project, actor):
        return False
    # Each policy that knows both the actor and the source has a veto: a team cannot open up personal memory.
    judges = [policy for policy in (project, holder) if actor in policy.actors and source in policy.sources]
    return all(may_read(policy, actor, source, visibility) for policy in judges or [project])


def may_propose(policy: Policy, actor: str, source: str) -> bool:
    if actor not in policy.actors or source not in policy.sources:
        return False
    if not all(may_propose(veto, actor, source) for veto in policy.vetoes):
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
