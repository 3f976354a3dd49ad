"""Reading a person's answer to a preview. Whatever is not plainly a yes writes nothing.

This file decides what the words mean, from fixed lists, with no model. It relies on its caller to know that a person
typed them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from engram.errors import Refused
from engram.gates.patterns import Pattern

_YES = (
    r"yes|yeah|yep|yup|y|ok|okay|sure|lgtm|approved|confirmed|accepted|agreed|go ahead|go for it|do it"
    r"|please do|(?:looks|sounds) (?:good|great|fine|right)(?: to me)?|ship it"
    r"|👍|✅|oui|ja|sí|sim|是的|好的|确认|はい"
    r"|(?:i )?(?:approve|confirm|accept|save|proceed)"
    r"(?: (?:it|them|this|that|these|those|both|everything))?(?: all(?: of them)?)?"
)
_COURTESY = r"please|thanks|thank you|great|perfect|and|now"
_APPROVAL = Pattern(rf"(?:(?:{_COURTESY}) )*(?:{_YES}) (?:(?:{_YES}|{_COURTESY}) )*")
_REFUSAL = Pattern(
    r"(?:(?:please|actually|oh|ok|okay|wait|i) )*"
    r"(?:(?:no|n|nope|nah|cancel|cancelled|canceled|stop|abort|reject|rejected|decline|refuse|deny|discard|skip|forget"
    r"|drop|never ?mind|never|don'?t|do not|not now|not yet|non|nein|取消|不要|いいえ|👎) )+"
    r"(?:(?:i|do|not|don'?t|want|to|save|approve|confirm|write|store|remember|it|that|this|them|these|all|any|of"
    r"|anything|everything|thanks|thank|you|please|cancel|stop|way|now|yet) )*"
)
_LONGEST_PLAIN_REPLY = 80
_NUMBERS = r"[0-9][0-9, \t-]*"
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_NOTE = re.compile(r"[bB](?::\s*|\s+)(\S.*)", re.DOTALL)
_SELECTION = re.compile(r"([anr])(?:[ \t]+|(?=[0-9]))(.+)", re.IGNORECASE | re.ASCII)
_NUMBERS_AND_REASON = re.compile(rf"({_NUMBERS})[ \t]([^0-9, \t-].*)")
_REVISION = re.compile(r"([es])[ \t]*([0-9]{1,9})(?:[ \t]+(.+))?", re.IGNORECASE | re.ASCII)
_CHOICE = re.compile(rf"({_NUMBERS})([a-z]+)", re.IGNORECASE | re.ASCII)


class Reply(StrEnum):
    """What a person's words in a chat amount to."""

    APPROVE = "approve"
    REVISE = "revise"
    CANCEL = "cancel"


class AnswerKind(StrEnum):
    """What an answer asks for. The first three end the question, and the others bring a revised plan."""

    ACCEPT = "accept"
    CANCEL = "cancel"
    # Record the rejections, and approve nothing.
    FINISH = "finish"
    ADD = "add"
    REJECT = "reject"
    EDIT = "edit"
    SUPERSEDE = "supersede"
    CHOOSE = "choose"
    EXCERPT = "excerpt"


_SYNONYMS = {"approve": AnswerKind.ACCEPT, "yes": AnswerKind.ACCEPT, "no": AnswerKind.CANCEL}
_LETTERS = {"a": AnswerKind.ACCEPT, "c": AnswerKind.CANCEL, "d": AnswerKind.FINISH, "x": AnswerKind.EXCERPT}


@dataclass(frozen=True)
class Answer:
    """A person's answer to a plan. One that cannot be understood is refused as it is made."""

    # An AnswerKind.
    action: str
    # Counted from 1. An `accept` with none means every candidate.
    numbers: tuple[int, ...] = ()
    # For `accept`: it is added to each memory.
    note: str = ""
    # The reason to reject, the edited candidate, the id that is superseded, or the word of a choice.
    text: str = ""

    def __post_init__(self) -> None:
        word = str(self.action).strip().lower()
        try:
            object.__setattr__(self, "action", AnswerKind(_SYNONYMS.get(word, word)))
        except ValueError:
            raise Refused(f"An answer's action is one of {', '.join(AnswerKind)}, not {self.action!r}.") from None
        numbers = self.numbers or ()
        if not isinstance(numbers, tuple | list | set | frozenset | range) or any(type(n) is not int for n in numbers):
            raise Refused(f"An answer's numbers are whole numbers, such as (1, 3), not {self.numbers!r}.")
        object.__setattr__(self, "numbers", tuple(numbers))
        if not isinstance(self.note or "", str) or not isinstance(self.text, str):
            raise Refused("An answer's note and text are text.")


def read_reply(words: str) -> Reply:
    """Reads a reply from a chat. The whole reply must be a yes: one word more asks for a new preview."""
    words = words.strip()
    # "Yes..." hesitates.
    if len(words) > _LONGEST_PLAIN_REPLY or ".." in words:
        return Reply.REVISE
    plain = re.sub(r"[\s,.!;。！，—–]+", " ", words.lower().replace("’", "'").replace(" - ", " "))
    plain = plain.strip() + " "
    if _APPROVAL.regex.fullmatch(plain):
        return Reply.APPROVE
    return Reply.CANCEL if _REFUSAL.regex.fullmatch(plain) else Reply.REVISE


def read_answer(line: str, count: int, files: Mapping[str, Sequence[int]] | None = None) -> Answer | None:
    """Reads a line typed at the prompt for `count` candidates, and returns None if it is no answer.

    The name of one of `files` stands for the numbers of its candidates.
    """
    line = line.strip()
    if line.lower() in _LETTERS:
        return Answer(_LETTERS[line.lower()])
    if match := _NOTE.fullmatch(line):
        return Answer(AnswerKind.ACCEPT, note=match[1])
    if match := _SELECTION.fullmatch(line):
        return _read_selection(match[1].lower(), match[2], count, files or {})
    if match := _REVISION.fullmatch(line):
        kind = AnswerKind.EDIT if match[1] in "eE" else AnswerKind.SUPERSEDE
        return _numbered(kind, _read_numbers(match[2], count, {}), match[3] or "")
    if match := _CHOICE.fullmatch(line):
        return _numbered(AnswerKind.CHOOSE, _read_numbers(match[1], count, {}), match[2].lower())
    return None


def _read_selection(letter: str, text: str, count: int, files: Mapping[str, Sequence[int]]) -> Answer | None:
    numbers = _read_numbers(text, count, files)
    if letter != "r":
        return _numbered(AnswerKind.ACCEPT if letter == "a" else AnswerKind.ADD, numbers)
    reason = ""
    if not numbers:
        selection, _, reason = text.partition(":")
        numbers = _read_numbers(selection, count, files)
    if not numbers and (match := _NUMBERS_AND_REASON.fullmatch(text)):
        numbers, reason = _read_numbers(match[1], count, {}), match[2]
    return _numbered(AnswerKind.REJECT, numbers, reason.strip())


def _numbered(kind: AnswerKind, numbers: tuple[int, ...], text: str = "") -> Answer | None:
    return Answer(kind, numbers, text=text) if numbers else None


def _read_numbers(text: str, count: int, files: Mapping[str, Sequence[int]]) -> tuple[int, ...]:
    """Returns the numbers in "1,3 5-7 AGENTS.md", or none if any part names no candidate."""
    numbers: set[int] = set()
    # A file's name may hold a space or a comma.
    parts = {text.strip()} if text.strip() in files else set(text.replace(",", " ").split())
    for part in parts:
        match = _RANGE.fullmatch(part)
        if match:
            first, last = int(match[1]), int(match[2] or match[1])
            if not 1 <= first <= last <= count:
                return ()
            numbers.update(range(first, last + 1))
        elif part in files:
            numbers.update(files[part])
        else:
            return ()
    return tuple(sorted(numbers))
