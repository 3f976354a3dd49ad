"""A turn of a chat: what was said, by whom, where and when."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple

from engram.capture.prompts import pasted_lines, without_host_text
from engram.formats.quote import Speaker


class Turn(NamedTuple):
    speaker: Speaker
    text: str
    # The line of the file, from 1: that of its record in a transcript, and its first in a note.
    line: int = 0
    time: datetime | None = None
    # The person's words came inside a tool's result, which a tool could imitate.
    relayed: bool = False


def prompt_turns(prompt: str) -> Iterator[Turn]:
    """Splits a prompt into what its person typed and what they pasted. Lines count from the prompt's first."""
    lines = without_host_text(prompt).split("\n")
    pasted = pasted_lines(lines)
    for is_pasted, group in groupby(range(len(lines)), key=pasted.__contains__):
        indexes = list(group)
        text = "\n".join(lines[index] for index in indexes)
        if text.strip():
            yield Turn(Speaker.TOOL if is_pasted else Speaker.PERSON, text, indexes[0] + 1)


def read_time(value: object) -> datetime | None:
    """Reads an ISO 8601 time. Hosts write UTC, so one with no zone is taken as that."""
    try:
        time = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
