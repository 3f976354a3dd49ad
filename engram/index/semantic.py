"""The way in to search by meaning, which can be imported without the `semantic` extra."""

from collections.abc import Sequence
from pathlib import Path

from engram.errors import EngramError
from engram.index.fulltext import Match
from engram.index.terms import query_terms

# How many full-text matches `rank` should be given.
LEXICAL_MATCHES = 100


def rank(
    query: str,
    documents: Sequence[tuple[int, str, str]],
    lexical: list[Match],
    limit: int,
    cache_folder: Path,
    model: str | None = None,
) -> list[Match]:
    """Returns the best of `documents` (rowid, text, ISO day), by their meaning and their full-text scores."""
    try:
        from engram.index import encoder, meaning

        loaded = encoder.load(model)
    except ImportError as error:
        raise EngramError(
            f"Semantic search needs packages that are missing or too old ({error}). "
            "In Engram's clone, run `pip install --upgrade '.[semantic]'`; or search without --semantic."
        ) from error
    if not documents or not query_terms(query):
        return []
    return meaning.rank(query, documents, lexical, loaded, cache_folder)[:limit]
