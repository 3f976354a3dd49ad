"""From a plan to an approval: how consent is asked for, and what each kind of consent allows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from engram.approval import outcome, unattended
from engram.approval.approve import approve
from engram.approval.consent import Consent
from engram.approval.receipts import NoRight
from engram.approval.setup import create_personal_store
from engram.errors import Refused
from engram.gates.content import check_text
from engram.gates.reply import Answer, read_reply
from engram.plans.plan import UNREVISED, Item, Plan, Revisions
from engram.recall.stores import Stores
from engram.recall.view import View, existing_stores
from engram.ssh.signer import CannotSign, KeyLocked
from engram.store.journal import roll_forward
from engram.store.location import Store, exists, personal_store
from engram.store.lock import GitLocked, writer_lock

# Builds the plan from the store as it is, with what the person has changed in it.
Build = Callable[[View, Revisions], Plan]


class Grant(NamedTuple):
    """Consent that has been given."""

    via: str
    digest: str | None = None
    numbers: tuple[int, ...] = ()
    note: str = ""
    revisions: Revisions = UNREVISED
    key: str | None = None


def seek_approval(stores: Stores, build: Build, consent: Consent, actor: str | None = None) -> Plan:
    """Builds a plan from the stores as `actor` sees them, and signs it if the person consents."""
    return stores.retry_with_new_index(
        lambda: ask_and_approve(lambda: stores.view(actor), stores.workspace, build, consent)
    )


def ask_and_approve(
    open_view: Callable[[], View], workspace: Store | None, build: Build, consent: Consent, key: str | None = None
) -> Plan:
    expect, reply, ask = consent.expect, consent.reply, consent.ask
    if reply is not None and not expect:
        raise Refused("--reply needs --expect DIGEST, from the preview that the person saw. Use --dry-run for one.")
    intent = read_reply(reply) if reply is not None else "approve" if consent.force else None
    if intent == "approve" and not consent.dry_run:
        return carry_out(open_view, workspace, build, Grant("force" if reply is None else "chat", expect, key=key))

    revisions = UNREVISED
    while True:
        plan = build(open_view(), revisions)
        if intent == "cancel":
            return plan.ended("cancelled", "Cancelled. Nothing was written.")
        if intent == "revise":
            return plan.ended("paused", "That reply is not a plain yes. Revise, then show a new preview.")
        _check_digest(plan, expect if revisions == UNREVISED else None)
        if consent.dry_run or not ask:
            return outcome.previewed(plan)
        # With nothing to approve, there are still conflicts to record and duplicates to clear from the inbox.
        overrulable = any(item.verdict == "NOOP" and item.reason != "it says the same" for item in plan.candidates)
        answer = ask(plan) if plan.writes or (overrulable and consent.via == "prompt") else Answer("accept")
        if answer.action == "cancel":
            return plan.ended("cancelled", "Cancelled. Nothing was written.")
        if answer.action == "accept":
            grant = Grant(consent.via, plan.digest, answer.numbers, answer.note, revisions, key)
            return carry_out(open_view, workspace, build, grant)
        revisions = Revisions(revisions.plain_adds | set(answer.numbers))


def carry_out(open_view: Callable[[], View], workspace: Store | None, build: Build, grant: Grant) -> Plan:
    """Builds the plan again under the lock, gates and all, and writes it only if it is the one consented to."""
    with ExitStack() as locks:
        locks.enter_context(locked(existing_stores(workspace)))
        view = open_view()
        plan = build(view, grant.revisions)
        _check_digest(plan, grant.digest)
        items = _choose(plan, grant)
        if grant.via in unattended.FORCED:
            unattended.check_force(view.policy, grant.digest)
            if question := unattended.open_hints(items):
                return plan.ended("paused", question)
        items, deferred = unattended.hold_back(items, grant.via)
        try:
            if _goes_to_personal_store(items) and not exists(personal_store()):
                create_personal_store(workspace)
                locks.enter_context(locked([personal_store()]))
                view = open_view()
            if items or plan.policy:
                approve(view, plan, outcome.leaving_inbox(items), grant.via, grant.key)
        except (CannotSign, KeyLocked, NoRight, GitLocked) as error:
            return outcome.keep_for_later(view, plan, [*items, *deferred], error)
        outcome.update_inbox(view, plan, items, deferred, whole_plan=not grant.numbers)
        return outcome.concluded(plan, deferred)


@contextmanager
def locked(stores: Sequence[Store]) -> Iterator[None]:
    with ExitStack() as locks:
        for store in stores:
            locks.enter_context(writer_lock(store))
            roll_forward(store)
        yield


def check_selection(plan: Plan, numbers: Sequence[int], note: str) -> None:
    for item in plan.candidates:
        if item.n in numbers and item.writes and (missing := item.needs - set(numbers)):
            raise Refused(f"Candidate {item.n} builds on {min(missing)}. Accept both, or neither.")
    try:
        check_text(note)
    except Refused as error:
        raise Refused(f"The note is blocked: {error}") from None


def _check_digest(plan: Plan, digest: str | None) -> None:
    if digest is not None and digest.strip().lower() != plan.digest:
        raise Refused(
            "This is no longer the plan that was previewed: the candidates or the store have changed. "
            "Nothing was written. Preview it again."
        )


def _choose(plan: Plan, grant: Grant) -> list[Item]:
    check_selection(plan, grant.numbers, grant.note)
    items = [item for item in plan.candidates if item.writes and (not grant.numbers or item.n in grant.numbers)]
    for item in items if grant.note else ():
        _add_note(item, grant.note)
    return items


def _add_note(item: Item, note: str) -> None:
    if item.changes and (content := item.changes[0].content):
        content = f"{content.rstrip()}\n\nNote: {note.strip()}\n"
        check_text(content)
        item.changes[0] = item.changes[0]._replace(content=content)


def _goes_to_personal_store(items: Sequence[Item]) -> bool:
    return any(change.store.personal for item in items for change in item.changes)
