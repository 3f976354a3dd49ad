"""The hash in `follows`, and finding its passage again in a guidance file, with no Markdown parser.

A file is cut into blocks at blank lines, list items, headings, fences and table rows. Spacing, list markers and HTML
comments are dropped, and the rest is put in NFC. A passage is one or more runs of whole blocks, and each run gives 16
hex digits: five for its length, and eleven of its SHA-256. The passage is still there while every run is, wherever in
the file that may be.
"""

import re
import unicodedata
from collections.abc import Iterable

from engram.text import content_hash, without_spaces

_LENGTH_DIGITS, _HASH_DIGITS = 5, 11
_RUN_DIGITS = _LENGTH_DIGITS + _HASH_DIGITS
_LIST_MARKER = re.compile(r"(?:[-*+]|\d{1,9}[.)])(?:\s|$)")
_BLOCK_OF_ONE_LINE = ("#", "```", "~~~", "|", "---", "===")


class GuidanceText:
    def __init__(self, text: str) -> None:
        # Where the block that holds each line starts and ends in `_words`, by line number.
        self._blocks: dict[int, list[int]] = {}
        pieces = []
        length = 0
        block = None
        for number, line in enumerate(_without_comments(unicodedata.normalize("NFC", text))):
            marker = _LIST_MARKER.match(line)
            stands_alone = line.startswith(_BLOCK_OF_ONE_LINE)
            if marker or stands_alone or not line:
                block = None
            words = without_spaces(line[marker.end() if marker else 0 :])
            if not words:
                continue
            block = self._blocks[number] = block or [length, length]
            pieces.append(words)
            length = block[1] = length + len(words)
            if stands_alone:
                block = None
        self._words = "".join(pieces)
        self._starts = {start for start, _ in self._blocks.values()}
        self._ends = {end for _, end in self._blocks.values()}

    def hash_of(self, runs: Iterable[tuple[int, int]]) -> str:
        """Hashes a passage. A run is its first line, counted from 0, and the line after its last.

        The result is empty if those lines hold no words.
        """
        digits = ""
        for first, after in runs:
            blocks = [self._blocks[number] for number in range(first, after) if number in self._blocks]
            if blocks:
                digits += self._digits(blocks[0][0], blocks[-1][1])
        return digits

    def holds(self, passage_hash: str) -> bool:
        """Says whether the passage with this hash is here, unchanged."""
        runs = [passage_hash[start : start + _RUN_DIGITS] for start in range(0, len(passage_hash), _RUN_DIGITS)]
        return bool(runs) and all(map(self._holds_run, runs))

    def holds_line(self, line: str) -> bool:
        """Says whether a line's words are here, for a passage that is known by its lines and not by a hash."""
        return GuidanceText(line)._words in self._words

    def _holds_run(self, digits: str) -> bool:
        length = int(digits[:_LENGTH_DIGITS], 16)
        for start in self._starts:
            if start + length in self._ends and self._digits(start, start + length) == digits:
                return True
        return False

    def _digits(self, start: int, end: int) -> str:
        words = self._words[start:end].encode(errors="replace")
        return f"{end - start:0{_LENGTH_DIGITS}x}{content_hash(words)[:_HASH_DIGITS]}"


def _without_comments(text: str) -> list[str]:
    """Returns the stripped lines, with comments blanked: a rule that is commented out has been switched off."""
    lines = []
    in_comment = False
    for line in text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n"):
        line = line.strip()
        if in_comment or line.startswith("<!--"):
            _, closing, line = line.partition("-->")
            in_comment = not closing
        lines.append(line.strip())
    return lines
