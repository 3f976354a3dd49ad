"""What a person's answer does to a plan: which items it takes, or how it revises them."""

from __future__ import annotations

from dataclasses import fields, replace

from engram.approval.plan import Item, Plan, Revisions
from engram.errors import Refused
from engram.formats.candidate import edit_candidate, is_candidate_line, parse_candidates
from engram.formats.candidate_candidate import Candidate
from engram.gates.content import check_text
from engram.gates.reply import Answer, AnswerKind

ENDINGS = (AnswerKind.ACCEPT, AnswerKind.CANCEL, AnswerKind.FINISH)


def check_answer(plan: Plan, answer: Answer) -> None:
    """Refuses an answer that does not fit the plan, so that a prompt can ask again."""
    if not isinstance(answer, Answer):
        raise Refused(f'`ask` must return an Answer, such as Answer("accept"), not {answer!r}.')
    if answer.action == AnswerKind.ACCEPT:
        _check_selection(plan, answer)
    elif answer.action not in ENDINGS:
        revise(plan, Revisions(), answer)


def revise(plan: Plan, revisions: Revisions, answer: Answer) -> Revisions:
    """Returns the revisions with one more answer in them."""
    if answer.action == AnswerKind.EXCERPT:
        return revisions._replace(excerpt=True)
    items = _items(plan, answer.numbers)
    if not items:
        raise Refused(f"The answer `{answer.action}` needs the number of a candidate.")
    numbers = frozenset(answer.numbers)
    if answer.action == AnswerKind.CHOOSE:
        for item in items:
            _check_choice(item, answer.text)
        return revisions._replace(choices={**revisions.choices, **dict.fromkeys(numbers, answer.text)})
    if answer.action == AnswerKind.ADD:
        return revisions._replace(plain_adds=revisions.plain_adds | numbers, rejected=revisions.rejected - numbers)
    candidates = {item.n: _candidate(item) for item in items}
    if answer.action == AnswerKind.REJECT:
        check_text(answer.text)
        reasons = {**revisions.reasons, **dict.fromkeys(numbers, answer.text)}
        return revisions._replace(rejected=revisions.rejected | numbers, reasons=reasons)
    edits = dict(revisions.edits)
    for n, candidate in candidates.items():
        if answer.action == AnswerKind.EDIT:
            edits[n] = _edited(candidate, answer.text)
        elif len(answer.text.split()) == 1:
            edits[n] = replace(candidate, supersedes=answer.text.strip(), update="", verdict="")
        else:
            raise Refused(f"Name the one memory that it replaces: S {n} ID")
    return revisions._replace(
        edits=edits, plain_adds=revisions.plain_adds - numbers, rejected=revisions.rejected - numbers
    )


def _check_selection(plan: Plan, answer: Answer) -> None:
    for item in _items(plan, answer.numbers):
        missing = item.needs - set(answer.numbers)
        if item.writes and missing:
            raise Refused(f"Candidate {item.n} builds on {min(missing)}. Accept both, or neither.")
    try:
        check_text(answer.note or "")
    except Refused as error:
        raise Refused(f"The note is blocked: {error}") from None


def _items(plan: Plan, numbers: tuple[int, ...]) -> list[Item]:
    by_number = {item.n: item for item in plan.candidates}
    for n in numbers:
        if n not in by_number:
            raise Refused(f"There is no candidate {n} in this plan.")
    return [by_number[n] for n in numbers]


def _check_choice(item: Item, word: str) -> None:
    words = [choice.word for choice in item.choices]
    if not words:
        raise Refused(f"Number {item.n} offers no choices.")
    if word not in words:
        raise Refused(f"For number {item.n}, choose one of: {', '.join(words)}.")


def _candidate(item: Item) -> Candidate:
    if not item.proposal:
        raise Refused(f"Number {item.n} is no candidate, but a change to a memory. To leave it out, name the others.")
    return item.proposal.candidate


def _edited(candidate: Candidate, text: str) -> Candidate:
    """Reads an edit: a whole candidate line, or else new text, `| FIELD: value` or both."""
    text = text.strip()
    if not text:
        raise Refused("The edit is empty.")
    if is_candidate_line(text.partition("\n")[0]):
        return edit_candidate(candidate, text)
    keeps_text = text.startswith("|")
    line = f"TYPE: {candidate.type} | TEXT: {'same ' if keeps_text else ''}{text}"
    typed = parse_candidates(line.replace("\n", "\n  "), "the edit")[0]
    if typed.scope:
        candidate = candidate.with_scope(typed.scope)
    changes = {}
    for field in fields(Candidate):
        if getattr(typed, field.name) and field.name not in ("text", "scope", "origin", "line", "metadata"):
            changes[field.name] = getattr(typed, field.name)
    if not keeps_text:
        changes |= {"text": typed.text, "title": ""}
    return replace(candidate, **changes)
