"""What hooks remember between calls. It is only a cache: without it, they repeat themselves."""

from __future__ import annotations

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypedDict

from engram import home
from engram.text import content_hash

DAY = 24 * 60 * 60
_KEPT_DAYS = 30
_PATIENCE_SECONDS = 1.0


class Conversation(TypedDict, total=False):
    # The version of each memory that the model has been given.
    known: list[str]
    # Standing rules did not all fit, so the rest come only when they match a prompt.
    overflowed: bool
    transcript_bytes: int
    queued: int
    handled: list[str]


@contextmanager
def conversation(project: str, identity: str, identifier: str) -> Iterator[Conversation]:
    """Locked while in use: some hosts run both their own hooks and Claude Code's, at the same moment."""
    path = _path(project, identity, identifier)
    state = Conversation()
    db = None
    try:
        if identifier:
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            db = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)
            db.executescript(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE;"
                "CREATE TABLE IF NOT EXISTS state (json TEXT)"
            )
            for (text,) in db.execute("SELECT json FROM state"):
                state = json.loads(text)
    except (sqlite3.OperationalError, OSError):
        db = None
    except sqlite3.DatabaseError:
        db = None
        with suppress(OSError):
            os.unlink(path)
    yield state
    if db:
        with closing(db), suppress(sqlite3.Error):
            db.execute("REPLACE INTO state (rowid, json) VALUES (1, ?)", (json.dumps(state),))
            db.commit()


def is_due(project: str, subject: str, period: float = DAY) -> bool:
    try:
        return abs(time.time() - os.path.getmtime(_path(project, subject))) >= period
    except OSError:
        return True


def mark_done(project: str, subject: str) -> None:
    with suppress(OSError):
        os.makedirs(home.cache_path("hooks"), mode=0o700, exist_ok=True)
        with open(_path(project, subject), "wb"):
            pass


def forget_old() -> None:
    with suppress(OSError), os.scandir(home.cache_path("hooks")) as entries:
        for entry in entries:
            if time.time() - entry.stat().st_mtime > _KEPT_DAYS * DAY:
                os.unlink(entry.path)


def _path(*names: str) -> str:
    return home.cache_path("hooks", content_hash(json.dumps(names))[:32])
