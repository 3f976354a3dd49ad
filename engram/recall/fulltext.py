"""The full-text part of the index. FTS5 draws up a shortlist; `scoring` puts it in order."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from engram.recall import scoring, vocabulary
from engram.recall.dates import date_terms
from engram.recall.terms import FILLER_MARK, index_terms, is_filler

# How many matches FTS5 may score for one query. This is what keeps a search quick in a large store.
_MATCH_BUDGET = 2_000
_SHORTLIST = 50
_OPENING_TERMS = 24


class Document(NamedTuple):
    rowid: int
    title: str
    text: str
    labels: str
    date: str


class Match(NamedTuple):
    rowid: int
    score: float
    terms: tuple[str, ...]


class _Row(NamedTuple):
    rowid: int
    id: str
    heading: str
    body: str
    dates: str


def create(db: sqlite3.Connection) -> None:
    # The columns hold finished terms, so the tokenizer only has to split at spaces.
    db.execute(
        """CREATE VIRTUAL TABLE fulltext
        USING fts5(heading, body, dates, tokenize = "ascii tokenchars '_''+#.@-'")"""
    )
    vocabulary.create(db)


def add(db: sqlite3.Connection, documents: Iterable[Document]) -> None:
    counts: Counter[str] = Counter()

    def rows() -> Iterator[tuple[int, str, str, str]]:
        for document in documents:
            # A title that only repeats the text's first words says nothing more.
            title = "" if document.text.startswith(document.title.rstrip(".… ")) else document.title
            columns = (
                index_terms(f"{title} {document.labels}"),
                _body(document.text),
                date_terms(document.date),
            )
            counts.update(vocabulary.entries(columns))
            yield document.rowid, *columns

    db.executemany("INSERT INTO fulltext(rowid, heading, body, dates) VALUES (?, ?, ?, ?)", rows())
    vocabulary.add(db, counts)


def remove(db: sqlite3.Connection, rowid: int) -> None:
    if columns := db.execute(
        "SELECT heading, body, dates FROM fulltext WHERE rowid = ?", (rowid,)
    ).fetchone():
        db.execute("DELETE FROM fulltext WHERE rowid = ?", (rowid,))
        vocabulary.remove(db, vocabulary.entries(columns))


def rank(
    db: sqlite3.Connection, query: str, where: str = "1", parameters: Sequence[object] = (), limit: int = 10
) -> list[Match]:
    """The best matches for plain text among the rows of `memories` that satisfy `where`."""
    wanted = vocabulary.look_up(db, query)
    counts = {term.text: term.count for term in wanted if term.finds}
    rows = _shortlist(db, counts, where, parameters, limit)
    score = scoring.Scorer(wanted)
    scored = [(Match(row.rowid, *score(row.heading, row.body, row.dates)), row.id) for row in rows]
    scored.sort(key=lambda entry: (-entry[0].score, entry[1]))
    return [match for match, _ in scored[:limit]]


def similar(
    db: sqlite3.Connection, text: str, where: str = "1", parameters: Sequence[object] = (), limit: int = 20
) -> list[int]:
    """The rowids of the memories most like a text. An exact copy comes first, whatever its words."""
    body = _body(text)
    terms = body.split()
    opening = f'body : ^"{" ".join(terms[:_OPENING_TERMS])}"'
    rows = _select(
        db, opening, where, (*parameters, body), limit, order="fulltext.body != ?, length(fulltext.body)"
    )
    counts = vocabulary.counts(db, (term for term in terms if not is_filler(term)))
    rows += _shortlist(db, counts, where, parameters, limit)
    own = set(terms)
    rows.sort(key=lambda row: (row.body != body, -scoring.overlap(own, set(row.body.split())), row.id))
    return list(dict.fromkeys(row.rowid for row in rows))[:limit]


def _body(text: str) -> str:
    return index_terms(text) or FILLER_MARK


def _shortlist(
    db: sqlite3.Connection, counts: dict[str, int], where: str, parameters: Sequence[object], limit: int
) -> list[_Row]:
    rows: dict[int, _Row] = {}
    for expression in _expressions(counts):
        found = _select(db, expression, where, parameters, max(limit, _SHORTLIST))
        rows.update((row.rowid, row) for row in found)
        if len(rows) >= limit:
            break
    return list(rows.values())


def _expressions(counts: dict[str, int]) -> Iterator[str]:
    """FTS5 queries, cheapest first. A later one is run only when the earlier ones found too little."""
    rare: list[str] = []
    common: list[str] = []
    matches = 0
    for term in sorted(counts, key=lambda term: (counts[term], term)):
        matches += counts[term]
        (rare if matches <= _MATCH_BUDGET else common).append(f'"{term}"')
    together = [f"({common[0]} AND {common[1]})"] if len(common) > 1 else []
    if rare or together:
        yield " OR ".join(rare + together)
    if common:
        yield common[0]
    if len(common) > 1:
        yield " OR ".join(common[1:])


def _select(
    db: sqlite3.Connection,
    expression: str,
    where: str,
    parameters: Sequence[object],
    limit: int,
    order: str = "bm25(fulltext, 2.0)",
) -> list[_Row]:
    # Text is read for the winners only. CROSS JOIN keeps FTS5 in the outer loop.
    rows = db.execute(
        f"""SELECT best.rowid, best.id, heading, body, dates FROM (
            SELECT memories.rowid AS rowid, memories.id AS id
            FROM fulltext CROSS JOIN memories ON memories.rowid = fulltext.rowid
            WHERE fulltext MATCH ? AND ({where}) ORDER BY {order}, memories.id LIMIT ?
        ) AS best CROSS JOIN fulltext ON fulltext.rowid = best.rowid""",
        (expression, *parameters, limit),
    )
    return [_Row(*row) for row in rows]
