"""A note's candidates as proposals, with their quotes and the right evidence."""

from __future__ import annotations

from dataclasses import replace

from engram.intake.quote_sources import trace_source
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


class NoteQuotes:
    """The quotes of candidates, as they stand in one note."""

    def __init__(self, trace: Trace) -> None:
        self._source = trace_source(trace)
        # A wrapper does not say which of its candidates the rules found, or where.
        self._from_prose = {}
        for candidate in found_by_rules(trace).candidates:
            if candidate.support and not is_candidate_line(candidate.support[0]):
                self._from_prose[candidate.text] = candidate

    def of(self, candidate: Candidate) -> tuple[Quote, ...]:
        """Looks for a candidate's quotes. One that has none is itself a quote, if the rules took it from the note."""
        taken = self._from_prose.get(candidate.text)
        if taken and not candidate.quotes:
            return (self._source.quote_at(taken.line, taken.text, taken.support),)
        return tuple(map(self._source.find, candidate.quotes))


def from_observation(view: View, observation: Observation, whole_note: bool) -> Batch:
    """Makes proposals of a note's candidates. With `whole_note`, the note is their evidence wherever that is safe."""
    trace, found = observation.trace, observation.found
    record = trace.record
    basis = record.get("trust", Basis.NOTE)
    note, note_quotes = Note(record["text"]), NoteQuotes(trace)

    candidates, quotes = [], []
    for candidate in found.candidates:
        own = note_quotes.of(candidate)
        if candidate.quotes:
            support = [quote.text for quote in own if quote.found]
        else:
            support = [line for _, line in note.supporting(candidate.text)]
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
