"""Open conflicts: a candidate that lost to a higher priority, or two memories that claim one place or disagree."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from engram import limits
from engram.formats.layout import CONFLICTS
from engram.git.location import Store, personal_store
from engram.git.tree import DiskTree, inboxes_of
from engram.index.database import VerifiedMemory
from engram.index.queries import ACTIVE, VERIFIED
from engram.recall.common_results import Conflict, ConflictKind, Side
from engram.recall.explain import _are_rivals, rival_holders, rival_successors
from engram.recall.view import View
from engram.text import content_hash
from engram.trust.serving import precedence

FOLDER = CONFLICTS
# How many of the most alike rules on the other side each rule is compared with.
_COMPARED = 5


def side_of(view: View, entry: VerifiedMemory) -> Side:
    return Side(entry.id, entry.source, view.source_of(entry).priority, entry.visibility, entry.body.text)


def conflict_id(*parts: str) -> str:
    return "conflict-" + content_hash("\0".join(parts))[:10]


def open_conflicts(view: View) -> list[Conflict]:
    conflicts = {conflict.id: conflict for _, conflict in recorded_conflicts(view)}
    keys = Counter(row.key or "" for _, row in view.select(ACTIVE.keyed()))
    for key in sorted(key for key, holders in keys.items() if holders > 1):
        holders = _by_precedence(view, view.holders_of(key))
        for place, holder in enumerate(holders):
            rival = next((other for other in holders[:place] if _are_rivals(view, other, holder)), None)
            if rival:
                conflict = _between(view, rival, holder, key)
                conflicts[conflict.id] = conflict
    if view.count(VERIFIED.superseding_any()) > 1:
        for entry in view.entries(ACTIVE.superseding_any()):
            for rival, _ in rival_successors(view, entry):
                first, second = _by_precedence(view, sorted([entry, rival], key=lambda memory: memory.id))
                conflict = _between(view, first, second, first.fields.get("key", ""))
                conflicts.setdefault(conflict.id, conflict)
    return [*conflicts.values(), *conflicts_with_upstreams(view)]


def conflicts_with_upstreams(view: View) -> list[Conflict]:
    """Finds each memory of the project that has an upstream memory's key, and each rule that contradicts one of its."""
    if not view.workspace or not view.copies.opened:
        return []
    from engram.formats.candidate import Verdict
    from engram.language.verdict import compare

    pairs: dict[tuple[str, str], tuple[VerifiedMemory, VerifiedMemory]] = {}
    for ours in view.entries_in(view.workspace, ACTIVE.keyed()):
        pairs |= {(theirs.id, ours.id): (theirs, ours) for theirs in rival_holders(view, ours) if theirs.upstream}
    keyed = set(pairs)
    rules = ACTIVE.of_type("rule").in_date(view.today)
    own_rules = view.entries_in(view.workspace, rules)
    # `status` comes here, and each rule is read and hashed. With none of our own, there is nothing to compare.
    copies = view.copies.opened if own_rules else []
    upstream_rules = [entry for copy in copies for entry in view.entries_in(copy, rules)]
    for theirs, ours in _most_alike(upstream_rules, own_rules):
        if _are_rivals(view, theirs, ours) and compare(theirs.body.text, ours.body.text).verdict == Verdict.SUPERSEDE:
            pairs[theirs.id, ours.id] = theirs, ours
    conflicts = [
        _between(view, theirs, ours, ours.fields["key"] if ids in keyed else "")
        for ids, (theirs, ours) in pairs.items()
    ]
    return [replace(conflict, kind=ConflictKind.UPSTREAM) for conflict in conflicts]


def way_to_settle(conflict: Conflict) -> str:
    """Says how to end a conflict with an upstream, whose memory cannot be changed here."""
    name, _, identifier = conflict.existing.id.partition(":")
    return (
        f"To follow the upstream, run `engram archive {conflict.challenger.id}`. To keep your own, list {identifier} "
        f"under the `except` of {name} in the policy, and run `engram policy apply`."
    )


def _most_alike(
    upstream: list[VerifiedMemory], own: list[VerifiedMemory]
) -> Iterator[tuple[VerifiedMemory, VerifiedMemory]]:
    """Pairs each of the project's rules with those that share most words with it. A commit has no full-text index."""
    from engram.language.verdict import content_words

    holders = defaultdict(list)
    for place, theirs in enumerate(upstream):
        for word in content_words(theirs.body.text):
            holders[word].append(place)
    for ours in own if upstream else ():
        words = sorted(content_words(ours.body.text))
        for place, _ in Counter(place for word in words for place in holders[word]).most_common(_COMPARED):
            yield upstream[place], ours


def _by_precedence(view: View, entries: list[VerifiedMemory]) -> list[VerifiedMemory]:
    return sorted(entries, key=lambda entry: precedence(view.source_of(entry)), reverse=True)


def _between(view: View, first: VerifiedMemory, second: VerifiedMemory, key: str) -> Conflict:
    return Conflict(
        conflict_id(first.id, second.id), key, ConflictKind.MEMORY, side_of(view, first), side_of(view, second)
    )


def recorded_conflicts(view: View) -> Iterator[tuple[Store, Conflict]]:
    """Yields those whose winner is still active, and whose sides the reader may both see, with where each is kept."""
    for store in dict.fromkeys([view.open_stores[0].store, personal_store()]):
        for place in inboxes_of(store):
            tree = DiskTree(place.path)
            for name in sorted(tree.entries(FOLDER)):
                # Any program can write here, so a record that does not fit is passed over.
                with suppress(ValueError, KeyError, TypeError, RecursionError, OverflowError):
                    record = json.loads(tree.read(f"{FOLDER}/{name}", limits.NOTE_BYTES) or b"")
                    if conflict := _still_open(view, store, name.removesuffix(".json"), record):
                        yield place, conflict


def _still_open(view: View, store: Store, identifier: str, record: dict[str, Any]) -> Conflict | None:
    side = record["challenger"]
    challenger = Side(
        str(side["id"]), str(side["source"]), int(side["priority"]), str(side["visibility"]), str(side["text"])
    )
    winner = view.get(str(record["existing"]))
    if not winner or not winner.is_active or record["project"] not in view.project_ids:
        return None
    if not view.may_read(store, challenger.source, challenger.visibility):
        return None
    return Conflict(identifier, str(record["key"]), ConflictKind.CANDIDATE, side_of(view, winner), challenger)
