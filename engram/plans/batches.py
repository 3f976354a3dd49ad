"""Turning each kind of input into proposals with the right evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from engram.errors import Refused
from engram.language.verdict import fingerprint
from engram.plans.evidence import Note, excerpt, sanitised_trace, with_support
from engram.plans.observation import Observation
from engram.plans.plan import Proposal
from engram.plans.routing import is_for_personal_store
from engram.recall.view import Library
from engram.records.candidate import Candidate
from engram.text import count

# A file of evidence for each memory would double the files of a large import.
_OWN_TRACE_UP_TO = 200
_LINES_PER_TRACE = 200
_LONGEST_CONTEXT = 1000


class Batch(NamedTuple):
    proposals: list[Proposal]
    passed_over: int = 0
    notices: Sequence[str] = ()


def from_observation(library: Library, observation: Observation, whole_note: bool) -> Batch:
    trace = observation.trace
    record = trace.record
    candidates = [
        replace(
            candidate,
            origin=record["source"],
            scope=candidate.scope or ("global" if observation.store.personal else ""),
        )
        for candidate in observation.candidates
    ]
    trust = record.get("trust", "note")
    if trust == "chat":
        candidates, whole_note = list(map(with_confidence, candidates)), False
    personal = [is_for_personal_store(library, candidate) for candidate in candidates]
    # The note is published only if nothing in it was meant to stay with the person.
    has_private_part = any(personal) or observation.store.personal
    whole = [whole_note and (hidden or not has_private_part) for hidden in personal]
    candidates = with_support(candidates, Note(record["text"]), personal)
    proposals = [
        Proposal(candidate, note=trace if cite else None, excerpt_of=trace.id, trust=trust)
        for candidate, cite in zip(candidates, whole, strict=True)
    ]
    return Batch(proposals, observation.passed_over, observation.notices)


def from_chats(paths: Sequence[Path], asked_for: int = 0) -> Batch:
    from engram.intake.chats.transcripts import read_chat

    proposals: list[Proposal] = []
    passed_over = 0
    notices = [f"Found {count(len(paths), 'recent chat')} of this project (asked for {asked_for})."] * bool(asked_for)
    for path in paths:
        try:
            found = read_chat(path)
        except Refused as error:
            if not asked_for:
                raise
            notices.append(f"Skipped: {error}")
            continue
        passed_over += found.passed_over
        notices += found.notices
        proposals += [Proposal(with_confidence(candidate), trust="chat") for candidate in found.candidates]
    return Batch(proposals, passed_over, notices)


def with_confidence(candidate: Candidate) -> Candidate:
    """What was merely said in a chat is less sure than what the person asked to have remembered."""
    return replace(
        candidate, metadata={"confidence": "high" if candidate.requested else "medium", **candidate.metadata}
    )


def from_guidance(paths: Sequence[Path], project: Path, skip_unreadable: bool) -> Batch:
    from engram.intake.guidance.files import read_guidance

    distinct: dict[object, Candidate] = {}
    passed_over = 0
    notices = []
    for path in paths:
        try:
            found = read_guidance(path, project)
        except Refused as error:
            if not skip_unreadable:
                raise
            notices.append(f"Skipped: {error}")
            continue
        passed_over += found.passed_over
        notices += found.notices
        for candidate in found.candidates:
            wording = (fingerprint(candidate.text), candidate.scope, candidate.applies_to)
            distinct[wording] = _in_both_places(distinct.get(wording, candidate), candidate)
    return Batch([Proposal(candidate, trust="guidance") for candidate in distinct.values()], passed_over, notices)


def _in_both_places(first: Candidate, again: Candidate) -> Candidate:
    """An instruction that stands under two headings holds for both."""
    if again.context.rpartition(" > ")[2] in first.context or len(first.context) > _LONGEST_CONTEXT:
        return first
    return replace(first, context="; ".join(filter(None, (first.context, again.context))))


def from_import(library: Library, path: Path, scope: str) -> Batch:
    from engram.intake.imports.reading import read_import

    imported = read_import(path)
    candidates = [replace(candidate, scope=scope) if scope else candidate for candidate in imported.candidates]
    proposals = []
    published = set()
    numbered = enumerate(candidates)
    for (personal, _, _), group in groupby(numbered, key=lambda pair: _trace_group(library, *pair)):
        members = [candidate for _, candidate in group]
        trace_scope = "global" if members[0].scope == "global" else "workspace"
        lines = [line for candidate in members for line in candidate.support]
        together = len(candidates) > _OWN_TRACE_UP_TO and lines
        shared = (excerpt(lines, members[0].origin, trace_scope, "import"),) if together else ()
        for candidate in members:
            cited = candidate.metadata.get("evidence_refs")
            carried = []
            for name in filter(imported.traces.__contains__, map(str, cited) if isinstance(cited, list) else ()):
                text = imported.traces[name]
                if not personal and name in imported.private_traces:
                    text = "\n".join(_sentences_within(candidate.text, text))
                elif not personal:
                    published.add(name)
                carried += [sanitised_trace(text, name, trace_scope, "import")] if text else []
            proposals.append(Proposal(candidate, trust="import", attached=tuple(carried) or shared))
    notice = f"Approving publishes {count(len(published), 'trace')} of the old store in git, whole, as evidence."
    return Batch(proposals, notices=[*imported.notices, *[notice] * bool(published)])


def _sentences_within(memory: str, evidence: str) -> list[str]:
    """The memory's lines that the evidence has word for word. Quoting these gives nothing more away."""
    lines = (line.strip().removeprefix("- ") for line in memory.split("\n"))
    return [line for line in lines if line and line.rstrip(".") in evidence]


def _trace_group(library: Library, position: int, candidate: Candidate) -> tuple[bool, object, int]:
    """Only neighbours with one audience share a trace."""
    audience = (candidate.scope, candidate.source, candidate.metadata.get("visibility"), candidate.origin)
    return is_for_personal_store(library, candidate), audience, position // _LINES_PER_TRACE
