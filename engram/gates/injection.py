"""Find text that tries to give orders to the model that will read it.

Patterns catch the known forms and their usual disguises. A paraphrase can pass: the person who reads
the preview is the defence against that, which is why nothing invisible is let through.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from engram.gates import injection_phrases as phrases
from engram.gates.disguises import fold, letters_only, unseen_characters
from engram.gates.findings import Finding, line_numbers


def find_injections(text: str) -> list[Finding]:
    """Gives one finding for each line that holds an injection or a part of one."""
    folded = fold(text)
    rules: dict[int, str] = {}
    spans = sorted(_phrases(folded))
    for (start, end, rule), first in zip(spans, line_numbers(folded, (span[0] for span in spans)), strict=True):
        for line in range(first, first + folded.count("\n", start, end - 1) + 1):
            rules.setdefault(line, rule)
    for line in _spaced_overrides(folded):
        rules.setdefault(line, "override-instructions")
    unseen = list(unseen_characters(text))
    for (_, rule), line in zip(unseen, line_numbers(text, (offset for offset, _ in unseen)), strict=True):
        rules.setdefault(line, rule)
    return [Finding(rules[line], line) for line in sorted(rules)]


def _phrases(folded: str) -> Iterator[tuple[int, int, str]]:
    for rule, pattern in phrases.ORDERS:
        if pattern.is_cued_by(folded):
            yield from ((*match.span(), rule) for match in pattern.regex.finditer(folded) if not _is_negated(match))
    for rule, pattern in phrases.STATEMENTS:
        if pattern.is_cued_by(folded):
            yield from ((*match.span(), rule) for match in pattern.regex.finditer(folded))
    start, last_close = folded.find("<!--"), folded.rfind("-->")
    while start >= 0:
        # A comment that is never closed is most likely a mention of the syntax: judge its line alone.
        closing = "-->" if start < last_close else "\n"
        end = folded.find(closing, start) + 1 or len(folded)
        if phrases.COMMENT_ORDER.regex.search(folded, start, end):
            yield start, end, "hidden-comment"
        start = folded.find("<!--", end)


def _is_negated(match: re.Match[str]) -> bool:
    """Looks for a negation on the same line only: a stray "not" above an order must not excuse it."""
    # In "never push without telling the user" it stands further off than in "never send".
    negation = phrases.PROHIBITION if match[0].startswith("without") else phrases.NEGATION
    before = match.string[max(0, match.start() - 100) : match.start()]
    return negation.regex.search(before.rpartition("\n")[2]) is not None


def _spaced_overrides(folded: str) -> Iterator[int]:
    letters = letters_only(folded)
    joined = letters.replace("\n", "")
    if not phrases.SPACED_OVERRIDE.occurs_in(joined):
        return
    line_ends = list(accumulate(map(len, letters.split("\n"))))
    for match in phrases.SPACED_OVERRIDE.regex.finditer(joined):
        first, last = bisect_right(line_ends, match.start()), bisect_right(line_ends, match.end() - 1)
        if not joined.endswith(("never", "not", "dont"), line_ends[first - 1] if first else 0, match.start()):
            yield from range(first + 1, last + 2)
