"""Guidance files as proposals, and the memories that their passages have already become."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from engram.approval.evidence import excerpt
from engram.approval.inbox import read_trace
from engram.approval.results import Proposal
from engram.capture.guidance import Guidance
from engram.errors import Refused
from engram.formats.candidate import Candidate
from engram.formats.memory import Scope
from engram.formats.memory_keys import read_follows
from engram.formats.trace import Basis
from engram.index.database import VerifiedMemory
from engram.index.queries import ALL
from engram.language.verdict import fingerprint
from engram.recall.view import View

_LONGEST_CONTEXT = 1000


class Place(NamedTuple):
    """Where a passage stands: its file, and its position among that file's candidates."""

    guidance: Guidance
    position: int

    @property
    def candidate(self) -> Candidate:
        return self.guidance.candidates[self.position]


class Instruction(NamedTuple):
    """A candidate, with every place that says it."""

    candidate: Candidate
    places: list[Place]


def distinct_instructions(files: Sequence[Guidance]) -> list[Instruction]:
    """Lists what the files say, in order. Many projects keep the same words in two files."""
    distinct: dict[object, Instruction] = {}
    for guidance in files:
        for position, candidate in enumerate(guidance.candidates):
            wording = (fingerprint(candidate.text), candidate.scope, candidate.applies_to)
            first, places = distinct.get(wording, (candidate, []))
            places.append(Place(guidance, position))
            distinct[wording] = Instruction(_in_both_places(first, candidate), places)
    return list(distinct.values())


def as_proposal(candidate: Candidate, follows: bool) -> Proposal:
    """Proposes a passage. With `follows`, its memory is tied to the file, if that is one of the project's."""
    if follows and candidate.follows:
        return Proposal(candidate, trust=Basis.GUIDANCE)
    # Evidence of the kind `guidance` would have readers look for these lines in the project, and call it stale.
    scope = Scope.GLOBAL if candidate.scope == Scope.GLOBAL else Scope.WORKSPACE
    evidence = excerpt(candidate.support, candidate.origin, scope, Basis.IMPORT)
    return Proposal(replace(candidate, follows=""), trust=Basis.GUIDANCE, attached=(evidence,))


class TakenPassages:
    """Finds the memory that a passage became, however that has been edited or retired since."""

    def __init__(self, view: View) -> None:
        self._by_follows: dict[str, list[VerifiedMemory]] = defaultdict(list)
        self._by_evidence: dict[tuple[str, str], list[VerifiedMemory]] = defaultdict(list)
        self._by_text: dict[str, list[VerifiedMemory]] = defaultdict(list)
        read: dict[str, tuple[str, str] | None] = {}
        for memory in view.entries(ALL):
            self._by_text[bare_words(memory.body.text)].append(memory)
            follows = read_follows(memory.fields)
            if follows:
                self._by_follows[str(follows)].append(memory)
            for trace in memory.fields.get("evidence_refs", ()):
                if trace not in read:
                    read[trace] = _passage_in(memory, trace)
                passage = read[trace]
                if passage:
                    self._by_evidence[passage].append(memory)

    def follower_of(self, instruction: Instruction) -> VerifiedMemory | None:
        """Returns the active memory that follows this very passage."""
        for place in instruction.places:
            for memory in self._by_follows.get(place.candidate.follows, ()):
                if memory.is_active and _is_for_the_same_files(memory, instruction.candidate):
                    return memory
        return None

    def memory_of(self, instruction: Instruction) -> VerifiedMemory | None:
        """Returns the memory that was taken from the passage, or that said it and was retired. Active ones go first."""
        candidate = instruction.candidate
        found: list[VerifiedMemory] = []
        for place in instruction.places:
            found += self._by_follows.get(place.candidate.follows, ())
            found += self._by_evidence.get((place.candidate.origin, bare_words("\n".join(place.candidate.support))), ())
        alike = self._alike(candidate)
        for memory in found:
            if memory.is_active and (_is_for_the_same_files(memory, candidate) or memory.fields["revision"] > 1):
                return memory
        # The planner knows best what to make of a memory that says the same today.
        if any(memory.is_active for memory in alike):
            return None
        for memory in found + alike:
            if not memory.is_active and _is_for_the_same_files(memory, candidate):
                return memory
        return None

    def saying_the_same(self, candidate: Candidate) -> list[VerifiedMemory]:
        """Returns the active memories that have a passage's very words, for the same files."""
        return [each for each in self._alike(candidate) if each.is_active and _is_for_the_same_files(each, candidate)]

    def _alike(self, candidate: Candidate) -> list[VerifiedMemory]:
        same_words = self._by_text.get(bare_words(candidate.text), ())
        return [memory for memory in same_words if memory.store.personal == bool(candidate.scope)]


def moved_passages(memory: VerifiedMemory) -> list[tuple[str, str]]:
    """Returns the file and the lines of each passage that a memory was taken from, and does not follow."""
    found = []
    for trace in () if "follows" in memory.fields else memory.fields.get("evidence_refs", ()):
        with suppress(Refused):
            record = read_trace(memory.store, trace).record
            if record.get("trust") == Basis.IMPORT:
                found.append((str(record["source"]), record["text"]))
    return found


def _passage_in(memory: VerifiedMemory, trace: str) -> tuple[str, str] | None:
    """Returns the file and the words that a trace quotes, if it is from a guidance file."""
    with suppress(Refused):
        record = read_trace(memory.store, trace).record
        if record.get("trust") in (Basis.GUIDANCE, Basis.IMPORT):
            return str(record["source"]), bare_words(record["text"])
    return None


def _is_for_the_same_files(memory: VerifiedMemory, candidate: Candidate) -> bool:
    return set(memory.fields.get("applies_to", ())) == set(candidate.applies_to)


def bare_words(text: str) -> str:
    """Returns a text without its spacing and list markers, which formatters change."""
    return "".join(word for word in text.split() if word not in ("-", "*", "+"))


def _in_both_places(first: Candidate, again: Candidate) -> Candidate:
    """Joins the contexts of an instruction that stands under two headings, since it holds for both."""
    if not again.load:
        first = replace(first, load="")
    if again.context.rpartition(" > ")[2] in first.context or len(first.context) > _LONGEST_CONTEXT:
        return first
    return replace(first, context="; ".join(filter(None, (first.context, again.context))))
