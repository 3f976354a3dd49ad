"""How many memories hold each term, and so what each word of a query is worth.

FTS5 can count too, but only by reading every match, which a long prompt cannot afford.
"""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from engram.index import spelling
from engram.index.dates import query_dates
from engram.index.english import WEAK_WORDS
from engram.index.stems import stem
from engram.index.terms import query_terms

# Every memory is counted under this entry, which no text can produce.
_EVERY_MEMORY = ""
_MOST_LOOKED_UP = 10_000
_MOST_TERMS = 24
_MOST_WITH_A_PREFIX = 200
# A long query has enough words that are spelt right.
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
    word: str  # as the query spelt it; a word and its guesses share it
    holders: int
    weight: float
    # Of all its holders, the share that this index has.
    share: float = 1


def create(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE vocabulary(term TEXT PRIMARY KEY, holders INTEGER NOT NULL) WITHOUT ROWID")


def entries(columns: Iterable[str]) -> set[str]:
    """Returns what one memory is counted under."""
    return {_EVERY_MEMORY, *" ".join(columns).split()}


def add(db: sqlite3.Connection, added: Mapping[str, int]) -> None:
    db.executemany(
        """INSERT INTO vocabulary VALUES (?, ?)
        ON CONFLICT(term) DO UPDATE SET holders = holders + excluded.holders""",
        sorted(added.items()),
    )


def remove(db: sqlite3.Connection, terms: Iterable[str]) -> None:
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


def total(db: sqlite3.Connection) -> int:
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
    everywhere = Counter({_EVERY_MEMORY: total(db), **known, **dict(chain(*guesses.values()))})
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
        if not term.isalpha() or len(term) < spelling.SHORTEST_PREFIX + 2 * (term in known):
            continue
        found = starting_with(db, term) | rarest(db, spelling.roots(term))
        if not found and term not in known and corrected < _MOST_CORRECTED:
            found = rarest(db, spelling.corrections(word))
            corrected += 1
        commonest = sorted(found.items(), key=lambda entry: (-entry[1], entry[0]))
        guesses[term] = [entry for entry in commonest if entry[0] not in words][:_MOST_GUESSES]
    return guesses
