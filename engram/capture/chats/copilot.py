"""Copilot CLI's transcripts: a log of events, of which few are speech."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from engram.capture.chats.turns import (
    ChatHeader,
    ChatLog,
    Event,
    Kind,
    Record,
    Turn,
    calls_engram,
    mapping,
    said,
    seconds_of,
    string,
)
from engram.formats.candidate import Speaker
from engram.home import copilot_home


def files(project: Path) -> Iterator[Path]:
    """Lists every chat, since they are filed by id and not by project."""
    yield from Path(copilot_home(), "session-state").glob("*/events.jsonl")


def identify(record: Record) -> ChatHeader | None:
    if record.get("type") != "session.start":
        return None
    data = mapping(record.get("data"))
    return ChatHeader("copilot", string(data.get("sessionId")), string(mapping(data.get("context")).get("cwd")))


def turns(log: ChatLog) -> Iterator[Turn]:
    """Yields what the person typed, what the agent answered and what its tools gave."""
    own_calls = set()
    for _, record in log.records():
        kind, data, time = record.get("type"), mapping(record.get("data")), record.get("timestamp")
        call = string(data.get("toolCallId"))
        if kind == "tool.execution_start" and calls_engram(data.get("toolName"), [data.get("arguments")]):
            own_calls.add(call)
        elif kind == "tool.execution_complete" and call not in own_calls:
            yield from said(Speaker.TOOL, [string(mapping(data.get("result")).get("content"))], log.line, time)
        elif kind == "assistant.message":
            yield from said(Speaker.ASSISTANT, [string(data.get("content"))], log.line, time)
        # A subagent's task, and a message that the host made up, come as the user's too.
        elif kind == "user.message" and not record.get("agentId") and data.get("source") in (None, "user"):
            yield from said(Speaker.PERSON, [string(data.get("content"))], log.line, time)


# What the agents did.


def subagent_files(path: Path, chat: ChatHeader) -> Iterator[Path]:
    """Finds none, since a subagent's events are in the chat's own log."""
    return iter(())


def events(log: ChatLog) -> Iterator[Event]:
    for _, record in log.records():
        kind, data, time = record.get("type"), mapping(record.get("data")), seconds_of(record)
        call, agent = string(data.get("toolCallId")), string(record.get("agentId") or data.get("parentToolCallId"))
        if kind == "tool.execution_start":
            yield Event(Kind.CALL, time, call, string(data.get("toolName")), data.get("arguments"), agent=agent)
        elif kind == "tool.execution_complete":
            yield Event(Kind.RESULT, time, call, failed=data.get("success") is False)
        elif kind == "assistant.message" and not agent:
            yield Event(Kind.REPLY, time)
        elif kind == "user.message" and not agent and data.get("source") in (None, "user"):
            yield Event(Kind.PROMPT, time)
