"""Stopping a tool call for a verified rule, and the words for it."""

from engram.agents.chat_state import LockedRecord, Record
from engram.agents.hook_formats import Payload, ResolvedCall, can_add_context, render
from engram.guards.actions import ToolAction
from engram.guards.guard import Guard
from engram.recall.common_results import GuardedRule, InForce
from engram.text import one_line, printable

_RULE_CHARACTERS = 2000
_MOST_NAMED = 3
_EDITS_MEMORY = "Engram stopped this call, because it edits approved memory: {}. An unsigned change is withheld."
_PROPOSE_UPSTREAM = "It is a copy of another store, so propose the change there. `engram upstream update` renews it."
_PROPOSE_HERE = (
    "Propose it instead with memory_propose, naming the memory in `supersedes` or `update`, or with `engram propose`. "
    "A person can change a memory with `engram edit ID`."
)
_BLOCKED = "Follow the rule, and do not look for another way to do the same."
_REMINDED = "Follow the rule. If it does not apply here, make the call again: you are stopped only once for it."


def stop_or_pass(payload: Payload, action: ToolAction, project: str, in_force: InForce, locked: LockedRecord) -> str:
    """Returns the hook's output, and notes each reminder in the agent's record."""
    record = locked.record
    check = ResolvedCall(action, payload.folder, project, in_force.stores)
    blocks = []
    if check.edited_memory:
        way = _PROPOSE_UPSTREAM if check.edits_a_copy else _PROPOSE_HERE
        blocks.append(f"{_EDITS_MEMORY.format(one_line(check.edited_memory, 300))} {way}")
    reminders = []
    for rule in in_force.rules:
        guard = Guard(rule.fields)
        breach = check.breach_of(guard)
        if breach and guard.blocks:
            blocks.append(_explain(rule, breach, _BLOCKED, in_force))
        elif breach and rule.id not in record.reminded:
            reminders.append((rule, breach))
    reminders = reminders[:_MOST_NAMED]
    record.reminded += [rule.id for rule, _ in reminders]
    notice = _withheld_notice(in_force, record)

    if blocks or locked.save():
        stops = blocks[:_MOST_NAMED] + [_explain(rule, breach, _REMINDED, in_force) for rule, breach in reminders]
        return render(payload, notice=notice, refusal="\n\n".join(stops))
    # A reminder that cannot be noted would stop the agent for ever, so it is only said.
    said = "\n".join(f"Engram's rule {rule.id} is about this call: {_text_of(rule)}" for rule, _ in reminders)
    return render(payload, said if can_add_context(payload) else "", notice)


def _explain(rule: GuardedRule, breach: str, advice: str, in_force: InForce) -> str:
    lifting = f"with `engram edit {rule.id}` or `engram archive {rule.id}`"
    if rule.id in in_force.withheld:
        lifting = "and a change to it does not count yet: `engram verify` says what is missing"
    elif rule.upstream:
        lifting = f"in the store `{rule.upstream}`, or by listing it under that upstream's `except` in the policy"
    return (
        f"Engram stopped this call, because it {one_line(breach, 300)}.\n"
        f"The rule {rule.id}: {_text_of(rule)}\n"
        f"{advice} Only a person can lift it, {lifting}."
    )


def _text_of(rule: GuardedRule) -> str:
    if len(rule.text) <= _RULE_CHARACTERS:
        return printable(rule.text)
    return f"{printable(rule.text[:_RULE_CHARACTERS])}… (`engram show {rule.id}` has the rest)"


def _withheld_notice(in_force: InForce, record: Record) -> str:
    """Tells the person, once a chat, of each rule that is not as approved, and whether its guard acts."""
    unsaid = [identifier for identifier in in_force.withheld if identifier not in record.warned]
    if not unsaid:
        return ""
    record.warned += unsaid
    acting = {rule.id for rule in in_force.rules}
    parts = []
    if off := [identifier for identifier in unsaid if identifier not in acting]:
        parts.append(f"withheld, with any guard off: {one_line(', '.join(off), 300)}")
    if on := [identifier for identifier in unsaid if identifier in acting]:
        parts.append(f"withheld, but guarding as last approved: {one_line(', '.join(on), 300)}")
    return f"Engram: not as approved and so {'; and '.join(parts)}. Run `engram verify`."
