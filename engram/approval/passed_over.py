"""Pointing out a line that gave no candidate, and yet seems to bear on a memory."""

from __future__ import annotations

import re
from collections.abc import Sequence

from engram.approval.plan import Verdict
from engram.formats.candidate_candidate import PassedLine
from engram.index.open_store import VerifiedMemory
from engram.language.verdict import compare, content_words
from engram.language.word_lists import CHANGE_MARKS, CHANGE_VERBS
from engram.recall.view import View
from engram.text import lower_words, one_line

# Each line costs a query, so of a long note only the last are compared, where its final word is.
_MOST_COMPARED = 1000
_LONGEST_LINE = 600
_MOST_NAMED = 5
_DOUBTS = frozenset(("wrong", "mistake", "correction", "outdated", "not", "never", "longer", "too"))
_CASTS_DOUBT = _DOUBTS | CHANGE_MARKS | CHANGE_VERBS


def with_bearings(view: View, lines: Sequence[PassedLine]) -> list[PassedLine]:
    """Returns the lines, with the memory that each seems to bear on."""
    result = list(lines)
    for place in range(max(len(lines) - _MOST_COMPARED, 0), len(lines)):
        memory = _memory_behind(view, lines[place].text)
        if memory:
            result[place] = lines[place]._replace(bears_on=memory.id)
    return result


def notices_for(lines: Sequence[PassedLine]) -> list[str]:
    """Words one notice for each of the first few memories that some line bears on."""
    # The last line on a subject is the one that stands.
    last = {line.bears_on: line for line in lines if line.bears_on}
    notices = []
    for identifier, line in list(last.items())[:_MOST_NAMED]:
        notices.append(
            f"{line.origin}, line {line.line} was passed over, but seems to bear on {identifier}: "
            f"“{one_line(line.text, 160)}”"
        )
    if len(last) > _MOST_NAMED:
        notices.append("More lines seem to bear on memory. --passed-over lists them all.")
    if last:
        notices.append(f'To correct a memory: engram save "NEW TEXT | SUPERSEDES: {next(iter(last))}"')
    return notices


def _memory_behind(view: View, text: str) -> VerifiedMemory | None:
    """Finds a memory that the line is about, and does not merely repeat."""
    if len(text) > _LONGEST_LINE or len(content_words(text)) < 3 or text.startswith(("#", ">")):
        return None
    for opened in view.open_stores:
        for entry in view.similar(opened.store, text, 3):
            if _is_about(text, entry.body.text) and compare(entry.body.text, text).verdict != Verdict.NOOP:
                return entry
    return None


def _is_about(line: str, memory: str) -> bool:
    """Says whether a line has most of a memory's words, or a good part of them and a doubt or another figure."""
    words, about = content_words(line), content_words(memory)
    shared = len(words & about)
    if words <= about:
        return False
    if shared >= max(3, 0.6 * len(about)):
        return True
    has_figures = all(re.search(r"\b\d", text) for text in (line, memory))
    is_close = shared >= max(2, 0.4 * len(about)) or shared >= max(3, 0.5 * len(words))
    forms = lower_words(re.sub("(?i)n['’]t", " not", line))
    return is_close and (has_figures or not _CASTS_DOUBT.isdisjoint(forms))
