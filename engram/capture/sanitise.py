"""Make a note safe to keep: no secret, no injection, nothing marked private, and none of Engram's own output."""

from __future__ import annotations

import re
from dataclasses import dataclass

from engram.gates.injection import find_injections
from engram.gates.patterns import Finding
from engram.gates.secrets import find_secrets, redact

_LESS_THAN = r"(?:<|＜|&lt;|&#0*60;|&#x0*3c;|\\u003c)\s{0,20}"
_GREATER_THAN = r"\s{0,20}(?:>|＞|&gt;|&#0*62;|&#x0*3e;|\\u003e)"
# A model reads any of these spellings as the tag.
_OPENING = re.compile(rf"{_LESS_THAN}engram-memory(?![\w-])", re.IGNORECASE)
_CLOSING = re.compile(rf"(?i){_LESS_THAN}\\?/\s{{0,20}}engram-memory{_GREATER_THAN}")
_PRIVATE_TAG = re.compile(r"(?i)`</?private>`|<\s{0,20}(?P<closes>/\s{0,20})?private(?:\s[^<>\n]{0,100})?>")


@dataclass(frozen=True)
class Sanitised:
    text: str
    redactions: list[Finding]
    removed: list[Finding]


def sanitise(text: str) -> Sanitised:
    """Cleans a text, keeping line numbers. What goes leaves `[REMOVED:<rule>]`, so its neighbours never join."""
    # Text pasted from a terminal keeps its colours.
    text = re.sub(r"\x1b\[[0-9;]{0,40}m", "", text)
    text, redactions = redact(without_loaded_memory(without_private(text)), keep_lines=True)
    text, removed = _without_lines(text, find_injections(text))
    # A marker changes what stands beside it, which can expose more. Such a line goes whole.
    findings = redactions + removed
    while findings:
        text, findings = _without_lines(text, find_secrets(text) + find_injections(text))
        removed += findings
    return Sanitised(text, redactions, sorted(removed, key=lambda finding: finding.line))


def without_private(text: str) -> str:
    """Blanks out each `<private>` block. One that is never closed runs to the end of the text."""
    pieces, position, depth = [], 0, 0
    for tag in _PRIVATE_TAG.finditer(text):
        # In backticks, it is someone talking about the tag.
        if tag[0].startswith("`") or (tag["closes"] and not depth):
            continue
        if not depth:
            pieces.append(text[position : tag.start()])
            position = tag.start()
        depth += -1 if tag["closes"] else 1
        if not depth:
            pieces.append(_blanked(text, position, tag.end()))
            position = tag.end()
    return "".join(pieces) + (_blanked(text, position, len(text)) if depth else text[position:])


def _blanked(text: str, start: int, end: int) -> str:
    """Gives what stands in for a private block. Within a sentence it is a marker, which spoils that sentence."""
    before = text[max(start - 20, 0) : start].rstrip(" \t")
    marker = "" if not before or before.endswith(("\n", ".", "!", "?", "。")) else "[REMOVED:private]"
    return marker + "\n" * text.count("\n", start, end)


def without_loaded_memory(text: str) -> str:
    """Blanks out what `engram load` printed, which must never be proposed again."""
    pieces, position = [], 0
    while (opening := _OPENING.search(text, position)) and (closing := _CLOSING.search(text, opening.end())):
        pieces += [text[position : opening.start()], "\n" * text.count("\n", opening.start(), closing.end())]
        position = closing.end()
    rest = text[position:]
    # A block that was cut short runs to the end of the text, unless its tag is only mentioned within a line.
    if opening and (unclosed := re.search(rf"(?mi)^[ \t]*+{_OPENING.pattern}", rest)):
        rest = rest[: unclosed.start()]
    return "".join(pieces) + rest


def _without_lines(text: str, findings: list[Finding]) -> tuple[str, list[Finding]]:
    if not findings:
        return text, []
    lines = text.split("\n")
    for finding in findings:
        lines[finding.line - 1] = f"[REMOVED:{finding.rule}]"
    return "\n".join(lines), findings
