"""Asking a proposer once. A model does not answer twice alike, so its answer is kept until it has been used."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from engram import home, limits
from engram.capture import proposers
from engram.capture.answer import read_answer, seems_to_hold_more
from engram.capture.prompt import parts_of, prompt_for
from engram.capture.quotes import QuoteSource
from engram.errors import Refused
from engram.formats.candidate import format_candidate, parse_candidates
from engram.formats.candidate_candidate import Candidate, Extraction
from engram.language.verdict import fingerprint
from engram.progress import tracked
from engram.recall.view import View
from engram.text import content_hash, read_text, write_atomically

_FORM = "A candidate is a JSON object on one line, with a type and a text."
_KEPT_SECONDS = 24 * 60 * 60
_MEMORIES_SHOWN = 20
# A part is compared with memory in pieces of about a paragraph, since a query uses only its rarest words.
_PIECE_CHARACTERS = 600
_NEAREST_PER_PIECE = 4


class Asker:
    """One command's use of a proposer."""

    def __init__(self, proposer: proposers.Proposer, project: str, open_view: Callable[[], View] | None) -> None:
        self.proposer = proposer
        # Once a plan has been shown, it is only ever built again from the answers that are kept.
        self.may_ask = True
        self._project = project
        self._open_view = open_view
        self._notices: dict[str, list[str]] = {}
        self._answers: dict[str, list[Candidate]] = {}

    def read(self, source: QuoteSource, name: str) -> Extraction:
        """Returns the proposer's candidates that have a quote in the source, which `name` tells from any other."""
        if name not in self._answers:
            self._answers[name] = self._answer(source, name)
        candidates, quotes = [], []
        for candidate in self._answers[name]:
            found = [quote for quote in map(source.find, candidate.quotes) if quote.found]
            if found:
                quotes += found
                support = tuple(dict.fromkeys(quote.text for quote in found))
                candidates.append(replace(candidate, origin=source.origin, line=found[0].line or 0, support=support))
        passed_over = source.lines_outside(quotes)
        dropped = len(self._answers[name]) - len(candidates)
        return Extraction(candidates, len(passed_over), self._notices.get(name, []), passed_over, dropped)

    def discard_answers(self) -> None:
        """Removes the kept answers, once they are in a wrapper or in memory."""
        for name in self._answers:
            with suppress(OSError):
                os.unlink(self._file(name))

    def _answer(self, source: QuoteSource, name: str) -> list[Candidate]:
        parts = parts_of(source)
        asked = content_hash(json.dumps(parts))
        _remove_old_answers()
        with suppress(Refused):
            asked_before, _, lines = read_text(self._file(name), limits.NOTE_BYTES).partition("\n")
            # A chat goes on between a preview and its approval, and what was previewed is what must be approved.
            if asked_before == asked or not self.may_ask:
                return parse_candidates(lines, "the kept answer")
        if not self.may_ask:
            raise Refused(
                f"This is no longer the plan that was previewed: no answer from {self.proposer.name} is kept for "
                f"{source.origin} as it is. Nothing was written. Preview it again."
            )
        distinct: dict[str, Candidate] = {}
        for part in tracked(parts, f"Asking {self.proposer.name}", long_from=1):
            printed = proposers.run(self.proposer, prompt_for(part, self._nearest(part)), self._project)
            candidates = read_answer(printed)
            if seems_to_hold_more(printed, candidates):
                self._notices[name] = [f"Some of what {self.proposer.name} printed was passed over. {_FORM}"]
            for candidate in candidates:
                distinct.setdefault(fingerprint(candidate.text), candidate)
        self._keep(name, "\n".join([asked, *map(format_candidate, distinct.values())]))
        return list(distinct.values())

    def _nearest(self, part: str) -> dict[str, str]:
        """Returns the texts, by id, of the project's team and public memories that are most like a part."""
        view = self._open_view() if self._open_view else None
        if not view or not view.workspace:
            return {}
        scores: Counter[str] = Counter()
        texts = {}
        for start in range(0, len(part), _PIECE_CHARACTERS):
            similar = view.similar(view.workspace.store, part[start : start + _PIECE_CHARACTERS], _NEAREST_PER_PIECE)
            for rank, entry in enumerate(similar):
                if entry.visibility in ("team", "public"):
                    scores[entry.id] += _NEAREST_PER_PIECE - rank
                    texts[entry.id] = entry.body.text
        return {identifier: texts[identifier] for identifier, _ in scores.most_common(_MEMORIES_SHOWN)}

    def _keep(self, name: str, text: str) -> None:
        # Without a cache this command still works, and a later one is told to preview again.
        with suppress(OSError):
            os.makedirs(home.cache_path("answers"), mode=0o700, exist_ok=True)
            write_atomically(self._file(name), text.encode())

    def _file(self, name: str) -> str:
        return home.cache_path("answers", content_hash(json.dumps([self.proposer.label, self._project, name]))[:32])


def _remove_old_answers() -> None:
    with suppress(OSError):
        for entry in os.scandir(home.cache_path("answers")):
            if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                os.unlink(entry.path)
