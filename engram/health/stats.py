"""What each memory did on this machine, from the record that the hooks keep."""

from __future__ import annotations

from collections import Counter
from datetime import date, timedelta

from engram.guards.guard import Guard
from engram.index.database import VerifiedMemory
from engram.index.queries import ALL
from engram.recall.results import Stats, Usage, Week
from engram.recall.rights import rights_of
from engram.recall.usage import USUAL_DAYS, Counts
from engram.recall.view import Stores, View


def stats(stores: Stores, days: int = USUAL_DAYS, *, actor: str | None = None) -> Stats:
    """Returns how often each memory was served, and its guard stopped an agent or was overridden, in the last days."""

    def read(view: View) -> Stats:
        if actor is not None:
            # This refuses an unknown actor, for whom it would look as if nothing had happened.
            rights_of(view, actor)
        return usage_of(view, days, stores.folder)

    return stores.read(read, actor)


def usage_of(view: View, days: int = USUAL_DAYS, folder: str = ".") -> Stats:
    """Lists each active memory, and each retired one that did something. An actor's totals are of what it may read."""
    counts = counts_of(view, days, folder)
    memories = [usage_of_one(entry, counts) for entry in view.served(ALL)]
    memories = [usage for usage in memories if usage.active or usage.told or usage.stopped]
    memories.sort(key=lambda usage: (usage.overridden - usage.stopped, -usage.stopped, -usage.told, usage.id))
    shown = set(counts.stopped) if view.actor is None else {usage.id for usage in memories}
    stopped = sum(counts.stopped[identifier] for identifier in shown)
    overridden = sum(counts.overridden[identifier] for identifier in shown)
    return Stats(days, counts.chats, stopped, overridden, memories, _weeks(counts, shown))


def usage_of_one(entry: VerifiedMemory, counts: Counts) -> Usage:
    return Usage(
        entry.id,
        counts.told[entry.id],
        counts.stopped[entry.id],
        counts.overridden[entry.id],
        type=entry.fields["type"],
        active=entry.is_active,
        guarded=bool(Guard(entry.fields)),
        personal=entry.store.personal,
    )


def counts_of(view: View, days: int, folder: str) -> Counts:
    """Where there is only the personal store, the hooks take the working folder for the project."""
    return Counts(view.workspace.store.project if view.workspace else folder, days)


def _weeks(counts: Counts, shown: set[str]) -> list[Week]:
    stopped: Counter[date] = Counter()
    overridden: Counter[date] = Counter()
    for event in counts.events:
        monday = _monday(date.fromtimestamp(event.time))
        stopped[monday] += sum(identifier in shown for identifier in event.stopped)
        overridden[monday] += sum(identifier in shown for identifier in event.overridden)
    weeks = []
    monday = _monday(date.fromtimestamp(counts.since))
    while monday <= date.today():
        weeks.append(Week(monday.isoformat(), stopped[monday], min(overridden[monday], stopped[monday])))
        monday += timedelta(weeks=1)
    return weeks


def _monday(day: date) -> date:
    return day - timedelta(days=day.weekday())
