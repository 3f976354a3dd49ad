"""Memory for AI agents: Markdown files in git, approved and signed by people."""

from __future__ import annotations

from typing import TYPE_CHECKING

from engram.errors import EngramError, Paused, Refused

if TYPE_CHECKING:
    from engram.api.facade import Engram

__all__ = ["Engram", "EngramError", "Paused", "Refused"]
__version__ = "0.1.0"


def __getattr__(name: str) -> type[Engram]:
    # Late, so that a search from the command line does not import all that approval needs.
    if name != "Engram":
        raise AttributeError(f"module 'engram' has no attribute {name!r}")
    from engram.api.facade import Engram

    return Engram
