"""Saying in words what a key may do, and how that differs between two policies."""

from __future__ import annotations

from typing import NamedTuple

from engram.formats.policy import EVERYTHING, Approver, Policy
from engram.formats.receipt import fingerprint


class KeyChange(NamedTuple):
    name: str
    fingerprint: str
    # What the key could do before, and can after. None if the policy does not list it.
    before: str | None
    after: str | None

    def sentence(self) -> str:
        if self.after is None:
            return f"{self.name} loses the key {self.fingerprint}, which could {self.before}."
        return f"{self.name} may {self.after}, with the key {self.fingerprint}."


def describe_rights(approver: Approver) -> str:
    """Returns a phrase that can follow "may", such as "approve every source"."""
    sources = "every source" if EVERYTHING in approver.sources else ", ".join(approver.sources) or "no source"
    if approver.add_only:
        return f"only add to {sources}"
    return f"approve {sources} and change the policy" if approver.admin else f"approve {sources}"


def key_changes(old: Policy | None, new: Policy) -> list[KeyChange]:
    """Lists the keys whose name or rights differ."""
    earlier = old.approvers if old else {}
    changes = []
    for key, named in (earlier | new.approvers).items():
        before, after = earlier.get(key), new.approvers.get(key)
        change = KeyChange(
            named.name,
            fingerprint(key),
            describe_rights(before) if before else None,
            describe_rights(after) if after else None,
        )
        if change.before != change.after or (before and before.name != named.name):
            changes.append(change)
    return changes
