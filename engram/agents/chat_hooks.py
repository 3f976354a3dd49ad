"""The hooks of a chat itself: memory goes in at a start and with each prompt, and candidates come out at the end.

A prompt costs what a search costs, so whatever else it might need is imported late.
"""

import os
import re
from typing import TYPE_CHECKING

from engram import limits
from engram.agents import chat_state, turns
from engram.agents.briefing import Briefing
from engram.agents.chat_state import LockedRecord, Record, record_key, stops_key
from engram.agents.hook_formats import NOTICE_WIDTH, Call, HookEvent, Payload, can_add_context, can_show, render
from engram.agents.projects import open_memory
from engram.api import Engram
from engram.capture.prompts import typed_by_person, without_host_text
from engram.errors import EngramError
from engram.home import copilot_home, data_path
from engram.recall.view import Stores
from engram.text import count, one_line
from engram.trust import access

if TYPE_CHECKING:
    from engram.admin.results import Harvest


MOST_QUEUED = 5
_PATIENCE_SECONDS = 2.0
_MAY_ASK_TO_REMEMBER = ("remember", "memor", "forget", "note", "记住")
_LESSON = (
    "Engram: when you are corrected, solve a failure that will come back, or something is decided, "
    "propose it with memory_propose (apply: true), quoting the words. Usually there is nothing to propose."
)


def answer(call: Call, payload: Payload) -> str:
    memory = open_memory(payload.folder, call.store, update_branch=False)
    if not memory.has_store():
        return render(payload, notice=_absence(payload))
    key = record_key(memory.project, call.identity, payload)
    with LockedRecord(key, _PATIENCE_SECONDS) as locked:
        chat = _Chat(memory, call, payload, locked.record)
        if payload.event == HookEvent.SESSION_END:
            return chat.end()
        if chat.has_forgotten():
            locked.record.forget_context()
        if payload.event == HookEvent.COMPACT:
            chat_state.note_compaction(payload)
        if payload.event == HookEvent.PROMPT:
            return chat.prompt()
        return chat.start() if can_add_context(payload) else render(payload)


def _absence(payload: Payload) -> str:
    """Says which command brings a store that the repository has elsewhere. Hooks fetch and check out nothing."""
    if payload.event != HookEvent.SESSION_START:
        return ""
    from engram.git.branch import explain_absence

    absence = explain_absence(payload.folder)
    return f"Engram: {absence}" if absence else ""


class _Chat:
    def __init__(self, memory: Engram, call: Call, payload: Payload, record: Record) -> None:
        self._memory, self._call, self._payload, self._record = memory, call, payload, record
        self._briefing = Briefing(memory, call, payload, record)

    def start(self) -> str:
        if self._payload.source == "clear":
            with LockedRecord(stops_key(self._call, self._payload), _PATIENCE_SECONDS) as locked:
                locked.record.stops = {}
        if self._payload.event == HookEvent.SESSION_START and not self._record.opened and self._may_propose():
            self._briefing.advice = _LESSON
        if self._payload.event == HookEvent.SESSION_START:
            self._briefing.notice = self._end_of_scratch()
        return self._brief(self._payload.prompt)

    def prompt(self) -> str:
        record, prompt = self._record, without_echo(self._payload.prompt)
        # A subagent's prompt was written by another agent.
        typed = "" if self._payload.agent else typed_by_person(prompt)
        if typed and self._autosaves() and not turns.is_from_person(self._payload, prompt):
            record.has_agent_prompts, typed = True, ""
        if not self._payload.agent and without_host_text(prompt).strip():
            self._tell_guards()
        done = turns.begin_turn(self._stores(), self._payload, without_host_text(prompt).strip())
        self._briefing.advice = done
        self._briefing.notice = done or self._autosave(typed)
        if not can_add_context(self._payload):
            return render(self._payload)
        return self._brief(prompt)

    def end(self) -> str:
        chat_state.forget_old()
        transcript = self._payload.transcript or _copilot_transcript(self._payload)
        room = MOST_QUEUED - self._record.queued
        if room <= 0 or self._payload.agent or not os.path.isfile(transcript):
            return render(self._payload)
        from engram.approval.flow import answering_hook

        may_sign = not self._record.has_agent_prompts and not turns.is_headless(self._payload)
        with answering_hook():
            harvest = self._memory.harvest_chat(transcript, self._call.identity, room, self._record.handled, may_sign)
        return render(self._payload, notice=self._note(harvest))

    def has_forgotten(self) -> bool:
        """Tells whether the model has lost its earlier context."""
        payload = self._payload
        if payload.host == "gemini" and (chat_state.shows_compaction(payload.transcript) or payload.source == "resume"):
            return True
        return payload.event == HookEvent.COMPACT or payload.source in ("clear", "compact")

    def _tell_guards(self) -> None:
        """Tells the chat's guards that the person has spoken."""
        for project in Record(stops_key(self._call, self._payload)).stops:
            from engram.agents.stops import feed

            feed(self._call, self._payload, project, (), lambda chat: chat.person_speaks())

    def _end_of_scratch(self) -> str:
        """Says what an agent signed in a former scratch store. That is said once, so a person must be there."""
        from engram.approval import scratch

        workspace = self._stores().workspace
        # Looking for a person lists the processes above this one, which is slow, so it comes last.
        if not workspace or not scratch.has_record(workspace):
            return ""
        if not can_show(self._payload) or turns.is_headless(self._payload):
            return ""
        told = scratch.take_scratch_notice(workspace)
        return f"Engram: {told}" if told else ""

    def _stores(self) -> Stores:
        return Stores(self._memory.project, self._call.store, update_branch=False)

    def _brief(self, prompt: str) -> str:
        return self._briefing.give(prompt, paths_named_in(prompt, self._payload.folder))

    def _may_propose(self) -> bool:
        # What is learnt in a project with no store would go to personal memory, and so to every other project.
        if self._call.user and not self._stores().workspace:
            return False
        # `rights` would say the same, but its result is slow to import.
        policy = self._memory._stores.read(lambda view: view.policy)
        return any(access.may_propose(policy, self._call.identity, source) for source in policy.sources)

    def _autosaves(self) -> bool:
        # Most machines have no key for it, which is quicker to see than a policy is to read.
        return os.path.exists(data_path("keys", "autosave")) and self._memory.may_autosave()

    def _autosave(self, typed: str) -> str:
        """Runs autosave, and returns the notice for the person."""
        if not _may_ask_to_remember(typed) or not self._autosaves():
            return ""
        from engram.approval.flow import answering_hook

        room = MOST_QUEUED - self._record.queued
        try:
            with answering_hook():
                harvest = self._memory.harvest_message(typed, self._call.identity, room, self._record.handled)
        except EngramError as error:
            return f"Engram could not autosave. {one_line(str(error), NOTICE_WIDTH)}"
        queued = f"Engram queued {count(len(harvest.queued), 'candidate')}: run `engram review`."
        return f"{self._note(harvest)} {queued if harvest.queued else ''}".strip()

    def _note(self, harvest: "Harvest") -> str:
        """Adds an autosave run to the chat's totals, since a chat may end many times, and says what was saved."""
        self._record.queued += len(harvest.queued)
        self._record.handled += harvest.handled
        saved = one_line(", ".join(harvest.autosaved), NOTICE_WIDTH)
        return f"Engram autosaved {saved}. To take it back: engram undo" if saved else ""


def _may_ask_to_remember(typed: str) -> bool:
    lowered = typed.lower()
    return any(cue in lowered for cue in _MAY_ASK_TO_REMEMBER)


def _copilot_transcript(payload: Payload) -> str:
    if payload.host != "copilot":
        return ""
    return os.path.join(copilot_home(), "session-state", os.path.basename(payload.conversation), "events.jsonl")


# What a prompt asks about: the paths that it names.

_MOST_PATHS = 20
_PIECE = r"\S[^\n]{0,200}\S{0,300}"
# Brackets belong to a path only beside a slash or a dot, as in `app/(shop)/[slug].tsx`.
_BRACKETED = r"(?:\([\w.@-]*\)|\[\[?[\w.=+-]+\]\]?)"
_PATH_WORD = rf"(?:[^\s\"'`<>|,;()\[\]{{}}，。]|(?<=[/\\.-]){_BRACKETED}|{_BRACKETED}(?=[/\\]))+"
_PATH_ENDING = r"(?:[:#]L?[0-9][-:0-9L]*)?[.:!?]*$"
# Gemini CLI and Copilot put what an earlier hook said in front of the prompt.
_ECHOES = (("<hook_context>", "</hook_context>"), ("<engram-memory>", "</engram-memory>"))


def without_echo(prompt: str) -> str:
    for opening, closing in _ECHOES:
        if prompt.lstrip().startswith(opening) and closing in prompt:
            prompt = prompt.partition(closing)[2]
    return prompt.strip()


def _ends_first(prompt: str) -> str:
    """Shortens a long prompt. The question is at one end of a long paste, so both ends come before the middle."""
    if len(prompt) <= limits.QUERY_CHARACTERS:
        return prompt
    half = limits.QUERY_CHARACTERS // 2
    head, tail = re.findall(_PIECE, prompt[:half]), re.findall(_PIECE, prompt[-half:])
    pieces = []
    while head or tail:
        pieces += tail[-1:] + head[:1]
        head, tail = head[1:], tail[:-1]
    return "\n".join(pieces)[: limits.QUERY_CHARACTERS]


def paths_named_in(prompt: str, folder: str) -> list[str]:
    """Returns the words that look like paths or name a file here: `@src/app.py:12`, `src\\api`, `Makefile`."""
    prompt = _ends_first(prompt)
    paths = _quoted_paths(prompt, folder)
    for word in dict.fromkeys(re.findall(_PATH_WORD, prompt)):
        path = re.sub(_PATH_ENDING, "", word[:300].removeprefix("@"), count=1).replace("\\", "/")
        if not path.strip("./") or "://" in path:
            continue
        here = os.path.join(folder, path)
        if os.path.lexists(here):
            paths.append(here)
        elif re.search(r"/|\.[A-Za-z]\w*$", path):
            paths.append(path)
    return list(dict.fromkeys(paths))[:_MOST_PATHS]


def _quoted_paths(prompt: str, folder: str) -> list[str]:
    """Returns the paths with a space in them. Only quotes and the disk can tell where one of those ends."""
    quoted = [piece for mark in "\"'`" for piece in prompt.split(mark)[1:-1] if " " in piece and "/" in piece]
    paths = [os.path.join(folder, piece) for piece in quoted[:_MOST_PATHS]]
    return list(filter(os.path.lexists, paths))
