"""The verdict on one candidate: from what it names, then its key, then its words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from engram.approval.neighbours import MOST_NEARBY, NEARBY_FROM, Neighbours, as_nearby, split_notes
from engram.approval.plan import Hint, HintKind, Item, Nearby, Verdict
from engram.approval.routing import Route
from engram.errors import Refused
from engram.formats.body import title_for
from engram.formats.candidate_candidate import LIST_KEYS, Candidate
from engram.formats.globs import can_overlap
from engram.formats.memory import make_id
from engram.formats.memory_keys import read_lines
from engram.index.open_store import VerifiedMemory
from engram.language.verdict import Comparison, compare
from engram.recall.conflicts import Conflict, Side, compete, conflict_id, side_of
from engram.recall.view import View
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


def conflict_refusal(view: View, item: Item, candidate: Candidate, route: Route, decision: Decision) -> Refused:
    """Notes the conflict on the item, and gives the reason that blocks it."""
    winner = side_of(view, decision.targets[0])
    priority = view.source(route.source).priority
    item.id, item.target = make_id(title_for(candidate.text), candidate.text), winner.id
    item.store, item.scope, item.visibility, item.source = (route.store, route.scope, route.visibility, route.source)
    loser = Side(item.id, route.source, priority, route.visibility, candidate.text)
    identifier = conflict_id(winner.id, route.source, candidate.text)
    item.conflict = Conflict(identifier, candidate.key, "candidate", winner, loser)
    theirs, ours = view.source(winner.source), view.source(route.source)
    ranks = f"(priority {winner.priority}) prevails over {route.source} ({priority})"
    if theirs.approvals > ours.approvals:
        ranks = f"({theirs.approvals} approvers) prevails over {route.source} ({ours.approvals})"
    return Refused(f"conflict: {decision.reason}, and {winner.source} {ranks}. Take it up with {theirs.owner}.")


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
    decision = _first_that_bears(view, compared, candidate, route)
    nearest = []
    for entry, comparison in compared:
        # A draft of this same batch has no receipt yet.
        if entry.receipt and entry not in decision.targets and comparison.similarity >= NEARBY_FROM:
            nearest.append(as_nearby(entry))
    return decision._replace(nearest=nearest[:MOST_NEARBY])


def _first_that_bears(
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
