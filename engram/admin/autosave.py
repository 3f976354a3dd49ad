"""What autosave may do without asking, within limits that a person signed into the policy."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypedDict, cast

from engram.admin.policy_plans import plan_policy_edit
from engram.approval.plan import Item, Plan, Proposal, Verdict
from engram.approval.planner import plan_proposals
from engram.formats.policy import PRIVATE_SOURCE, Policy
from engram.git import events, keys
from engram.git.signer import read_public_key
from engram.index.ledger import Ledger
from engram.index.open_store import OpenStore
from engram.recall.view import View
from engram.text import content_hash

PolicyEdit = Callable[[Any, Callable[[Any], Any]], None]

TURN_ON = "Turn autosave on"
PRIORITY = 10
# By whether the store is the personal one.
_SOURCES = {True: "autosave", False: "autosave-team"}
_CONFIDENCE = {"high": 0.9, "medium": 0.6, "low": 0.3}
DEFAULTS: dict[str, Any] = {
    "types": ["rule", "skill", "knowledge"],
    "scopes": ["private"],
    "min_confidence": 0.8,
    "daily_limit": 10,
    "requested_only": True,
}


def source_of(opened: OpenStore) -> str:
    return _SOURCES[opened.store.personal]


class AutosaveSettings(TypedDict, total=False):
    """The limits of autosave. Only `enabled` is given while it is off."""

    enabled: bool
    types: list[str]
    scopes: list[str]
    min_confidence: float
    daily_limit: int
    requested_only: bool


def settings_of(opened: OpenStore) -> AutosaveSettings:
    return cast(AutosaveSettings, DEFAULTS | opened.index.authority.policy.autosave)


def active_store(view: View) -> OpenStore | None:
    """Returns the store whose policy lets this machine autosave. The workspace comes first."""
    if not os.path.exists(keys.machine_key_path()):
        return None
    key = read_public_key(keys.machine_key_path())
    allowed = (opened for opened in view.open_stores if key in opened.index.authority.policy.approvers)
    return next((opened for opened in allowed if settings_of(opened)["enabled"]), None)


def plan_on(opened: OpenStore, settings: dict[str, Any], key: str) -> Plan:
    """Plans the policy that lets this key autosave."""
    edit = turning_on(opened.index.authority.policy, opened.store.personal, settings, key)
    return plan_policy_edit(opened, edit, TURN_ON)


def turning_on(policy: Policy, personal: bool, settings: dict[str, Any], key: str) -> PolicyEdit:
    """Returns the edit that adds the settings, a source of low priority, and a key that can only add to it."""
    source = _SOURCES[personal]
    owner, visibility = ("assistant", "private") if personal else ("agent", "team")

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        document["autosave"] = node({"enabled": True, **DEFAULTS, **settings})
        if source not in policy.sources:
            document["sources"][source] = node({"priority": PRIORITY, "owner": owner, "visibility": visibility})
            for name, actor in policy.actors.items():
                if personal and PRIVATE_SOURCE in actor.reads:
                    document["actors"][name]["reads"] = node([*actor.reads, source])
        if key not in policy.approvers:
            document["approvers"].append(
                node({"name": name_of(key), "key": key, "sources": [source], "add_only": True})
            )

    return edit


def name_of(key: str) -> str:
    return f"autosave-{content_hash(key)[:8]}"


def plan_off(opened: OpenStore) -> Plan:
    """Plans turning autosave off. The machine keys go too, so that off is something the verifier enforces."""

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        document["autosave"]["enabled"] = node(False)
        for position, approver in reversed(list(enumerate(opened.index.authority.policy.approvers.values()))):
            if approver.add_only and list(approver.sources) == [source_of(opened)]:
                del document["approvers"][position]

    return plan_policy_edit(opened, edit, "Turn autosave off")


def plan_autosave(view: View, proposals: Sequence[Proposal]) -> Plan:
    """Plans what autosave may take. Whatever is not plainly new gets a warning, which makes it wait for a person."""
    opened = active_store(view)
    if opened is None:
        return Plan(message="Autosave is off. Turn it on with `engram autosave on`.")
    settings = settings_of(opened)
    scope = "global" if settings["scopes"] == ["global"] or not view.workspace else ""
    wanted = [proposal for proposal in proposals if may_take(opened, proposal)]

    def planned(source: str, scope: str) -> list[Item]:
        placed = []
        for proposal in wanted:
            candidate = replace(proposal.candidate, source=source, scope=scope)
            placed.append(proposal._replace(candidate=candidate, proposer=""))
        return plan_proposals(view, placed).candidates

    # Each is also compared with the person's and the team's memory, which it could repeat or contradict.
    as_autosaved = planned(source_of(opened), scope)
    as_private = planned(PRIVATE_SOURCE, scope)
    as_team = planned("", "workspace" if view.workspace else "global")
    room = settings["daily_limit"] - _saved_today(opened)
    items = []
    for own, private, team in zip(as_autosaved, as_private, as_team, strict=True):
        related = [item for item in (private, team, own) if item.verdict != Verdict.ADD or item.hints or item.conflict]
        repeats = [item for item in related if item.verdict == Verdict.NOOP]
        item = (repeats or related or [own])[0]
        if item is own and own.writes and (related or own.warnings or room <= 0):
            item = private if opened.store.personal else team
        if item is not own:
            item.warnings.append("Autosave leaves it to a person." if room > 0 else "The daily limit is reached.")
        elif own.writes:
            room -= 1
        items.append(item)
    return Plan(items, passed_over=len(proposals) - len(wanted), today=view.today)


def may_take(opened: OpenStore, proposal: Proposal) -> bool:
    """Tells whether the settings of this store allow such a candidate."""
    candidate, settings = proposal.candidate, settings_of(opened)
    confidence = candidate.metadata.get("confidence", "high" if candidate.requested else "medium")
    return bool(
        candidate.type in settings["types"]
        and (candidate.requested or not settings["requested_only"])
        and _CONFIDENCE.get(confidence, confidence) >= settings["min_confidence"]
        and (opened.store.personal or candidate.scope.lower() not in ("private", "global"))
    )


def _saved_today(opened: OpenStore) -> int:
    """Counts only this machine's key, since anyone can write a receipt that says it was autosaved."""
    return Ledger.of(opened.index).count_changes(read_public_key(keys.machine_key_path()), events.now()[:10])
