"""How well one memory answers a query: BM25, plus credit for words that stand together."""

from collections.abc import Sequence

from engram.recall.vocabulary import Term

K1 = 0.6
B = 0.3
PROX = 0.2
WINDOW = 3
COVER = 0.0
_TYPICAL_TERMS = 25


class Scorer:
    def __init__(self, terms: Sequence[Term]) -> None:
        self._terms = {term.text: term for term in terms}

    def __call__(self, heading: str, body: str, dates: str) -> tuple[float, tuple[str, ...]]:
        terms = self._terms
        words = body.split()
        places = [(n, word) for n, word in enumerate(words) if word in terms]
        found = (
            [word for _, word in places]
            + [w for w in heading.split() if w in terms] * 2
            + [w for w in dates.split() if w in terms]
        )
        damping = K1 * (1 - B + B * len(words) / _TYPICAL_TERMS)
        best: dict[str, float] = {}
        for text, term in terms.items():
            if n := found.count(text):
                key = text if text[0] == "@" else term.word
                best[key] = max(best.get(key, 0), term.weight * n * (K1 + 1) / (n + damping))
        pairs = {(a, b) for (m, a), (n, b) in zip(places, places[1:]) if a != b and n - m <= WINDOW}
        score = sum(best.values()) + PROX * sum(
            min(terms[a].weight, terms[b].weight) for a, b in sorted(pairs)
        )
        return score * len(best) ** COVER, tuple(
            dict.fromkeys(t.word for t in terms.values() if t.text in found)
        )


def overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other)
