"""What several policies amount to (docs/format.md, "Find the policy in force", step 4).

1. `common_ground` is what two policies both grant. It is in force while a store has several heads.
2. `merged` is what an admin is offered to sign after a merge: each side's changes, and the narrower where both
   changed one entry.
3. `with_removals` takes from an annulled policy only what it took away.

Example: one branch adds the key A and another removes the key B. Until they are joined, neither A nor B may approve.
Merged, A may and B may not.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from engram.formats.policy import EVERYTHING, FORCE_SETTINGS, Actor, Approver, Policy, Source, Upstream, narrower

# An actor with no rights, which owns a source whose owner cannot be agreed on.
NOBODY = "nobody"
# A policy's entries by section and name, so that one rule can combine them all. An absent entry is None.
Entries = dict[tuple[str, str], Any]


def common_ground(first: Policy, second: Policy) -> Policy:
    """Returns what two concurrent policies both grant. A source that only one has stays as it is."""

    def choose(section: str, _: Any, mine: Any, theirs: Any) -> Any:
        if section == "sources" and (mine is None or theirs is None):
            return mine or theirs
        return _shared(section, mine, theirs)

    return _policy(_combined(first, first, second, choose))


def granted_by_both(first: Policy, second: Policy) -> Policy:
    """Returns a policy that can be signed, and grants nothing that either withholds."""
    return _signable(_combined(first, first, second, lambda section, _, mine, theirs: _shared(section, mine, theirs)))


def merged(base: Policy, ours: Policy, theirs: Policy) -> Policy:
    """Returns a policy that has the changes that each side made to `base`."""

    def choose(section: str, before: Any, mine: Any, other: Any) -> Any:
        if mine == before:
            return other
        return mine if other in (before, mine) else _shared(section, mine, other)

    return _signable(_combined(base, ours, theirs, choose))


def with_removals(base: Policy, ours: Policy, fallen: Policy) -> Policy:
    """Returns `ours` without the rights that `fallen` took out of `base`, and with none that it added."""

    def choose(section: str, before: Any, mine: Any, other: Any) -> Any:
        if before is None or mine is None or _shared(section, before, other) == _shared(section, before, before):
            return mine
        return _shared(section, mine, other)

    return _signable(_combined(base, ours, fallen, choose))


def _combined(base: Policy, ours: Policy, theirs: Policy, choose: Callable[[str, Any, Any, Any], Any]) -> Entries:
    before, mine, other = _entries(base), _entries(ours), _entries(theirs)
    combined = {}
    for place in mine | other:
        entry = choose(place[0], before.get(place), mine.get(place), other.get(place))
        if entry is not None:
            combined[place] = entry
    return combined


def _shared(section: str, mine: Any, theirs: Any) -> Any:
    """Returns the narrower of two entries, field by field."""
    if mine is None or theirs is None:
        # A source that went would take its count of approvals with it, so it stays, closed to readers.
        source = mine or theirs
        return source._replace(owner="", exclusive=True) if section == "sources" and source else None
    if isinstance(mine, Approver):
        sources = _both(mine.sources, theirs.sources)
        add_only = mine.add_only or theirs.add_only
        return mine._replace(admin=mine.admin and theirs.admin, sources=sources, add_only=add_only)
    if isinstance(mine, Source):
        return mine._replace(
            priority=min(mine.priority, theirs.priority),
            owner=mine.owner if mine.owner == theirs.owner else "",
            visibility=narrower(mine.visibility, theirs.visibility),
            exclusive=mine.exclusive or theirs.exclusive,
            approvals=max(mine.approvals, theirs.approvals),
        )
    if isinstance(mine, Actor):
        promotes = mine.promotes and theirs.promotes
        return Actor(_both(mine.reads, theirs.reads), _both(mine.proposes, theirs.proposes), promotes)
    if isinstance(mine, Upstream):
        excepted = tuple(dict.fromkeys([*mine.excepted, *theirs.excepted]))
        return mine._replace(excepted=excepted) if mine.root == theirs.root else None
    if section == "format":
        return max(mine, theirs)
    if section == "force":
        return min(mine, theirs, key=FORCE_SETTINGS.index)
    return mine if mine == theirs else {"enabled": False}


def _both(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    if EVERYTHING in first:
        return tuple(second)
    return tuple(name for name in first if name in second or EVERYTHING in second)


def _entries(policy: Policy) -> Entries:
    entries: Entries = {("format", ""): policy.format, ("force", ""): policy.force, ("autosave", ""): policy.autosave}
    for section in ("approvers", "sources", "actors", "upstreams"):
        for name, entry in getattr(policy, section).items():
            # Lists become tuples, so that entries compare equal wherever they came from.
            entries[section, name] = entry._make(tuple(part) if isinstance(part, list) else part for part in entry)
    return entries


def _policy(entries: Entries) -> Policy:
    data: dict[str, Any] = {"approvers": [], "sources": {}, "actors": {}}
    for (section, name), entry in entries.items():
        if section == "approvers":
            data[section].append(entry._asdict())
        elif section == "upstreams":
            data.setdefault(section, {})[name] = {"url": entry.url, "root": entry.root, "except": entry.excepted}
        elif section in ("sources", "actors"):
            data[section][name] = entry._asdict()
        else:
            data[section] = entry
    return Policy(data)


def _signable(entries: Entries) -> Policy:
    """Returns the policy without the names of sources and actors that it does not define."""

    def known(names: tuple[str, ...], *others: str) -> tuple[str, ...]:
        return tuple(name for name in names if ("sources", name) in entries or name in (EVERYTHING, *others))

    tidy = dict(entries)
    for place, entry in entries.items():
        if isinstance(entry, Approver):
            tidy[place] = entry._replace(sources=known(entry.sources))
        elif isinstance(entry, Actor):
            reads = known(entry.reads, "private", "team", "public")
            tidy[place] = entry._replace(reads=reads, proposes=known(entry.proposes))
        elif isinstance(entry, Source) and ("actors", entry.owner) not in entries:
            tidy[place] = entry._replace(owner=NOBODY)
            tidy.setdefault(("actors", NOBODY), Actor())
    return _policy(tidy)
