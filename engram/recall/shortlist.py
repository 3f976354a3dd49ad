"""Ask FTS5 for the few memories worth scoring, without letting it score every match of a common word."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_MATCH_BUDGET = 1_500
_SHORTLIST = 40
_OPENING_TERMS = 24
_BY_RELEVANCE = "bm25(fulltext, 2.0, 1.0, 0.0), id"


class Row(NamedTuple):
    rowid: int
    id: str
    heading: str
    body: str
    dates: str


class Search:
    """Looks for at least `limit` memories among the rows of `memories` that satisfy `where`."""

    def __init__(self, db: sqlite3.Connection, where: str, parameters: Sequence[object], limit: int) -> None:
        self._db, self._where, self._parameters, self._limit = db, where, parameters, limit

    def holding(self, holders: dict[str, int], also: Iterable[str] = ()) -> list[Row]:
        """The likeliest memories with any of these terms, and with one of `also` if that is given."""
        condition = f" AND ({_any_of(also)})" if also else ""
        rows: dict[int, Row] = {}
        for expression in _expressions(holders):
            found = self._select(f"({expression}){condition}", _BY_RELEVANCE)
            rows.update((row.rowid, row) for row in found)
            if len(rows) >= self._limit:
                break
        return list(rows.values())

    def opening_like(self, body: str) -> list[Row]:
        """Memories that start with the same terms, exact copies first."""
        opening = " ".join(body.split()[:_OPENING_TERMS])
        return self._select(f'body : ^"{opening}"', "body != ?, length(body), id", body)

    def _select(self, expression: str, order: str, *order_parameters: str) -> list[Row]:
        # CROSS JOIN keeps FTS5 in the outer loop. Text is read for the winners only.
        rows = self._db.execute(
            f"""SELECT number, id, heading, body, dates FROM (
                SELECT number, id FROM fulltext
                CROSS JOIN (SELECT rowid AS number, id FROM memories WHERE {self._where}) ON number = fulltext.rowid
                WHERE fulltext MATCH ? ORDER BY {order} LIMIT ?
            ) CROSS JOIN fulltext ON fulltext.rowid = number""",
            (*self._parameters, expression, *order_parameters, max(self._limit, _SHORTLIST)),
        )
        return [Row(*row) for row in rows]


def _expressions(holders: dict[str, int]) -> Iterator[str]:
    """FTS5 queries, cheapest first. A later one is run only when the earlier ones found too little."""
    rare: list[str] = []
    common: list[str] = []
    matches = 0
    for term in sorted(holders, key=lambda term: (holders[term], term)):
        matches += holders[term]
        (rare if matches <= _MATCH_BUDGET else common).append(term)
    first = [_any_of(rare)] if rare else []
    if len(common) > 1:
        first.append(f'("{common[0]}" AND "{common[1]}")')
    if first:
        yield " OR ".join(first)
    if common:
        yield _any_of(common[:1])
    if len(common) > 1:
        yield _any_of(common[1:])


def _any_of(terms: Iterable[str]) -> str:
    return " OR ".join(f'"{term}"' for term in terms)
