"""The hooks around a tool call: guards before it, and the memory of its files after it.

Each first asks the guard cache whether there is anything to do, and only then imports what opens the stores.
"""

import os
import time

from engram import __version__, home
from engram.agents import chat_state
from engram.agents.chat_state import LockedRecord, Record, record_key, stops_key
from engram.agents.hook_formats import (
    DEADLINES,
    WAITING_SHARE,
    Call,
    HookEvent,
    Payload,
    action_of,
    files_of,
    is_refusal,
    render,
    render_send_back,
)
from engram.errors import EngramError
from engram.guards.actions import ToolAction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.api import Engram
    from engram.guards.guard import Guard
    from engram.recall.common_results import InForce


# Knowing that a tool hook has nothing to do, without opening the index.
#
# The guard cache records what the guards in force look for, with the stamp of every folder and file whose change could
# alter that. While the stamps hold, it may say that a call concerns no guard. It never stops a call and holds no
# memory's text: for either, the stores are opened and the rule passes `serving.admit`.

# A second change within the clock's step would leave a stamp as it is. Where times are whole seconds, the step is two.
_FINE_STEP, _COARSE_STEP = 100_000_000, 2_100_000_000
_SECOND = 1_000_000_000
# A store that appears at or above the working folder brings one of these, or else a pin.
_SIGNS_OF_A_STORE = (".agents/.engram/traces/receipts", ".agents/engram.json", "traces/receipts")


class GuardCache:
    """A cache of one folder's guards, with the files that they were read from.

    Most tool calls concern no guard, and this saves them opening the index. It is valid while the modification times
    of all that an approval would change stay the same. It can only let a call pass: before a stop, the rule is
    verified.
    """

    def __init__(self) -> None:
        self.project = ""
        self.stores: list[str] = []
        # The id and the guard keys of each rule. A forked rule has two.
        self.guards: list[tuple[str, dict[str, object]]] = []
        # Whether any of them has a `guard_run`, for which edits must be noted.
        self.follows_edits = False
        # What the person is told once a chat: each withheld rule, and why a fetched tip is held back.
        self.warnings: list[str] = []
        self.watched: list[str] = []
        # A checksum of the stamps. It differs once anything is approved, and on another day.
        self.as_of = ""


def read_cache(call: Call, folder: str) -> GuardCache | None:
    """Returns the guard cache for this folder, unless a file that it was built from has changed."""
    cache = GuardCache()
    vars(cache).update(chat_state.read(*_key(call, folder)))
    return cache if cache.as_of == _stamp(cache.watched)[0] else None


def write_cache(call: Call, folder: str, project: str, in_force: "InForce", read_from: int) -> GuardCache:
    """Makes the cache from what was read since the time `read_from`, and keeps it if nothing changed meanwhile."""
    from engram.guards.guard import KEYS, Guard

    cache = GuardCache()
    cache.project, cache.stores = project, in_force.stores
    cache.warnings = [*in_force.withheld, *filter(None, [in_force.held_back])]
    for rule in in_force.rules:
        cache.guards.append((rule.id, {key: rule.fields[key] for key in KEYS if key in rule.fields}))
    cache.follows_edits = any(Guard(fields).run for _, fields in cache.guards)
    cache.watched = list(dict.fromkeys([*in_force.watched, *_places_for_a_store(folder)]))
    cache.as_of, settled_at = _stamp(cache.watched)
    if settled_at < read_from:
        chat_state.write(vars(cache), *_key(call, folder))
    return cache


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
    return home.checksum(*stamps), settled_at


# Answering the hooks.


def answer(call: Call, payload: Payload) -> str:
    action = action_of(payload)
    if payload.event == HookEvent.BEFORE_TOOL:
        from engram.agents.own_protection import refusal_of

        if refusal := refusal_of(action, payload.folder):
            return render(payload, refusal=refusal)
        if action.commands or action.edits:
            output = _before_in_each_project(call, payload, action)
            # No hook is linked after an MCP server's tools, so their edits are noted as they start.
            if action.edits and payload.is_mcp_call and payload.conversation and not is_refusal(output):
                _note_edits(call, payload, action, _cache(call, payload))
            return output
    if payload.event == HookEvent.AFTER_TOOL and (action.opens or action.reads or action.edits):
        return _after(call, payload, action)
    return render(payload)


def _before_in_each_project(call: Call, payload: Payload, action: ToolAction) -> str:
    """Checks a call against the guards of the chat's project, and of any other project that the call touches."""
    answers = [_before(call, payload, action)]
    if not action.edits and not any(command.folder for command in action.commands):
        return answers[0]
    from engram.recall.edited_files import other_projects

    others = other_projects(action, payload.folder)
    asked = {_project(call, payload)} if others else set()
    for top, part in others.items():
        there = payload.in_folder(top)
        try:
            # A submodule with no store belongs to the project around it.
            if (project := _project(call, there)) not in asked:
                asked.add(project)
                answers.append(_before(call, there, part))
        except (EngramError, OSError):
            # Another project's damaged store must not undo a stop.
            if not any(map(is_refusal, answers)):
                raise
    # A refusal comes before a mere notice.
    return max(answers, key=lambda answer: (is_refusal(answer), len(answer)))


def _project(call: Call, payload: Payload) -> str:
    return _cache(call, payload).project


def _cache(call: Call, payload: Payload) -> GuardCache:
    return read_cache(call, payload.folder) or _reload(call, payload)[2]


def _before(call: Call, payload: Payload, action: ToolAction) -> str:
    made_at = time.time()
    cache = read_cache(call, payload.folder)
    if cache and not _concerns_a_guard(call, payload, action, cache):
        return render(payload)
    _, in_force, fresh = _reload(call, payload)
    if not cache and not _concerns_a_guard(call, payload, action, fresh):
        return render(payload)
    from engram.agents.stops import stop_or_pass

    return stop_or_pass(call, payload, action, fresh.project, in_force, made_at)


def _concerns_a_guard(call: Call, payload: Payload, action: ToolAction, cache: GuardCache) -> bool:
    """Tells whether a call would be stopped, or leave anything to note or to say. It takes no lock."""
    if cache.warnings and set(cache.warnings) - set(Record(record_key(cache.project, call.identity, payload)).warned):
        return True
    rules = _guards(cache)
    if not action.edits and not any(guard.names(command) for _, guard in rules for command in action.commands):
        return False
    from engram.recall.edited_files import CallInProject

    files = CallInProject(payload.folder, cache.project, cache.stores)
    if files.edited_memory(action.edits):
        return True
    if not rules:
        return False
    from engram.guards.chat import ChatGuards

    saved = Record(stops_key(call, payload)).stops.get(cache.project, {})
    chat = ChatGuards(rules, saved)
    return bool(chat.before_call(action, files, payload.agent, time.time())) or chat.state() != saved


def _guards(cache: GuardCache) -> "list[tuple[str, Guard]]":
    if not cache.guards:
        return []
    from engram.guards.guard import Guard

    return [(identifier, Guard(fields)) for identifier, fields in cache.guards]


def _note_edits(call: Call, payload: Payload, action: ToolAction, cache: GuardCache) -> None:
    """Records the edits with the guards of each project. That stops nothing, so the cache need not be verified."""
    _note_edits_here(call, payload, action, cache)
    if all(_is_plainly_in(cache.project, os.path.join(payload.folder, edit.path)) for edit in action.edits):
        return
    from engram.recall.edited_files import other_projects

    for top, part in other_projects(action, payload.folder).items():
        there = payload.in_folder(top)
        try:
            _note_edits_here(call, there, part, _cache(call, there))
        except (EngramError, OSError):
            # The hook before the call has reported that project's store.
            continue


def _is_plainly_in(project: str, path: str) -> bool:
    """Tells whether a file is in the project, with no sign of another in between. This quick test saves an import."""
    folder = os.path.dirname(os.path.realpath(path))
    while folder.startswith(project + os.sep):
        if any(os.path.lexists(os.path.join(folder, sign)) for sign in (".git", ".agents")):
            return False
        folder = os.path.dirname(folder)
    return folder == project


def _note_edits_here(call: Call, payload: Payload, action: ToolAction, cache: GuardCache) -> None:
    if not cache.follows_edits:
        return
    from engram.guards.chat import ChatGuards
    from engram.recall.edited_files import CallInProject

    rules, files = _guards(cache), CallInProject(payload.folder, cache.project, cache.stores)
    saved = Record(stops_key(call, payload)).stops.get(cache.project, {})
    trial = ChatGuards(rules, saved)
    trial.after_call(action, files)
    if trial.state() != saved:
        from engram.agents.stops import feed

        feed(call, payload, cache.project, rules, lambda chat: chat.after_call(action, files))


def send_back(call: Call, payload: Payload, states: dict[str, dict[str, object]]) -> str:
    """Returns the answer that keeps a turn from ending, or nothing. `states` is what the chat's guards have noted."""
    reasons = []
    for project, saved in states.items():
        there = payload.in_folder(project)
        if not os.path.isdir(project) or not (cache := _cache(call, there)).follows_edits:
            continue
        from engram.guards.chat import ChatGuards

        trial = ChatGuards(_guards(cache), saved)
        if trial.turn_ends(payload.may_send_back) or trial.state() != saved:
            from engram.agents.stops import reason_to_go_back

            reasons.append(reason_to_go_back(call, payload, project, _reload(call, there)[1]))
    # A worktree has the same rules as its main checkout.
    return render_send_back(payload, "\n\n".join(filter(None, dict.fromkeys(reasons)))) if any(reasons) else ""


def _after(call: Call, payload: Payload, action: ToolAction) -> str:
    memory = None
    cache = read_cache(call, payload.folder)
    if not cache:
        memory, _, cache = _reload(call, payload)
    if action.edits and payload.conversation and not payload.has_failed:
        _note_edits(call, payload, action, cache)
    files = files_of(action, payload.folder, cache.project) if cache.stores else []
    if not _new_among(files, Record(record_key(cache.project, call.identity, payload)), cache):
        return render(payload)
    from engram.agents.briefing import Briefing
    from engram.agents.projects import open_memory

    memory = memory or open_memory(payload.folder, call.store, update_branch=False)
    with _lock_chat(call, payload, cache) as locked:
        record = locked.record
        new = _new_among(files, record, cache)
        # Without its turn it might repeat another call's answer. The files stay new, so a later read makes up for it.
        if not new or locked.is_busy:
            return render(payload)
        record.files = [*record.files, *new] if record.files_as_of == cache.as_of else new
        record.files_as_of = cache.as_of
        paths = [os.path.join(cache.project, path) for path in new]
        opened = [os.path.join(payload.folder, path) for path in action.opens]
        return Briefing(memory, call, payload, record).give(record.task, paths, opened)


def _new_among(files: list[str], record: Record, cache: GuardCache) -> list[str]:
    """Returns the files whose memory this agent has not been given since the last approval."""
    done = set(record.files if record.files_as_of == cache.as_of else ())
    return [path for path in files if path not in done]


def _reload(call: Call, payload: Payload) -> "tuple[Engram, InForce, GuardCache]":
    from engram.agents.projects import open_memory

    started = time.time_ns()
    memory = open_memory(payload.folder, call.store, update_branch=False)
    in_force = memory.guards(actor=call.identity)
    return memory, in_force, write_cache(call, payload.folder, memory.project, in_force, started)


def _lock_chat(call: Call, payload: Payload, cache: GuardCache) -> LockedRecord:
    return LockedRecord(record_key(cache.project, call.identity, payload), DEADLINES[call.event] * WAITING_SHARE)
