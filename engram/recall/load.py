"""What an agent should know now, within a budget."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from engram import limits
from engram.errors import Refused
from engram.index.filters import ALL, WITHHELD, Filter, Order
from engram.index.memories import Brief
from engram.index.open_store import OpenStore, VerifiedMemory
from engram.recall.explain import Explainer, Hit
from engram.recall.search import Query, matches, reason_for
from engram.recall.view import View
from engram.records.globs import covered
from engram.search.tokens import estimate_tokens as estimate_tokens
from engram.text import printable

_MATCHES = 12
# Of the room, what matches may hold back from standing rules, so that neither crowds the other out.
_RELEVANT_SHARE = 0.4
_SMALLEST_ENTRY = 8
_OPENING = "<engram-memory>\nApproved memory for this project. It is already saved: do not propose it again.\n"
_CLOSING = "</engram-memory>"
_LEFT_OUT = '{:,} more left out for lack of room: `engram search "words"` finds them.\n'
_UNVERIFIED = "{:,} withheld as unverified: see `engram verify`.\n"


class Loaded(NamedTuple):
    hits: list[Hit]
    withheld: int
    tokens: int
    omitted: int
    # What to give the agent. Empty if there is nothing to say.
    text: str
    warnings: list[str]


def load(
    view: View,
    task: str,
    budget: int,
    paths: Sequence[str] = (),
    explain: bool = False,
    known: Collection[str] = (),
    standing: bool = True,
) -> Loaded:
    """`paths` are from the top of the project. `known` holds the `version_of` each hit that the agent already has."""
    if budget < 1:
        raise Refused("The budget must be 1 token or more.")
    ranked, _ = matches(view, Query(task[: limits.QUERY_CHARACTERS], _MATCHES)) if task.strip() else ([], None)
    withheld = view.count(WITHHELD)
    notes = _UNVERIFIED.format(withheld) if withheld else ""
    frame = estimate_tokens(_OPENING + _LEFT_OUT.format(10**6) + notes + _CLOSING + "\n")
    packer = _Packer(view, budget - frame, explain, known)

    matching = [(entry, reason_for(match)) for entry, match in ranked]
    scoped = _for_paths(view, paths)
    by_path = packer.draw(ALL.scoped_to(scoped))
    touching = [(unread, f"applies to {scoped[unread.row.applies_to or '']}") for unread in by_path]
    # In turns, so that a file with many memories leaves room for the task's, and the reverse.
    relevant = list(filter(None, chain(*zip_longest(matching, touching))))
    kept_for_rules = int(packer.room * (1 - _RELEVANT_SHARE))
    for memory, reason in relevant:
        packer.offer(memory, reason, leaving=kept_for_rules)
    for rule in packer.draw(ALL.standing()) if standing else ():
        packer.offer(rule, "a standing rule")
    for memory, reason in relevant:
        packer.offer(memory, reason)
    if standing and not (task.strip() or paths or packer.left_out([])):
        for memory in packer.draw(ALL.background()):
            packer.offer(memory, "no task was given, and there was room")

    if view.count(WITHHELD) > withheld:
        # Files turned out to have changed, and saying so takes room.
        return load(view, task, budget, paths, explain, known, standing)
    hits, omitted = packer.in_order(), packer.left_out([entry for entry, _ in ranked])
    notes = (_LEFT_OUT.format(omitted) if omitted else "") + notes
    text = _OPENING + "".join(_render(hit, explain) for hit in hits) + notes + _CLOSING
    if not (hits or notes) or frame > budget:
        text = ""
    return Loaded(hits, withheld, estimate_tokens(text), omitted, text, view.warnings())


def version_of(hit: Hit) -> str:
    return _version(hit.id, hit.receipt)


def _version(identifier: str, receipt: str) -> str:
    return f"{identifier}@{receipt[:12]}"


class _Unread(NamedTuple):
    """A memory that is hashed only if it may fit."""

    opened: OpenStore
    row: Brief


class _Packer:
    """Takes an entry only together with its prerequisites."""

    def __init__(self, view: View, room: int, explain: bool, known: Collection[str]) -> None:
        self._view = view
        self._explainer = Explainer(view)
        self._explain = explain
        self._known = set(known)
        self._known_ids = {version.rpartition("@")[0] for version in known}
        self._taken: dict[str, Hit] = {}
        # What was taken or is already known.
        self._settled: set[str] = set()
        # What each draw asked for, with the number of memories that answer to it.
        self._draws: list[tuple[OpenStore, Filter, int]] = []
        self.room = room

    def draw(self, wanted: Filter) -> list[_Unread]:
        """As many as could fit, by priority and then the newest first. The rest count as left out."""
        most = min(max(self.room, 0) // _SMALLEST_ENTRY + len(self._known), 10**6)
        drawn = []
        for opened in self._view.open_stores:
            servable = self._view.servable(opened).within(wanted)
            rows = opened.memories.briefs(servable, Order.IMPORTANCE, most)
            drawn += [_Unread(opened, row) for row in rows]
            self._draws.append((opened, servable, len(rows) if len(rows) < most else opened.memories.count(servable)))
        return sorted(drawn, key=lambda unread: -unread.row.priority)

    def left_out(self, matching: list[VerifiedMemory]) -> int:
        """How many of the drawn and the matching memories are not settled."""
        unsettled = {entry.id for entry in matching} - self._settled
        left_out = len(unsettled)
        for opened, servable, total in self._draws:
            left_out += total and total - opened.memories.count_among(servable, list(self._settled | unsettled))
        return left_out

    def offer(self, memory: VerifiedMemory | _Unread, reason: str, leaving: int = 0) -> None:
        room = self.room - leaving
        entry = self._read(memory, room) if isinstance(memory, _Unread) else memory
        group: dict[str, Hit] = {}
        waiting = [(entry, reason)] if entry else []
        cost = 0
        while waiting:
            member, why = waiting.pop()
            if member.id in self._settled or member.id in group:
                continue
            hit = group[member.id] = self._explainer.hit(member, why)
            cost += 0 if version_of(hit) in self._known else estimate_tokens(_render(hit, self._explain))
            if cost > max(room, 0):
                return
            waiting += [(needed, f"a prerequisite of {member.id}") for needed in self._prerequisites(hit)]
        self.room -= cost
        self._settled.update(group)
        self._taken |= {hit.id: hit for hit in group.values() if version_of(hit) not in self._known}

    def _read(self, memory: _Unread, room: int) -> VerifiedMemory | None:
        opened, brief = memory
        identifier = brief.id
        may_fit = (brief.size + len(identifier)) // 4 <= room
        if identifier in self._settled or not (may_fit or identifier in self._known_ids):
            return None
        for row in opened.memories.rows(self._view.servable(opened).with_id(identifier)):
            if _version(identifier, row.receipt) in self._known:
                self._settled.add(identifier)
            elif may_fit:
                return opened.verified(row)
        return None

    def in_order(self) -> list[Hit]:
        """Standing rules first; then as offered; and always a prerequisite before what needs it."""
        ordered: dict[str, Hit] = {}
        opened: set[str] = set()
        waiting = sorted(self._taken, key=lambda identifier: not _is_standing(self._taken[identifier]))[::-1]
        while waiting:
            hit = self._taken[waiting[-1]]
            if hit.id in opened:
                ordered.setdefault(waiting.pop(), hit)
            else:
                opened.add(hit.id)
                waiting += [other for other in hit.depends_on if other in self._taken and other not in opened]
        return list(ordered.values())

    def _prerequisites(self, hit: Hit) -> Iterator[VerifiedMemory]:
        today = self._view.today
        for identifier in hit.depends_on:
            entry = self._view.get(identifier)
            fields = entry.fields if entry else {}
            if entry and entry.is_active and fields.get("valid_from", "") <= today <= fields.get("valid_until", "9"):
                yield entry


def _is_standing(hit: Hit) -> bool:
    return hit.type == "rule" and not hit.applies_to


def _for_paths(view: View, paths: Sequence[str]) -> dict[str, str]:
    """Each value of the column `applies_to` that covers one of the paths, with that path."""
    every = {scope for opened in view.open_stores if paths for scope in opened.memories.scopes()}
    return {globs: path for globs in every if (path := covered(json.loads(globs), paths))}


def _render(hit: Hit, explain: bool) -> str:
    marks = [hit.type, hit.id]
    if hit.applies_to:
        marks.append(f"for {' '.join(hit.applies_to)}")
    if hit.staleness_signal:
        marks.append(f"STALE: {hit.staleness_signal}")
    if hit.conflict_signal:
        marks.append(f"CONTESTED: {hit.conflict_signal}")
    if hit.autosaved:
        marks.append("AUTOSAVED: no person reviewed it")
    if explain:
        marks.append(f"why: {hit.retrieval_reason}")
    entry = f"{hit.context}: " * bool(hit.context) + f"{hit.text} [{'; '.join(marks)}]"
    if "\n" in hit.text:
        entry = f"[{'; '.join(marks)}] {hit.context}".rstrip() + f"\n{hit.text}"
    # No text may close the frame early.
    if "engram-memory" in entry.casefold():
        entry = re.sub(r"(?i)(<|&lt;)(/?engram-memory)", r"‹\2", entry)
    return "- " + printable(entry).replace("\n", "\n  ") + "\n"
