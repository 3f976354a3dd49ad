"""What may be written with no person at a prompt: by --force, a chat reply or autosave."""

from __future__ import annotations

from collections.abc import Sequence

from engram.errors import Refused
from engram.plans.dependencies import building_on
from engram.plans.plan import Item
from engram.records.policy import Policy

FORCED = ("force", "chat")


def check_force(policy: Policy, digest: str | None) -> None:
    if policy.force == "forbid":
        raise Refused("The policy forbids approval with no prompt. Run this in a terminal, without --force or --reply.")
    if policy.force == "digest" and not digest:
        raise Refused("The policy demands a digest. Preview with --dry-run, then add --expect DIGEST.")


def hold_back(items: Sequence[Item], via: str) -> tuple[list[Item], list[Item]]:
    """The items to write now, and those that wait for a person."""
    risky = {item.n for item in items if _needs_a_person(item, via)}
    risky |= {item.n for item in building_on(items, risky)}
    return [item for item in items if item.n not in risky], [item for item in items if item.n in risky]


def open_hints(items: Sequence[Item]) -> str:
    """How to answer the hints that still need it. Empty if none does."""
    lines = []
    for item in filter(_has_open_hints, items):
        hint = item.hints[0].id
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


def _needs_a_person(item: Item, via: str) -> bool:
    if via == "autosave":
        return bool(item.verdict != "ADD" or item.hints or item.warnings)
    return via in FORCED and item.verdict == "SUPERSEDE"


def _has_open_hints(item: Item) -> bool:
    if not item.hints or not item.proposal or item.proposal.trust == "guidance":
        return False
    candidate = item.proposal.candidate
    return not (candidate.depends_on or candidate.unrelated or candidate.level.lower() == "advanced")
