"""A note's candidates as proposals, with their quotes and the right evidence."""

from __future__ import annotations

from dataclasses import replace

from engram.intake.quote_sources import trace_source
from engram.intake.quotes import Source
from engram.plans.batches import Batch, with_confidence
from engram.plans.evidence import Note, without_private_support
from engram.plans.observation import Observation, found_by_rules
from engram.plans.plan import Proposal
from engram.plans.routing import is_for_personal_store
from engram.recall.view import View
from engram.records.candidate import Candidate
from engram.records.candidate_text import is_candidate_line
from engram.records.quote import Quote
from engram.records.trace import Basis, Trace


def from_observation(view: View, observation: Observation, whole_note: bool) -> Batch:
    """Makes proposals of a note's candidates. With `whole_note`, the note is their evidence wherever that is safe."""
    trace, found = observation.trace, observation.found
    record = trace.record
    basis = record.get("trust", Basis.NOTE)
    source, note = trace_source(trace), Note(record["text"])
    from_prose = _found_in_prose(trace)

    candidates, quotes = [], []
    for candidate in found.candidates:
        own = tuple(map(source.find, candidate.quotes))
        support = [quote.text for quote in own if quote.found]
        if not candidate.quotes:
            support = [line for _, line in note.supporting(candidate.text)]
            own = _quotes_of_prose(source, from_prose.get(candidate.text))
        scope = candidate.scope or ("global" if observation.store.personal else "")
        candidate = replace(candidate, origin=record["source"], scope=scope, support=tuple(dict.fromkeys(support)))
        candidates.append(with_confidence(candidate) if basis == Basis.CHAT else candidate)
        quotes.append(own)

    personal = [is_for_personal_store(view, candidate) for candidate in candidates]
    candidates = without_private_support(candidates, personal)
    # The note is published only if nothing in it was meant to stay with the person.
    has_private_part = any(personal) or observation.store.personal
    credit = observation.proposer.rpartition(" ")[0] or None
    proposals = []
    for candidate, own, is_personal in zip(candidates, quotes, personal, strict=True):
        cites_note = whole_note and basis != Basis.CHAT and (is_personal or not has_private_part)
        whole = trace if cites_note else None
        proposals.append(Proposal(candidate, note=whole, excerpt_of=trace.id, trust=basis, quotes=own, credit=credit))
    removed = bool(record.get("redactions"))
    return Batch(proposals, found.passed_over, observation.notices, removed, found.passed_over_lines, found.dropped)


def _found_in_prose(trace: Trace) -> dict[str, Candidate]:
    """Returns what the rules take from a note's prose, by text. A wrapper does not say where each came from."""
    found = {}
    for candidate in found_by_rules(trace).candidates:
        if candidate.support and not is_candidate_line(candidate.support[0]):
            found[candidate.text] = candidate
    return found


def _quotes_of_prose(source: Source, candidate: Candidate | None) -> tuple[Quote, ...]:
    """What the rules took from a note is a quote of it. Anything else with no quote is its writer's own word."""
    if candidate is None:
        return ()
    return (source.quote_at(candidate.line, candidate.text, candidate.support),)
