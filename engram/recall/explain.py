"""A memory as it is served: its text, where it comes from, and any reason to doubt it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from engram.formats.layout import CONFLICTS
from engram.git.location import personal_store
from engram.git.tree import inboxes_of
from engram.index.database import VerifiedMemory
from engram.recall.staleness import Staleness
from engram.recall.view import View
from engram.trust.serving import is_approved_by_a_person, precedence


@dataclass(frozen=True)
class Hit:
    id: str
    path: str
    title: str
    text: str
    context: str
    type: str
    scope: str
    lifecycle: str
    revision: int
    key: str | None
    tags: list[str]
    applies_to: list[str]
    depends_on: list[str]
    source: str
    owner: str
    visibility: str
    confidence: str | float
    updated_at: str
    retrieval_reason: str
    writeback_target: str
    conflict_signal: str | None
    staleness_signal: str | None
    autosaved: bool
    approver: str
    receipt: str
    evidence: list[str]
    score: float = 0.0
    # The query's words that matched, for highlighting.
    matched: Sequence[str] = ()
    snippet: str = ""


class Explainer:
    def __init__(self, view: View, thorough: bool = False) -> None:
        self._view = view
        self.staleness = Staleness(view, thorough)

    def hit(self, entry: VerifiedMemory, reason: str) -> Hit:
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
            applies_to=fields.get("applies_to", []),
            depends_on=fields.get("depends_on", []),
            source=entry.source,
            owner=self._view.source_of(entry).owner,
            visibility=entry.visibility,
            confidence=fields.get("confidence", "medium"),
            updated_at=fields.get("updated", ""),
            retrieval_reason=reason,
            writeback_target=self._view.policy.upstreams[entry.upstream].url if entry.upstream else entry.source,
            conflict_signal=self._contest(entry) if entry.is_active else None,
            staleness_signal="; ".join(stale.words for stale in self.staleness.of(entry)) or None,
            autosaved=not is_approved_by_a_person(entry.via),
            approver=entry.approver,
            receipt=entry.receipt,
            evidence=fields.get("evidence_refs", []),
        )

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
        from engram.recall.conflicts import rival_holders, rival_successors

        view = self._view
        for rival in rival_holders(view, entry):
            return f"{rival.id} claims the same key{self._outcome(entry, rival)}"
        for rival, replaced in rival_successors(view, entry):
            return f"{rival.id} also replaced {replaced}, and nobody has chosen between them"
        return None

    def _outcome(self, entry: VerifiedMemory, rival: VerifiedMemory) -> str:
        """Says which prevails. The priorities of two stores' policies cannot be compared."""
        own, other = precedence(self._view.source_of(entry)), precedence(self._view.source_of(rival))
        if own == other or entry.upstream != rival.upstream:
            return ""
        return ", and prevails" if other > own else ", but this one prevails"


def source_hash(view: View, path: str) -> str | None:
    """Returns the hash of a project file that a memory rests on."""
    return Staleness(view).hash_of(path)
