"""What happened to memory and to candidates: approvals from the receipts, the rest from the local log."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from engram import limits
from engram.admin.upstream_age import left_out
from engram.errors import Refused
from engram.formats.policy import narrower
from engram.formats.schema import read_date
from engram.git import events
from engram.git.location import personal_store
from engram.health.results import Audit, Event
from engram.index.queries import RETIRED
from engram.recall import history
from engram.recall.results import Approval
from engram.recall.view import Stores, View
from engram.text import content_hash, read_text
from engram.trust import access

_ALWAYS_COUNTED = ("proposed", "promoted", "rejected", "conflict", "superseded")
_LOGGED = ("proposed", "rejected", "withdrawn", "conflict", "resolved")
_SHORTEST_HASH = 8
_OF_ACTION = {
    "add": "promoted",
    "update": "updated",
    "supersede": "superseded",
    "archive": "archived",
    "revert": "reverted",
    "remove": "removed",
}
EVENTS = tuple(dict.fromkeys([*_ALWAYS_COUNTED, *_LOGGED, *_OF_ACTION.values(), "policy", "endorsed"]))


class AuditFilter(NamedTuple):
    events: Sequence[str] = ()
    id: str | None = None
    source: str | None = None
    by: str | None = None
    since: str | None = None
    until: str | None = None
    # The start of a hash, if `id` may mean one.
    sha256: str | None = None

    def matches(self, event: Event) -> bool:
        day = event.time[:10]
        return (
            (not self.events or event.event in self.events)
            and self._is_about(event)
            and self.source in (None, event.source)
            and self.by in (None, event.actor, event.approver)
            and (self.since or day) <= day <= (self.until or day)
        )

    def _is_about(self, event: Event) -> bool:
        if self.id is None:
            return self.sha256 in (None, event.sha256)
        if self.sha256 and event.sha256 and event.sha256.startswith(self.sha256):
            return True
        names = (name for name in (event.id, event.candidate_id, event.conflict_id) if name)
        return any(name.casefold().startswith(self.id.casefold()) for name in names)


def audit(
    stores: Stores,
    *,
    events: Sequence[str] = (),
    id: str | None = None,
    source: str | None = None,
    by: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: int | None = None,
    actor: str | None = None,
) -> Audit:
    """Counts and lists events, newest first. `by` is a proposer or a signer, and `actor` is the reader.

    `id` may also be a file or its hash, to ask who approved those exact bytes.
    """
    wanted = AuditFilter(events, id, source, by, since, until)
    if wanted.since:
        wanted = wanted._replace(since=read_date(wanted.since, "--since"))
    if wanted.until:
        wanted = wanted._replace(until=read_date(wanted.until, "--until"))
    if isinstance(wanted.events, str):
        wanted = wanted._replace(events=[wanted.events])
    unknown = set(wanted.events) - set(EVENTS)
    if unknown:
        raise Refused(f"There is no event `{min(unknown)}`. Choose from: {', '.join(EVENTS)}.")
    if wanted.id and os.path.isfile(os.path.join(stores.folder, wanted.id)):
        text = read_text(os.path.join(stores.folder, wanted.id), limits.POLICY_BYTES)
        wanted = wanted._replace(id=None, sha256=content_hash(text))
    elif wanted.id and len(wanted.id) >= _SHORTEST_HASH:
        wanted = wanted._replace(sha256=wanted.id.lower())
    return stores.read(lambda view: _audit(view, wanted, limit), actor)


def _audit(view: View, wanted: AuditFilter, limit: int | None) -> Audit:
    log = list(_readable_log(view))
    candidates = {entry.get("memory"): entry.get("id") for entry in log if entry["event"] == "accepted"}
    approvals = history.approvals(view)
    if wanted.id or wanted.sha256:
        approvals += history.upstream_approvals(view)
    found = filter(wanted.matches, [*_signed(view, approvals, candidates), *_logged(log)])
    ordered = sorted(found, key=lambda event: event.time, reverse=True)
    counts = Counter(event.event for event in ordered)
    shown = {name: counts[name] for name in EVENTS if counts[name] or name in _ALWAYS_COUNTED}
    return Audit(shown, len(ordered), ordered[:limit], left_out(view) if view.actor is None else [])


def _signed(view: View, approvals: list[Approval], candidates: dict[str | None, str | None]) -> Iterator[Event]:
    policies: dict[str, history.PolicyRecord] = {}
    for opened in view.open_stores:
        policies |= history.policy_records(opened)
    # Why a memory was retired is in its signed file, so every clone can tell.
    reasons = {(entry.id, entry.receipt): entry.fields.get("archive_reason") for entry in view.served(RETIRED)}
    for approval in approvals:
        signed = Event(
            approval.time,
            "policy",
            receipt=approval.receipt,
            approver=approval.approver,
            via=approval.via,
            fingerprint=approval.fingerprint,
        )
        if not approval.changes and approval.receipt in policies:
            _, sha256, changes, approvers, needed = policies[approval.receipt]
            yield replace(signed, sha256=sha256, changes=changes, approvers=approvers, approvals=dict(needed))
        elif not approval.changes:
            yield signed
        for change in approval.changes:
            reason = reasons.get((change.id, approval.receipt))
            if not change.counts:
                reason = "too few people have signed it" if change.unendorsed else "its signer has since lost the right"
            yield replace(
                signed,
                event=_OF_ACTION[change.action],
                id=change.id,
                source=change.source,
                actor=approval.proposer or None,
                reason=str(reason) if reason else None,
                candidate_id=candidates.get(change.id) if change.action == "add" else None,
                sha256=change.sha256,
            )
            for signing in approval.endorsers:
                yield Event(
                    signing.time,
                    "endorsed",
                    change.id,
                    change.source,
                    receipt=signing.receipt,
                    approver=signing.name,
                    via=signing.via,
                    fingerprint=signing.fingerprint,
                    sha256=change.sha256,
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
