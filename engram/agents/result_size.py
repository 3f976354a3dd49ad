"""Keeping a tool's result small enough for a host to show, and saying how to get the rest."""

import json
from typing import Any

from engram.index.tokens import estimate_tokens

# Claude Code refuses a result of 25,000 tokens. Ids and hashes cost it up to twice what Engram estimates.
MOST_TOKENS = 12_000
# For the parts of a result that cannot be cut.
_SET_ASIDE = 3000
_ROOM = MOST_TOKENS - _SET_ASIDE


def size_of(value: object) -> int:
    return estimate_tokens(json.dumps(value, ensure_ascii=False))


def fit_hits(found: dict[str, Any]) -> dict[str, Any]:
    """Keeps the best hits whole, and names the others."""
    hits = found["hits"]
    kept = _first_that_fit(hits) or [fit_text(hit) for hit in hits[:1]]
    if len(kept) == len(hits):
        return {**found, "hits": kept}
    omitted = [hit["id"] for hit in hits[len(kept) :]]
    next_step = "The hits in `omitted` did not fit. Get each with memory_explain, or search with more exact words."
    return {**found, "hits": kept, "omitted": omitted, "next_step": next_step}


def fit_text(memory: dict[str, Any], offset: int = 0) -> dict[str, Any]:
    """Gives as much of one memory's text as fits, from an offset on."""
    text = part = memory["text"][offset:]
    while size_of(part) > _ROOM:
        part = part[: len(part) * 9 // 10]
    if part == text:
        return {**memory, "text": text}
    next_step = f"The text goes on. For the rest, call memory_explain with `offset` {offset + len(part)}."
    return {**memory, "text": part, "next_step": next_step}


def fit_list(result: dict[str, Any], name: str, offset: int, limit: int | None = None) -> dict[str, Any]:
    """Gives one page of the list called `name`."""
    rest = result[name][offset:]
    page = _first_that_fit(rest[:limit]) or [_shortened(entry) for entry in rest[:1]]
    if len(page) == len(rest):
        return {**result, name: page}
    next_step = f"For the rest, call again with `offset` {offset + len(page)}."
    return {**result, name: page, "omitted": len(rest) - len(page), "next_step": next_step}


def _first_that_fit(entries: list[Any]) -> list[Any]:
    room = _ROOM
    for position, entry in enumerate(entries):
        room -= size_of(entry)
        if room < 0:
            return entries[:position]
    return entries


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(inner) for key, inner in value.items()}
    return value[:2000] + "…" if isinstance(value, str) and len(value) > 2000 else value
