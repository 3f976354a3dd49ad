"""What happened to memory and to candidates: approvals from the receipts, the rest from the local log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from engram.errors import Refused
from engram.recall import changelog
from engram.recall.view import View
from engram.records.dates import read_date
from engram.records.policy import narrower
from engram.store import events
from engram.store.location import personal_store
from engram.trust import access

_ALWAYS_COUNTED = ("proposed", "promoted", "rejected", "conflict", "superseded")
_LOGGED = ("proposed", "rejected", "withdrawn", "conflict", "resolved")
_OF_ACTION = {
    "add": "promoted",
    "update": "updated",
    "supersede": "superseded",
    "archive": "archived",
    "revert": "reverted",
    "remove": "removed",
}
EVENTS = tuple(dict.fromkeys([*_ALWAYS_COUNTED, *_LOGGED, *_OF_ACTION.values(), "policy"]))


class Event(NamedTuple):
    time: str
    event: str
    # Of a memory, a candidate or a conflict.
    id: str | None = None
    source: str | None = None
    # Who proposed, or who withdrew.
    actor: str | None = None
    reason: str | None = None
    # The candidate that a promoted memory waited as.
    candidate_id: str | None = None
    conflict_id: str | None = None
    # These come from a signed receipt. Without one, the event is only this machine's word.
    receipt: str | None = None
    approver: str | None = None
    via: str | None = None


class Audit(NamedTuple):
    # Of all that match, whatever the limit.
    counts: dict[str, int]
    total: int
    events: list[Event]


class Wanted(NamedTuple):
    events: Sequence[str] = ()
    id: str | None = None
    source: str | None = None
    by: str | None = None
    since: str | None = None
    until: str | None = None

    def matches(self, event: Event) -> bool:
        day = event.time[:10]
        names = (name for name in (event.id, event.candidate_id, event.conflict_id) if name)
        return (
            (not self.events or event.event in self.events)
            and (self.id is None or any(name.casefold().startswith(self.id.casefold()) for name in names))
            and self.source in (None, event.source)
            and self.by in (None, event.actor, event.approver)
            and (self.since or day) <= day <= (self.until or day)
        )


def audit(view: View, wanted: Wanted, limit: int | None) -> Audit:
    """Counts and lists the wanted events, newest first."""
    if wanted.since:
        wanted = wanted._replace(since=read_date(wanted.since, "--since"))
    if wanted.until:
        wanted = wanted._replace(until=read_date(wanted.until, "--until"))
    if isinstance(wanted.events, str):
        wanted = wanted._replace(events=[wanted.events])
    if unknown := set(wanted.events) - set(EVENTS):
        raise Refused(f"There is no event `{min(unknown)}`. Choose from: {', '.join(EVENTS)}.")
    log = list(_readable_log(view))
    candidates = {entry.get("memory"): entry.get("id") for entry in log if entry["event"] == "accepted"}
    found = filter(wanted.matches, [*_signed(view, candidates), *_logged(log)])
    ordered = sorted(found, key=lambda event: event.time, reverse=True)
    counts = Counter(event.event for event in ordered)
    shown = {name: counts[name] for name in EVENTS if counts[name] or name in _ALWAYS_COUNTED}
    return Audit(shown, len(ordered), ordered[:limit])


def _signed(view: View, candidates: dict[str | None, str | None]) -> Iterator[Event]:
    for approval in changelog.approvals(view):
        signed = Event(
            approval.time or "", "policy", receipt=approval.receipt, approver=approval.approver, via=approval.via
        )
        if not approval.changes:
            yield signed
        for change in approval.changes:
            yield signed._replace(
                event=_OF_ACTION[change.action],
                id=change.id,
                source=change.source,
                actor=approval.proposer or None,
                reason=None if change.counts else "its signer has since lost the right",
                candidate_id=candidates.get(change.id) if change.action == "add" else None,
            )


def _logged(log: list[dict[str, str]]) -> Iterator[Event]:
    for entry in log:
        if entry["event"] in _LOGGED:
            yield Event(
                entry["time"],
                entry["event"],
                id=entry.get("id"),
                source=entry["source"],
                actor=entry.get("actor") or entry.get("proposer"),
                reason=entry.get("reason"),
                conflict_id=entry.get("conflict_id"),
            )


def _readable_log(view: View) -> Iterator[dict[str, str]]:
    # The log is a plain file, so a line may hold any JSON at all.
    for entry in events.read(view.open_stores[0].store):
        texts = {k: v for k, v in entry.items() if v and isinstance(v, str)} if isinstance(entry, dict) else {}
        if {"event", "time", "source"} <= texts.keys() and _may_see(view, entry):
            yield texts


def _may_see(view: View, entry: dict[str, Any]) -> bool:
    if view.actor is None:
        return True
    store = personal_store() if entry.get("personal") else view.open_stores[0].store
    visibility = view.source(entry["source"]).visibility
    if entry.get("visibility") in ("private", "team"):
        visibility = narrower(visibility, entry["visibility"])
    if not view.may_read(store, entry["source"], visibility):
        return False
    # A conflict tells that another memory holds the key.
    return (
        entry["event"] != "conflict"
        or access.reads_everything(view.policy, view.actor)
        or view.knows(str(entry.get("existing", "")))
    )
