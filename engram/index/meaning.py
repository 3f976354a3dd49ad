"""Rank by meaning in two passes: one vector for each memory, then token against token for the best few."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engram.index.dates import date_terms, query_dates
from engram.index.encoder import Encoder, Vectors, unit
from engram.index.fulltext import Match
from engram.index.vectors import vectors_of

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
