"""How well one memory answers a query: BM25, with credit for how many words match, and where."""

from collections import Counter
from itertools import pairwise

from engram.index.term_counts import Term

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
