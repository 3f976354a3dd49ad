"""Ask FTS5 for the few memories worth scoring, without letting it score every match of a common word."""

import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from engram.index import term_counts

# About how many matches FTS5 is given to score. This keeps a search quick however large the store is.
_MATCH_BUDGET = 600
_NARROWED_MATCHES = 150
_SHORTLIST = 40
_LEAST_SHARE = 0.15
_OPENING_TERMS = 24
_SIZE_MARK = "#"
_HEADING_MARK = "+"
_BY_RELEVANCE = "bm25(fulltext, 2.0), id"
_BY_LENGTH = "length(body), id"


class Row(NamedTuple):
    rowid: int
    id: str
    heading: str
    body: str
    facets: str


def facets(heading: str, body: str) -> str:
    """Returns terms that narrow a common word to its likeliest matches: short memories, and those that it heads."""
    size = round(8 * math.log2(body.count(" ") + 1))
    return " ".join([f"{_SIZE_MARK}{size:03}", *(_HEADING_MARK + term for term in heading.split())])


class Search:
    """Looks for at least `limit` memories among the rows of `memories` that satisfy `where`."""

    def __init__(
        self, db: sqlite3.Connection, where: str, parameters: Sequence[object], limit: int, share: float = 1
    ) -> None:
        self._size = max(limit, math.ceil(_SHORTLIST * share))
        self._budget = _MATCH_BUDGET * max(share, _LEAST_SHARE)
        self._db, self._where, self._parameters, self._limit = db, where, parameters, limit

    def holding(self, holders: dict[str, int], also: Sequence[str] = ()) -> list[Row]:
        """Returns the likeliest memories with any of these terms, and with one of `also` if that is given."""
        condition = f" AND {_any_of(also)}" if also else ""
        rows: dict[int, Row] = {}
        for queries in self._rounds(holders):
            for expression, order in queries:
                found = self._select(f"({expression}){condition}", order)
                rows.update((row.rowid, row) for row in found)
            if len(rows) >= self._limit:
                break
        return list(rows.values())

    def opening_like(self, body: str) -> list[Row]:
        """Returns memories that start with the same terms, exact copies first."""
        opening = " ".join(body.split()[:_OPENING_TERMS])
        return self._select(f'body : ^"{opening}"', f"body != ?, {_BY_LENGTH}", body)

    def _rounds(self, holders: dict[str, int]) -> Iterator[list[tuple[str, str]]]:
        """Yields FTS5 queries with their order, cheapest first. A round is run only if too little was found yet."""
        rare: list[str] = []
        common: list[str] = []
        matches = 0
        for term in sorted(holders, key=lambda term: (holders[term], term)):
            matches += holders[term]
            (rare if matches <= self._budget else common).append(term)
        first_round = [(_any_of(rare), _BY_RELEVANCE)] if rare else []
        # Several common words together can say as much as a rare one.
        for together in (common[:size] for size in (2, 4) if len(common) > size // 2):
            total = term_counts.total(self._db)
            expected = total * math.prod(holders[term] / total for term in together)
            first_round.append(self._shortest_with(together, expected))
        yield first_round
        if common:
            headed = term_counts.rarest(self._db, [_HEADING_MARK + common[0]])
            narrowed = {common[0]: holders[common[0]], **headed}
            yield [self._shortest_with([term], count) for term, count in narrowed.items()]
            yield [(_any_of(common), _BY_RELEVANCE)]

    def _shortest_with(self, terms: list[str], matches: float) -> tuple[str, str]:
        """Returns a query for all of these terms, narrowed to short memories if many `matches` are expected."""
        expression = " AND ".join(f'"{term}"' for term in terms)
        if matches <= self._budget:
            return expression, _BY_LENGTH
        wanted = term_counts.total(self._db) * _NARROWED_MATCHES / matches
        sizes = []
        for size, holders in term_counts.starting_with(self._db, _SIZE_MARK).items():
            sizes.append(size)
            wanted -= holders
            if wanted <= 0:
                break
        return f"{expression} AND {_any_of(sizes)}", _BY_LENGTH

    def _select(self, expression: str, order: str, *order_parameters: str) -> list[Row]:
        # CROSS JOIN keeps FTS5 in the outer loop. Text is read for the winners only.
        rows = self._db.execute(
            f"""SELECT number, id, heading, body, facets FROM (
                SELECT number, id FROM fulltext
                CROSS JOIN (SELECT rowid AS number, id FROM memories WHERE {self._where})
                ON number = fulltext.rowid
                WHERE fulltext MATCH ? ORDER BY {order} LIMIT ?
            ) CROSS JOIN fulltext ON fulltext.rowid = number""",
            (*self._parameters, expression, *order_parameters, self._size),
        )
        return [Row(*row) for row in rows]


def _any_of(terms: Iterable[str]) -> str:
    return "(" + " OR ".join(f'"{term}"' for term in terms) + ")"
