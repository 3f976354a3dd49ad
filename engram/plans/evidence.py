"""The lines of a note that support a candidate, and the excerpt that holds only those."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from engram.intake.quotes import squeezed
from engram.intake.sanitise import sanitise
from engram.language.verdict import content_words
from engram.records.candidate import Candidate
from engram.records.candidate_text import without_candidates
from engram.records.trace import Trace, make_trace

# Below this share of a candidate's words, the evidence is not said to support it.
_SUPPORTED_SHARE = 0.7
_LINES_PER_WORD = 20
_RAREST_WORDS = 4
_LONGEST_LINE = 2000


class Note:
    """The prose of a note, by its words. A candidate line is no support, even for itself."""

    def __init__(self, text: str) -> None:
        # A very long line is searched in parts, so that an excerpt of it stays an excerpt.
        self._lines = [
            (number, line[start : start + _LONGEST_LINE])
            for number, line in enumerate(without_candidates(text).split("\n"), 1)
            for start in range(0, len(line.rstrip()), _LONGEST_LINE)
        ]
        self._words = [content_words(line) for _, line in self._lines]
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, words in enumerate(self._words):
            for word in words:
                self._places[word].append(place)

    def supporting(self, text: str) -> list[tuple[int, str]]:
        """Returns the lines that hold the text's words, by number, or none if too many of the words are missing."""
        chosen: set[int] = set()
        wanted: set[str] = set()
        for line in text.split("\n"):
            words = set(content_words(line))
            wanted |= words
            for _ in range(3):
                place = self._best_line(words, line)
                if place is None:
                    break
                chosen.add(place)
                words -= self._words[place]
                # A stray word is no reason to publish another line.
                if len(words) < 2:
                    break
        found = set().union(*(self._words[place] for place in chosen))
        if len(wanted & found) < _SUPPORTED_SHARE * len(wanted):
            return []
        return [self._lines[place] for place in sorted(chosen)]

    def _best_line(self, words: set[str], verbatim: str) -> int | None:
        known = sorted((w for w in words if w in self._places), key=lambda w: (len(self._places[w]), w))
        places = {place for word in known[:_RAREST_WORDS] for place in self._places[word][:_LINES_PER_WORD]}

        def fit(place: int) -> tuple[int, bool, int, int]:
            own = self._words[place]
            return len(words & own), verbatim in self._lines[place][1], -len(own), -place

        return max(places, key=fit, default=None)


def without_private_support(candidates: Sequence[Candidate], private: Sequence[bool]) -> list[Candidate]:
    """Keeps what supports a private candidate out of the evidence of every other."""
    guarded: set[str] = set()
    for candidate, is_private in zip(candidates, private, strict=True):
        if is_private:
            guarded.update(map(squeezed, candidate.support))

    def is_quotable(line: str) -> bool:
        # One may be a sentence, and the other the line that holds it.
        text = squeezed(line)
        return not any(text in hidden or hidden in text for hidden in guarded)

    result = []
    for candidate, is_private in zip(candidates, private, strict=True):
        if guarded and not is_private:
            candidate = replace(candidate, support=tuple(filter(is_quotable, candidate.support)))
        result.append(candidate)
    return result


def excerpt(lines: Sequence[str], origin: str, scope: str, trust: str, excerpt_of: str = "") -> Trace:
    return sanitised_trace("\n".join(lines), origin or "statement", scope, trust, excerpt_of)


def sanitised_trace(text: str, source: str, scope: str, trust: str, excerpt_of: str = "") -> Trace:
    clean = sanitise(text)
    redactions = [
        {"kind": kind, "rule": finding.rule, "line": finding.line}
        for kind, findings in (("secret", clean.redactions), ("injection", clean.removed))
        for finding in findings
    ]
    name = sanitise(source.encode(errors="replace").decode()).text
    return make_trace(clean.text, name, scope, trust, redactions, excerpt_of)
