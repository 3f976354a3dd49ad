"""What the hosts' transcripts share: lines of JSON, and host text mixed into what was said."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

from engram import limits

Record = dict[str, Any]

_SKIPPING_BYTES = 1024 * 1024
_HOST_TAG = re.compile(
    r"<(system-reminder|task-notification|local-command-[a-z]+|bash-(?:input|stdout|stderr)|ide_[a-z_]+"
    r"|user-prompt-submit-hook|environment_context|user_instructions|INSTRUCTIONS|skill|turn_aborted"
    r"|subagent_notification|user_shell_command|session_context|hook_context|state_snapshot|engram-memory"
    r"|oai-mem-citation|thinking)(?: [^<>\n]{0,500})?>"
)
_HOST_OPENINGS = (
    "<command-name>",
    "<command-message>",
    "[Request interrupted",
    "# AGENTS.md",
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
    "This is the Gemini CLI. We are setting up the context",
)
# Hosts keep adding wrappers, with names like these. People write <task> or <rules>.
_NEW_HOST_TAG = re.compile(r"<([a-z]+[-_][a-z_-]+)[ >]")


class Message(NamedTuple):
    role: str  # "user" or "assistant"
    text: str


@dataclass(frozen=True)
class Chat:
    """What a transcript's first records say about it."""

    host: str
    session: str
    cwd: str = ""
    project_hash: str = ""
    # An agent, not a person, gave the prompts.
    delegated: bool = False

    @property
    def name(self) -> str:
        return f"{self.host.split()[0]} chat {re.sub('[^A-Za-z0-9]', '', self.session)[:8]}".strip()


class ChatLog:
    """The records of an open transcript, one in memory at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.unreadable = 0
        self.has_other_encoding = False

    def records(self, stop: float = float("inf")) -> Iterator[tuple[int, Record]]:
        """Each with its offset, up to the first that starts past `stop`."""
        self.file.seek(0)
        self.unreadable = offset = 0
        while offset <= stop and (line := self.file.readline(limits.NOTE_BYTES)):
            start, offset = offset, offset + len(line)
            if len(line) == limits.NOTE_BYTES and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = self.file.readline(_SKIPPING_BYTES)
                    offset += len(line)
                self.unreadable += 1
            elif (record := parse_record(line)) is not None:
                yield start, record
            elif line.strip():
                self.unreadable += 1
                # A line that is still being written may end in the middle of a character.
                self.has_other_encoding |= line.endswith(b"\n") and line.decode(errors="ignore").encode() != line

    def record_at(self, offset: int) -> Record:
        self.file.seek(offset)
        return parse_record(self.file.readline(limits.NOTE_BYTES)) or {}


def parse_record(data: bytes) -> Record | None:
    try:
        record = json.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def mapping(value: Any) -> Record:
    return value if isinstance(value, dict) else {}


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def text_parts(content: Any, types: tuple[str | None, ...]) -> list[str]:
    """Content is one string or a list of parts, of which only some types are speech."""
    return [
        part if isinstance(part, str) else string(part.get("text"))
        for part in (content if isinstance(content, list) else [content])
        if isinstance(part, str) or (isinstance(part, dict) and part.get("type") in types and not part.get("thought"))
    ]


def said(role: str, parts: list[str]) -> Iterator[Message]:
    """The message that remains once the host's own text is gone, if any does."""
    spoken = (_without_host_text(part.replace("\r\n", "\n").replace("\0", "")) for part in parts)
    if text := "\n\n".join(filter(None, spoken)):
        # Hosts cut strings in the middle of an emoji, and half of one cannot be written as UTF-8.
        yield Message(role, text.encode(errors="replace").decode())


def _without_host_text(text: str) -> str:
    kept = []
    position = 0
    never_closed = set()
    for tag in _HOST_TAG.finditer(text):
        if tag.start() < position:
            continue
        closing = f"</{tag[1]}>"
        end = -1 if closing in never_closed else text.find(closing, tag.end())
        if end < 0:
            never_closed.add(closing)
            # Within a line, it is someone talking about the tag.
            if tag.start() > position and text[tag.start() - 1] != "\n":
                continue
        kept.append(text[position : tag.start()])
        position = len(text) if end < 0 else end + len(closing)
    text = "".join([*kept, text[position:]]).strip()
    wrapper = _NEW_HOST_TAG.match(text)
    if text.startswith(_HOST_OPENINGS) or (wrapper and text.endswith(f"</{wrapper[1]}>")):
        return ""
    return text
