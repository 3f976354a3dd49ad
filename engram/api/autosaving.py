"""Autosave: turning it on and off, and running it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from engram.api.approving import Approving
from engram.approval.consent import Consent, Grant, carry_out
from engram.changes import autosave
from engram.errors import Refused
from engram.intake.notes.extract import extract_message
from engram.intake.sanitise import sanitise
from engram.plans import batches
from engram.plans.plan import Plan, Proposal
from engram.recall.view import Library
from engram.store import keys


class Autosaving(Approving):
    def autosave_on(
        self,
        *,
        types: Sequence[str] = (),
        scope: str = "private",
        min_confidence: float | None = None,
        daily_limit: int | None = None,
        requested_only: bool = True,
        **consent: Unpack[Consent],
    ) -> Plan:
        """Signs autosave into the personal policy or, if `scope` is workspace, into the team's."""
        if scope != "workspace":
            self._ensure_personal_store()
        elif not self._workspace:
            raise Refused("There is no workspace store here. Run `engram init`.")
        given = {"types": list(types) or None, "min_confidence": min_confidence, "daily_limit": daily_limit}
        settings = {"scopes": [scope], "requested_only": requested_only}
        settings |= {name: value for name, value in given.items() if value is not None}
        position = 0 if scope == "workspace" else -1
        return self._settle(lambda library, _: autosave.plan_on(library.shelves[position], settings), **consent)

    def autosave_off(self, **consent: Unpack[Consent]) -> Plan:
        """Turns autosave off and removes its machine key. What it saved stays."""

        def build(library: Library, _: frozenset[int]) -> Plan:
            enabled = (shelf for shelf in library.shelves if autosave.settings_of(shelf)["enabled"])
            shelf = autosave.active_shelf(library) or next(enabled, None)
            return autosave.plan_off(shelf) if shelf else Plan(message="Autosave is already off.")

        return self._settle(build, **consent)

    def autosave_status(self) -> dict[str, Any]:
        """The settings in force on this machine."""
        shelf = self._read(autosave.active_shelf)
        return autosave.settings_of(shelf) if shelf else {"enabled": False}

    def autosave_run(self, text: str | None = None, *, file: str | None = None) -> Plan:
        """Autosaves from what the person said: `text` is one message of theirs, and `file` a transcript."""
        proposals = batches.from_chats([Path(file)]).proposals if file else []
        for candidate in extract_message(sanitise(text).text, "user") if text else ():
            proposals.append(Proposal(batches.with_confidence(replace(candidate, origin="chat")), trust="chat"))
        return self._autosave(proposals)

    def _autosave(self, proposals: Sequence[Proposal]) -> Plan:
        grant = Grant("autosave", key=keys.machine_key_path())
        return self._mending(
            lambda: carry_out(
                self._library, self._workspace, lambda library, _: autosave.plan_autosave(library, proposals), grant
            )
        )
