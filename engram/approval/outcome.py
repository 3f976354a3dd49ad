"""What follows an answer: the inbox is brought up to date, and the plan says what happened."""

from __future__ import annotations

from engram.errors import EngramError
from engram.plans import inbox
from engram.plans.plan import Item, Plan
from engram.recall.view import View
from engram.ssh.signer import KeyLocked
from engram.store.files import write_files
from engram.text import count

_DONE = {"archive": "Archived", "confirm": "Confirmed", "forget": "Forgot", "revert": "Reverted"}


def leaving_inbox(items: list[Item]) -> list[Item]:
    """A waiting candidate's file goes in the same transaction that writes its memory."""
    for item in items:
        if item.proposal and (place := item.proposal.waiting_at):
            shared = place[1].startswith(inbox.SHARED) and place[0] == item.store
            (item.files if shared else item.inbox_files)[place] = None
    return items


def update_inbox(view: View, plan: Plan, written: list[Item], deferred: list[Item], whole_plan: bool) -> None:
    for item in plan.candidates:
        waiting_at = item.proposal.waiting_at if item.proposal else None
        if item.conflict:
            inbox.record_conflict(view, item)
        if waiting_at and whole_plan and item.verdict == "NOOP" and not item.blocked and not item.needs:
            write_files(waiting_at[0], {waiting_at[1]: None})
            _log_acceptance(view, item)
    for item in written:
        _log_acceptance(view, item)
    reason = "it needs a person's review"
    plan.deferred = [inbox.enqueue(view, item, reason) if item.proposal else str(item.id) for item in deferred]


def keep_for_later(view: View, plan: Plan, items: list[Item], error: EngramError) -> Plan:
    """For consent that could not be signed."""
    # An import or a guidance file is its own record, and can simply be read again.
    proposed = [item for item in items if item.proposal and item.proposal.trust not in ("import", "guidance")]
    if not proposed or plan.commit:
        raise error
    plan.deferred = [inbox.enqueue(view, item, "it could not be signed") for item in proposed]
    kept = f"Nothing was written; the inbox keeps {count(len(proposed), 'candidate')}. Finish with `engram review`."
    message = f"{str(error).rstrip()}\n{kept}"
    if isinstance(error, KeyLocked):
        return plan.ended("paused", message)
    raise type(error)(message) from None


def previewed(plan: Plan) -> Plan:
    if not plan.writes:
        return _without_writes(plan)
    return plan.ended("preview", f"Nothing was written. {how_to_approve(plan)}")


def how_to_approve(plan: Plan) -> str:
    advice = f"After a person's yes, run it again with --force --expect {plan.digest}"
    if any(item.writes and item.verdict == "SUPERSEDE" for item in plan.candidates):
        return f"{advice} (a SUPERSEDE then waits for `engram review`)"
    return advice


def concluded(plan: Plan, deferred: list[Item]) -> Plan:
    if not plan.commit and not deferred:
        return _without_writes(plan)
    what = count(len(plan.written), "memory", "memories") if plan.written else "the policy"
    actions = {item.action for item in plan.candidates}
    verb = _DONE.get(actions.pop(), "Approved") if len(actions) == 1 else "Approved"
    done = f"{verb} {what} in the signed commit {plan.commit[:10]}." if plan.commit else "Nothing was written."
    if deferred:
        then = "run `engram review`" if all(item.proposal for item in deferred) else "run this without --force"
        advice = f"{len(deferred)} deferred for a person: {then}."
    else:
        advice = "See `engram log`, or `engram undo`." if plan.written else "See `engram log`."
    return plan.ended("written" if plan.commit else "nothing", f"{done} {advice}")


def _without_writes(plan: Plan) -> Plan:
    if plan.outcome == "refused":
        return plan
    if plan.candidates and all(item.blocked for item in plan.candidates):
        return plan.ended("refused", "Every candidate is blocked. Nothing was written.")
    known = "Memory already says this. " if plan.candidates else ""
    return plan.ended("nothing", plan.message or f"{known}Nothing to write.")


def _log_acceptance(view: View, item: Item) -> None:
    if (proposal := item.proposal) and proposal.waiting_at:
        inbox.log(view, "accepted", proposal.waiting_id, item, memory=item.id, proposer=proposal.proposer)
