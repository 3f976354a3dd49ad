"""The review queue: all that waits for a person, including repairs of stale memory, as one plan."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Unpack

from engram.approval import inbox, scratch
from engram.approval.consent import ConsentOptions, Intent, read_consent
from engram.approval.drafting import Drafter, change_to, item_for
from engram.approval.evidence import excerpt
from engram.approval.flow import locked, seek_approval
from engram.approval.plan import UNREVISED, Revisions, Verdict
from engram.approval.planner import plan_proposals
from engram.approval.results import Action, Choice, Item, Plan
from engram.approval.verdicts import check_dependencies
from engram.errors import PlanChanged, Refused
from engram.formats.candidate import Candidate
from engram.formats.layout import trace_path
from engram.formats.memory_keys import Body, title_for
from engram.formats.trace import Basis
from engram.formats.writing import tidy_markdown
from engram.gates.content import check_text
from engram.git.events import EventKind
from engram.index.database import VerifiedMemory
from engram.index.queries import ACTIVE
from engram.memory import lifecycle
from engram.memory.broken_links import LINKS, PASSAGES, LinkFixer, Repair
from engram.memory.edit import HandEdits, edit_item, failing_files
from engram.memory.endorse import awaits_endorsement, items_for_me
from engram.memory.lifecycle import contested_item
from engram.memory.results import Dropped
from engram.recall.common_results import ConflictKind
from engram.recall.conflicts import open_conflicts
from engram.recall.project_files import CheckedOutFiles
from engram.recall.staleness import Stale, StaleKind, Staleness
from engram.recall.view import Stores, View
from engram.text import count, lower_words, one_line, without_spaces


class ChangeRequest(NamedTuple):
    """A change to one memory that a person asks for, to be signed with the rest of a review."""

    # Action.UPDATE, CONFIRM or ARCHIVE.
    action: Action
    id: str
    # The whole new file for an update, or the reason to archive.
    text: str = ""


class ReviewSnapshot:
    """Keeps a review to what waited when it began, so that its numbers hold while agents go on proposing."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = {}

    def keep(self, part: str, names: Sequence[str]) -> list[str]:
        """Returns the names that this part had at first, and refuses if one of them has gone."""
        first = self._names.setdefault(part, list(names))
        if not set(first) <= set(names):
            raise PlanChanged(
                "This is no longer the plan that was previewed: some of it was settled elsewhere. "
                "Nothing was written. Review it again."
            )
        return first


def review(stores: Stores, *, evidence: str = "excerpt", **consent: Unpack[ConsentOptions]) -> Plan:
    """Plans all that waits: files changed by hand, candidates, and memory that is contested or needs repair."""
    checked = read_consent(consent)
    if evidence not in ("note", "excerpt"):
        raise Refused("`evidence` is note or excerpt.")
    agenda = ReviewSnapshot()

    def build(view: View, revisions: Revisions) -> Plan:
        plan = plan_review(view, revisions._replace(whole_notes=evidence == "note"), agenda=agenda)
        if checked.intent == Intent.APPROVE and not checked.expect:
            _leave_endorsements(plan)
        return plan

    return seek_approval(stores, build, checked)


def plan_review(
    view: View,
    revisions: Revisions = UNREVISED,
    *,
    agenda: ReviewSnapshot | None = None,
    requests: Sequence[ChangeRequest] = (),
    every_stale: bool = False,
) -> Plan:
    """Plans files changed by hand, then candidates, contested and stale memory, endorsements, and last the `requests`.

    It writes nothing. Builds that share an `agenda` number their items alike. Stale memory that has no link to repair
    is only counted, unless `every_stale` asks for it: a date that passes must not fill a queue that scripts read.
    """
    agenda = agenda or ReviewSnapshot()
    edits = HandEdits(view)
    files = {}
    for opened, row in failing_files(view):
        if not awaits_endorsement(opened, row):
            files[opened.store.file(row.path)] = (opened, row)
    items = edits.of_files([files[path] for path in agenda.keep("files", list(files))], revisions.choices)

    queue = inbox.read_queue(view)
    waiting = {entry.store.file(entry.path): entry for entry in queue.waiting}
    proposals = inbox.dated_proposals([waiting[path] for path in agenda.keep("candidates", list(waiting))])
    plan = plan_proposals(view, proposals, revisions, known=edits.known, earlier=items)
    plan.notices += queue.unreadable

    stale = StaleOffers(view)
    offered = list(stale.broken) if every_stale else stale.stale_by(LINKS)
    if len(offered) < len(stale.broken):
        plan.notices.append(
            f"{count(len(stale.broken) - len(offered), 'memory is', 'memories are')} stale, with nothing to repair. "
            "See `engram stale`, then run `engram confirm ID` or `engram archive ID`."
        )
    offers = _offers(view, revisions, agenda, len(plan.candidates) + 1, stale, offered)
    first_request = len(plan.candidates) + len(offers) + 1
    requested = [_requested(view, edits, n, request) for n, request in enumerate(requests, first_request)]
    # What the person asked for goes before what Engram offers.
    _keep_apart(plan.candidates, [*requested, *offers])
    plan.candidates += [*offers, *requested]
    if requested:
        check_dependencies(plan.candidates, edits.known)
    if not plan.candidates:
        plan.message = "Nothing waits for review."
    return plan


def reject(stores: Stores, candidate_id: str, reason: str) -> Dropped:
    """Drops a waiting candidate, and keeps its text from being proposed again."""
    return _drop(stores, candidate_id, EventKind.REJECTED, reason, None)


def withdraw(stores: Stores, candidate_id: str, *, actor: str | None = None) -> Dropped:
    """Takes a candidate back. An actor can take back only its own."""
    return _drop(stores, candidate_id, EventKind.WITHDRAWN, "", actor)


def _offers(
    view: View, revisions: Revisions, agenda: ReviewSnapshot, first: int, stale: StaleOffers, stale_ids: list[str]
) -> list[Item]:
    items: list[Item] = []
    conflicts = {conflict.id: conflict for conflict in open_conflicts(view) if conflict.kind == ConflictKind.MEMORY}
    for name in agenda.keep("conflicts", list(conflicts)):
        n = first + len(items)
        items.append(contested_item(view, n, conflicts[name], revisions.choices.get(n, "")))
    for name in agenda.keep("stale", stale_ids):
        n = first + len(items)
        items.append(stale.item(n, name, revisions.choices.get(n, "")))
    endorsements = {f"{item.target} {item.id}": item for item in items_for_me(view, first + len(items))}
    items += [endorsements[name] for name in agenda.keep("endorsements", list(endorsements))]
    return items


def _leave_endorsements(plan: Plan) -> None:
    """Takes the endorsements out of a plan that nobody has seen. A second signature stands for a second reading."""
    others = [item for item in plan.candidates if item.action != Action.ENDORSE]
    if len(others) < len(plan.candidates):
        plan.notices.append("Changes wait for your endorsement. To read them, run `engram endorse`.")
        plan.candidates = others


def _requested(view: View, edits: HandEdits, n: int, request: ChangeRequest) -> Item:
    try:
        if request.action == Action.UPDATE:
            return edit_item(view, edits, n, request.id, request.text)
        if request.action == Action.CONFIRM:
            return lifecycle.confirm_item(view, n, request.id)
        if request.action == Action.ARCHIVE:
            return lifecycle.archive_item(view, n, request.id, request.text)
    except Refused as error:
        return Item(n, "memory", request.id, blocked=str(error))
    raise Refused(f"A memory can be updated, confirmed or archived in a review, but not given `{request.action}`.")


def _keep_apart(earlier: Sequence[Item], later: Sequence[Item]) -> None:
    """Empties each later item that changes a memory which another item changes, since both start from one version."""
    changed_by = {change.id: item.n for item in earlier if item.writes for change in item.changes}
    for item in later:
        others = [changed_by[change.id] for change in item.changes if change.id in changed_by]
        if others:
            item.changes, item.files = [], {}
            item.blocked = f"number {others[0]} changes the same memory. Approve that first."
        for change in item.changes:
            changed_by[change.id] = item.n


def _drop(stores: Stores, candidate_id: str, event: EventKind, reason: str, actor: str | None) -> Dropped:
    check_text(reason)
    with locked(stores.existing()):
        view = stores.view()
        queue = inbox.read_queue(view)
        if actor is not None:
            queue = inbox.Queue([entry for entry in queue.waiting if entry.proposal.proposer == actor], [])
        waiting = queue.require(candidate_id)
        # An agent may take back what an agent proposed, but not what a person saved or said.
        is_an_agents = waiting.proposal.credited in view.policy.actors and waiting.proposal.trust != Basis.CHAT
        if event != EventKind.WITHDRAWN or not is_an_agents:
            scratch.require_person(None if waiting.store.personal else stores.workspace, "drop this candidate")
        deleted = inbox.drop(view, waiting.proposal, event, reason, actor)
    return Dropped(waiting.id, inbox.how_to_commit(view, [deleted], reason) if deleted else "")


# What the review queue offers for a stale memory.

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
        self._mender = LinkFixer(view)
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
