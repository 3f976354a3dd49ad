"""What `review --web` does for each call of the page.

The page holds no state of its own. It sends each decision and edit to the draft, and shows the plan that is made from
the store and that draft together. Signing goes through the same flow as `engram review`.
"""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

from engram.approval import inbox
from engram.approval.consent import Consent, Intent
from engram.approval.flow import Acceptance, build_to_show, seek_approval
from engram.approval.plan import Revisions
from engram.approval.replay import replay_for
from engram.approval.results import Action, Item, Outcome, Plan, Via
from engram.errors import EngramError, PlanChanged, Refused
from engram.gates.content import check_text
from engram.git.journal import read_head
from engram.git.repository import Git
from engram.health.evidence import EvidenceReader
from engram.language.diff import word_diff
from engram.memory.lifecycle import resolve
from engram.memory.review import ReviewQueue, StaleChoice, candidate_key, draft_path
from engram.recall.view import Stores, View
from engram.text import content_hash, printable
from engram.web import contents
from engram.web.draft import Change, Decline, Draft, DraftFile, Theme, Work
from engram.web.form import FIELDS, Values, candidate_values, edited_candidate, edited_memory, memory_values
from engram.web.items import Record, shown_item, shown_notes, signed_files

# Each edit plans the candidates again, and a thousand would take seconds.
_WINDOW = 100
# These change at midnight, and a yes should not.
_DATES = re.compile(r"(?m)^(?:created|updated): .*$")


@dataclass
class Card:
    """What the person decides on as a whole: one item of the plan, or all the items of an approval to endorse."""

    key: str
    work: Work
    # The form of its candidate or memory, as the store has it now.
    values: Values = field(default_factory=dict)
    # A stamp of that candidate or memory, whatever the plan makes of it.
    source: str = ""
    items: list[Item] = field(default_factory=list)
    # The person's answer, if it still holds.
    decision: str = ""
    # Why an answer that was given for this very text cannot be carried out yet.
    obstacle: str = ""

    @cached_property
    def stamp(self) -> str:
        """Stands for all that approving it would sign and publish."""
        parts = []
        for item in self.items:
            files = [_DATES.sub("", file["content"] or "") for file in signed_files(item)]
            parts.append([item.verdict, item.target, item.audience, item.published, files])
        return _stamp(parts)

    @property
    def writes(self) -> bool:
        return all(item.writes for item in self.items) and not self.work.clashes(self.values)

    @property
    def has_lapsed(self) -> bool:
        """Says whether the person answered for something else than the card now holds."""
        if self.work.answer == "approve":
            return not self.writes or self.work.stamp != self.stamp
        return self.work.answer == "reject" and self.work.stamp != self.source


class PlannedDraft:
    """The queue as it is now, planned with all of the draft that still holds."""

    def __init__(self, view: View, draft: Draft, options: Options, to_show: bool = True) -> None:
        self._view, self._draft = view, draft
        queue = ReviewQueue(view, every_stale=True)
        waiting = len(queue.candidates)
        queue.candidates = {
            key: entry
            for place, (key, entry) in enumerate(queue.candidates.items())
            if place < options.window or key in draft.work
        }
        self._beyond = waiting - len(queue.candidates)
        for key in draft.work:
            queue.add_memory(key)
        self.cards = {key: self._card(queue, key) for key in queue.keys}

        self.revisions = self._revisions(queue, options)
        rewrites = {}
        for key in queue.memories:
            if edit := self._edit_of(self.cards[key]):
                rewrites[key] = partial(edited_memory, changed=edit)

        def build(_: View, revisions: Revisions) -> Plan:
            return queue.plan(revisions, rewrites)

        self.plan = build_to_show(view, build, self.revisions) if to_show else build(view, self.revisions)
        keys = queue.keys
        for item in self.plan.candidates:
            key = f"endorse:{item.target}" if item.action == Action.ENDORSE else keys[item.n - 1]
            self.cards.setdefault(key, Card(key, draft.work.get(key, Work()))).items.append(item)
        self._settle_approvals()
        self.branch = _branch(view)

    def _card(self, queue: ReviewQueue, key: str) -> Card:
        card = Card(key, self._draft.work.get(key, Work()))
        if key in queue.candidates:
            proposal = queue.candidates[key].proposal
            card.values, card.source = candidate_values(self._view, proposal), _stamp(proposal.candidate.to_json())
        elif key in queue.memories:
            content = queue.memories[key].content
            card.values, card.source = memory_values(content), _stamp(content)
        try:
            check_text(card.work.reason)
        except Refused as error:
            card.obstacle = f"Your reason is blocked: {error}"
        if card.work.answer == "reject" and key in queue.candidates and not (card.has_lapsed or card.obstacle):
            card.decision = "reject"
        return card

    def _edit_of(self, card: Card) -> Values:
        """Returns the part of a card's edit that goes into the plan."""
        if card.decision == "reject" or card.work.choice == StaleChoice.ARCHIVE:
            return {}
        clashes = card.work.clashes(card.values)
        return {name: text for name, text in card.work.pending(card.values).items() if name not in clashes}

    def _revisions(self, queue: ReviewQueue, options: Options) -> Revisions:
        cards = dict(enumerate(self.cards.values(), 1))
        edits = {}
        for n, card in cards.items():
            if card.key in queue.candidates and (edit := self._edit_of(card)):
                edits[n] = edited_candidate(queue.candidates[card.key].proposal.candidate, edit)
        return Revisions(
            plain_adds=frozenset(n for n, card in cards.items() if card.work.is_plain_add),
            edits=edits,
            rejected=frozenset(n for n, card in cards.items() if card.decision == "reject"),
            reasons={n: card.work.reason for n, card in cards.items() if not card.obstacle},
            choices={n: card.work.choice for n, card in cards.items() if card.work.choice},
            whole_notes=options.whole_notes,
        )

    def _settle_approvals(self) -> None:
        """Lets each yes count that was given to these very bytes, unless it builds on something not approved."""
        for card in self.cards.values():
            if card.work.answer == "approve" and not (card.has_lapsed or card.obstacle):
                card.decision = "approve"
        while True:
            numbers = set(self.approved_numbers)
            held = [card for card in self.decided("approve") if any(item.needs - numbers for item in card.items)]
            if not held:
                return
            for card in held:
                missing = min(n for item in card.items for n in item.needs - numbers)
                card.decision = ""
                card.obstacle = f"Your approval waits for number {missing}, which it builds on. Decide that one too."

    def decided(self, answer: str) -> list[Card]:
        return [card for card in self.cards.values() if card.decision == answer]

    @property
    def approved_numbers(self) -> tuple[int, ...]:
        return tuple(item.n for card in self.decided("approve") for item in card.items)

    @property
    def seal(self) -> str:
        """Stands for all that the signing dialog lists."""
        decided = [card for card in self.cards.values() if card.decision]
        return _stamp([self.branch, [(card.key, card.decision, card.work.stamp, card.work.reason) for card in decided]])

    def acceptance(self) -> Acceptance:
        """Returns the answer for the flow. It leaves out the edits that are not approved, which stay in the draft."""
        numbers = self.approved_numbers
        edits = {n: edit for n, edit in self.revisions.edits.items() if n in numbers}
        revisions = self.revisions._replace(edits=edits)
        return Acceptance(self.plan.digest, numbers, revisions=revisions, approves_nothing=not numbers)

    def shown(self) -> Record:
        """Returns all that the page needs to show the queue and to act on it."""
        return {
            "items": [self._shown_card(card) for card in self.cards.values()],
            "gone": [_shown_gone(key, work) for key, work in self._draft.work.items() if key not in self.cards],
            "notices": self.plan.notices,
            "notes": shown_notes(self.plan),
            "beyond": self._beyond,
            "branch": self.branch,
            "seal": self.seal,
            "fields": {name: vars(each) for name, each in FIELDS.items()},
            "theme": self._draft.theme,
        }

    def _shown_card(self, card: Card) -> Record:
        work, first = card.work, card.items[0]
        parts = [shown_item(self._view, item, is_served=True) for item in card.items]
        proposal = first.proposal
        lapsed = {"answer": work.answer, "change": _diff(work.about, first.text)} if card.has_lapsed else None
        return parts[0] | {
            "key": card.key,
            "parts": parts if first.action == Action.ENDORSE else None,
            "stamp": card.stamp,
            "source": card.source,
            "writes": card.writes,
            "needs": sorted(first.needs - {item.n for item in card.items}),
            "files": [file for item in card.items for file in signed_files(item)],
            "note": proposal.note.id if proposal and proposal.note and proposal.whole_note else None,
            "answer": "" if lapsed else work.answer,
            "decision": card.decision,
            "declined": card.key in self._draft.declined,
            "lapsed": lapsed,
            "obstacle": card.obstacle,
            "why": work.reason,
            "plain_add": work.is_plain_add,
            "form": _shown_form(work, card.values) if card.values else None,
        }


class ReviewSession:
    """One run of `review --web`."""

    def __init__(self, stores: Stores, whole_notes: bool = False) -> None:
        self._stores = stores
        self._draft = DraftFile(draft_path(stores.view()))
        self._options = Options(window=_WINDOW, whole_notes=whole_notes)
        self._offers_whole_notes = whole_notes
        self._planning, self._keeping = threading.Lock(), threading.Lock()
        # The seal that was carried out last, and the answer that the page got.
        self._last_signed: tuple[str, Record] = ("", {})
        # By page. One that is closing sends again whatever it has not heard back about.
        self._changes_taken: dict[str, int] = {}
        self.finished = False
        # Each plan that changed something, in order.
        self.carried_out: list[Plan] = []

    def answer(self, name: str, body: bytes) -> Any:
        """Answers one call, whose body is JSON."""
        calls: dict[str, Callable[[], Any]] = {
            "contents": lambda: self._stores.read(contents.gather)._asdict(),
            "evidence": lambda: self._evidence(About.model_validate_json(body)),
            "replay": lambda: self._replay(About.model_validate_json(body)),
            "form": lambda: self._form(About.model_validate_json(body)),
            "ask": lambda: self._ask(LoadQuery.model_validate_json(body)),
            "keep": lambda: self._keep(Changes.model_validate_json(body)),
            "plan": lambda: self._plan(Options.model_validate_json(body)),
            "sign": lambda: self._sign(SignRequest.model_validate_json(body)),
            "dismiss": lambda: self._dismiss(About.model_validate_json(body)),
            "finish": self._finish,
        }
        if name not in calls:
            raise Refused("The page asked for something that this Engram does not do. Reload it.")
        # A browser hides and obeys the same characters as a terminal.
        return contents.with_texts(calls[name](), printable)

    def _evidence(self, about: About) -> Record:
        def read(view: View) -> Record:
            return {"support": contents.support_of(EvidenceReader(view), view.require_served(about.id))}

        return self._stores.read(read)

    def _replay(self, about: About) -> Record:
        return self._stores.read(lambda view: replay_for(view, [view.require_served(about.id).fields])[0].to_json())

    def _form(self, about: About) -> Record:
        """Returns a memory as a card with only what its forms need, since it may not be in the queue."""
        entry = self._stores.read(lambda view: view.require(about.id))
        key = f"memory:{entry.id}"
        work = self._draft.read().work.get(key, Work())
        form = _shown_form(work, memory_values(entry.content))
        return {"key": key, "text": entry.body.text, "source": _stamp(entry.content), "why": work.reason, "form": form}

    def _ask(self, question: LoadQuery) -> Record:
        return self._stores.read(lambda view: contents.answer(view, question.prompt, question.path))

    def _keep(self, given: Changes) -> Record:
        with self._keeping:
            taken = self._changes_taken.get(given.page, 0)
            with self._draft.changing() as draft:
                for change in given.changes[max(taken - given.earlier, 0) :]:
                    draft.take(change)
            self._changes_taken[given.page] = max(taken, given.earlier + len(given.changes))
        return {}

    def _dismiss(self, about: About) -> Record:
        """Closes the conflict of a candidate that lost. Nothing is signed, so the call is consent enough."""
        plan = resolve(self._stores, about.id, "the memory stands")
        self.carried_out.append(plan)
        return {"message": plan.message}

    def _finish(self) -> Record:
        self.finished = True
        return {"kept": len(self._draft.read().work)}

    def _plan(self, options: Options) -> Record:
        with self._planning:
            self._options = self._options.model_copy(update=options.model_dump(exclude_unset=True))
            draft = self._draft.read()
            try:
                shown = self._stores.read(lambda view: PlannedDraft(view, draft, self._options).shown())
            except Refused as error:
                # The draft outlasts the server, so one that cannot be planned must not shut the person out.
                shown = self._stores.read(lambda view: PlannedDraft(view, Draft(), self._options).shown())
                shown["gone"] = [_shown_gone(key, work) for key, work in draft.work.items()]
                shown["notices"].append(f"Your work cannot be planned. Dismiss what stands in the way: {error}")
        shown["notices"] += self._draft.notices
        return shown | {"excerpt": self._offers_whole_notes and not self._options.whole_notes}

    def _sign(self, request: SignRequest) -> Record:
        """Carries out exactly what the dialog listed, or nothing. A repeated call gets the first one's answer."""
        with self._planning:
            draft = self._draft.read()

            def plan_draft(view: View) -> PlannedDraft:
                return PlannedDraft(view, draft, self._options, to_show=False)

            planned = self._stores.read(plan_draft)
            if request.seal == self._last_signed[0] and request.seal != planned.seal:
                return self._last_signed[1]

            def build(view: View, _: Revisions) -> Plan:
                under_lock = plan_draft(view)
                if under_lock.seal != request.seal:
                    raise PlanChanged
                return under_lock.plan

            try:
                consent = Consent(Intent.APPROVE, via=Via.WEB)
                plan = seek_approval(self._stores, build, consent, accepted=planned.acceptance())
            except PlanChanged:
                return {"outcome": "changed", "message": _what_changed(request.branch, planned.branch), "receipts": []}
            except EngramError as error:
                plan = Plan().ended(Outcome.REFUSED, str(error))
            answer = {"outcome": plan.outcome, "message": plan.message, "receipts": plan.receipts}
            if self._forget_what_is_done(planned, plan):
                self._last_signed = (request.seal, answer)
            return answer

    def _forget_what_is_done(self, planned: PlannedDraft, plan: Plan) -> bool:
        """Takes out of the draft what was committed, or rejected and left the inbox. Says if there was any."""
        done = planned.decided("approve") if plan.commit else []
        if planned.decided("reject"):
            waiting = self._stores.read(lambda view: set(map(candidate_key, inbox.read_queue(view).waiting)))
            done += [card for card in planned.decided("reject") if card.key not in waiting]
        if not done:
            return False
        self.carried_out.append(plan)
        with self._draft.changing() as draft:
            for card in done:
                work = draft.work.pop(card.key, card.work)
                is_signed = card.decision == "approve" and work.choice != StaleChoice.ARCHIVE
                if work.fields and not (is_signed and work.fields == card.work.fields):
                    draft.hand_back(work)
        return True


def _stamp(value: Any) -> str:
    return content_hash(json.dumps(value, sort_keys=True, default=str))


def _branch(view: View) -> str:
    """Names the branch that a commit to the project's store would go on. It is HEAD if that is detached."""
    if not view.workspace or not view.workspace.store.worktree:
        return ""
    return printable(read_head(Git.of(view.workspace.store)).branch.removeprefix("refs/heads/"))


def _what_changed(branch_shown: str, branch: str) -> str:
    if branch != branch_shown:
        return f"Nothing was signed: you were on `{branch_shown}`, and are now on `{branch}`. Sign again to use it."
    return "The store changed meanwhile, so nothing was signed. This is what still holds. Read it, and sign again."


def _diff(old: str, new: str) -> list[tuple[str, str]] | None:
    return word_diff(old, new) if old != new else None


def _shown_form(work: Work, now: Values) -> Record:
    """Returns what the form opens with, the person's edit as a diff, and what others have changed meanwhile."""
    pending, clashes = work.pending(now), work.clashes(now)
    return {
        # A clash lasts until the person settles it, however often they open the form.
        "base": now | {name: work.base[name] for name in clashes},
        "now": now,
        "fields": work.fields,
        "edit": {name: word_diff(now[name], text) for name, text in pending.items()},
        "elsewhere": {name: word_diff(work.base[name], now[name]) for name in work.changed_elsewhere(now)},
        "clashes": clashes,
    }


def _shown_gone(key: str, work: Work) -> Record:
    return {"key": key, "text": work.about, "answer": work.answer, "why": work.reason, "fields": work.fields}


# What the page may send.


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Entry(_Strict):
    token: str


class About(_Strict):
    id: str


class LoadQuery(_Strict):
    prompt: str = ""
    path: str = ""


class Changes(_Strict):
    changes: list[Change | Theme | Decline]
    # A name for this load of the page, and how many changes it made before these.
    page: str
    earlier: NonNegativeInt


class Options(_Strict):
    """How to plan, from this call on."""

    # How many of the waiting candidates.
    window: PositiveInt = _WINDOW
    whole_notes: bool = False


class SignRequest(_Strict):
    # As the signing dialog had them.
    seal: str
    branch: str
