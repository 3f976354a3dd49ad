"""Notes and chats as proposals: their traces, their wrappers, and the candidates with their quotes."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from engram.approval.evidence import adds_words, note_in, sanitised_trace, without_sentences
from engram.approval.inbox import read_note, read_trace, wrappers_of
from engram.approval.plan import Batch, is_for_personal_store, with_confidence
from engram.approval.results import Proposal
from engram.capture.chats.transcripts import chat_name, read_chat
from engram.capture.notes import extract
from engram.capture.proposers import ProposerSession
from engram.capture.quote_sources import chat_source, trace_source, turns_that_may_hold
from engram.capture.quotes import best
from engram.errors import Refused
from engram.formats.candidate import Candidate, Extraction, PassedLine, Quote, is_candidate_line
from engram.formats.layout import INBOX, inbox_trace_path
from engram.formats.memory import slug
from engram.formats.trace import Basis, Trace, make_trace
from engram.formats.wrapper import Wrapper, parse_wrapper, render_wrapper, short_hash, wording_of
from engram.git.files import write_files
from engram.git.location import Store, personal_store, shown_path
from engram.git.tree import inbox_of, place_for_wrappers, secure_inbox
from engram.recall.view import View
from engram.text import count, single_spaced

# Observing a note: its trace and its wrapper, and the way back from a wrapper to its candidates.

_PLACES_NAMED = 10


class Observation(NamedTuple):
    trace: Trace
    store: Store
    found: Extraction
    # The label of the proposer that wrote the candidates. Empty for the rules.
    proposer: str = ""
    # The wrapper's file. Empty until it is written.
    wrapper: str = ""
    # The wrapper's record of how its candidates were worded when they were found.
    unedited: tuple[str, ...] = ()

    @property
    def notices(self) -> list[str]:
        return [*_what_the_gates_took(self.trace), *self.found.notices]


def note_trace(store: Store, text: str, source: str) -> Trace:
    if not text.strip():
        raise Refused(f"{source} is empty. Give a note with something in it.")
    # Some editors save an accent apart from its letter, and the rules know only the composed words.
    return sanitised_trace(unicodedata.normalize("NFC", text), source, scope_of(store), Basis.NOTE)


def observe(store: Store, trace: Trace, asker: ProposerSession | None = None, rules_only: bool = False) -> Observation:
    """Finds a note's candidates, and writes nothing. A note observed before gets its wrapper's, edits and all."""
    label = asker.proposer.label if asker else ""
    before = observed_before(store, trace)
    if before and not (asker or rules_only):
        # Someone asked for a proposer's answer, so that comes before the rules'.
        return max(before, key=lambda seen: bool(seen.proposer))
    for seen in before:
        if seen.proposer == label:
            return seen
    if not asker:
        return Observation(trace, store, found_by_rules(trace))
    found = asker.read(trace_source(trace), trace.id)
    if any(map(is_candidate_line, trace.record["text"].split("\n"))):
        # The proposer does not see the note's own candidate lines, which are proposed as they stand.
        own = found_by_rules(trace)
        found = replace(found, candidates=own.candidates + found.candidates, notices=own.notices + found.notices)
    return Observation(trace, store, found, label)


# A plan is built again after each answer.
@lru_cache(maxsize=2)
def found_by_rules(trace: Trace) -> Extraction:
    return extract(trace.record["text"], trace.record["source"])


def keep(observation: Observation) -> Observation:
    """Writes the trace, and the wrapper if there is none, where they outlive this checkout."""
    trace, place = observation.trace, place_for_wrappers(observation.store)
    write_files(inbox_of(observation.store), {inbox_trace_path(trace.id): trace.content})
    if not observation.wrapper:
        name = slug(trace.record["source"].rpartition(".")[0] or trace.record["source"])
        # Each proposer has a wrapper of its own, so that asking another loses no edit.
        by = f"-{observation.proposer[-6:]}" if observation.proposer else ""
        path = f"{INBOX}/{date.today()}-{name}-{trace.id[3:9]}{by}.md"
        write_files(place, {path: render_wrapper(trace, observation.found, observation.proposer)})
        observation = observation._replace(wrapper=place.file(path))
    secure_inbox(observation.store)
    return observation


def keep_trace(observation: Observation) -> None:
    """Keeps just the trace, which the published excerpts name."""
    trace = observation.trace
    write_files(inbox_of(observation.store), {inbox_trace_path(trace.id): trace.content})


def read_wrapper(workspace: Store | None, text: str, name: str) -> Observation:
    wrapper = parse_wrapper(text, name)
    store = personal_store() if wrapper.scope == "global" or not workspace else workspace
    try:
        trace = read_trace(store, wrapper.trace_id)
    except Refused as error:
        raise Refused(f"{name} (scope {wrapper.scope}): {error}") from None
    return _from_wrapper(store, wrapper, name, trace)


def scope_of(store: Store) -> str:
    return "global" if store.personal else "workspace"


def observed_before(store: Store, trace: Trace) -> list[Observation]:
    """Reads the note's wrappers, the last one to be written or edited first."""
    # A wrapper in a checkout takes the place of its kept copy.
    files = {path: place.file(path) for place, path in wrappers_of(store, trace.id)}.values()
    names = [shown_path(file) for file in sorted(files, key=os.path.getmtime, reverse=True)]
    return [_from_wrapper(store, parse_wrapper(read_note(name), name), name, trace) for name in names]


def _from_wrapper(store: Store, wrapper: Wrapper, name: str, trace: Trace) -> Observation:
    record = trace.record
    if wrapper.scope != record["scope"]:
        raise Refused(
            f"{name}: its scope is {wrapper.scope}, but its trace's is {record['scope']}. "
            "Put that back, or observe the note again with the scope that you want."
        )
    notices = []
    if wrapper.raw_note.split() != record["text"].split():
        notices.append(f"Edits under `## Raw Note` in {name} are ignored: the evidence is the note as observed.")
    # Of a chat, nothing is kept but the sentences that were not passed over.
    lines = []
    if record.get("trust") != Basis.CHAT:
        lines = _unquoted(trace, wrapper) if wrapper.proposer else found_by_rules(trace).passed_over_lines
    found = Extraction(wrapper.candidates, wrapper.passed_over, notices, lines, wrapper.dropped)
    return Observation(trace, store, found, wrapper.proposer, os.path.abspath(name), wrapper.unedited)


def _unquoted(trace: Trace, wrapper: Wrapper) -> list[PassedLine]:
    source = trace_source(trace)
    return source.lines_outside([source.find(words) for each in wrapper.candidates for words in each.quotes])


def _what_the_gates_took(trace: Trace) -> list[str]:
    notices = []
    for kind, verb, noun in (("secret", "Redacted", "secret"), ("injection", "Removed", "injection line")):
        found = [entry for entry in trace.record.get("redactions", ()) if entry["kind"] == kind]
        places = [f"line {entry['line']} ({entry['rule']})" for entry in found[:_PLACES_NAMED]]
        if len(found) > _PLACES_NAMED:
            places.append("…")
        if found:
            notices.append(f"{verb} {count(len(found), noun)}: {', '.join(places)}")
    return notices


# A note's candidates as proposals, with their quotes and the right evidence.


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
    return without_sentences(candidate, quotes, lambda sentence: adds_words(sentence, *written))


# A chat's candidates, each with its quotes as they stand in the chat.


def observe_chat(store: Store, path: Path, asker: ProposerSession | None = None) -> Observation:
    """Finds a chat's candidates. Only the sentences that support one become a trace, never the whole chat."""
    found, quotes = quoted_candidates(path, asker)
    # In the order in which they were said.
    sentences = sorted({(q.line or 0, q.text, q.speaker) for own in quotes for q in own if q.speaker})
    clean = sanitised_trace("\n".join(text for _, text, _ in sentences), chat_name(path), scope_of(store), Basis.CHAT)
    record = clean.record
    said_by = [(line, speaker) for line, _, speaker in sentences]
    trace = make_trace(record["text"], record["source"], scope_of(store), Basis.CHAT, record["redactions"], "", said_by)
    label = asker.proposer.label if asker else ""
    for seen in observed_before(store, trace):
        if seen.proposer == label:
            return seen._replace(found=replace(seen.found, passed_over_lines=found.passed_over_lines))
    return Observation(trace, store, found, label)


def quoted_candidates(path: Path, asker: ProposerSession | None) -> tuple[Extraction, list[tuple[Quote, ...]]]:
    """Returns what the proposer or the rules find in a transcript, and the quotes of each candidate in turn."""
    if asker:
        source = chat_source(path)
        found = asker.read(source, os.path.realpath(path))
        return found, [tuple(map(source.find, candidate.quotes)) for candidate in found.candidates]
    found = read_chat(path)
    candidates = [
        replace(candidate, quotes=tuple(map(single_spaced, candidate.support))) for candidate in found.candidates
    ]
    wanted = {words for candidate in candidates for words in candidate.quotes}
    turns = [source for _, source in turns_that_may_hold(path, wanted)] if wanted else []
    quotes = {words: best(turn.find(words) for turn in turns) or Quote(words) for words in wanted}
    return replace(found, candidates=candidates), [tuple(quotes[w] for w in each.quotes) for each in candidates]


def batches_of_chats(
    paths: Sequence[Path], asker: ProposerSession | None, skip_unreadable: bool = False
) -> list[Batch]:
    """Makes one batch of each transcript."""
    batches = []
    for path in paths:
        try:
            found, quotes = quoted_candidates(path, asker)
        except Refused as error:
            if not skip_unreadable:
                raise
            batches.append(Batch([], notices=[f"Skipped: {error}"]))
            continue
        credit = asker.proposer.name if asker else None
        proposals = []
        for candidate, own in zip(found.candidates, quotes, strict=True):
            proposals.append(Proposal(with_confidence(candidate), trust=Basis.CHAT, quotes=own, credit=credit))
        batches.append(
            Batch(proposals, found.passed_over, found.notices, False, found.passed_over_lines, found.dropped)
        )
    return batches
