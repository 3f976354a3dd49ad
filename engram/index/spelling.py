"""Words that a query may have meant: longer and shorter forms, and slips of the keyboard."""

from engram.index.stems import stem

SHORTEST_PREFIX = 4
_SHORTEST_ROOT = 5
_SHORTEST_MISSPELLING = 6
_LONGEST_MISSPELLING = 20


def roots(term: str) -> list[str]:
    """Returns what a term may be a longer form of, as `postgresql` is of `postgres`."""
    return [term[:length] for length in range(max(_SHORTEST_ROOT, len(term) - 5), len(term))]


def corrections(word: str) -> set[str]:
    """Returns the terms that a word gives once a swap, an extra letter, a vowel or a doubling is put right."""
    if not (_SHORTEST_MISSPELLING <= len(word) <= _LONGEST_MISSPELLING and word.isascii() and word.isalpha()):
        return set()
    word = word.lower()
    spellings = set()
    for n in range(1, len(word)):
        head, letter, tail = word[:n], word[n], word[n + 1 :]
        spellings |= {head + tail, head + tail[:1] + letter + tail[1:], head + letter * 2 + tail}
        spellings.update(head + vowel + letter + tail for vowel in "aeiou")
        if letter in "aeiou":
            spellings.update(head + vowel + tail for vowel in "aeiou")
    return set(map(stem, spellings))
