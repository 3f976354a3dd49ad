"""Notes, chats and traces, read as the places where quotes are looked for."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from engram.capture.chats.exports import speakers_by_line
from engram.capture.chats.transcripts import chat_name, read_turns
from engram.capture.chats.turns import Turn
from engram.capture.quotes import QuoteSource, SourceLine, normalise_quote
from engram.capture.sanitise import sanitise
from engram.formats.candidate import Speaker, without_candidates
from engram.formats.trace import Trace

_MARK = re.compile(r"\[(?:REDACTED|REMOVED):[\w-]+\]")


def trace_source(trace: Trace) -> QuoteSource:
    """Reads a trace. Candidate lines are left out, or each would be its own proof."""
    record = trace.record
    texts = without_candidates(record["text"]).split("\n")
    places = trace.said_by()
    if len(places) == len(texts):
        lines = []
        for (number, speaker), text in zip(places, texts, strict=True):
            # Each is a whole sentence from somewhere in a chat, and has nothing to do with the next.
            lines += [SourceLine(number, speaker, text), SourceLine(number, speaker, "")]
        return QuoteSource(record["source"], lines)
    speakers = speakers_by_line(record["text"])
    return QuoteSource(record["source"], map(SourceLine, range(1, len(texts) + 1), speakers, texts))


def chat_source(path: Path) -> QuoteSource:
    """Reads a whole transcript."""
    return QuoteSource(chat_name(path), (line for turn in read_turns(path) for line in _lines(turn)))


def turns_that_may_hold(path: Path, quotes: Collection[str]) -> Iterator[tuple[datetime, QuoteSource]]:
    """Yields each turn of a transcript in which one of the quotes may be, with when it was said.

    Only these are sanitised, which is what takes the time in a long chat.
    """
    pieces = {normalise_quote(max(_MARK.split(quote), key=len)) for quote in quotes}
    origin = chat_name(path)
    # A turn that has no time was said no later than this.
    last_written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    for turn in read_turns(path):
        text = normalise_quote(turn.text)
        if any(piece in text for piece in pieces):
            yield turn.time or last_written, QuoteSource(origin, _lines(turn))


def _lines(turn: Turn) -> list[SourceLine]:
    text = sanitise(turn.text).text
    if turn.speaker != Speaker.PERSON:
        text = without_candidates(text)
    return [SourceLine(turn.line, turn.speaker, line) for line in f"{text}\n".split("\n")]
