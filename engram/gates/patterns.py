"""Regular expressions that cost nothing until a text might match them."""

from __future__ import annotations

import re
from functools import cached_property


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
