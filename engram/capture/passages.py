"""Cutting a Markdown document into passages that each make sense alone."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field
from itertools import pairwise

from markdown_it import MarkdownIt

from engram.text import code_fence

# A longer list under one lead-in is too many things for one memory; each item repeats the lead-in.
_LONGEST_WHOLE_LIST = 1500
_LONGEST_LEAD_IN = 400
_SENTENCE_WORDS = 5

_REFERS_BACK = re.compile(
    r"[\W_]{0,6}(?:(?:and|but|or|then|otherwise|instead|however|it|they|these|those|that|why|because"
    r"|how to apply|for example|e\.g|examples?|good|bad|wrong|correct|incorrect|output|exceptions?)\b"
    r"|this (?!(?:project|repo|repository|file|document|guide|codebase|package|library|is an?)\b))",
    re.IGNORECASE,
)
# Under "Don't", the item "Use globals" means its opposite once the heading is gone.
_FORBIDDING = re.compile(
    r"\b(?:don['’]?ts?|not|never|avoid|forbidden|prohibited|banned|deprecated|anti-?patterns?|mistakes"
    r"|bad|wrong|ask first)\b|[❌🚫⛔]|禁止|不要",
    re.IGNORECASE,
)
# Under "Example reply", an item is a sample, and no instruction of its own.
_CONDITIONAL = re.compile(r"^\W{0,6}(?:when|before|after|if|unless|examples?|samples?)\b|[:：]$", re.IGNORECASE)
# "`src/`: the code", "fix: a repair" and "Build: `make`" only mean something beside their neighbours.
_GLOSSARY_ENTRY = re.compile(r"\*{0,2}`[^`\n]+`\*{0,2} ?[-:：–—(]|[a-z]+: |[^:`\n]{1,30}:\*{0,2} `[^`\n]+`(?:\n|$)")
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
_IMPORTS = re.compile(r"(?:[-*+] +)?@[^\s@]*[./][^\s@]*")
_MARKUP = re.compile(r"</?[A-Za-z][^<>]*>")


@dataclass
class Passage:
    headings: tuple[str, ...]
    parts: list[str]
    line_numbers: list[int]
    has_steps: bool = False

    @property
    def text(self) -> str:
        return "\n\n".join(self.parts)


@dataclass(frozen=True)
class Omission:
    start: int
    end: int
    reason: str


def cut(lines: list[str]) -> tuple[list[Passage], list[Omission]]:
    """Cuts a document so that every line with words on it is in a passage, in its headings, or in an omission."""
    passages: list[Passage] = []
    omissions: list[Omission] = []
    sections: list[tuple[Block, list[Block]]] = [(Block("heading", 0, 0), [])]
    for block in blocks(lines):
        if len(block.heading) > _LONGEST_LEAD_IN:
            # Prose with a rule under it parses as a heading, which every passage below would repeat.
            block.kind = "paragraph"
        reason = _reason_to_omit(block, lines)
        if block.kind == "heading":
            sections.append((block, []))
        elif reason:
            omissions.append(Omission(block.start, block.end, reason))
        elif block.kind != "hr":
            sections[-1][1].append(block)

    path: list[tuple[int, str]] = []
    next_depths = [heading.depth for heading, _ in sections[1:]] + [0]
    for (heading, body), next_depth in zip(sections, next_depths, strict=True):
        path = [(depth, text) for depth, text in path if depth < heading.depth and text]
        parents = tuple(text for _, text in path)
        path.append((heading.depth, heading.heading))
        if body:
            passages += _Section(lines, parents, heading.heading).read(body)
            if next_depth > heading.depth > 0 and _only_introduces(passages[-1], body[-1]):
                path.append((heading.depth, " ".join(passages.pop().parts[-1].split())))
        elif _is_sentence(heading.heading) and (next_depth <= heading.depth or heading.heading[-1] in ".!"):
            # Plain-text rule files write instructions as `# comments`.
            passages.append(Passage(parents, [heading.heading], list(range(heading.start, heading.end))))
        elif heading.heading and next_depth <= heading.depth:
            above = f" (in {' > '.join(parents)})" if parents else ""
            omissions.append(Omission(heading.start, heading.end, f"a heading with nothing under it{above}"))
    return passages, sorted(omissions, key=lambda omission: omission.start)


def _reason_to_omit(block: Block, lines: list[str]) -> str:
    text = joined(lines[block.start : block.end]).strip()
    if block.kind == "html_block":
        if text.startswith("<!--") and text.find("-->") == len(text) - 3:
            return "a comment"
        if not _MARKUP.sub("", text).strip():
            return "markup"
    if block.kind in ("paragraph", "bullet_list") and all(
        _IMPORTS.fullmatch(line.strip()) for line in text.split("\n") if line.strip()
    ):
        return "an import"
    return ""


def _only_introduces(passage: Passage, last: Block) -> bool:
    """Says whether a passage is only a lead-in, which belongs with the headings of the sections that it announces."""
    is_alone = last.kind == "paragraph" and passage.line_numbers[0] == last.start
    return is_alone and passage.text.endswith((":", "：")) and len(passage.text) <= _LONGEST_LEAD_IN


def _is_sentence(text: str) -> bool:
    return text.endswith((".", "!", "。")) or len(_WORD.findall(text[:200])) >= _SENTENCE_WORDS


def _leads_in(text: str) -> bool:
    is_label = "\n" not in text and text.startswith("**") and text.endswith("**") and text[-3:-2] not in ".!"
    return is_label or text.rstrip("*_ ").endswith((":", "：")) or not _is_sentence(text)


class _Section:
    """The passages under one heading."""

    def __init__(self, lines: list[str], parents: tuple[str, ...], heading: str) -> None:
        self.lines = lines
        self.headings = (*parents, heading) if heading else parents
        if parents and _FORBIDDING.search(parents[-1]):
            heading = f"{parents[-1]} > {heading}"
        self.label = f"{heading.rstrip(':：')}:" if heading else ""
        self.governed = bool(_FORBIDDING.search(heading) or _CONDITIONAL.search(heading))
        self.passages: list[Passage] = []

    def read(self, body: list[Block]) -> list[Passage]:
        led_in = False
        for block in body:
            text = joined(self.lines[block.start : block.end])
            is_prose = block.kind in ("paragraph", "blockquote", "html_block")
            if block.kind == "bullet_list":
                self._add_list(block, text, led_in)
            elif is_prose:
                self._add(text, block.start, block.end, continues=led_in or bool(_REFERS_BACK.match(text)))
            elif block.kind == "ordered_list":
                self._add(text, block.start, block.end, led_in or block.first_number > 1, needs_label=True)
                self.passages[-1].has_steps = True
            else:
                self._add(text, block.start, block.end, continues=True, needs_label=True)
            led_in = is_prose and _leads_in(text)
        return self.passages

    def _add(self, text: str, start: int, end: int, continues: bool, needs_label: bool = False) -> None:
        if not (continues and self.passages):
            labelled = self.label and (needs_label or continues or self.governed or not _is_sentence(text))
            self.passages.append(Passage(self.headings, [self.label] if labelled else [], []))
        self.passages[-1].parts.append(text)
        self.passages[-1].line_numbers += range(start, end)

    def _add_list(self, block: Block, text: str, led_in: bool) -> None:
        spans = list(pairwise([*block.item_starts, block.end]))
        items = [without_bullet(self.lines[start:end]) for start, end in spans]
        statements = sum(_is_sentence(item) and not _GLOSSARY_ENTRY.match(item) for item in items)
        divisible = statements * 3 >= len(items) * 2
        if divisible and (led_in or self.governed):
            divisible = len(text) > _LONGEST_WHOLE_LIST and (
                not led_in or sum(map(len, self.passages[-1].parts[:_LONGEST_LEAD_IN])) <= _LONGEST_LEAD_IN
            )
        if not divisible:
            self._add(text, block.start, block.end, continues=led_in, needs_label=True)
            return
        lead_in = self.passages.pop() if led_in else None
        for index, (item, (start, end)) in enumerate(zip(items, spans, strict=True)):
            continues = index > 0 and bool(_REFERS_BACK.match(item))
            if lead_in and not continues:
                self.passages.append(Passage(self.headings, [*lead_in.parts], [*lead_in.line_numbers]))
            if item:
                self._add(item, start, end, continues or lead_in is not None)


# The block structure of a Markdown document.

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
