"""The hooks around a tool call: guards before it, and the memory of its files after it.

Each first asks the lookout whether there is anything to do, and only then imports what opens the stores.
"""

import os
import time

from engram import __version__, home, limits
from engram.agents import chat_state, own_protection
from engram.agents.chat_state import LockedRecord, Record, record_key
from engram.agents.hook_formats import HookEvent, Payload, action_of, files_of, render, spellings
from engram.agents.hooks import DEADLINES, Call
from engram.guards.actions import Edit, ToolAction
from engram.guards.guard import Guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.api import Engram
    from engram.recall.guarding import InForce


# Knowing that a tool hook has nothing to do, without opening the index.
#
# A lookout is a note of what the guards in force look for, with the stamp of every folder and file whose change could
# alter that. While the stamps hold, it may say that a call concerns no guard. It never stops a call and holds no
# memory's text: for either, the stores are opened and the rule passes `serving.admit`.

# A second change within the clock's step would leave a stamp as it is. Where times are whole seconds, the step is two.
_FINE_STEP, _COARSE_STEP = 100_000_000, 2_100_000_000
_SECOND = 1_000_000_000
# A store that appears at or above the working folder brings one of these, or else a pin.
_SIGNS_OF_A_STORE = (".agents/.engram/traces/receipts", ".agents/engram.json", "traces/receipts")


class Lookout:
    def __init__(self) -> None:
        self.project = ""
        self.stores: list[str] = []
        # The id and the guard keys of each rule. A forked rule has two.
        self.guards: list[tuple[str, dict[str, object]]] = []
        self.withheld: list[str] = []
        self.watched: list[str] = []
        # A checksum of the stamps. It differs once anything is approved, and on another day.
        self.as_of = ""


def current(call: Call, folder: str) -> Lookout | None:
    """Returns the lookout for this folder, unless anything that it rests on has changed."""
    lookout = Lookout()
    vars(lookout).update(chat_state.read(*_key(call, folder)))
    return lookout if lookout.as_of == _stamp(lookout.watched)[0] else None


def renew(call: Call, folder: str, project: str, in_force: "InForce", read_from: int) -> Lookout:
    """Makes the lookout from what was read since the time `read_from`, and keeps it if nothing changed meanwhile."""
    from engram.guards.guard import KEYS

    lookout = Lookout()
    lookout.project, lookout.stores, lookout.withheld = project, in_force.stores, in_force.withheld
    for rule in in_force.rules:
        lookout.guards.append((rule.id, {key: rule.fields[key] for key in KEYS if key in rule.fields}))
    lookout.watched = list(dict.fromkeys([*in_force.watched, *_places_for_a_store(folder)]))
    lookout.as_of, settled_at = _stamp(lookout.watched)
    if settled_at < read_from:
        chat_state.write(vars(lookout), *_key(call, folder))
    return lookout


def _key(call: Call, folder: str) -> tuple[str, ...]:
    store = call.store or os.environ.get("ENGRAM_STORE")
    return ("guards", __version__, folder, call.identity, os.path.abspath(store) if store else "", home.data_path())


def _places_for_a_store(folder: str) -> list[str]:
    places = [home.data_path("pins"), home.data_path("personal", "traces", "receipts")]
    while True:
        places += [os.path.join(folder, sign) for sign in _SIGNS_OF_A_STORE]
        if folder == os.path.dirname(folder):
            return places
        folder = os.path.dirname(folder)


def _stamp(paths: list[str]) -> tuple[str, int]:
    """Returns a checksum of the paths' stamps and the day, and the time after which any change would show in it."""
    stamps = [time.strftime("%Y-%m-%d")]
    settled_at = 0
    for path in paths:
        try:
            status = os.lstat(path)
        except OSError:
            stamps.append("")
            continue
        stamps.append(f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size} {status.st_ino}")
        # On Windows, st_ctime is when the file was made.
        changed = status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns
        settled_at = max(settled_at, changed + (_FINE_STEP if changed % _SECOND else _COARSE_STEP))
    return chat_state.checksum(*stamps), settled_at


# The hooks around a tool call: guards before it, and the memory of its files after it.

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
    seen = current(call, payload.folder)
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
    seen = current(call, payload.folder)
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
    return memory, in_force, renew(call, payload.folder, memory.project, in_force, started)


def _turn(call: Call, payload: Payload, seen: Lookout) -> LockedRecord:
    return LockedRecord(record_key(seen.project, call.identity, payload), DEADLINES[call.event] * _WAITING_SHARE)


# Which guards a tool call sets off.

# The folders of a store that only an approval may change. A person edits the policy, and anyone may add to the inbox.
_APPROVED = ("memory", "traces", "upstream")


class ResolvedCall:
    """One tool call, with its paths read against the project."""

    def __init__(self, action: ToolAction, folder: str, project: str, stores: list[str]) -> None:
        self._commands, self._folder = action.commands, folder
        # The first file of approved memory that the call edits.
        self.edited_memory = ""
        self.edits_a_copy = False
        self._edits: list[tuple[str, Edit]] = []
        for edit in action.edits:
            in_store = [path.partition("/")[0] for store in stores for path in spellings(edit.path, folder, store)]
            if any(top.lower() in _APPROVED for top in in_store):
                if not self.edited_memory:
                    self.edited_memory, self.edits_a_copy = edit.path, "upstream" in in_store
            elif "inbox" not in in_store:
                self._edits += [(path, edit) for path in spellings(edit.path, folder, project)]

    def breach_of(self, guard: Guard) -> str:
        """Says what the call does that this guard is about, as in "runs `npm install`". It is empty if nothing."""
        command = guard.command_among(self._commands)
        if command:
            return f"runs `{command}`"
        for path, edit in self._edits:
            if guard.paths and guard.protects(path):
                return f"edits {path}"
            # The file is read only if that could make a difference.
            text = guard.text_added(path, edit.new) and guard.text_added(path, edit.new, self._replaced_by(edit))
            if text:
                return f"adds `{text}` to {path}"
        return ""

    def _replaced_by(self, edit: Edit) -> str:
        if edit.old is not None:
            return edit.old
        path = os.path.join(self._folder, edit.path)
        if not os.path.isfile(path):
            return ""
        with open(path, "rb") as file:
            return file.read(limits.NOTE_BYTES).decode(errors="replace")
