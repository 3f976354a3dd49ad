"""Rank by meaning in two passes: one vector for each memory, then token against token for the best few."""

import hashlib
import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from engram.index.database import DAMAGE
from engram.index.encoder import Encoder, Vectors, unit
from engram.index.fulltext import Match
from engram.index.terms import date_terms, query_dates
from engram.progress import tracked

_SECOND_PASS = 30
_RARITY_SAMPLE = 1_000
# Below this cosine, a memory that shares no word with the query is taken to be unrelated.
_LEAST_SIMILARITY = 0.2
_LEXICAL_SHARE = 0.7
_DATE_SHARE = 0.4
_TOKEN_SHARE = 1.5


def rank(
    query: str,
    documents: Sequence[tuple[int, str, str]],
    lexical: Sequence[Match],
    encoder: Encoder,
    cache_folder: Path,
) -> list[Match]:
    # Ordered by content, so that neither the sample nor a tie depends on how the index was built.
    rowids, texts, days = zip(*sorted(documents, key=lambda document: document[1:]), strict=True)
    matches = {match.rowid: match for match in lexical}
    by_words = np.array([matches[rowid].score if rowid in matches else 0 for rowid in rowids], np.float32)
    vectors = vectors_of(texts, encoder, cache_folder)
    weights = _token_weights(query, texts, encoder)
    query_vectors = encoder.token_vectors(query)

    scores = _spread(vectors @ unit(weights @ query_vectors))
    scores += _LEXICAL_SHARE * by_words / (by_words.max() or 1) + _DATE_SHARE * _date_scores(query, days)
    related = (by_words > 0) | (vectors @ encoder.vector(query) >= _LEAST_SIMILARITY)
    order = np.argsort(-scores, kind="stable")
    order = order[related[order]]

    if (best := order[:_SECOND_PASS]).size:
        # Each token of the query is paired with the token of the memory that is most like it.
        nearest = [(unit(query_vectors) @ unit(encoder.token_vectors(texts[n])).T).max(axis=1) for n in best]
        scores[best] += _TOKEN_SHARE * _spread(np.array(nearest) @ weights)
        order = order[np.argsort(-scores[order], kind="stable")]
    words = {match.rowid: match.terms for match in lexical}
    return [Match(rowids[n], float(scores[n]), words.get(rowids[n], ())) for n in order]


def _token_weights(query: str, texts: Sequence[str], encoder: Encoder) -> Vectors:
    """Says how rare each token of the query is here. A name that every memory holds says little."""
    sample = texts[:: len(texts) // _RARITY_SAMPLE + 1]
    counts = Counter(token for text in sample for token in set(encoder.tokens(text)))
    holders = np.array([counts[token] for token in encoder.tokens(query)])
    return np.asarray(np.log1p((len(sample) - holders + 0.5) / (holders + 0.5)), np.float32)


def _date_scores(query: str, days: Sequence[str]) -> Vectors:
    named = query_dates(query).keys()
    shares = {day: len(named & date_terms(day).split()) / max(len(named), 1) for day in set(days)}
    return np.array([shares[day] for day in days], np.float32)


def _spread(scores: Vectors) -> Vectors:
    return np.asarray((scores - scores.min()) / (np.ptp(scores) or 1), np.float32)


# Sentence vectors, cached by model and by the hash of the text.

# Saved in steps, so that an interrupted first search keeps most of its work.
_SAVE_EVERY = 256


def vectors_of(texts: Sequence[str], encoder: Encoder, cache_folder: Path) -> Vectors:
    """Returns one row for each text. A cache that cannot be read or written costs time and changes no answer."""
    path = cache_folder / f"vectors-{encoder.fingerprint}.sqlite"
    keys = [hashlib.sha256(text.encode()).digest() for text in texts]
    known = _read(path)
    missing = list({key: text for key, text in zip(keys, texts, strict=True) if key not in known}.items())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in tracked(range(0, len(missing), _SAVE_EVERY), "Encoding memory", long_from=3):
            step = dict(missing[start : start + _SAVE_EVERY])
            vectors = (vector.astype("<f2").tobytes() for vector in pool.map(encoder.vector, step.values()))
            fresh = dict(zip(step, vectors, strict=True))
            _write(path, fresh)
            known |= fresh
    packed = np.frombuffer(b"".join(known[key] for key in keys), dtype="<f2")
    return packed.reshape(len(texts), encoder.dimensions).astype(np.float32)


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(path, timeout=2)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS vectors(key BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)")
        yield db


def _read(path: Path) -> dict[bytes, bytes]:
    try:
        with _connect(path) as db:
            rows = db.execute("SELECT CAST(key AS BLOB), CAST(vector AS BLOB), checksum FROM vectors")
            # SQLite does not notice damage inside a value.
            return {key: vector for key, vector, check in rows if key and vector and zlib.crc32(key + vector) == check}
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) in DAMAGE:
            with suppress(OSError):
                path.unlink()
        return {}


def _write(path: Path, vectors: dict[bytes, bytes]) -> None:
    rows = [(key, vector, zlib.crc32(key + vector)) for key, vector in vectors.items()]
    with suppress(OSError, sqlite3.Error):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _connect(path) as db:
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
