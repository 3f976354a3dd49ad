"""Gemini CLI's transcripts: a log of changes to the history, or in older versions one document."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from engram.capture.chats.turns import (
    ChatHeader,
    ChatLog,
    Event,
    Kind,
    Record,
    Turn,
    calls_engram,
    items,
    mapping,
    said,
    seconds_of,
    string,
    text_parts,
)
from engram.formats.candidate import Speaker
from engram.home import gemini_home

_ROLES = {"user": Speaker.PERSON, "gemini": Speaker.ASSISTANT}
# What follows is the text of the files that the prompt named with `@`.
_ATTACHED_FILES = "--- Content from referenced files ---"


def files(project: Path) -> Iterator[Path]:
    """Lists every chat, since folder names differ between versions. The hash inside each tells whose it is."""
    for path in Path(gemini_home()).glob("tmp/*/chats/session-*.json*"):
        # Resuming an old chat copies it into a log beside it.
        if path.suffix == ".jsonl" or (path.suffix == ".json" and not path.with_suffix(".jsonl").exists()):
            yield path


def identify(record: Record) -> ChatHeader | None:
    if "sessionId" not in record or not ("projectHash" in record or "messages" in record):
        return None
    return ChatHeader(
        "gemini",
        string(record["sessionId"]),
        project_hash=string(record.get("projectHash")),
        delegated=record.get("kind") == "subagent",
    )


def turns(log: ChatLog) -> Iterator[Turn]:
    """Yields the turns that survive. A later record can undo any earlier one, so a first pass notes their places."""
    places: dict[str, tuple[int, int]] = {}
    for offset, record in log.records():
        if "$rewindTo" in record:
            # As in Gemini itself, the named message goes too, and an unknown one clears the history.
            while places and places.popitem()[0] != record["$rewindTo"]:
                pass
        if isinstance(mapping(record.get("$set")).get("messages"), list):
            places.clear()
        for removed in items(mapping(record.get("$patch")).get("removeIds")):
            places.pop(string(removed), None)
        places.update(dict.fromkeys(_entries(record), (offset, log.line)))

    entries_at = lru_cache(maxsize=2)(lambda offset: _entries(log.record_at(offset)))
    for entry_id, (offset, line) in places.items():
        yield from _said(entries_at(offset).get(entry_id, {}), line)


def document_turns(document: Record) -> Iterator[Turn]:
    for entry in _entries(document).values():
        yield from _said(entry, 1)


def _entries(record: Record) -> dict[str, Record]:
    if isinstance(record.get("id"), str):
        return {record["id"]: record}
    listed = map(mapping, items(mapping(record.get("$set", record)).get("messages")))
    return {string(entry.get("id")) or f"#{index}": entry for index, entry in enumerate(listed)}


def _said(entry: Record, line: int) -> Iterator[Turn]:
    speaker, time = _ROLES.get(string(entry.get("type"))), entry.get("timestamp")
    if speaker is None:
        return
    parts = []
    for part in text_parts(entry.get("displayContent") or entry.get("content"), (None, "text")):
        spoken, attached, _ = part.partition(_ATTACHED_FILES)
        parts.append(spoken)
        if attached:
            break
    yield from said(speaker, parts, line, time)
    for call in map(mapping, items(entry.get("toolCalls"))):
        if not calls_engram(call.get("name"), call.get("args")):
            for result in map(mapping, items(call.get("result"))):
                response = mapping(mapping(result.get("functionResponse")).get("response"))
                yield from said(Speaker.TOOL, [string(response.get("output"))], line, call.get("timestamp", time))


# What the agents did.


def subagent_files(path: Path, chat: ChatHeader) -> Iterator[Path]:
    return (path.parent / chat.session).glob("*.jsonl") if chat.session.replace("-", "").isalnum() else iter(())


def events(log: ChatLog) -> Iterator[Event]:
    """Yields what happened, even if it was rewound later. A message is written again each time that it grows."""
    for _, record in log.records():
        if "$set" not in record:
            yield from document_events(record)


def document_events(document: Record) -> Iterator[Event]:
    for entry in _entries(document).values():
        time, calls = seconds_of(entry), items(entry.get("toolCalls"))
        for call in map(mapping, calls):
            name, failed = string(call.get("name")), call.get("status") in ("error", "cancelled")
            event = Event(Kind.CALL, seconds_of(call) or time, string(call.get("id")), name, call.get("args"))
            event.failed, event.overwritten = failed, string(mapping(call.get("resultDisplay")).get("originalContent"))
            yield event
        if entry.get("type") == "gemini" and not calls:
            yield Event(Kind.REPLY, time)
        elif entry.get("type") == "user" and any(_said(entry, 0)):
            yield Event(Kind.PROMPT, time)
