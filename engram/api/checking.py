"""Checking a store."""

from __future__ import annotations

from engram.api.base import Base
from engram.recall.verify import Verification, verify


class Checking(Base):
    def verify(self) -> Verification:
        """Judges every file against the receipts, trusting no cache."""
        return verify(self._stores())
