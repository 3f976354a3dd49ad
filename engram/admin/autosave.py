"""Autosave: turning it on and off, and saving what a chat taught within the limits that a person signed."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from engram.admin.policy_plans import plan_policy_edit
from engram.admin.results import AutosaveSettings, Harvest
from engram.approval import inbox
from engram.approval.consent import Consent, ConsentOptions, Intent, read_consent
from engram.approval.flow import seek_approval
from engram.approval.plan import Revisions, Verdict, from_chats, speaks_for_team, with_audience, with_confidence
from engram.approval.planner import plan_proposals
from engram.approval.results import Item, Plan, PolicyChange, Proposal, Via
from engram.capture.chats.transcripts import is_transcript
from engram.capture.notes import extract_message
from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats.layout import POLICY_PATH
from engram.formats.policy import PRIVATE_SOURCE, Policy
from engram.formats.policy_text import default_policy, edit_policy, parse_policy
from engram.formats.trace import Basis
from engram.git import events, keys
from engram.git.keys import generate_key, read_public_key
from engram.git.location import personal_store
from engram.git.lock import is_unlocked
from engram.git.repository import Git
from engram.index.database import OpenStore
from engram.index.ledger import Ledger
from engram.memory.save import StoresWithEmptyPersonal
from engram.recall.rights import rights_of
from engram.recall.view import Stores, View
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


def settings_of(opened: OpenStore) -> AutosaveSettings:
    return AutosaveSettings(**(DEFAULTS | opened.index.authority.policy.autosave))


def active_store(view: View) -> OpenStore | None:
    """Returns the store whose policy lets this machine autosave. The workspace comes first."""
    if not os.path.exists(keys.machine_key_path()):
        return None
    key = read_public_key(keys.machine_key_path())
    allowed = (opened for opened in view.open_stores if key in opened.index.authority.policy.approvers)
    return next((opened for opened in allowed if settings_of(opened).enabled), None)


def plan_on(opened: OpenStore, settings: dict[str, Any], key: str) -> Plan:
    """Plans the policy that lets this key autosave."""
    edit = enabling_edit(opened.index.authority.policy, opened.store.personal, settings, key)
    return plan_policy_edit(opened, edit, TURN_ON)


def enabling_edit(policy: Policy, personal: bool, settings: dict[str, Any], key: str) -> PolicyEdit:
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
    scope = "global" if settings.scopes == ["global"] or not view.workspace else ""
    wanted = [proposal for proposal in proposals if may_take(opened, proposal)]

    def planned(source: str, scope: str) -> list[Item]:
        placed = []
        for proposal in wanted:
            candidate = replace(proposal.candidate, source=source, scope=scope)
            placed.append(replace(proposal, candidate=candidate, proposer=""))
        return plan_proposals(view, placed).candidates

    # Each is also compared with the person's and the team's memory, which it could repeat or contradict.
    as_autosaved = planned(source_of(opened), scope)
    as_private = planned(PRIVATE_SOURCE, scope)
    as_team = planned("", "workspace" if view.workspace else "global")
    room = settings.daily_limit - _saved_today(opened)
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
        candidate.type in settings.types
        and (candidate.requested or not settings.requested_only)
        and _CONFIDENCE.get(confidence, confidence) >= settings.min_confidence
        and (opened.store.personal or candidate.scope.lower() not in ("private", "global"))
    )


def _saved_today(opened: OpenStore) -> int:
    """Counts only this machine's key, since anyone can write a receipt that says it was autosaved."""
    return Ledger.of(opened.index).count_changes(read_public_key(keys.machine_key_path()), events.now()[:10])


# Autosave: turning it on and off, and running it.

_STAND_IN_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "B" * 43


def autosave_on(
    stores: Stores,
    *,
    types: Sequence[str] = (),
    scope: str = "private",
    min_confidence: float | None = None,
    daily_limit: int | None = None,
    requested_only: bool = True,
    **consent: Unpack[ConsentOptions],
) -> Plan:
    """Signs autosave into the personal policy or, if `scope` is workspace, into the team's."""
    checked = read_consent(consent)
    personal = scope != "workspace"
    if not personal and not stores.workspace:
        raise Refused("There is no workspace store here. Run `engram init`.")
    settings: dict[str, Any] = {"scopes": [scope], "requested_only": requested_only}
    given = {"types": list(types) or None, "min_confidence": min_confidence, "daily_limit": daily_limit}
    for name, value in given.items():
        if value is not None:
            settings[name] = value

    # The key and the personal store are made only after a yes, so the question may be about a plan that lacks them.
    def build(view: View, _: Revisions) -> Plan:
        return _plan_on(stores, view, personal, settings)

    def make_key() -> None:
        if not os.path.exists(keys.machine_key_path()):
            generate_key(keys.machine_key_path(), "engram autosave")

    return seek_approval(StoresWithEmptyPersonal(stores), build, checked, prepare=make_key)


def _plan_on(stores: Stores, view: View, personal: bool, settings: dict[str, Any]) -> Plan:
    """Plans turning autosave on, with words in place of the key if that is yet to be made."""
    has_key = os.path.exists(keys.machine_key_path())
    key = read_public_key(keys.machine_key_path()) if has_key else _STAND_IN_KEY
    opened = view.opened(personal_store()) if personal else view.open_stores[0]
    if opened:
        plan = plan_on(opened, settings, key)
    else:
        git = Git.of_project(stores.workspace) if stores.workspace else Git(stores.folder)
        first = default_policy(keys.own_name(git), keys.signer_for(git).public_key)
        text = edit_policy(first, enabling_edit(parse_policy(first, POLICY_PATH), personal, settings, key))
        # Settings that the policy would refuse are refused before the question.
        parse_policy(text, POLICY_PATH)
        plan = Plan(policy=PolicyChange(personal_store(), TURN_ON, first, text))
        plan.notices.append("This also makes your personal store.")
    if plan.policy and not has_key:
        text = plan.policy.text.replace(name_of(key), "autosave").replace(key, "made when you approve")
        return replace(plan, policy=replace(plan.policy, text=text))
    return plan


def autosave_off(stores: Stores, **consent: Unpack[ConsentOptions]) -> Plan:
    """Turns autosave off and removes its machine key. What it saved stays."""
    checked = read_consent(consent)

    def build(view: View, _: Revisions) -> Plan:
        enabled = (opened for opened in view.open_stores if settings_of(opened).enabled)
        opened = active_store(view) or next(enabled, None)
        return plan_off(opened) if opened else Plan(message="Autosave is already off.")

    return seek_approval(stores, build, checked)


def autosave_status(stores: Stores) -> AutosaveSettings:
    """Returns the settings in force on this machine."""
    opened = stores.read(active_store)
    return settings_of(opened) if opened else AutosaveSettings(enabled=False)


def autosave_run(stores: Stores, text: str | None = None, *, file: str | None = None) -> Plan:
    """Autosaves from what the person said: `text` is one message of theirs, and `file` a transcript."""
    proposals = from_chats([Path(file)]).proposals if file else []
    return autosave_proposals(stores, proposals + proposals_in(text or ""))


def proposals_in(message: str) -> list[Proposal]:
    """Returns the candidates in one message of the person's."""
    proposals = []
    for candidate in extract_message(sanitise(message).text):
        candidate = with_audience(with_confidence(replace(candidate, origin="chat")))
        proposals.append(Proposal(candidate, trust=Basis.CHAT))
    return proposals


def autosave_proposals(stores: Stores, proposals: Sequence[Proposal]) -> Plan:
    consent = Consent(Intent.APPROVE, via=Via.AUTOSAVE, key=keys.machine_key_path(), set_up_by_person=True)
    return seek_approval(stores, lambda view, _: plan_autosave(view, proposals), consent)


# Keeping what a chat taught, with nobody there to ask.

# The best come first, and a hook has only seconds to plan them.
_MOST_CONSIDERED = 50


def harvest_chat(
    stores: Stores, transcript: str, actor: str, most: int = 5, handled: Collection[str] = (), autosave: bool = True
) -> Harvest:
    """Takes what the person marked as lasting. It autosaves what the policy allows, and queues at most `most` more."""
    path = Path(transcript)
    proposals = from_chats([path], only_marked=True).proposals if is_transcript(path) else []
    return _harvest(stores, proposals, actor, most, handled, may_sign=autosave)


def harvest_message(stores: Stores, text: str, actor: str, most: int = 5, handled: Collection[str] = ()) -> Harvest:
    """Autosaves from one message of the person's. Only what autosave defers is queued."""

    def for_autosave(view: View) -> list[Proposal]:
        opened = active_store(view)
        if not opened:
            return []
        return [proposal for proposal in proposals_in(text) if may_take(opened, proposal)]

    return _harvest(stores, stores.read(for_autosave), actor, most, handled)


def _harvest(
    stores: Stores,
    proposals: Sequence[Proposal],
    actor: str,
    most: int,
    handled: Collection[str],
    may_sign: bool = True,
) -> Harvest:
    harvest = Harvest([], [], [])
    fresh = stores.read(lambda view: _fresh(view, proposals, actor, handled), actor) if proposals else []
    autosaves_in = stores.read(active_store) if fresh else None
    may_sign = may_sign and autosaves_in is not None and is_unlocked(stores.existing())
    while fresh and len(harvest.queued) < most:
        # Autosave may defer any that it is given, so it never gets more than the inbox has room for.
        room = most - len(harvest.queued)
        turn, fresh = fresh[:room], fresh[room:]
        if may_sign:
            plan = autosave_proposals(stores, [proposal for proposal, _ in turn])
            harvest.autosaved.extend(plan.written)
            harvest.queued.extend(plan.deferred)
            harvest.handled.extend(_hash(item.proposal) for item in plan.candidates if item.proposal)
        for proposal, item in turn:
            if _hash(proposal) in harvest.handled:
                continue
            # What would have been saved as private must not wait as the team's.
            is_own = autosaves_in and autosaves_in.store.personal and may_take(autosaves_in, proposal)
            if is_own or not speaks_for_team(proposal.candidate):
                private = replace(proposal, proposer=actor, candidate=proposal.candidate.with_scope("private"))
                [item] = plan_proposals(stores.view(), [private]).candidates
            if item.writes:
                harvest.queued.append(inbox.enqueue(stores.view(), item, "it was said in a chat"))
            harvest.handled.append(_hash(proposal))
    return harvest


def _fresh(
    view: View, proposals: Sequence[Proposal], actor: str, handled: Collection[str]
) -> list[tuple[Proposal, Item]]:
    """Returns those that pass the gates, and are not known, waiting or rejected already, each as it is planned."""
    sources = list(rights_of(view, actor).proposes)
    if not sources:
        return []
    seen = set(handled)
    for waiting in inbox.read_queue(view).waiting:
        seen.add(_hash(waiting.proposal))
    rejections = inbox.Rejections(view)
    new: list[Proposal] = []
    placed = []
    for proposal in proposals:
        candidate = proposal.candidate
        if len(new) < _MOST_CONSIDERED and _hash(proposal) not in seen and not rejections.reason_for(candidate.text):
            new.append(proposal)
            candidate = candidate if candidate.scope else replace(candidate, source=sources[0])
            placed.append(replace(proposal, proposer=actor, candidate=candidate))
    items = plan_proposals(view, placed).candidates
    return [(proposal, item) for proposal, item in zip(new, items, strict=True) if item.writes]


def _hash(proposal: Proposal) -> str:
    return inbox.text_hash(proposal.candidate.text)
