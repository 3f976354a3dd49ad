"""Taking passages out of a guidance file, along with the headings and rules that they leave with nothing to do."""

from __future__ import annotations

import re
from collections.abc import Collection

from engram.capture.guidance import Guidance
from engram.capture.markdown import Block, blocks

_ITEM = re.compile(r"\s*[-*+]\s")


def without_passages(guidance: Guidance, lines: list[str], moved: Collection[int]) -> str:
    """Returns the file's text without the candidates at these positions. `lines` keep their own line endings."""
    gone: set[int] = set()
    staying: set[int] = set()
    for position, numbers in enumerate(guidance.line_numbers):
        (gone if position in moved else staying).update(numbers)
    for aside in guidance.asides:
        staying.update(range(aside.start, aside.end))
    # A lead-in stays for as long as one of its items does.
    gone -= staying

    found = blocks(guidance.body)
    for position, block in enumerate(found):
        if block.kind != "heading":
            continue
        section = range(block.start, _end_of_section(found, position, len(lines)))
        is_title = position == 0 and block.depth == 1 and block.start not in gone
        if not staying.isdisjoint(section):
            gone -= set(range(block.start, block.end))
        elif not gone.isdisjoint(section):
            gone.update(range(block.end, section.stop) if is_title else section)
    # A tool's block may stand in any section, and is blank in the body.
    gone = {number for number in gone if guidance.body[number] == guidance.lines[number]}
    if gone:
        gone |= _idle_rules(found, gone)
    return _closed_up(lines, gone)


def _end_of_section(found: list[Block], position: int, end_of_file: int) -> int:
    for later in range(position + 1, len(found)):
        if found[later].kind == "heading" and found[later].depth <= found[position].depth:
            return found[later].start
    return end_of_file


def _idle_rules(found: list[Block], gone: set[int]) -> set[int]:
    """Returns the lines of the horizontal rules that have no text left to divide."""
    idle: set[int] = set()
    left = [block for block in found if not gone.issuperset(range(block.start, block.end))]
    for position, block in enumerate(left):
        is_last = position + 1 == len(left)
        if block.kind == "hr" and (position == 0 or is_last or left[position + 1].kind == "hr"):
            idle.update(range(block.start, block.end))
    return idle


def _closed_up(lines: list[str], gone: set[int]) -> str:
    """Joins what stays. Each gap leaves one blank line, or none within a tight list and at either end of the file."""
    kept: list[str] = []
    blanks: list[str] = []
    is_gap = False
    for number, line in enumerate(lines):
        if number in gone and line.strip():
            is_gap = True
        elif not line.strip():
            blanks.append(line)
        else:
            if is_gap and kept and (blanks or not _ITEM.match(line)):
                kept.append(kept[-1][len(kept[-1].rstrip("\r\n")) :])
            elif not is_gap:
                kept += blanks
            kept.append(line)
            blanks, is_gap = [], False
    return "".join(kept if is_gap else kept + blanks)
