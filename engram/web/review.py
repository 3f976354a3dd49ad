"""What `review --web` does for each call of the page. It plans and signs just as `engram review` does."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from engram.approval.consent import Consent, Intent
from engram.approval.flow import Acceptance, Build, build_to_show, seek_approval
from engram.approval.plan import UNREVISED, Revisions
from engram.approval.results import Action, Item, Outcome, Plan, Via
from engram.errors import PlanChanged, Refused
from engram.health.evidence import EvidenceReader
from engram.memory.lifecycle import resolve
from engram.memory.review import ChangeRequest, ReviewSnapshot, plan_review
from engram.recall.view import Stores, View
from engram.text import printable
from engram.web import contents
from engram.web.items import Record, edited, shown_plan

_CHANGED = "The store changed meanwhile, so nothing was signed. This is the new plan: read what is undecided again."


class _Window(ReviewSnapshot):
    """An agenda of only the oldest candidates. Each edit plans them all again, and a thousand would take seconds."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size
        self.beyond = 0

    def keep(self, part: str, names: Sequence[str]) -> list[str]:
        kept = super().keep(part, names)
        if part != "candidates":
            return kept
        self.beyond = max(len(kept) - self._size, 0)
        return kept[: self._size]


class ReviewSession:
    def __init__(self, stores: Stores, whole_notes: bool = False) -> None:
        self._stores = stores
        self._whole_notes = whole_notes
        self._agenda = _Window(Draft().window)
        # The items of the agenda before any revision, by key.
        self._items: dict[str, Item] | None = None
        self._planning = threading.Lock()
        self.finished = False
        # Each plan that was carried out, in order.
        self.signed: list[Plan] = []

    def answer(self, name: str, body: bytes) -> Any:
        """Answers one call, whose body is JSON."""
        calls: dict[str, Callable[[], Any]] = {
            "contents": lambda: self._stores.read(contents.gather)._asdict(),
            "evidence": lambda: self._evidence(About.model_validate_json(body)),
            "file": lambda: self._file(About.model_validate_json(body)),
            "ask": lambda: self._ask(LoadQuery.model_validate_json(body)),
            "plan": lambda: self._plan(Draft.model_validate_json(body)),
            "sign": lambda: self._sign(SignRequest.model_validate_json(body)),
            "dismiss": lambda: self._dismiss(About.model_validate_json(body)),
            "stay": dict,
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

    def _file(self, about: About) -> Record:
        return self._stores.read(lambda view: {"content": view.require(about.id).content})

    def _ask(self, question: LoadQuery) -> Record:
        return self._stores.read(lambda view: contents.answer(view, question.prompt, question.path))

    def _dismiss(self, about: About) -> Record:
        """Closes the conflict of a candidate that lost. Nothing is signed, so the call is consent enough."""
        return {"message": resolve(self._stores, about.id, "the memory stands").message}

    def _finish(self) -> Record:
        self.finished = True
        return {}

    def _plan(self, draft: Draft) -> Record:
        with self._planning:
            return self._stores.read(lambda view: self._shown(view, draft))

    def _shown(self, view: View, draft: Draft) -> Record:
        if self._items is not None and not draft.afresh:
            try:
                return self._planned(view, draft)
            except PlanChanged:
                pass
        self._agenda = _Window(draft.window)
        plan = build_to_show(view, self._build(Draft()), self._revisions(Draft()))
        self._items = _by_key(plan.candidates)
        if draft.actions or self._revisions(draft) != self._revisions(Draft()):
            return self._planned(view, draft)
        return shown_plan(view, plan, self._keys(draft)) | {"beyond": self._agenda.beyond}

    def _planned(self, view: View, draft: Draft) -> Record:
        plan = build_to_show(view, self._build(draft), self._revisions(draft))
        return shown_plan(view, plan, self._keys(draft)) | {"beyond": self._agenda.beyond}

    def _sign(self, signing: SignRequest) -> Record:
        with self._planning:
            try:
                plan = self._carry_out(signing)
            except PlanChanged:
                shown = self._stores.read(lambda view: self._shown(view, signing.model_copy(update={"afresh": True})))
                return {"done": False, "message": _CHANGED, "plan": shown}
            self.signed.append(plan)
            left = signing if plan.outcome == Outcome.PAUSED else _without(signing, {*signing.approve, *signing.reject})
            shown = self._stores.read(lambda view: self._shown(view, left.model_copy(update={"afresh": True})))
        done = plan.outcome != Outcome.PAUSED
        self.finished = done and not shown["items"]
        return {"done": done, "message": plan.message, "plan": shown, "ended": self.finished}

    def _carry_out(self, signing: SignRequest) -> Plan:
        numbers = {key: n for n, key in self._keys(signing).items()}
        if not {*signing.approve, *signing.reject} <= numbers.keys():
            raise PlanChanged
        rejected = frozenset(numbers[key] for key in signing.reject)
        approved = tuple(numbers[key] for key in signing.approve)
        revisions = self._revisions(signing)
        build = self._build(signing)

        # The page rejects without a new plan, so the digest is that of the plan before the rejections.
        def build_as_shown(view: View, _: Revisions) -> Plan:
            plan = build(view, revisions)
            for item in plan.candidates:
                item.rejected = item.n in rejected and item.proposal is not None
            return plan

        final = revisions._replace(rejected=rejected)
        accepted = Acceptance(signing.digest, approved, revisions=final, approves_nothing=not approved)
        return seek_approval(self._stores, build_as_shown, Consent(Intent.APPROVE, via=Via.WEB), accepted=accepted)

    def _build(self, draft: Draft) -> Build:
        requests = [ChangeRequest(Action(asked.action), asked.id, asked.text) for asked in draft.actions.values()]
        return lambda view, revisions: plan_review(
            view, revisions, agenda=self._agenda, requests=requests, every_stale=True
        )

    def _keys(self, draft: Draft) -> dict[int, str]:
        """Returns the key of each item by its number. What the person asked for comes last."""
        return dict(enumerate([*(self._items or ()), *draft.actions], 1))

    def _revisions(self, draft: Draft) -> Revisions:
        """Turns a draft into revisions, passing over whatever is no longer in the plan."""
        edits, choices, plain_adds = {}, {}, set()
        for key, item in (self._items or {}).items():
            if key in draft.edits and item.proposal:
                edits[item.n] = edited(item.proposal.candidate, draft.edits[key])
            if key in draft.choices:
                choices[item.n] = draft.choices[key]
            if key in draft.plain_adds:
                plain_adds.add(item.n)
        whole = self._whole_notes and not draft.excerpt
        return UNREVISED._replace(plain_adds=frozenset(plain_adds), edits=edits, choices=choices, whole_notes=whole)


def _by_key(items: list[Item]) -> dict[str, Item]:
    """Names each item by what it is about, which stays the same when the queue grows or shrinks."""
    keyed: dict[str, Item] = {}
    for item in items:
        if item.proposal and item.proposal.waiting_id:
            key = f"candidate:{item.proposal.waiting_id}"
        else:
            key = f"{item.action or 'file'}:{item.id or item.path}"
        while key in keyed:
            key += "+"
        keyed[key] = item
    return keyed


def _without(draft: Draft, settled: set[str]) -> Draft:
    return Draft(
        edits={key: fields for key, fields in draft.edits.items() if key not in settled},
        plain_adds=[key for key in draft.plain_adds if key not in settled],
        choices={key: word for key, word in draft.choices.items() if key not in settled},
        actions={key: action for key, action in draft.actions.items() if key not in settled},
        excerpt=draft.excerpt,
        window=draft.window,
    )


# What the page may send to the server. Items are named by key, since their numbers can move.


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Entry(_Strict):
    token: str


class About(_Strict):
    id: str


class LoadQuery(_Strict):
    prompt: str = ""
    path: str = ""


class MemoryAction(_Strict):
    action: Literal["update", "confirm", "archive"]
    id: str
    # The whole new file, or the reason to archive.
    text: str = ""


class Draft(_Strict):
    """What the person has changed in the plan."""

    # The fields of a candidate that were changed in its form.
    edits: dict[str, dict[str, str]] = {}
    plain_adds: list[str] = []
    # The word of the choice that was made for a stale or contested memory.
    choices: dict[str, str] = {}
    actions: dict[str, MemoryAction] = {}
    excerpt: bool = False
    # How many of the waiting candidates to plan.
    window: PositiveInt = 100
    # Take in what has been proposed since the last plan.
    afresh: bool = False


class SignRequest(Draft):
    # Of the plan that the page showed.
    digest: str
    approve: list[str]
    reject: list[str]
