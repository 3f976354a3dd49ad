"""Snowball stems, in the language that a word's script suggests."""

import unicodedata

import snowballstemmer

from engram.index.english import base_form
from engram.text import snowball_stem

# An index holds stems, so it serves only the build that made them: the one in C, or the one in Python.
BUILD: str = snowballstemmer.stemmer.__module__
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
        return snowball_stem(word, language) if language else word
    if len(word) < 3 or not word.isalpha():
        return word
    return snowball_stem(base_form(word))
