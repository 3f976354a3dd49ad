"""The full-text part of the index: `shortlist` finds candidates and `scoring` puts them in order."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import NamedTuple

from engram.index import scoring, term_counts
from engram.index.dates import date_terms
from engram.index.shortlist import Search, facets
from engram.index.terms import FILLER_MARK, index_terms, is_filler
from engram.text import overlap

_BEYOND_ITS_SHARE = 2
# Words are only one of the signals that `load` ranks by, so it makes do with part of a search's effort.
_QUICK_SHARE = 0.6


class IndexedDocument(NamedTuple):
    rowid: int
    title: str
    text: str
    labels: str
    date: str


class Match(NamedTuple):
    rowid: int
    score: float
    terms: tuple[str, ...]


def create(db: sqlite3.Connection) -> None:
    # The columns hold finished terms, so the tokenizer only has to split at spaces.
    db.execute(
        """CREATE VIRTUAL TABLE fulltext
        USING fts5(heading, body, facets, tokenize = "ascii tokenchars '_''+#.@-'")"""
    )
    term_counts.create(db)


def add(db: sqlite3.Connection, documents: Iterable[IndexedDocument]) -> None:
    counts: Counter[str] = Counter()

    def rows() -> Iterator[tuple[int, str, str, str]]:
        for document in documents:
            # A title that only repeats the text's first words says nothing more.
            title = "" if document.text.startswith(document.title.rstrip(".… ")) else document.title
            heading, body = index_terms(f"{title} {document.labels}"), _body(document.text)
            columns = heading, body, f"{date_terms(document.date)} {facets(heading, body)}"
            counts.update(term_counts.entries(columns))
            yield document.rowid, *columns

    db.executemany("INSERT INTO fulltext(rowid, heading, body, facets) VALUES (?, ?, ?, ?)", rows())
    term_counts.add(db, counts)


def remove(db: sqlite3.Connection, rowid: int) -> None:
    if columns := db.execute("SELECT heading, body, facets FROM fulltext WHERE rowid = ?", (rowid,)).fetchone():
        db.execute("DELETE FROM fulltext WHERE rowid = ?", (rowid,))
        term_counts.remove(db, term_counts.entries(columns))


def rank(
    db: sqlite3.Connection,
    query: str,
    where: str = "1",
    parameters: Sequence[object] = (),
    limit: int = 10,
    peers: Sequence[sqlite3.Connection] = (),
    only_its_share: bool = False,
) -> list[Match]:
    """Returns the best matches for plain text among the rows of `memories` that satisfy `where`.

    `peers` are the other indexes whose matches will be merged with these.
    """
    words, dates = term_counts.look_up(db, query, peers)
    # Scoring is the costly part, so stores that are searched together share one shortlist between them.
    share = term_counts.share_of(words)
    if only_its_share:
        limit = min(limit, math.ceil(limit * share) + _BEYOND_ITS_SHARE)
        share *= _QUICK_SHARE
    search = Search(db, where, parameters, limit, share)
    # A date favours some of the words' matches. Only a month or a day with no words finds memories itself.
    periods = {term.text: term.holders for term in dates if "-" in term.text}
    holders = {term.text: term.holders for term in words}
    rows = search.holding(holders or periods)
    if holders and periods:
        rows += search.holding(holders, also=list(periods))
    wanted = {term.text: term for term in words + dates}
    scored = [
        (Match(row.rowid, *scoring.score(wanted, row.heading, row.body, row.facets)), row.id) for row in set(rows)
    ]
    scored.sort(key=lambda entry: (-entry[0].score, entry[1]))
    return [match for match, _ in scored[:limit]]


def similar(
    db: sqlite3.Connection, text: str, where: str = "1", parameters: Sequence[object] = (), limit: int = 20
) -> list[int]:
    """Returns the rowids of the memories most like a text. An exact copy comes first, whatever its words."""
    body = _body(text)
    terms = body.split()
    search = Search(db, where, parameters, limit)
    rows = search.opening_like(body) + search.holding(term_counts.rarest(db, filterfalse(is_filler, terms)))
    own = set(terms)
    rows.sort(key=lambda row: (row.body != body, -overlap(own, set(row.body.split())), row.id))
    return list(dict.fromkeys(row.rowid for row in rows))[:limit]


def _body(text: str) -> str:
    return index_terms(text) or FILLER_MARK
