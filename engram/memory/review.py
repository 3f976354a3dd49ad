"""The review queue: all that waits for a person, including repairs of stale memory, as one plan."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TypeVar, Unpack

from engram import home
from engram.approval import inbox, scratch
from engram.approval.consent import ConsentOptions, Intent, read_consent
from engram.approval.drafting import Drafter, change_to, item_for
from engram.approval.evidence import excerpt
from engram.approval.flow import locked, seek_approval
from engram.approval.plan import UNREVISED, Revisions, Verdict
from engram.approval.planner import plan_proposals
from engram.approval.results import Action, Choice, Item, Plan
from engram.approval.verdicts import with_dependencies_checked
from engram.errors import PlanChanged, Refused
from engram.formats.candidate import Candidate
from engram.formats.layout import trace_path
from engram.formats.memory_keys import Body, title_for
from engram.formats.trace import Basis
from engram.formats.writing import tidy_markdown
from engram.gates.content import check_text
from engram.git.events import EventKind
from engram.git.location import record_path
from engram.index.database import VerifiedMemory
from engram.index.queries import ACTIVE
from engram.language.verdict import content_words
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
from engram.text import count, lower_words, printable, single_spaced, without_spaces, write_atomically

# Changes the whole file of a memory.
Rewrite = Callable[[str], str]
T = TypeVar("T")


class ReviewSnapshot:
    """Keeps a review to what waited when it began, so that its numbers hold while agents go on proposing."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = {}

    def keep(self, part: str, entries: Mapping[str, T]) -> dict[str, T]:
        """Returns the entries that this part had at first, and refuses if one of them has gone."""
        first = self._names.setdefault(part, list(entries))
        if not set(first) <= entries.keys():
            raise PlanChanged(
                "This is no longer the plan that was previewed: some of it was changed or settled elsewhere. "
                "Nothing was written. Review it again."
            )
        return {name: entries[name] for name in first}


def review(stores: Stores, *, evidence: str = "excerpt", **consent: Unpack[ConsentOptions]) -> Plan:
    """Plans all that waits: files changed by hand, candidates, and memory that is contested or needs repair."""
    checked = read_consent(consent)
    if evidence not in ("note", "excerpt"):
        raise Refused("`evidence` is note or excerpt.")
    snapshot = ReviewSnapshot()

    def build(view: View, revisions: Revisions) -> Plan:
        queue = ReviewQueue(view, snapshot)
        plan = queue.plan(revisions._replace(whole_notes=evidence == "note"))
        _mention_draft(view, plan, queue.keys)
        if checked.intent == Intent.APPROVE and not checked.expect:
            return _without_endorsements(plan)
        return plan

    return seek_approval(stores, build, checked)


class ReviewQueue:
    """All that waits, each under a key that stays the same while the queue grows and shrinks. It writes nothing.

    Queues that share a `snapshot` number their items alike. Stale memory that has no link to repair is only counted,
    unless `every_stale` asks for it: a date that passes must not fill a queue that scripts read.
    """

    def __init__(self, view: View, snapshot: ReviewSnapshot | None = None, every_stale: bool = False) -> None:
        self._view = view
        self._snapshot = snapshot = snapshot or ReviewSnapshot()

        files = {}
        for opened, row in failing_files(view):
            if not awaits_endorsement(opened, row):
                files[printable(f"file:{opened.store.file(row.path)}")] = (opened, row)
        self._files = snapshot.keep("files", files)

        queue = inbox.read_queue(view)
        self._notices = list(queue.unreadable)
        # An answer is for the words that were shown, so a candidate that has changed counts as another.
        versions = {f"{candidate_key(entry)} {entry.proposal.candidate}": entry for entry in queue.waiting}
        self.candidates = {candidate_key(entry): entry for entry in snapshot.keep("candidates", versions).values()}

        conflicts = [conflict for conflict in open_conflicts(view) if conflict.kind == ConflictKind.MEMORY]
        self._conflicts = snapshot.keep("conflicts", {f"conflict:{conflict.id}": conflict for conflict in conflicts})

        self._stale = stale = StaleOffers(view)
        offered = list(stale.broken) if every_stale else stale.stale_by(LINKS)
        self.memories = snapshot.keep("stale", {f"memory:{name}": stale.broken[name][0] for name in offered})
        if len(offered) < len(stale.broken):
            self._notices.append(
                f"{count(len(stale.broken) - len(offered), 'memory is', 'memories are')} stale, with nothing to "
                "repair. See `engram stale`, then run `engram confirm ID` or `engram archive ID`."
            )

    def add_memory(self, key: str) -> None:
        """Adds a memory that the person wants to change, if the key names one that is active."""
        entry = self._view.get(key.removeprefix("memory:")) if key.startswith("memory:") else None
        if entry and entry.is_active and not entry.upstream:
            self.memories.setdefault(key, entry)

    @property
    def keys(self) -> list[str]:
        """Lists the keys in the order in which a plan numbers them. Endorsements follow, and have none."""
        return [*self._files, *self.candidates, *self._conflicts, *self.memories]

    def plan(self, revisions: Revisions = UNREVISED, rewrites: Mapping[str, Rewrite] | None = None) -> Plan:
        """Plans the whole queue. `rewrites` are the person's edits of `memories`, by key."""
        view, choices, rewrites = self._view, revisions.choices, rewrites or {}
        edits = HandEdits(view)
        by_hand = edits.of_files(list(self._files.values()), choices)
        proposals = inbox.dated_proposals(list(self.candidates.values()))
        plan = plan_proposals(view, proposals, revisions, known=edits.known, earlier=by_hand)
        plan.notices.extend(self._notices)

        first = len(plan.candidates) + 1
        offers = []
        for n, conflict in enumerate(self._conflicts.values(), first):
            offers.append(contested_item(view, n, conflict, choices.get(n, "")))
        asked_for = set(choices)
        for n, (key, entry) in enumerate(self.memories.items(), first + len(offers)):
            item = self._stale.item(n, entry.id, choices.get(n, ""), revisions.reasons.get(n, ""), key in rewrites)
            if key in rewrites:
                item = _with_edit(view, edits, item, entry, rewrites[key])
                asked_for.add(n)
            offers.append(item)
        endorsements = {f"{item.target} {item.id}": item for item in items_for_me(view, first + len(offers))}
        offers += self._snapshot.keep("endorsements", endorsements).values()

        # What the person asked for goes before what Engram offers.
        clashes = _clashes(plan.candidates, sorted(offers, key=lambda item: item.n not in asked_for))
        items = [*plan.candidates, *(_emptied(item, clashes[item.n]) if item.n in clashes else item for item in offers)]
        if not items:
            return replace(plan, message="Nothing waits for review.")
        return replace(plan, candidates=with_dependencies_checked(items, edits.known) if rewrites else items)


def candidate_key(entry: inbox.Waiting) -> str:
    return printable(f"candidate:{'personal/' if entry.store.personal else ''}{entry.id}")


def draft_path(view: View) -> str:
    """Names the file with this clone's unsigned work from the browser. It may be private, so it is not in the clone."""
    return record_path(view.open_stores[0].store, "reviews")


def drop_from_draft(view: View, identifier: str) -> bool:
    """Takes the unsigned work on a memory out of the draft, since it holds the memory's text. Says if there was any."""
    path = draft_path(view)
    draft = home.read_state(path)
    with suppress(OSError, KeyError):
        del draft["work"][f"memory:{identifier}"]
        write_atomically(path, json.dumps(draft).encode(), mode=0o600)
        return True
    return False


def _mention_draft(view: View, plan: Plan, keys: Sequence[str]) -> None:
    """Warns whoever reviews in the terminal that they have unsigned work in the browser, which this plan lacks."""
    work = home.read_state(draft_path(view)).get("work", {})
    for item, key in zip(plan.candidates, keys, strict=False):
        if work.get(key, {}).get("fields"):
            item.warnings.append("You edited this in the browser, and this is the text from before that edit.")
    if work:
        plan.notices.append("What you decided or edited in the browser is not signed: `engram review --web`.")


def reject(stores: Stores, candidate_id: str, reason: str) -> Dropped:
    """Drops a waiting candidate, and keeps its text from being proposed again."""
    return _drop(stores, candidate_id, EventKind.REJECTED, reason, None)


def withdraw(stores: Stores, candidate_id: str, *, actor: str | None = None) -> Dropped:
    """Takes a candidate back. An actor can take back only its own."""
    return _drop(stores, candidate_id, EventKind.WITHDRAWN, "", actor)


def _without_endorsements(plan: Plan) -> Plan:
    """Takes the endorsements out of a plan that nobody has seen. A second signature stands for a second reading."""
    others = [item for item in plan.candidates if item.action != Action.ENDORSE]
    if len(others) < len(plan.candidates):
        plan.notices.append("Changes wait for your endorsement. To read them, run `engram endorse`.")
    return replace(plan, candidates=others)


def _with_edit(view: View, edits: HandEdits, item: Item, entry: VerifiedMemory, rewrite: Rewrite) -> Item:
    """Puts an edit on top of whatever was chosen for a memory, so that one signature covers both."""
    try:
        if entry.id in edits.known.drafted_by:
            raise Refused(_same_memory(edits.known.drafted_by[entry.id]))
        content = rewrite((item.changes[0].content if item.changes else None) or entry.content)
    except Refused as error:
        return _emptied(item, str(error))
    edited = edit_item(view, edits, item.n, entry.id, content)
    return replace(
        edited,
        text=edited.text or entry.body.text,
        old_text=entry.body.text,
        choices=item.choices,
        chosen=item.chosen,
        reason=item.reason or edited.reason,
        warnings=[*edited.warnings, *item.warnings],
        action=item.action if item.changes else edited.action,
    )


def _emptied(item: Item, reason: str) -> Item:
    return replace(item, blocked=reason, changes=[], files={})


def _same_memory(n: int) -> str:
    return f"number {n} changes the same memory. Sign or reject that first."


def _clashes(earlier: Sequence[Item], later: Sequence[Item]) -> dict[int, str]:
    """Returns, by number, why a later item has to wait: another changes its memory, and both start from one version."""
    changed_by = {change.id: item.n for item in earlier if item.writes for change in item.changes}
    reasons = {}
    for item in later:
        others = [changed_by[change.id] for change in item.changes if change.id in changed_by]
        if others:
            reasons[item.n] = _same_memory(others[0])
        else:
            changed_by.update({change.id: item.n for change in item.changes})
    return reasons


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

# With fewer of its words than this, a passage under another heading is another rule, and not a new wording.
_LEAST_LIKENESS = 0.5
_ANY_RULES_WORDS = content_words("always never not use make run must should only every all")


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
        self._fixer = LinkFixer(view)
        self._passages: dict[Path, list[Candidate]] = {}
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

    def item(self, n: int, identifier: str, word: str, reason: str = "", is_edited: bool = False) -> Item:
        """Plans what `word` chooses, or else the default, and lists the choices.

        Any memory can be confirmed or archived, but only a stale one has choices. `reason` is why it is archived.
        """
        entry, reasons = self.broken.get(identifier) or (self._view.require(identifier), [])
        repair = self._fixer.repair(entry, reasons)
        passage = self._new_passage(entry, reasons) if repair.dropped and not is_edited else None
        choices = _choices(repair, reasons, passage) if reasons else []
        words = [choice.word for choice in choices]
        if word not in (*words, StaleChoice.CONFIRM, StaleChoice.ARCHIVE):
            word = StaleChoice.MEND if StaleChoice.MEND in words else ""
        why = "; ".join(stale.words for stale in reasons)
        try:
            if word == StaleChoice.ARCHIVE:
                item = lifecycle.archive_item(self._view, n, entry.id, reason or why)
            elif word == StaleChoice.UPDATE and passage:
                item = self._updated(n, entry, repair, passage)
            elif word == StaleChoice.CONFIRM:
                item = lifecycle.confirm_item(self._view, n, entry.id)
            elif word in (StaleChoice.MEND, StaleChoice.KEEP):
                item = lifecycle.repaired_item(self._drafter, n, entry, repair)
                item = replace(item, action=Action.MEND if word == StaleChoice.MEND else Action.CONFIRM)
            else:
                item = item_for(n, entry, verdict=Verdict.NOOP, action=Action.STALE if reasons else "")
        except Refused as error:
            item = item_for(n, entry, verdict=Verdict.NOOP, action=Action.STALE, warnings=[str(error)])
        return replace(item, reason=why, choices=choices, chosen=word if item.writes else "")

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
        best, best_likeness = None, 0.0
        words, subjects = lower_words(entry.body.text), content_words(entry.body.text) - _ANY_RULES_WORDS
        for stale in reasons:
            if stale.kind not in PASSAGES:
                continue
            path = self._fixer.renames.new_name(stale.subject) or stale.subject
            for passage in self._passages_in(path, entry.store.personal):
                if self._ids_by_text.get(without_spaces(passage.text), entry.id) != entry.id:
                    continue
                # It counts the words in common, in any order.
                likeness = SequenceMatcher(None, words, lower_words(passage.text)).quick_ratio()
                shared = len(subjects & content_words(passage.text))
                # Where it stood, one word of its subject is enough.
                is_in_its_place = passage.context == entry.body.context and shared > 0
                if not (likeness >= _LEAST_LIKENESS or is_in_its_place or shared > _LEAST_LIKENESS * len(subjects)):
                    continue
                likeness += shared / max(len(subjects), 1)
                if likeness >= best_likeness:
                    best, best_likeness = passage, likeness
        return best

    def _passages_in(self, path: str, is_personal: bool) -> list[Candidate]:
        from engram.capture.guidance import read_guidance

        files = CheckedOutFiles(self._view.open_stores[0].store.project)
        files = files.checkout_with(path) if is_personal else files
        file = Path(files.project, path)
        if file not in self._passages:
            self._passages[file] = []
            # This also rules out a path that leaves the project.
            if files.read_guidance(path) is not None:
                with suppress(Refused):
                    self._passages[file] = read_guidance(file, Path(files.project)).candidates
        return self._passages[file]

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
            choices.append(Choice(StaleChoice.UPDATE, f"take the file's wording: {single_spaced(passage.text)}"))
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
