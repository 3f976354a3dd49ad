"""What may be written with no person at a prompt: by --force, a chat reply or autosave."""

from __future__ import annotations

from collections.abc import Sequence

from engram.approval.consent import Via, has_terminal
from engram.errors import Refused
from engram.guards.guard import Guard
from engram.plans.dependencies import building_on
from engram.plans.plan import Item, Plan, Verdict
from engram.recall.view import View
from engram.records.memory_keys import Load, read_load
from engram.records.trace import Basis

# The caller says that a person agreed, and nobody weighs the plan.
FORCED = (Via.FORCE, Via.CHAT)


def check_force(view: View, plan: Plan, via: Via, digest: str | None) -> None:
    """Refuses an approval with no prompt, unless the `force` of this policy and of each store written allows it."""
    # Autosave has its own settings in the signed policy, and a key that can only add.
    if via in (Via.PROMPT, Via.PIPED, Via.AUTOSAVE) or (via == Via.WEB and has_terminal()):
        return
    written = {change.store for item in plan.candidates for change in item.changes}
    if plan.policy:
        written.add(plan.policy.store)
    settings = {view.policy.force}
    for opened in view.open_stores:
        if opened.store in written:
            settings.add(opened.index.authority.policy.force)
    if "forbid" in settings:
        remedy = "Run this in a terminal, without --force or --reply."
        if via not in FORCED:
            remedy = "A person can approve it with `engram review`, in a terminal."
        raise Refused(f"The policy forbids approval with no prompt. {remedy}")
    if "digest" in settings and not digest:
        raise Refused("The policy demands a digest. Preview with --dry-run, then add --expect DIGEST.")


def hold_back(items: Sequence[Item], via: Via, seen: bool) -> tuple[list[Item], list[Item]]:
    """Returns the items to write now, and those that wait for a person. With `seen`, a digest vouches for the plan."""
    risky = {item.n for item in items if _needs_a_person(item, via, seen)}
    risky |= {item.n for item in building_on(items, risky)}
    return [item for item in items if item.n not in risky], [item for item in items if item.n in risky]


def open_hints(items: Sequence[Item]) -> str:
    """Tells how to answer the hints that still need it. The text is empty if none does."""
    lines = []
    planned = {item.id for item in items if item.verdict == Verdict.ADD}
    for item in filter(_has_open_hints, items):
        # The sentences of one note are bound to be alike. Their hints are shown, and hold nothing back.
        from_a_note = item.proposal and item.proposal.trust in (Basis.NOTE, Basis.CHAT)
        hint = next((hint.id for hint in item.hints if not (from_a_note and hint.id in planned)), None)
        if not hint:
            continue
        lines += [
            f"Candidate {item.n}:",
            f"  | DEPENDS_ON: {hint}   it builds on that memory",
            f"  | UPDATE: {hint}       it adds to that memory",
            f"  | SUPERSEDES: {hint}   it replaces that memory",
            "  | LEVEL: advanced   it is a deeper treatment of the subject",
            "  | UNRELATED: all    it has nothing to do with the hints",
        ]
    opening = "Nothing was written: related memory exists. Add one of these to the candidate, then run it again."
    return "\n".join([opening, *lines]) if lines else ""


def _needs_a_person(item: Item, via: Via, seen: bool) -> bool:
    if via == Via.AUTOSAVE:
        acts = bool(Guard(item.details)) or read_load(item.details) == Load.ALWAYS
        return bool(item.verdict != Verdict.ADD or item.hints or item.warnings or acts)
    if via not in FORCED:
        return False
    # Nobody asked for the repair of a stale memory, so a blind yes does not cover it.
    return item.verdict == Verdict.SUPERSEDE or (bool(item.choices) and not seen)


def _has_open_hints(item: Item) -> bool:
    if not item.hints or not item.proposal or item.proposal.trust == Basis.GUIDANCE:
        return False
    candidate = item.proposal.candidate
    return not (candidate.depends_on or candidate.unrelated or candidate.level.lower() == "advanced")
