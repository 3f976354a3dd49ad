"""A memory as it is served: its text, where it comes from, and any reason to doubt it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from engram.gates.paths import is_inside
from engram.index.filters import ACTIVE
from engram.index.open_store import VerifiedMemory
from engram.recall.conflicts import compete, recorded_conflicts
from engram.recall.view import View
from engram.store.tree import DiskTree
from engram.text import content_hash


class Hit(NamedTuple):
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
    def __init__(self, view: View) -> None:
        self._view = view
        self._challenged = {conflict.existing.id: conflict.id for _, conflict in recorded_conflicts(view)}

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
            owner=self._view.source(entry.source).owner,
            visibility=entry.visibility,
            confidence=fields.get("confidence", "medium"),
            updated_at=fields.get("updated", ""),
            retrieval_reason=reason,
            writeback_target=entry.source,
            conflict_signal=self._contest(entry) if entry.is_active else None,
            staleness_signal="; ".join(self._staleness(fields)) or None,
            autosaved=entry.via == "autosave",
            approver=entry.approver,
            receipt=entry.receipt,
            evidence=fields.get("evidence_refs", []),
        )

    def _contest(self, entry: VerifiedMemory) -> str | None:
        if key := entry.fields.get("key"):
            for _, row in self._view.select(ACTIVE.with_key(key).other_than(entry.id)):
                if compete(self._view, entry.source, row.source):
                    return f"{row.id} claims the same key"
        conflict = self._challenged.get(entry.id)
        return f"a lower-priority candidate disputes it ({conflict})" if conflict else None

    def _staleness(self, fields: dict[str, Any]) -> list[str]:
        view = self._view
        reasons = []
        if fields.get("valid_until", "9") < view.today:
            reasons.append(f"it expired on {fields['valid_until']}")
        if fields.get("review_after", "9") < view.today:
            reasons.append(f"its review was due on {fields['review_after']}")
        recorded = dict(zip(fields.get("source_files", ()), fields.get("source_hashes", ()), strict=False))
        for path in fields.get("source_files", ()):
            now = source_hash(view, path)
            if now is None or now != recorded.get(path, now).removeprefix("sha256:"):
                reasons.append(f"{path} {'has changed' if now else 'is gone'}")
        for identifier in fields.get("depends_on", ()):
            prerequisite = view.get(identifier)
            if not prerequisite:
                reasons.append(f"its prerequisite {identifier} is gone or withheld")
            elif not prerequisite.is_active:
                reasons.append(f"its prerequisite {identifier} was {prerequisite.fields['lifecycle']}")
        return reasons


def source_hash(view: View, path: str) -> str | None:
    """The hash of a project file that a memory rests on."""
    data = DiskTree(view.open_stores[0].store.project).read(path) if is_inside(path) else None
    return None if data is None else content_hash(data)
