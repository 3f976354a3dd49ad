"""Find what is worth remembering in a sanitised note or chat turn, with no model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from engram import limits
from engram.capture.chats.exports import note_turns
from engram.capture.chats.turns_turns import Turn, prompt_turns
from engram.capture.note_blocks import read_blocks
from engram.capture.notes import Bar, Thought
from engram.capture.outline import bar_for_note, find_in_blocks
from engram.errors import Refused
from engram.formats.candidate import candidate_end, is_candidate_line, parse_candidates
from engram.formats.candidate_candidate import Candidate, Extraction, PassedLine
from engram.formats.quote import Speaker

# A longer line is quoted only in part, or a note of one line would be copied once for every candidate.
_LONGEST_SUPPORT = 4000


def extract(text: str, name: str) -> Extraction:
    """Finds a note's own candidate lines if it has any, and otherwise what lasts in its prose."""
    lines = _lines(text)
    notices: list[str] = []
    turns = note_turns("\n".join(lines))
    # In an exported chat, a candidate line may be a tool's output or a paste.
    own_lines = [""] * len(lines)
    for turn in turns:
        if turn.speaker != Speaker.TOOL:
            said = turn.text.split("\n")
            own_lines[turn.line - 1 : turn.line - 1 + len(said)] = said
    if any(map(is_candidate_line, own_lines)):
        return _collect(_explicit(own_lines, name, notices), lines, name, notices)
    return _collect(_from_prose(_thoughts(turns), lines, name), lines, name, notices)


def extract_message(text: str, role: str, only_instructions: bool = False) -> list[Candidate]:
    """Finds the candidates in one message, whose role is `user` or `assistant`."""
    turns = prompt_turns(text) if role == "user" else [Turn(Speaker.ASSISTANT, text)]
    return [candidate for turn in turns for candidate in read_turn(turn, only_instructions).candidates]


def read_turn(turn: Turn, only_instructions: bool = False) -> Extraction:
    """Finds the candidates in one sanitised turn of a chat. Lines count from the turn's first."""
    lines = _lines(turn.text)
    found = _thoughts([turn._replace(text="\n".join(lines), line=1)], only_instructions)
    # A whole turn is often one line, and the rest of it is nobody else's business.
    return _collect(_from_prose(found, lines, "", longest_support=0), lines, "One message", [])


def _thoughts(turns: list[Turn], only_instructions: bool = False) -> Iterator[Thought]:
    for turn in turns:
        if turn.speaker == Speaker.TOOL or (only_instructions and turn.speaker != Speaker.PERSON):
            continue
        blocks = read_blocks(turn.text.split("\n"))
        if turn.speaker == Speaker.PERSON:
            bar = Bar.INSTRUCTION if only_instructions else Bar.PERSON
        else:
            bar = Bar.FINDING if turn.speaker == Speaker.ASSISTANT else bar_for_note(blocks)
        for thought in find_in_blocks(blocks, bar):
            thought.lines = [index + turn.line - 1 for index in thought.lines]
            # A request can be autosaved, so it must surely be the person's.
            thought.requested &= turn.speaker == Speaker.PERSON and not turn.relayed
            yield thought


def _collect(
    found: Iterable[tuple[Candidate, Iterable[int]]], lines: list[str], name: str, notices: list[str]
) -> Extraction:
    candidates: list[Candidate] = []
    used: set[int] = set()
    for candidate, indexes in found:
        if len(candidates) == limits.BATCH_CANDIDATES:
            raise Refused(
                f"{name} gives more than the limit of {limits.BATCH_CANDIDATES:,} candidates. Split it into parts."
            )
        candidates.append(candidate)
        used.update(indexes)
    passed_over = []
    for index, line in enumerate(lines):
        if line.strip() and index not in used:
            passed_over.append(PassedLine(index + 1, line.strip(), name))
    return Extraction(candidates, len(passed_over), notices, passed_over)


def _lines(text: str) -> list[str]:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\u00a0", " ").split("\n")


def _explicit(lines: list[str], name: str, notices: list[str]) -> Iterator[tuple[Candidate, Iterable[int]]]:
    """Parses the candidate lines. One bad line must not cost the whole note, so it gives a notice."""
    for start, line in enumerate(lines):
        if is_candidate_line(line):
            end = candidate_end(lines, start)
            try:
                [candidate] = parse_candidates("\n".join(lines[start:end]), name, start + 1)
            except Refused as error:
                notices.append(str(error))
            else:
                yield replace(candidate, origin=name, support=tuple(lines[start:end])), range(start, end)


def _from_prose(
    found: Iterable[Thought], lines: list[str], name: str, longest_support: int = _LONGEST_SUPPORT
) -> Iterator[tuple[Candidate, Iterable[int]]]:
    distinct: dict[str, Thought] = {}
    for item in found:
        distinct.setdefault(item.text.casefold(), item).requested |= item.requested
        if len(distinct) > limits.BATCH_CANDIDATES:
            break
    for item in distinct.values():
        support = tuple(lines[index] for index in item.lines if lines[index] and not lines[index].isspace())
        if item.sentences and any(len(line) > longest_support for line in support):
            support = tuple(item.sentences)
        candidate = Candidate(
            item.type,
            item.text,
            context=item.context,
            origin=name,
            line=item.lines[0] + 1,
            support=support,
            requested=item.requested,
        )
        yield candidate, item.lines
