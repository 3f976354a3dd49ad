"""Observing a note: its trace and its wrapper, and the way back from a wrapper to its candidates."""

from __future__ import annotations

import os
import unicodedata
from dataclasses import replace
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from engram.approval.evidence import sanitised_trace
from engram.approval.inbox import read_trace
from engram.approval.wrappers import read_note, wrappers_of
from engram.capture.asking import Asker
from engram.capture.extract import extract
from engram.capture.quote_sources import trace_source
from engram.errors import Refused
from engram.formats.candidate import is_candidate_line
from engram.formats.candidate_candidate import Extraction, PassedLine
from engram.formats.layout import INBOX, inbox_trace_path
from engram.formats.memory import slug
from engram.formats.trace import Basis, Trace
from engram.formats.wrapper import Wrapper, parse_wrapper, render_wrapper
from engram.git.files import write_files
from engram.git.location import Store, personal_store, shown_path
from engram.git.tree import inbox_of, place_for_wrappers, secure_inbox
from engram.text import count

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


def observe(store: Store, trace: Trace, asker: Asker | None = None, rules_only: bool = False) -> Observation:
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
