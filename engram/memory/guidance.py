"""Taking up the guidance files that a project already has."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engram.approval.batches import Batch
from engram.approval.bulk import already_there, held_back, plan_bulk, remember_declined
from engram.approval.consent import Consent
from engram.approval.from_guidance import Instruction, TakenPassages, as_proposal, distinct_instructions
from engram.approval.plan import Item, Outcome, Plan, Proposal, Revisions
from engram.approval.routing import is_for_personal_store
from engram.capture.guidance import read_with_imports
from engram.capture.guidance_files import find_guidance
from engram.formats.frontmatter import Lifecycle
from engram.index.open_store import VerifiedMemory
from engram.memory.broken_links import PASSAGES
from engram.memory.save import PathLike, save_batches
from engram.memory.stale_offers import StaleChoice, StaleOffers
from engram.memory.take_control import Move
from engram.recall.stores import Stores
from engram.recall.view import View


def take_control(stores: Stores, files: Sequence[PathLike] = (), *, move: bool = False, consent: Consent) -> Plan:
    """Plans the instructions of guidance files, by default all that the project has.

    Each memory follows its passage. With `move`, the approved passages are taken out of the files instead.
    """
    project = Path(stores.existing()[0].project if stores.workspace else stores.folder)
    paths = list(dict.fromkeys(Path(os.path.abspath(file)) for file in files))
    notices: list[str] = []
    if not files:
        paths, notices = find_guidance(project)
    if not paths:
        message = "No guidance file was found. Name one: engram take-control FILE"
        return Plan(notices=notices, outcome=Outcome.NOTHING, message=message)

    takeover = _Takeover(project, paths, notices, named=bool(files), move=move)
    plan = save_batches(stores, takeover.gather, planner=takeover.plan, consent=consent)
    remember_declined(stores, plan)
    if takeover.move and plan.commit:
        takeover.move.carry_out(stores.view(), plan)
    return plan


class _Takeover:
    """Reads the files afresh for each build of the plan, so that what is signed is what they say then."""

    def __init__(self, project: Path, paths: list[Path], notices: list[str], named: bool, move: bool) -> None:
        self._project, self._paths, self._notices = project, paths, notices
        self._named, self._moves = named, move
        self._instructions: list[Instruction] = []
        self.move: Move | None = None

    def gather(self, view: View) -> list[Batch]:
        files, notices = read_with_imports(self._paths, self._project, skip_unreadable=not self._named)
        self._instructions = distinct_instructions(files)
        self.move = Move(files, self._instructions, self._named) if self._moves else None
        proposals = []
        for n, instruction in enumerate(self._instructions, 1):
            leaves_its_file = bool(self.move and self.move.can_take(n))
            proposals.append(as_proposal(instruction.candidate, follows=bool(view.workspace) and not leaves_its_file))
        return [Batch(proposals, sum(guidance.passed_over for guidance in files), [*self._notices, *notices])]

    def plan(self, view: View, proposals: Sequence[Proposal], revisions: Revisions) -> Plan:
        proposals, edits = list(proposals), dict(revisions.edits)
        for n, edit in revisions.edits.items():
            # The team's memory cannot follow a file that only one person has.
            if proposals[n - 1].candidate.scope and not is_for_personal_store(view, edit):
                edits[n] = replace(edit, follows="")
                proposals[n - 1] = proposals[n - 1]._replace(attached=as_proposal(edit, follows=False).attached)
        settled = self._recognise(view, proposals, revisions) if view.open_stores else {}
        plan = plan_bulk(view, proposals, revisions._replace(edits=edits), settled)
        if self.move:
            self.move.add_to(view, plan)
        return plan

    def _recognise(self, view: View, proposals: list[Proposal], revisions: Revisions) -> dict[int, Item]:
        """Returns the items for passages that are memory already, or were, or are a memory's passage reworded.

        The proposal of a passage that has come from another file is made to name its memory, which then follows it.
        """
        taken, offers = TakenPassages(view), StaleOffers(view)
        without_passage = set(offers.stale_by(PASSAGES))
        changed = _changed_passages(offers, without_passage)
        settled = {}
        for n, instruction in enumerate(self._instructions, 1):
            if n in revisions.rejected or n in revisions.edits or n in revisions.plain_adds:
                continue
            memory = taken.follower_of(instruction)
            if not memory and instruction.candidate.follows in changed:
                word = revisions.choices.get(n, StaleChoice.UPDATE)
                settled[n] = offers.item(n, changed.pop(instruction.candidate.follows), word)
                continue
            candidate = proposals[n - 1].candidate
            left_behind = [each.id for each in taken.saying_the_same(candidate) if each.id in without_passage]
            if not memory and candidate.follows and left_behind:
                proposals[n - 1] = proposals[n - 1]._replace(candidate=replace(candidate, update=left_behind[0]))
                continue
            memory = memory or taken.memory_of(instruction)
            if memory:
                settled[n] = _settled_item(n, instruction, memory)
        return settled


def _changed_passages(offers: StaleOffers, identifiers: set[str]) -> dict[str, str]:
    """Returns the id of each stale memory that review would tie to another passage, by the `follows` of that."""
    changed: dict[str, str] = {}
    for identifier in sorted(identifiers):
        item = offers.item(0, identifier, StaleChoice.UPDATE)
        if item.writes and item.details.get("follows"):
            changed.setdefault(item.details["follows"], identifier)
    return changed


def _settled_item(n: int, instruction: Instruction, memory: VerifiedMemory) -> Item:
    candidate = instruction.candidate
    if memory.is_active:
        return already_there(n, candidate, memory, "it was taken from this passage")
    fate = f"was {memory.fields['lifecycle']}"
    if memory.fields["lifecycle"] == Lifecycle.SUPERSEDED and memory.fields.get("superseded_by"):
        fate += f" by {memory.fields['superseded_by']}"
    item = held_back(n, candidate, f"{memory.id} said this, and {fate}")
    for place in instruction.places:
        item.warnings.append(f"{place.candidate.origin}, line {place.candidate.line} still says it. Change that line.")
    return item
