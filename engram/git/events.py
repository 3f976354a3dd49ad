"""The local, append-only log of what changed no memory: proposals, rejections and conflicts."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from engram.git.location import Store, record_path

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
    path = record_path(store, "events")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # Ids and reasons tell of private memory. This also closes a folder that an earlier release left open.
    os.chmod(os.path.dirname(path), 0o700)
    # One write in append mode, so parallel writers do not mix. The first newline closes a torn line.
    with open(path, "ab", buffering=0) as log:
        log.write(b"\n" + json.dumps({"event": event, "time": now(), **details}).encode())


def read(store: Store) -> list[dict[str, Any]]:
    """Returns the events in order, without any line that is torn or is no event."""
    events = []
    with suppress(FileNotFoundError), open(record_path(store, "events"), "rb") as log:
        for line in log:
            with suppress(ValueError, RecursionError):
                event = json.loads(line)
                if isinstance(event, dict) and all(key in event for key in _IN_EVERY_EVENT):
                    events.append(event)
    return events
