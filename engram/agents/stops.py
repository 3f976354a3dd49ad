"""Runs `ChatGuards` from the hooks: saves its state between calls, and writes the message for each stop."""

import time
from collections.abc import Callable, Iterable

from engram.agents.chat_state import LockedRecord, record_key, stops_key
from engram.agents.hook_formats import DEADLINES, WAITING_SHARE, Call, HookEvent, Payload, can_add_context, render
from engram.guards.actions import ToolAction
from engram.guards.chat import ChatGuards, Stop
from engram.guards.guard import Guard
from engram.recall import usage
from engram.recall.edited_files import CallInProject
from engram.text import one_line, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from engram.recall.common_results import GuardedRule, InForce

_RULE_CHARACTERS = 2000
_MOST_EXPLAINED = 3
_NOTICE_PATIENCE_SECONDS = 0.5
_EDITS_MEMORY = "Engram stopped this call, because it edits approved memory: {}. An unsigned change is withheld."
_PROPOSE_UPSTREAM = "It is a copy of another store, so propose the change there. `engram upstream update` renews it."
_PROPOSE_HERE = (
    "Propose it instead with memory_propose, naming the memory in `supersedes` or `update`, or with `engram propose`. "
    "A person can change a memory with `engram edit ID`."
)
_STOPPED = "Engram stopped this call, because it"
# Some hosts pass this on as a prompt, and capture/prompts.py knows by its first words that no person typed it.
_SENT_BACK = "Engram sends the agent back to work, because it"
_BLOCKED = "Follow the rule, and do not look for another way to do the same."
_REMINDED = "Follow the rule. If it does not apply here, make the call again, and it will go through."
_RUN_FIRST = "Run that, fix what it finds, and then make the call again."
_RUN_FIRST_OR_INSIST = "Run that first, and fix what it finds. If the rule does not apply here, make the call again."
_RUN_NOW = "Run that, and fix what it finds. If you cannot, or the rule does not apply here, tell the person why."


def feed(
    call: Call,
    payload: Payload,
    project: str,
    rules: Iterable[tuple[str, Guard]],
    event: Callable[[ChatGuards], list[Stop] | None],
) -> tuple[list[Stop], bool]:
    """Passes one event to the chat's guards, under a lock. Returns the stops, and whether the state was saved.

    Every stop and every override of a live chat passes through here, and is counted.
    """
    with LockedRecord(stops_key(call, payload), DEADLINES[call.event] * WAITING_SHARE) as locked:
        chat = ChatGuards(rules, locked.record.stops.get(project))
        stops = event(chat) or []
        states = locked.record.stops | {project: chat.state()}
        locked.record.stops = {each: state for each, state in states.items() if state}
        is_noted = locked.save()
    # Only a call that a guard blocks is stopped without being noted.
    is_blocked = payload.event == HookEvent.BEFORE_TOOL and any(stop.guard.blocks for stop in stops)
    stopped = [stop.rule for stop in stops] if is_noted or is_blocked else []
    overridden = chat.overridden if is_noted else []
    # A call that goes into a worktree meets the same rule there and in the main checkout.
    stopped = [rule for rule in stopped if rule not in call.stopped]
    overridden = [rule for rule in overridden if rule not in call.overridden]
    call.stopped.update(stopped)
    call.overridden.update(overridden)
    if stopped or overridden:
        usage.note(project, payload.conversation, payload.parent, stopped=stopped, overridden=overridden)
    return stops, is_noted


def stop_or_pass(
    call: Call, payload: Payload, action: ToolAction, project: str, in_force: "InForce", made_at: float
) -> str:
    """Returns the output of the hook before a tool call."""
    files = CallInProject(payload.folder, project, in_force.stores)
    notices = _held_back_notice(call, payload, project, in_force), _withheld_notice(call, payload, project, in_force)
    notice = " ".join(filter(None, notices))
    if path := files.edited_memory(action.edits):
        is_copy = files.edited_memory(action.edits, ["upstream"], named_only=True)
        refusal = f"{_EDITS_MEMORY.format(one_line(path, 300))} {_PROPOSE_UPSTREAM if is_copy else _PROPOSE_HERE}"
        return render(payload, notice=notice, refusal=refusal)

    def event(chat: ChatGuards) -> list[Stop]:
        return chat.before_call(action, files, payload.agent, made_at, time.time())

    stops, is_noted = feed(call, payload, project, _guards(in_force), event)
    if is_noted or any(stop.guard.blocks for stop in stops):
        return render(payload, notice=notice, refusal=_explain(stops, _STOPPED, in_force))
    # A reminder that cannot be noted would stop the agent for ever, so it is only said.
    said = [f"Engram's rule {stop.rule} is about this call: {_text_of(_rule_of(stop, in_force))}" for stop in stops]
    return render(payload, "\n".join(said[:_MOST_EXPLAINED]) if can_add_context(payload) else "", notice)


def reason_to_go_back(call: Call, payload: Payload, project: str, in_force: "InForce") -> str:
    """Returns what to tell an agent that may not end its turn yet, or nothing."""
    stops, is_noted = feed(
        call, payload, project, _guards(in_force), lambda chat: chat.turn_ends(payload.may_send_back)
    )
    # Unless it is noted, the next ending would be sent back too.
    return _explain(stops, _SENT_BACK, in_force) if is_noted else ""


def _guards(in_force: "InForce") -> list[tuple[str, Guard]]:
    return [(rule.id, Guard(rule.fields)) for rule in in_force.rules]


def _rule_of(stop: Stop, in_force: "InForce") -> "GuardedRule":
    return next(rule for rule in in_force.rules if rule.id == stop.rule)


def _explain(stops: list[Stop], opening: str, in_force: "InForce") -> str:
    paragraphs = []
    for stop in stops[:_MOST_EXPLAINED]:
        rule = _rule_of(stop, in_force)
        advice = _BLOCKED if stop.guard.blocks else _REMINDED
        if opening == _SENT_BACK:
            advice = _RUN_NOW
        elif stop.needs_run:
            advice = _RUN_FIRST if stop.guard.blocks else _RUN_FIRST_OR_INSIST
        paragraphs.append(
            f"{opening} {one_line(stop.breach, 600)}.\n"
            f"The rule {rule.id}: {_text_of(rule)}\n"
            f"{advice} Only a person can lift it, {_way_to_lift(rule, in_force)}."
        )
    for stop in stops[_MOST_EXPLAINED:]:
        paragraphs.append(f"It also {one_line(stop.breach, 200)}: see `engram show {stop.rule}`.")
    return "\n\n".join(paragraphs)


def _way_to_lift(rule: "GuardedRule", in_force: "InForce") -> str:
    if rule.id in in_force.withheld:
        return "and a change to it does not count yet: `engram verify` says what is missing"
    if rule.upstream:
        return f"in the store `{rule.upstream}`, or by listing it under that upstream's `except` in the policy"
    return f"with `engram edit {rule.id}` or `engram archive {rule.id}`"


def _text_of(rule: "GuardedRule") -> str:
    if len(rule.text) <= _RULE_CHARACTERS:
        return printable(rule.text)
    return f"{printable(rule.text[:_RULE_CHARACTERS])}… (`engram show {rule.id}` has the rest)"


def _held_back_notice(call: Call, payload: Payload, project: str, in_force: "InForce") -> str:
    """Tells the person, once a chat, that what git has fetched is not in force."""
    if not in_force.held_back:
        return ""
    with LockedRecord(record_key(project, call.identity, payload), _NOTICE_PATIENCE_SECONDS) as locked:
        if in_force.held_back in locked.record.warned:
            return ""
        locked.record.warned.append(in_force.held_back)
    return f"Engram: {in_force.held_back}"


def _withheld_notice(call: Call, payload: Payload, project: str, in_force: "InForce") -> str:
    """Tells the person, once a chat, of each rule that is not as approved, and whether its guard acts."""
    if not in_force.withheld:
        return ""
    with LockedRecord(record_key(project, call.identity, payload), _NOTICE_PATIENCE_SECONDS) as locked:
        unsaid = [identifier for identifier in in_force.withheld if identifier not in locked.record.warned]
        locked.record.warned += unsaid
    if not unsaid:
        return ""
    acting = {rule.id for rule in in_force.rules}
    parts = []
    if off := [identifier for identifier in unsaid if identifier not in acting]:
        parts.append(f"withheld, with any guard off: {one_line(', '.join(off), 300)}")
    if on := [identifier for identifier in unsaid if identifier in acting]:
        parts.append(f"withheld, but guarding as last approved: {one_line(', '.join(on), 300)}")
    return f"Engram: not as approved and so {'; and '.join(parts)}. Run `engram verify`."
