"""The local, append-only log of what changed no memory: proposals, rejections and conflicts."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from engram import home
from engram.git.location import USUAL_PREFIX, Store
from engram.text import path_key

_IN_EVERY_EVENT = ("event", "time", "id", "source", "visibility", "personal")


class EventKind(StrEnum):
    PROPOSED = "proposed"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    REWORDED = "reworded"
    WITHDRAWN = "withdrawn"
    CONFLICT = "conflict"
    RESOLVED = "resolved"


def now() -> str:
    """Returns the time in UTC, written so that it sorts as text."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def record(store: Store, event: str, **details: Any) -> None:
    """Appends an event to the log, which all of a clone's worktrees share."""
    path = _log_path(store)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # Ids and reasons tell of private memory. This also closes a folder that an earlier release left open.
    os.chmod(os.path.dirname(path), 0o700)
    # One write in append mode, so parallel writers do not mix. The first newline closes a torn line.
    with open(path, "ab", buffering=0) as log:
        log.write(b"\n" + json.dumps({"event": event, "time": now(), **details}).encode())


def read(store: Store) -> list[dict[str, Any]]:
    """Returns the events in order, without any line that is torn or is no event."""
    events = []
    with suppress(FileNotFoundError), open(_log_path(store), "rb") as log:
        for line in log:
            with suppress(ValueError, RecursionError):
                event = json.loads(line)
                if isinstance(event, dict) and all(key in event for key in _IN_EVERY_EVENT):
                    events.append(event)
    return events


def _log_path(store: Store) -> str:
    def at(prefix: str) -> str:
        name = path_key(store.common_dir or store.path, prefix)
        return home.data_path("events", f"{name}.jsonl")

    # A store that was moved to its branch keeps its log, in every clone.
    if store.on_branch and not os.path.exists(at(store.prefix)) and os.path.exists(at(USUAL_PREFIX)):
        return at(USUAL_PREFIX)
    return at(store.prefix)
