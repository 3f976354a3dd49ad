"""Consent: reading it once from a caller's arguments, and applying a person's answer to a plan.

This file decides what the caller asks for: a preview, a question or an approval. That is only the caller's claim, and
`flow.who_signs` decides whether it is enough. It relies on `gates/reply.py` to tell a plain yes from other words.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from enum import StrEnum
from typing import NamedTuple, TypedDict

from engram.agent_shell import in_agent_shell
from engram.approval.plan import Revisions
from engram.approval.results import Action, Item, Plan, Via
from engram.errors import Refused
from engram.formats.candidate import Candidate, edit_candidate, is_candidate_line, parse_candidates
from engram.gates.content import check_text
from engram.gates.reply import Answer, AnswerKind


class Intent(StrEnum):
    """What the caller wants done with a plan."""

    # A dry run, or a call with nobody to ask.
    PREVIEW = "preview"
    ASK = "ask"
    APPROVE = "approve"
    CANCEL = "cancel"
    # The reply was neither a yes nor a no.
    REVISE = "revise"


class ConsentOptions(TypedDict, total=False):
    """The keyword arguments of every method that asks first. With none of force, reply and ask, nothing is written."""

    force: bool
    dry_run: bool
    expect: str | None
    reply: str | None
    # Shows the plan to a person and returns their answer.
    ask: Callable[[Plan], Answer] | None
    # How the receipt describes an answer that came through `ask`.
    via: str


class Consent(NamedTuple):
    """Checked consent. `read_consent` makes one from a caller's arguments, and `Consent()` only previews."""

    intent: Intent = Intent.PREVIEW
    # The caller asked for a dry run, so not even the note is kept.
    dry_run: bool = False
    expect: str | None = None
    ask: Callable[[Plan], Answer] | None = None
    via: Via = Via.PROMPT
    # The rest is set only by Engram's own commands, and never from a caller's arguments.
    # The key to sign with, if not the configured one.
    key: str | None = None
    # This is autosave, or an MCP server with --allow-promote. `who_signs` checks that no agent started it.
    set_up_by_person: bool = False
    # This is `save-session --force`, which the person can allow in a chat before there is any plan.
    forces_session: bool = False
    # This is `engram yes`, typed under a preview that had the hints.
    saw_hints: bool = False

    @property
    def may_write(self) -> bool:
        """Says whether this call can still end in an approval."""
        return self.intent in (Intent.ASK, Intent.APPROVE)


def read_consent(options: ConsentOptions) -> Consent:
    """Checks a caller's consent arguments, before anything else is done.

    Returns:
        What they ask for. `reply` overrides `force`, which overrides `ask`, and `dry_run` turns any yes into a preview.

    Raises:
        Refused: An option has a wrong value, or a person's `reply` comes without `expect`.
        TypeError: An option is unknown.
    """
    _check_types(options)
    dry_run = bool(options.get("dry_run"))
    expect, reply, ask = options.get("expect"), options.get("reply"), options.get("ask")
    via = read_via(options.get("via") or Via.PROMPT)
    intent = Intent.ASK if ask else Intent.PREVIEW
    if reply is not None:
        from engram.gates.reply import read_reply

        # In an agent's shell, the record of the chat knows which plan the person saw.
        if not expect and not in_agent_shell():
            raise Refused("--reply needs --expect DIGEST, from the preview that the person saw. Use --dry-run for one.")
        intent, via = Intent(read_reply(reply)), Via.CHAT
    elif options.get("force"):
        intent, via = Intent.APPROVE, Via.FORCE
    if dry_run and intent in (Intent.ASK, Intent.APPROVE):
        intent = Intent.PREVIEW
    return Consent(intent, dry_run, expect, ask, via)


def read_via(word: str) -> Via:
    """Returns the way of consenting that a word names.

    Raises:
        Refused: The word names none.
    """
    try:
        return Via(word)
    except ValueError:
        raise Refused(f"`via` is one of {', '.join(Via)}, not {word!r}.") from None


def _check_types(options: ConsentOptions) -> None:
    for name, value in options.items():
        if name not in ConsentOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if value is None:
            continue
        # The text "no" is true in Python.
        if name in ("force", "dry_run") and value not in (True, False):
            raise Refused(f"`{name}` is True or False, not {value!r}.")
        if name in ("expect", "reply") and not isinstance(value, str):
            raise Refused(f"`{name}` is text, not {value!r}.")
        if name == "ask" and not callable(value):
            raise Refused("`ask` is a function that takes a plan and returns an Answer.")


# What a person's answer does to a plan: which items it takes, or how it revises them.

ENDINGS = (AnswerKind.ACCEPT, AnswerKind.CANCEL, AnswerKind.FINISH)


def check_answer(plan: Plan, answer: Answer) -> None:
    """Checks that an answer fits the plan, so that a prompt can ask again if it does not.

    Raises:
        Refused: It names no item, leaves out one that another builds on, or asks for a revision that `revise` refuses.
    """
    if not isinstance(answer, Answer):
        raise Refused(f'`ask` must return an Answer, such as Answer("accept"), not {answer!r}.')
    if answer.action == AnswerKind.ACCEPT:
        _check_selection(plan, answer)
    elif answer.action not in ENDINGS:
        revise(plan, Revisions(), answer)


def revise(plan: Plan, revisions: Revisions, answer: Answer) -> Revisions:
    """Returns the revisions with one more answer in them.

    Raises:
        Refused: The answer names no item that it can apply to, or its text cannot be used.
    """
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
        # Taking back a rejection gives the item its own verdict again.
        plain_adds = revisions.plain_adds | (numbers - revisions.rejected)
        return revisions._replace(plain_adds=plain_adds, rejected=revisions.rejected - numbers)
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
        if item.action == Action.ENDORSE and missing:
            raise Refused(f"Numbers {min(item.needs)}-{max(item.needs)} are one approval. Endorse all, or none.")
        if item.writes and missing:
            other = min(missing)
            remedy = f" Or reject that first: R {other}" if item.proposal else ""
            raise Refused(f"Candidate {item.n} builds on {other}. Accept both, or neither.{remedy}")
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
