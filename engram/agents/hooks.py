"""Hooks: memory goes in at the start and with each prompt, and candidates come out at the end.

The first two cost what a search costs, so whatever else they might need is imported late.
"""

import os
import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from engram import limits
from engram.agents.conversations import Conversation, conversation, forget_old, is_due, mark_done
from engram.agents.hook_formats import FORMATS, Payload, read_payload, render
from engram.api import Engram
from engram.errors import EngramError
from engram.hosts.own_guidance import OwnGuidance
from engram.recall.load import Loaded, estimate_tokens, version_of
from engram.text import count, one_line

if TYPE_CHECKING:
    from engram.changes.harvesting import Harvest

# In seconds, and shorter than the timeouts that `link` sets, which a host would report as a failure.
DEADLINES = {"session-start": 8.0, "prompt": 4.0, "compact": 4.0, "session-end": 9.0}
MOST_QUEUED = 5
_MOST_PATHS = 20
_ESCAPES_SHARE = 0.02
_WARMING_SECONDS = 600
_NOTICE_WIDTH = 300
_PATH_WORD = r"[^\s\"'`<>|,;()\[\]{}]+"
_PATH_ENDING = r"(?:[:#]L?[0-9][-:0-9L]*)?[.:!?]*$"
_MAY_ASK_TO_REMEMBER = ("remember", "memor", "forget", "in mind", "note", "记住")


class Call(NamedTuple):
    event: str
    host: str
    identity: str = "agent"
    budget_tokens: int = 2000
    store: str | None = None


class Reply(NamedTuple):
    output: str
    # For the host's log.
    problem: str = ""


def answer(call: Call, stdin: BinaryIO | None) -> Reply:
    """Never raises: whatever goes wrong, the person's prompt goes on."""
    payload = None
    try:
        payload = read_payload(stdin.read(limits.NOTE_BYTES) if stdin else b"", call.host)
        return Reply(_Hook(call, payload).run())
    except (EngramError, OSError) as error:
        problem = str(error)
    except Exception as error:
        problem = f"It met a bug ({type(error).__name__}). Run `engram load` to see more."
    if payload is None:
        return failure(problem, call)
    if call.event not in ("session-start", "prompt") or not is_due(payload.folder, problem):
        return Reply(render(payload.host, call.event), problem)
    mark_done(payload.folder, problem)
    return failure(problem, call._replace(host=payload.host))


def failure(problem: str, call: Call | None = None) -> Reply:
    host, event = (call.host, call.event) if call else ("claude", "")
    return Reply(render(host, event, notice=f"Engram's hook did nothing. {one_line(problem, _NOTICE_WIDTH)}"), problem)


def too_slow(call: Call) -> Reply:
    """A large store's first index outlasts a hook, so a process that the host does not wait for builds it."""
    import subprocess

    if call.event == "session-end":
        return failure("It ran out of time. To read this chat, run `engram save-session --query-level 1`.", call)
    if is_due(os.getcwd(), "warming", _WARMING_SECONDS):
        mark_done(os.getcwd(), "warming")
        command = [sys.executable, "-P", "-m", "engram", "load", *(["--store", call.store] if call.store else [])]
        nothing = subprocess.DEVNULL
        subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True)
    return failure("It ran out of time, and is bringing its index up to date for a later prompt.", call)


def paths_named_in(prompt: str, folder: str) -> list[str]:
    """Words that look like paths or name a file here: `@src/app.py:12`, `src\\api`, `Makefile`."""
    prompt = prompt[: limits.QUERY_CHARACTERS].replace("，", " ").replace("。", " ")
    paths: dict[str, None] = {}
    for word in dict.fromkeys(re.findall(_PATH_WORD, prompt)):
        path = re.sub(_PATH_ENDING, "", word[:300].removeprefix("@"), count=1).replace("\\", "/")
        if not path.strip("./") or "://" in path:
            continue
        if os.path.lexists(here := os.path.join(folder, path)):
            paths[here] = None
        elif re.search(r"/|\.[A-Za-z]\w*$", path):
            paths[path] = None
    return list(paths)[:_MOST_PATHS]


class _Hook:
    def __init__(self, call: Call, payload: Payload) -> None:
        self._call, self._payload = call, payload
        self._format = FORMATS[payload.host]
        self._memory = Engram(payload.folder, call.store)

    def run(self) -> str:
        event = self._call.event
        if not self._memory.has_store():
            return self._render()
        with conversation(self._memory.project, self._call.identity, self._payload.conversation) as state:
            if event == "session-end":
                return self._render(notice=self._harvest_chat(state))
            has_forgotten = self._has_compacted(state) or self._payload.source in self._format.forgets_on
            if has_forgotten or event == "compact":
                state.update({"known": [], "overflowed": False})
            saved = self._autosave(state) if event == "prompt" else ""
            if event == "session-start" or (event == "prompt" and self._format.prompt_event):
                return self._inject(state, saved)
            return self._render()

    def _inject(self, state: Conversation, saved: str) -> str:
        call, payload = self._call, self._payload
        paths = paths_named_in(payload.prompt, payload.folder)
        guidance = OwnGuidance(payload.host, self._memory.project, payload.folder, paths)
        known = set(state.get("known", ()))
        budget = min(call.budget_tokens, self._format.most_tokens)
        # With enough set aside for the JSON around the text, one load nearly always does.
        room = int(budget * (1 - _ESCAPES_SHARE)) - estimate_tokens(self._render(" ", saved))
        # A resumed conversation has had its opening, and its next prompt brings any new rule.
        is_opening = call.event == "session-start" and not known
        standing = is_opening or (call.event == "prompt" and not state.get("overflowed"))
        notice = None
        while True:
            loaded = self._memory.load(
                payload.prompt,
                max(room, 1),
                paths=paths,
                actor=call.identity,
                known=known,
                standing=standing,
            )
            if held := {version_of(hit) for hit in loaded.hits if guidance.holds(hit.text)}:
                known |= held
                continue
            if not loaded.hits and not known:
                # An unknown identity gets nothing, and the person should learn why.
                self._memory.rights(call.identity)
            notice = f"{saved} {self._daily_notice(loaded)}".strip() if notice is None else notice
            # Counts alone are worth saying once, not with every prompt.
            context = loaded.text if loaded.hits or is_opening else ""
            output = self._render(context, notice)
            if not context or (excess := estimate_tokens(output) - budget) <= 0:
                break
            room = loaded.tokens - excess
        state["known"] = sorted(known | set(map(version_of, loaded.hits if context else ())))
        # Not merely one entry that is too long to ever fit.
        if loaded.omitted and 2 * loaded.tokens > budget:
            state["overflowed"] = True
        return output

    def _daily_notice(self, loaded: Loaded) -> str:
        # Reading the inbox costs more than a prompt should.
        if not (self._call.event == "session-start" or loaded.withheld) or not is_due(self._memory.project, "notice"):
            return ""
        sentences = []
        if waiting := self._memory.count_waiting(actor=self._call.identity):
            sentences.append(f"{count(waiting, 'candidate')} to review: run `engram review`.")
        if loaded.withheld:
            sentences.append(f"{count(loaded.withheld, 'memory', 'memories')} withheld: run `engram verify`.")
        if not sentences:
            return ""
        mark_done(self._memory.project, "notice")
        return " ".join(["Engram:", *sentences])

    def _has_compacted(self, state: Conversation) -> bool:
        """Looks only at what the transcript has gained since the last hook."""
        if not self._format.compaction_mark or not os.path.isfile(self._payload.transcript):
            return False
        with suppress(OSError), open(self._payload.transcript, "rb") as transcript:
            size = os.fstat(transcript.fileno()).st_size
            start, state["transcript_bytes"] = state.get("transcript_bytes", 0), size
            transcript.seek(start)
            return size < start or any(self._format.compaction_mark in line for line in transcript)
        return False

    def _autosave(self, state: Conversation) -> str:
        prompt = self._payload.prompt[: limits.QUERY_CHARACTERS]
        if not any(cue in prompt.lower() for cue in _MAY_ASK_TO_REMEMBER) or not self._memory.may_autosave():
            return ""
        try:
            return _record(self._memory.harvest_message(prompt, self._call.identity, *_allowance(state)), state)
        except EngramError as error:
            return f"Engram could not autosave. {one_line(str(error), _NOTICE_WIDTH)}"

    def _harvest_chat(self, state: Conversation) -> str:
        forget_old()
        room, handled = _allowance(state)
        if room <= 0 or not os.path.isfile(self._payload.transcript):
            return ""
        return _record(self._memory.harvest_chat(self._payload.transcript, self._call.identity, room, handled), state)

    def _render(self, context: str = "", notice: str = "") -> str:
        return render(self._payload.host, self._call.event, context, notice)


def _allowance(state: Conversation) -> tuple[int, list[str]]:
    """The cap holds for a conversation, which may end many times."""
    return MOST_QUEUED - state.get("queued", 0), state.get("handled", [])


def _record(harvest: "Harvest", state: Conversation) -> str:
    """Returns what to tell the person."""
    state["queued"] = state.get("queued", 0) + len(harvest.queued)
    state["handled"] = [*state.get("handled", ()), *harvest.handled]
    saved = one_line(", ".join(harvest.autosaved), _NOTICE_WIDTH)
    return f"Engram autosaved {saved}. To take it back: engram undo" if saved else ""
