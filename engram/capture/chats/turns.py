"""A turn of a chat (what was said, by whom, where and when), and the helpers that each host's reader shares."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from engram import limits
from engram.capture.prompts import pasted_lines, without_host_text
from engram.capture.sanitise import without_private
from engram.formats.candidate import Speaker


class Turn(NamedTuple):
    speaker: Speaker
    text: str
    # The line of the file, from 1: that of its record in a transcript, and its first in a note.
    line: int = 0
    time: datetime | None = None
    # The person's words came in a form that a tool or an agent could imitate, such as a tool's result.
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


class Kind(StrEnum):
    """What happened in a chat. `calls.read_events` gives only the first three, and uses the rest to work them out."""

    CALL = "call"
    PROMPT = "prompt"
    TURN_END = "turn-end"
    RESULT = "result"
    # The main agent wrote something, which ends its turn unless a call follows.
    REPLY = "reply"


@dataclass
class Event:
    kind: Kind
    # In seconds since 1970, or 0 if the host did not say.
    time: float = 0
    # Of a call, or of the call that a result answers.
    id: str = ""
    tool: str = ""
    arguments: object = None
    # Where the call started. Empty for the chat's own folder.
    folder: str = ""
    # Empty for the main agent.
    agent: str = ""
    failed: bool = False
    # What a file held before the call wrote all of it anew, if the host kept that.
    overwritten: str = ""


def seconds_of(record: Record) -> float:
    time = read_time(record.get("timestamp"))
    return time.timestamp() if time else 0


# What the hosts' transcripts share: lines of JSON, and host text mixed into what was said.

Record = dict[str, Any]

_SKIPPING_BYTES = 1024 * 1024
# The command, one of its MCP tools, or a file of a store.
_NAMES_ENGRAM = re.compile(r"(?<![\w-])engram(?:\.exe)?[\"', ]+[a-z-]|engram_|\.engram\b|^\W*(?:\w+[_.])?memory_[a-z]")


@dataclass(frozen=True)
class ChatHeader:
    """What a transcript's first records say about it."""

    host: str
    session: str
    cwd: str = ""
    project_hash: str = ""
    # An agent, not a person, gave the prompts.
    delegated: bool = False
    # The session that started it, if the host says.
    parent: str = ""

    @property
    def name(self) -> str:
        return f"{self.host.split()[0]} chat {re.sub('[^A-Za-z0-9]', '', self.session)[:8]}".strip()


class ChatLog:
    """The records of an open transcript, one in memory at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        # The number of the line that was read last.
        self.line = 0
        self.unreadable = 0
        self.has_other_encoding = False

    def records(
        self, stop: float = float("inf"), skip: Callable[[bytes], bool] | None = None
    ) -> Iterator[tuple[int, Record]]:
        """Yields each record with its offset, up to the first that starts past `stop`. `skip` saves parsing a line."""
        self.file.seek(0)
        self.line = self.unreadable = offset = 0
        while offset <= stop and (line := self.file.readline(limits.NOTE_BYTES)):
            self.line += 1
            start, offset = offset, offset + len(line)
            if len(line) == limits.NOTE_BYTES and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = self.file.readline(_SKIPPING_BYTES)
                    offset += len(line)
                self.unreadable += 1
            elif skip and skip(line):
                continue
            elif (record := parse_record(line)) is not None:
                yield start, record
            elif line.strip():
                self.unreadable += 1
                # A line that is still being written may end in the middle of a character.
                self.has_other_encoding |= line.endswith(b"\n") and line.decode(errors="ignore").encode() != line

    def record_at(self, offset: int) -> Record:
        self.file.seek(offset)
        return parse_record(self.file.readline(limits.NOTE_BYTES)) or {}


@contextmanager
def open_transcript(path: Path) -> Iterator[BinaryIO]:
    """Opens a transcript, which Codex compresses once it is old. Any failure to read it is an OSError."""
    if path.suffix != ".zst":
        # Lines of many kilobytes are usual.
        with path.open("rb", buffering=128 * 1024) as file:
            yield file
        return
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with zstd.open(path) as unpacked:
            yield cast(BinaryIO, unpacked)
    except (zstd.ZstdError, EOFError):
        raise OSError(0, "it is cut short, or is not compressed with Zstandard") from None


def parse_record(data: bytes) -> Record | None:
    try:
        record = json.loads(data.removeprefix(b"\xef\xbb\xbf").decode())
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def mapping(value: Any) -> Record:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def text_parts(content: Any, types: tuple[str | None, ...]) -> list[str]:
    """Takes the text from content, which is one string or a list of parts of several types."""
    return [
        part if isinstance(part, str) else string(part.get("text"))
        for part in (content if isinstance(content, list) else [content])
        if isinstance(part, str) or (isinstance(part, dict) and part.get("type") in types and not part.get("thought"))
    ]


def said(speaker: Speaker, parts: list[str], line: int, time: object) -> Iterator[Turn]:
    """Yields the turns that remain of a message once the host's own text is gone."""
    turns: list[Turn] = []
    for part in parts:
        # Hosts cut strings in the middle of an emoji, and half of one cannot be written as UTF-8.
        part = part.replace("\r\n", "\n").replace("\0", "").encode(errors="replace").decode()
        # A private block may span what was typed and what was pasted, so it goes before they are parted.
        part = without_private(part)
        if speaker == Speaker.PERSON:
            turns += prompt_turns(part)
        else:
            turns.append(Turn(speaker, without_host_text(part)))
    for turn in turns:
        if turn.text.strip():
            yield Turn(turn.speaker, turn.text.strip(), line, read_time(time))


def calls_engram(name: Any, arguments: Any) -> bool:
    """Tells whether a tool call went to Engram, whose answer would only repeat what was proposed to it."""
    return bool(_NAMES_ENGRAM.search(string(name)) or _NAMES_ENGRAM.search(str(arguments)))
