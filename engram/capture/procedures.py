"""Steps and commands, which are kept whole or not at all."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from engram.capture.note_blocks import BlockKind, NoteBlock
from engram.capture.notes import Thought, capitalised
from engram.language.classify import classify
from engram.language.grammar import Mood, mood
from engram.language.lasting import is_of_the_moment

_HOW_TO = re.compile(
    r"(?i)\b(?:how (?:to|we|you)|steps|procedure|process|runbook|recipe|workflow|commands?)\b|^to \w+"
    r"|步骤|流程|做法|手順"
)
_LONGEST_COMMAND_LINES = 12


def is_how_to(title: str) -> bool:
    return bool(_HOW_TO.search(title)) and not re.search(r"(?i)\b(?:i|i'll|me|my|this)\b", title)


def is_procedure(items: list[NoteBlock], title: str) -> bool:
    """Tells steps, which say what to do in order, from numbered rules and numbered events."""
    if items[0].kind == BlockKind.CODE:
        return len(items[0].lines) <= _LONGEST_COMMAND_LINES and (is_how_to(title) or _is_order(title))
    steps = [item.lines[0][:300].lower() for item in items if item.is_item]
    if len(steps) < 2 or sum(step.startswith(("always", "never", "don't", "do not")) for step in steps) > 1:
        return False
    orders = sum(_is_order(step) or step.startswith("`") for step in steps)
    if items[0].kind == BlockKind.STEP and is_how_to(title):
        return sum(mood(step) == Mood.PAST for step in steps) * 2 < len(steps)
    return orders * 2 > len(steps) and (items[0].kind == BlockKind.STEP or is_how_to(title))


def as_whole(memory_type: str, items: list[NoteBlock], title: str, title_line: int) -> Iterator[Thought]:
    """Yields a list or a command under its title, unless a part of it is missing."""
    body = "\n".join(_list_lines(items))
    text = f"{capitalised(title).rstrip(':：')}:\n{body}" if title else body
    if "[REDACTED" in text or "[REMOVED" in text or is_of_the_moment(title) or not classify(text).is_memory:
        return
    yield Thought(memory_type, text, list(range(title_line if title else items[0].start, items[-1].end)), [])


def _is_order(text: str) -> bool:
    return mood(text.lower()) == Mood.ORDER


def _list_lines(items: list[NoteBlock]) -> Iterator[str]:
    number = 0
    for item in items:
        if item.kind == BlockKind.CODE:
            yield _code(item, "" if item is items[0] else "   ")
            continue
        number += 1
        marker = f"{number}." if item.kind == BlockKind.STEP else "-"
        yield f"{marker} {' '.join(item.lines)}"
        for child in item.children:
            if child.kind == BlockKind.CODE:
                yield _code(child, "   ")
            else:
                yield f"   {'- ' if child.is_item else ''}{' '.join(child.lines)}"


def _code(block: NoteBlock, indent: str) -> str:
    return textwrap.indent(textwrap.dedent("\n".join(block.lines)), indent)
