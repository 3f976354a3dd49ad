"""A quote: the words that support a candidate, and what became of the search for them."""

from enum import StrEnum
from typing import Any, NamedTuple


class Speaker(StrEnum):
    PERSON = "person"
    ASSISTANT = "assistant"
    # Tool output, and text that was pasted into a prompt.
    TOOL = "tool"
    NOTE = "note"


class Proof(StrEnum):
    """What a candidate rests on. It tells where words came from, not that they are true."""

    QUOTED = "quoted"
    # Only tool output or pasted text, which is how memory is poisoned.
    TOOL_OUTPUT = "tool_output"
    # The proposer gave no quote, or none that was found.
    OWN_WORD = "own_word"


class Quote(NamedTuple):
    # The whole sentence if it was found, and otherwise the words as the proposer gave them.
    text: str
    found: bool = False
    line: int | None = None
    speaker: Speaker | None = None
    # The name of the note or chat.
    origin: str = ""
    # The lines around it, its own among them, by number. They are for the person's eyes, and are never stored.
    around: tuple[tuple[int, str], ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "found": self.found, "line": self.line, "speaker": self.speaker}


def proof_of(quotes: list[Quote]) -> Proof:
    """Names the best proof that some quotes give."""
    speakers = {quote.speaker for quote in quotes if quote.found}
    if not speakers:
        return Proof.OWN_WORD
    return Proof.TOOL_OUTPUT if speakers == {Speaker.TOOL} else Proof.QUOTED
