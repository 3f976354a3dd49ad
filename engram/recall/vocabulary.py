"""How many memories hold each term, and so what each word of a query is worth.

FTS5 can count too, but only by reading every match, which a long prompt cannot afford.
"""

import math
import sqlite3
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from engram.recall.dates import query_dates
from engram.recall.terms import query_terms

# Every memory is counted under this entry, which no text can produce.
_EVERY_MEMORY = ""
_MOST_LOOKED_UP = 900
_MOST_TERMS = 32
_MOST_TERMS_FOR_GUESSING = 12
_MOST_GUESSES = 4
GUESS = 0.5
DATE = 1.0
KNOWN = 0.4
IDF = 1.0


class Term(NamedTuple):
    text: str
    word: str  # as the query spelt it
    count: int
    weight: float
    finds: bool  # false if it only adds to the score of what other terms found


def create(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE vocabulary(term TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID")


def entries(columns: Iterable[str]) -> set[str]:
    """What one memory is counted under."""
    return {_EVERY_MEMORY, *" ".join(columns).split()}


def add(db: sqlite3.Connection, added: Mapping[str, int]) -> None:
    db.executemany(
        "INSERT INTO vocabulary VALUES (?, ?) ON CONFLICT(term) DO UPDATE SET count = count + excluded.count",
        sorted(added.items()),
    )


def remove(db: sqlite3.Connection, terms: Iterable[str]) -> None:
    rows = [(term,) for term in terms]
    db.executemany("UPDATE vocabulary SET count = count - 1 WHERE term = ?", rows)
    db.executemany("DELETE FROM vocabulary WHERE term = ? AND count = 0", rows)


def counts(db: sqlite3.Connection, terms: Iterable[str]) -> dict[str, int]:
    """The rarest of these terms that the index holds, with the number of memories that hold each."""
    distinct = list(dict.fromkeys(terms))
    rows = db.execute(
        f"SELECT term, count FROM vocabulary WHERE term IN ({','.join('?' * len(distinct[:30000]))}) ORDER BY count, term",
        distinct[:30000],
    )
    return dict(islice(rows, _MOST_TERMS))


def look_up(db: sqlite3.Connection, query: str) -> list[Term]:
    """The terms of a query that are worth scoring, in the query's order."""
    words, dates = query_terms(query), query_dates(query)
    known = counts(db, [*words, *dates])
    total = counts(db, [_EVERY_MEMORY]).get(_EVERY_MEMORY, 0)

    def weighed(text: str, word: str, count: int, share: float) -> Term:
        return Term(
            text, word, count, share * math.log(1 + (total - count + 0.5) / (count + 0.5)) ** IDF, True
        )

    terms = []
    for text, word in words.items():
        if text in known:
            terms.append(weighed(text, word, known[text], 1))
        if len(words) <= _MOST_TERMS_FOR_GUESSING and text.isalpha():
            share = KNOWN if text in known else GUESS
            for guess, count in _guesses(db, text, text in known):
                if guess not in words and share:
                    terms.append(weighed(guess, word, max(count, known.get(text, 0)), share))
    return terms + [weighed(text, word, known[text], DATE) for text, word in dates.items() if text in known]


def _guesses(db: sqlite3.Connection, term: str, known: bool) -> list[tuple[str, int]]:
    if len(term) < 4:
        return []
    rows = db.execute(
        "SELECT term, count FROM vocabulary WHERE term > ? AND term < ? AND term != ?",
        (term[:3], term[:3] + "\U0010ffff", term),
    )
    near = [
        (other, count)
        for other, count in rows
        if other.startswith(term)
        or (len(other) >= 4 and term.startswith(other))
        or (not known and _is_slip(term, other))
    ]
    return sorted(near, key=lambda row: (-row[1], row[0]))[:_MOST_GUESSES]


def _is_slip(typed: str, meant: str) -> bool:
    """One letter added, dropped, changed or swapped with its neighbour."""
    if len(typed) < 5 or abs(len(typed) - len(meant)) > 1:
        return False
    n = next((n for n, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b), len(typed))
    a, b = typed[n:], meant[n:]
    return a[1:] == b or a == b[1:] or a[1:] == b[1:] or a[1::-1] + a[2:] == b
