"""Turning notes and chats into proposals with the right evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from engram.errors import Refused
from engram.plans.evidence import Note, with_support
from engram.plans.observation import Observation
from engram.plans.plan import Proposal
from engram.plans.routing import is_for_personal_store
from engram.recall.view import View
from engram.records.candidate import Candidate
from engram.text import count


class Batch(NamedTuple):
    proposals: list[Proposal]
    passed_over: int = 0
    notices: Sequence[str] = ()
    gates_removed_text: bool = False


def from_observation(view: View, observation: Observation, whole_note: bool) -> Batch:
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
    personal = [is_for_personal_store(view, candidate) for candidate in candidates]
    # The note is published only if nothing in it was meant to stay with the person.
    has_private_part = any(personal) or observation.store.personal
    whole = [whole_note and (hidden or not has_private_part) for hidden in personal]
    candidates = with_support(candidates, Note(record["text"]), personal)
    proposals = [
        Proposal(candidate, note=trace if cite else None, excerpt_of=trace.id, trust=trust)
        for candidate, cite in zip(candidates, whole, strict=True)
    ]
    return Batch(proposals, observation.passed_over, observation.notices, bool(record.get("redactions")))


def from_chats(paths: Sequence[Path], asked_for: int = 0, only_instructions: bool = False) -> Batch:
    from engram.intake.chats.transcripts import read_chat

    proposals: list[Proposal] = []
    passed_over = 0
    notices = [f"Found {count(len(paths), 'recent chat')} of this project (asked for {asked_for})."] * bool(asked_for)
    for path in paths:
        try:
            found = read_chat(path, only_instructions)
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
