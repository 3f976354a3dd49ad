"""Saving without asking, within limits that a person signed into the policy."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from engram.changes.policy_changes import plan_policy_edit
from engram.index.open_store import OpenStore
from engram.plans.plan import Item, Plan, Proposal
from engram.plans.planner import plan_proposals
from engram.recall.view import View
from engram.records.policy import PRIVATE_SOURCE
from engram.ssh.signer import generate_key, read_public_key
from engram.store import events, keys
from engram.text import content_hash

PRIORITY = 10
_CONFIDENCE = {"high": 0.9, "medium": 0.6, "low": 0.3}
DEFAULTS: dict[str, Any] = {
    "types": ["rule", "skill", "knowledge"],
    "scopes": ["private"],
    "min_confidence": 0.8,
    "daily_limit": 10,
    "requested_only": True,
}


def source_of(opened: OpenStore) -> str:
    return "autosave" if opened.store.personal else "autosave-team"


def settings_of(opened: OpenStore) -> dict[str, Any]:
    return DEFAULTS | opened.index.authority.policy.autosave


def active_store(view: View) -> OpenStore | None:
    """The store whose policy lets this machine autosave. The workspace comes first."""
    if not os.path.exists(keys.machine_key_path()):
        return None
    key = read_public_key(keys.machine_key_path())
    allowed = (opened for opened in view.open_stores if key in opened.index.authority.policy.approvers)
    return next((opened for opened in allowed if settings_of(opened)["enabled"]), None)


def plan_on(opened: OpenStore, settings: dict[str, Any]) -> Plan:
    if not os.path.exists(keys.machine_key_path()):
        generate_key(keys.machine_key_path(), "engram autosave")
    key, source = read_public_key(keys.machine_key_path()), source_of(opened)
    policy = opened.index.authority.policy
    owner, visibility = ("assistant", "private") if opened.store.personal else ("agent", "team")

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        document["autosave"] = node({"enabled": True, **DEFAULTS, **settings})
        if source not in policy.sources:
            document["sources"][source] = node({"priority": PRIORITY, "owner": owner, "visibility": visibility})
            for name, actor in policy.actors.items():
                if opened.store.personal and PRIVATE_SOURCE in actor.reads:
                    document["actors"][name]["reads"] = node([*actor.reads, source])
        if key not in policy.approvers:
            name = f"autosave-{content_hash(key)[:8]}"
            document["approvers"].append(node({"name": name, "key": key, "sources": [source], "add_only": True}))

    return plan_policy_edit(opened, edit, "Turn autosave on")


def plan_off(opened: OpenStore) -> Plan:
    """The machine keys go too, so that off is something the verifier enforces."""

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        document["autosave"]["enabled"] = node(False)
        for position, approver in reversed(list(enumerate(opened.index.authority.policy.approvers.values()))):
            if approver.add_only and list(approver.sources) == [source_of(opened)]:
                del document["approvers"][position]

    return plan_policy_edit(opened, edit, "Turn autosave off")


def plan_autosave(view: View, proposals: Sequence[Proposal]) -> Plan:
    """What is not plainly new is planned as an ordinary candidate, with a warning that makes it wait."""
    opened = active_store(view)
    if opened is None:
        return Plan(message="Autosave is off. Turn it on with `engram autosave on`.")
    settings = settings_of(opened)
    scope = "global" if settings["scopes"] == ["global"] or not view.workspace else ""
    wanted = [proposal for proposal in proposals if _is_allowed(proposal, settings, opened)]

    def planned(**place: str) -> list[Item]:
        placed = [p._replace(candidate=replace(p.candidate, **place), proposer="") for p in wanted]  # type: ignore[arg-type]
        return plan_proposals(view, placed).candidates

    saved = planned(source=source_of(opened), scope=scope)
    private = planned(source=PRIVATE_SOURCE, scope=scope)
    team = planned(source="", scope="workspace" if view.workspace else "global")
    room = settings["daily_limit"] - _saved_today(opened)
    items = []
    for own, *ordinary in zip(saved, private, team, strict=True):
        related = [item for item in (*ordinary, own) if item.verdict != "ADD" or item.hints or item.conflict]
        item = min(related, key=lambda item: item.verdict != "NOOP", default=own)
        if item is own and own.writes and (related or own.warnings or room <= 0):
            item = ordinary[0 if opened.store.personal else 1]
        if item is own:
            room -= own.writes
        else:
            item.warnings.append("Autosave leaves it to a person." if room > 0 else "The daily limit is reached.")
        items.append(item)
    return Plan(items, passed_over=len(proposals) - len(wanted), today=view.today)


def _is_allowed(proposal: Proposal, settings: dict[str, Any], opened: OpenStore) -> bool:
    candidate = proposal.candidate
    confidence = candidate.metadata.get("confidence", "high" if candidate.requested else "medium")
    return bool(
        candidate.type in settings["types"]
        and (candidate.requested or not settings["requested_only"])
        and _CONFIDENCE.get(confidence, confidence) >= settings["min_confidence"]
        and (opened.store.personal or candidate.scope.lower() not in ("private", "global"))
    )


def _saved_today(opened: OpenStore) -> int:
    sql = "SELECT count(*) FROM versions JOIN receipts ON receipt = name WHERE via = 'autosave' AND time >= ?"
    return int(opened.index.rows(sql, events.now()[:10])[0][0])
