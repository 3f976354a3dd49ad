"""What a prompt is about, if anything. Most turns of a chat are about the chat, and need no memory."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from engram import limits
from engram.search.english import WEAK_WORDS
from engram.search.stems import stem
from engram.search.terms import is_filler, query_terms

# Words that steer a chat, and name no subject.
_STEERING = """continue proceed carry ahead resume stop wait pause undo redo retry next previous last first second third
    one two three option choice approach instead sure right wrong correct fine good great nice perfect cool awesome
    excellent cheers yep yeah yup nope nah hmm sorry mind never looks look sounds sound seems mean meant left
    explain summarize summarise summary simply simpler shorter longer better worse different difference between
    help answer question understand agree finish start begin rest still anyway actually exactly maybe see write"""
# Any program's failure says these, whatever it is about.
_FAILING = """error exception fatal uncaught unhandled panic panicked traceback stack trace backtrace thread main call
    recent last file line module function method class object attribute type undefined null nil none runtime invalid
    return info warn warning debug"""
_PROGRAM_OUTPUT = r"^\s\s|^\t|^#\d|(?:Error|Exception|error|panic)(?::| in | \()|^Traceback|\.\w+:\d+:|\d\d:\d\d:\d\d"
# A word that a program printed says less than one that a person chose: it takes three to count as two.
_PRINTED_WEIGHT = 0.7
_ENOUGH_WEIGHT = 2
_SHORTEST_SUBJECT = 5
_FEWEST_WORDS_OF_A_REQUEST = 3
_END_CHARACTERS = 300
_LONG_CHARACTERS = 1000


class Prompt:
    def __init__(self, text: str) -> None:
        half = limits.QUERY_CHARACTERS // 2
        self.text = text.strip()
        if len(self.text) > 2 * half:
            self.text = f"{self.text[: half - 1]}\n{self.text[-half:]}"

    @cached_property
    def weights(self) -> dict[str, float]:
        """Maps the term of each word that could name a subject to what it counts for."""
        said, printed = _said_and_printed(self.text)
        weights = {}
        if printed:
            weights = dict.fromkeys(_telling_terms(printed, f"{_STEERING} {_FAILING}"), _PRINTED_WEIGHT)
        return weights | dict.fromkeys(_telling_terms(said, _STEERING), 1.0)

    @property
    def is_idle(self) -> bool:
        return not self.weights

    def queries(self) -> list[str]:
        """Returns what to search for. People put their question before or after what they paste, so both ends count."""
        if len(self.text) <= _LONG_CHARACTERS:
            return [self.text]
        lines = (_said_and_printed(self.text)[0] or self.text).split("\n")
        return [f"{lines[0][:_END_CHARACTERS]}\n{lines[-1][-_END_CHARACTERS:]}", self.text]

    def telling(self, matched: Iterable[str]) -> list[str]:
        """Keeps those of the words that a memory matched which could name a subject."""
        return [word for word in matched if _key(word) in self.weights]

    def is_answered_by(self, matched: Iterable[str]) -> bool:
        """Says whether a memory matched enough words: two, or the only subject of a short request."""
        words = set(map(_key, self.telling(matched)))
        if sum(self.weights[word] for word in words) >= _ENOUGH_WEIGHT:
            return True
        is_request = len(self.text.split()) >= _FEWEST_WORDS_OF_A_REQUEST
        return is_request and len(words) == len(self.weights) == 1 and len(min(words)) >= _SHORTEST_SUBJECT


def _telling_terms(text: str, passed_over: str) -> Iterator[str]:
    idle = set(map(stem, f"{passed_over} {WEAK_WORDS}".split()))
    for term, word in query_terms(text).items():
        is_small_number = word.isdecimal() and len(word) < 3
        if not (term in idle or is_filler(term) or is_small_number):
            yield term


@lru_cache(maxsize=256)
def _key(word: str) -> str:
    """Returns the term of a whole word, which comes after those of its parts."""
    return next(reversed(query_terms(word)), "")


def _said_and_printed(text: str) -> tuple[str, str]:
    if "\n" not in text and ":" not in text:
        return text, ""
    said, printed = [], []
    for line in text.split("\n"):
        if re.search(_PROGRAM_OUTPUT, line):
            printed.append(line)
        elif line.strip():
            said.append(line)
    return "\n".join(said), "\n".join(printed)
