"""Search: rank in the index, then serve only what still hashes right."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from engram import home, limits
from engram.errors import Refused
from engram.index import fulltext
from engram.index.fulltext import Match
from engram.index.open_store import Entry, Shelf
from engram.recall.explain import Explainer, Hit
from engram.recall.view import BAD, Filter, Library
from engram.search.snippets import plain_snippet
from engram.search.terms import index_terms, query_terms

_MOST_HITS = 10**6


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


class _Ranked(NamedTuple):
    shelf: Shelf
    row: sqlite3.Row
    match: Match


def search(library: Library, query: Query) -> Found:
    if len(query.text) > limits.QUERY_CHARACTERS:
        raise Refused(f"The query is longer than the limit of {limits.QUERY_CHARACTERS:,} characters. Shorten it.")
    if query.limit < 1:
        raise Refused("The limit must be 1 or more.")
    ranked, spoiled = matches(library, query)
    explainer = Explainer(library)
    hits = [
        explainer.hit(entry, reason_for(match))._replace(
            score=round(match.score, 4),
            matched=match.terms,
            snippet=plain_snippet(entry.body.text, match.terms),
        )
        for entry, match in ranked
    ]
    warnings = library.warnings()
    if query.source and not any(query.source in shelf.index.authority.policy.sources for shelf in library.shelves):
        warnings.append(f"The policy has no source `{query.source}`. See `engram policy show`.")
    return Found(hits, _withheld(library, query.text, spoiled), warnings)


def reason_for(match: Match) -> str:
    return f"matches {', '.join(match.terms)}" if match.terms else "close in meaning"


def matches(library: Library, query: Query) -> tuple[list[tuple[Entry, Match]], set[str]]:
    """The best verified matches, and the ids of those that turned out to have changed."""
    query = query._replace(text=query.text.encode(errors="replace").decode())
    wanted = query.limit
    spoiled: set[str] = set()
    while True:
        query = query._replace(limit=min(query.limit, _MOST_HITS))
        ranked = (_by_meaning if query.semantic else _by_words)(library, query)
        ranked.sort(key=lambda item: (-item.match.score, item.row["id"]))
        checked = list(_verified(library, ranked[: query.limit]))
        changed = {item.row["id"] for item, entry in checked if entry is None}
        if changed <= spoiled:
            found = [(entry, item.match) for item, entry in checked if entry]
            found.sort(key=lambda pair: (-pair[1].score, pair[0].id))
            return found[:wanted], spoiled
        # The index now knows of these. Where some have changed many may have, so the next look goes deeper.
        spoiled |= changed
        query = query._replace(limit=2 * query.limit)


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
        found = found.also(
            "EXISTS (SELECT 1 FROM json_each(fields, '$.tags') WHERE casefold(value) = ?)", tag.casefold()
        )
    return found


def _withheld(library: Library, text: str, spoiled: set[str]) -> int:
    """The bad files that match by what they say now or, as that may be anything, by their name."""
    terms = query_terms(text).keys()
    withheld = 0
    for shelf in library.shelves:
        bad = library.visible(shelf).also(BAD)
        if rows := shelf.select(*bad):
            rowids = {match.rowid for match in fulltext.rank(shelf.index.db, text, *bad, limit=len(rows))}
            withheld += sum(
                row["rowid"] in rowids
                or row["id"] in spoiled
                or not terms.isdisjoint(index_terms(row["id"].replace("-", " ")).split())
                for row in rows
            )
    return withheld


def _verified(library: Library, ranked: list[_Ranked]) -> Iterator[tuple[_Ranked, Entry | None]]:
    for shelf in library.shelves:
        own = [item for item in ranked if item.shelf is shelf]
        yield from zip(own, shelf.all_verified([item.row for item in own]), strict=True)


def _by_words(library: Library, query: Query) -> list[_Ranked]:
    ranked = []
    for shelf in library.shelves:
        servable = narrowed(library.servable(shelf), query)
        peers = [other.index.db for other in library.shelves if other is not shelf]
        for match in fulltext.rank(shelf.index.db, query.text, *servable, query.limit, peers):
            ranked += [_Ranked(shelf, row, match) for row in shelf.select(*servable.also("rowid = ?", match.rowid))]
    return ranked


def _by_meaning(library: Library, query: Query) -> list[_Ranked]:
    """The stores are ranked as one, because these scores mean nothing outside one ranking."""
    from pathlib import Path

    from engram.index import semantic

    readable = []
    for shelf in library.shelves:
        rows = shelf.select(*narrowed(library.servable(shelf), query), tail="ORDER BY +id")
        readable += [(shelf, row, entry) for row, entry in zip(rows, shelf.all_verified(rows), strict=True) if entry]
    documents = [
        (n, f"{entry.body.context} {entry.body.text}".strip(), row["created"] or "")
        for n, (_, row, entry) in enumerate(readable)
    ]
    numbers = {(shelf, row["id"]): n for n, (shelf, row, _) in enumerate(readable)}
    lexical = [
        match._replace(rowid=numbers[shelf, row["id"]])
        for shelf, row, match in _by_words(library, query._replace(limit=max(query.limit, semantic.LEXICAL_MATCHES)))
        if (shelf, row["id"]) in numbers
    ]
    found = semantic.rank(query.text, documents, lexical, query.limit, Path(home.cache_path("vectors")), query.model)
    return [_Ranked(*readable[match.rowid][:2], match) for match in found]
