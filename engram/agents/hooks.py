"""The entry point of a hook: it reads the event, passes it to its handler, and replies in time even if that fails.

Tool hooks run hundreds of times a chat, and most have nothing to do. They are answered from a cache, so this file
and those that it imports at the top load no `typing`, `sqlite3` or `hashlib`.
"""

import _thread
import os
import sys
import time

from engram import home, limits
from engram.agents import chat_state
from engram.agents.hook_formats import DEADLINES, HOSTS, NOTICE_WIDTH, Call, HookEvent, Payload, read_payload, render
from engram.errors import EngramError
from engram.hosts import runs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

_WARMING_SECONDS = 600
_MAY_HOLD_AN_ANSWER = ("prompt", "tool_result", "tool_response")


class HookReply:
    def __init__(self, output: str, problem: str = "") -> None:
        self.output = output
        # For the host's log.
        self.problem = problem


def answer(call: Call, stdin: "BinaryIO | None") -> HookReply:
    """Answers one event. It never raises: whatever goes wrong, the prompt or the tool call goes on."""
    payload = None
    try:
        payload = read_payload(stdin.read(limits.NOTE_BYTES) if stdin else b"", call.event, call.host)
        if _is_off():
            return HookReply(render(payload))
        payload = _in_the_chats_project(payload)
        if not _is_first_to_hear(call, payload):
            return HookReply(render(payload))
        if call.user:
            # Either link's hook may be the one that answers, and the project chooses what its agents read.
            call.identity = runs.identity_in_project(call.host, payload.folder) or call.identity
        return HookReply(_handle(call, payload))
    except (EngramError, OSError) as error:
        problem = str(error)
    except Exception as error:
        problem = f"It met a bug ({type(error).__name__}). Run `engram load` to see more."
    if payload is None:
        return failure(problem, Payload(call.event, call.host, {}))
    is_heard = payload.event in (HookEvent.SESSION_START, HookEvent.PROMPT, HookEvent.BEFORE_TOOL, HookEvent.TURN_END)
    if not is_heard or not chat_state.is_due(payload.folder, problem):
        return HookReply(render(payload), problem)
    # Where that cannot be noted, the start of each chat is often enough.
    if not chat_state.mark_done(payload.folder, problem) and payload.event != HookEvent.SESSION_START:
        return HookReply(render(payload), problem)
    return failure(problem, payload)


def failure(problem: str, payload: Payload | None = None) -> HookReply:
    from engram.text import one_line

    payload = payload or Payload("", "claude", {})
    if _is_off():
        return HookReply(render(payload))
    return HookReply(render(payload, notice=f"Engram's hook did nothing. {one_line(problem, NOTICE_WIDTH)}"), problem)


def too_slow(call: Call) -> HookReply:
    """Gives up. A large store's first index outlasts a hook, so a process that the host does not wait for builds it."""
    from engram.programs import start_python_detached

    payload = Payload(call.event, call.host, {})
    if call.event == HookEvent.SESSION_END:
        return failure("It ran out of time. To read this chat, run `engram save-session --query-level 1`.", payload)
    is_due = not _is_off() and chat_state.is_due(os.getcwd(), "warming", _WARMING_SECONDS)
    if is_due and chat_state.mark_done(os.getcwd(), "warming"):
        start_python_detached("-m", "engram", "load", *(["--store", call.store] if call.store else []))
    return failure("It ran out of time, and is bringing its index up to date for a later call.", payload)


def _in_the_chats_project(payload: Payload) -> Payload:
    """Falls back to the chat's project, since Codex reports a command's `workdir`, which may be outside any."""
    arguments = payload.fields.get("tool_input")
    if payload.host != "codex" or payload.fields.get("tool_name") != "Bash" or not isinstance(arguments, dict):
        return payload
    # It runs its hooks where the chat began.
    if _has_project_store(payload.folder) or not _has_project_store(os.getcwd()):
        return payload
    moved = {"cwd": os.getcwd(), "tool_input": arguments | {"workdir": payload.folder}}
    return Payload(payload.event, payload.host, payload.fields | moved)


def _is_first_to_hear(call: Call, payload: Payload) -> bool:
    """Notes that a hook ran, and tells whether no other link's hook has taken this event."""
    # A host that runs hooks in turn puts an earlier one's answer into the prompt or the tool's result.
    said = {name: value for name, value in payload.fields.items() if name not in _MAY_HOLD_AN_ANSWER}
    event = home.checksum(call.event, repr(sorted(said.items())))
    return runs.note_run(payload.host, payload.folder, event, f"{call.host}-user" if call.user else call.host)


def _handle(call: Call, payload: Payload) -> str:
    if payload.event == HookEvent.AFTER_TOOL and chat_state.take_compaction(payload):
        return _after_compaction(call, payload)
    if payload.event in (HookEvent.BEFORE_TOOL, HookEvent.AFTER_TOOL):
        from engram.agents import tool_hooks

        return tool_hooks.answer(call, payload)
    if payload.event == HookEvent.TURN_END:
        states = {} if payload.agent else chat_state.Record(chat_state.stops_key(call, payload)).stops
        if states:
            from engram.agents.tool_hooks import send_back

            # The turn then goes on, so what it has proposed is shown at its real end.
            if going_back := send_back(call, payload, states):
                return going_back
        from engram.agents import turns

        return turns.end_turn(call, payload)
    if not call.store and not _may_have_memory(payload.folder):
        return render(payload)
    from engram.agents import chat_hooks

    return chat_hooks.answer(call, payload)


def _after_compaction(call: Call, payload: Payload) -> str:
    """Brings the rules back in the middle of a turn, with the memory of this call's files or else by themselves."""
    from engram.agents import chat_hooks, tool_hooks

    if payload.host == "gemini":
        # It sent no event for the compaction.
        chat_hooks.answer(call, Payload(HookEvent.COMPACT, "gemini", payload.fields | {"hook_event_name": ""}))
        chat_state.take_compaction(payload)
    output = tool_hooks.answer(call, payload)
    return output if output != render(payload) else chat_hooks.answer(call, payload)


def _is_off() -> bool:
    return os.environ.get("ENGRAM_HOOKS", "").lower() == "off"


# A user's link runs hooks in every folder, so a store is ruled out by names alone, with no slow import.

_SIGNS_IN_A_FOLDER = (".agents/.engram", ".agents/engram.json", "traces/receipts", "policies/policy.yaml")
_BRANCH = "engram-memory"
_SIGNS_IN_GIT = ("engram", f"refs/heads/{_BRANCH}", f"refs/remotes/origin/{_BRANCH}", "reftable")


def _may_have_memory(folder: str) -> bool:
    """Returns False only if there is certainly no project store and no personal one."""
    return _has_project_store(folder) or os.path.lexists(home.data_path("personal"))


def _has_project_store(folder: str) -> bool:
    """Tells whether there is any sign of a store at or above this folder, even one that is not checked out."""
    while not any(os.path.lexists(os.path.join(folder, sign)) for sign in _SIGNS_IN_A_FOLDER):
        if _may_be_in_git(folder):
            return True
        if folder == os.path.dirname(folder):
            return bool(os.environ.get("ENGRAM_STORE"))
        folder = os.path.dirname(folder)
    return True


def _may_be_in_git(folder: str) -> bool:
    git_dir = os.path.join(folder, ".git")
    if not os.path.lexists(git_dir):
        return False
    if os.path.isfile(git_dir):
        git_dir = os.path.join(folder, runs.text_of(git_dir).removeprefix("gitdir:").strip())
    common_dir = os.path.join(git_dir, runs.text_of(os.path.join(git_dir, "commondir")).strip())
    signs = [os.path.join(git_dir, "info", "sparse-checkout"), *(os.path.join(common_dir, s) for s in _SIGNS_IN_GIT)]
    if any(map(os.path.lexists, signs)):
        return True
    try:
        with open(os.path.join(common_dir, "packed-refs"), "rb") as refs:
            return f"/{_BRANCH}\n".encode() in refs.read()
    except OSError:
        return False


# A hook as a whole process: one reply on stdout, before the host's patience runs out.


def linked_call(arguments: list[str]) -> Call | None:
    """Reads what follows `engram hook`, if it is written as `link` writes it. Any other form is for click."""
    match arguments:
        case [event, "--host", host]:
            call = Call(event, host)
        case [event, "--host", host, "--identity", identity]:
            call = Call(event, host, identity)
        case [event, "--host", host, "--identity", identity, "--user"]:
            call = Call(event, host, identity, user=True)
        case _:
            return None
    return call if event in DEADLINES and host in HOSTS else None


def serve(call: Call) -> None:
    # `threading` would be a twentieth of an idle hook to import.
    answering = _thread.allocate_lock()

    def give_up() -> None:
        time.sleep(DEADLINES[call.event])
        with answering:
            try:
                write(too_slow(call))
            finally:
                os._exit(0)

    _thread.start_new_thread(give_up, ())
    try:
        reply = answer(call, sys.stdin.buffer if sys.stdin and not sys.stdin.isatty() else None)
        answering.acquire()
        write(reply)
    except KeyboardInterrupt:
        # A host passes on the person's Ctrl-C, and no longer wants an answer.
        return


def write(reply: HookReply) -> None:
    _send(1, reply.output)
    if reply.problem:
        from engram.text import printable

        _send(2, f"Warning: {printable(reply.problem)}")


def _send(descriptor: int, line: str) -> None:
    # Hosts speak UTF-8, whatever the locale. Not through sys.stdout, whose flush at exit fails if the host has gone.
    try:
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(line.encode(errors="replace") + b"\n")
    except OSError:
        return
