"""Dates as people write them."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime

from engram.errors import Refused

_NAMED_MONTH_FORMATS = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")


def read_date(value: str, where: str) -> str:
    """Returns the day in ISO form. A spelling with two readings is refused."""
    value = value.strip()
    if len(value) == 10 and value[4] == value[7] == "-":
        # Every search reads days in this form, and is spared compiling the patterns below.
        with suppress(ValueError):
            return date.fromisoformat(value).isoformat()
    readings = set()
    if year_first := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:$|[T ]\d)", value):
        orders = [year_first.group(1, 2, 3)]
    elif year_last := re.fullmatch(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", value):
        orders = [year_last.group(3, 2, 1), year_last.group(3, 1, 2)]
    elif compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", value):
        orders = [compact.group(1, 2, 3)]
    else:
        orders = []
        words = " ".join(re.sub(r"[-,.]|(?<=\d)(?:st|nd|rd|th)", " ", value[:40]).split())
        for spelling in _NAMED_MONTH_FORMATS:
            with suppress(ValueError):
                readings.add(datetime.strptime(words, spelling).date())
    for order in orders:
        with suppress(ValueError):
            readings.add(date(*map(int, order)))
    if len(readings) != 1:
        cause = "could be day-first or month-first" if readings else "is not a date"
        raise Refused(f"{where}: `{value[:40]}` {cause}. Write it as YYYY-MM-DD.")
    return readings.pop().isoformat()
