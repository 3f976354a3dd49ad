"""Finding a quote in a note or chat, and widening it to its whole sentence."""

from __future__ import annotations

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from engram.formats.candidate import PassedLine, Quote, Speaker
from engram.gates.patterns import Pattern
from engram.language.sentences import OTHER_STOPS

# Spacing and Markdown emphasis. An underscore within a word is part of a name.
_IGNORED = Pattern(r"[\s*]|(?<!\w)_+|(?<!_)_++(?!\w)")
_SENTENCE_END = Pattern(
    rf"(?<!\b[a-z]\.[a-z])(?<!\bvs)(?<!\betc)[.!?][*_`\"'”’“»)\]]*(?=\s|$)|[。！？{OTHER_STOPS}][」』）*]*"
)
_ENDS_A_SENTENCE = Pattern(rf"[.!?。！？{OTHER_STOPS}][*_`\"'”’“»)\]」』）]*\s*$")
_STANDS_ALONE = Pattern(r"\s*(?:#|```|~~~|\||---|\[REMOVED:|$)")
_BULLET = r"[\s>]*(?:[-*+•]|\d{1,6}[.)])\s+"
_LIST_ITEM = Pattern(_BULLET)
_MARKER = Pattern(rf"{_BULLET}|\s*#{{1,6}} +")
# A line this long that stops in mid-sentence was probably wrapped.
_WRAPPED_FROM = 50
_MOST_WRAPPED_LINES = 4
# A log has no sentences, and a quote from one must not bring all of it along.
_MOST_ADDED = 600
_MOST_SEARCHED_NEARBY = 10_000
_LINES_AROUND = 2
_WIDTH_AROUND = 1000
# Of several places that hold the same words, the first speaker here is the one shown.
_BEST_FIRST = (Speaker.PERSON, Speaker.NOTE, Speaker.ASSISTANT, Speaker.TOOL)


class SourceLine(NamedTuple):
    # In the file. Every line of one chat message has the number of the record that holds it.
    number: int
    speaker: Speaker
    text: str


class QuoteSource:
    """A sanitised note or chat, in which quotes can be found."""

    def __init__(self, origin: str, lines: Iterable[SourceLine]) -> None:
        self.origin = origin
        # An accent can be encoded in two ways, and a model that quotes it gives back the composed one.
        self.lines = [line._replace(text=unicodedata.normalize("NFC", line.text)) for line in lines]

    def find(self, words: str) -> Quote:
        """Looks for the words, ignoring only spacing and Markdown emphasis."""
        wanted = normalise_quote(unicodedata.normalize("NFC", words))
        if not any(character.isalnum() for character in wanted):
            return Quote(words)
        for speaker in _BEST_FIRST:
            text, starts = self._squeezed[speaker]
            start = text.find(wanted)
            if start < 0:
                continue
            end = start + len(wanted) - 1
            first, last = bisect_right(starts, start) - 1, bisect_right(starts, end) - 1
            begins = _column(self.lines[first].text, start - starts[first])
            ends = _column(self.lines[last].text, end - starts[last]) + 1
            return self._quote(first, begins, last, ends)
        return Quote(words)

    def quote_at(self, number: int, words: str, lines: Sequence[str]) -> Quote:
        """Quotes what is known to have been taken from some lines, starting at this one, with no search of the rest."""
        place = min(bisect_left(self.lines, number, key=lambda line: line.number), len(self.lines) - 1)
        nearby = self.lines[max(place - _MOST_WRAPPED_LINES, 0) : place + len(lines) + _MOST_WRAPPED_LINES]
        speaker = self.lines[place].speaker
        if sum(len(line.text) for line in nearby) < _MOST_SEARCHED_NEARBY:
            quote = QuoteSource(self.origin, nearby).find(words)
            if quote.found and quote.speaker == speaker and (quote.line or 0) >= number:
                return quote
        text = " ".join(_without_marker(line) for line in lines)
        return Quote(" ".join(text.split()), True, number, speaker, self.origin, self._around(place, place))

    def lines_outside(self, quotes: Iterable[Quote]) -> list[PassedLine]:
        """Lists the lines that are part of none of the quotes. Tool output does not count."""
        quoted = " ".join(normalise_quote(quote.text) for quote in quotes if quote.found)
        sentences = quoted.split()
        outside = []
        for line in self.lines:
            text = normalise_quote(_without_marker(line.text))
            if line.speaker != Speaker.TOOL and text not in quoted and not any(each in text for each in sentences):
                outside.append(PassedLine(line.number, line.text.strip(), self.origin))
        return outside

    @cached_property
    def _squeezed(self) -> dict[Speaker, tuple[str, list[int]]]:
        """Gives, for each speaker, what they said with no spacing, and where each line starts in it."""
        texts = [normalise_quote(line.text) for line in self.lines]
        found = {}
        for speaker in Speaker:
            # No quote holds a space, so none can run across what someone else said.
            own = [text if line.speaker == speaker else " " for line, text in zip(self.lines, texts, strict=True)]
            found[speaker] = "".join(own), list(accumulate(map(len, own), initial=0))
        return found

    def _quote(self, first: int, begins: int, last: int, ends: int) -> Quote:
        top, bottom = first, last
        while top > max(first - _MOST_WRAPPED_LINES, 0) and self._runs_on(top - 1):
            top -= 1
        while bottom < min(last + _MOST_WRAPPED_LINES, len(self.lines) - 1) and self._runs_on(bottom):
            bottom += 1
        texts = [line.text for line in self.lines[top : bottom + 1]]
        starts = list(accumulate((len(text) + 1 for text in texts), initial=0))
        paragraph = " ".join(texts)
        start, end = _whole_sentences(paragraph, starts[first - top] + begins, starts[last - top] + ends)
        sentence = " ".join(_without_marker(paragraph[start:end]).split())
        line = self.lines[first]
        return Quote(sentence, True, line.number, line.speaker, self.origin, self._around(first, last))

    def _around(self, first: int, last: int) -> tuple[tuple[int, str], ...]:
        nearby = self.lines[max(first - _LINES_AROUND, 0) : last + _LINES_AROUND + 1]
        return tuple((line.number, line.text[:_WIDTH_AROUND]) for line in nearby)

    def _runs_on(self, place: int) -> bool:
        """Says whether the sentence that ends one line goes on in the next."""
        line, following = self.lines[place], self.lines[place + 1]
        if line.speaker != following.speaker or _ENDS_A_SENTENCE.regex.search(line.text[-20:]):
            return False
        if (
            _STANDS_ALONE.regex.match(line.text)
            or _STANDS_ALONE.regex.match(following.text)
            or _LIST_ITEM.regex.match(following.text)
        ):
            return False
        return len(line.text) >= _WRAPPED_FROM or following.text.lstrip()[:1].islower()


def best(quotes: Iterable[Quote]) -> Quote | None:
    """Returns the found quote whose speaker counts for most, and of those the first."""
    found = [quote for quote in quotes if quote.found]
    return min(found, key=lambda quote: _BEST_FIRST.index(quote.speaker), default=None)


def normalise_quote(text: str) -> str:
    """Returns a text without what a quote may differ in."""
    return _IGNORED.regex.sub("", text)


def _without_marker(text: str) -> str:
    marker = _MARKER.regex.match(text)
    return text[marker.end() :] if marker else text


def _column(text: str, position: int) -> int:
    """Turns a position in the normalised text into one in the text."""
    for ignored in _IGNORED.regex.finditer(text):
        if ignored.start() > position:
            break
        position += len(ignored[0])
    return position


def _whole_sentences(text: str, start: int, end: int) -> tuple[int, int]:
    opening, closing = max(start - _MOST_ADDED, 0), min(end + _MOST_ADDED, len(text))
    for stop in _SENTENCE_END.regex.finditer(text, opening, closing):
        if stop.end() <= start:
            opening = stop.end()
        elif stop.end() >= end:
            return opening, stop.end()
    return opening, closing
