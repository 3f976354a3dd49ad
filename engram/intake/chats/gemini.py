"""Gemini CLI's transcripts: a log of changes to the history, or in older versions one document."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from engram.intake.chats.log import Chat, ChatLog, Message, Record, mapping, said, string, text_parts
from engram.intake.host_folders import gemini_home

_ROLES = {"user": "user", "gemini": "assistant"}
# What follows is the text of the files that the prompt named with `@`.
_ATTACHED_FILES = "--- Content from referenced files ---"


def files(project: Path) -> Iterator[Path]:
    """Folder names have changed between versions; the hash inside each file tells whose it is."""
    for path in Path(gemini_home()).glob("tmp/*/chats/session-*.json*"):
        # Resuming an old chat copies it into a log beside it.
        if path.suffix == ".jsonl" or (path.suffix == ".json" and not path.with_suffix(".jsonl").exists()):
            yield path


def identify(record: Record) -> Chat | None:
    if "sessionId" not in record or not ("projectHash" in record or "messages" in record):
        return None
    return Chat(
        "gemini",
        string(record["sessionId"]),
        project_hash=string(record.get("projectHash")),
        delegated=record.get("kind") == "subagent",
    )


def messages(log: ChatLog) -> Iterator[Message]:
    """A later record can undo any earlier one, so a first pass notes where the survivors are."""
    offsets: dict[str, int] = {}
    for offset, record in log.records():
        if "$rewindTo" in record:
            # As in Gemini itself, the named message goes too, and an unknown one clears the history.
            while offsets and offsets.popitem()[0] != record["$rewindTo"]:
                pass
        if isinstance(mapping(record.get("$set")).get("messages"), list):
            offsets.clear()
        for removed in _items(mapping(record.get("$patch")).get("removeIds")):
            offsets.pop(string(removed), None)
        offsets.update(dict.fromkeys(_entries(record), offset))

    entries_at = lru_cache(maxsize=2)(lambda offset: _entries(log.record_at(offset)))
    for entry_id, offset in offsets.items():
        yield from _said(entries_at(offset).get(entry_id, {}))


def document_messages(document: Record) -> Iterator[Message]:
    for entry in _entries(document).values():
        yield from _said(entry)


def _entries(record: Record) -> dict[str, Record]:
    if isinstance(record.get("id"), str):
        return {record["id"]: record}
    listed = map(mapping, _items(mapping(record.get("$set", record)).get("messages")))
    return {string(entry.get("id")) or f"#{index}": entry for index, entry in enumerate(listed)}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _said(entry: Record) -> Iterator[Message]:
    if role := _ROLES.get(string(entry.get("type"))):
        parts = []
        for part in text_parts(entry.get("displayContent") or entry.get("content"), (None, "text")):
            spoken, attached, _ = part.partition(_ATTACHED_FILES)
            parts.append(spoken)
            if attached:
                break
        yield from said(role, parts)
