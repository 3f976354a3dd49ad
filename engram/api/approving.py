"""What every part of the API that changes something shares."""

from __future__ import annotations

from typing import Unpack

from engram.api.base import Base
from engram.approval.consent import Build, Consent, settle
from engram.approval.setup import create_personal_store
from engram.plans.plan import Plan
from engram.store.location import exists, personal_store


class Approving(Base):
    def _settle(self, build: Build, actor: str | None = None, **consent: Unpack[Consent]) -> Plan:
        if unknown := consent.keys() - Consent.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        return self._mending(lambda: settle(lambda: self._library(actor), self._workspace, build, **consent))

    def _ensure_personal_store(self) -> None:
        if not exists(personal_store()):
            create_personal_store(self._workspace)
