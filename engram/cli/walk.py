"""Going through a plan one item at a time, with a single key for each."""

from __future__ import annotations

import os
from collections.abc import Iterator
from enum import StrEnum

from engram.approval.answers import check_answer
from engram.approval.consent import has_terminal
from engram.approval.plan import Item, Plan
from engram.approval.preview import item_preview
from engram.cli.keyboard import edit_text, read_key
from engram.cli.output import bold, say, warn
from engram.errors import Refused
from engram.formats.candidate import format_candidate
from engram.gates.reply import Answer, AnswerKind

# Only a person can be asked for ever.
MOST_PIPED_NON_ANSWERS = 10
_EDITING_HELP = """
# Change the line above. Indent a line by two spaces to continue it. Lines that start with # are left out.
# Add a field as `| SCOPE: private`. Others: CONTEXT, KEY, TAGS, APPLIES_TO, LOAD, TRIGGERS, ANCHOR, SUPERSEDES,
# GUARD_COMMAND, GUARD_PATH, GUARD_TEXT and GUARD_ACTION.
"""


class Keystroke(StrEnum):
    APPROVE = "a"
    REJECT = "r"
    SKIP = "s"
    EDIT = "e"
    BACK = "b"
    FINISH = "q"
    CANCEL = "c"


_OTHER_KEYS = {"y": Keystroke.APPROVE, "n": Keystroke.SKIP, " ": Keystroke.SKIP}
_MEANINGS = {
    Keystroke.APPROVE: "approve",
    Keystroke.REJECT: "reject",
    Keystroke.SKIP: "skip",
    Keystroke.EDIT: "edit",
    Keystroke.BACK: "back",
    Keystroke.FINISH: "skip the rest",
    Keystroke.CANCEL: "cancel all",
}


class Walk:
    """Gathers a decision on each item. It lasts across the revisions that its own edits and rejections bring."""

    def __init__(self) -> None:
        self._decisions: dict[int, Keystroke] = {}
        # What each item looked like when it was decided on.
        self._seen: dict[int, str] = {}
        self._non_answers = 0

    def go_on(self, plan: Plan) -> Answer:
        """Asks about the undecided items, and returns the next answer that the plan has to take in."""
        items = [item for item in plan.candidates if _needs_a_decision(item)]
        for item in items:
            # Rejecting or editing one item can change the verdict of another, which then has to be read again.
            if self._decisions.get(item.n) == Keystroke.APPROVE and self._seen[item.n] != item_preview(item):
                del self._decisions[item.n]
        for position, item in _undecided(items, self._decisions):
            answer = self._decide(plan, items, position, item)
            if answer:
                return answer
        rejected = tuple(item.n for item in items if self._decisions[item.n] == Keystroke.REJECT)
        if rejected:
            return Answer(AnswerKind.REJECT, rejected)
        approved = self._approved(items)
        return Answer(AnswerKind.ACCEPT, approved) if approved else Answer(AnswerKind.FINISH)

    def _decide(self, plan: Plan, items: list[Item], position: int, item: Item) -> Answer | None:
        """Asks about one item. Returns an answer if the plan must be built again, or given up."""
        say(f"\n{item_preview(item)}")
        keys = _keys_for(item, position)
        legend = [f"{bold(key)} {_MEANINGS[key]}" for key in keys]
        choices = {str(number): choice.word for number, choice in enumerate(item.choices, 1)}
        say("  ".join([*(f"{bold(number)} {word}" for number, word in choices.items()), *legend]))
        typed = self._read(f"{position + 1}/{len(items)} > ", [*keys, *choices])
        if typed in choices:
            return Answer(AnswerKind.CHOOSE, (item.n,), text=choices[typed])
        if typed == Keystroke.CANCEL:
            return Answer(AnswerKind.CANCEL)
        if typed == Keystroke.EDIT:
            try:
                return answer_from_editor(plan, item.n)
            except Refused as error:
                warn(str(error), label="Again")
        elif typed == Keystroke.BACK:
            self._decisions.pop(items[position - 1].n, None)
        elif typed == Keystroke.FINISH:
            for other in items:
                self._decisions.setdefault(other.n, Keystroke.SKIP)
        else:
            self._decisions[item.n], self._seen[item.n] = Keystroke(typed), item_preview(item)
        return None

    def _read(self, prompt: str, keys: list[str]) -> str:
        while True:
            typed = read_key(prompt)
            if typed is None:
                return Keystroke.CANCEL
            typed = _OTHER_KEYS.get(typed, typed)
            if typed in keys:
                return typed
            warn(f"Press one of {', '.join(keys)}.", label="Again")
            self._non_answers += 1
            if self._non_answers >= MOST_PIPED_NON_ANSWERS and not has_terminal():
                raise Refused(f"{self._non_answers} lines on stdin gave no answer. Nothing was written.")

    def _approved(self, items: list[Item]) -> tuple[int, ...]:
        """Returns the approved numbers, less any that builds on one that was not approved."""
        approved = {item.n: item for item in items if self._decisions[item.n] == Keystroke.APPROVE}
        while True:
            unfounded = [item for item in approved.values() if item.writes and not item.needs <= approved.keys()]
            if not unfounded:
                return tuple(approved)
            for item in unfounded:
                warn(f"Number {item.n} builds on one that you did not approve, so it is skipped too.")
                del approved[item.n]


def answer_from_editor(plan: Plan, n: int) -> Answer | None:
    """Opens a candidate in the person's editor, and returns their edit, or None if they changed nothing."""
    [item] = [item for item in plan.candidates if item.n == n]
    if not item.proposal:
        raise Refused(f"Number {n} is no candidate. To edit a memory, use `engram edit`.")
    if not (has_terminal() or os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise Refused(f"There is no terminal for an editor. Give the text on the same line: E {n} TEXT")
    before = format_candidate(item.proposal.candidate)
    lines = edit_text(f"{before}\n{_EDITING_HELP}", ".txt").splitlines()
    after = "\n".join(line for line in lines if not line.startswith("#")).strip()
    if after == before.strip():
        say("Nothing was changed.")
        return None
    answer = Answer(AnswerKind.EDIT, (n,), text=after)
    check_answer(plan, answer)
    return answer


def _needs_a_decision(item: Item) -> bool:
    if item.rejected:
        return False
    return item.writes or bool(item.choices) or bool(item.proposal and (item.proposal.waiting_at or item.blocked))


def _undecided(items: list[Item], decisions: dict[int, Keystroke]) -> Iterator[tuple[int, Item]]:
    """Yields the first undecided item for as long as there is one, so that going back works."""
    position = 0
    while position < len(items):
        if items[position].n in decisions:
            position += 1
        else:
            yield position, items[position]
            position = max(position - 1, 0)


def _keys_for(item: Item, position: int) -> list[Keystroke]:
    keys = list(Keystroke)
    if item.blocked or (item.choices and not item.writes):
        keys.remove(Keystroke.APPROVE)
    if not item.proposal:
        keys.remove(Keystroke.REJECT)
        keys.remove(Keystroke.EDIT)
    if position == 0:
        keys.remove(Keystroke.BACK)
    return keys
