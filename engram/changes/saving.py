"""From notes and chats to memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from engram.approval import outcome
from engram.approval.consent import Consent, Via
from engram.approval.seeking import seek_agreement, seek_approval
from engram.changes.first_store import seek_first_approval
from engram.changes.observing import NoteReader, checked_text, dropped_notices, is_transcript
from engram.changes.observing import Observed as Observed
from engram.changes.observing import PathLike as PathLike
from engram.changes.observing import observe as observe
from engram.changes.observing import store_for_notes as store_for_notes
from engram.errors import Refused
from engram.intake.sanitise import without_loaded_memory
from engram.language.classify import classify
from engram.plans import inbox, observation, passed_over
from engram.plans.asking import Asker
from engram.plans.batches import Batch
from engram.plans.from_chat import batches_of_chats
from engram.plans.from_note import from_observation
from engram.plans.observation import Observation
from engram.plans.plan import Outcome, Plan, Proposal, Revisions
from engram.plans.planner import plan_proposals
from engram.plans.routing import is_for_personal_store
from engram.recall.stores import Stores
from engram.recall.view import View, existing_stores
from engram.records.candidate import Candidate, PassedLine
from engram.records.candidate_text import is_candidate_line, memory_type, parse_candidates
from engram.store.location import shown_path
from engram.text import count

_CANNOT_SHARE = "Private and global candidates cannot be shared: the file would be committed. Drop --share."


def save_session(
    stores: Stores,
    text: str | None = None,
    *,
    file: PathLike | None = None,
    query_level: int = 0,
    scope: str = "",
    source: str = "",
    evidence: str = "note",
    actor: str | None = None,
    reader: str | None = None,
    share: bool = False,
    proposer: str | None = None,
    consent: Consent,
) -> Plan:
    """Plans the candidates of a wrapper, a note, some text or recent chats, and saves those consented to.

    `actor` proposes them. They are compared only with what `reader`, by default that actor, may read.
    """
    if not (text or file or query_level):
        raise Refused("There is nothing to save. Give candidate text, --file NOTE or --query-level N.")
    if evidence not in ("note", "excerpt"):
        raise Refused(f"`evidence` is note or excerpt, not {evidence!r}.")
    if not isinstance(query_level, int) or query_level < 0:
        raise Refused(f"`query_level` is a number of chats, not {query_level!r}.")
    notes = NoteReader(stores, store_for_notes(stores, scope), proposer, reader or actor)
    whole_note = evidence == "note" and not share
    chat = file if file is not None and is_transcript(file) else None
    note_file = None if chat else file
    typed, prose = _candidates_or_prose(text)

    if notes.asker:
        # A proposer is asked before any lock is taken, and never for a plan that has been previewed.
        notes.asker.may_ask = not consent.expect
        if note_file is not None:
            notes.file(note_file)
        if prose:
            notes.text(prose, "text")
    chats = _chats(stores, chat, query_level, notes.asker)
    if notes.asker:
        notes.asker.may_ask = False

    def gather(view: View) -> list[Batch]:
        # What is typed as a candidate has no source in which a quote could be found.
        found = [*chats, Batch([Proposal(candidate, quotes=()) for candidate in typed])]
        # Read afresh each time, so that an edit between the preview and the answer is noticed.
        if note_file is not None:
            seen = notes.file(note_file)
            if view.open_stores and not (consent.dry_run or seen.wrapper or _is_private(view, seen, scope, source)):
                observation.keep(seen)
            found.insert(len(chats), from_observation(view, seen, whole_note))
        if prose:
            found.append(from_observation(view, notes.text(prose, "text"), whole_note))
        return found

    plan = save_batches(
        stores, gather, scope=scope, source=source, actor=actor, reader=reader, share=share, consent=consent
    )
    if notes.asker and plan.commit:
        notes.asker.discard_answers()
    return plan


def save(
    stores: Stores,
    type: str,
    text: str | None = None,
    *,
    scope: str = "",
    source: str = "",
    fields: dict[str, Any] | None = None,
    actor: str | None = None,
    share: bool = False,
    consent: Consent,
) -> Plan:
    """Plans one candidate. Its text may end in `| KEY: …` and the like; `fields` gives further frontmatter.

    With no `text`, the one argument is the text, and its wording decides its type.
    """
    store_for_notes(stores, scope)
    if fields is not None and not isinstance(fields, dict):
        raise Refused("`fields` is a dict of frontmatter.")
    candidate = _untyped_candidate(type) if text is None else _one_candidate(memory_type(type), text)
    proposal = Proposal(candidate.with_frontmatter(fields or {}))
    return save_batches(
        stores, lambda _: [Batch([proposal])], scope=scope, source=source, actor=actor, share=share, consent=consent
    )


def save_batches(
    stores: Stores,
    gather: Callable[[View], list[Batch]],
    *,
    scope: str = "",
    source: str = "",
    actor: str | None = None,
    reader: str | None = None,
    share: bool = False,
    consent: Consent,
) -> Plan:
    """Plans the proposals that `gather` finds, and saves or shares those consented to."""
    scope = scope or ("global" if stores.workspace and stores.workspace.personal else "")
    # A reply in a chat is passed on by the agent that wrote the candidates.
    by_approver = not actor and consent.via != Via.CHAT

    def placed(proposal: Proposal) -> Proposal:
        credit = proposal.credit or ("" if by_approver else None)
        candidate = _placed(proposal.candidate, scope, source)
        return proposal._replace(candidate=candidate, proposer=actor or "", credit=credit)

    @cache
    def with_bearings(lines: tuple[PassedLine, ...]) -> list[PassedLine]:
        return passed_over.with_bearings(stores.view(reader or actor), lines)

    def build(view: View, revisions: Revisions) -> Plan:
        found = gather(view)
        plan = plan_proposals(view, [placed(p) for batch in found for p in batch.proposals], revisions)
        lines = tuple(line for batch in found for line in batch.passed_over_lines)
        plan.passed_over_lines = with_bearings(lines) if lines and view.open_stores else list(lines)
        _sum_up(plan, found)
        return plan

    if not existing_stores(stores.workspace):
        if share:
            raise Refused(_CANNOT_SHARE)
        return seek_first_approval(stores, build, consent, reader or actor)
    if share:
        return seek_agreement(stores, build, consent, lambda plan: _share(stores.view(), plan), reader or actor)
    return seek_approval(stores, build, consent, reader or actor)


def _sum_up(plan: Plan, found: Sequence[Batch]) -> None:
    plan.passed_over = sum(batch.passed_over for batch in found)
    plan.dropped = sum(batch.dropped for batch in found)
    plan.gates_removed_text = any(batch.gates_removed_text for batch in found)
    plan.notices += [notice for batch in found for notice in batch.notices]
    plan.notices += dropped_notices(plan.dropped) + passed_over.notices_for(plan.passed_over_lines)
    if plan.candidates:
        return
    if plan.gates_removed_text:
        plan.ended(Outcome.REFUSED, "The gates left nothing to save. Nothing was written.")
    else:
        plan.message = 'Nothing lasting was found. To save something anyway: engram save "TEXT"'


def _share(view: View, plan: Plan) -> Plan:
    items = [item for item in plan.candidates if item.writes]
    if not items:
        return outcome.without_writes(plan)
    if any(item.store and item.store.personal for item in items):
        raise Refused(_CANNOT_SHARE)
    plan.deferred = [inbox.enqueue(view, item, share=True) for item in items]
    folder = shown_path(view.open_stores[0].store.file(inbox.SHARED))
    return plan.ended(Outcome.SHARED, f"Put {count(len(items), 'candidate')} in {folder}. Commit them for review.")


def _one_candidate(type: str, text: str) -> Candidate:
    lines = checked_text(text, "the text").strip().replace("\n", "\n  ")
    candidate, *others = parse_candidates(f"TYPE: {type} | TEXT: {lines}", "the text")
    if others:
        raise Refused(f"the text, line {others[0].line}: a second candidate starts here. Use `engram save-session`.")
    return candidate


def _untyped_candidate(text: str) -> Candidate:
    if len(checked_text(text, "the text").split()) < 2 and text.isascii():
        raise Refused('Give the text to save, as in: engram save "Use pnpm, never npm, to install packages."')
    if is_candidate_line(text.strip().partition("\n")[0]):
        typed = parse_candidates(text, "the text")
        if len(typed) > 1:
            raise Refused(f"the text, line {typed[1].line}: a second candidate starts here. Use `engram save-session`.")
        return typed[0]
    candidate = _one_candidate("knowledge", text)
    return replace(
        candidate, type="rule" if candidate.has_guard else classify(candidate.text).memory_type or "knowledge"
    )


def _candidates_or_prose(text: str | None) -> tuple[list[Candidate], str]:
    """Reads text that opens with a candidate as candidates, and any other as a note."""
    text = without_loaded_memory(checked_text(text or "", "the text"))
    if is_candidate_line(text.strip().partition("\n")[0]):
        return parse_candidates(text, "the text"), ""
    return [], text if text.strip() else ""


def _chats(stores: Stores, named: PathLike | None, query_level: int, asker: Asker | None) -> list[Batch]:
    if not (named or query_level):
        return []
    from engram.intake.chats.transcripts import find_chats

    found = batches_of_chats([Path(named)], asker) if named else []
    if query_level:
        recent = find_chats(Path(stores.workspace.project if stores.workspace else stores.folder), query_level)
        notice = f"Found {count(len(recent), 'recent chat')} of this project (asked for {query_level})."
        found += [Batch([], notices=[notice]), *batches_of_chats(recent, asker, skip_unreadable=True)]
    return found


def _placed(candidate: Candidate, scope: str, source: str) -> Candidate:
    return replace(candidate, scope=candidate.scope or scope, source=candidate.source or source)


def _is_private(view: View, seen: Observation, scope: str, source: str) -> bool:
    """Says whether part of a note is for the personal store. Such a note is not copied into the workspace's inbox."""
    candidates = (_placed(candidate, scope, source) for candidate in seen.found.candidates)
    return not seen.store.personal and any(is_for_personal_store(view, candidate) for candidate in candidates)
