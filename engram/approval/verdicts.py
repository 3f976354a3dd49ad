"""The verdict on one candidate: from what it names, then its key, then its words."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from engram.approval.plan import HintKind, Route, Verdict, route_of
from engram.approval.results import Hint, Item, Nearby
from engram.errors import Refused
from engram.formats.candidate import LIST_KEYS, Candidate
from engram.formats.globs import can_overlap
from engram.formats.memory import Scope, make_id
from engram.formats.memory_keys import read_lines, title_for
from engram.formats.policy import narrower
from engram.gates.paths import collision_key
from engram.index.database import VerifiedMemory
from engram.index.queries import ACTIVE
from engram.language.verdict import Comparison, compare, content_words, fingerprint
from engram.recall.common_results import Conflict, Side
from engram.recall.conflicts import conflict_id, side_of
from engram.recall.explain import compete
from engram.recall.view import View
from engram.text import one_line, overlap
from engram.trust.serving import precedence

_MOST_HINTS = 3


class Decision(NamedTuple):
    verdict: Verdict
    reason: str
    targets: Sequence[VerifiedMemory] = ()
    hints: Sequence[Hint] = ()
    nearest: Sequence[Nearby] = ()
    # For a NOOP: the target says the very same.
    identical: bool = False
    warnings: Sequence[str] = ()


def decide(view: View, known: Neighbours, candidate: Candidate, route: Route, plain_add: bool) -> Decision:
    """Gives the verdict on a candidate. With `plain_add`, only a memory that outranks it can stand in its way."""
    if candidate.update and candidate.supersedes:
        raise Refused("schema: a candidate has UPDATE or SUPERSEDES, not both.")
    holders = rivals_for_key(view, known, candidate.key, route.source, candidate.applies_to)
    stronger = [entry for entry in holders if outranks(view, entry, route)]
    if stronger:
        return Decision(Verdict.CONFLICT, f"{stronger[0].id} holds the key `{candidate.key}`", stronger)
    if plain_add:
        return Decision(Verdict.ADD, "as asked", holders)
    if candidate.update or candidate.supersedes:
        field = "UPDATE" if candidate.update else "SUPERSEDES"
        target = known.require_active(candidate.update or candidate.supersedes, field)
        return _on_named(view, target, candidate, route, holders)
    if holders:
        same = len(holders) == 1 and holders[0].source == route.source and holders[0].store == route.store
        comparison = _compare(holders[0], candidate)
        if same and comparison.verdict == Verdict.NOOP and not _outlives(view, candidate, holders[0]):
            return _duplicate(holders[0], candidate, route, comparison)._replace(identical=True)
        return Decision(Verdict.SUPERSEDE, f"both answer the key `{candidate.key}`", holders)
    return _by_words(view, known.like(candidate, route), candidate, route)


def lookalikes(known: Neighbours, entry: VerifiedMemory) -> list[Hint]:
    """Gives the hints for a file written by hand, which gets no verdict of its own."""
    compared = ((other, compare(other.body.text, entry.body.text)) for other in known.beside(entry))
    close = [other for other, found in compared if found.verdict != Verdict.ADD or found.hint == HintKind.DUPLICATE]
    return [Hint(other.id, HintKind.DUPLICATE, other.body.title) for other in close[:_MOST_HINTS]]


def rivals_for_key(
    view: View, known: Neighbours, key: str, source: str, globs: Sequence[str] = ()
) -> list[VerifiedMemory]:
    """Finds the memories that claim a key for some of the same files. No globs means every file."""
    rivals = []
    for entry in known.holders_of(key) if key else ():
        if compete(view, entry.source, source) and can_overlap(entry.fields.get("applies_to", ()), globs):
            rivals.append(entry)
    return rivals


def outranks(view: View, entry: VerifiedMemory, route: Route) -> bool:
    """Says whether a memory prevails over a candidate that goes by this route."""
    # A personal memory cannot retire one that the whole team relies on.
    if route.store.personal and not entry.store.personal:
        return True
    return precedence(view.source(entry.source)) > precedence(view.source(route.source))


def in_conflict(view: View, item: Item, candidate: Candidate, route: Route, decision: Decision) -> Item:
    """Returns the item blocked, with the conflict that it lost."""
    winner = side_of(view, decision.targets[0])
    priority = view.source(route.source).priority
    loser_id = make_id(title_for(candidate.text), candidate.text)
    loser = Side(loser_id, route.source, priority, route.visibility, candidate.text)
    identifier = conflict_id(winner.id, route.source, candidate.text)
    theirs, ours = view.source(winner.source), view.source(route.source)
    ranks = f"(priority {winner.priority}) prevails over {route.source} ({priority})"
    if theirs.approvals > ours.approvals:
        ranks = f"({theirs.approvals} approvers) prevails over {route.source} ({ours.approvals})"
    return replace(
        item,
        id=loser.id,
        target=winner.id,
        store=route.store,
        scope=route.scope,
        visibility=route.visibility,
        source=route.source,
        conflict=Conflict(identifier, candidate.key, "candidate", winner, loser),
        blocked=f"conflict: {decision.reason}, and {winner.source} {ranks}. Take it up with {theirs.owner}.",
    )


def _on_named(
    view: View, target: VerifiedMemory, candidate: Candidate, route: Route, holders: list[VerifiedMemory]
) -> Decision:
    if outranks(view, target, route):
        return Decision(Verdict.CONFLICT, f"it would change {target.id}", [target])
    if not compete(view, target.source, route.source):
        raise Refused(f"policy: {target.id} belongs to another agent's private source.")
    others = [entry for entry in holders if entry.id != target.id]
    if candidate.supersedes:
        return Decision(Verdict.SUPERSEDE, "the candidate names it", [target, *others])
    if others:
        raise Refused(f"KEY: {others[0].id} already holds it. Supersede that memory, or drop the key.")
    if (target.store, target.visibility) != (route.store, route.visibility):
        raise Refused(f"UPDATE: {target.id} is {target.visibility}, {target.fields['scope']} memory. Match its SCOPE.")
    comparison = _compare(target, candidate)
    if comparison.verdict == Verdict.NOOP:
        return _duplicate(target, candidate, route, comparison, named=True)
    return Decision(Verdict.UPDATE, "the candidate names it", [target])


def _by_words(view: View, entries: list[VerifiedMemory], candidate: Candidate, route: Route) -> Decision:
    compared = [(entry, _compare(entry, candidate)) for entry in entries]
    compared.sort(key=lambda pair: (pair[1].verdict != Verdict.NOOP, -pair[1].similarity, pair[0].id))
    decision = _first_related(view, compared, candidate, route)
    nearest = []
    for entry, comparison in compared:
        # A draft of this same batch has no receipt yet.
        if entry.receipt and entry not in decision.targets and comparison.similarity >= NEARBY_FROM:
            nearest.append(as_nearby(entry))
    return decision._replace(nearest=nearest[:MOST_NEARBY])


def _first_related(
    view: View, compared: list[tuple[VerifiedMemory, Comparison]], candidate: Candidate, route: Route
) -> Decision:
    hints = []
    for entry, comparison in compared:
        # The same words may hold in one place and not in another.
        same_place = (
            set(entry.fields.get("applies_to", ())) == set(candidate.applies_to)
            and (not candidate.context or not entry.body.context or entry.body.context == candidate.context)
            and ("project" in entry.fields) == (route.project is not None)
        )
        if comparison.verdict == Verdict.NOOP and _outlives(view, candidate, entry):
            continue
        # A memory for some files does not already say what holds for all of them.
        if comparison.verdict == Verdict.NOOP and (candidate.applies_to or not entry.fields.get("applies_to")):
            return _duplicate(entry, candidate, route, comparison)
        if entry.id in (*candidate.unrelated, *candidate.depends_on):
            continue
        if comparison.verdict == Verdict.SUPERSEDE and same_place:
            verdict = Verdict.CONFLICT if outranks(view, entry, route) else Verdict.SUPERSEDE
            return Decision(verdict, comparison.reason, [entry])
        if comparison.verdict == Verdict.UPDATE and same_place and entry.source == route.source:
            return Decision(Verdict.UPDATE, comparison.reason, [entry])
        # Sentences of one note are bound to be about each other.
        if (
            comparison.verdict != Verdict.ADD
            or comparison.hint == HintKind.DUPLICATE
            or (comparison.hint and entry.receipt)
        ):
            hints.append(Hint(entry.id, comparison.hint or HintKind.DUPLICATE, entry.body.title))
    return Decision(Verdict.ADD, "it is new", hints=hints[:_MOST_HINTS])


def _outlives(view: View, candidate: Candidate, entry: VerifiedMemory) -> bool:
    """Says whether a candidate with no end date meets a memory that has expired, and so tells agents nothing."""
    return "valid_until" not in candidate.metadata and str(entry.fields.get("valid_until", view.today)) < view.today


def _compare(entry: VerifiedMemory, candidate: Candidate) -> Comparison:
    statement, notes = split_notes(entry.body.text)
    whole = compare(entry.body.text, candidate.text)
    return (
        compare(statement, candidate.text) if notes and whole.verdict not in (Verdict.NOOP, Verdict.UPDATE) else whole
    )


def _duplicate(
    entry: VerifiedMemory, candidate: Candidate, route: Route, comparison: Comparison, named: bool = False
) -> Decision:
    """Decides on words that are known, which can still bring a key, a guard, a prerequisite or an end date."""
    single = {"key": candidate.key, "level": candidate.level, "load": candidate.load}
    single["guard_action"] = candidate.guard_action
    for name in ("review_after", "valid_until", "source_files"):
        single[name] = candidate.metadata.get(name, "")
    lists = ["depends_on", *LIST_KEYS]
    if named:
        # A memory that a person saved does not start to follow a file that happens to say the same.
        single["follows"] = candidate.follows
        lists += ["tags", "applies_to"]

    new = []
    for name, value in single.items():
        if value and str(entry.fields.get(name, "")).casefold() != str(value).casefold():
            new.append(name)
    for name in lists:
        if set(getattr(candidate, name)) - set(read_lines(entry.fields.get(name))):
            new.append(name)
    if new and (named or entry.source == route.source):
        return Decision(Verdict.UPDATE, f"it adds {', '.join(new)}", [entry])
    return Decision(Verdict.NOOP, comparison.reason, [entry], identical=comparison.identical)


# The memory that a candidate is compared with: the store's, as the batch so far would leave it.

_NEIGHBOURS = 12
_RAREST_WORDS = 6
_RECENT_PER_WORD = 30
MOST_NEARBY = 3
# Below this similarity, two texts share little more than a word.
NEARBY_FROM = 0.2
_NEARBY_CHARACTERS = 1000


class Neighbours:
    def __init__(self, view: View, within_batch: bool = True) -> None:
        self._view = view
        self._within_batch = within_batch
        self._drafts: dict[str, VerifiedMemory] = {}
        self._folded_ids: set[str] = set()
        self._by_word: dict[str, list[str]] = defaultdict(list)
        self._by_text: dict[str, list[str]] = defaultdict(list)
        self._by_key: dict[str, list[str]] = defaultdict(list)
        # The number of the item that drafted each id last.
        self.drafted_by: dict[str, int] = {}

    def put(self, entry: VerifiedMemory, n: int, comparable: bool = True) -> None:
        self._drafts[entry.id] = entry
        self._folded_ids.add(collision_key(entry.id))
        self.drafted_by[entry.id] = n
        if key := entry.fields.get("key"):
            self._by_key[key.casefold()].append(entry.id)
        if comparable:
            self._by_text[fingerprint(entry.body.text)].append(entry.id)
            for word in content_words(entry.body.text) if self._within_batch else ():
                self._by_word[word].append(entry.id)

    def get(self, identifier: str) -> VerifiedMemory | None:
        return self._drafts.get(identifier) or self._view.get(identifier)

    def is_drafted(self, identifier: str) -> bool:
        return collision_key(identifier) in self._folded_ids

    def require_active(self, text: str, field: str) -> VerifiedMemory:
        try:
            entry = self._drafts.get(text) or self._view.require(text)
        except Refused as error:
            raise Refused(f"{field}: {error}") from None
        entry = self._drafts.get(entry.id, entry)
        if not entry.is_active:
            raise Refused(f"{field}: {entry.id} is {entry.fields['lifecycle']}. Name an active memory.")
        return entry

    def holders_of(self, key: str) -> list[VerifiedMemory]:
        names = [entry.id for entry in self._view.holders_of(key)] + self._by_key.get(key.casefold(), [])
        return [entry for entry in self._active(names) if entry.fields.get("key", "").casefold() == key.casefold()]

    def like(self, candidate: Candidate, route: Route) -> list[VerifiedMemory]:
        """Finds active memories with similar text that everyone who would get the candidate gets too."""
        stored = {entry.id: entry for entry in self._view.similar(route.store, candidate.text, _NEIGHBOURS)}
        names = [*stored, *self._by_text.get(fingerprint(candidate.text), ()), *self._drafted(candidate.text)]
        entries = (self._drafts.get(name) or stored[name] for name in dict.fromkeys(names))
        return [entry for entry in entries if entry.is_active and self._is_comparable(entry, candidate, route)]

    def beside(self, entry: VerifiedMemory) -> list[VerifiedMemory]:
        """Finds the other active memories that are like this one."""
        probe = Candidate(entry.fields["type"], entry.body.text, key=entry.fields.get("key", ""))
        return [other for other in self.like(probe, route_of(entry)) if other.id != entry.id]

    def _active(self, names: list[str]) -> Iterator[VerifiedMemory]:
        return (entry for name in dict.fromkeys(names) if (entry := self.get(name)) and entry.is_active)

    def _drafted(self, text: str) -> list[str]:
        known = (word for word in content_words(text) if word in self._by_word)
        rarest = sorted(known, key=lambda word: (len(self._by_word[word]), word))[:_RAREST_WORDS]
        shared = Counter(name for word in rarest for name in self._by_word[word][-_RECENT_PER_WORD:])
        return [name for name, _ in shared.most_common(_NEIGHBOURS // 2)]

    def _is_comparable(self, entry: VerifiedMemory, candidate: Candidate, route: Route) -> bool:
        fields = entry.fields
        key, globs = fields.get("key", "").casefold(), set(fields.get("applies_to", ()))
        return (
            entry.store == route.store
            and narrower(entry.visibility, route.visibility) == route.visibility
            and (entry.visibility != "private" or entry.source == route.source)
            and (route.project is not None or "project" not in fields)
            and not (key and candidate.key and key != candidate.key.casefold())
            and not (globs and candidate.applies_to and globs != set(candidate.applies_to))
        )


def nearest(view: View, text: str) -> list[Nearby]:
    """Returns the few memories, of all that the reader may see, whose words are closest to a text."""
    words = content_words(text)
    scored = []
    for opened in view.served_stores:
        for entry in view.similar(opened.store, text, _NEIGHBOURS):
            scored.append((overlap(words, content_words(entry.body.text)), entry))
    scored.sort(key=lambda pair: (-pair[0], pair[1].id))
    return [as_nearby(entry) for similarity, entry in scored[:MOST_NEARBY] if similarity >= NEARBY_FROM]


def as_nearby(entry: VerifiedMemory) -> Nearby:
    text = entry.body.text
    return Nearby(
        entry.id, entry.body.title, text if len(text) <= _NEARBY_CHARACTERS else text[:_NEARBY_CHARACTERS] + "…"
    )


def split_notes(text: str) -> tuple[str, str]:
    """Splits a memory's statement from the notes that approvers have added below it."""
    note = re.search(r"\n\nNote: ", text)
    return (text[: note.start()], text[note.start() :]) if note else (text, "")


# What a candidate has to do with upstream memory, which is only ever read here.

_COMPARED = 5


def against_upstreams(view: View, candidate: Candidate, route: Route, decision: Decision, plain_add: bool) -> Decision:
    """Adds to a decision a warning for each upstream memory that the candidate repeats or may contradict.

    An ADD that only repeats one becomes a NOOP, which a person may overrule.
    """
    if route.scope == Scope.GLOBAL or decision.verdict == Verdict.NOOP:
        return decision
    warnings = list(decision.warnings)
    for entry in _neighbours(view, candidate):
        comparison = compare(entry.body.text, candidate.text)
        remedy = f"To change that, propose it at {view.policy.upstreams[entry.upstream].url}"
        if comparison.verdict == Verdict.NOOP:
            warning = f"It repeats {entry.id}, from the upstream {entry.upstream}. {remedy}"
            if decision.verdict == Verdict.ADD and not plain_add and _adds_nothing(candidate, route, entry):
                return Decision(Verdict.NOOP, "an upstream already says this", [entry], warnings=[warning])
            warnings.append(warning)
        elif candidate.key and candidate.key.casefold() == entry.fields.get("key", "").casefold():
            warnings.append(f"{entry.id} holds the same key, so both would be served as contested. {remedy}")
        elif comparison.verdict != Verdict.ADD or comparison.hint == HintKind.DUPLICATE:
            does = "contradicts" if comparison.verdict == Verdict.SUPERSEDE else "may repeat or disagree with"
            warnings.append(f"It {does} {entry.id}, which stays: “{one_line(entry.body.text, 120)}” {remedy}")
    return decision._replace(warnings=warnings)


def _neighbours(view: View, candidate: Candidate) -> list[VerifiedMemory]:
    """Finds the upstream memories, for some of the same files, that have the candidate's key or words like its own."""
    found = {}
    for copy in view.copies.opened:
        holders = view.entries_in(copy, ACTIVE.with_key(candidate.key)) if candidate.key else ()
        for entry in (*holders, *view.similar(copy.store, candidate.text, _COMPARED)):
            if can_overlap(entry.fields.get("applies_to", ()), candidate.applies_to):
                found[entry.id] = entry
    return list(found.values())


def _adds_nothing(candidate: Candidate, route: Route, entry: VerifiedMemory) -> bool:
    """Says whether the upstream memory reaches the same readers and files, and the candidate brings no guard."""
    globs = set(entry.fields.get("applies_to", ()))
    return (
        narrower(entry.visibility, route.visibility) == route.visibility
        and (not globs or globs == set(candidate.applies_to))
        and not (candidate.has_guard or candidate.load)
    )


# `depends_on` must name existing memory that the same readers get, and have no cycle.


def with_dependencies_checked(items: Sequence[Item], known: Neighbours) -> list[Item]:
    """Returns the items, with those blocked that break the rule or build on a blocked one."""
    reasons: dict[int, str] = {}
    drafts = {item.id: item for item in items if item.id and item.writes}
    graph: dict[str, list[str]] = {}
    waiting = [identifier for identifier, item in drafts.items() if item.details.get("depends_on")]
    while waiting:
        identifier = waiting.pop()
        if identifier in graph or not (entry := known.get(identifier)):
            continue
        graph[identifier] = list(entry.fields.get("depends_on", ()))
        waiting += graph[identifier]
        for name in graph[identifier] if identifier in drafts else ():
            item, prerequisite = drafts[identifier], known.get(name)
            if not prerequisite:
                reasons[item.n] = f"depends_on: there is no memory `{name}`. Correct or drop it."
            elif prerequisite.store.personal and not entry.store.personal:
                reasons[item.n] = "depends_on: workspace memory cannot depend on personal memory. Drop it."
            elif known.drafted_by.get(name, item.n) != item.n:
                item.needs.add(known.drafted_by[name])
    while cycle := _find_cycle(graph):
        for identifier in cycle:
            graph.pop(identifier, None)
            if identifier in drafts:
                reasons[drafts[identifier].n] = f"depends_on: this makes a cycle, {' -> '.join(cycle)}. Drop a link."
    for item in building_on(items, {item.n for item in items if item.blocked or item.n in reasons}):
        reasons[item.n] = "it builds on a candidate that is blocked."
    return with_blocked(items, reasons)


def with_blocked(items: Sequence[Item], reasons: Mapping[int, str]) -> list[Item]:
    """Returns the items, with each one blocked that has a reason under its number."""
    return [replace(item, blocked=reasons[item.n]) if item.n in reasons else item for item in items]


def building_on(items: Sequence[Item], numbers: set[int]) -> list[Item]:
    """Lists the other items that need one of these, directly or not."""
    needed_by = defaultdict(list)
    for item in items:
        for number in item.needs:
            needed_by[number].append(item)
    found: dict[int, Item] = {}
    waiting = list(numbers)
    while waiting:
        for item in needed_by.pop(waiting.pop(), ()):
            if item.n not in numbers:
                found[item.n] = item
                waiting.append(item.n)
    return list(found.values())


def _find_cycle(graph: dict[str, list[str]]) -> list[str]:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []
