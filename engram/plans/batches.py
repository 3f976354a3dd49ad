"""A batch: the proposals from one note, chat or set of files, and what their reader has to report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from engram.plans.plan import Proposal
from engram.records.candidate import Candidate, PassedLine
from engram.records.trace import Basis


class Batch(NamedTuple):
    proposals: list[Proposal]
    passed_over: int = 0
    notices: Sequence[str] = ()
    gates_removed_text: bool = False
    passed_over_lines: Sequence[PassedLine] = ()
    dropped: int = 0


def from_chats(paths: Sequence[Path], only_instructions: bool = False) -> Batch:
    """Makes proposals of what the rules find in chats. It is for hooks, and leaves the quotes for review."""
    from engram.intake.chats.transcripts import read_chat

    proposals = []
    for path in paths:
        for candidate in read_chat(path, only_instructions).candidates:
            proposals.append(Proposal(with_confidence(candidate), trust=Basis.CHAT))
    return Batch(proposals)


def with_confidence(candidate: Candidate) -> Candidate:
    """Marks what was merely said in a chat as less sure than what the person asked to have remembered."""
    confidence = "high" if candidate.requested else "medium"
    return replace(candidate, metadata={"confidence": confidence, **candidate.metadata})
