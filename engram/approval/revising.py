"""The proposals of a plan, with what a person changed in them while reviewing it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from engram.approval.evidence import without_sentences, words_in
from engram.approval.plan import Proposal, Revisions
from engram.approval.routing import is_for_personal_store
from engram.formats.candidate_candidate import Candidate
from engram.formats.quote import Quote
from engram.formats.trace import Basis
from engram.recall.view import View


def revised(view: View, proposals: Sequence[Proposal], revisions: Revisions, first: int) -> list[Proposal]:
    """Returns the proposals with their edits, and the evidence that was chosen. `first` is the first one's number."""
    edited = []
    partly_private, cut = set(), set()
    for n, proposal in enumerate(proposals, first):
        edit = revisions.edits.get(n)
        if edit is not None:
            if _words_taken_out(proposal.candidate, edit):
                cut.add(proposal.excerpt_of)
            proposal = _edited(proposal, edit)._replace(first_wording=proposal.candidate.text)
        if proposal.excerpt_of and is_for_personal_store(view, proposal.candidate):
            partly_private.add(proposal.excerpt_of)
        edited.append(proposal)

    takes_all = not (revisions.edits or revisions.rejected or revisions.partial)
    result = []
    for proposal in edited:
        is_private = proposal.partly_private or proposal.excerpt_of in partly_private
        whole = proposal.whole_note or (revisions.whole_notes and bool(proposal.queued_at))
        whole = whole and proposal.trust == Basis.NOTE and not revisions.excerpt and proposal.excerpt_of not in cut
        # A note is published whole only if no part of it is meant to stay with the person.
        if whole and is_private:
            whole = is_for_personal_store(view, proposal.candidate)
        batch_trace = proposal.batch_trace if takes_all else None
        result.append(proposal._replace(whole_note=whole, partly_private=is_private, batch_trace=batch_trace))
    return result


def _words_taken_out(old: Candidate, new: Candidate) -> set[str]:
    def words(candidate: Candidate) -> set[str]:
        return words_in(candidate.text, candidate.context, candidate.key, *candidate.tags, *candidate.triggers)

    return words(old) - words(new)


def _edited(proposal: Proposal, edit: Candidate) -> Proposal:
    """Puts the edit in the candidate's place, without the evidence that the person dropped or took words out of."""
    old = proposal.candidate
    taken_out = _words_taken_out(old, edit)
    checked = dict(zip(old.quotes, proposal.quotes or map(Quote, old.quotes), strict=False))
    dropped = [quote.text for words, quote in checked.items() if words not in edit.quotes]

    def is_withheld(sentence: str) -> bool:
        words = words_in(sentence)
        # A shortened quote would be widened to its sentence again.
        return bool(words & taken_out) or any(words <= words_in(other) for other in dropped)

    quotes = tuple(checked.get(words, Quote(words)) for words in edit.quotes)
    edit = without_sentences(replace(edit, support=old.support), quotes, is_withheld)
    if old.quotes and proposal.quotes is not None:
        proposal = proposal._replace(quotes=quotes)
    if proposal.trust == Basis.IMPORT or taken_out:
        proposal = proposal._replace(attached=())
    if proposal.trust in (Basis.IMPORT, Basis.GUIDANCE) and edit.support != old.support:
        edit = replace(edit, support=())
    # An imported id is often made of the text.
    if words_in(edit.id) & taken_out:
        edit = replace(edit, id="")
    return proposal._replace(candidate=edit)
