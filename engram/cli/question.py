"""The question at the prompt: it shows a plan, page by page if it is long, and reads the person's answer."""

from __future__ import annotations

import shutil
import sys

from click import unstyle

from engram.approval import overview
from engram.approval.answers import check_answer
from engram.approval.consent import has_terminal
from engram.approval.outcome import how_to_approve
from engram.approval.plan import Plan
from engram.approval.preview import item_preview, listing, preview, rewrite_previews
from engram.cli import answer_help
from engram.cli.keyboard import has_input, read_line
from engram.cli.output import dim, say, wants_json, warn
from engram.cli.walk import MOST_PIPED_NON_ANSWERS, Walk, answer_from_editor
from engram.errors import Refused
from engram.gates.reply import Answer, AnswerKind, read_answer
from engram.text import one_line, printable

# Room on a page for the lines under it.
_PROMPT_LINES = 6


class Question:
    """Asks about each revision of one plan in turn, and shows only what has changed since the last."""

    def __init__(self) -> None:
        self.was_asked = False
        # Each item's preview, as it was when last asked about.
        self._previews: dict[int, str] = {}
        # The items that are on later pages.
        self._unread: list[int] = []
        self._walk: Walk | None = None

    def __call__(self, plan: Plan) -> Answer:
        is_first = not self.was_asked
        if is_first and not plan.signs and not has_input():
            return Answer(AnswerKind.ACCEPT)
        self.was_asked = True
        before, self._previews = self._previews, {item.n: item_preview(item) for item in plan.candidates}
        if self._walk:
            return self._walk.go_on(plan)
        if is_first:
            self._show(plan)
        else:
            self._show_changes(plan, before)
        return self._ask(plan, is_first)

    def _show(self, plan: Plan) -> None:
        output = sys.stderr if wants_json() else sys.stdout
        if not (overview.is_large(plan) and has_terminal() and output.isatty() and not plan.policy):
            say(preview(plan) + "\n")
            return
        for block in rewrite_previews(plan):
            say(block + "\n")
        summary = "\n".join([*overview.opening_lines(plan), *overview.closing_lines(plan)])
        say(summary)
        self._unread = list(self._previews)
        self._turn_page(plan, _height(summary))

    def _show_changes(self, plan: Plan, before: dict[int, str]) -> None:
        for item in plan.candidates:
            has_changed = self._previews[item.n] != before.get(item.n)
            if has_changed and not item.rejected and item.n not in self._unread:
                say("\n" + self._previews[item.n])
        rejected = [item.n for item in plan.candidates if item.rejected]
        self._unread = [n for n in self._unread if n not in rejected]
        lines = [f"To be rejected: {overview.number_ranges(rejected)}"] if rejected else []
        say("\n".join(["", *lines, *overview.closing_lines(plan), ""]))

    def _turn_page(self, plan: Plan, used: int = 0) -> None:
        """Shows as many unread items as the screen has room for. An empty screen always gets one."""
        room = shutil.get_terminal_size().lines - _PROMPT_LINES
        blocks = listing(plan)
        while self._unread:
            block = blocks[self._unread[0]]
            if used and used + _height(block) > room:
                break
            say(block)
            used += _height(block)
            del self._unread[0]
        say("")

    def _ask(self, plan: Plan, is_first: bool) -> Answer:
        self._say_answers(plan)
        non_answers = 0
        while True:
            line = read_line("> ")
            if line is None:
                return _silence(plan, nothing_typed=is_first and not non_answers)
            try:
                answer = self._understand(plan, line.strip())
            except Refused as error:
                warn(str(error), label="Again")
                answer = None
            if answer:
                return answer
            non_answers += 1
            if non_answers >= MOST_PIPED_NON_ANSWERS and not has_terminal():
                raise Refused(f"{non_answers} lines on stdin gave no answer, such as A or C. Nothing was written.")

    def _understand(self, plan: Plan, line: str) -> Answer | None:
        """Returns the answer, or None after showing what the person asked to see."""
        if not line and self._unread:
            self._turn_page(plan)
            self._say_answers(plan)
            return None
        if line == "?":
            say(answer_help.all_answers(plan))
            return None
        if line.lower() == "v" and overview.whole_notes(plan):
            _show_notes(plan)
            self._say_answers(plan)
            return None
        if line.lower() == "w" and plan.candidates and not plan.policy:
            self._walk = Walk()
            return self._walk.go_on(plan)
        answer = read_answer(line, len(plan.candidates), overview.by_file(plan))
        if answer is None or not answer_help.is_offered(plan, answer):
            has_digit = any(character.isdigit() for character in line)
            numbers = f" The last number here is {len(plan.candidates)}." if has_digit and plan.candidates else ""
            raise Refused(f"That is not an answer.{numbers} Type A to approve, C to cancel, or ? for the rest.")
        if answer.action == AnswerKind.EDIT and not answer.text:
            return answer_from_editor(plan, answer.numbers[0])
        check_answer(plan, answer)
        if answer.action == AnswerKind.EXCERPT:
            say("Only the supporting lines will be published.")
        if answer.action != AnswerKind.REJECT:
            self._show_unread_next(answer)
        return answer

    def _show_unread_next(self, answer: Answer) -> None:
        """Has the items that an answer revises shown at once, though their page has not come."""
        for n in answer.numbers:
            if n in self._unread:
                self._unread.remove(n)
                self._previews[n] = ""

    def _say_answers(self, plan: Plan) -> None:
        if self._unread:
            say(dim(f"{len(self._unread):,} of {len(self._previews):,} not shown yet. Enter shows the next page."))
        say(answer_help.usual_answers(plan))


def _silence(plan: Plan, nothing_typed: bool) -> Answer:
    """Answers for a stdin that has ended. That is a no, unless the change needs no signature and nobody was there."""
    if has_terminal():
        return Answer(AnswerKind.CANCEL)
    if not plan.signs and nothing_typed:
        return Answer(AnswerKind.ACCEPT)
    warn(f"No answer came on stdin. {how_to_approve(plan)}" if nothing_typed and plan.writes else "No A came on stdin.")
    return Answer(AnswerKind.CANCEL)


def _show_notes(plan: Plan) -> None:
    for note in overview.whole_notes(plan):
        record = note.trace.record
        lines = printable(record["text"].rstrip()).split("\n")
        numbered = [f"{dim(f'{number:>4} │')} {line}" for number, line in enumerate(lines, 1)]
        say("\n".join(["", one_line(record["source"]), *numbered, ""]))


def _height(text: str) -> int:
    columns = shutil.get_terminal_size().columns
    return sum(max(1, -(-len(line) // columns)) for line in unstyle(text).split("\n"))
