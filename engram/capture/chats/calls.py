"""What the agents did in a chat: its tool calls, prompts and ends of turns, in the order in which hooks saw them.

Nothing here is sanitised. Only a few events are in memory at a time, however long the chat is.
"""

from __future__ import annotations

import heapq
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from engram.capture.chats import gemini
from engram.capture.chats.transcripts import DOCUMENT, HOSTS, open_chat, read_document
from engram.capture.chats.turns import ChatHeader, ChatLog, Event, Kind, open_transcript
from engram.guards.actions import ToolAction
from engram.guards.tools import add_tool_call

# A call's result comes within this many events of it, and a copy of the call within this many calls.
_RESULT_WITHIN, _COPY_WITHIN = 64, 5000


def read_events(path: Path) -> Iterator[Event]:
    """Yields each call, prompt and end of a turn, with the calls of the chat's subagents among them."""
    with open_chat(path) as (chat, log):
        if chat.host == DOCUMENT:
            own = gemini.document_events(read_document(path, log))
        else:
            own = HOSTS[chat.host].events(log)
        subagents = [_subagent_events(file, chat) for file in subagent_files(path, chat)]
        merged = heapq.merge(_with_results(own), *subagents, key=lambda event: event.time)
        yield from _with_turn_ends(_without_copies(merged))


def subagent_files(path: Path, chat: ChatHeader) -> list[Path]:
    return [] if chat.host == DOCUMENT else sorted(HOSTS[chat.host].subagent_files(path, chat))


def action_of(call: Event) -> ToolAction:
    """Reads a call as the before-tool hook does."""
    action = ToolAction()
    add_tool_call(action, call.tool, call.arguments)
    return action


def _subagent_events(path: Path, chat: ChatHeader) -> Iterator[Event]:
    """Yields a subagent's calls. A chat may have hundreds, so a file is open only from its first event to its last."""
    with suppress(OSError):
        with open_transcript(path) as file:
            first = next(HOSTS[chat.host].events(ChatLog(file)), None)
        if not first:
            return
        # It only holds the subagent's place in the merge.
        yield Event(Kind.RESULT, first.time)
        with open_transcript(path) as file:
            for event in _with_results(HOSTS[chat.host].events(ChatLog(file))):
                if event.kind == Kind.CALL:
                    event.agent = event.agent or path.stem
                    yield event


def _with_results(events: Iterable[Event]) -> Iterator[Event]:
    """Holds each call back for a while, and notes on it how it ended."""
    waiting: deque[Event] = deque()
    for event in events:
        if event.kind != Kind.RESULT:
            waiting.append(event)
        elif event.failed or event.overwritten:
            call = next((call for call in reversed(waiting) if call.id == event.id), None)
            if call:
                call.failed, call.overwritten = event.failed, event.overwritten
        if len(waiting) > _RESULT_WITHIN:
            yield waiting.popleft()
    yield from waiting


def _without_copies(events: Iterable[Event]) -> Iterator[Event]:
    """Gives each call once. A host may write it again, or both in the chat and in its subagent's file."""
    seen: OrderedDict[str, None] = OrderedDict()
    for event in events:
        if event.id in seen:
            continue
        if event.id:
            seen[event.id] = None
        if len(seen) > _COPY_WITHIN:
            seen.popitem(last=False)
        yield event


def _with_turn_ends(events: Iterable[Event]) -> Iterator[Event]:
    """A turn ends with a reply that no call follows. One that is interrupted during a call has no end."""
    reply = None
    for event in events:
        if event.kind == Kind.REPLY:
            reply = event
        elif event.kind == Kind.CALL:
            reply = reply if event.agent else None
            yield event
        elif event.kind != Kind.RESULT:
            if reply:
                yield Event(Kind.TURN_END, reply.time)
            reply = None
            if event.kind == Kind.PROMPT:
                yield event
    if reply:
        yield Event(Kind.TURN_END, reply.time)
