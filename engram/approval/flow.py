"""The one flow of consent: from a plan to a signed approval.

The terminal, the page, the chat, `promote`, MCP, autosave and Python all call `seek_approval`. They differ only in the
`Consent` that they pass. This file is in the order of what happens:

1. Ask. Show the plan and take answers, until the person accepts or cancels. No lock is held meanwhile.
2. Rebuild. Take the lock, build the plan again, gates and all, and check that it is the one that was accepted.
3. Who signs. In an agent's shell the caller's word is not enough.
4. What may be signed with no prompt. The policy can forbid that, and risky changes wait for a review.
5. Sign, and bring the inbox up to date.

`who_signs` decides whether a person is behind an approval. It relies on `agent_shell.py` to tell an agent's shell, on
`chat_consent.py` for a yes in a chat, and on `scratch.py`. Step 2 relies on `Plan.digest` to cover all that is written.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from engram.agent_shell import describe_agent_shell, in_agent_shell, is_hosts_server, require_person
from engram.approval import chat_consent, inbox, outcome, scratch
from engram.approval.consent import ENDINGS, Consent, Intent, check_answer, revise
from engram.approval.drafting import TrackedFiles
from engram.approval.outcome import format_unsaved_edits, keep_edits, unsigned_edits
from engram.approval.plan import UNREVISED, Revisions, Verdict
from engram.approval.planner import with_guard_described
from engram.approval.preview import warn_if_over_budget
from engram.approval.results import Action, Item, Outcome, Plan, Via
from engram.approval.signing import NoRight, Warrant, approve, create_personal_store, stores_written
from engram.approval.verdicts import building_on
from engram.errors import EngramError, PlanChanged, Refused
from engram.formats.memory import MemoryType
from engram.formats.memory_keys import Load, read_load
from engram.formats.trace import Basis
from engram.gates.content import check_text
from engram.gates.reply import Answer, AnswerKind
from engram.git.journal import roll_forward
from engram.git.keys import CannotSign, KeyLocked, check_key_is_there
from engram.git.location import Store, exists, personal_store
from engram.git.lock import GitLocked, writer_lock
from engram.git.repository import unfinished_operation
from engram.guards.guard import Guard
from engram.programs import has_terminal
from engram.recall.view import Stores, View, existing_stores
from engram.text import count

# Builds the plan from the store as it is, with what the person has changed in it.
Build = Callable[[View, Revisions], Plan]

# The caller says that a person agreed, and nobody weighs the plan.
_FORCED = (Via.FORCE, Via.CHAT)
# A person may repeat an answer. A program that always gives the same one would never end.
_MOST_IDLE_ANSWERS = 10
# See `answering_hook`. It is no argument, so that no caller of the Python API can pass it.
_IN_HOOK = ContextVar("in_hook", default=False)


@dataclass(frozen=True)
class Acceptance:
    """The part of a plan that the person accepted."""

    # The digest of the plan that was shown. None if nobody saw one.
    digest: str | None = None
    # The items that are approved. With none, all are.
    numbers: tuple[int, ...] = ()
    note: str = ""
    revisions: Revisions = UNREVISED
    # Only the rejections are recorded.
    approves_nothing: bool = False
    # The person's edits, to hand back if the plan has changed meanwhile.
    edits_as_text: str = ""

    def takes(self, item: Item) -> bool:
        """Says whether the approval covers this item."""
        if self.approves_nothing or item.n in self.revisions.rejected:
            return False
        return not self.numbers or item.n in self.numbers


def seek_approval(
    stores: Stores,
    build: Build,
    consent: Consent,
    actor: str | None = None,
    *,
    accepted: Acceptance | None = None,
    prepare: Callable[[], None] | None = None,
    unsigned: Callable[[Plan], Plan] | None = None,
) -> Plan:
    """Builds a plan, and signs it if there is consent.

    Args:
        stores: The stores to read and write.
        build: Makes the plan. It is called for each revision, and again under the lock.
        consent: What the caller asks for.
        actor: Whose view of the stores the plan is built from. None is the person's.
        accepted: The answer of a front end that has asked by itself, as the page does.
        prepare: Makes something that must not exist before a yes, such as a key. The plan is then built once more.
        unsigned: Carries out a change that needs no key, in place of steps 3 to 5. It gets only the accepted items.

    Returns:
        The plan as it ended. Its `outcome` says whether it was signed, previewed, cancelled or left for a person.

    Raises:
        PlanChanged: The plan is no longer the one that was previewed. Nothing was written.
        Refused: The policy forbids this way of approving, or an answer does not fit the plan.
        EngramError: Building or signing the plan failed.
    """
    flow = _Flow(stores, build, consent, actor, prepare, unsigned)

    def run() -> Plan:
        answer = accepted or flow.ask()
        if isinstance(answer, Plan):
            return answer
        try:
            plan = flow.carry_out(answer)
        except PlanChanged as error:
            raise PlanChanged(f"{error}\n{answer.edits_as_text}".rstrip()) from None
        # What was meant to be signed unseen has still to be read. By now, the lock is free.
        if plan.outcome == Outcome.PAUSED and not answer.digest and not _IN_HOOK.get():
            return with_replays(stores.view(actor), plan)
        return plan

    return stores.retry_with_new_index(run)


@dataclass(frozen=True)
class _Flow:
    """One call of `seek_approval`."""

    stores: Stores
    build: Build
    consent: Consent
    actor: str | None
    prepare: Callable[[], None] | None
    unsigned: Callable[[Plan], Plan] | None

    def ask(self) -> Acceptance | Plan:
        """Step 1. Returns what was accepted, or else the plan with the reason why it ends here."""
        consent = self.consent
        # Running a command that needs no key is consent enough, so it goes ahead when there is nobody to ask.
        needs_no_answer = self.unsigned and consent.intent == Intent.PREVIEW and not consent.dry_run
        if consent.intent == Intent.APPROVE or needs_no_answer:
            return Acceptance(consent.expect or self._digest_agreed_in_chat())

        view = self._view()
        plan = self._plan(view, UNREVISED, to_show=True)
        if consent.intent == Intent.CANCEL:
            return outcome.cancelled(plan)
        if consent.intent == Intent.REVISE:
            return plan.ended(Outcome.PAUSED, "That reply is not a plain yes. Revise, then show a new preview.")
        _check_digest(plan, consent.expect)
        if consent.intent == Intent.PREVIEW or not consent.ask:
            _tell_the_chat(view, plan)
            return outcome.previewed(plan)
        try:
            _check_can_sign(view, plan, consent.key)
        except CannotSign as error:
            return outcome.keep_for_later(view, plan, [item for item in plan.candidates if item.writes], error)
        return self._take_answers(view, plan, consent.ask)

    def _digest_agreed_in_chat(self) -> str | None:
        """Returns the plan's digest if the person has just said yes to it, so that an agent need not pass that on."""
        if not in_agent_shell() or not chat_consent.has_yes(view := self._view()):
            return None
        plan = self._plan(view, UNREVISED)
        return plan.digest if chat_consent.allows(view, plan, forced_session=False) else None

    def _take_answers(self, view: View, plan: Plan, ask: Callable[[Plan], Answer]) -> Acceptance | Plan:
        """Asks about the plan, and about each revision of it, until an answer ends the question."""
        revisions, idle = UNREVISED, 0
        while idle < _MOST_IDLE_ANSWERS:
            answer = Answer(AnswerKind.ACCEPT)
            if plan.writes or revisions != UNREVISED or any(item.choices for item in plan.candidates):
                answer = ask(plan)
            elif _may_change_the_inbox(plan):
                plan = replace(plan, signs=False)
                answer = ask(plan)
            check_answer(plan, answer)
            edits = format_unsaved_edits(unsigned_edits(plan, revisions))
            if answer.action == AnswerKind.CANCEL:
                # This is also how a preview ends when stdin has no answer.
                _tell_the_chat(view, plan)
                return outcome.cancelled(plan, edits)
            if answer.action in ENDINGS:
                approves_nothing = answer.action == AnswerKind.FINISH
                return Acceptance(plan.digest, answer.numbers, answer.note, revisions, approves_nothing, edits)
            revised = revise(plan, revisions, answer)
            idle = idle + 1 if revised == revisions else 0
            revisions, view = revised, self._view()
            try:
                plan = self._plan(view, revisions, to_show=True)
            except PlanChanged as error:
                if answer.action == AnswerKind.EDIT:
                    edits += f"\nYour last edit: {answer.text}"
                raise PlanChanged(f"{error}\n{edits.strip()}".rstrip()) from None
        raise Refused("The answers change nothing, and never accept or cancel. Nothing was written.")

    def carry_out(self, accepted: Acceptance) -> Plan:
        """Steps 2 to 5, under the lock."""
        via, revisions = self.consent.via, accepted.revisions
        with ExitStack() as locks:
            # Step 2. With no digest, the preview comes only afterwards.
            locks.enter_context(locked(existing_stores(self.stores.workspace)))
            view = self._view()
            unseen = not accepted.digest
            plan = self._plan(view, revisions._replace(unseen=unseen), to_show=unseen, replays=False)
            _check_digest(plan, accepted.digest)
            if accepted.digest:
                plan = replace(plan, accepted_digest=plan.digest)
            if accepted.numbers and any(item.proposal and item.proposal.batch_trace for item in plan.candidates):
                plan = self._plan(view, revisions._replace(partial=True))
            if self.unsigned:
                if revisions.rejected:
                    require_person("reject a candidate")
                outcome.record_rejections(view, plan, revisions)
                return self.unsigned(replace(plan, candidates=list(filter(accepted.takes, plan.candidates))))
            items = _accepted_items(plan, accepted)
            has_conflict = any(item.conflict for item in plan.candidates)
            if not (plan.writes or has_conflict or _may_change_the_inbox(plan) or revisions != UNREVISED):
                return outcome.without_writes(plan)

            # Step 3.
            warrant = who_signs(view, plan, self.consent)
            if not warrant:
                if items and not view.open_stores:
                    view = self._with_personal_store(locks)
                return _leave_to_a_person(view, plan, items)

            # Step 4.
            _check_force(view, plan, via, accepted.digest)
            question = _open_hints(items) if via in _FORCED and not self.consent.saw_hints else ""
            if question:
                return plan.ended(Outcome.PAUSED, question)
            items, deferred = _hold_back(items, via, seen=bool(accepted.digest))

            # Step 5.
            try:
                is_personal = any(store.personal for store in stores_written(plan, items))
                if not view.open_stores or (is_personal and not exists(personal_store())):
                    view = self._with_personal_store(locks)
                if items or (plan.policy and not accepted.approves_nothing):
                    if self.prepare:
                        self.prepare()
                        plan = self._plan(view, revisions)
                    plan = approve(view, plan, outcome.with_inbox_deletions(items), warrant, via, self.consent.key)
                    self._record_who_signed(view, plan, items, warrant)
            except (CannotSign, KeyLocked, NoRight, GitLocked) as error:
                if not view.open_stores:
                    raise
                done = outcome.carry_out_unsigned_part(view, plan, revisions)
                return outcome.keep_for_later(view, plan, [*items, *deferred], error, done)
            left_out = [item for item in plan.candidates if (item.writes or item.rejected) and not accepted.takes(item)]
            plan = replace(plan, left_out=left_out)
            try:
                return _conclude(view, plan, accepted, items, deferred)
            except (EngramError, OSError) as error:
                if not plan.commit:
                    raise
                return outcome.signed_despite(plan, items, error)

    def _record_who_signed(self, view: View, plan: Plan, items: list[Item], warrant: Warrant) -> None:
        """Uses up a consent given in the chat, and updates a scratch store's record. A person's approval ends that."""
        if warrant == Warrant.CHAT_YES:
            chat_consent.spend(view, plan, self.consent.forces_session)
        workspace = self.stores.workspace
        if not workspace or workspace not in stores_written(plan, items):
            return
        if warrant == Warrant.SCRATCH:
            scratch.note_signed(workspace, [*plan.written, *([plan.policy.subject] if plan.policy else [])])
        elif warrant != Warrant.SET_UP:
            scratch.end(workspace, "a person approved a change")

    def _view(self) -> View:
        return self.stores.view(self.actor)

    def _plan(self, view: View, revisions: Revisions, to_show: bool = False, replays: bool = True) -> Plan:
        plan = build_to_show(view, self.build, revisions, replays) if to_show else self.build(view, revisions)
        return replace(plan, signs=False) if self.unsigned else plan

    def _with_personal_store(self, locks: ExitStack) -> View:
        """Makes and locks the personal store, and returns a view that has it."""
        create_personal_store(self.stores.workspace)
        locks.enter_context(locked([personal_store()]))
        return self._view()


# Steps 1 and 2: asking, and rebuilding.


def build_to_show(view: View, build: Build, revisions: Revisions, replays: bool = True) -> Plan:
    """Builds a plan with the remarks that a reader needs. They are no part of what is signed."""
    plan = build(view, revisions)
    files = TrackedFiles(view.workspace.store if view.workspace else None)
    plan = replace(plan, candidates=[with_guard_described(item, files) for item in plan.candidates])
    warn_if_over_budget(view, plan)
    return with_replays(view, plan) if replays else plan


def with_replays(view: View, plan: Plan) -> Plan:
    """Returns the plan with what each item's guard would have stopped. It may take seconds, so no hook calls it."""
    guarded = [item for item in plan.candidates if brings_a_guard(item)]
    if not guarded:
        return plan
    from engram.approval.replay import replay_for

    replays = replay_for(view, [item.details for item in guarded])
    replayed = {item.n: replace(item, replay=replay) for item, replay in zip(guarded, replays, strict=True)}
    return replace(plan, candidates=[replayed.get(item.n, item) for item in plan.candidates])


def brings_a_guard(item: Item) -> bool:
    """Says whether an item would leave an active rule that has a guard."""
    retires = item.action in (Action.ARCHIVE, Action.REMOVE, Action.FORGET, Action.WITHDRAW)
    return item.writes and item.type == MemoryType.RULE and not retires and bool(Guard(item.details))


def _tell_the_chat(view: View, plan: Plan) -> None:
    """Notes what an agent previewed or proposed, so that Engram can show it to the person when the turn ends."""
    if plan.writes and plan.signs and in_agent_shell():
        chat_consent.note_shown(view, plan)


def _check_can_sign(view: View, plan: Plan, key: str | None) -> None:
    """Finds out early if a yes could not be signed, so that nobody reads a long preview in vain."""
    if not plan.signs or not view.open_stores:
        return
    written = stores_written(plan, [item for item in plan.candidates if item.writes])
    # A personal store that is yet to be made takes the workspace's key.
    for store in {store if view.opened(store) else view.open_stores[0].store for store in written}:
        check_key_is_there(store, key)
        operation = unfinished_operation(store)
        if operation:
            plan.notices.append(f"Nothing can be signed until you complete or abort the {operation}.")


def _may_change_the_inbox(plan: Plan) -> bool:
    """Says whether a plan that writes no memory still records a conflict, or drops or overrules a candidate."""
    for item in plan.candidates:
        if item.proposal and (item.conflict or item.can_be_added or item.proposal.waiting_at):
            return True
    return False


@contextmanager
def locked(stores: Sequence[Store]) -> Iterator[None]:
    """Holds each store's writer lock, having finished any approval that was interrupted."""
    with ExitStack() as locks:
        for store in stores:
            locks.enter_context(writer_lock(store))
            roll_forward(store)
        yield


def _check_digest(plan: Plan, digest: str | None) -> None:
    if digest is not None and digest.strip().lower() != plan.digest:
        raise PlanChanged(
            "This is no longer the plan that was previewed: the candidates or the store have changed. "
            "Nothing was written. Preview it again."
        )


def _accepted_items(plan: Plan, accepted: Acceptance) -> list[Item]:
    """Returns the items to write, with the person's note added to each memory."""
    check_answer(plan, Answer(AnswerKind.ACCEPT, accepted.numbers, accepted.note))
    items = [item for item in plan.candidates if item.writes and accepted.takes(item)]
    for item in items:
        # A repair that the queue offers is not what the note is about.
        if accepted.note and not item.choices and item.changes and item.changes[0].content:
            content = f"{item.changes[0].content.rstrip()}\n\nNote: {accepted.note.strip()}\n"
            check_text(content)
            item.changes[0] = replace(item.changes[0], content=content)
    return items


# Step 3: who signs.


def who_signs(view: View, plan: Plan, consent: Consent) -> Warrant | None:
    """Decides whether a plan may be signed, and on what ground. `approve` signs nothing without one.

    Args:
        view: The stores, as they are under the lock.
        plan: The plan that was built from them.
        consent: What the caller asks for. Its `via` is the caller's own claim, and never a ground by itself.

    Returns:
        The ground, or None if the plan must be left to a person.
    """
    if consent.set_up_by_person and _runs_as_set_up(consent.via):
        return Warrant.SET_UP
    if not in_agent_shell():
        return Warrant.PERSON
    # An answer at a prompt can revise a plan or reject part of it, which a yes in the chat does not cover.
    passes_on_a_yes = consent.intent == Intent.APPROVE and consent.via in _FORCED
    if passes_on_a_yes and chat_consent.allows(view, plan, consent.forces_session):
        return Warrant.CHAT_YES
    touched = stores_written(plan, plan.candidates) | {item.store for item in plan.candidates if item.store}
    touched |= {item.proposal.waiting_at[0] for item in plan.candidates if item.proposal and item.proposal.waiting_at}
    if view.workspace and scratch.is_scratch(view.workspace.store) and not any(store.personal for store in touched):
        return Warrant.SCRATCH
    return None


def _runs_as_set_up(via: Via) -> bool:
    """Says whether autosave or the MCP server runs as the person set it up, and not as an agent's own command."""
    if not in_agent_shell():
        return True
    if via == Via.AUTOSAVE:
        return _IN_HOOK.get()
    return via == Via.MCP and is_hosts_server()


@contextmanager
def answering_hook() -> Iterator[None]:
    """Lets autosave sign although a host's variables are set, since the words came in the host's own event."""
    token = _IN_HOOK.set(True)
    try:
        yield
    finally:
        _IN_HOOK.reset(token)


def _leave_to_a_person(view: View, plan: Plan, items: list[Item]) -> Plan:
    """Ends a plan that an agent may not sign. New candidates are queued; its rejections and edits are not recorded."""
    queued = {}
    for item in items:
        # An import or a guidance file is its own record, and can simply be read again.
        if item.proposal and item.proposal.trust not in (Basis.IMPORT, Basis.GUIDANCE):
            queued[item.n] = replace(item, proposal=replace(item.proposal, credit=item.proposal.credited or "agent"))
    plan = replace(
        plan,
        candidates=[replace(queued.get(item.n, item), rejected=False) for item in plan.candidates],
        deferred=[inbox.enqueue(view, item, "it came from an agent's shell") for item in queued.values()],
    )
    _tell_the_chat(view, plan)
    remedy = "Ask them to run this command in another terminal."
    if plan.deferred:
        remedy = (
            f"The inbox keeps {count(len(plan.deferred), 'candidate')}. Ask them to run `engram review` in another "
            "terminal, or to type `engram yes` once Engram has shown it in the chat. If it never does, run "
            "`engram link` again."
        )
    return plan.ended(Outcome.PAUSED, f"Nothing was signed: only a person can, and {describe_agent_shell()}. {remedy}")


# Step 4: what may be signed with no prompt.


def _check_force(view: View, plan: Plan, via: Via, digest: str | None) -> None:
    """Refuses an approval with no prompt, unless the `force` of this policy and of each store written allows it."""
    # Autosave has its own settings in the signed policy, and a key that can only add.
    if via in (Via.PROMPT, Via.PIPED, Via.AUTOSAVE) or (via == Via.WEB and has_terminal()):
        return
    written = stores_written(plan, plan.candidates)
    settings = {view.policy.force}
    for opened in view.open_stores:
        if opened.store in written:
            settings.add(opened.index.authority.policy.force)
    if "forbid" in settings:
        remedy = "Run this in a terminal, without --force or --reply."
        if via not in _FORCED:
            remedy = "A person can approve it with `engram review`, in a terminal."
        raise Refused(f"The policy forbids approval with no prompt. {remedy}")
    if "digest" in settings and not digest:
        raise Refused("The policy demands a digest. Preview with --dry-run, then add --expect DIGEST.")


def _open_hints(items: Sequence[Item]) -> str:
    """Explains how to answer the hints that are still open. Returns an empty string if there are none."""
    lines = []
    planned = {item.id for item in items if item.verdict == Verdict.ADD}
    for item in filter(_has_open_hints, items):
        # The sentences of one note are bound to be alike. Their hints are shown, and hold nothing back.
        from_a_note = item.proposal and item.proposal.trust in (Basis.NOTE, Basis.CHAT)
        hint = next((hint.id for hint in item.hints if not (from_a_note and hint.id in planned)), None)
        if not hint:
            continue
        lines += [
            f"Candidate {item.n}:",
            f"  | DEPENDS_ON: {hint}   it builds on that memory",
            f"  | UPDATE: {hint}       it adds to that memory",
            f"  | SUPERSEDES: {hint}   it replaces that memory",
            "  | LEVEL: advanced   it is a deeper treatment of the subject",
            "  | UNRELATED: all    it has nothing to do with the hints",
        ]
    opening = "Nothing was written: related memory exists. Add one of these to the candidate, then run it again."
    return "\n".join([opening, *lines]) if lines else ""


def _has_open_hints(item: Item) -> bool:
    if not item.hints or not item.proposal or item.proposal.trust == Basis.GUIDANCE:
        return False
    candidate = item.proposal.candidate
    return not (candidate.depends_on or candidate.unrelated or candidate.level.lower() == "advanced")


def _hold_back(items: Sequence[Item], via: Via, seen: bool) -> tuple[list[Item], list[Item]]:
    """Returns the items to write now, and those that wait for a person. With `seen`, a digest vouches for the plan."""
    risky = {item.n for item in items if _needs_a_person(item, via, seen)}
    risky |= {item.n for item in building_on(items, risky)}
    return [item for item in items if item.n not in risky], [item for item in items if item.n in risky]


def _needs_a_person(item: Item, via: Via, seen: bool) -> bool:
    if via == Via.AUTOSAVE:
        acts = bool(Guard(item.details)) or read_load(item.details) == Load.ALWAYS
        return bool(item.verdict != Verdict.ADD or item.hints or item.warnings or acts)
    if via not in _FORCED:
        return False
    # Nobody asked for the repair of a stale memory, so a blind yes does not cover it.
    return item.verdict == Verdict.SUPERSEDE or (bool(item.choices) and not seen)


# Step 5: after the signature.


def _conclude(view: View, plan: Plan, accepted: Acceptance, written: list[Item], deferred: list[Item]) -> Plan:
    """Updates the inbox, and returns the plan with what was done and what still waits."""
    taken = [item for item in plan.candidates if accepted.takes(item)]
    to_commit = outcome.update_inbox(view, plan, taken, written, deferred)
    to_commit += outcome.record_rejections(view, plan, accepted.revisions)
    edits = keep_edits(view, unsigned_edits(plan, accepted.revisions, written))
    plan = outcome.concluded(view, plan, written, deferred, to_commit, edits)
    if view.workspace and not in_agent_shell():
        return replace(plan, message=f"{plan.message}\n{scratch.take_scratch_notice(view.workspace.store)}".rstrip())
    return plan
