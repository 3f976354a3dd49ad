"""What a prompt is about, if anything. Most turns of a chat are about the chat, and need no memory."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import dropwhile, takewhile

from engram import limits
from engram.index.english import WEAK_WORDS
from engram.index.stems import stem
from engram.index.terms import is_filler, query_terms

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
# A request for work opens with one of these. What follows it, up to a word that opens another phrase, is its object.
_WORKING = """add fix create write make update change edit remove delete drop rename move implement refactor run build
    generate install upgrade bump configure debug test deploy"""
_POLITE = "please now ok okay so and then also can could would you let's lets i we need want to"
_PHRASE_OPENERS = "about for to in into on of from with at by like so that which and but because when"
_VAGUE_OBJECTS = "bug issue problem typo mistake code comment name word sentence text new"
_PROGRAM_OUTPUT = r"^\s\s|^\t|^#\d|(?:Error|Exception|error|panic)(?::| in | \()|^Traceback|\.\w+:\d+:|\d\d:\d\d:\d\d"
# A word that a program printed says less than one that a person chose: it takes three to count as two.
_PRINTED_WEIGHT = 0.7
_ENOUGH_WEIGHT = 2
_SHORTEST_SUBJECT = 5
_FEWEST_WORDS_OF_A_REQUEST = 3
_MOST_WORDS_OF_AN_OBJECT = 4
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
        said, printed = self._parts
        weights = {}
        if printed:
            passed_over = f"{_STEERING} {_FAILING}"
            weights = dict.fromkeys(_telling_terms(printed, passed_over), _PRINTED_WEIGHT)
            weights |= dict.fromkeys(_telling_terms(self._beside_output, passed_over), 1.0)
        return weights | dict.fromkeys(_telling_terms(said, _STEERING), 1.0)

    @property
    def is_idle(self) -> bool:
        return not self.weights

    def queries(self) -> list[str]:
        """Returns what to search for. People put their question before or after what they paste, so both ends count."""
        if len(self.text) <= _LONG_CHARACTERS:
            return [self.text]
        return list(filter(None, ["\n".join(_ends(self._parts[0])).strip(), self._beside_output, self.text]))

    def telling(self, matched: Iterable[str]) -> list[str]:
        """Keeps those of the words that a memory matched which could name a subject."""
        return [word for word in matched if _key(word) in self.weights]

    def is_answered_by(self, matched: Iterable[str]) -> bool:
        """Says whether a memory matched enough words: two, a request's only subject, or the object of its verb."""
        words = set(map(_key, self.telling(matched)))
        if sum(self.weights[word] for word in words) >= _ENOUGH_WEIGHT:
            return True
        if len(words) == len(self.weights) == 1 and len(self.text.split()) >= _FEWEST_WORDS_OF_A_REQUEST:
            [subject] = words
            if len(subject) >= _SHORTEST_SUBJECT or subject.isdecimal():
                return True
        return not words.isdisjoint(self._objects)

    @cached_property
    def _parts(self) -> tuple[str, str]:
        return _said_and_printed(self.text)

    @cached_property
    def _beside_output(self) -> str:
        """Returns what a person may have typed on the first or last line of a long paste, with no break between."""
        if len(self.text) <= _LONG_CHARACTERS:
            return ""
        first, last = _ends(self.text)
        before, after = re.split(_PROGRAM_OUTPUT, first)[0], re.split(_PROGRAM_OUTPUT, last)[-1]
        return f"{before}\n{after}".strip()

    @cached_property
    def _objects(self) -> set[str]:
        """Returns the terms of what is to be worked on, such as the migration in "add a migration for orders"."""
        objects = " ".join(map(_object_of, {*_ends(self._parts[0]), *self._beside_output.split("\n")})).strip()
        return set(_telling_terms(objects, f"{_FAILING} {_VAGUE_OBJECTS}")) if objects else set()


def _ends(text: str) -> tuple[str, str]:
    """Returns the start of the first line, and the end of the last."""
    return text.partition("\n")[0][:_END_CHARACTERS], text.rpartition("\n")[2][-_END_CHARACTERS:]


def _object_of(line: str) -> str:
    """Returns the words that a request for work is about. Any other line has none."""
    words = list(dropwhile(lambda word: word.strip(",.!") in _POLITE.split(), line.lower().split()))
    if not words or words[0] not in _WORKING.split():
        return ""
    following = words[1 : 1 + _MOST_WORDS_OF_AN_OBJECT]
    return " ".join(takewhile(lambda word: word not in _PHRASE_OPENERS.split(), following))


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
