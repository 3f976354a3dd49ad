"""What a candidate has to do with upstream memory, which is only ever read here."""

from __future__ import annotations

from engram.approval.plan import HintKind, Verdict
from engram.approval.routing import Route
from engram.approval.verdicts import Decision
from engram.formats.candidate_candidate import Candidate
from engram.formats.frontmatter import Scope
from engram.formats.globs import can_overlap
from engram.formats.policy import narrower
from engram.index.open_store import VerifiedMemory
from engram.index.queries import ACTIVE
from engram.language.verdict import compare
from engram.recall.view import View
from engram.text import one_line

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
