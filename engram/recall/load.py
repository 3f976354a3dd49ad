"""What an agent should know now, within a budget."""

from __future__ import annotations

import json
import os
import re
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from engram import limits
from engram.errors import Refused
from engram.recall.explain import Explainer, Hit
from engram.recall.globs import applies
from engram.recall.library import Library
from engram.recall.search import Query, matches, reason_for
from engram.recall.shelf import Entry, Shelf
from engram.text import printable

_MATCHES = 12
# Of the budget, what matches may hold back from standing rules, so that neither crowds the other out.
_RELEVANT_SHARE = 0.4
_STANDING = "type = 'rule' AND applies_to IS NULL"
_ENTRY_OVERHEAD = 8
_OPENING = "<engram-memory>\nApproved memory for this project. It is already saved: do not propose it again.\n"
_CLOSING = "</engram-memory>"
_LEFT_OUT = '{:,} more left out for lack of room: `engram search "words"` finds them.\n'
_WITHHELD = "{:,} withheld as unverified: see `engram verify`.\n"


class Loaded(NamedTuple):
    hits: list[Hit]
    withheld: int
    tokens: int
    omitted: int
    # What to give the agent. Empty if there is nothing to say.
    text: str
    warnings: list[str]


def estimate_tokens(text: str) -> int:
    """Four bytes of UTF-8 to a token for ASCII; a token for each other character."""
    plain = len(text.encode("ascii", errors="ignore"))
    return -(-plain // 4) + len(text) - plain


def load(
    library: Library,
    task: str,
    budget: int,
    paths: Sequence[str] = (),
    explain: bool = False,
    known: Collection[str] = (),
) -> Loaded:
    """`known` holds the `version_of` each hit that the agent already has."""
    if budget < 1:
        raise Refused("The budget must be 1 token or more.")
    paths = [_in_project(library, path) for path in paths]
    relevant = [(entry, f"applies to {path}") for entry, path in _for_paths(library, paths)]
    if task.strip():
        ranked, _ = matches(library, Query(task[: limits.QUERY_CHARACTERS], _MATCHES))
        relevant += [(entry, reason_for(match)) for entry, match in ranked]
    frame = estimate_tokens(_OPENING + _CLOSING + _LEFT_OUT.format(10**6) + _WITHHELD.format(10**6))
    packer = _Packer(library, budget - frame, explain, known)

    for entry, reason in relevant:
        packer.offer(entry, reason, room=min(packer.room, int(budget * _RELEVANT_SHARE) - packer.used))
    rules, rule_count = _standing_rules(library, budget // _ENTRY_OVERHEAD + len(known))
    for shelf, row in rules:
        if f"{row['id']}@{row['receipt'][:12]}" in known:
            packer.settled[row["id"]] = True
        elif row["size"] // 4 + _ENTRY_OVERHEAD <= packer.room and (rule := shelf.verified(row)):
            packer.offer(rule, "a standing rule", packer.room)
    for entry, reason in relevant:
        packer.offer(entry, reason, packer.room)

    others = {entry.id for entry, _ in relevant if not _is_standing(entry) and entry.id not in packer.settled}
    omitted = max(0, rule_count - sum(packer.settled.values())) + len(others)
    withheld = library.count("status != 'ok' AND lifecycle = 'active'")
    hits = packer.in_order()
    notes = (_LEFT_OUT.format(omitted) if omitted else "") + (_WITHHELD.format(withheld) if withheld else "")
    text = _OPENING + "".join(_render(hit, explain) for hit in hits) + notes + _CLOSING if hits or notes else ""
    if estimate_tokens(text) > budget:
        text = ""
    return Loaded(hits, withheld, estimate_tokens(text), omitted, text, library.warnings())


def version_of(hit: Hit) -> str:
    return f"{hit.id}@{hit.receipt[:12]}"


class _Packer:
    """Takes an entry only together with its prerequisites."""

    def __init__(self, library: Library, room: int, explain: bool, known: Collection[str]) -> None:
        self._library = library
        self._explainer = Explainer(library)
        self._explain = explain
        self._known = known
        self._taken: dict[str, Hit] = {}
        self.room = room
        self.used = 0
        # Each id that was taken or is already known, and whether it is a standing rule.
        self.settled: dict[str, bool] = {}

    def offer(self, entry: Entry, reason: str, room: int) -> None:
        group: dict[str, tuple[Entry, Hit]] = {}
        waiting = [(entry, reason)]
        cost = 0
        while waiting and cost <= room:
            member, why = waiting.pop()
            if member.id in self.settled or member.id in group:
                continue
            hit = self._explainer.hit(member, why)
            group[member.id] = member, hit
            cost += 0 if version_of(hit) in self._known else estimate_tokens(_render(hit, self._explain))
            waiting += [(needed, f"a prerequisite of {member.id}") for needed in self._prerequisites(hit)]
        if cost <= room:
            self.room -= cost
            self.used += cost
            for member, hit in group.values():
                self.settled[member.id] = _is_standing(member)
                if version_of(hit) not in self._known:
                    self._taken[member.id] = hit

    def in_order(self) -> list[Hit]:
        """Standing rules first; then as offered; and always a prerequisite before what needs it."""
        ordered: dict[str, Hit] = {}
        opened: set[str] = set()
        waiting = sorted(self._taken, key=lambda identifier: not self.settled[identifier])[::-1]
        while waiting:
            hit = self._taken[waiting[-1]]
            if hit.id in opened:
                ordered.setdefault(waiting.pop(), hit)
            else:
                opened.add(hit.id)
                waiting += [other for other in hit.depends_on if other in self._taken and other not in opened]
        return list(ordered.values())

    def _prerequisites(self, hit: Hit) -> Iterator[Entry]:
        today = self._library.today
        for identifier in hit.depends_on:
            entry = self._library.get(identifier)
            fields = entry.fields if entry else {}
            if entry and entry.is_active and fields.get("valid_from", "") <= today <= fields.get("valid_until", "9"):
                yield entry


def _is_standing(entry: Entry) -> bool:
    return entry.fields["type"] == "rule" and not entry.fields.get("applies_to")


def _standing_rules(library: Library, most: int) -> tuple[list[tuple[Shelf, sqlite3.Row]], int]:
    rules = []
    total = 0
    for shelf in library.shelves:
        where, parameters = library.servable(shelf).also(_STANDING)
        rows = shelf.select(where, parameters, f"ORDER BY priority DESC, updated DESC, id LIMIT {min(most, 10**6)}")
        rules += [(shelf, row) for row in rows]
        total += shelf.index.rows(f"SELECT count(*) FROM memories WHERE {where}", *parameters)[0][0]
    rules.sort(key=lambda pair: -pair[1]["priority"])
    return rules, total


def _for_paths(library: Library, paths: Sequence[str]) -> Iterator[tuple[Entry, str]]:
    for shelf in library.shelves if paths else ():
        sql = "SELECT DISTINCT applies_to FROM memories WHERE applies_to IS NOT NULL"
        for (globs,) in shelf.index.rows(sql):
            if path := next((path for path in paths if applies(json.loads(globs), path)), None):
                wanted = library.servable(shelf).also("applies_to = ?", globs)
                for row in shelf.select(*wanted, tail="ORDER BY priority DESC, id"):
                    if entry := shelf.verified(row):
                        yield entry, path


def _in_project(library: Library, path: str) -> str:
    """A path as given from the working directory, or from the project's top, with `/`."""
    project = library.shelves[0].store.project
    path = path.replace("\\", "/")
    absolute = os.path.realpath(path)
    from_top = not os.path.lexists(absolute) and os.path.lexists(os.path.join(project, path))
    if absolute.startswith(project + os.sep) and not from_top:
        return os.path.relpath(absolute, project).replace(os.sep, "/")
    return path.removeprefix("./")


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
    entry = re.sub(r"(?i)(<|&lt;)(/?engram-memory)", r"‹\2", printable(entry))
    return "- " + entry.replace("\n", "\n  ") + "\n"
