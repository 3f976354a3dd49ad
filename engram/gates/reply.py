"""Read a person's answer to a preview. Whatever is not plainly a yes writes nothing."""

import re
from dataclasses import dataclass
from typing import Literal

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
_CHOICE = re.compile(r"([an])[ \t]*([0-9][0-9, \t-]*)", re.IGNORECASE | re.ASCII)
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_NOTE = re.compile(r"[bB](?::\s*|\s+)(\S.*)", re.DOTALL)


@dataclass(frozen=True)
class Answer:
    action: Literal["accept", "cancel", "add"]
    numbers: tuple[int, ...] = ()  # counted from 1; none means every candidate
    note: str = ""


def read_reply(words: str) -> Literal["approve", "revise", "cancel"]:
    """Read a reply from a chat. The whole reply must be a yes: one word more asks for a new preview."""
    words = words.strip()
    # "Yes..." hesitates.
    if len(words) > _LONGEST_PLAIN_REPLY or ".." in words:
        return "revise"
    plain = re.sub(r"[\s,.!;。！，—–]+", " ", words.lower().replace("’", "'").replace(" - ", " "))
    plain = plain.strip() + " "
    if _APPROVAL.regex.fullmatch(plain):
        return "approve"
    return "cancel" if _REFUSAL.regex.fullmatch(plain) else "revise"


def read_answer(line: str, count: int) -> Answer | None:
    """Read an answer to the terminal prompt for `count` candidates. None means ask again."""
    line = line.strip()
    if line in ("a", "A"):
        return Answer("accept")
    if line in ("c", "C"):
        return Answer("cancel")
    if note := _NOTE.fullmatch(line):
        return Answer("accept", note=note[1])
    choice = _CHOICE.fullmatch(line)
    numbers = _read_numbers(choice[2], count) if choice else ()
    if not choice or not numbers:
        return None
    return Answer("accept" if choice[1] in "aA" else "add", numbers)


def _read_numbers(text: str, count: int) -> tuple[int, ...]:
    """The numbers in "1,3 5-7", or none if any part is not a candidate's number."""
    ranges = []
    for part in text.replace(",", " ").split():
        match = _RANGE.fullmatch(part)
        if not match:
            return ()
        first, last = int(match[1]), int(match[2] or match[1])
        if not 1 <= first <= last <= count:
            return ()
        ranges.append((first, last))
    numbers: list[int] = []
    for first, last in sorted(ranges):
        numbers += range(max(first, numbers[-1] + 1) if numbers else first, last + 1)
    return tuple(numbers)
