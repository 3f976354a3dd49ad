"""The question at the prompt: it shows a plan, page by page if it is long, and reads the person's answer."""

from __future__ import annotations

import os
import select
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum

import click
from click import unstyle

from engram.approval.consent import check_answer
from engram.approval.outcome import how_to_approve
from engram.approval.plan import Verdict
from engram.approval.preview import (
    by_file,
    closing_lines,
    is_large,
    item_preview,
    listing,
    number_ranges,
    opening_lines,
    preview,
    rewrite_previews,
    whole_notes,
)
from engram.approval.results import Item, Plan
from engram.cli.output import bold, dim, say, wants_json, warn
from engram.errors import Refused
from engram.formats.candidate import format_candidate
from engram.gates.reply import Answer, AnswerKind, read_answer
from engram.programs import find_program, has_terminal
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
        self._walk: ItemReview | None = None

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
        if not (is_large(plan) and has_terminal() and output.isatty() and not plan.policy):
            say(preview(plan) + "\n")
            return
        for block in rewrite_previews(plan):
            say(block + "\n")
        summary = "\n".join([*opening_lines(plan), *closing_lines(plan)])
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
        lines = [f"To be rejected: {number_ranges(rejected)}"] if rejected else []
        say("\n".join(["", *lines, *closing_lines(plan), ""]))

    def _turn_page(self, plan: Plan, used: int = 0) -> None:
        """Shows as many unread items as fit on the screen, and always at least one."""
        room = shutil.get_terminal_size().lines - _PROMPT_LINES
        blocks = listing(plan)
        unread_before = len(self._unread)
        while self._unread:
            block = blocks[self._unread[0]]
            if len(self._unread) < unread_before and used + _height(block) > room:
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
        """Parses what was typed. Returns the answer, or None after showing what the person asked to see."""
        if not line and self._unread:
            self._turn_page(plan)
            self._say_answers(plan)
            return None
        if line == "?":
            say(all_answers(plan))
            return None
        if line.lower() == "v" and whole_notes(plan):
            _show_notes(plan)
            self._say_answers(plan)
            return None
        if line.lower() == "w" and plan.candidates and not plan.policy:
            self._walk = ItemReview()
            return self._walk.go_on(plan)
        answer = read_answer(line, len(plan.candidates), by_file(plan))
        if answer is None or not is_offered(plan, answer):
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
        """Arranges for the items that an answer revises to be shown next, even if they are on a later page."""
        for n in answer.numbers:
            if n in self._unread:
                self._unread.remove(n)
                self._previews[n] = ""

    def _say_answers(self, plan: Plan) -> None:
        if self._unread:
            say(dim(f"{len(self._unread):,} of {len(self._previews):,} not shown yet. Enter shows the next page."))
        say(usual_answers(plan))


def _silence(plan: Plan, nothing_typed: bool) -> Answer:
    """Returns the answer for the end of stdin: no, unless the change needs no signature and nobody was there."""
    if has_terminal():
        return Answer(AnswerKind.CANCEL)
    if not plan.signs and nothing_typed:
        return Answer(AnswerKind.ACCEPT)
    warn(f"No answer came on stdin. {how_to_approve(plan)}" if nothing_typed and plan.writes else "No A came on stdin.")
    return Answer(AnswerKind.CANCEL)


def _show_notes(plan: Plan) -> None:
    for note in whole_notes(plan):
        record = note.trace.record
        lines = printable(record["text"].rstrip()).split("\n")
        numbered = [f"{dim(f'{number:>4} │')} {line}" for number, line in enumerate(lines, 1)]
        say("\n".join(["", one_line(record["source"]), *numbered, ""]))


def _height(text: str) -> int:
    columns = shutil.get_terminal_size().columns
    return sum(max(1, -(-len(line) // columns)) for line in unstyle(text).split("\n"))


# Which answers a plan takes, and how the prompt words them.


def usual_answers(plan: Plan) -> str:
    """Returns the line under a preview, with the answers that this plan most calls for."""
    live = [item for item in plan.candidates if not item.rejected]
    candidates = [item.n for item in live if item.proposal]
    answers = [("A", _meaning_of_yes(plan))]
    if len(live) > 1:
        answers.append((f"A {live[0].n},{live[-1].n}", "only those"))
    if candidates:
        answers += [(f"R {candidates[-1]}", "reject"), (f"E {candidates[-1]}", "edit")]
    overrulable = _overrulable(plan)
    if overrulable:
        answers.append((f"N {overrulable[0]}", "make that a plain ADD"))
    if len(live) > 1:
        answers.append(("W", "one at a time"))
    answers += [("C", "cancel"), ("?", "more")]
    lines = [answers]
    if any(note.other_lines for note in whole_notes(plan)):
        lines.insert(0, [("V", "read the whole note"), ("X", "publish only its supporting lines")])
    files = by_file(plan)
    if is_large(plan) and len(files) > 1:
        name = one_line(min(files, key=len))
        lines.insert(0, [(f"A {name}", "take only that file"), (f"R {name}", "leave it")])
    return "\n".join("   ".join(f"{bold(keys)} {meaning}" for keys, meaning in line) for line in lines)


def all_answers(plan: Plan) -> str:
    """Returns the help that `?` shows."""
    answers = [("A", _meaning_of_yes(plan))]
    if len(plan.candidates) > 1:
        answers.append(("A 1,3", "approve only those, and leave the rest as they are"))
    if _takes_a_note(plan):
        answers.append(("B NOTE", "approve, adding the note to each memory"))
    if any(item.proposal for item in plan.candidates):
        answers += [
            ("R 2,5-7", "reject those; add `: why` to give a reason"),
            ("E 3", "edit its text, scope and fields in your editor"),
            ("E 3 TEXT", "give it that text, or fields: E 3 | SCOPE: private"),
            ("S 3 ID", "say that it supersedes that memory"),
            ("N 3", "make it a plain ADD, whatever its verdict, or take back its rejection"),
            ("D", "record the rejections, and approve nothing"),
        ]
    if len(by_file(plan)) > 1:
        answers.append(("A FILE, R FILE", "take or leave all that comes from a file"))
    if any(item.choices for item in plan.candidates):
        answers.append(("4 archive", "choose, by number and word, for a stale or contested memory"))
    if whole_notes(plan):
        answers += [("V", "read the whole note"), ("X", "publish only its supporting lines")]
    if plan.candidates and not plan.policy:
        answers.append(("W", "walk through one at a time, with single keys"))
    answers.append(("C", "cancel, and change nothing"))
    width = max(len(keys) for keys, _ in answers)
    return "\n".join(f"  {bold(keys.ljust(width))}  {meaning}" for keys, meaning in answers)


def is_offered(plan: Plan, answer: Answer) -> bool:
    """Says whether an answer means anything for this plan."""
    if answer.note:
        return _takes_a_note(plan)
    if answer.action == AnswerKind.EXCERPT:
        return any(item.proposal and item.proposal.whole_note for item in plan.candidates)
    if answer.action == AnswerKind.FINISH:
        return any(item.proposal for item in plan.candidates)
    return True


def _meaning_of_yes(plan: Plan) -> str:
    writing = sum(item.writes for item in plan.candidates)
    if not plan.signs:
        return "go ahead"
    if not plan.writes:
        return "finish"
    if any(item.rejected for item in plan.candidates):
        return "approve the rest"
    return "approve all" if writing > 1 else "approve"


def _takes_a_note(plan: Plan) -> bool:
    return plan.signs and any(change.content for item in plan.candidates for change in item.changes)


def _overrulable(plan: Plan) -> list[int]:
    return [item.n for item in plan.candidates if item.proposal and item.verdict != Verdict.ADD and not item.blocked]


# Going through a plan one item at a time, with a single key for each.

# Only a person can be asked for ever.
MOST_PIPED_NON_ANSWERS = 10
_EDITING_HELP = """
# Change the line above. Indent a line by two spaces to continue it. Lines that start with # are left out.
# Add a field as `| SCOPE: private`. Others: CONTEXT, KEY, TAGS, APPLIES_TO, LOAD, TRIGGERS, ANCHOR, SUPERSEDES,
# GUARD_COMMAND, GUARD_PATH, GUARD_TEXT, GUARD_PATTERN, GUARD_RUN, GUARD_BEFORE and GUARD_ACTION.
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


class ItemReview:
    """Gathers a decision on each item. It lasts across the revisions that its own edits and rejections bring."""

    def __init__(self) -> None:
        self._decisions: dict[int, Keystroke] = {}
        # What each item looked like when it was decided on.
        self._seen: dict[int, str] = {}
        self._non_answers = 0

    def go_on(self, plan: Plan) -> Answer:
        """Asks about the undecided items, and returns the next answer to apply to the plan."""
        items = [item for item in plan.candidates if item.n in self._decisions or _needs_a_decision(item)]
        for item in items:
            # Rejecting or editing one item can change the verdict of another, which then has to be read again.
            if self._decisions.get(item.n) == Keystroke.APPROVE and self._seen[item.n] != item_preview(item):
                del self._decisions[item.n]
        for position, item in _undecided(items, self._decisions):
            answer = self._decide(plan, items, position, item)
            if answer:
                return answer
        approved = self._approved(items)
        return Answer(AnswerKind.ACCEPT, approved) if approved else Answer(AnswerKind.FINISH)

    def _decide(self, plan: Plan, items: list[Item], position: int, item: Item) -> Answer | None:
        """Asks about one item. Returns an answer if the plan must be built again, or given up."""
        say(f"\n{item_preview(item)}")
        keys = _keys_for(item, position)
        skipped = [n for n in sorted(item.needs) if self._decisions.get(n) == Keystroke.SKIP]
        if skipped and item.writes:
            say(f"It builds on number {skipped[0]}, which you skipped. To approve it, go back and decide on that.")
            keys.remove(Keystroke.APPROVE)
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
            earlier = items[position - 1].n
            if self._decisions.pop(earlier, None) == Keystroke.REJECT:
                return Answer(AnswerKind.ADD, (earlier,))
        elif typed == Keystroke.FINISH:
            for other in items:
                self._decisions.setdefault(other.n, Keystroke.SKIP)
        else:
            self._decisions[item.n], self._seen[item.n] = Keystroke(typed), item_preview(item)
            # The rest is planned without it before the next is shown.
            if typed == Keystroke.REJECT:
                return Answer(AnswerKind.REJECT, (item.n,))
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


# Reading what a person types: a line, one key, or a text in their editor.

_LONGEST_ANSWER = 2**20
_PIPE_WAIT_SECONDS = 2.0
_END_OF_INPUT = "\x04"


def read_line(prompt: str) -> str | None:
    """Reads a line from stdin, terminal or not, and returns None at the end of input."""
    click.echo(prompt, nl=False, err=True)
    line = sys.stdin.buffer.readline(_LONGEST_ANSWER) if sys.stdin else b""
    if not line or not has_terminal():
        click.echo(err=True)
    return line.decode("utf-8-sig", errors="surrogateescape") if line else None


def has_input() -> bool:
    """Says whether an answer may come. A script's stdin can stay open and silent for ever."""
    if sys.stdin is None:
        return False
    if has_terminal():
        return True
    # A stand-in for stdin may be no file at all.
    with suppress(OSError, ValueError):
        if _stays_silent(sys.stdin.fileno()):
            return False
    peek = getattr(sys.stdin.buffer, "peek", None)
    return bool(peek(1)) if peek else True


def _stays_silent(descriptor: int) -> bool:
    if sys.platform != "win32":
        return not select.select([descriptor], [], [], _PIPE_WAIT_SECONDS)[0]
    # There, `select` takes only sockets. Peeking raises OSError for a file or a closed pipe, whose reads never wait.
    import _winapi
    import msvcrt
    import time

    deadline = time.monotonic() + _PIPE_WAIT_SECONDS
    while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor), 0)[0]:
        if time.monotonic() > deadline:
            return True
        time.sleep(0.02)
    return False


def read_key(prompt: str) -> str | None:
    """Reads one key, in lower case, and returns None at the end of input. With no terminal, each line is a key."""
    if not has_terminal():
        line = read_line(prompt)
        return None if line is None else line.strip().lower()
    with _single_keys():
        click.echo(prompt, nl=False, err=True)
        key = _next_key()
    click.echo(key if key.isprintable() else "", err=True)
    return None if key in ("", _END_OF_INPUT) else key.lower()


def edit_text(text: str, extension: str) -> str:
    """Opens a text in the person's editor, and returns it as they left it."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor and sys.platform == "win32":
        # Left to itself, Windows would look in the current folder first.
        editor = f'"{find_program("notepad")}"'
    try:
        edited = click.edit(text.encode(errors="surrogateescape"), editor, extension=extension, require_save=False)
    except click.ClickException as error:
        raise Refused(f"{error.message}. Set EDITOR to an editor that works.") from None
    return (edited or b"").decode("utf-8-sig", errors="surrogateescape")


def _next_key() -> str:
    if sys.platform == "win32":
        # Ctrl-Z ends the input there. An arrow comes as two characters, and so is never taken for an answer.
        with suppress(EOFError):
            return next(typed for typed in iter(click.getchar, None) if typed not in ("\r", "\n"))
        return ""
    descriptor = sys.stdin.fileno()
    key = os.read(descriptor, 1)
    # Enter after a key is a habit, and must not answer for the next candidate.
    while key in (b"\r", b"\n"):
        key = os.read(descriptor, 1)
    # The up arrow sends ESC [ A, and that A is no approval.
    if key == b"\x1b":
        while select.select([descriptor], [], [], 0.05)[0] and os.read(descriptor, 32):
            pass
    return key.decode(errors="replace")


@contextmanager
def _single_keys() -> Iterator[None]:
    """Makes the terminal deliver each key at once. click.getchar does too, but drops keys that were typed ahead."""
    if sys.platform == "win32":
        yield
        return
    import termios
    import tty

    descriptor = sys.stdin.fileno()
    settings = termios.tcgetattr(descriptor)
    try:
        tty.setcbreak(descriptor, termios.TCSANOW)
        yield
    finally:
        termios.tcsetattr(descriptor, termios.TCSANOW, settings)
