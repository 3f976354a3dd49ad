"""The proposals of a plan, with what a person changed in them while reviewing it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from engram.plans.plan import Proposal, Revisions
from engram.plans.routing import is_for_personal_store
from engram.recall.view import View
from engram.records.candidate import Candidate
from engram.records.quote import Quote


def revised(view: View, proposals: Sequence[Proposal], revisions: Revisions, first: int) -> list[Proposal]:
    """Returns the proposals with their edits, and the evidence that was chosen. `first` is the first one's number."""
    result = []
    # A note is published whole only if no part of it is meant to stay with the person.
    partly_private = set()
    for n, proposal in enumerate(proposals, first):
        edit = revisions.edits.get(n)
        if edit is not None:
            if is_for_personal_store(view, edit) != is_for_personal_store(view, proposal.candidate):
                partly_private.add(proposal.note.id if proposal.note else proposal.excerpt_of)
            proposal = _edited(proposal, edit)._replace(first_wording=proposal.candidate.text)
        result.append(proposal)
    for place, proposal in enumerate(result):
        if proposal.note and (revisions.excerpt or proposal.note.id in partly_private):
            result[place] = proposal._replace(note=None, excerpt_of=proposal.note.id)
    return result


def _edited(proposal: Proposal, edit: Candidate) -> Proposal:
    """Puts the edit in the candidate's place. A quote that was taken out leaves the evidence too."""
    old = proposal.candidate
    if edit.quotes == old.quotes or proposal.quotes is None:
        return proposal._replace(candidate=edit)
    checked = dict(zip(old.quotes, proposal.quotes, strict=False))
    quotes = tuple(checked.get(words, Quote(words)) for words in edit.quotes)
    support = tuple(quote.text for quote in quotes if quote.text in edit.support)
    return proposal._replace(candidate=replace(edit, support=support), quotes=quotes)
