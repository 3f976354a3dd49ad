"""What the review queue offers for a stale memory."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from engram.approval.drafting_drafting import Drafter, change_to, item_for
from engram.approval.evidence import excerpt
from engram.approval.plan import Action, Choice, Item, Verdict
from engram.errors import Refused
from engram.formats.body import Body, title_for
from engram.formats.candidate_candidate import Candidate
from engram.formats.layout import trace_path
from engram.formats.memory_writer import tidy_markdown
from engram.formats.trace import Basis
from engram.index.open_store import VerifiedMemory
from engram.index.queries import ACTIVE
from engram.memory import lifecycle
from engram.memory.broken_links import LINKS, PASSAGES, Mender, Repair
from engram.recall.project_files import CheckedOutFiles
from engram.recall.staleness import Stale, StaleKind, Staleness
from engram.recall.view import View
from engram.text import lower_words, one_line, without_spaces

# Below this share of words in common, a passage is another rule, and not a new wording.
_LEAST_LIKENESS = 0.5


class StaleChoice(StrEnum):
    MEND = "mend"
    UPDATE = "update"
    KEEP = "keep"
    CONFIRM = "confirm"
    ARCHIVE = "archive"
    LATER = "later"


class StaleOffers:
    """Plans the person's choice for each such memory. Only following a rename is proposed without being chosen."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._drafter = Drafter(view)
        self._mender = Mender(view)
        self._passages: dict[str, list[Candidate]] = {}
        # By id, each with the reasons why it is stale.
        self.broken: dict[str, tuple[VerifiedMemory, list[Stale]]] = {}
        for entry, reasons in Staleness(view, thorough=True).of_all():
            # An upstream's memory is never written here.
            if not entry.upstream:
                self.broken[entry.id] = (entry, reasons)

    def stale_by(self, kinds: Sequence[StaleKind]) -> list[str]:
        """Returns the ids of the memories that are stale for a reason of one of these kinds."""
        found = []
        for identifier, (_, reasons) in self.broken.items():
            if any(stale.kind in kinds for stale in reasons):
                found.append(identifier)
        return found

    def item(self, n: int, identifier: str, word: str) -> Item:
        """Plans what `word` chooses, or else the default, and lists the choices."""
        entry, reasons = self.broken[identifier]
        repair = self._mender.repair(entry, reasons)
        passage = self._new_passage(entry, reasons) if repair.dropped else None
        choices = _choices(repair, reasons, passage)
        if word not in [choice.word for choice in choices]:
            word = StaleChoice.MEND if choices[0].word == StaleChoice.MEND else ""
        why = "; ".join(stale.words for stale in reasons)
        try:
            if word == StaleChoice.ARCHIVE:
                item = lifecycle.archive_item(self._view, n, entry.id, why)
            elif word == StaleChoice.UPDATE and passage:
                item = self._updated(n, entry, repair, passage)
            elif word == StaleChoice.CONFIRM:
                item = lifecycle.confirm_item(self._view, n, entry.id)
            elif word in (StaleChoice.MEND, StaleChoice.KEEP):
                item = lifecycle.repaired_item(self._drafter, n, entry, repair)
                item.action = Action.MEND if word == StaleChoice.MEND else Action.CONFIRM
            else:
                item = item_for(n, entry, verdict=Verdict.NOOP, action=Action.STALE)
        except Refused as error:
            item = item_for(n, entry, verdict=Verdict.NOOP, action=Action.STALE, warnings=[str(error)])
        item.reason, item.choices, item.chosen = why, choices, word if item.writes else ""
        return item

    def _updated(self, n: int, entry: VerifiedMemory, repair: Repair, passage: Candidate) -> Item:
        trace = excerpt(passage.support, passage.origin, entry.fields.get("scope", ""), Basis.GUIDANCE)
        changes = repair.fields | {
            "follows": passage.follows or None,
            "evidence_refs": list(dict.fromkeys([*entry.fields.get("evidence_refs", ()), trace.id])),
        }
        text = tidy_markdown(passage.text)
        new = self._drafter.revised(entry, changes, Body(passage.title or title_for(text), text, passage.context))
        item = item_for(n, new, verdict=Verdict.UPDATE, old_text=entry.body.text)
        item.changes.append(change_to(new, Action.UPDATE, entry.path))
        item.files[entry.store, trace_path(trace.id)] = trace.content
        return item

    def _new_passage(self, entry: VerifiedMemory, reasons: Sequence[Stale]) -> Candidate | None:
        """Finds the passage of the guidance file that is most like the memory, among those that are not memory."""
        best, best_likeness = None, _LEAST_LIKENESS
        words = lower_words(entry.body.text)
        for stale in reasons:
            if stale.kind not in PASSAGES:
                continue
            for passage in self._passages_in(self._mender.renames.new_name(stale.subject) or stale.subject):
                is_another_memory = self._ids_by_text.get(without_spaces(passage.text), entry.id) != entry.id
                # It counts the words in common, in any order.
                likeness = SequenceMatcher(None, words, lower_words(passage.text)).quick_ratio()
                if not is_another_memory and likeness >= best_likeness:
                    best, best_likeness = passage, likeness
        return best

    def _passages_in(self, path: str) -> list[Candidate]:
        from engram.capture.guidance import read_guidance

        if path not in self._passages:
            self._passages[path] = []
            project = self._view.open_stores[0].store.project
            # This also rules out a path that leaves the project.
            if CheckedOutFiles(project).read_guidance(path) is not None:
                with suppress(Refused):
                    self._passages[path] = read_guidance(Path(project, path), Path(project)).candidates
        return self._passages[path]

    @cached_property
    def _ids_by_text(self) -> dict[str, str]:
        return {without_spaces(entry.body.text): entry.id for entry in self._view.entries(ACTIVE)}


def _choices(repair: Repair, reasons: Sequence[Stale], passage: Candidate | None) -> list[Choice]:
    choices = []
    moves = ", ".join(f"{old} is now {new}" for old, new in repair.moves.items())
    links = [stale for stale in reasons if stale.kind in LINKS]
    if repair.moves and not repair.dropped:
        choices.append(Choice(StaleChoice.MEND, f"follow the move: {moves}"))
    elif links:
        if passage:
            choices.append(Choice(StaleChoice.UPDATE, f"take the file's wording: {one_line(passage.text, 200)}"))
        if all(stale.kind in PASSAGES for stale in links):
            meaning = "keep it as Engram's own"
        else:
            meaning = f"it still holds: drop {' and '.join(repair.dropped)}"
        choices.append(Choice(StaleChoice.KEEP, f"{meaning}; {moves}" if moves else meaning))
    if len(links) < len(reasons):
        choices.append(Choice(StaleChoice.CONFIRM, "it still holds: renew its dates, and what it rests on"))
    return [
        *choices,
        Choice(StaleChoice.ARCHIVE, "it no longer holds"),
        Choice(StaleChoice.LATER, "leave it stale for now"),
    ]
