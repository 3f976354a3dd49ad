"""The block structure of a Markdown document."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

from engram.text import code_fence

# Only the block structure matters. Link definitions stay paragraphs, or they would vanish.
_PARSER = MarkdownIt("commonmark").enable("table").disable(["inline", "reference"])
_BULLET = re.compile(r" *[-*+][ \t\u00a0]*")
_LIST_MARKER = re.compile(r"^\s*(?:[-*+]|\d+[.)]) +")
_SAMPLE_LANGUAGES = ("markdown", "md", "mdc", "mdx")


@dataclass
class Block:
    """A top-level piece of a document. Lines count from 0, and `end` is the first one after it."""

    kind: str
    start: int
    end: int
    heading: str = ""
    depth: int = 0
    item_starts: list[int] = field(default_factory=list)
    first_number: int = 1


def blocks(lines: list[str]) -> list[Block]:
    """Returns the top-level blocks, in order."""
    shown = list(lines)
    # A Markdown sample often has fences of its own, which must not end it and let its text pass for the file's.
    for start, end in code_spans(lines):
        for number in range(start + 1, end - 1):
            if code_fence(_LIST_MARKER.sub("", lines[number])):
                shown[number] = lines[number].replace("`", "x").replace("~", "x")

    found: list[Block] = []
    # A lone CR would count as a line of its own, and pasted text has no-break spaces after its markers.
    for token in _PARSER.parse("\n".join(shown).replace("\r", " ").replace("\u00a0", " ")):
        if token.map is None:
            continue
        if token.level == 0:
            block = Block(token.type.removesuffix("_open"), token.map[0], token.map[1])
            block.depth = int(token.tag[1]) if block.kind == "heading" else 0
            block.first_number = int(token.attrs.get("start", 1))
            found.append(block)
        elif token.level == 1 and token.type == "list_item_open":
            found[-1].item_starts.append(token.map[0])
        elif found[-1].kind == "heading":
            found[-1].heading = " ".join(token.content.split())
    return found


def code_spans(lines: list[str]) -> list[tuple[int, int]]:
    """Returns the first line of each fenced block that is closed, and the line after its last."""
    spans = []
    start, opening, depth, is_sample = 0, "", 0, False
    for number, line in enumerate(lines):
        marks = code_fence(_LIST_MARKER.sub("", line))
        if not marks:
            continue
        language = "".join(line.partition(marks)[2].lower().split()[:1])
        if not depth:
            start, opening, depth, is_sample = number, marks, 1, language in _SAMPLE_LANGUAGES
        elif marks.startswith(opening) and language and is_sample:
            depth += 1
        elif marks.startswith(opening) and not language:
            depth -= 1
            if not depth:
                spans.append((start, number + 1))
    return spans


def without_code(lines: list[str]) -> list[str]:
    """Returns the lines, with those of fenced blocks blanked."""
    prose = list(lines)
    for start, end in code_spans(lines):
        prose[start:end] = [""] * (end - start)
    return prose


def joined(lines: list[str]) -> str:
    """Joins lines, without blank ones at either end. The first keeps its indentation, which may mean code."""
    text = "\n".join(lines).rstrip()
    return text[text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1 :]


def without_bullet(lines: list[str]) -> str:
    """Returns the text of a list item."""
    bullet = _BULLET.match(lines[0])
    first = lines[0][bullet.end() :] if bullet else lines[0]
    return joined([first, textwrap.dedent("\n".join(lines[1:]))])
