"""Search: rank in the index, then serve only what still hashes right."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from engram import home, limits
from engram.errors import Refused
from engram.recall import fulltext
from engram.recall.explain import Explainer, Hit
from engram.recall.fulltext import Match
from engram.recall.library import Filter, Library
from engram.recall.shelf import Entry, Shelf
from engram.recall.snippets import snippet

_MOST_WITHHELD_COUNTED = 1000


class Query(NamedTuple):
    text: str
    limit: int = 10
    type: str | None = None
    tags: Sequence[str] = ()
    source: str | None = None
    since: str | None = None
    until: str | None = None
    semantic: bool = False
    model: str | None = None


class Found(NamedTuple):
    hits: list[Hit]
    withheld: int
    warnings: list[str]


def search(library: Library, query: Query) -> Found:
    if len(query.text) > limits.QUERY_CHARACTERS:
        raise Refused(f"The query is longer than the limit of {limits.QUERY_CHARACTERS:,} characters. Shorten it.")
    if query.limit < 1:
        raise Refused("The limit must be 1 or more.")
    ranked, withheld = matches(library, query)
    explainer = Explainer(library)
    hits = [
        explainer.hit(entry, reason_for(match))._replace(
            score=round(match.score, 4),
            matched=match.terms,
            snippet="".join(piece for piece, _ in snippet(entry.body.text, match.terms)),
        )
        for entry, match in ranked
    ]
    return Found(hits, withheld, library.warnings())


def reason_for(match: Match) -> str:
    return f"matches {', '.join(match.terms)}" if match.terms else "close in meaning"


def matches(library: Library, query: Query) -> tuple[list[tuple[Entry, Match]], int]:
    """The best verified matches, and how many others were withheld."""
    query = query._replace(text=query.text.encode(errors="replace").decode(), limit=min(query.limit, 10**6))
    ranked: list[tuple[Entry, Match]] = []
    withheld = 0
    for shelf in library.shelves:
        spoiled: set[str] = set()
        servable = narrowed(library.servable(shelf), query)
        while (found := _verified_matches(shelf, servable, query, spoiled)) is None:
            continue
        ranked += found
        bad = library.visible(shelf).also("status != 'ok'")
        if shelf.select(*bad, tail="LIMIT 1"):
            still_matching = fulltext.rank(shelf.index.db, query.text, *bad, limit=_MOST_WITHHELD_COUNTED)
            rowids = {match.rowid for match in still_matching}
            withheld += sum(row["rowid"] in rowids or row["id"] in spoiled for row in shelf.select(*bad))
    ranked.sort(key=lambda pair: (-pair[1].score, pair[0].id))
    return ranked[: query.limit], withheld


def narrowed(found: Filter, query: Query) -> Filter:
    for condition, value in (
        ("type = ?", query.type),
        ("source = ?", query.source),
        ("updated >= ?", query.since),
        ("updated <= ?", query.until),
    ):
        if value:
            found = found.also(condition, value)
    for tag in query.tags:
        found = found.also("EXISTS (SELECT 1 FROM json_each(fields, '$.tags') WHERE lower(value) = lower(?))", tag)
    return found


def _verified_matches(
    shelf: Shelf, servable: Filter, query: Query, spoiled: set[str]
) -> list[tuple[Entry, Match]] | None:
    """None if a match turned out to have changed. The index then knows, so the caller asks again."""
    ranking = _by_meaning(shelf, servable, query) if query.semantic else _by_words(shelf, servable, query)
    found = []
    known_spoiled = len(spoiled)
    pairs = [(row, match) for match in ranking for row in shelf.select(*servable.also("rowid = ?", match.rowid))]
    for row, match in pairs:
        if entry := shelf.verified(row):
            found.append((entry, match))
        else:
            spoiled.add(row["id"])
    return found if len(spoiled) == known_spoiled else None


def _by_words(shelf: Shelf, servable: Filter, query: Query) -> list[Match]:
    return fulltext.rank(shelf.index.db, query.text, *servable, limit=query.limit)


def _by_meaning(shelf: Shelf, servable: Filter, query: Query) -> list[Match]:
    from pathlib import Path

    from engram.recall import semantic

    documents = [
        (row["rowid"], f"{entry.body.context} {entry.body.text}".strip(), row["created"] or "")
        for row in shelf.select(*servable)
        if (entry := shelf.verified(row))
    ]
    lexical = _by_words(shelf, servable, query._replace(limit=max(query.limit, semantic.LEXICAL_MATCHES)))
    return semantic.rank(query.text, documents, lexical, query.limit, Path(home.cache_path("vectors")), query.model)
