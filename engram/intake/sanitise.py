"""Make a note safe to keep: no secret, no injection, and none of Engram's own output."""

from __future__ import annotations

import re
from dataclasses import dataclass

from engram.gates.findings import Finding
from engram.gates.injection import find_injections
from engram.gates.secrets import find_secrets, redact

_OPENING = re.compile(r"(?:<|&lt;)engram-memory(?![\w-])")
_CLOSING = re.compile(r"(?:<|&lt;)/engram-memory(?:>|&gt;)")


@dataclass(frozen=True)
class Sanitised:
    text: str
    redactions: list[Finding]
    removed: list[Finding]


def sanitise(text: str) -> Sanitised:
    """Every line keeps its number. A removed line leaves `[REMOVED:<rule>]`, so its neighbours never join."""
    # Text pasted from a terminal keeps its colours.
    text = re.sub(r"\x1b\[[0-9;]{0,40}m", "", text)
    text, redactions = redact(without_loaded_memory(text), keep_lines=True)
    text, removed = _without_lines(text, find_injections(text))
    # A marker changes what stands beside it, which can expose more. Such a line goes whole.
    findings = redactions + removed
    while findings:
        text, findings = _without_lines(text, find_secrets(text) + find_injections(text))
        removed += findings
    return Sanitised(text, redactions, sorted(removed, key=lambda finding: finding.line))


def without_loaded_memory(text: str) -> str:
    """Blank out what `engram load` printed, which must never be proposed again."""
    pieces, position = [], 0
    while (opening := _OPENING.search(text, position)) and (closing := _CLOSING.search(text, opening.end())):
        pieces += [text[position : opening.start()], "\n" * text.count("\n", opening.start(), closing.end())]
        position = closing.end()
    rest = text[position:]
    # A block that was cut short runs to the end of the text, unless its tag is only mentioned within a line.
    if opening and (unclosed := re.search(rf"(?m)^[ \t]*+{_OPENING.pattern}", rest)):
        rest = rest[: unclosed.start()]
    return "".join(pieces) + rest


def _without_lines(text: str, findings: list[Finding]) -> tuple[str, list[Finding]]:
    if not findings:
        return text, []
    lines = text.split("\n")
    for finding in findings:
        lines[finding.line - 1] = f"[REMOVED:{finding.rule}]"
    return "\n".join(lines), findings
