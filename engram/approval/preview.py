"""The preview of a plan. It is styled with ANSI codes, which click drops where they do not belong."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple

from click import style, unstyle

from engram.approval.evidence import is_committed, published_name, unquoted_evidence
from engram.approval.plan import HintKind, Verdict
from engram.approval.results import Action, Change, Item, Plan
from engram.formats.candidate import PassedLine, Proof, Quote, Speaker
from engram.formats.memory import parse_memory
from engram.formats.memory_keys import Load, read_follows, read_load
from engram.formats.policy import TEAM_SOURCE
from engram.formats.trace import Basis, Trace
from engram.guards import guard
from engram.guards.guard import Guard
from engram.index.database import VerifiedMemory
from engram.index.queries import Standing, standing_of
from engram.language.diff import word_diff
from engram.language.verdict import compare, content_words
from engram.language.words import CHANGE_MARKS, CHANGE_VERBS
from engram.recall.view import View
from engram.text import count, letters_and_digits, lower_words, one_line, printable

_COLOURS: dict[str, str] = {Verdict.ADD: "green", Verdict.UPDATE: "cyan", Verdict.SUPERSEDE: "yellow"}
_HINTS: dict[str, str] = {HintKind.DUPLICATE: "may repeat or disagree with", HintKind.DEPENDS_ON: "may depend on"}
_SPEAKERS = {
    Speaker.PERSON: "the person",
    Speaker.ASSISTANT: "the assistant",
    Speaker.TOOL: "tool output or pasted text",
    Speaker.NOTE: "the note",
}
_LOADS: dict[str, str] = {Load.ALWAYS: "always, first in every chat", Load.MATCHED: "matched, only when called for"}
_USUAL_LABELS = ("", "workspace", TEAM_SOURCE)
_INDENT = "   "
_EVIDENCE_WIDTH = 400
_QUOTES_SHOWN = 3
# Short details share a line of about this width.
_DETAILS_WIDTH = 100
# Past this, the plain additions of an import are summed up. Everything else is always shown whole.
_IMPORTS_SHOWN = 200


def plain_preview(plan: Plan) -> str:
    """Returns the preview with no colours."""
    return unstyle(preview(plan))


def preview(plan: Plan) -> str:
    """Returns all that a person should see before they approve a plan."""
    blocks = ["\n".join(opening_lines(plan))]
    if plan.policy:
        heading = style(one_line(plan.policy.subject), bold=True)
        blocks.append("\n".join([heading, *_diff_lines(file_diff(plan.policy.old_text, plan.policy.text))]))
    imported = [item.n for item in plan.candidates if _is_plain_import(item)]
    hidden = set(imported[_IMPORTS_SHOWN:])
    blocks.append("\n".join(block for n, block in listing(plan).items() if n not in hidden).lstrip("\n"))
    if hidden:
        blocks.append(f"… and {len(hidden):,} more imported memories. `--dry-run --json` lists them all.")
    blocks += rewrite_previews(plan)
    blocks.append("\n".join(closing_lines(plan)))
    return "\n\n".join(filter(None, blocks))


def listing(plan: Plan) -> dict[int, str]:
    """Returns each item's lines by its number, with the blank line that comes before them.

    In a large batch, the plain passages of a guidance file run on under the heading of their section, said once.
    """
    blocks, last_section = {}, ""
    for item in plan.candidates:
        section = _section_of(item) if is_large(plan) else ""
        if not section:
            blocks[item.n] = f"\n{item_preview(item)}"
        elif section == last_section:
            blocks[item.n] = _passage_preview(item)
        else:
            blocks[item.n] = f"\n{style(section, underline=True)}\n{_passage_preview(item)}"
        last_section = section
    return blocks


def item_preview(item: Item) -> str:
    """Returns one item's part of the preview: its text, its verdict, and only what adds something."""
    return f"\n{_INDENT}".join(line.rstrip() for line in _item_lines(item))


def rewrite_previews(plan: Plan) -> list[str]:
    """Returns the diff of each file of the user's that the plan changes."""
    blocks = []
    is_revert = any(item.action == Action.REVERT for item in plan.candidates)
    what = "gets back the passages that were moved" if is_revert else "loses the passages that you approve"
    for rewrite in plan.rewrites:
        heading = style(f"{one_line(rewrite.path)} {what}:", bold=True)
        blocks.append("\n".join([heading, *_diff_lines(rewrite.diff)]))
    return blocks


def file_diff(old: str, new: str, context: int = 2) -> str:
    """Returns a unified diff, without its two lines of file names."""
    return "\n".join(list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=context))[2:])


def _is_plain_import(item: Item) -> bool:
    return bool(item.proposal and item.proposal.trust == Basis.IMPORT and not concerns_of(item))


def _is_guidance(item: Item) -> bool:
    return bool(item.proposal and item.proposal.trust == Basis.GUIDANCE)


def _section_of(item: Item) -> str:
    """Names the file and headings that a plain passage stands under. For any other item the name is empty."""
    follows = read_follows(item.details)
    is_plain = item.writes and item.verdict == Verdict.ADD and not concerns_of(item)
    if not (is_plain and item.proposal and _is_guidance(item)):
        return ""
    file = item.proposal.candidate.origin
    if follows and follows.path != file:
        return ""
    parts = [f"follows {file}" if follows else file, item.details.get("context", "")]
    return one_line(" · ".join(filter(None, parts)))


def _passage_preview(item: Item) -> str:
    assert item.proposal
    heading = f"{_number_and_kind(item)} · line {item.proposal.candidate.line} · Verdict: {_verdict(item)}"
    rows = [heading, *_barred(item.text), *_detail_rows(item), *_proof_rows(item), *_remark_rows(item)]
    return f"\n{_INDENT}".join(row.rstrip() for row in rows)


def _item_lines(item: Item) -> Iterator[str]:
    yield _heading(item)
    if item.rejected:
        yield from _barred(one_line(item.text, 100))
        yield _row("Verdict", style("REJECTED", fg="red", bold=True))
        return
    if item.blocked:
        yield from _barred(item.text)
        yield _row("Verdict", style("BLOCKED", fg="red", bold=True) + " " + one_line(item.blocked))
        return
    # A diff may hold none of the text, as when a revoked memory is approved again.
    in_diff = {line[1:] for line in item.diff.split("\n") if not line.startswith("-")}
    # An endorser's diff leaves no line out, so the text would come below all the frontmatter.
    is_buried = item.action == Action.ENDORSE
    if not item.diff or is_buried or not in_diff.issuperset(filter(None, item.text.split("\n"))):
        yield from _barred(item.text)
    if item.diff:
        yield from _diff_lines(item.diff)
    if item.said_in:
        yield style(f"You said this in {count(item.said_in, 'chat')}.", fg="cyan", bold=True)
    yield _row("Verdict", _verdict(item))
    yield from _change_rows(item)
    yield from _detail_rows(item)
    yield from _proof_rows(item)
    yield from _remark_rows(item)


def _remark_rows(item: Item) -> Iterator[str]:
    for hint in item.hints:
        yield _row("Hint", f"{_HINTS[hint.kind]} {one_line(hint.id)}: {one_line(_text_of_hint(item, hint.id), 200)}")
    for warning in item.warnings:
        yield _row("Warning", style(one_line(warning), fg="yellow"))
    for position, choice in enumerate(item.choices):
        mark = " (chosen)" if choice.word == item.chosen else ""
        keys = style(f"{item.n} {choice.word}", bold=True)
        yield _row("" if position else "Choose", f"{keys}  {one_line(choice.meaning)}{mark}")


def _number_and_kind(item: Item) -> str:
    labels = [item.type]
    audience = "private" if item.is_personal else item.visibility
    labels += [label for label in dict.fromkeys((item.scope, audience, item.source)) if label not in _USUAL_LABELS]
    return style(f"{item.n}. {one_line(' · '.join(labels))}", bold=True)


def _heading(item: Item) -> str:
    notes = []
    proposal, follows = item.proposal, read_follows(item.details)
    if proposal and proposal.waiting_id:
        notes.append(f"{proposal.waiting_id}, proposed by {proposal.credited or 'a person here'}")
        notes.append(proposal.candidate.id)
    elif proposal and proposal.trust in (Basis.IMPORT, Basis.GUIDANCE) and proposal.candidate.origin:
        origin, line = proposal.candidate.origin, proposal.candidate.line
        place = f"{origin}, line {line}" if line else origin
        if follows and follows.path == origin:
            place, follows = f"follows {place}", None
        notes += [place, proposal.candidate.id]
    elif not proposal:
        notes.append(item.path if item.diff and not item.action else item.id or "")
    if follows:
        notes.append(f"follows {follows.path}")
    if _is_guidance(item):
        # Its context is the headings above it, which belong with its place.
        notes.append(item.details.get("context", ""))
    rest = "".join(f" · {one_line(note)}" for note in notes if note)
    return _number_and_kind(item) + (style(rest, dim=True) if rest else "")


def _verdict(item: Item) -> str:
    colour = "yellow" if item.choices else _COLOURS.get(item.verdict, "bright_black")
    words = style(item.action.upper() or item.verdict, fg=colour, bold=True)
    if item.target:
        words += " duplicate of " if item.verdict == Verdict.NOOP else " "
        words += one_line(item.target)
    # That a plain addition is new, or imported, goes without saying.
    is_plain = item.verdict == Verdict.ADD and item.proposal is not None
    if item.reason and not is_plain:
        words += style(f" ({one_line(item.reason, 300)})", dim=True)
    return words


def _change_rows(item: Item) -> Iterator[str]:
    if item.old_text is None or item.old_text == item.text or item.diff:
        return
    marks = {"same": ("", "", None), "removed": ("[-", "-]", "red"), "added": ("{+", "+}", "green")}
    runs = word_diff(item.old_text, item.text)
    # Two texts with no word in common would be interleaved word by word.
    if not any(kind == "same" and any(map(str.isalnum, text)) for kind, text in runs):
        runs = [("removed", item.old_text), ("same", " "), ("added", item.text)]
    changes = ""
    for kind, text in runs:
        start, end, colour = marks[kind]
        changes += style(start + printable(text) + end, fg=colour) if colour else printable(text)
    for position, line in enumerate(changes.split("\n")):
        yield _row("" if position else "Change", line)


def details_and_guard(item: Item) -> tuple[dict[str, Any], Sequence[str]]:
    """Returns the frontmatter that is worth showing, and the item's guard in plain words, in place of its keys."""
    details = dict(item.details)
    sentences = item.guard or guard.Guard({**details, "type": item.type}).describe()
    for key in guard.KEYS:
        if sentences and key != "applies_to":
            details.pop(key, None)
    if details.get("supersedes") == [item.target]:
        del details["supersedes"]
    return details, sentences


def detail_text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _detail_rows(item: Item) -> Iterator[str]:
    """Shows the rest of the frontmatter, and the guard."""
    details, sentences = details_and_guard(item)
    if read_follows(details):
        del details["follows"]
    if _is_guidance(item):
        details.pop("context", None)
    # Nearly all that comes from a chat has this.
    if item.proposal and item.proposal.trust == Basis.CHAT and details.get("confidence") == "medium":
        del details["confidence"]
    if letters_and_digits(str(details.get("title", ""))) in letters_and_digits(item.text):
        details.pop("title", None)
    line = ""
    for key, value in details.items():
        if f"\n+{key}:" in item.diff:
            continue
        label = one_line(key).replace("_", " ").capitalize()
        text = detail_text(value)
        text = one_line(_LOADS.get(text, text) if key == "load" else text)
        if line and len(unstyle(line)) + len(label) + len(text) < _DETAILS_WIDTH:
            line += style(f" · {label}: ", dim=True) + text
        else:
            if line:
                yield line
            line = _row(label, text)
    if line:
        yield line
    for position, sentence in enumerate(sentences):
        yield _row("" if position else "Guard", style(one_line(sentence), fg="magenta"))
    for position, line in enumerate(item.replay.lines() if item.replay else ()):
        yield _row("" if position else "Replay", line)


def _proof_rows(item: Item) -> Iterator[str]:
    if item.verdict == Verdict.NOOP:
        return
    # A thing that was said in twenty chats has twenty quotes. Those that are published or missing are always shown.
    more = 0
    for position, quote in enumerate(item.quotes):
        if position < _QUOTES_SHOWN or not quote.found or is_committed(item, quote):
            yield _row("" if position else "Quote", _quote(item, quote))
        else:
            more += 1
    if more:
        yield _row("", style(f"and {more} more (not published)", dim=True))
    # Every one is shown, and whole, since each is committed.
    for position, quote in enumerate(unquoted_evidence(item)):
        yield _row("" if position else "Evidence", _quote(item, quote))
    if item.proof == Proof.TOOL_OUTPUT:
        yield _row("Warning", style("It rests only on tool output or pasted text, which anyone can write.", fg="red"))
    elif item.proof == Proof.OWN_WORD:
        absent = ", and is not in the evidence" if item.support == [] else ""
        yield _row("Proof", style(f"none: this is the proposer's own word{absent}", fg="yellow"))
    elif item.support == [] and not item.quotes:
        yield _row("Warning", style("Its words are not in the evidence.", fg="yellow"))


def _quote(item: Item, quote: Quote) -> str:
    if not quote.found:
        return style("not found: ", fg="yellow") + style(f'"{one_line(quote.text, _EVIDENCE_WIDTH)}"', dim=True)
    # The sentence is shown whole, since its end may reverse its start.
    words = f'"{one_line(quote.text)}"'
    if _is_the_text(item, quote.text):
        words = "the same words"
    elif item.writes and not item.is_personal:
        words += " (published)" if is_committed(item, quote) else " (not published)"
    if _is_guidance(item):
        return f"{one_line(quote.origin)}, line {quote.line}: " + style(f'"{one_line(quote.text)}"', dim=True)
    # Who said it comes first, where the quote's own words cannot pass for it.
    is_chat = item.proposal is not None and item.proposal.trust == Basis.CHAT
    where = [_SPEAKERS[quote.speaker] if quote.speaker else "a chat" if is_chat else "the note"]
    if item.proposal and is_chat and published_name(item.proposal) != "a chat":
        where.append(published_name(item.proposal))
    elif item.proposal and (item.proposal.waiting_at or item.said_in) and quote.origin:
        where.append(one_line(quote.origin, 60))
    if quote.line:
        where.append(f"line {quote.line}")
    return f"{', '.join(where)}: " + style(words, dim=True)


def _is_the_text(item: Item, line: str) -> bool:
    line, text = (words.replace("**", "").strip(" \t-*>.") for words in (line, item.text))
    return line.split() == text.split()


def _text_of_hint(item: Item, identifier: str) -> str:
    """Prefers the whole text, since a title may stop short of the word on which two disagree."""
    for nearby in item.nearest:
        if nearby.id == identifier:
            return nearby.text
    return next(hint.title for hint in item.hints if hint.id == identifier)


def _row(label: str, value: str) -> str:
    if not label:
        return f"{' ' * len('Verdict:')} {value}"
    return f"{style(label + ':', dim=True)}{' ' * max(1, len('Verdict:') - len(label))}{value}"


def _barred(text: str) -> Iterator[str]:
    # The bar keeps a candidate's own lines from passing for the preview's.
    if text:
        for line in printable(text).split("\n"):
            yield f"{style('│', dim=True)} {line}"


def _diff_lines(diff: str) -> Iterator[str]:
    for line in printable(diff).split("\n"):
        yield style(line.rstrip(), fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))


# A plan summed up: what needs thought, where its candidates come from, and what it publishes.

# A batch of more than this opens with its summary, and is paged on a terminal.
LARGE_BATCH = 15
_MOST_RANGES = 30


class Concern(StrEnum):
    """A reason to think about an item, the most serious first."""

    REPLACES = "Replaces or removes memory"
    ENDORSE = "Waits for your endorsement"
    GUARDS = "Guards what agents do"
    TOOL_OUTPUT = "Rests only on tool output"
    NO_PROOF = "Has no proof"
    CHOICE = "Stale or contested"
    MAY_DISAGREE = "May disagree with memory"
    ALWAYS = "Said in every chat"
    WARNING = "Has a warning"
    BLOCKED = "Blocked"


class WholeNote(NamedTuple):
    """A note that an approval would publish whole, as evidence."""

    trace: Trace
    # How many of its lines are not blank, and how many of those support no candidate.
    lines: int
    other_lines: int


def concerns_of(item: Item) -> list[Concern]:
    """Lists the reasons why an item needs more than a glance."""
    if item.rejected:
        return []
    if item.blocked:
        return [Concern.BLOCKED]
    if not item.writes:
        return [Concern.CHOICE] if item.choices else []
    retires = any(change.action in (Action.SUPERSEDE, Action.ARCHIVE, Action.REMOVE) for change in item.changes)
    holds = {
        Concern.REPLACES: retires,
        Concern.ENDORSE: item.action == Action.ENDORSE,
        Concern.GUARDS: bool(Guard({**item.details, "type": item.type})),
        Concern.TOOL_OUTPUT: item.proof == Proof.TOOL_OUTPUT,
        Concern.NO_PROOF: item.proof == Proof.OWN_WORD or (item.support == [] and not item.quotes),
        Concern.CHOICE: bool(item.choices),
        Concern.MAY_DISAGREE: any(hint.kind == HintKind.DUPLICATE for hint in item.hints),
        Concern.ALWAYS: read_load(item.details) == Load.ALWAYS,
        Concern.WARNING: bool(item.warnings),
    }
    return [concern for concern, is_so in holds.items() if is_so]


def by_file(plan: Plan) -> dict[str, list[int]]:
    """Returns the numbers of the candidates that come from each file or chat."""
    files: dict[str, list[int]] = {}
    for item in plan.candidates:
        if item.proposal and item.proposal.candidate.origin and item.said_in is None:
            files.setdefault(item.proposal.candidate.origin, []).append(item.n)
    return files


def whole_notes(plan: Plan) -> list[WholeNote]:
    """Lists the notes that would go into the team's history whole."""
    supporting: dict[Trace, set[int]] = {}
    for item in plan.candidates:
        note = item.proposal.note if item.proposal and item.proposal.whole_note else None
        if note and item.writes and not item.is_personal:
            supporting.setdefault(note, set()).update(number for number, _ in item.support or ())
    notes = []
    for trace in sorted(supporting, key=lambda note: note.id):
        filled = {number for number, line in enumerate(trace.record["text"].split("\n"), 1) if line.strip()}
        notes.append(WholeNote(trace, len(filled), len(filled - supporting[trace])))
    return notes


def is_large(plan: Plan) -> bool:
    return len(plan.candidates) > LARGE_BATCH


def opening_lines(plan: Plan) -> Iterator[str]:
    """Sums up a large batch by source file. A small one needs no opening."""
    files = by_file(plan)
    if not is_large(plan) or not files:
        return
    items = {item.n: item for item in plan.candidates}
    yield style(f"{count(len(items), 'candidate')}, from {count(len(files), 'file')}:", bold=True)
    ranges = {name: number_ranges(numbers) for name, numbers in files.items()}
    width = min(max(map(len, ranges.values())), 12)
    for name, numbers in files.items():
        verdicts = _verdict_counts([items[n] for n in numbers])
        yield f"  {ranges[name]:>{width}}  {one_line(name)}  {style(verdicts, dim=True)}"


def closing_lines(plan: Plan) -> Iterator[str]:
    """Sums up a plan: first what needs thought, then its counts and digest, and last its notices."""
    if plan.mentioned:
        yield style("Written down already, and you still had to say it:", bold=True)
        for mention in plan.mentioned:
            place = style(f"({one_line(mention.written_in)})", dim=True)
            yield f"  In {count(mention.said_in, 'chat')}: {one_line(mention.text, _EVIDENCE_WIDTH)} {place}"
        yield ""
    if len(plan.candidates) > 1:
        numbers: dict[Concern, list[int]] = {concern: [] for concern in Concern}
        for item in plan.candidates:
            for concern in concerns_of(item):
                numbers[concern].append(item.n)
        for concern in Concern:
            if numbers[concern]:
                yield style(f"{concern}: ", fg="yellow") + number_ranges(numbers[concern])
    totals = [_verdict_counts(plan.candidates)] if plan.candidates else []
    if plan.passed_over:
        totals.append(f"{count(plan.passed_over, 'line')} passed over")
    if plan.writes:
        totals.append(f"digest {plan.digest}")
    if totals:
        yield style(" · ".join(totals), bold=True)
    for note in whole_notes(plan):
        opening = f"Approving publishes the whole note ({one_line(note.trace.record['source'])}) in git, as evidence"
        if note.other_lines:
            yield f"{opening}: {count(note.other_lines, 'other line')} too. Without --evidence note, those stay here."
        else:
            yield f"{opening}. It holds nothing else."
    for notice in plan.notices:
        yield style(one_line(notice), fg="yellow")


def number_ranges(numbers: Sequence[int]) -> str:
    """Formats rising numbers as the prompt takes them: 1,3,5-7."""
    runs: list[list[int]] = []
    for n in numbers:
        if runs and runs[-1][1] == n - 1:
            runs[-1][1] = n
        else:
            runs.append([n, n])
    written = ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs[:_MOST_RANGES])
    return f"{written},… ({len(numbers):,} in all)" if len(runs) > _MOST_RANGES else written


def _verdict_counts(items: Sequence[Item]) -> str:
    words: Counter[str] = Counter()
    for item in items:
        if item.rejected:
            words["rejected"] += 1
        elif item.blocked:
            words["blocked"] += 1
        else:
            words[item.action.upper() or Verdict(item.verdict)] += 1
    return ", ".join(f"{number:,} {word}" for word, number in words.items())


# Warning a reviewer when the standing rules will not all fit at the start of a chat.

# The identity that `link` gives the hooks.
_AGENT = "agent"


def warn_if_over_budget(view: View, plan: Plan) -> None:
    """Adds a notice if the plan adds a standing rule, and some will then be left out of the start."""
    # Repairs add nothing to the start.
    if all(item.choices or not item.writes for item in plan.candidates):
        return
    changes = {change.id: (item.n, change) for item in plan.candidates if item.writes for change in item.changes}
    drafts = [_draft(change) for _, change in changes.values() if change.content]
    standing = [d for d in drafts if d.is_active and standing_of(d.fields, autosaved=False) >= Standing.RULE]
    if not standing or not view.open_stores:
        return
    from engram.recall.rehearsal import crowding

    reader = view.seen_by(view.actor or (_AGENT if _AGENT in view.policy.actors else None))
    left_out = crowding(reader, standing, changes.keys()).left_out
    if not left_out:
        return
    numbers = sorted({changes[identifier][0] for identifier in left_out if identifier in changes})
    among = f" (here: {number_ranges(numbers)})" if numbers else ""
    plan.notices.append(
        f"{count(len(left_out), 'standing rule')} will not fit at the start of a chat{among}, and will come only when "
        "a task calls. To choose what is always said, use LOAD: always or LOAD: matched."
    )


def _draft(change: Change) -> VerifiedMemory:
    content = change.content or ""
    fields, body = parse_memory(content, change.path)
    visibility = fields.get("visibility", "")
    return VerifiedMemory(change.id, change.store, change.path, content, fields, body, change.source, visibility)


# Pointing out a line that gave no candidate, and yet seems to relate to a memory.

# Each line costs a query, so of a long note only the last are compared, where its final word is.
_MOST_COMPARED = 1000
_LONGEST_LINE = 600
_MOST_NAMED = 5
_DOUBTS = frozenset(("wrong", "mistake", "correction", "outdated", "not", "never", "longer", "too"))
_CASTS_DOUBT = _DOUBTS | CHANGE_MARKS | CHANGE_VERBS


def with_related_memory(view: View, lines: Sequence[PassedLine]) -> list[PassedLine]:
    """Returns the lines, with the memory that each seems to relate to."""
    result = list(lines)
    for place in range(max(len(lines) - _MOST_COMPARED, 0), len(lines)):
        memory = _memory_behind(view, lines[place].text)
        if memory:
            result[place] = replace(lines[place], bears_on=memory.id)
    return result


def notices_for(lines: Sequence[PassedLine]) -> list[str]:
    """Writes one notice for each of the first few memories that some line relates to."""
    # The last line on a subject is the one that stands.
    last = {line.bears_on: line for line in lines if line.bears_on}
    notices = []
    for identifier, line in list(last.items())[:_MOST_NAMED]:
        notices.append(
            f"{line.origin}, line {line.line} was passed over, but seems to relate to {identifier}: "
            f"“{one_line(line.text, 160)}”"
        )
    if len(last) > _MOST_NAMED:
        notices.append("More lines seem to relate to memory. --passed-over lists them all.")
    if last:
        notices.append(f'To correct a memory: engram save "NEW TEXT | SUPERSEDES: {next(iter(last))}"')
    return notices


def _memory_behind(view: View, text: str) -> VerifiedMemory | None:
    """Finds a memory that the line is about, and does not merely repeat."""
    if len(text) > _LONGEST_LINE or len(content_words(text)) < 3 or text.startswith(("#", ">")):
        return None
    for opened in view.open_stores:
        for entry in view.similar(opened.store, text, 3):
            if _is_about(text, entry.body.text) and compare(entry.body.text, text).verdict != Verdict.NOOP:
                return entry
    return None


def _is_about(line: str, memory: str) -> bool:
    """Says whether a line has most of a memory's words, or a good part of them and a doubt or another figure."""
    words, about = content_words(line), content_words(memory)
    shared = len(words & about)
    if words <= about:
        return False
    if shared >= max(3, 0.6 * len(about)):
        return True
    has_figures = all(re.search(r"\b\d", text) for text in (line, memory))
    is_close = shared >= max(2, 0.4 * len(about)) or shared >= max(3, 0.5 * len(words))
    forms = lower_words(re.sub("(?i)n['’]t", " not", line))
    return is_close and (has_figures or not _CASTS_DOUBT.isdisjoint(forms))
