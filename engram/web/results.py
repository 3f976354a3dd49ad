"""What `report` returns."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    path: str
    # True if the page holds private memory.
    private: bool
    memories: int
    waiting: int
    stale: int
    conflicts: int
    approvals: int
    # Why the page may hold less than was expected.
    warnings: list[str]
