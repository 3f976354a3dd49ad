"""What `search` and `load` return. It is apart from other results, since each class costs a search time to make."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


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
    # Those who signed it after `approver`.
    endorsers: Sequence[str] = ()


@dataclass(frozen=True)
class Loaded:
    """What `load` gives."""

    hits: list[Hit]
    withheld: int
    tokens: int
    omitted: int
    # What to give the agent. Empty if there is nothing to say.
    text: str
    warnings: list[str]
    # The words of the task that memory holds, to pass as the task when a file is read. Empty for an idle task.
    task_words: Sequence[str] = ()
    # The versions in `known` that no longer hold. The text says so, and the caller should forget them.
    retired: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("task_words", "retired")}


@dataclass(frozen=True)
class Found:
    hits: list[Hit]
    withheld: int
    warnings: list[str]
