"""Cut text into the terms that the index, the ranking and the snippets all compare."""

import re
import unicodedata
from collections.abc import Iterator, Set
from functools import lru_cache
from itertools import pairwise

from engram.index.english import FILLER, FILLER_PAIRS, NEGATIONS, base_form
from engram.index.stems import stem

# Filler is indexed, so that an exact copy can be found, but marked, so that it never equals a stem.
FILLER_MARK = "_"

_UNSPACED = "\x80"
_UNSPACED_SCRIPTS = (
    "CJK",
    "HIRAGANA",
    "KATAKANA",
    "HALFWIDTH",
    "HANGUL",
    "IDEOGRAPHIC",
    "THAI",
    "LAO",
    "KHMER",
)
_WORD = re.compile(r"\x80+|[A-Za-z0-9]+(?:(?:[-_']+|(?<=\d)\.(?=\d))[A-Za-z0-9]+)*(?:\+\+|#(?!\w))?")
_PART = re.compile(r"(?:[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z\d]+)(?:'[A-Za-z]+)?(?:\+\+|#)?")
_CLITICS = frozenset(("s", "d", "m", "ll", "re", "ve"))
_WITHOUT_DECOMPOSITION = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})
_LONGEST_TERM = 64


def index_terms(text: str) -> str:
    """Returns the terms of a text, in order, joined by spaces."""
    return " ".join(filter(None, map(_chunk_terms, text.split())))


def query_terms(query: str) -> dict[str, str]:
    """Returns the terms worth looking for, in order, each with the word that it came from."""
    found: dict[str, str] = {}
    chunks = query.split()
    asking = {n for n, pair in enumerate(pairwise(query.lower().split())) if pair in FILLER_PAIRS}
    for chunk in dict.fromkeys(chunk for n, chunk in enumerate(chunks) if n not in asking):
        for start, end, term in spans(chunk, lone_characters=False):
            found.setdefault(term, chunk[start:end])
    if all(term[1:] in NEGATIONS and is_filler(term) for term in found):
        return found
    return {term: word for term, word in found.items() if not is_filler(term)}


def is_filler(term: str) -> bool:
    return term.startswith(FILLER_MARK)


def spans(
    text: str, *, lone_characters: bool = True, initials: Set[str] | None = None
) -> Iterator[tuple[int, int, str]]:
    """Yields each term with its start and end in the text. An identifier gives its parts, then itself.

    Scripts without spaces give pairs of characters and, with `lone_characters`, single ones too.
    With `initials`, plain words whose term cannot begin with one of them are passed over, which is much quicker.
    """
    if _is_plain(text):
        yield 0, len(text), _term(text)
        return
    outline = text if text.isascii() else "".join(map(_outline, text))
    for word in _WORD.finditer(outline):
        start, end = word.span()
        if _is_plain(plain := text[start:end]):
            if initials is None or FILLER_MARK in initials or base_form(plain.lower())[0] in initials:
                yield start, end, _term(plain)
            continue
        if outline[start] == _UNSPACED:
            yield from _pairs(text, start, end, lone_characters)
            continue
        places = [part.span() for part in _PART.finditer(outline, start, end)]
        if len(places) > 1:
            # The `C` of `CMake` is not the language.
            places = [(a, b) for a, b in places if b - a > 1 or not outline[b : b + 1].isalpha()]
            places.append((start, end))
        for first, last in places:
            if term := _term(text[first:last]):
                yield first, last, term


def _is_plain(word: str) -> bool:
    """Says whether a word needs no pattern to cut it up, as most do not."""
    return word.isascii() and word.isalpha() and word[1:].islower()


@lru_cache(maxsize=1 << 16)
def _chunk_terms(chunk: str) -> str:
    return " ".join(term for _, _, term in spans(chunk))


@lru_cache(maxsize=1 << 14)
def _outline(character: str) -> str:
    """Returns a stand-in of the same kind, so that small patterns serve every script and positions stay true."""
    if character.isascii():
        return character
    if character == "’":
        return "'"
    category = unicodedata.category(character)
    if category[0] not in "LMN":
        return " "
    if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS):
        return _UNSPACED
    return {"Lu": "A", "Nd": "0"}.get(category, "a")


def _pairs(text: str, start: int, end: int, lone_characters: bool) -> Iterator[tuple[int, int, str]]:
    for first in range(start, end):
        if lone_characters or end - start == 1:
            yield first, first + 1, unicodedata.normalize("NFKC", text[first]).strip()
        if first + 1 < end:
            yield first, first + 2, unicodedata.normalize("NFKC", text[first : first + 2]).strip()


@lru_cache(maxsize=1 << 16)
def _term(word: str) -> str:
    word = word[:_LONGEST_TERM]
    if not word.isascii():
        # Other languages' endings are told by their accents, which folding removes.
        word = stem(unicodedata.normalize("NFC", word).lower())
    word = _fold(word).replace("-", "").replace("_", "")
    head, _, tail = word.rpartition("'")
    if head and tail in _CLITICS:
        word = head
    return FILLER_MARK + word if word in FILLER else _stem_if_latin(word.replace("'", ""))


def _stem_if_latin(word: str) -> str:
    return stem(word) if word.isascii() else word


def _fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word).casefold().translate(_WITHOUT_DECOMPOSITION)
    return "".join(letter for letter in letters if letter.isalnum() or letter in "'+#.")
