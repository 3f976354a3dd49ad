"""From a plan to an approval: how consent is asked for, and what each kind of consent allows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, TypedDict, Unpack

from engram.errors import EngramError, Refused
from engram.gates.content import check_text
from engram.gates.reply import Answer, read_reply
from engram.recall.library import Library, existing_stores
from engram.review import inbox
from engram.review.approval import NoRight, approve
from engram.review.dependencies import building_on
from engram.review.plan import Item, Plan
from engram.review.setup import create_personal_store
from engram.store.files import write_files
from engram.store.journal import roll_forward
from engram.store.location import Store, exists, personal_store
from engram.store.lock import writer_lock
from engram.store.staging import IndexLocked
from engram.text import count
from engram.trust.signer import CannotSign, KeyLocked

# Builds the plan from the store as it is. The numbers are items whose verdict the person made a plain ADD.
Build = Callable[[Library, frozenset[int]], Plan]


class Consent(TypedDict, total=False):
    """With none of force, reply and ask, nothing is written."""

    force: bool
    dry_run: bool
    expect: str | None
    reply: str | None
    # Shows the plan to a person and returns their answer.
    ask: Callable[[Plan], Answer] | None
    # How the receipt describes an answer that came through `ask`.
    via: str


class Grant(NamedTuple):
    """Consent that has been given."""

    via: str
    digest: str | None = None
    numbers: tuple[int, ...] = ()
    note: str = ""
    plain_adds: frozenset[int] = frozenset()
    key: str | None = None

    @property
    def is_unattended(self) -> bool:
        return self.via in ("force", "chat", "autosave")


def settle(
    open_library: Callable[[], Library], workspace: Store | None, build: Build, **consent: Unpack[Consent]
) -> Plan:
    expect, reply, ask = consent.get("expect"), consent.get("reply"), consent.get("ask")
    if reply is not None and not expect:
        raise Refused("--reply needs --expect DIGEST, from the preview that the person saw. Use --dry-run for one.")
    intent = read_reply(reply) if reply is not None else "approve" if consent.get("force") else None
    if intent == "approve" and not consent.get("dry_run"):
        return carry_out(open_library, workspace, build, Grant("force" if reply is None else "chat", expect))

    plain_adds: frozenset[int] = frozenset()
    while True:
        plan = build(open_library(), plain_adds)
        if intent == "cancel":
            return _end(plan, "cancelled", "Cancelled. Nothing was written.")
        if intent == "revise":
            return _end(plan, "paused", "That reply is not a plain yes. Revise, then show a new preview.")
        _check_digest(plan, None if plain_adds else expect)
        if consent.get("dry_run") or not ask:
            return _without_writes(plan) if not plan.writes else _end(plan, "preview", _how_to_approve(plan))
        # With nothing to approve, there are still conflicts to record and duplicates to clear from the inbox.
        overrulable = any(item.verdict == "NOOP" and item.reason != "it says the same" for item in plan.candidates)
        answer = ask(plan) if plan.writes or (overrulable and consent.get("via") == "prompt") else Answer("accept")
        if answer.action == "cancel":
            return _end(plan, "cancelled", "Cancelled. Nothing was written.")
        if answer.action == "accept":
            grant = Grant(consent.get("via", "prompt"), plan.digest, answer.numbers, answer.note, plain_adds)
            return carry_out(open_library, workspace, build, grant)
        plain_adds |= set(answer.numbers)


def carry_out(open_library: Callable[[], Library], workspace: Store | None, build: Build, grant: Grant) -> Plan:
    """Builds the plan again under the lock, gates and all, and writes it only if it is the one consented to."""
    with locked(existing_stores(workspace)):
        library = open_library()
        plan = build(library, grant.plain_adds)
        _check_digest(plan, grant.digest)
        items, deferred = _choose(library, plan, grant)
        if plan.outcome == "paused":
            return plan
        try:
            if any(change.store.personal for item in items for change in item.changes) and not exists(personal_store()):
                create_personal_store(workspace)
                with locked([personal_store()]):
                    return _write(open_library(), plan, items, deferred, grant)
            return _write(library, plan, items, deferred, grant)
        except (CannotSign, KeyLocked, NoRight, IndexLocked) as error:
            return _keep_for_later(library, plan, [*items, *deferred], error)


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


def _choose(library: Library, plan: Plan, grant: Grant) -> tuple[list[Item], list[Item]]:
    """The items to write now, and those to defer."""
    check_selection(plan, grant.numbers, grant.note)
    items = [item for item in plan.candidates if item.writes and (not grant.numbers or item.n in grant.numbers)]
    for item in items if grant.note else ():
        _add_note(item, grant.note)
    if not grant.is_unattended:
        return items, []
    if grant.via == "autosave":
        risky = {item.n for item in items if item.verdict != "ADD" or item.hints or item.warnings}
    else:
        _check_force(library, grant)
        risky = {item.n for item in items if item.verdict == "SUPERSEDE"}
        if unanswered := [item for item in items if _has_open_hints(item)]:
            _end(plan, "paused", _how_to_answer(unanswered))
    risky |= {item.n for item in building_on(items, risky)}
    return [item for item in items if item.n not in risky], [item for item in items if item.n in risky]


def _add_note(item: Item, note: str) -> None:
    if item.changes and (content := item.changes[0].content):
        content = f"{content.rstrip()}\n\nNote: {note.strip()}\n"
        check_text(content)
        item.changes[0] = item.changes[0]._replace(content=content)


def _check_force(library: Library, grant: Grant) -> None:
    if library.policy.force == "forbid":
        raise Refused("The policy forbids approval with no prompt. Run this in a terminal, without --force or --reply.")
    if library.policy.force == "digest" and not grant.digest:
        raise Refused("The policy demands a digest. Preview with --dry-run, then add --expect DIGEST.")


def _has_open_hints(item: Item) -> bool:
    if not item.hints or not item.proposal or item.proposal.trust == "guidance":
        return False
    candidate = item.proposal.candidate
    return not (candidate.depends_on or candidate.unrelated or candidate.level.lower() == "advanced")


def _how_to_answer(items: Sequence[Item]) -> str:
    lines = ["Nothing was written: related memory exists. Add one of these to the candidate, then run it again."]
    for item in items:
        hint = item.hints[0].id
        lines += [
            f"Candidate {item.n}:",
            f"  | DEPENDS_ON: {hint}   it builds on that memory",
            f"  | UPDATE: {hint}       it adds to that memory",
            f"  | SUPERSEDES: {hint}   it replaces that memory",
            "  | LEVEL: advanced   it is a deeper treatment of the subject",
            "  | UNRELATED: all    it has nothing to do with the hints",
        ]
    return "\n".join(lines)


def _how_to_approve(plan: Plan) -> str:
    return f"Nothing was written. To approve exactly this plan, run it again with --expect {plan.digest}."


def _write(library: Library, plan: Plan, items: list[Item], deferred: list[Item], grant: Grant) -> Plan:
    for item in items:
        _clear_from_inbox(item)
    if items or plan.policy:
        approve(library, plan, items, grant.via, grant.key)
    for item in plan.candidates:
        waiting_at = item.proposal.waiting_at if item.proposal else None
        if item.conflict:
            inbox.record_conflict(library, item)
        if waiting_at and item.verdict == "NOOP" and not item.blocked and not item.needs and not grant.numbers:
            write_files(waiting_at[0], {waiting_at[1]: None})
    for item in items:
        if item.proposal and item.proposal.waiting_at:
            inbox.log(
                library,
                "accepted",
                item.proposal.waiting_id,
                item,
                memory=item.id,
                proposer=item.proposal.proposer,
            )
    reason = "it needs a person's review"
    plan.deferred = [inbox.enqueue(library, item, reason) if item.proposal else str(item.id) for item in deferred]
    if not plan.commit and not deferred:
        return _without_writes(plan)
    what = count(len(plan.written), "memory", "memories") if plan.written else "the policy"
    done = f"Approved {what} in the signed commit {plan.commit[:10]}. " if plan.commit else "Nothing was written. "
    if deferred:
        then = "run `engram review`" if all(item.proposal for item in deferred) else "run this without --force"
        return _end(
            plan,
            "written" if plan.commit else "nothing",
            f"{done}{len(deferred)} deferred for a person: {then}.",
        )
    return _end(
        plan,
        "written",
        done + ("See `engram log`, or `engram undo`." if plan.written else "See `engram log`."),
    )


def _clear_from_inbox(item: Item) -> None:
    if item.proposal and (place := item.proposal.waiting_at):
        shared = place[1].startswith(inbox.SHARED) and place[0] == item.store
        (item.files if shared else item.inbox_files)[place] = None


def _keep_for_later(library: Library, plan: Plan, items: list[Item], error: EngramError) -> Plan:
    # An import or a guidance file is its own record, and can simply be read again.
    proposed = [item for item in items if item.proposal and item.proposal.trust not in ("import", "guidance")]
    if not proposed or plan.commit:
        raise error
    plan.deferred = [inbox.enqueue(library, item, "it could not be signed") for item in proposed]
    kept = f"Nothing was written; the inbox keeps {count(len(proposed), 'candidate')}. Finish with `engram review`."
    message = f"{str(error).rstrip()}\n{kept}"
    if isinstance(error, KeyLocked):
        return _end(plan, "paused", message)
    raise type(error)(message) from None


def _without_writes(plan: Plan) -> Plan:
    if plan.outcome == "refused":
        return plan
    if plan.candidates and all(item.blocked for item in plan.candidates):
        return _end(plan, "refused", "Every candidate is blocked. Nothing was written.")
    known = "Memory already says this. " if plan.candidates else ""
    return _end(plan, "nothing", plan.message or f"{known}Nothing to write.")


def _end(plan: Plan, outcome: str, message: str) -> Plan:
    plan.outcome, plan.message = outcome, message
    return plan
