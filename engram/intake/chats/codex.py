"""Codex CLI's transcripts."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from engram.intake.chats.log import Chat, ChatLog, Message, Record, mapping, said, string, text_parts
from engram.intake.host_folders import codex_home

_EVENT_ROLES = {"user_message": "user", "agent_message": "assistant"}
# The editor extension puts open files and the selection above this line.
_REQUEST_HEADING = "## My request for Codex:"


def files(project: Path) -> Iterator[Path]:
    """They are filed by date, so any of them may be the project's."""
    for folder in ("sessions", "archived_sessions"):
        yield from Path(codex_home(), folder).rglob("rollout-*.jsonl")


def identify(record: Record) -> Chat | None:
    payload = mapping(record.get("payload"))
    if not payload or record.get("type") not in (
        "session_meta",
        "turn_context",
        "response_item",
        "event_msg",
    ):
        return None
    delegated = "subagent" in mapping(payload.get("source"))
    return Chat("codex", string(payload.get("id")), string(payload.get("cwd")), delegated=delegated)


def messages(log: ChatLog) -> Iterator[Message]:
    """Most turns are written twice, as an item and as an event, in either order."""
    awaiting_twin: dict[str, tuple[str, str]] = {}
    for _, record in log.records():
        for message in _said(record):
            kind, text = awaiting_twin.pop(message.role, ("", ""))
            if text != message.text or kind == record["type"]:
                awaiting_twin[message.role] = record["type"], message.text
                yield message


def _said(record: Record) -> Iterator[Message]:
    payload = mapping(record.get("payload"))
    kind = string(payload.get("type"))
    if record.get("type") == "response_item" and kind == "message":
        role, content = payload.get("role"), payload.get("content")
    elif record.get("type") == "event_msg" and payload.get("kind") in (None, "plain"):
        role, content = _EVENT_ROLES.get(kind), payload.get("message")
    else:
        return
    if role in ("user", "assistant"):
        parts = text_parts(content, ("input_text", "output_text"))
        yield from said(role, [part.rpartition(_REQUEST_HEADING)[2] for part in parts])
