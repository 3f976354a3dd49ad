"""A chat's candidates, each with its quotes as they stand in the chat."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engram.approval.batches import Batch, with_confidence
from engram.approval.evidence import sanitised_trace
from engram.approval.from_notes import Observation, observed_before, scope_of
from engram.approval.plan import Proposal
from engram.capture.asking import Asker
from engram.capture.chats.transcripts import chat_name, read_chat
from engram.capture.quote_sources import chat_source, turns_that_may_hold
from engram.capture.quotes import best
from engram.errors import Refused
from engram.formats.candidate_candidate import Extraction
from engram.formats.quote import Quote
from engram.formats.trace import Basis, make_trace
from engram.git.location import Store
from engram.text import single_spaced


def observe_chat(store: Store, path: Path, asker: Asker | None = None) -> Observation:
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


def quoted_candidates(path: Path, asker: Asker | None) -> tuple[Extraction, list[tuple[Quote, ...]]]:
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


def batches_of_chats(paths: Sequence[Path], asker: Asker | None, skip_unreadable: bool = False) -> list[Batch]:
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
