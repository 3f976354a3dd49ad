"""Claude Code's transcripts."""

from __future__ import annotations

import re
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
    items,
    mapping,
    said,
    seconds_of,
    string,
    text_parts,
)
from engram.capture.prompts import without_host_text
from engram.formats.candidate import Speaker
from engram.home import claude_home, claude_project_name

_NOT_SPEECH = ("isSidechain", "isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")
_PEOPLE = (None, "human", "user", "cli")
# A longer folder name is cut here and given a hash.
_LONGEST_NAME = 200
_SPEAKERS = {"user": Speaker.PERSON, "assistant": Speaker.ASSISTANT}
# What a person types when refusing a tool call comes back as that call's result.
_REFUSAL = re.compile(
    r"(?s)The user doesn't want to proceed with this tool use\..{0,300}?"
    r"(?:the user said|reason for the rejection):\s*(?!The user )(\S.*?)(?:\n\nNote: The user's next message|\Z)"
)


def files(project: Path) -> Iterator[Path]:
    return Path(claude_home()).glob(f"projects/{claude_project_name(project)[:_LONGEST_NAME]}*/*.jsonl")


def identify(record: Record) -> ChatHeader | None:
    is_turn = record.get("type") in ("user", "assistant") and "content" in mapping(record.get("message"))
    if is_turn or {"type", "sessionId", "cwd"} <= record.keys():
        return ChatHeader("claude", string(record.get("sessionId")), string(record.get("cwd")))
    return None


def turns(log: ChatLog) -> Iterator[Turn]:
    rewound = _rewound(log)
    own_calls: set[str] = set()
    queue = _PromptQueue()
    for _, record in log.records():
        yield from queue.read(record, log.line)
        if not _is_speech(record) or string(record.get("uuid")) in rewound:
            continue
        message, attachment = mapping(record.get("message")), mapping(record.get("attachment"))
        speaker, time = _SPEAKERS.get(string(record.get("type"))), record.get("timestamp")
        if speaker and message.get("model") != "<synthetic>":
            for part in map(mapping, items(message.get("content"))):
                if part.get("type") == "tool_use" and calls_engram(part.get("name"), part.get("input")):
                    own_calls.add(string(part.get("id")))
                elif part.get("type") == "tool_result":
                    yield from _result(part, string(part.get("tool_use_id")) in own_calls, log.line, time)
            yield from said(speaker, text_parts(message.get("content"), ("text",)), log.line, time)
        elif (
            attachment.get("type") == "queued_command"
            and attachment.get("commandMode", "prompt") == "prompt"
            and _is_speech(attachment)
        ):
            yield from said(Speaker.PERSON, text_parts(attachment.get("prompt"), ("text",)), log.line, time)
    yield from queue.flush()


class _PromptQueue:
    """The prompts that were typed while the agent worked. Some are recorded again when they are sent, and some not."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[Turn]] = {}

    def read(self, record: Record, line: int) -> Iterator[Turn]:
        """Takes the next record. Once the person has gone on to a new prompt, it yields those that had no other."""
        if record.get("type") == "queue-operation":
            parts = text_parts(record.get("content"), ("text",))
            text = "\n".join(parts).strip()
            if record.get("operation") == "enqueue" and not text.startswith("/"):
                self._waiting[text] = list(said(Speaker.PERSON, parts, line, record.get("timestamp")))
            elif record.get("operation") == "popAll":
                # The person took it back into the input box.
                self._waiting.pop(text, None)
        elif self._waiting and record.get("type") in ("user", "attachment"):
            content = mapping(record.get("message")).get("content") or mapping(record.get("attachment")).get("prompt")
            parts = text_parts(content, ("text",))
            sent = [text for text in self._waiting if f"\n{text}\n" in "\n".join(["", *map(str.strip, parts), ""])]
            for text in sent:
                del self._waiting[text]
            if not sent and _is_speech(record) and without_host_text("\n".join(parts)).strip():
                yield from self.flush()

    def flush(self) -> Iterator[Turn]:
        waiting, self._waiting = self._waiting, {}
        for queued in waiting.values():
            # An agent's scheduled prompt joins the same queue, and the record does not say whose it is.
            yield from (turn._replace(relayed=True) for turn in queued)


def _result(part: Record, is_engrams: bool, line: int, time: object) -> Iterator[Turn]:
    output = text_parts(part.get("content"), ("text",))
    refusal = _REFUSAL.match("\n".join(output)) if part.get("is_error") else None
    if refusal:
        for turn in said(Speaker.PERSON, [refusal[1]], line, time):
            yield turn._replace(relayed=True)
    elif not is_engrams:
        yield from said(Speaker.TOOL, output, line, time)


def _rewound(log: ChatLog) -> set[str]:
    """Finds the records that the person took back: each prompt on a branch that was left, and all that followed it.

    Parallel tool calls also branch, so a branch with no prompt on it still counts.
    """
    parents: dict[str, str] = {}
    prompts = set()
    last = ""
    for _, record in log.records():
        uuid = string(record.get("uuid"))
        if not uuid or "parentUuid" not in record or record.get("isSidechain"):
            continue
        parents[uuid] = string(record["parentUuid"] or record.get("logicalParentUuid"))
        if record.get("subtype") == "compact_boundary" and not parents[uuid]:
            parents[uuid] = "unknown"
        if record.get("type") in ("user", "assistant"):
            last = uuid
        if record.get("type") == "user" and text_parts(mapping(record.get("message")).get("content"), ("text",)):
            prompts.add(uuid)
    if not any(parents.values()):
        return set()
    live = {last}
    while last in parents and parents[last] not in live:
        last = parents[last]
        live.add(last)
    # Where a missing record breaks the chain, what came before the break is not known to be a branch.
    branches: set[str] = set()
    rewound = set()
    for uuid, parent in parents.items():
        if uuid not in live and (parent in live or parent in branches):
            branches.add(uuid)
            if uuid in prompts or parent in rewound:
                rewound.add(uuid)
    return rewound


def _is_speech(record: Record) -> bool:
    """Tells speech from the "user" messages of other agents and background tasks, which `origin` names."""
    return not any(map(record.get, _NOT_SPEECH)) and mapping(record.get("origin")).get("kind") in _PEOPLE


# What the agents did.

_FIRST_PART = re.compile(rb'"type":"(tool_use|tool_result|thinking|bash_progress|hook_progress|file-history-snapshot)"')


def subagent_files(path: Path, chat: ChatHeader) -> Iterator[Path]:
    return (path.with_suffix("") / "subagents").rglob("agent-*.jsonl")


def events(log: ChatLog) -> Iterator[Event]:
    for _, record in log.records(skip=_is_only_output):
        folder = string(record.get("cwd"))
        agent = string(record.get("agentId")) or "subagent" if record.get("isSidechain") else ""
        progress = mapping(record.get("data"))
        # Some versions copy a subagent's records into the chat, as they come.
        if progress.get("type") == "agent_progress":
            record, agent = mapping(progress.get("message")), string(progress.get("agentId")) or "subagent"
        message, time = mapping(record.get("message")), seconds_of(record)
        for part in map(mapping, items(message.get("content"))):
            if part.get("type") == "tool_use":
                name = string(part.get("name"))
                yield Event(Kind.CALL, time, string(part.get("id")), name, part.get("input"), folder, agent)
            elif part.get("type") == "tool_result":
                old = string(mapping(record.get("toolUseResult")).get("originalFile"))
                call, failed = string(part.get("tool_use_id")), bool(part.get("is_error"))
                yield Event(Kind.RESULT, time, call, failed=failed, overwritten=old)
        kind = None if agent else _part_in_a_turn(record)
        if kind:
            yield Event(kind, time)


def _part_in_a_turn(record: Record) -> Kind | None:
    message, attachment = mapping(record.get("message")), mapping(record.get("attachment"))
    texts = text_parts(message.get("content"), ("text",))
    if record.get("subtype") in ("stop_hook_summary", "turn_duration"):
        return Kind.TURN_END
    if record.get("type") == "assistant":
        calls = any(mapping(part).get("type") == "tool_use" for part in items(message.get("content")))
        return Kind.REPLY if texts and not calls and message.get("model") != "<synthetic>" else None
    if record.get("type") == "user" and _is_speech(record):
        is_typed = any("<command-name>" in text or without_host_text(text).strip() for text in texts)
        return Kind.PROMPT if is_typed else None
    is_queued = attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt"
    return Kind.PROMPT if is_queued and _is_speech(attachment) else None


def _is_only_output(line: bytes) -> bool:
    """Knows most of a transcript's bulk without parsing it. Within a string, a quotation mark would be escaped."""
    first_part = _FIRST_PART.search(line, 0, 1000)
    if not first_part or first_part[1] == b"tool_use":
        return False
    if first_part[1] == b"tool_result":
        return b'"is_error":true' not in line and b'"type":"update"' not in line
    return first_part[1] != b"thinking" or not (b'"type":"tool_use"' in line or b'"type":"text"' in line)
