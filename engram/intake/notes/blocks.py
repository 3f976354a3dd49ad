"""Cut a note into blocks, each with its heading and speaker.

Notes are only loosely Markdown: chat turns, pasted logs and one remark to a line all look like a single
paragraph to a Markdown parser. So this reads lines.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from engram.records.candidate_text import candidate_end, is_candidate_line

Kind = Literal["prose", "bullet", "step", "code"]

_FENCE = re.compile(r"[ \t]*+(`{3,}+|~{3,}+)[^`]*+$")
_HEADING = re.compile(r"#{1,6} +(.*)|\*\*([^*.]{1,80})\*\*:?$|([A-Z][A-Z /&-]{3,60}):?$")
_RULER = re.compile(r"[-=*_]{3,}$")
_ITEM = re.compile(r"(?:[-*+•]|(?P<number>\d{1,3}[.)]|(?i:step) \d{1,3}[:.)])) +|(?P<wide>\d{1,3}[、．]) *|・")
_SPEAKER = re.compile(
    r"(?P<time>\[[\d:/ TAPMapm-]{4,22}\] *|\d\d?:\d\d(?::\d\d)? +)?"
    r"(?:<(?P<nick>\w{2,20})> |\*{0,2}(?P<name>[^\W\d][\w.]{0,20}(?: [A-Z]\w{1,20})?)"
    r"(?: [(\[][^()\[\]]{1,24}[)\]])?\*{0,2}(?::(?:\*\*)?(?: +|$)|：))"
)
_ROLES = {
    **dict.fromkeys(("user", "human", "me", "you", "用户", "ユーザー"), "user"),
    **dict.fromkeys(("assistant", "ai", "agent", "bot", "claude", "codex", "gemini", "chatgpt"), "assistant"),
    **dict.fromkeys(("copilot", "cursor", "model", "助手", "アシスタント"), "assistant"),
    **dict.fromkeys(("tool", "system", "tool result", "tool output"), "tool"),
}
_LABEL = re.compile(
    r"(?i)(?:todo|action|note|decision|decided|agreed|rule|fact|lesson|gotcha|tip|til|status|update|done|next"
    r"|question|idea|fix|error|warning|info|debug|result|reminder|important|hypothesis|blocker|today"
    r"|yesterday"
    r"|staging|production|prod|remember|q|a)s?$"
)


@dataclass
class Block:
    kind: Kind
    start: int
    # Without list markers and speakers; one entry for each line of the note from `start` on.
    lines: list[str] = field(default_factory=list)
    heading: str = ""
    heading_line: int = 0
    # "user", "assistant", "tool", "colleague" (a named speaker), or empty for the note's own voice.
    role: str = ""
    indent: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.lines)


def read_blocks(lines: list[str], role: str = "") -> Iterator[Block]:
    """With a `role`, the lines are one turn of a chat, and no label in them can change the speaker."""
    speakers = None if role else _named_speakers(lines)
    heading, heading_line = "", 0
    block: Block | None = None
    for index, line, code in _content(lines):
        text = line.strip().lstrip("> ")
        indent = len(line) - len(line.lstrip())
        title = "" if code else _title(text, lines[index + 1] if index + 1 < len(lines) else "")
        turn = None if code or speakers is None else _turn(f"{title}:" if title else text, speakers)
        item = _ITEM.match(text)
        if block and text and not (code or title or turn or item) and _continues(block, index, indent):
            block.lines.append(text)
            continue
        if block:
            yield block
            block = None
        if turn:
            role, text = turn
            heading, item = "", _ITEM.match(text)
        elif title:
            heading, heading_line = title, index
            role = "" if role == "colleague" else role
            continue
        if code:
            yield Block("code", index, code, heading, heading_line, role, indent)
        elif item:
            kind: Kind = "step" if item["number"] or item["wide"] else "bullet"
            block = Block(kind, index, [text[item.end() :]], heading, heading_line, role, indent)
        elif text:
            block = Block("prose", index, [text], heading, heading_line, role, indent)
    if block:
        yield block


def _continues(block: Block, index: int, indent: int) -> bool:
    return block.end == index and (block.kind == "prose" or indent > block.indent)


def _content(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Each line worth reading, with its index. A fenced block comes once, with all its lines."""
    index = _body_start(lines)
    while index < len(lines):
        line, end = lines[index], index + 1
        if fence := _FENCE.match(line):
            end = _past(lines, index + 1, fence[1])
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
    return 0


def _title(text: str, following: str) -> str:
    if heading := _HEADING.match(text):
        return (heading[1] or heading[2] or heading[3] or "").strip("#*: ")[:200]
    is_underlined = following.startswith(("===", "---")) and _RULER.match(following.strip())
    return text if is_underlined and len(text) < 60 and not text.endswith(".") and not _ITEM.match(text) else ""


def _named_speakers(lines: list[str]) -> set[str]:
    """A name that opens several lines is a speaker. One that opens a single line is more likely a subject."""
    names = Counter(match["name"] for line in lines if (match := _SPEAKER.match(line)) and match["name"])
    return {name for name, times in names.items() if times > 1 and not _LABEL.match(name)}


def _turn(text: str, speakers: set[str]) -> tuple[str, str] | None:
    match = _SPEAKER.match(text)
    if match is None:
        return None
    name = match["nick"] or match["name"]
    is_named = match["nick"] or name in speakers or (match["time"] and not _LABEL.match(name))
    role = _ROLES.get(name.lower(), "colleague" if is_named else "")
    return (role, text[match.end() :]) if role else None
