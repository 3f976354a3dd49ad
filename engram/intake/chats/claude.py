"""Claude Code's transcripts."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from engram.intake.chats.log import Chat, ChatLog, Message, Record, mapping, said, string, text_parts
from engram.intake.host_folders import claude_home, claude_project_name

_NOT_SPEECH = ("isSidechain", "isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")
_PEOPLE = (None, "human", "user", "cli")
# A longer folder name is cut here and given a hash.
_LONGEST_NAME = 200


def files(project: Path) -> Iterator[Path]:
    return Path(claude_home()).glob(f"projects/{claude_project_name(project)[:_LONGEST_NAME]}*/*.jsonl")


def identify(record: Record) -> Chat | None:
    is_turn = record.get("type") in ("user", "assistant") and "content" in mapping(record.get("message"))
    if is_turn or {"type", "sessionId", "cwd"} <= record.keys():
        return Chat("claude", string(record.get("sessionId")), string(record.get("cwd")))
    return None


def messages(log: ChatLog) -> Iterator[Message]:
    for _, record in log.records():
        if not _is_speech(record):
            continue
        message, attachment = mapping(record.get("message")), mapping(record.get("attachment"))
        if record.get("type") in ("user", "assistant") and message.get("model") != "<synthetic>":
            yield from said(record["type"], text_parts(message.get("content"), ("text",)))
        elif (
            attachment.get("type") == "queued_command"
            and attachment.get("commandMode", "prompt") == "prompt"
            and _is_speech(attachment)
        ):
            yield from said("user", text_parts(attachment.get("prompt"), ("text",)))


def _is_speech(record: Record) -> bool:
    """Other agents and background tasks also send "user" messages, and name themselves in `origin`."""
    return not any(map(record.get, _NOT_SPEECH)) and mapping(record.get("origin")).get("kind") in _PEOPLE
