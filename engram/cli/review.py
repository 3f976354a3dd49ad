"""The commands that review what waits, and that correct or retire memory."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import click

from engram.cli.output import bold, command, connect, finish, id_argument, say
from engram.cli.prompting import consent_options, evidence_option, run_plan, with_consent
from engram.cli.question import edit_text
from engram.text import one_line, printable

if TYPE_CHECKING:
    from engram.approval.consent import ConsentOptions
    from engram.approval.results import Plan


@command("engram review")
@click.option("--web", is_flag=True, help="Review in your browser, where you can also look through memory.")
@click.option("--no-open", is_flag=True, help="With --web, only print the link.")
@click.option("--port", type=click.IntRange(1, 65535), help="With --web, the port to listen on.  [default: a free one]")
@evidence_option
@consent_options
def review(web: bool, no_open: bool, port: int | None, evidence: str, **given: Any) -> int:
    """Review waiting candidates, hand edits and stale memory."""
    if (no_open or port) and not web:
        raise click.UsageError("--no-open and --port go with --web.")
    if not web:
        return run_plan(lambda consent: connect().review(evidence=evidence, **consent), **given)
    if any(value not in (None, False) for value in given.values()):
        raise click.UsageError("With --web the page asks, so leave out --force, --dry-run, --expect and --reply.")
    return review_in_browser(evidence, port or 0, opens=not no_open)


# `engram review --web`, on the terminal's side.


def review_in_browser(evidence: str, port: int, opens: bool) -> int:
    """Prints the link, serves the review until it ends, and says what was signed."""

    def show_link(link: str) -> None:
        say(f"Review at {bold(link)}\nThe link works once. Finish or Ctrl-C ends it, and keeps what is unsigned.")
        if opens:
            # A browser in the terminal would not return until it is closed, and the server has yet to start.
            threading.Thread(target=click.launch, args=[link], daemon=True).start()

    plans = connect().review_web(show_link, evidence=evidence, port=port)
    messages = [printable(plan.message) for plan in plans]
    return finish({"plans": plans}, *(messages or ["The review has ended. Nothing was written."]))


@command('engram reject cand-3fa9c1 --reason "Only true last week"')
@click.argument("candidate_id")
@click.argument("words", nargs=-1, metavar="[REASON]")
@click.option("--reason", default="", help="Why. It is shown if the same text is proposed again.")
def reject(candidate_id: str, words: tuple[str, ...], reason: str) -> int:
    """Drop a waiting candidate, with a reason."""
    reason = reason or " ".join(words)
    dropped = connect().reject(candidate_id, reason)
    identifier, to_commit = dropped.id, dropped.next_step
    result = {"rejected": identifier, "reason": reason, "next_step": to_commit or None}
    next_step = printable(to_commit) or "For the rest: engram review"
    return finish(result, f"Rejected {one_line(identifier)}. {next_step}")


@command("engram edit use-pnpm")
@id_argument()
@with_consent
def edit(id: str, consent: ConsentOptions) -> Plan:
    """Edit a copy of a memory in $EDITOR, then preview the change."""
    store = connect()
    return store.edit(id, edit_text(store.content(id), ".md"), **consent)


@command('engram archive use-pnpm --reason "We moved to bun"')
@id_argument()
@click.option("--reason", default="", help="Recorded in the archived file.")
@with_consent
def archive(id: str, reason: str, consent: ConsentOptions) -> Plan:
    """Retire a memory that is no longer true."""
    return connect().archive(id, reason, **consent)


@command("engram confirm use-pnpm")
@id_argument()
@click.option("--review-after", metavar="DATE", help="The next review. A date that has passed moves on 180 days.")
@click.option("--valid-until", metavar="DATE", help="The last day to serve it.")
@with_consent
def confirm(id: str, review_after: str | None, valid_until: str | None, consent: ConsentOptions) -> Plan:
    """Confirm that a stale memory is still true."""
    return connect().confirm(id, review_after=review_after, valid_until=valid_until, **consent)


@command("engram undo")
@with_consent
def undo(consent: ConsentOptions) -> Plan:
    """Take back your last approval."""
    return connect().undo(**consent)


@command("engram revert 5d41402abc4b")
@click.argument("receipt")
@with_consent
def revert(receipt: str, consent: ConsentOptions) -> Plan:
    """Take back one approval, named by its receipt in `engram log`."""
    return connect().revert(receipt, **consent)


@command("engram forget use-pnpm")
@id_argument()
@with_consent
def forget(id: str, consent: ConsentOptions) -> Plan:
    """Remove a memory, and the evidence that nothing else cites."""
    return connect().forget(id, **consent)


_NEXT_STEP = (
    "Commit any change that `git status` shows or, if memory is on its own branch, run `engram sync`. "
    "Then: engram verify"
)


@command("engram restore --all")
@id_argument(required=False)
@click.option("--all", "everything", is_flag=True, help="Every file that fails `verify`.")
def restore(id: str | None, everything: bool) -> int:
    """Restore the approved file, and keep the edit in the inbox."""
    if bool(id) == everything:
        raise click.UsageError("Give one id, or --all.")
    result = connect().restore(id)
    lines = [
        *(f"Restored {path}" for path in result.restored),
        *(f"Kept what was there as {path}" for path in result.kept),
        *(f"Left {message}" for message in result.left),
    ]
    ending = _NEXT_STEP if lines else "Nothing needed restoring."
    return finish(result, *map(one_line, lines), ending, status=int(bool(result.left)))


@command("engram deduplicate")
@with_consent
def deduplicate(consent: ConsentOptions) -> Plan:
    """Merge memories that repeat each other."""
    return connect().deduplicate(**consent)


@command('engram resolve conflict-3fa9c1 --reason "Governance is right"')
@click.argument("conflict_id")
@click.option("--reason", required=True, help="Why. It goes into the audit log.")
@click.option("--keep", metavar="ID", help="The memory to keep, if both sides are memories.")
@with_consent
def resolve(conflict_id: str, reason: str, keep: str | None, consent: ConsentOptions) -> Plan:
    """Close a conflict, with a reason."""
    return connect().resolve(conflict_id, reason, keep=keep, **consent)


@command("engram endorse")
@click.argument("id", required=False)
@click.option("--withdraw", is_flag=True, help="Withdraw your own change, if nobody has endorsed it.")
@with_consent
def endorse(id: str | None, withdraw: bool, consent: ConsentOptions) -> Plan:
    """Add your signature to changes that need several people. ID is a memory or a receipt."""
    return connect().endorse(id, withdraw=withdraw, **consent)


@command("engram withdraw cand-3fa9c1")
@click.argument("candidate_id")
@click.option("--actor", metavar="NAME", help="Only if this actor proposed it.")
def withdraw(candidate_id: str, actor: str | None) -> int:
    """Withdraw a waiting candidate."""
    dropped = connect().withdraw(candidate_id, actor=actor)
    identifier, to_commit = dropped.id, dropped.next_step
    result = {"withdrawn": identifier, "next_step": to_commit or None}
    next_step = printable(to_commit) or "For the rest: engram review"
    return finish(result, f"Withdrew {one_line(identifier)}. {next_step}")
