"""A note's candidates as proposals, with their quotes and the right evidence."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from engram.approval.batches import Batch, with_confidence
from engram.approval.evidence import note_in, says_more, without_sentences
from engram.approval.from_notes import Observation, found_by_rules
from engram.approval.plan import Proposal
from engram.approval.routing import is_for_personal_store
from engram.capture.quote_sources import trace_source
from engram.formats.candidate import is_candidate_line
from engram.formats.candidate_candidate import Candidate
from engram.formats.quote import Quote
from engram.formats.trace import Basis, Trace
from engram.formats.wrapper import short_hash, wording_of
from engram.recall.view import View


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
    note_quotes = NoteQuotes(trace)
    unedited = {*observation.unedited, *map(wording_of, found_by_rules(trace).candidates)}
    credit = observation.proposer.rpartition(" ")[0] or None
    partly_private = observation.store.personal or any(is_for_personal_store(view, each) for each in found.candidates)

    proposals = []
    for candidate in found.candidates:
        own = note_quotes.of(candidate)
        if candidate.quotes:
            support = [quote.text for quote in own if quote.found]
        else:
            support = [sentence for _, sentence in note_in(trace).supporting(candidate.text)]
        scope = candidate.scope or ("global" if observation.store.personal else "")
        candidate = replace(candidate, origin=record["source"], scope=scope, support=tuple(dict.fromkeys(support)))
        if observation.wrapper and wording_of(candidate) not in unedited:
            candidate = _within_its_own_words(candidate, own, observation.unedited)
        proposal = Proposal(
            with_confidence(candidate) if basis == Basis.CHAT else candidate,
            note=trace,
            excerpt_of=trace.id,
            trust=basis,
            quotes=own,
            credit=credit,
            whole_note=whole_note,
            partly_private=partly_private,
        )
        proposals.append(proposal)
    removed = bool(record.get("redactions"))
    return Batch(proposals, found.passed_over, observation.notices, removed, found.passed_over_lines, found.dropped)


def _within_its_own_words(candidate: Candidate, quotes: tuple[Quote, ...], unedited: Collection[str]) -> Candidate:
    """Cuts down the evidence of a candidate that was edited in its wrapper, where any word may have been taken out."""
    # A quote that stands as it was found may still hold the words that were taken out of the text.
    retyped = [words for words in candidate.quotes if short_hash(words) not in unedited]
    written = (candidate.text, candidate.context, *retyped)
    return without_sentences(candidate, quotes, lambda sentence: says_more(sentence, *written))
