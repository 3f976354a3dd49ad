"""A batch: the proposals from one note, chat or set of files, and what their reader has to report."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from engram.approval.plan import Proposal
from engram.formats.candidate_candidate import Candidate, PassedLine
from engram.formats.trace import Basis

# "I told you to" and the like only introduce an instruction, which may be about anything.
_INTRODUCTION = re.compile(
    r"(?i)\bI(?:'ve| have)? (?:already |just )?(?:told|asked|said|meant?|think|(?:want|need) you)\b"
)
_THE_PERSONS_OWN = re.compile(
    r"(?i)\b(?:my(?! team)|mine|me|myself|personally|mein\w*|mich|mir|mis?|mon|mes|meu|minha|мо[йяеёи]|мне|меня)\b"
    r"|我(?!们)|私(?!たち)"
)
_THE_PERSON = re.compile(r"\b[Ii]\b(?![./-]\w)|(?i:\b(?:ich|yo|je|я)\b|\bj')")
_HOW_TO_TALK = re.compile(
    r"(?i)\b(?:your (?:answers?|repl(?:y|ies)|responses?|tone)|(?:answer|reply|respond|speak|talk) in)\b"
)
_THE_TEAM = re.compile(
    r"(?i)\b(?:we|our|us|team|everyone|everybody|this (?:repo|repository|project|codebase)|wir|unser\w*|nous|notre"
    r"|nuestr\w+|мы)\b|我们"
)
_FOR_THE_TEAM = re.compile(
    r"(?i)\b(?:for|across) (?:the|our|my) (?:whole |entire )?team\b|\bfor (?:everyone|all of us)\b"
)


class Batch(NamedTuple):
    proposals: list[Proposal]
    passed_over: int = 0
    notices: Sequence[str] = ()
    gates_removed_text: bool = False
    passed_over_lines: Sequence[PassedLine] = ()
    dropped: int = 0


def from_chats(paths: Sequence[Path], only_instructions: bool = False) -> Batch:
    """Makes proposals of what the rules find in chats. It is for hooks, and leaves the quotes for review."""
    from engram.capture.chats.transcripts import read_chat

    proposals = []
    for path in paths:
        for candidate in read_chat(path, only_instructions).candidates:
            proposals.append(Proposal(with_audience(with_confidence(candidate)), trust=Basis.CHAT))
    return Batch(proposals)


def with_audience(candidate: Candidate) -> Candidate:
    """Makes what a person says of themselves private, unless they speak for the team."""
    said = _INTRODUCTION.sub("", " ".join([candidate.text, *candidate.support]).replace("’", "'"))
    if candidate.scope or candidate.source or _FOR_THE_TEAM.search(said):
        return candidate
    is_personal = _THE_PERSON.search(said) or _HOW_TO_TALK.search(said)
    if _THE_PERSONS_OWN.search(said) or (is_personal and not _THE_TEAM.search(said)):
        return candidate.with_scope("private")
    return candidate


def with_confidence(candidate: Candidate) -> Candidate:
    """Marks what was merely said in a chat as less sure than what the person asked to have remembered."""
    confidence = "high" if candidate.requested else "medium"
    return replace(candidate, metadata={"confidence": confidence, **candidate.metadata})
