"""What an agent's identity may do and know. Hooks import this, so it starts light."""

from __future__ import annotations

from engram.errors import Refused
from engram.formats.policy import TEAM_SOURCE
from engram.index.queries import ACTIVE
from engram.recall.common_results import Rights, ShownSource
from engram.recall.view import Stores, View, pick_id
from engram.trust import access


def may_autosave(stores: Stores) -> bool:
    """Tells whether any policy here has autosave on. Much quicker than `autosave_status`."""
    return stores.read(lambda view: any(s.index.authority.policy.autosave["enabled"] for s in view.open_stores))


def rights(stores: Stores, actor: str) -> Rights:
    """Returns what an actor may do, and refuses one that the policy does not know."""
    return stores.read(lambda view: rights_of(view, actor))


def source(stores: Stores, name: str, *, actor: str | None = None) -> ShownSource:
    """Returns a source of the policy. One that the actor may not read looks like one that does not exist."""

    def read(view: View) -> ShownSource:
        readable = {
            known: source
            for opened in reversed(view.open_stores)
            for known, source in opened.index.authority.policy.sources.items()
            if view.may_read(opened.store, known, source.visibility)
        }
        found = pick_id(name, list(readable), "source", "engram policy show")
        entry = readable[found]
        return ShownSource(
            source=found,
            priority=entry.priority,
            owner=entry.owner,
            visibility=entry.visibility,
            folder=entry.folder,
            exclusive=entry.exclusive,
            approvals=entry.approvals,
            memories=view.count(ACTIVE.from_source(found)),
            may_propose=actor is None or access.may_propose(view.policy, actor, found),
        )

    return stores.read(read, actor)


def rights_of(view: View, actor: str) -> Rights:
    policy = view.policy
    if actor not in policy.actors:
        raise Refused(
            f"The policy has no actor `{actor}`. Choose one of {', '.join(policy.actors)}, "
            f"or add it: engram actor add {actor} --like agent"
        )
    names = sorted(policy.sources, key=lambda name: name != TEAM_SOURCE)
    proposes = {name: policy.sources[name] for name in names if access.may_propose(policy, actor, name)}
    return Rights(access.reads_everything(policy, actor), access.may_promote(policy, actor), proposes)
