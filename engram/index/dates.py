"""Dates as search terms, so that `in May 2031` finds what was saved then and `port 8` does not."""

import re

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:length]: n for n, name in enumerate(_MONTHS, 1) for length in (3, None)} | {"sept": 9}
_BEFORE_A_MONTH = frozenset(("in", "of", "during", "since", "last", "early", "mid", "late"))


def date_terms(day: str) -> str:
    """Spells an ISO day as its year, its month of that and of any year, and its day of that and of any year."""
    year, month, month_day = day[:4], day[5:7], day[5:10]
    return f"@{year} @{year}-{month} @-{month} @{year}-{month_day} @-{month_day}" if day else ""


def query_dates(query: str) -> dict[str, str]:
    """Returns the date terms that a query names, each with the words that named it."""
    found: dict[str, str] = {}
    words = ["", *(word.strip(".,;:?!()\"'") for word in query.replace(",", ", ").split()), "", ""]
    for n, word in enumerate(words):
        if month := _MONTH_NUMBERS.get(word.lower()):
            before = words[n - 2] if words[n - 1] == "of" and _day(words[n - 2]) else words[n - 1]
            day = _day(before) or _day(words[n + 1])
            year = next(filter(_is_year, words[n + 1 : n + 3]), "")
            # `may` and `march` are verbs too, and `dec` and `mar` could be anything.
            is_plain = len(word) > 3 and word != "march"
            if day or year or is_plain or before.lower() in _BEFORE_A_MONTH:
                found[f"@{year}-{month:02}"] = word
                if day:
                    found[f"@{year}-{month:02}-{day:02}"] = word
        elif _is_year(word):
            found[f"@{word}"] = word
        elif _is_year(word[:4]) and re.fullmatch(r"(-\d\d){1,2}", word[4:]):
            found[f"@{word[:7]}"] = found[f"@{word}"] = word
    return found


def _is_year(word: str) -> bool:
    return len(word) == 4 and word.isdecimal() and word.startswith(("19", "20"))


def _day(word: str) -> int:
    digits = word[:-2] if word.endswith(("st", "nd", "rd", "th")) else word
    return int(digits) if len(digits) <= 2 and digits.isdecimal() and int(digits) <= 31 else 0
