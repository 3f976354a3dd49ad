"""Codex CLI's transcripts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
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
    mapping,
    open_transcript,
    said,
    seconds_of,
    string,
    text_parts,
)
from engram.capture.prompts import without_host_text
from engram.formats.candidate import Speaker
from engram.home import codex_home

_ROLES = {"user": Speaker.PERSON, "assistant": Speaker.ASSISTANT}
_EVENTS = {"user_message": Speaker.PERSON, "agent_message": Speaker.ASSISTANT}
_TEXT_TYPES = ("input_text", "output_text")
# The editor extension puts open files and the selection above this line.
_REQUEST_HEADING = "## My request for Codex:"
_FAILURES = ("apply_patch verification failed", "patch rejected")


def files(project: Path) -> Iterator[Path]:
    """Lists every chat, since they are filed by date and not by project."""
    for folder in ("sessions", "archived_sessions"):
        yield from _one_of_each(Path(codex_home(), folder).rglob("rollout-*"))


def _one_of_each(paths: Iterable[Path]) -> Iterator[Path]:
    """Keeps the transcripts. A chat that is being compressed, or was resumed, may be there in both forms."""
    for path in paths:
        if path.suffix == ".jsonl" or (path.name.endswith(".jsonl.zst") and not path.with_suffix("").exists()):
            yield path


def identify(record: Record) -> ChatHeader | None:
    payload = mapping(record.get("payload"))
    if not payload or record.get("type") not in (
        "session_meta",
        "turn_context",
        "response_item",
        "event_msg",
    ):
        return None
    source = mapping(payload.get("source"))
    spawn = mapping(mapping(source.get("subagent")).get("thread_spawn"))
    parent = string(spawn.get("parent_thread_id") or payload.get("parent_thread_id"))
    session, cwd = string(payload.get("id")), string(payload.get("cwd"))
    return ChatHeader("codex", session, cwd, delegated="subagent" in source, parent=parent)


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


# What the agents did.


def subagent_files(path: Path, chat: ChatHeader) -> Iterator[Path]:
    """Finds the chats that this one started, and theirs. A file's name begins with the time at which it was made."""
    family = {chat.session}
    last_day = f"{date.fromtimestamp(path.stat().st_mtime) + timedelta(days=1):%Y/%m/%d}"
    days = [day for day in Path(codex_home(), "sessions").glob("*/*/*") if day > path.parent]
    days = [path.parent, *(day for day in days if "/".join(day.parts[-3:]) <= last_day)]
    for other in sorted(
        (other for day in days for other in _one_of_each(day.glob("rollout-*"))), key=lambda file: file.name
    ):
        header = _header(other) if other != path else None
        if header and header.delegated and header.parent and header.parent in family:
            family.add(header.session)
            yield other


def events(log: ChatLog) -> Iterator[Event]:
    folder = ""
    for _, record in log.records():
        payload, time = mapping(record.get("payload")), seconds_of(record)
        kind, call = string(payload.get("type")), string(payload.get("call_id"))
        speaker, content = _message(record)
        if record.get("type") == "turn_context":
            folder = string(payload.get("cwd"))
        elif kind in ("function_call", "custom_tool_call", "local_shell_call"):
            arguments = payload.get("arguments") or payload.get("input") or payload.get("action")
            yield Event(Kind.CALL, time, call, string(payload.get("name")) or "local_shell", arguments, folder)
        elif kind.endswith("_call_output"):
            output = "".join(text_parts(payload.get("output"), _TEXT_TYPES))
            yield Event(Kind.RESULT, time, call, failed=output.startswith(_FAILURES))
        elif kind == "patch_apply_end":
            yield Event(Kind.RESULT, time, call, failed=payload.get("success") is False)
        elif kind == "task_complete":
            yield Event(Kind.TURN_END, time)
        elif speaker == Speaker.ASSISTANT:
            yield Event(Kind.REPLY, time)
        elif speaker and any(without_host_text(text).strip() for text in text_parts(content, _TEXT_TYPES)):
            yield Event(Kind.PROMPT, time)


@lru_cache(maxsize=4096)
def _header(path: Path) -> ChatHeader | None:
    with suppress(OSError), open_transcript(path) as file:
        for _, record in ChatLog(file).records(stop=0):
            return identify(record)
    return None
