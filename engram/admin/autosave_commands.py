"""Autosave: turning it on and off, and running it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from engram.admin import autosave
from engram.approval import batches
from engram.approval.consent import Consent, Intent, Via
from engram.approval.flow import seek_approval
from engram.approval.plan import Plan, PolicyChange, Proposal, Revisions
from engram.capture.extract import extract_message
from engram.capture.sanitise import sanitise
from engram.errors import Refused
from engram.formats.layout import POLICY_PATH
from engram.formats.policy_text import default_policy, edit_policy, parse_policy
from engram.formats.trace import Basis
from engram.git import keys
from engram.git.location import personal_store
from engram.git.repository import Git
from engram.git.signer import generate_key, read_public_key
from engram.memory.first_store import StoresToBe
from engram.recall.stores import Stores
from engram.recall.view import View

_STAND_IN_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "B" * 43


def autosave_on(
    stores: Stores,
    *,
    types: Sequence[str] = (),
    scope: str = "private",
    min_confidence: float | None = None,
    daily_limit: int | None = None,
    requested_only: bool = True,
    consent: Consent,
) -> Plan:
    """Signs autosave into the personal policy or, if `scope` is workspace, into the team's."""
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

    return seek_approval(StoresToBe(stores), build, consent, prepare=make_key)


def _plan_on(stores: Stores, view: View, personal: bool, settings: dict[str, Any]) -> Plan:
    """Plans turning autosave on, with words in place of the key if that is yet to be made."""
    has_key = os.path.exists(keys.machine_key_path())
    key = read_public_key(keys.machine_key_path()) if has_key else _STAND_IN_KEY
    opened = view.opened(personal_store()) if personal else view.open_stores[0]
    if opened:
        plan = autosave.plan_on(opened, settings, key)
    else:
        git = Git.of_project(stores.workspace) if stores.workspace else Git(stores.folder)
        first = default_policy(keys.own_name(git), keys.signer_for(git).public_key)
        text = edit_policy(first, autosave.turning_on(parse_policy(first, POLICY_PATH), personal, settings, key))
        # Settings that the policy would refuse are refused before the question.
        parse_policy(text, POLICY_PATH)
        plan = Plan(policy=PolicyChange(personal_store(), autosave.TURN_ON, first, text))
        plan.notices.append("This also makes your personal store.")
    if plan.policy and not has_key:
        text = plan.policy.text.replace(autosave.name_of(key), "autosave").replace(key, "made when you approve")
        plan.policy = plan.policy._replace(text=text)
    return plan


def autosave_off(stores: Stores, *, consent: Consent) -> Plan:
    """Turns autosave off and removes its machine key. What it saved stays."""

    def build(view: View, _: Revisions) -> Plan:
        enabled = (opened for opened in view.open_stores if autosave.settings_of(opened)["enabled"])
        opened = autosave.active_store(view) or next(enabled, None)
        return autosave.plan_off(opened) if opened else Plan(message="Autosave is already off.")

    return seek_approval(stores, build, consent)


def autosave_status(stores: Stores) -> autosave.AutosaveSettings:
    """Returns the settings in force on this machine."""
    opened = stores.read(autosave.active_store)
    return autosave.settings_of(opened) if opened else {"enabled": False}


def autosave_run(stores: Stores, text: str | None = None, *, file: str | None = None) -> Plan:
    """Autosaves from what the person said: `text` is one message of theirs, and `file` a transcript."""
    proposals = batches.from_chats([Path(file)], only_instructions=True).proposals if file else []
    return autosave_proposals(stores, proposals + proposals_in(text or ""))


def proposals_in(message: str) -> list[Proposal]:
    """Returns the candidates in one message of the person's."""
    proposals = []
    for candidate in extract_message(sanitise(message).text, "user"):
        candidate = batches.with_audience(batches.with_confidence(replace(candidate, origin="chat")))
        proposals.append(Proposal(candidate, trust=Basis.CHAT))
    return proposals


def autosave_proposals(stores: Stores, proposals: Sequence[Proposal]) -> Plan:
    consent = Consent(Intent.APPROVE, via=Via.AUTOSAVE, key=keys.machine_key_path(), set_up_by_person=True)
    return seek_approval(stores, lambda view, _: autosave.plan_autosave(view, proposals), consent)
