"""Cut a note into blocks, each with the headings that it stands under.

Notes are only loosely Markdown: a label, a pasted log and one remark to a line all look like a single
paragraph to a Markdown parser. So this reads lines.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from engram.formats.candidate import candidate_end, is_candidate_line
from engram.text import code_fence

_HEADING = re.compile(r"(#{1,6}) +(.*)|\*\*([^*.]{1,80})\*\*[:：]?$|([A-Z][A-Z /&-]{3,60}):?$")
_RULER = re.compile(r"[-=*_]{3,}$")
_ITEM = re.compile(r"(?:[-*+•]|(?P<number>\d{1,3}[.)]|(?i:step) \d{1,3}[:.)])) +|(?P<wide>\d{1,3}[、．]) *|・")
_BOLD_LABEL = re.compile(r"\*\*[^*]{1,60}(?:[:：]\*\*|\*\*[:：])")
# A line in bold or in capitals ranks below every Markdown heading.
_LABEL_LEVEL = 7


class BlockKind(StrEnum):
    HEADING = "heading"
    PROSE = "prose"
    BULLET = "bullet"
    STEP = "step"
    CODE = "code"


@dataclass
class NoteBlock:
    kind: BlockKind
    start: int
    # Without list markers; one entry for each line of the note from `start` on.
    lines: list[str]
    # The outermost comes first.
    headings: tuple[str, ...] = ()
    indent: int = 0
    # What is indented under a list item, at any depth.
    children: list[NoteBlock] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.children[-1].end if self.children else self.start + len(self.lines)

    @property
    def is_item(self) -> bool:
        return self.kind in (BlockKind.BULLET, BlockKind.STEP)


def read_blocks(lines: list[str]) -> list[NoteBlock]:
    """Reads the outermost blocks of a note."""
    blocks: list[NoteBlock] = []
    for block in _flat_blocks(lines):
        if blocks and blocks[-1].is_item and block.kind != BlockKind.HEADING and block.indent > blocks[-1].indent:
            blocks[-1].children.append(block)
        else:
            blocks.append(block)
    return blocks


def _flat_blocks(lines: list[str]) -> list[NoteBlock]:
    blocks: list[NoteBlock] = []
    path: dict[int, str] = {}
    for index, line, code in _content(lines):
        text = line.strip().lstrip("> ")
        indent = len(line) - len(line.lstrip())
        item = _ITEM.match(text)
        level, title = _title(text, lines[index + 1] if index + 1 < len(lines) else "")
        if code:
            blocks.append(NoteBlock(BlockKind.CODE, index, code, tuple(path.values()), indent))
        elif title and not (indent and level == _LABEL_LEVEL):
            path = {outer: heading for outer, heading in path.items() if outer < level}
            blocks.append(NoteBlock(BlockKind.HEADING, index, [title], tuple(path.values())))
            path[level] = title
        elif item:
            kind = BlockKind.STEP if item["number"] or item["wide"] else BlockKind.BULLET
            blocks.append(NoteBlock(kind, index, [text[item.end() :]], tuple(path.values()), indent))
        elif text and blocks and _continues(blocks[-1], index, indent) and not _BOLD_LABEL.match(text):
            blocks[-1].lines.append(text)
        elif text:
            if blocks and blocks[-1].is_item and not indent:
                path.pop(_LABEL_LEVEL, None)
            blocks.append(NoteBlock(BlockKind.PROSE, index, [text], tuple(path.values()), indent))
    return blocks


def _continues(block: NoteBlock, index: int, indent: int) -> bool:
    return block.end == index and (block.kind == BlockKind.PROSE or (block.is_item and indent > block.indent))


def _content(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Yields each line worth reading, with its index. A fenced block comes once, with all its lines."""
    index = _body_start(lines)
    while index < len(lines):
        line, end = lines[index], index + 1
        if fence := code_fence(line):
            end = _past(lines, index + 1, fence)
            yield index, line, lines[index:end]
        elif line.lstrip().startswith("<!--"):
            end = _past(lines, index, "-->")
        elif is_candidate_line(line):
            end = candidate_end(lines, index)
        elif line.strip() and not _RULER.match(line.strip()) and not line.lstrip().startswith("|"):
            yield index, line, []
        index = end


def _past(lines: list[str], start: int, closing: str) -> int:
    return next((index + 1 for index in range(start, len(lines)) if closing in lines[index]), len(lines))


def _body_start(lines: list[str]) -> int:
    if len(lines) > 2 and lines[0].strip() == "---" and re.match(r"[\w-]+:", lines[1]):
        return next((index + 1 for index in range(1, len(lines)) if lines[index].strip() == "---"), 0)
    # A model often wraps the whole of a note in a fence.
    return 1 if lines[0].strip() in ("```markdown", "```md") else 0


def _title(text: str, following: str) -> tuple[int, str]:
    """Reads a line as a heading, and gives its level and its words. Any other line has no words."""
    if heading := _HEADING.match(text):
        title = (heading[2] or heading[3] or heading[4] or "").strip("#*:： ")[:200]
        return (len(heading[1]) if heading[1] else _LABEL_LEVEL), title
    is_underlined = following.startswith(("===", "---")) and _RULER.match(following.strip())
    if is_underlined and len(text) < 60 and not text.endswith(".") and not _ITEM.match(text):
        return (1 if following[0] == "=" else 2), text
    return 0, ""
