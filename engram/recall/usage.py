"""The record of what memory did in chats on this machine: where it was served, and what its guards stopped.

Hooks append to it, so it imports nothing slow. A project has a folder, with a file for each day and a line of JSON for
each event. That holds ids and a checksum of the chat's id, and no words. Losing any of it loses only counts.
"""

import json
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from engram import home
from engram.errors import Refused
from engram.git.location import STORE_FOLDER, store_at
from engram.text import content_hash, count, path_key

USUAL_DAYS, KEPT_DAYS = 30, 366
_DAY = 24 * 60 * 60
# Some thousands of chats. Past it, the rest of that day is not counted.
_MOST_BYTES_A_DAY = 8 * 1024 * 1024


class Event(NamedTuple):
    time: int
    # Empty if the host names no chat.
    chat: str
    # Where a host gives a subagent a chat of its own, the chat that started it.
    parent: str
    # The ids of memories.
    told: Sequence[str]
    stopped: Sequence[str]
    overridden: Sequence[str]


def note(
    project: str,
    chat: str,
    parent: str = "",
    *,
    told: Sequence[str] = (),
    stopped: Sequence[str] = (),
    overridden: Sequence[str] = (),
) -> None:
    """Appends one event. It never fails, since a count is worth less than the hook's answer."""
    now = time.time()
    event = Event(int(now), _disguised(chat), _disguised(parent), told, stopped, overridden)
    with suppress(OSError):
        path = os.path.join(_folder(project), _file_name(now))
        if not os.path.lexists(path):
            # Ids tell of private memory.
            os.makedirs(home.data_path("usage"), mode=0o700, exist_ok=True)
            _delete_old(now)
            os.makedirs(os.path.dirname(path), exist_ok=True)
        elif not os.path.isfile(path) or os.path.getsize(path) > _MOST_BYTES_A_DAY:
            return
        # One write in append mode, so parallel chats do not mix. The first newline closes a torn line.
        with open(path, "ab", buffering=0) as log:
            log.write(b"\n" + json.dumps(event).encode())


class Counts:
    """The events of a project's last days, added up."""

    def __init__(self, project: str, days: int = USUAL_DAYS) -> None:
        if not 1 <= days <= KEPT_DAYS:
            raise Refused(f"Counts are kept for {KEPT_DAYS} days. Ask for 1 to {KEPT_DAYS} days.")
        self.days = days
        self.since = time.time() - days * _DAY
        self.events = list(_read(project, self.since))
        self.stopped: Counter[str] = Counter()
        self.overridden: Counter[str] = Counter()
        parents = {event.chat: event.parent for event in self.events if event.parent}
        told_in: dict[str, set[str]] = defaultdict(set)
        for event in self.events:
            if event.chat:
                told_in[parents.get(event.chat, event.chat)].update(event.told)
            self.stopped.update(event.stopped)
            self.overridden.update(event.overridden)
        # A stop may lie just before these days, and its override within them.
        self.overridden &= self.stopped
        self.chats = len(told_in)
        self.told = Counter(identifier for told in told_in.values() for identifier in told)

    @property
    def summary(self) -> str:
        return summarise(self.days, self.chats, self.stopped.total(), self.overridden.total())


def summarise(days: int, chats: int, stopped: int, overridden: int) -> str:
    if not chats and not stopped:
        return f"In {count(days, 'day')}, no chat was counted."
    period = f"In {count(days, 'day')} and {count(chats, 'chat')}"
    if not stopped:
        return f"{period}, guards made no stops."
    return f"{period}, guards made {count(stopped, 'stop')}, and {count(overridden, 'was', 'were')} overridden."


def _folder(project: str) -> str:
    """Names a project alike from each of its worktrees, whether its memory is beside the code or on the branch."""
    place = store_at(os.path.realpath(project))
    # A repository may hold several projects, each with its store.
    prefix = place.prefix if os.path.isdir(os.path.join(project, STORE_FOLDER)) else ""
    return home.data_path("usage", path_key(place.common_dir or place.path, prefix))


def _file_name(moment: float) -> str:
    return time.strftime("%Y-%m-%d.jsonl", time.gmtime(moment))


def _disguised(chat: str) -> str:
    return content_hash(chat.encode(errors="replace"))[:16] if chat else ""


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _delete_old(now: float) -> None:
    """Goes through every project, since one that was deleted runs no hook of its own."""
    oldest = _file_name(now - KEPT_DAYS * _DAY)
    for project in _names_in(home.data_path("usage")):
        folder = home.data_path("usage", project)
        names = _names_in(folder)
        with suppress(OSError):
            for name in names:
                if name < oldest:
                    os.unlink(os.path.join(folder, name))
            if names and names[-1] < oldest:
                os.rmdir(folder)


def _read(project: str, since: float) -> Iterator[Event]:
    """Yields the events since then, without any line that is torn or is no event."""
    folder = _folder(project)
    for name in _names_in(folder):
        path = os.path.join(folder, name)
        if name < _file_name(since) or not os.path.isfile(path):
            continue
        with suppress(OSError), open(path, "rb") as log:
            for line in log:
                event = _parse(line)
                if event and since <= event.time <= time.time() + _DAY:
                    yield event


def _parse(line: bytes) -> Event | None:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return None
    match fields:
        case [int(), str(), str(), list(told), list(stopped), list(overridden)]:
            if all(isinstance(identifier, str) for identifier in (*told, *stopped, *overridden)):
                return Event(*fields)
    return None
