"""The hooks around a tool call: guards before it, and the memory of its files after it.

Each first asks the lookout whether there is anything to do, and only then imports what opens the stores.
"""

import os
import time

from engram.agents import lookout, own_protection
from engram.agents.chat_state import LockedRecord, Record, record_key
from engram.agents.hook_formats import HookEvent, Payload, render
from engram.agents.hooks import DEADLINES, Call
from engram.agents.lookout import Lookout
from engram.agents.tool_calls import action_of, files_of
from engram.guards.actions import ToolAction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.api import Engram
    from engram.recall.guarding import InForce

# Of a hook's time, what it may spend waiting for its turn among parallel calls.
_WAITING_SHARE = 0.6


def answer(call: Call, payload: Payload) -> str:
    action = action_of(payload)
    if payload.event == HookEvent.BEFORE_TOOL and (refusal := own_protection.refusal_of(action, payload.folder)):
        return render(payload, refusal=refusal)
    if payload.event == HookEvent.BEFORE_TOOL and (action.commands or action.edits):
        return _before(call, payload, action)
    if payload.event == HookEvent.AFTER_TOOL and (action.opens or action.reads or action.edits):
        return _after(call, payload, action)
    return render(payload)


def _before(call: Call, payload: Payload, action: ToolAction) -> str:
    seen = lookout.current(call, payload.folder)
    if seen and not _may_need_a_word(call, payload, action, seen):
        return render(payload)
    from engram.agents.stops import stop_or_pass

    _, in_force, seen = _look_afresh(call, payload)
    if not _may_need_a_word(call, payload, action, seen):
        return render(payload)
    with _turn(call, payload, seen) as locked:
        return stop_or_pass(payload, action, seen.project, in_force, locked)


def _may_need_a_word(call: Call, payload: Payload, action: ToolAction, seen: Lookout) -> bool:
    if not (seen.guards or seen.withheld or action.edits):
        return False
    from engram.agents.breaches import ResolvedCall
    from engram.guards.guard import Guard

    record = Record(record_key(seen.project, call.identity, payload))
    check = ResolvedCall(action, payload.folder, seen.project, seen.stores)
    if check.edited_memory or not set(seen.withheld) <= set(record.warned):
        return True
    for identifier, fields in seen.guards:
        guard = Guard(fields)
        if (guard.blocks or identifier not in record.reminded) and check.breach_of(guard):
            return True
    return False


def _after(call: Call, payload: Payload, action: ToolAction) -> str:
    memory = None
    seen = lookout.current(call, payload.folder)
    if not seen:
        memory, _, seen = _look_afresh(call, payload)
    files = files_of(action, payload.folder, seen.project) if seen.stores else []
    if not _new_among(files, Record(record_key(seen.project, call.identity, payload)), seen):
        return render(payload)
    from engram.agents.briefing import Briefing
    from engram.agents.projects import open_memory

    memory = memory or open_memory(payload.folder, call.store, take_up=False)
    with _turn(call, payload, seen) as locked:
        record = locked.record
        new = _new_among(files, record, seen)
        # Without its turn it might repeat another call's answer. The files stay new, so a later read makes up for it.
        if not new or locked.is_busy:
            return render(payload)
        record.files = [*record.files, *new] if record.files_as_of == seen.as_of else new
        record.files_as_of = seen.as_of
        paths = [os.path.join(seen.project, path) for path in new]
        opened = [os.path.join(payload.folder, path) for path in action.opens]
        return Briefing(memory, call, payload, record).give(record.task, paths, opened)


def _new_among(files: list[str], record: Record, seen: Lookout) -> list[str]:
    """Returns the files whose memory this agent has not been given since the last approval."""
    done = set(record.files if record.files_as_of == seen.as_of else ())
    return [path for path in files if path not in done]


def _look_afresh(call: Call, payload: Payload) -> "tuple[Engram, InForce, Lookout]":
    from engram.agents.projects import open_memory

    started = time.time_ns()
    memory = open_memory(payload.folder, call.store, take_up=False)
    in_force = memory.guards(actor=call.identity)
    return memory, in_force, lookout.renew(call, payload.folder, memory.project, in_force, started)


def _turn(call: Call, payload: Payload, seen: Lookout) -> LockedRecord:
    return LockedRecord(record_key(seen.project, call.identity, payload), DEADLINES[call.event] * _WAITING_SHARE)
