"""`take-control`: making memory of a project's guidance files, moving passages out of them, and putting them back."""

from __future__ import annotations

import json
import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Unpack

from engram import limits
from engram.approval.bulk import duplicate_item, held_back, plan_bulk, remember_declined
from engram.approval.consent import ConsentOptions, read_consent
from engram.approval.drafting import Drafter, change_to, described
from engram.approval.from_guidance import (
    Instruction,
    TakenPassages,
    as_proposal,
    bare_words,
    distinct_instructions,
    moved_passages,
)
from engram.approval.plan import Batch, Revisions, Verdict, is_for_personal_store
from engram.approval.preview import file_diff
from engram.approval.results import Action, Item, Outcome, Plan, Proposal, Rewrite
from engram.capture.guidance import Guidance, read_with_imports, without_passages
from engram.capture.guidance_files import find_guidance
from engram.errors import Refused
from engram.formats.layout import INBOX, trace_path
from engram.formats.memory import Lifecycle
from engram.formats.memory_keys import read_follows
from engram.formats.writing import edit_memory
from engram.git.files import write_files
from engram.git.location import shown_path
from engram.git.tree import DiskTree, inbox_of
from engram.index.database import VerifiedMemory
from engram.index.queries import ACTIVE, ALL
from engram.memory.broken_links import PASSAGES
from engram.memory.review import StaleChoice, StaleOffers
from engram.memory.save import PathLike, save_batches
from engram.recall.project_files import GuidanceText
from engram.recall.view import Stores, View
from engram.text import content_hash, count, read_text, write_atomically


def take_control(
    stores: Stores, files: Sequence[PathLike] = (), *, move: bool = False, **consent: Unpack[ConsentOptions]
) -> Plan:
    """Plans the instructions of guidance files, by default all that the project has.

    Each memory follows its passage. With `move`, the approved passages are taken out of the files instead.
    """
    checked = read_consent(consent)
    project = Path(stores.existing()[0].project if stores.workspace else stores.folder)
    paths = list(dict.fromkeys(Path(os.path.abspath(file)) for file in files))
    notices: list[str] = []
    if not files:
        paths, notices = find_guidance(project)
    if not paths:
        message = "No guidance file was found. Name one: engram take-control FILE"
        return Plan(notices=notices, outcome=Outcome.NOTHING, message=message)

    takeover = _Takeover(project, paths, notices, named=bool(files), move=move)
    plan = save_batches(stores, takeover.gather, planner=takeover.plan, consent=checked)
    remember_declined(stores, plan)
    if takeover.move and plan.commit:
        return takeover.move.carry_out(stores.view(), plan)
    return plan


class _Takeover:
    """Reads the files again for each build of the plan, so that what is signed is what they say then."""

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
                proposals[n - 1] = replace(proposals[n - 1], attached=as_proposal(edit, follows=False).attached)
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
                proposals[n - 1] = replace(proposals[n - 1], candidate=replace(candidate, update=left_behind[0]))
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
        return duplicate_item(n, candidate, memory, "it was taken from this passage")
    fate = f"was {memory.fields['lifecycle']}"
    if memory.fields["lifecycle"] == Lifecycle.SUPERSEDED and memory.fields.get("superseded_by"):
        fate += f" by {memory.fields['superseded_by']}"
    item = held_back(n, candidate, f"{memory.id} said this, and {fate}")
    for place in instruction.places:
        item.warnings.append(f"{place.candidate.origin}, line {place.candidate.line} still says it. Change that line.")
    return item


# `take-control --move`: a passage leaves its file only once a memory that is served holds it.
#
# The memory is signed first, and the file is written after. A crash in between leaves the words in both, and the same
# command then finishes the move. Each move is recorded beside the inbox, so that `undo` and `unlink` can put it back.

_BOM = "\ufeff"
_AFTER_A_LINE = re.compile(r"(?<=\n)|(?<=\r)(?!\n)")
_RECORDS = f"{INBOX}/moves"


@dataclass(frozen=True)
class _MovedFile:
    """What one move did to one file."""

    path: str
    before: str
    after: str
    receipts: list[str]
    # The lines of each passage, by the id of the memory that holds it.
    passages: dict[str, str]


@dataclass(frozen=True)
class GuidanceRestore:
    """A guidance file's text now, and with the passages that were moved out of it."""

    path: str
    old: str
    new: str

    @property
    def rewrite(self) -> Rewrite:
        return Rewrite(shown_path(self.path), file_diff(self.old.lstrip(_BOM), self.new.lstrip(_BOM)))

    def write(self) -> str:
        """Writes the file, and returns what to tell the person."""
        name = shown_path(self.path)
        try:
            if _read_exactly(self.path) != self.old:
                raise Refused("it has just changed")
            mode = stat.S_IMODE(os.stat(self.path).st_mode) if os.path.exists(self.path) else None
            write_atomically(self.path, self.new.encode(), durable=True, mode=mode)
        except (OSError, Refused) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
            return f"{name} was left as it is ({cause}). Put these back by hand:\n{self.rewrite.diff}"
        return f"Put the rules that were moved out of {name} back in it."


class Move:
    """Takes passages out of the files as they were read for one build of the plan."""

    def __init__(self, files: Sequence[Guidance], instructions: Sequence[Instruction], named: bool) -> None:
        self._instructions = instructions
        self._files: list[Guidance] = []
        self._notices = []
        for guidance in files:
            reason = _reason_to_leave(guidance, named)
            if not reason:
                self._files.append(guidance)
            elif guidance.candidates:
                self._notices.append(f"{guidance.file.name} stays as it is: {reason}.")
        self._paths = {guidance.file.path for guidance in self._files}
        # The id of the memory that will hold each item's passage, by the item's number.
        self._holders: dict[int, str] = {}

    def can_take(self, n: int) -> bool:
        """Says whether an item's passage may leave its file."""
        guidance, position = self._instructions[n - 1].places[0]
        return guidance.file.path in self._paths and _can_leave(guidance, position)

    def add_to(self, view: View, plan: Plan) -> None:
        """Unties the plan's memories from their passages, and gives it the diff of each file."""
        drafter = Drafter(view)
        changed = {change.id for item in plan.candidates if item.writes for change in item.changes}
        for position, item in enumerate(plan.candidates):
            if not self.can_take(item.n) or not self._keeps_its_readers(item):
                continue
            try:
                # A stale memory that is kept or archived does not take in the new wording.
                if item.writes and item.chosen not in (StaleChoice.KEEP, StaleChoice.ARCHIVE):
                    _untie(drafter, item)
                elif not (item.identical and item.target):
                    continue
                elif item.target not in changed:
                    memory = view.get(item.target)
                    if not memory or (memory.store, memory.source) != (item.store, _usual_source(item)):
                        continue
                    item = plan.candidates[position] = self._confirmed(drafter, item, memory)
                    changed.add(memory.id)
            except Refused as error:
                item.warnings.append(f"It stays in its file: {error}")
                continue
            self._holders[item.n] = str(item.id)

        plan.notices.extend(self._notices)
        others = [memory for memory in _followers(view) if memory.id not in changed]
        for guidance in self._files:
            old, new, _ = self._rewritten(guidance, self._holders, others)
            if new != old:
                plan.rewrites.append(Rewrite(guidance.file.name, file_diff(old.lstrip(_BOM), new.lstrip(_BOM))))

    def carry_out(self, view: View, plan: Plan) -> Plan:
        """Rewrites the files after an approval, and returns the plan with what happened added to its message."""
        left_out = {item.n for item in plan.left_out}
        numbers = []
        for n, identifier in self._holders.items():
            # What waits for a second approver is signed, but not served.
            memory = view.get(identifier) if identifier in plan.written and n not in left_out else None
            if memory and memory.is_active:
                numbers.append(n)
        followers = _followers(view)
        lines, has_moved = [], False
        for guidance in self._files:
            name, real = guidance.file.name, os.path.realpath(guidance.file.path)
            try:
                old, new, moved = self._rewritten(guidance, numbers, followers)
                if new == old:
                    continue
                record = _MovedFile(real, old, new, plan.receipts, self._passages(guidance, numbers))
                _keep_record(view, record)
                write_atomically(real, new.encode(), durable=True, mode=stat.S_IMODE(os.stat(real).st_mode))
            except (OSError, Refused) as error:
                cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
                lines.append(f"{name} was left as it is ({cause}). To finish, run this again.")
                continue
            has_moved = True
            emptied = "" if new.strip(_BOM + " \t\r\n") else ", which is now empty"
            lines.append(f"Moved {count(moved, 'passage')} out of {name}{emptied}.")
        if has_moved:
            lines.append("Commit that, unless git ignores the file. Agents need `engram link` to be told these rules.")
        return replace(plan, message="\n".join([plan.message, *lines]))

    def _passages(self, guidance: Guidance, numbers: Iterable[int]) -> dict[str, str]:
        passages = {}
        for n in numbers:
            for place in self._instructions[n - 1].places:
                if place.guidance is guidance:
                    passages[self._holders[n]] = "\n".join(place.candidate.support)
        return passages

    def _keeps_its_readers(self, item: Item) -> bool:
        """Says whether the file's readers get the memory. The team keeps a rule that one person saves as private."""
        is_personal_file = bool(self._instructions[item.n - 1].candidate.scope)
        return bool(item.store) and not item.blocked and (is_personal_file or item.visibility != "private")

    def _confirmed(self, drafter: Drafter, item: Item, memory: VerifiedMemory) -> Item:
        """Has a memory that is already there stand by itself, with the passage as its evidence."""
        [evidence] = as_proposal(self._instructions[item.n - 1].candidate, follows=False).attached
        cited = list(dict.fromkeys([*memory.fields.get("evidence_refs", ()), evidence.id]))
        new = drafter.revised(memory, {"follows": None, "evidence_refs": cited})
        reason = "it no longer rests on the file"
        item = replace(described(item, new), old_text=item.text, verdict=Verdict.UPDATE, reason=reason, identical=False)
        item.changes.append(change_to(new, Action.UPDATE, memory.path))
        item.files[memory.store, trace_path(evidence.id)] = evidence.content
        return item

    def _rewritten(
        self, guidance: Guidance, numbers: Iterable[int], followers: Sequence[VerifiedMemory]
    ) -> tuple[str, str, int]:
        """Returns a file's text before and after the move of these items, and how many of its passages go."""
        positions = set()
        for n in numbers:
            for place in self._instructions[n - 1].places:
                if place.guidance is guidance and _can_leave(guidance, place.position):
                    positions.add(place.position)
        if not positions:
            return "", "", 0
        old = _exact_text(guidance)
        bom = _BOM if old.startswith(_BOM) else ""
        lines = _AFTER_A_LINE.split(old.removeprefix(_BOM))
        if [line.rstrip("\r\n") for line in lines] != guidance.lines:
            raise Refused(f"{guidance.file.name} has changed since it was read.")
        positions -= _still_followed(guidance, positions, followers)
        return old, bom + without_passages(guidance, lines, positions), len(positions)


def plan_rule_restores(view: View) -> list[GuidanceRestore]:
    """Plans to give each guidance file the rules that were moved out of it, as memory has them today."""
    records = _read_records(view)
    wanted: dict[str, dict[str, str]] = {}
    for path, identifier, passage in _moved(view, records, view.entries(ALL)):
        memory = view.get(identifier)
        seen = {identifier}
        while memory and memory.fields.get("superseded_by", identifier) not in seen:
            seen.add(memory.fields["superseded_by"])
            memory = view.get(memory.fields["superseded_by"])
        # A private successor must not land in a file that the team reads.
        original = view.get(identifier)
        if not (memory and original and memory.is_active) or memory.store != original.store:
            continue
        if "follows" in memory.fields:
            continue
        is_as_moved = memory.id == identifier and any(memory.receipt in record.receipts for record in records)
        if not is_as_moved and bare_words(memory.body.text) != bare_words(passage):
            passage = memory.body.text if "\n" in memory.body.text else f"- {memory.body.text}"
        wanted.setdefault(path, {})[identifier] = passage
    return _put_back(wanted, records)


def plan_passage_restores(view: View, receipts: Collection[str], items: Sequence[Item]) -> list[GuidanceRestore]:
    """Plans to put back, as they were, the passages whose move these items of a revert take back."""
    records = [record for record in _read_records(view) if not set(record.receipts).isdisjoint(receipts)]
    # In a clone with no record, a move shows in that its memory goes, or follows its passage again.
    lost = [item.id for item in items if "follows" in item.details or item.changes[0].content is None]
    memories = [memory for memory in map(view.get, map(str, lost)) if memory and "follows" not in memory.fields]
    reverted = {item.id for item in items}
    wanted: dict[str, dict[str, str]] = {}
    for path, identifier, passage in _moved(view, records, memories):
        if identifier in reverted:
            wanted.setdefault(path, {})[identifier] = passage
    return _put_back(wanted, records)


def _moved(view: View, records: Sequence[_MovedFile], memories: Iterable[VerifiedMemory]) -> list[tuple[str, str, str]]:
    """Lists each moved passage as its file, its memory and its lines. A colleague's move is known by its evidence."""
    found = []
    if view.workspace:
        project = os.path.realpath(view.workspace.store.project)
        cited = [(name, m.id, lines) for m in memories if not m.store.personal for name, lines in moved_passages(m)]
        # Evidence may name any path, so only the project's own guidance files are written.
        files = {str(path): os.path.realpath(path) for path in find_guidance(Path(project))[0]} if cited else {}
        for name, identifier, lines in cited:
            real = files.get(os.path.normpath(os.path.join(project, name)), "")
            if real.startswith(project + os.sep):
                found.append((real, identifier, lines))
    for record in records:
        found += [(record.path, identifier, lines) for identifier, lines in record.passages.items()]
    return found


def _put_back(wanted: Mapping[str, Mapping[str, str]], records: Sequence[_MovedFile]) -> list[GuidanceRestore]:
    """Restores a file byte for byte where nothing has changed since its move, and else adds the passages at its end."""
    found = []
    for path, passages in wanted.items():
        # A worktree that has been removed gets nothing.
        if not os.path.isdir(os.path.dirname(path)):
            continue
        old = new = _read_exactly(path)
        earlier = {r.after: r.before for r in records if r.path == path and r.passages.items() <= passages.items()}
        while new in earlier:
            new = earlier.pop(new)
        ending = "\r\n" if "\r\n" in new else "\n"
        for passage in passages.values():
            if not _has_passage(new, passage):
                gap = ending * 2 if new.strip(_BOM + "\r\n") else ""
                new = new.rstrip("\r\n") + gap + passage.replace("\n", ending) + ending
        if new != old:
            found.append(GuidanceRestore(path, old, new))
    return found


def _has_passage(text: str, passage: str) -> bool:
    """Looks line by line, since a lead-in and its item need not stand together."""
    words = bare_words(text)
    return all(bare_words(line) in words for line in passage.split("\n"))


def _keep_record(view: View, record: _MovedFile) -> None:
    text = json.dumps(asdict(record))
    write_files(inbox_of(view.open_stores[0].store), {f"{_RECORDS}/{content_hash(text)[:16]}.json": text})


def _read_records(view: View) -> list[_MovedFile]:
    tree = DiskTree(inbox_of(view.open_stores[0].store).path)
    records = []
    for name in sorted(tree.entries(_RECORDS)):
        # The evidence stands in for a record that is damaged.
        with suppress(ValueError, TypeError):
            records.append(_MovedFile(**json.loads(tree.read(f"{_RECORDS}/{name}") or b"")))
    return records


def _read_exactly(path: str) -> str:
    """Reads a file with its byte order mark and line endings. One that is gone is empty."""
    if not os.path.exists(path):
        return ""
    # This refuses what is too large or is not text, and names it.
    read_text(path, limits.NOTE_BYTES)
    return Path(path).read_bytes().decode()


def _reason_to_leave(guidance: Guidance, named: bool) -> str:
    if guidance.is_imported:
        return "it is only imported, and people may read it too. To move it, name it"
    if not named and not guidance.file.followed_as:
        return "it is outside the project. To move it, name it"
    real = os.path.realpath(guidance.file.path)
    if not os.path.isfile(real) or not os.access(real, os.W_OK) or not os.access(os.path.dirname(real), os.W_OK):
        return "it cannot be written"
    return ""


def _can_leave(guidance: Guidance, position: int) -> bool:
    """Says no to a passage that makes hosts load another file, or that has private words which no memory holds."""
    numbers = guidance.line_numbers[position]
    if any(mention.line in numbers for mention in guidance.mentions):
        return False
    return all(guidance.body[number] == guidance.lines[number] for number in numbers)


def _usual_source(item: Item) -> str:
    """Names the source that the passage itself would go to. The person may have no right to sign for another."""
    return item.proposal.candidate.source if item.proposal else ""


def _untie(drafter: Drafter, item: Item) -> None:
    """Drops `follows` from what an item writes. An update may have kept it from the version before."""
    change = item.changes[0]
    if change.content and "follows" in item.details:
        new = drafter.entry(change.store, edit_memory(change.content, {"follows": None}), change.path)
        item.changes[0] = replace(change, content=new.content)
        del item.details["follows"]


def _followers(view: View) -> list[VerifiedMemory]:
    return list(view.entries(ACTIVE.with_field("follows")))


def _still_followed(guidance: Guidance, positions: Collection[int], followers: Sequence[VerifiedMemory]) -> set[int]:
    """Returns the passages that hold what some other memory follows, which their going would switch off."""
    hashes = []
    for memory in followers:
        follows = read_follows(memory.fields)
        if follows and follows.path == guidance.file.followed_as:
            hashes.append(follows.hash)
    found = set()
    for position in positions if hashes else ():
        text = GuidanceText("\n".join(guidance.lines[number] for number in guidance.line_numbers[position]))
        if any(map(text.holds, hashes)):
            found.add(position)
    return found


def _exact_text(guidance: Guidance) -> str:
    """Reads the file with its byte order mark and line endings, which are the user's."""
    with guidance.file.path.open("rb") as file:
        return file.read(limits.NOTE_BYTES + 1).decode(errors="replace")
