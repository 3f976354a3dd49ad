"""Snowball stems, in the language that a word's script suggests."""

import unicodedata
from functools import cache

import Stemmer

from engram.search.english import base_form

# An index holds stems, so it serves only the version that made them.
VERSION: str = Stemmer.version()
# Each script is taken for its most written language. Latin is English, and is stemmed once its accents are gone.
_LANGUAGES = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
}


def stem(word: str) -> str:
    """Returns the form that a lower-case word shares with its relatives. It need not be a word itself."""
    if not word.isascii():
        language = _LANGUAGES.get(unicodedata.name(word[0], "").partition(" ")[0])
        return str(_stemmer(language).stemWord(word)) if language else word
    if len(word) < 3 or not word.isalpha():
        return word
    return str(_stemmer("english").stemWord(base_form(word)))


@cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    # Without a cache of its own, it keeps nothing between calls, and threads can share it.
    return Stemmer.Stemmer(language, 0)
