"""A memory as it is served: its text, where it comes from, and any reason to doubt it."""

from __future__ import annotations

import json
import os
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from engram.formats.layout import CONFLICTS
from engram.git.location import personal_store
from engram.git.tree import inboxes_of
from engram.index.database import VerifiedMemory
from engram.index.queries import ACTIVE, VERIFIED
from engram.recall.staleness import Staleness
from engram.recall.view import View
from engram.trust.serving import is_approved_by_a_person, precedence

if TYPE_CHECKING:
    from engram.recall.hits import Hit


class Served(NamedTuple):
    """The fields of a `Hit` that an agent reads. Hooks need no more, and so never pay for importing `dataclasses`."""

    entry: VerifiedMemory
    id: str
    receipt: str
    text: str
    applies_to: list[str]
    depends_on: list[str]
    retrieval_reason: str
    conflict_signal: str | None
    staleness_signal: str | None


class Explainer:
    def __init__(self, view: View, thorough: bool = False) -> None:
        self._view = view
        self.staleness = Staleness(view, thorough)

    def serve(self, entry: VerifiedMemory, reason: str) -> Served:
        fields = self._view.readable_fields(entry)
        return Served(
            entry=entry,
            id=entry.id,
            receipt=entry.receipt,
            text=entry.body.text,
            applies_to=fields.get("applies_to", []),
            depends_on=fields.get("depends_on", []),
            retrieval_reason=reason,
            conflict_signal=self._contest(entry) if entry.is_active else None,
            staleness_signal="; ".join(stale.words for stale in self.staleness.of(entry)) or None,
        )

    def hit(self, entry: VerifiedMemory, reason: str) -> Hit:
        return self.as_hit(self.serve(entry, reason))

    def as_hit(self, served: Served) -> Hit:
        from engram.recall.hits import Hit

        entry = served.entry
        fields = self._view.readable_fields(entry)
        return Hit(
            id=entry.id,
            path=entry.shown_path,
            title=entry.body.title,
            text=entry.body.text,
            context=entry.body.context,
            type=fields["type"],
            scope=fields.get("scope", "workspace"),
            lifecycle=fields.get("lifecycle", "active"),
            revision=fields.get("revision", 1),
            key=fields.get("key"),
            tags=fields.get("tags", []),
            applies_to=served.applies_to,
            depends_on=served.depends_on,
            source=entry.source,
            owner=self._view.source_of(entry).owner,
            visibility=entry.visibility,
            confidence=fields.get("confidence", "medium"),
            updated_at=fields.get("updated", ""),
            retrieval_reason=served.retrieval_reason,
            writeback_target=self._view.policy.upstreams[entry.upstream].url if entry.upstream else entry.source,
            conflict_signal=served.conflict_signal,
            staleness_signal=served.staleness_signal,
            autosaved=not is_approved_by_a_person(entry.via),
            approver=entry.approver,
            receipt=entry.receipt,
            evidence=fields.get("evidence_refs", []),
            endorsers=self._endorsers(entry),
        )

    def _endorsers(self, entry: VerifiedMemory) -> list[str]:
        opened = self._view.opened(entry.store)
        if not opened:
            return []
        authority = opened.index.authority
        names = {authority.name_of(key) for key in authority.endorsers.get(entry.receipt, ())}
        return sorted(name for name in names if name and name != entry.approver)

    @cached_property
    def _challenged(self) -> dict[str, str]:
        """Maps each memory that a candidate disputes to the conflict. Most projects have none, and import nothing."""
        places = [*inboxes_of(self._view.open_stores[0].store), personal_store()]
        if not any(os.path.isdir(place.file(CONFLICTS)) for place in places):
            return {}
        from engram.recall.conflicts import recorded_conflicts

        return {conflict.existing.id: conflict.id for _, conflict in recorded_conflicts(self._view)}

    def _contest(self, entry: VerifiedMemory) -> str | None:
        if "key" in entry.fields or "supersedes" in entry.fields:
            rivalry = self._rivalry(entry)
            if rivalry:
                return rivalry
        conflict = self._challenged.get(entry.id)
        return f"a lower-priority candidate disputes it ({conflict})" if conflict else None

    def _rivalry(self, entry: VerifiedMemory) -> str | None:

        view = self._view
        for rival in rival_holders(view, entry):
            return f"{rival.id} claims the same key{self._outcome(entry, rival)}"
        for rival, replaced in rival_successors(view, entry):
            return f"{rival.id} also replaced {replaced}, and nobody has chosen between them"
        return None

    def _outcome(self, entry: VerifiedMemory, rival: VerifiedMemory) -> str:
        """Says which side of a conflict wins. The priorities of two stores' policies cannot be compared."""
        own, other = precedence(self._view.source_of(entry)), precedence(self._view.source_of(rival))
        if own == other or entry.upstream != rival.upstream:
            return ""
        return ", and prevails" if other > own else ", but this one prevails"


def source_hash(view: View, path: str) -> str | None:
    """Returns the hash of a project file that a memory rests on."""
    return Staleness(view).hash_of(path)


def rival_holders(view: View, entry: VerifiedMemory) -> list[VerifiedMemory]:
    """Returns the other active memories, upstream ones too, that claim this one's key for some of the same files."""
    if not entry.fields.get("key"):
        return []
    rivals = []
    for opened in view.served_stores:
        wanted = ACTIVE.with_key(entry.fields["key"])
        for own_id in opened.own_ids([entry.id]):
            wanted = wanted.other_than(own_id)
        rivals += [other for other in view.entries_in(opened, wanted) if _are_rivals(view, entry, other)]
    return rivals


def rival_successors(view: View, entry: VerifiedMemory) -> list[tuple[VerifiedMemory, str]]:
    """Returns each other active memory that replaced what this one did, as two branches can, with what that was."""
    opened = view.opened(entry.store)
    if not opened or not entry.fields.get("supersedes"):
        return []
    verified = view.visible(opened).within(VERIFIED)
    replaced = opened.own_ids(entry.fields["supersedes"])
    seen = {*opened.own_ids([entry.id]), *replaced}
    # Either branch may have replaced its own replacement since, so both lists grow as they are read.
    for identifier in replaced:
        for row in opened.memories.rows(verified.with_id(identifier)):
            earlier = [other for other in json.loads(row.supersedes or "[]") if other not in seen]
            seen.update(earlier)
            replaced += earlier
    rivals = []
    waiting = [(identifier, identifier) for identifier in replaced]
    for identifier, origin in waiting:
        for row in opened.memories.rows(verified.superseding(identifier)):
            if row.id in seen:
                continue
            seen.add(row.id)
            waiting.append((row.id, origin))
            for other in view.admitted(opened, [row]) if row.lifecycle == "active" else ():
                if _are_rivals(view, entry, other):
                    rivals.append((other, opened.served_id(origin)))
    return rivals


def _are_rivals(view: View, one: VerifiedMemory, other: VerifiedMemory) -> bool:
    from engram.formats.globs import can_overlap

    if not can_overlap(one.fields.get("applies_to", ()), other.fields.get("applies_to", ())):
        return False
    return bool(one.upstream or other.upstream) or compete(view, one.source, other.source)


def compete(view: View, first: str, second: str) -> bool:
    """Says whether two sources share their keys. An agent's own private source shares none with another private one."""
    sources = view.source(first), view.source(second)
    private = all(source.visibility == "private" for source in sources)
    return first == second or not (private and any(source.exclusive for source in sources))
