"""One line of the doctor's findings."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "problem"]
    detail: str
    remedy: str | None = None
    # "workspace" or "personal".
    store: str = "workspace"
