"""Guidance files as proposals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engram.errors import Refused
from engram.language.verdict import fingerprint
from engram.plans.batches import Batch
from engram.plans.plan import Proposal
from engram.records.candidate import Candidate

_LONGEST_CONTEXT = 1000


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
