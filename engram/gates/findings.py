"""What a scanner reports."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass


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
