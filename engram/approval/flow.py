"""From a plan to an approval: how consent is asked for, and what each kind of consent allows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from engram.approval import outcome, unattended
from engram.approval.answers import ENDINGS, check_answer, revise
from engram.approval.approve import approve
from engram.approval.consent import Consent, Intent, read_via
from engram.approval.receipts import NoRight
from engram.approval.setup import create_personal_store
from engram.approval.unsigned_edits import hand_back, keep_edits, unsigned_edits
from engram.errors import PlanChanged, Refused
from engram.gates.content import check_text
from engram.gates.reply import Answer, AnswerKind
from engram.plans.anchors import TrackedFiles
from engram.plans.crowding import note_crowding
from engram.plans.plan import UNREVISED, Item, Outcome, Plan, Revisions
from engram.plans.remarks import describe_guards
from engram.recall.stores import Stores
from engram.recall.view import View, existing_stores
from engram.ssh.signer import CannotSign, KeyLocked
from engram.store.git import unfinished_operation
from engram.store.journal import roll_forward
from engram.store.keys import check_key_is_there
from engram.store.location import Store, exists, personal_store
from engram.store.lock import GitLocked, writer_lock

# Builds the plan from the store as it is, with what the person has changed in it.
Build = Callable[[View, Revisions], Plan]

# A person may repeat an answer. A program that always gives the same one would never end.
_MOST_IDLE_ANSWERS = 10


class Grant(NamedTuple):
    """Consent that has been given."""

    # A Via.
    via: str
    digest: str | None = None
    # The items that are approved. With none, all are.
    numbers: tuple[int, ...] = ()
    note: str = ""
    revisions: Revisions = UNREVISED
    key: str | None = None
    # Only the rejections are recorded.
    approves_nothing: bool = False
    # The person's edits, to hand back if the plan has changed meanwhile.
    edits_as_text: str = ""

    def takes(self, item: Item) -> bool:
        """Says whether the person's yes covers this item."""
        if self.approves_nothing or item.n in self.revisions.rejected:
            return False
        return not self.numbers or item.n in self.numbers


def seek_approval(stores: Stores, build: Build, consent: Consent, actor: str | None = None) -> Plan:
    """Builds a plan from the stores as `actor` sees them, and signs it if the person consents."""
    return stores.retry_with_new_index(
        lambda: ask_and_approve(lambda: stores.view(actor), stores.workspace, build, consent)
    )


def seek_agreement(
    stores: Stores, build: Build, consent: Consent, act: Callable[[Plan], Plan], actor: str | None = None
) -> Plan:
    """Has `act` carry out a change that needs no key, unless this is a dry run, a no or another plan.

    Running such a command is consent enough, so it goes ahead when there is nobody to ask. `act` is called under the
    lock, with only the items that were agreed to, and ends the plan.
    """

    def build_unsigned(view: View, revisions: Revisions) -> Plan:
        plan = build(view, revisions)
        plan.signs = False
        return plan

    def work() -> Plan:
        answered: Plan | Grant = Grant(consent.via, consent.expect)
        if consent.dry_run or consent.intent != Intent.PREVIEW:
            answered = _ask(lambda: stores.view(actor), build_unsigned, consent)
        if isinstance(answered, Plan):
            return answered
        with locked(stores.existing()):
            view = stores.view(actor)
            plan = build_unsigned(view, answered.revisions)
            _check_digest(plan, answered.digest)
            outcome.record_rejections(view, plan, answered.revisions)
            plan.candidates = [item for item in plan.candidates if answered.takes(item)]
            return act(plan)

    return stores.retry_with_new_index(work)


def ask_and_approve(
    open_view: Callable[[], View], workspace: Store | None, build: Build, consent: Consent, key: str | None = None
) -> Plan:
    """Does what `seek_approval` does, for a caller that has its own view or key."""
    answered = _ask(open_view, build, consent, key)
    if isinstance(answered, Plan):
        return answered
    try:
        return carry_out(open_view, workspace, build, answered._replace(key=key))
    except PlanChanged as error:
        raise PlanChanged(f"{error}\n{answered.edits_as_text}".rstrip()) from None


def carry_out(open_view: Callable[[], View], workspace: Store | None, build: Build, grant: Grant) -> Plan:
    """Builds the plan again under the lock, gates and all, and writes it only if it is the one consented to."""
    via = read_via(grant.via)
    with ExitStack() as locks:
        locks.enter_context(locked(existing_stores(workspace)))
        view = open_view()
        # With no digest, the preview comes only afterwards.
        plan = build(view, grant.revisions) if grant.digest else build_to_show(view, build, grant.revisions)
        _check_digest(plan, grant.digest)
        items = _choose(plan, grant)
        unattended.check_force(view, plan, via, grant.digest)
        if via in unattended.FORCED:
            question = unattended.open_hints(items)
            if question:
                return plan.ended(Outcome.PAUSED, question)
        items, deferred = unattended.hold_back(items, via, seen=bool(grant.digest))
        try:
            if _goes_to_personal_store(items) and not exists(personal_store()):
                create_personal_store(workspace)
                locks.enter_context(locked([personal_store()]))
                view = open_view()
            if items or (plan.policy and not grant.approves_nothing):
                approve(view, plan, outcome.leaving_inbox(items), via, grant.key)
        except (CannotSign, KeyLocked, NoRight, GitLocked) as error:
            outcome.record_rejections(view, plan, grant.revisions)
            keep_edits(view, unsigned_edits(plan, grant.revisions))
            return outcome.keep_for_later(view, plan, [*items, *deferred], error)
        taken = [item for item in plan.candidates if grant.takes(item)]
        plan.left_out = [item for item in plan.candidates if (item.writes or item.rejected) and not grant.takes(item)]
        to_commit = outcome.update_inbox(view, plan, taken, items, deferred)
        to_commit += outcome.record_rejections(view, plan, grant.revisions)
        edits = keep_edits(view, unsigned_edits(plan, grant.revisions, items))
        return outcome.concluded(view, plan, items, deferred, to_commit, edits)


def build_to_show(view: View, build: Build, revisions: Revisions) -> Plan:
    """Builds a plan with the remarks that a reader needs. They are no part of what is signed."""
    plan = build(view, revisions)
    describe_guards(plan.candidates, TrackedFiles(view.workspace.store if view.workspace else None))
    note_crowding(view, plan)
    return plan


@contextmanager
def locked(stores: Sequence[Store]) -> Iterator[None]:
    """Holds each store's writer lock, having finished any approval that was interrupted."""
    with ExitStack() as locks:
        for store in stores:
            locks.enter_context(writer_lock(store))
            roll_forward(store)
        yield


def _ask(open_view: Callable[[], View], build: Build, consent: Consent, key: str | None = None) -> Grant | Plan:
    """Returns the consent that was given, or else the plan with the reason why it ends here."""
    if consent.intent == Intent.APPROVE:
        return Grant(consent.via, consent.expect)
    view = open_view()
    plan = build_to_show(view, build, UNREVISED)
    if consent.intent == Intent.CANCEL:
        return outcome.cancelled(plan)
    if consent.intent == Intent.REVISE:
        return plan.ended(Outcome.PAUSED, "That reply is not a plain yes. Revise, then show a new preview.")
    _check_digest(plan, consent.expect)
    if consent.intent == Intent.PREVIEW or not consent.ask:
        return outcome.previewed(plan)
    try:
        # Nobody should read a long preview, only to learn that their yes cannot be signed.
        for store in _stores_to_sign_in(view, plan):
            check_key_is_there(store, key)
            operation = unfinished_operation(store)
            if operation:
                plan.notices.append(f"Nothing can be signed until you complete or abort the {operation}.")
    except CannotSign as error:
        return outcome.keep_for_later(view, plan, [item for item in plan.candidates if item.writes], error)

    revisions, idle = UNREVISED, 0
    while idle < _MOST_IDLE_ANSWERS:
        answer = Answer(AnswerKind.ACCEPT)
        if plan.writes or revisions != UNREVISED or any(item.choices for item in plan.candidates):
            answer = consent.ask(plan)
        elif _may_change_the_inbox(plan):
            plan.signs = False
            answer = consent.ask(plan)
        check_answer(plan, answer)
        if answer.action == AnswerKind.CANCEL:
            return outcome.cancelled(plan, hand_back(unsigned_edits(plan, revisions)))
        if answer.action in ENDINGS:
            return Grant(
                consent.via,
                plan.digest,
                answer.numbers,
                answer.note,
                revisions,
                approves_nothing=answer.action == AnswerKind.FINISH,
                edits_as_text=hand_back(unsigned_edits(plan, revisions)),
            )
        revised = revise(plan, revisions, answer)
        idle = idle + 1 if revised == revisions else 0
        revisions = revised
        plan = build_to_show(open_view(), build, revisions)
    raise Refused("The answers change nothing, and never accept or cancel. Nothing was written.")


def _stores_to_sign_in(view: View, plan: Plan) -> set[Store]:
    if not plan.signs or not view.open_stores:
        return set()
    stores = {change.store for item in plan.candidates if item.writes for change in item.changes}
    if plan.policy:
        stores.add(plan.policy.store)
    # A personal store that is yet to be made takes the workspace's key.
    return {store if view.opened(store) else view.open_stores[0].store for store in stores}


def _may_change_the_inbox(plan: Plan) -> bool:
    """Says whether a plan that writes no memory still holds a conflict, or a candidate to drop or overrule."""
    for item in plan.candidates:
        if item.proposal and (item.conflict or item.can_be_added or item.proposal.waiting_at):
            return True
    return False


def _check_digest(plan: Plan, digest: str | None) -> None:
    if digest is not None and digest.strip().lower() != plan.digest:
        raise PlanChanged(
            "This is no longer the plan that was previewed: the candidates or the store have changed. "
            "Nothing was written. Preview it again."
        )


def _choose(plan: Plan, grant: Grant) -> list[Item]:
    check_answer(plan, Answer(AnswerKind.ACCEPT, grant.numbers, grant.note))
    items = [item for item in plan.candidates if item.writes and grant.takes(item)]
    if grant.note:
        for item in items:
            _add_note(item, grant.note)
    return items


def _add_note(item: Item, note: str) -> None:
    # A repair that the queue offers is not what the note is about.
    if item.choices or not item.changes or not item.changes[0].content:
        return
    content = f"{item.changes[0].content.rstrip()}\n\nNote: {note.strip()}\n"
    check_text(content)
    item.changes[0] = item.changes[0]._replace(content=content)


def _goes_to_personal_store(items: Sequence[Item]) -> bool:
    return any(change.store.personal for item in items for change in item.changes)
