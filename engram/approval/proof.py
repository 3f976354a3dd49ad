"""Checking the quotes of candidates that have waited, when a person reviews them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path

from engram.approval.inbox import read_trace
from engram.approval.plan import Proposal
from engram.capture.quotes import QuoteSource, best
from engram.errors import Refused
from engram.formats.quote import Quote
from engram.formats.trace import Basis, Trace
from engram.recall.view import View

# The newest, of those that the hosts still keep.
_CHATS_SEARCHED = 100


def with_checked_quotes(view: View, proposals: Sequence[Proposal]) -> list[Proposal]:
    """Looks for each waiting candidate's quotes in its note or, if it has none, in the project's earlier chats.

    Only what was queued on this machine is checked, and only for the person. An actor that could learn the result
    could probe other chats, and so could anyone who can push a shared candidate.
    """
    checked = list(proposals)
    waiting = [place for place, proposal in enumerate(proposals) if proposal.queued_at and proposal.quotes is None]
    if not waiting or view.actor is not None:
        return checked
    # The readers of notes and chats are slow to import.
    from engram.approval.from_note import NoteQuotes
    from engram.capture.chats.turns_turns import read_time

    quotes_in = cache(NoteQuotes)
    from_chats = []
    for place in waiting:
        proposal = proposals[place]
        note = _note_of(view, proposal)
        if note:
            checked[place] = proposal._replace(note=note, quotes=quotes_in(note).of(proposal.candidate))
        else:
            from_chats.append(place)

    turns = _turns_holding(view, frozenset(words for place in from_chats for words in _words_of(proposals[place])))
    for place in from_chats:
        queued = read_time(proposals[place].queued_at)
        earlier = [source for time, source in turns if queued and time <= queued]
        checked[place] = _found_in_chats(proposals[place], earlier)
    return checked


def _words_of(proposal: Proposal) -> tuple[str, ...]:
    """Returns what to look for. What the rules took from a chat rests on the sentences that it was taken from."""
    candidate = proposal.candidate
    return candidate.quotes or (candidate.support if proposal.trust == Basis.CHAT else ())


def _note_of(view: View, proposal: Proposal) -> Trace | None:
    if proposal.note or not proposal.excerpt_of:
        return proposal.note
    for opened in view.open_stores:
        with suppress(Refused):
            return read_trace(opened.store, proposal.excerpt_of)
    return None


def _found_in_chats(proposal: Proposal, turns: Sequence[QuoteSource]) -> Proposal:
    quotes = tuple(best(turn.find(words) for turn in turns) or Quote(words) for words in _words_of(proposal))
    found = [quote for quote in quotes if quote.found]
    if not found or proposal.candidate.support:
        return proposal._replace(quotes=quotes)
    support = tuple(dict.fromkeys(quote.text for quote in found))
    origin = ", ".join(dict.fromkeys(quote.origin for quote in found))
    candidate = replace(proposal.candidate, support=support, origin=origin)
    return proposal._replace(candidate=candidate, quotes=quotes, trust=Basis.CHAT)


def _turns_holding(view: View, quotes: frozenset[str]) -> list[tuple[datetime, QuoteSource]]:
    """Returns the turns in which a quote may be, the latest first."""
    from engram.capture.chats.transcripts import find_chats

    if not quotes or not view.workspace:
        return []
    turns = []
    for path in find_chats(Path(view.workspace.store.project), _CHATS_SEARCHED):
        # A chat that cannot be read proves nothing.
        with suppress(Refused, OSError):
            status = path.stat()
            turns += _turns_of_chat(path, (status.st_mtime_ns, status.st_size), quotes)
    return sorted(turns, key=lambda turn: turn[0], reverse=True)


# A plan is built again after each answer, and the chats are read only once.
@lru_cache(maxsize=_CHATS_SEARCHED)
def _turns_of_chat(path: Path, version: tuple[int, int], quotes: frozenset[str]) -> list[tuple[datetime, QuoteSource]]:
    from engram.capture.quote_sources import turns_that_may_hold

    return list(turns_that_may_hold(path, quotes))
