"""Search: rank in the index, serve only what passes the gate, and show the part of each memory that matched."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from engram import home, limits
from engram.errors import Refused
from engram.index.database import OpenStore, VerifiedMemory
from engram.index.fulltext import Match
from engram.index.queries import WITHHELD, Filter, MemoryRow, Order
from engram.index.terms import SHORTEST_PREFIX, corrections, index_terms, query_terms, roots, spans
from engram.recall.explain import Explainer
from engram.recall.hits import Found
from engram.recall.view import Stores, View
from engram.trust.serving import Use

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


class _Ranked(NamedTuple):
    opened: OpenStore
    row: MemoryRow
    match: Match


def search(
    stores: Stores,
    query: str,
    limit: int = 10,
    *,
    actor: str | None = None,
    type: str | None = None,
    tags: Sequence[str] = (),
    source: str | None = None,
    since: str | None = None,
    until: str | None = None,
    semantic: bool = False,
    model: str | None = None,
    at: str | None = None,
) -> Found:
    """Finds verified, active memory that matches plain words."""
    if since or until:
        from engram.formats.schema import read_date

        since, until = since and read_date(since, "since"), until and read_date(until, "until")
    wanted = Query(query, limit, type, tags, source, since, until, semantic, model)
    return stores.read_at(at, lambda view: _search(view, wanted), actor)


def _search(view: View, query: Query) -> Found:
    if len(query.text) > limits.QUERY_CHARACTERS:
        raise Refused(f"The query is longer than the limit of {limits.QUERY_CHARACTERS:,} characters. Shorten it.")
    if query.limit < 1:
        raise Refused("The limit must be 1 or more.")
    ranked, spoiled = matches(view, query)
    explainer = Explainer(view)
    hits = [
        replace(
            explainer.hit(entry, reason_for(match)),
            score=round(match.score, 4),
            matched=match.terms,
            snippet=plain_snippet(entry.body.text, match.terms),
        )
        for entry, match in ranked
    ]
    warnings = view.warnings()
    if query.source and not any(query.source in opened.index.authority.policy.sources for opened in view.served_stores):
        warnings.append(f"The policy has no source `{query.source}`. See `engram policy show`.")
    return Found(hits, _withheld(view, query.text, spoiled), warnings)


def reason_for(match: Match) -> str:
    return f"matches {', '.join(match.terms)}" if match.terms else "close in meaning"


def matches(view: View, query: Query) -> tuple[list[tuple[VerifiedMemory, Match]], set[str]]:
    """Returns the best verified matches, and the ids of those that turned out to have changed."""
    query = query._replace(text=query.text.encode(errors="replace").decode())
    wanted = query.limit
    spoiled: set[str] = set()
    while True:
        query = query._replace(limit=min(query.limit, _MOST_HITS))
        ranked = (_by_meaning if query.semantic else _by_words)(view, query)
        ranked.sort(key=lambda item: (-item.match.score, item.opened.served_id(item.row.id)))
        checked = list(_verified(view, ranked[: query.limit]))
        changed = {item.row.id for item, entry in checked if entry is None}
        if changed <= spoiled:
            found = [(entry, item.match) for item, entry in checked if entry]
            found.sort(key=lambda pair: (-pair[1].score, pair[0].id))
            return found[:wanted], spoiled
        # The index now knows of these. Where some have changed many may have, so the next look goes deeper.
        spoiled |= changed
        query = query._replace(limit=2 * query.limit)


def narrowed(found: Filter, query: Query) -> Filter:
    if query.type:
        found = found.of_type(query.type)
    if query.source:
        found = found.from_source(query.source)
    if query.since:
        found = found.updated_since(query.since)
    if query.until:
        found = found.updated_until(query.until)
    # One tag may come as plain text, which is not a list of its letters.
    for tag in [query.tags] if isinstance(query.tags, str) else query.tags:
        found = found.tagged(tag)
    return found


def _withheld(view: View, text: str, spoiled: set[str]) -> int:
    """Counts the bad files that match by what they say now or, as that may be anything, by their name."""
    terms = query_terms(text).keys()
    withheld = 0
    for opened in view.served_stores:
        bad = view.visible(opened).within(WITHHELD)
        if opened.memories.count_bad(bad):
            rows = opened.memories.rows(bad)
            rowids = {match.rowid for match in opened.memories.matching(text, bad, len(rows))}
            withheld += sum(
                row.rowid in rowids
                or row.id in spoiled
                or not terms.isdisjoint(index_terms(row.id.replace("-", " ")).split())
                for row in rows
            )
    return withheld


def _verified(view: View, ranked: list[_Ranked]) -> Iterator[tuple[_Ranked, VerifiedMemory | None]]:
    for opened in view.served_stores:
        own = [item for item in ranked if item.opened is opened]
        yield from zip(own, opened.admitted([item.row for item in own], view.reader, Use.SERVE), strict=True)


def _by_words(view: View, query: Query) -> list[_Ranked]:
    ranked = []
    for opened in view.served_stores:
        servable = narrowed(view.servable(opened), query)
        peers = [other.memories for other in view.served_stores if other is not opened]
        found = {match.rowid: match for match in opened.memories.matching(query.text, servable, query.limit, peers)}
        ranked += [_Ranked(opened, row, found[row.rowid]) for row in opened.memories.rows(servable.with_rowids(found))]
    return ranked


def _by_meaning(view: View, query: Query) -> list[_Ranked]:
    """Ranks the stores as one, because these scores mean nothing outside one ranking."""
    from pathlib import Path

    from engram.index import semantic

    readable = []
    for opened in view.served_stores:
        rows = opened.memories.rows(narrowed(view.servable(opened), query), Order.ID)
        entries = opened.admitted(rows, view.reader, Use.SERVE)
        readable += [(opened, row, entry) for row, entry in zip(rows, entries, strict=True) if entry]
    documents = [
        (n, f"{entry.body.context} {entry.body.text}".strip(), row.created or "")
        for n, (_, row, entry) in enumerate(readable)
    ]
    numbers = {(opened, row.id): n for n, (opened, row, _) in enumerate(readable)}
    lexical = [
        match._replace(rowid=numbers[opened, row.id])
        for opened, row, match in _by_words(view, query._replace(limit=max(query.limit, semantic.LEXICAL_MATCHES)))
        if (opened, row.id) in numbers
    ]
    found = semantic.rank(query.text, documents, lexical, query.limit, Path(home.cache_path("vectors")), query.model)
    return [_Ranked(*readable[match.rowid][:2], match) for match in found]


# The part of a memory that shows why it matched.

_ELLIPSIS = ("…", False)
_WIDTH = 200


def plain_snippet(text: str, terms: Iterable[str]) -> str:
    return text if len(text) <= _WIDTH else "".join(piece for piece, _ in snippet(text, terms))


def snippet(text: str, terms: Iterable[str], width: int = _WIDTH) -> list[tuple[str, bool]]:
    """Returns at most `width` characters of the text, in pieces, with `…` where it was cut. True marks a match."""
    places = _places(text, terms)
    start, end = _window(text, places, width)
    pieces = [_ELLIPSIS] if start else []
    shown = start
    for first, last in _merged(places):
        first, last = max(first, start), min(last, end)
        if first < last:
            pieces += [(text[shown:first], False), (text[first:last], True)]
            shown = last
    pieces.append((text[shown:end], False))
    if end < len(text):
        pieces.append(_ELLIPSIS)
    return [piece for piece in pieces if piece[0]]


def _places(text: str, words: Iterable[str]) -> list[tuple[int, int, str]]:
    terms = [entry for typed in words for entry in query_terms(typed).items()]
    everything = sorted(spans(text, initials={term[0] for term, _ in terms}))
    present = {term for _, _, term in everything}
    wanted = set()
    for term, word in terms:
        if term in present:
            wanted.add(term)
        elif term.isalpha() and len(term) >= SHORTEST_PREFIX:
            # The word matched by a guess, so show what was guessed.
            longer = {other for other in present if other.startswith(term)}
            wanted |= longer or present.intersection(roots(term)) or corrections(word)
    return [span for span in everything if span[2] in wanted]


def _window(text: str, places: list[tuple[int, int, str]], width: int) -> tuple[int, int]:
    """Finds the earliest stretch with the most different terms, cut between words where that is possible."""
    lead = width // 5
    anchor, most = 0, 0
    latest: dict[str, int] = {}
    for first, last, term in places:
        latest[term] = first
        near = [place for place in latest.values() if last - place <= width - lead]
        if len(near) > most:
            anchor, most = min(near), len(near)
    start = max(0, min(anchor - lead, len(text) - width))
    if start:
        start = text.find(" ", start - 1, anchor) + 1 or start
    end = min(start + width, len(text))
    if end < len(text) and (space := text.rfind(" ", end - lead, end + 1)) > anchor:
        end = space
    return start, end


def _merged(places: list[tuple[int, int, str]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for first, last, _ in places:
        if merged and first <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return merged
