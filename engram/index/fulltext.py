"""Full-text ranking: FTS5 gives a shortlist, and BM25 with credit for coverage puts it in order."""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, filterfalse, pairwise
from typing import NamedTuple

from engram.index.terms import (
    FILLER_MARK,
    SHORTEST_PREFIX,
    WEAK_WORDS,
    corrections,
    date_terms,
    index_terms,
    is_filler,
    query_dates,
    query_terms,
    roots,
    stem,
)
from engram.text import overlap

# How many memories hold each term, and so what each word of a query is worth.
#
# FTS5 can count too, but only by reading every match, which a long prompt cannot afford.

# Every memory is counted under this entry, which no text can produce.
_EVERY_MEMORY = ""
_MOST_LOOKED_UP = 10_000
_MOST_TERMS = 24
_MOST_WITH_A_PREFIX = 200
# A long query has enough words that are spelled right.
_MOST_TERMS_FOR_GUESSING = 12
# Guesses at a word that many memories hold would be rarer than it, and crowd it out.
_ENOUGH_HOLDERS = 20
_MOST_CORRECTED = 2
_MOST_GUESSES = 3
_GUESS_SHARE = 0.6
_DATE_SHARE = 1.3
_WEAK_SHARE = 0.6
_WEAK_TERMS = frozenset(map(stem, WEAK_WORDS.split()))


class Term(NamedTuple):
    text: str
    word: str  # as the query written it; a word and its guesses share it
    holders: int
    weight: float
    # Of all its holders, the share that this index has.
    share: float = 1


def _create_term_counts(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE vocabulary(term TEXT PRIMARY KEY, holders INTEGER NOT NULL) WITHOUT ROWID")


def entries(columns: Iterable[str]) -> set[str]:
    """Returns what one memory is counted under."""
    return {_EVERY_MEMORY, *" ".join(columns).split()}


def _count_terms(db: sqlite3.Connection, added: Mapping[str, int]) -> None:
    db.executemany(
        """INSERT INTO vocabulary VALUES (?, ?)
        ON CONFLICT(term) DO UPDATE SET holders = holders + excluded.holders""",
        sorted(added.items()),
    )


def _uncount_terms(db: sqlite3.Connection, terms: Iterable[str]) -> None:
    rows = [(term,) for term in terms]
    db.executemany("UPDATE vocabulary SET holders = holders - 1 WHERE term = ?", rows)
    db.executemany("DELETE FROM vocabulary WHERE term = ? AND holders = 0", rows)


def rarest(db: sqlite3.Connection, terms: Iterable[str], most: int = _MOST_TERMS) -> dict[str, int]:
    """Returns the rarest of these terms that the index holds, with the number of memories that hold each."""
    distinct = list(dict.fromkeys(terms))[:_MOST_LOOKED_UP]
    # One statement for any number of terms, so that SQLite compiles it once.
    select = """SELECT term, holders FROM json_each(?) CROSS JOIN vocabulary ON term = value
    ORDER BY holders, term LIMIT ?"""
    return dict(db.execute(select, (json.dumps(distinct), most)))


def memory_count(db: sqlite3.Connection) -> int:
    return rarest(db, [_EVERY_MEMORY]).get(_EVERY_MEMORY, 0)


def starting_with(db: sqlite3.Connection, prefix: str) -> dict[str, int]:
    """Returns the longer terms with this start, in order, with the number of memories that hold each."""
    select = "SELECT term, holders FROM vocabulary WHERE term > ? AND term < ? ORDER BY term LIMIT ?"
    return dict(db.execute(select, (prefix, prefix + "\U0010ffff", _MOST_WITH_A_PREFIX)))


def look_up(db: sqlite3.Connection, query: str, peers: Sequence[sqlite3.Connection]) -> tuple[list[Term], list[Term]]:
    """Returns the words and the dates of a query that are worth scoring, in the query's order.

    Rarity is judged over this index and its `peers` together, so that their scores can be compared.
    """
    words, dates = _words_and_dates(query)
    known = rarest(db, words) | (rarest(db, dates) if dates else {})
    guesses = _guesses(db, words, known) if len(words) <= _MOST_TERMS_FOR_GUESSING else {}
    everywhere = Counter({_EVERY_MEMORY: memory_count(db), **known, **dict(chain(*guesses.values()))})
    for peer in peers:
        everywhere.update(rarest(peer, {*everywhere, *guesses}, _MOST_LOOKED_UP))

    def rarity(*texts: str) -> float:
        holders = max(everywhere[text] for text in texts)
        return math.log(1 + (everywhere[_EVERY_MEMORY] - holders + 0.5) / (holders + 0.5))

    terms = []
    for text, word in words.items():
        if text in known:
            weight = (_WEAK_SHARE if text in _WEAK_TERMS else 1) * rarity(text)
            terms.append(Term(text, word, known[text], weight, known[text] / everywhere[text]))
        # A guess is never worth more than the word that was typed.
        terms += [
            Term(guess, word, count, _GUESS_SHARE * rarity(guess, text), count / everywhere[guess])
            for guess, count in guesses.get(text, ())
        ]
    return terms, [
        Term(text, word, known[text], _DATE_SHARE * rarity(text)) for text, word in dates.items() if text in known
    ]


@lru_cache(maxsize=4)
def _words_and_dates(query: str) -> tuple[dict[str, str], dict[str, str]]:
    """Cuts a query up once, though each store asks."""
    return query_terms(query), query_dates(query)


def share_of(terms: Sequence[Term]) -> float:
    """Estimates how many of the best matches for these terms are in this index, and not in its peers."""
    if all(term.share == 1 for term in terms):
        return 1
    return sum(term.share * term.weight for term in terms) / sum(term.weight for term in terms)


def _guesses(db: sqlite3.Connection, words: dict[str, str], known: dict[str, int]) -> dict[str, list[tuple[str, int]]]:
    guesses = {}
    corrected = 0
    for term, word in words.items():
        if known.get(term, 0) > _ENOUGH_HOLDERS:
            continue
        # A short word that the store knows means itself: `java` is not the start of `javascript`.
        if not term.isalpha() or len(term) < SHORTEST_PREFIX + 2 * (term in known):
            continue
        found = starting_with(db, term) | rarest(db, roots(term))
        if not found and term not in known and corrected < _MOST_CORRECTED:
            found = rarest(db, corrections(word))
            corrected += 1
        commonest = sorted(found.items(), key=lambda entry: (-entry[1], entry[0]))
        guesses[term] = [entry for entry in commonest if entry[0] not in words][:_MOST_GUESSES]
    return guesses


# How well one memory answers a query: BM25, with credit for how many words match, and where.

# Lower than is usual for BM25: a memory is short and says a thing once, so repeats and length tell little.
_SATURATION = 0.5
_LENGTH_EFFECT = 0.3
_TYPICAL_TERMS = 25

_HEADING_REPEATS = 2
_NEARBY = 3
_NEARBY_SHARE = 0.2
_SUBJECT_SHARE = 0.3
_COVERAGE_EXPONENT = 0.4


def score(wanted: dict[str, Term], heading: str, body: str, facets: str) -> tuple[float, tuple[str, ...]]:
    """Returns the score of a memory's indexed columns, and the query's words that matched."""
    terms = body.split()
    places = [(n, wanted[term]) for n, term in enumerate(terms) if term in wanted]
    labels = [term for term in heading.split() * _HEADING_REPEATS + facets.split() if term in wanted]
    repeats = Counter([term.text for _, term in places] + labels)
    damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(terms) / _TYPICAL_TERMS)
    by_word: dict[str, float] = {}
    for term in wanted.values():
        if count := repeats.get(term.text):
            value = term.weight * count * (_SATURATION + 1) / (count + damping)
            by_word[term.word] = max(value, by_word.get(term.word, 0))
    total = sum(by_word.values()) + _placement(places)
    return total * len(by_word) ** _COVERAGE_EXPONENT, tuple(by_word)


def _placement(places: list[tuple[int, Term]]) -> float:
    """Gives credit for words that stand together, and for the first word, which tends to be the subject."""
    nearby = {
        (one.text, other.text): min(one.weight, other.weight)
        for (first, one), (second, other) in pairwise(places)
        if second - first <= _NEARBY and one.word != other.word
    }
    subject = places[0][1].weight if places and places[0][0] == 0 else 0
    return _NEARBY_SHARE * sum(nearby.values()) + _SUBJECT_SHARE * subject


# The full-text part of the index: `shortlist` finds candidates and `scoring` puts them in order.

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
    _create_term_counts(db)


def add(db: sqlite3.Connection, documents: Iterable[IndexedDocument]) -> None:
    counts: Counter[str] = Counter()

    def rows() -> Iterator[tuple[int, str, str, str]]:
        for document in documents:
            # A title that only repeats the text's first words says nothing more.
            title = "" if document.text.startswith(document.title.rstrip(".… ")) else document.title
            heading, body = index_terms(f"{title} {document.labels}"), _body(document.text)
            columns = heading, body, f"{date_terms(document.date)} {facets(heading, body)}"
            counts.update(entries(columns))
            yield document.rowid, *columns

    db.executemany("INSERT INTO fulltext(rowid, heading, body, facets) VALUES (?, ?, ?, ?)", rows())
    _count_terms(db, counts)


def remove(db: sqlite3.Connection, rowid: int) -> None:
    if columns := db.execute("SELECT heading, body, facets FROM fulltext WHERE rowid = ?", (rowid,)).fetchone():
        db.execute("DELETE FROM fulltext WHERE rowid = ?", (rowid,))
        _uncount_terms(db, entries(columns))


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
    words, dates = look_up(db, query, peers)
    # Scoring is the costly part, so stores that are searched together share one shortlist between them.
    share = share_of(words)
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
    scored = [(Match(row.rowid, *score(wanted, row.heading, row.body, row.facets)), row.id) for row in set(rows)]
    scored.sort(key=lambda entry: (-entry[0].score, entry[1]))
    return [match for match, _ in scored[:limit]]


def similar(
    db: sqlite3.Connection, text: str, where: str = "1", parameters: Sequence[object] = (), limit: int = 20
) -> list[int]:
    """Returns the rowids of the memories most like a text. An exact copy comes first, whatever its words."""
    body = _body(text)
    terms = body.split()
    search = Search(db, where, parameters, limit)
    rows = search.opening_like(body) + search.holding(rarest(db, filterfalse(is_filler, terms)))
    own = set(terms)
    rows.sort(key=lambda row: (row.body != body, -overlap(own, set(row.body.split())), row.id))
    return list(dict.fromkeys(row.rowid for row in rows))[:limit]


def _body(text: str) -> str:
    return index_terms(text) or FILLER_MARK


# Ask FTS5 for the few memories worth scoring, without letting it score every match of a common word.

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
            total = memory_count(self._db)
            expected = total * math.prod(holders[term] / total for term in together)
            first_round.append(self._shortest_with(together, expected))
        yield first_round
        if common:
            headed = rarest(self._db, [_HEADING_MARK + common[0]])
            narrowed = {common[0]: holders[common[0]], **headed}
            yield [self._shortest_with([term], count) for term, count in narrowed.items()]
            yield [(_any_of(common), _BY_RELEVANCE)]

    def _shortest_with(self, terms: list[str], matches: float) -> tuple[str, str]:
        """Returns a query for all of these terms, narrowed to short memories if many `matches` are expected."""
        expression = " AND ".join(f'"{term}"' for term in terms)
        if matches <= self._budget:
            return expression, _BY_LENGTH
        wanted = memory_count(self._db) * _NARROWED_MATCHES / matches
        sizes = []
        for size, holders in starting_with(self._db, _SIZE_MARK).items():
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
