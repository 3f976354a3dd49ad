"""Codex CLI's transcripts."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from engram.capture.chats.turns import (
    ChatHeader,
    ChatLog,
    Record,
    Turn,
    calls_engram,
    mapping,
    said,
    string,
    text_parts,
)
from engram.formats.candidate import Speaker
from engram.home import codex_home

_ROLES = {"user": Speaker.PERSON, "assistant": Speaker.ASSISTANT}
_EVENTS = {"user_message": Speaker.PERSON, "agent_message": Speaker.ASSISTANT}
_TEXT_TYPES = ("input_text", "output_text")
# The editor extension puts open files and the selection above this line.
_REQUEST_HEADING = "## My request for Codex:"


def files(project: Path) -> Iterator[Path]:
    """Lists every chat, since they are filed by date and not by project."""
    for folder in ("sessions", "archived_sessions"):
        yield from Path(codex_home(), folder).rglob("rollout-*.jsonl")


def identify(record: Record) -> ChatHeader | None:
    payload = mapping(record.get("payload"))
    if not payload or record.get("type") not in (
        "session_meta",
        "turn_context",
        "response_item",
        "event_msg",
    ):
        return None
    delegated = "subagent" in mapping(payload.get("source"))
    return ChatHeader("codex", string(payload.get("id")), string(payload.get("cwd")), delegated=delegated)


def turns(log: ChatLog) -> Iterator[Turn]:
    """Yields each turn once, though most are written twice, as an item and as an event, in either order."""
    awaiting_twin: dict[Speaker, tuple[str, list[str]]] = {}
    own_calls = set()
    for _, record in log.records():
        payload, time = mapping(record.get("payload")), record.get("timestamp")
        kind, call = string(payload.get("type")), string(payload.get("call_id"))
        if kind.endswith("_call"):
            if calls_engram(payload.get("name"), [payload.get(key) for key in ("arguments", "input", "action")]):
                own_calls.add(call)
        elif kind.endswith("_call_output") and call not in own_calls:
            yield from said(Speaker.TOOL, text_parts(payload.get("output"), _TEXT_TYPES), log.line, time)
        speaker, content = _message(record)
        if speaker is None:
            continue
        parts = [part.rpartition(_REQUEST_HEADING)[2] for part in text_parts(content, _TEXT_TYPES)]
        spoken = list(said(speaker, parts, log.line, time))
        texts = [turn.text for turn in spoken]
        if texts:
            twin_type, twin_texts = awaiting_twin.pop(speaker, ("", []))
            if texts != twin_texts or twin_type == record["type"]:
                awaiting_twin[speaker] = record["type"], texts
                yield from spoken


def _message(record: Record) -> tuple[Speaker | None, object]:
    payload = mapping(record.get("payload"))
    kind = string(payload.get("type"))
    if record.get("type") == "response_item" and kind == "message":
        return _ROLES.get(string(payload.get("role"))), payload.get("content")
    if record.get("type") == "event_msg" and payload.get("kind") in (None, "plain"):
        return _EVENTS.get(kind), payload.get("message")
    return None, None
