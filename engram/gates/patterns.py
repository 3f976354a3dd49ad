"""What the scanners share: their regular expressions, and what they report."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

# Regular expressions that cost nothing until a text might match them.


class Pattern:
    """Compiled at first use, and worth trying only on text that holds one of its cues.

    Cues are lower-case strings, separated by `|`. With none, the pattern is always worth trying.
    """

    def __init__(self, source: str, cues: str = "") -> None:
        self._source = source
        self._cues = cues.split("|")

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self._source)

    def is_cued_by(self, lowered: str) -> bool:
        for cue in self._cues:  # noqa: SIM110 - any() takes three times as long, on every candidate
            if cue in lowered:
                return True
        return False

    def occurs_in(self, lowered: str) -> bool:
        return self.is_cued_by(lowered) and self.regex.search(lowered) is not None

    def opens(self, text: str) -> bool:
        return self.regex.match(text) is not None


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# What a scanner reports.


@dataclass(frozen=True)
class Finding:
    """A rule that fired and its line, counted from 1. It never holds the text, which may be a secret."""

    rule: str
    line: int


def line_numbers(text: str, offsets: Iterable[int]) -> Iterator[int]:
    """Gives the line of each offset, in one pass over the text. The offsets must not decrease."""
    line, previous = 1, 0
    for offset in offsets:
        line += text.count("\n", previous, offset)
        previous = offset
        yield line
