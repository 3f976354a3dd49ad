"""The review queue, and the commands that correct memory."""

from __future__ import annotations

import click

from engram.api.curating import Curating
from engram.approval.consent import Consent
from engram.cli.output import command, connect, finish, id_argument
from engram.cli.prompting import with_consent
from engram.cli.saving import evidence_option
from engram.plans.plan import Plan
from engram.text import one_line


@command("engram review")
@evidence_option
@with_consent
def review(evidence: str, consent: Consent) -> Plan:
    """Go through waiting candidates and files edited by hand."""
    return connect(Curating).review(evidence=evidence, **consent)


@command('engram reject cand-3fa9c1 --reason "Only true last week"')
@click.argument("candidate_id")
@click.argument("words", nargs=-1, metavar="[REASON]")
@click.option("--reason", default="", help="Why. It is shown if the same text is proposed again.")
def reject(candidate_id: str, words: tuple[str, ...], reason: str) -> int:
    """Drop a waiting candidate, with a reason."""
    reason = reason or " ".join(words)
    identifier = connect(Curating).reject(candidate_id, reason)
    result = {"rejected": identifier, "reason": reason}
    return finish(result, f"Rejected {one_line(identifier)}. For the rest: engram review")


@command("engram edit use-pnpm")
@id_argument()
@with_consent
def edit(id: str, consent: Consent) -> Plan:
    """Edit a copy of a memory in $EDITOR, then preview the change."""
    store = connect(Curating)
    content = store.content(id)
    edited = click.edit(content.encode(), extension=".md", require_save=False) or b""
    return store.edit(id, edited.decode(errors="surrogateescape"), **consent)


@command("engram restore --all")
@id_argument(required=False)
@click.option("--all", "everything", is_flag=True, help="Everything that `verify` complains of.")
def restore(id: str | None, everything: bool) -> int:
    """Bring back the approved bytes, and keep the edit in the inbox."""
    if bool(id) == everything:
        raise click.UsageError("Give one id, or --all.")
    result = connect(Curating).restore(id)
    lines = [
        *(f"Restored {path}" for path in result.restored),
        *(f"Kept what was there as {path}" for path in result.kept),
        *(f"Left {message}" for message in result.left),
    ]
    ending = "Commit any change that `git status` shows, then: engram verify" if lines else "Nothing needed restoring."
    return finish(result, *map(one_line, lines), ending, status=int(bool(result.left)))


@command('engram archive use-pnpm --reason "We moved to bun"')
@id_argument()
@click.option("--reason", default="", help="Recorded in the archived file.")
@with_consent
def archive(id: str, reason: str, consent: Consent) -> Plan:
    """Retire a memory that no longer holds."""
    return connect(Curating).archive(id, reason, **consent)


@command("engram forget use-pnpm")
@id_argument()
@with_consent
def forget(id: str, consent: Consent) -> Plan:
    """Remove a memory, and the evidence that nothing else cites."""
    return connect(Curating).forget(id, **consent)


@command("engram revert 5d41402abc4b")
@click.argument("receipt")
@with_consent
def revert(receipt: str, consent: Consent) -> Plan:
    """Take back one approval, named by its receipt in `engram log`."""
    return connect(Curating).revert(receipt, **consent)


@command("engram undo")
@with_consent
def undo(consent: Consent) -> Plan:
    """Take back the last approval."""
    return connect(Curating).undo(**consent)


@command("engram confirm use-pnpm")
@id_argument()
@click.option("--review-after", metavar="DATE", help="The next review. A date that has passed moves on 180 days.")
@click.option("--valid-until", metavar="DATE", help="The last day to serve it.")
@with_consent
def confirm(id: str, review_after: str | None, valid_until: str | None, consent: Consent) -> Plan:
    """Say that a stale memory still holds."""
    return connect(Curating).confirm(id, review_after=review_after, valid_until=valid_until, **consent)


@command("engram deduplicate")
@with_consent
def deduplicate(consent: Consent) -> Plan:
    """Merge memories that repeat each other."""
    return connect(Curating).deduplicate(**consent)
