"""What follows an answer: the inbox is brought up to date, and the plan says what happened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from engram.agent_shell import in_agent_shell
from engram.approval import inbox
from engram.approval.plan import Revisions, Verdict
from engram.approval.preview import number_ranges
from engram.approval.results import Action, Item, Outcome, Plan
from engram.errors import EngramError
from engram.formats.candidate import format_candidate
from engram.formats.trace import Basis
from engram.git import journal
from engram.git.events import EventKind
from engram.git.keys import KeyLocked
from engram.git.location import Store
from engram.git.repository import Git
from engram.git.tree import DiskTree
from engram.recall.view import View
from engram.text import count

_DONE: dict[str, str] = {
    Action.ARCHIVE: "Archived",
    Action.CONFIRM: "Confirmed",
    Action.FORGET: "Forgot",
    Action.REVERT: "Reverted",
    Action.MEND: "Fixed",
    Action.ENDORSE: "Endorsed",
    Action.WITHDRAW: "Withdrew",
}


def with_inbox_deletions(items: list[Item]) -> list[Item]:
    """Has each waiting candidate's file deleted by the approval that writes its memory."""
    for item in items:
        if item.proposal and item.proposal.waiting_at:
            store, path = item.proposal.waiting_at
            if path.startswith(inbox.SHARED) and store == item.store:
                item.files[store, path] = None
            else:
                item.inbox_files[store, path] = None
    return items


def update_inbox(view: View, plan: Plan, taken: list[Item], written: list[Item], deferred: list[Item]) -> list[str]:
    """Records conflicts, clears duplicates and queues what was deferred. Returns the shared files that it deleted."""
    for item in plan.candidates:
        if item.conflict:
            inbox.record_conflict(view, item)
    deleted = []
    for item in taken:
        waiting_at = item.proposal.waiting_at if item.proposal else None
        # A duplicate of another candidate stays until that one is written.
        is_known = item.needs <= {other.n for other in written}
        if waiting_at and item.verdict == Verdict.NOOP and not item.blocked and is_known:
            deleted.append(inbox.remove(waiting_at))
            _log_acceptance(view, item)
    for item in written:
        _log_acceptance(view, item)
    reason = "it needs a person's review"
    plan.deferred.extend([inbox.enqueue(view, item, reason) if item.proposal else str(item.id) for item in deferred])
    return [path for path in deleted if path]


def record_rejections(view: View, plan: Plan, revisions: Revisions) -> list[str]:
    """Drops the candidates that the person rejected, and notes those reworded. Returns the shared files deleted."""
    deleted = []
    for item in plan.candidates:
        if item.proposal and item.n in revisions.edits and not item.blocked and not in_agent_shell():
            inbox.record_rewording(view, item.proposal.first_wording, kept=[item.proposal.candidate.text])
        if item.rejected and item.proposal:
            deleted.append(inbox.drop(view, item.proposal, EventKind.REJECTED, revisions.reasons.get(item.n, "")))
    return [path for path in deleted if path]


def carry_out_unsigned_part(view: View, plan: Plan, revisions: Revisions) -> str:
    """Records the rejections and keeps the edits of an answer that could not be signed. Returns what it did."""
    to_commit = record_rejections(view, plan, revisions)
    rejected = sum(item.rejected for item in plan.candidates)
    sentences = [
        f"Rejected {count(rejected, 'candidate')}, which needs no signature." if rejected else "",
        keep_edits(view, unsigned_edits(plan, revisions)),
        inbox.how_to_commit(view, to_commit),
    ]
    return "\n".join(filter(None, sentences))


def keep_for_later(view: View, plan: Plan, items: list[Item], error: EngramError, done: str = "") -> Plan:
    """Queues the candidates of an approval that could not be signed, and says so. `done` is what happened anyway."""
    # An import or a guidance file is its own record, and can simply be read again.
    proposed = [item for item in items if item.proposal and item.proposal.trust not in (Basis.IMPORT, Basis.GUIDANCE)]
    if not proposed or plan.commit:
        raise type(error)(f"{str(error).rstrip()}\n{done}") if done else error
    plan = replace(plan, deferred=[inbox.enqueue(view, item, "it could not be signed") for item in proposed])
    opening = "Nothing was signed" if done else "Nothing was written"
    kept = f"{opening}; the inbox keeps {count(len(proposed), 'candidate')}. Finish with `engram review`."
    message = f"{str(error).rstrip()}\n{kept}\n{done}".rstrip()
    if isinstance(error, KeyLocked):
        return plan.ended(Outcome.PAUSED, message)
    raise type(error)(message) from None


def cancelled(plan: Plan, of_edits: str = "") -> Plan:
    """Ends a plan to which the answer was no. `of_edits` tells the person about their edits."""
    message = "Cancelled. Nothing was written."
    if any(item.rejected for item in plan.candidates):
        message = "Cancelled. Nothing was written, and nothing was rejected."
    return plan.ended(Outcome.CANCELLED, f"{message}\n{of_edits}".rstrip())


def previewed(plan: Plan) -> Plan:
    """Ends a plan that was only to be shown."""
    if plan.writes:
        return plan.ended(Outcome.PREVIEW, f"Nothing was written. {how_to_approve(plan)}")
    return without_writes(plan)


def how_to_approve(plan: Plan) -> str:
    """Tells a caller with no terminal how to pass on a person's yes."""
    advice = f"After a person's yes, run it again with --force --expect {plan.digest}"
    if plan.signs and any(item.writes and item.verdict == Verdict.SUPERSEDE for item in plan.candidates):
        return f"{advice} (a SUPERSEDE then waits for `engram review`)"
    return advice


def concluded(
    view: View, plan: Plan, written: list[Item], deferred: list[Item], to_commit: list[str], of_edits: str
) -> Plan:
    """Ends a plan that was carried out, with what was done and what is left."""
    rejected = sum(item.rejected for item in plan.candidates)
    nothing = "signed" if rejected else "written"
    if plan.commit or deferred or rejected or plan.left_out:
        sentences = [_what_was_signed(plan, written) if plan.commit else f"Nothing was {nothing}."]
        if rejected:
            sentences.append(f"Rejected {count(rejected, 'candidate')}.")
        sentences += _what_is_left(plan)
        if deferred:
            in_queue = all(item.proposal or item.choices for item in deferred)
            then = "run `engram review`" if in_queue else "run this without --force"
            sentences.append(f"{len(deferred)} deferred for a person: {then}.")
        elif plan.unendorsed:
            sentences.append("It does not count yet. Push this branch, and have another approver run `engram endorse`.")
        elif plan.commit and written and written[0].action in (Action.ENDORSE, Action.WITHDRAW):
            sentences.append("Push it.")
        elif plan.commit:
            sentences.append("See `engram log`, or `engram undo`." if plan.written else "See `engram log`.")
        plan = plan.ended(Outcome.WRITTEN if plan.commit else Outcome.NOTHING, " ".join(sentences))
    else:
        plan = without_writes(plan)
    advice = [of_edits, inbox.how_to_commit(view, to_commit), _warning_of_no_branch(view, plan, written)]
    return replace(plan, message="\n".join(filter(None, [plan.message, *advice])))


def signed_despite(plan: Plan, written: list[Item], error: Exception) -> Plan:
    """Ends a plan whose commit was made, though the inbox could not be brought up to date afterwards."""
    failure = f"But the inbox could not be brought up to date: {error}\nSee what still waits with `engram review`."
    return plan.ended(Outcome.WRITTEN, f"{_what_was_signed(plan, written)} {failure}")


def without_writes(plan: Plan) -> Plan:
    """Ends a plan that has nothing to write, and says why."""
    if plan.outcome == Outcome.REFUSED:
        return plan
    blocked = [item for item in plan.candidates if item.blocked]
    if blocked and len(blocked) == len(plan.candidates):
        return plan.ended(Outcome.REFUSED, "Every candidate is blocked. Nothing was written.")
    left = _what_is_left(plan)
    if left:
        return plan.ended(Outcome.REFUSED if blocked else Outcome.NOTHING, " ".join(["Nothing was written.", *left]))
    held = [item.n for item in plan.candidates if item.rejected_before]
    if held and not plan.message:
        message = f"Nothing to write. To take what you declined before, answer N {held[0]} at the prompt, then A."
        return plan.ended(Outcome.NOTHING, message)
    known = "Memory already says this. " if plan.candidates else ""
    return plan.ended(Outcome.NOTHING, plan.message or f"{known}Nothing to write.")


def _what_was_signed(plan: Plan, written: list[Item]) -> str:
    what = count(len(plan.written), "memory", "memories") if plan.written else "the policy"
    actions = {item.action for item in written}
    verb = _DONE.get(actions.pop(), "Approved") if len(actions) == 1 else "Approved"
    return f"{verb} {what} in the signed commit {str(plan.commit)[:10]}."


def _what_is_left(plan: Plan) -> list[str]:
    sentences = []
    blocked = sum(bool(item.blocked) and not item.rejected for item in plan.candidates)
    if blocked:
        sentences.append(f"{count(blocked, 'candidate is', 'candidates are')} blocked, and not saved.")
    undecided = sum(bool(item.choices) and not item.writes for item in plan.candidates)
    if undecided:
        sentences.append(f"{count(undecided, 'memory needs', 'memories need')} a person's choice in `engram review`.")
    return sentences


def _warning_of_no_branch(view: View, plan: Plan, written: list[Item]) -> str:
    if not plan.commit or not view.workspace:
        return ""
    stores = {change.store for item in written for change in item.changes}
    if plan.policy:
        stores.add(plan.policy.store)
    if view.workspace.store not in stores or not _is_detached(view.workspace.store):
        return ""
    return (
        "Warning: HEAD is detached, so this commit is on no branch, and is left behind when you switch. "
        f"To keep it: git switch -c keep-{plan.commit[:10]}"
    )


def _is_detached(store: Store) -> bool:
    head = DiskTree(store.git_dir or store.path).read("HEAD") or b""
    # With reftable the file is only a placeholder, and git has to be asked.
    if head.startswith(b"ref:") and b"/.invalid" not in head:
        return False
    return journal.read_head(Git.of(store)).branch == "HEAD"


def _log_acceptance(view: View, item: Item) -> None:
    proposal = item.proposal
    if proposal and proposal.waiting_at:
        inbox.log(view, EventKind.ACCEPTED, proposal.waiting_id, item, memory=item.id, proposer=proposal.proposer)


# What becomes of a person's edit of a candidate that they did not go on to approve.


def unsigned_edits(plan: Plan, revisions: Revisions, settled: Sequence[Item] = ()) -> list[Item]:
    """Lists the edited items that are not among the `settled`. A blocked one may hold a secret, and is left out."""
    numbers = revisions.edits.keys() - {item.n for item in settled}
    return [item for item in plan.candidates if item.n in numbers and item.writes]


def keep_edits(view: View, items: Sequence[Item]) -> str:
    """Leaves each edit waiting in the inbox, and says so. One that cannot wait there is handed back as text."""
    kept, others = [], []
    for item in items:
        proposal = item.proposal
        assert proposal
        is_shared = proposal.waiting_at and proposal.waiting_at[1].startswith(inbox.SHARED)
        if is_shared or proposal.trust in (Basis.IMPORT, Basis.GUIDANCE):
            others.append(item)
            continue
        if proposal.waiting_at:
            inbox.rewrite(proposal.waiting_at, proposal.candidate)
        else:
            inbox.enqueue(view, item, "it was edited, and not yet approved")
        kept.append(item.n)
    waiting = f"Your edit of {number_ranges(kept)} waits for `engram review`." if kept else ""
    return "\n".join(filter(None, [waiting, format_unsaved_edits(others)]))


def format_unsaved_edits(items: Sequence[Item]) -> str:
    """Spells out edits that are written nowhere, as the answers that would make them again."""
    lines = [f"  E {item.n} {format_candidate(item.proposal.candidate)}" for item in items if item.proposal]
    return "\n".join(["To make your edit again:", *lines]) if lines else ""
