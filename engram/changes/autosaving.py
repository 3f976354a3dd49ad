"""Autosave: turning it on and off, and running it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from engram.approval.consent import Consent
from engram.approval.seeking import Grant, carry_out, seek_approval
from engram.approval.setup import ensure_personal_store
from engram.changes import autosave
from engram.errors import Refused
from engram.intake.notes.extract import extract_message
from engram.intake.sanitise import sanitise
from engram.plans import batches
from engram.plans.plan import Plan, Proposal, Revisions
from engram.recall.stores import Stores
from engram.recall.view import View
from engram.store import keys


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
    if scope != "workspace":
        ensure_personal_store(stores.workspace)
    elif not stores.workspace:
        raise Refused("There is no workspace store here. Run `engram init`.")
    given = {"types": list(types) or None, "min_confidence": min_confidence, "daily_limit": daily_limit}
    settings = {"scopes": [scope], "requested_only": requested_only}
    settings |= {name: value for name, value in given.items() if value is not None}
    position = 0 if scope == "workspace" else -1
    return seek_approval(stores, lambda view, _: autosave.plan_on(view.open_stores[position], settings), consent)


def autosave_off(stores: Stores, *, consent: Consent) -> Plan:
    """Turns autosave off and removes its machine key. What it saved stays."""

    def build(view: View, _: Revisions) -> Plan:
        enabled = (opened for opened in view.open_stores if autosave.settings_of(opened)["enabled"])
        opened = autosave.active_store(view) or next(enabled, None)
        return autosave.plan_off(opened) if opened else Plan(message="Autosave is already off.")

    return seek_approval(stores, build, consent)


def autosave_status(stores: Stores) -> dict[str, Any]:
    """The settings in force on this machine."""
    opened = stores.read(autosave.active_store)
    return autosave.settings_of(opened) if opened else {"enabled": False}


def autosave_run(stores: Stores, text: str | None = None, *, file: str | None = None) -> Plan:
    """Autosaves from what the person said: `text` is one message of theirs, and `file` a transcript."""
    proposals = batches.from_chats([Path(file)]).proposals if file else []
    for candidate in extract_message(sanitise(text).text, "user") if text else ():
        proposals.append(Proposal(batches.with_confidence(replace(candidate, origin="chat")), trust="chat"))
    return autosave_proposals(stores, proposals)


def autosave_proposals(stores: Stores, proposals: Sequence[Proposal]) -> Plan:
    grant = Grant("autosave", key=keys.machine_key_path())
    return stores.retry_with_new_index(
        lambda: carry_out(stores.view, stores.workspace, lambda view, _: autosave.plan_autosave(view, proposals), grant)
    )
