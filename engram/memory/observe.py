"""`save-session`: from a note, a wrapper, some text or recent chats to a plan."""

from __future__ import annotations

from pathlib import Path

from engram.approval import from_notes, turned_down
from engram.approval.batches import Batch
from engram.approval.consent import Consent, Via
from engram.approval.from_chat import batches_of_chats
from engram.approval.from_note import from_observation
from engram.approval.from_notes import Observation
from engram.approval.plan import Plan, Proposal
from engram.approval.routing import is_for_personal_store
from engram.capture.asking import Asker
from engram.capture.chats.transcripts import find_chats
from engram.capture.sanitise import without_loaded_memory
from engram.errors import Refused
from engram.formats.candidate import is_candidate_line, parse_candidates
from engram.formats.candidate_candidate import Candidate
from engram.formats.trace import Basis
from engram.memory.observe_observe import NoteReader, is_transcript
from engram.memory.save import PathLike, checked_text, placed, save_batches, store_for_notes
from engram.recall.stores import Stores
from engram.recall.view import View
from engram.text import count


def save_session(
    stores: Stores,
    text: str | None = None,
    *,
    file: PathLike | None = None,
    query_level: int = 0,
    scope: str = "",
    source: str = "",
    evidence: str = "excerpt",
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

    read: list[Observation] = []

    def gather(view: View) -> list[Batch]:
        # What is typed as a candidate has no source in which a quote could be found.
        found = [*chats, Batch([Proposal(candidate, quotes=()) for candidate in typed])]
        # Read afresh each time, so that an edit between the preview and the answer is noticed.
        if note_file is not None:
            seen = notes.file(note_file)
            read.append(seen)
            if view.open_stores and not (consent.dry_run or seen.wrapper or _is_private(view, seen, scope, source)):
                from_notes.keep(seen)
            found.insert(len(chats), from_observation(view, seen, whole_note))
        if prose:
            seen = notes.text(prose, "text")
            if view.open_stores and not (consent.dry_run or _is_private(view, seen, scope, source)):
                from_notes.keep_trace(seen)
            found.append(from_observation(view, seen, whole_note))
        return found

    consent = consent._replace(forces_session=consent.via == Via.FORCE)
    plan = save_batches(
        stores, gather, scope=scope, source=source, actor=actor, reader=reader, share=share, consent=consent
    )
    if plan.commit and read:
        _remember_edits(stores.view(), read[-1])
    if notes.asker and plan.commit:
        notes.asker.discard_answers()
    return plan


def _remember_edits(view: View, seen: Observation) -> None:
    """Records the texts that the rules found, and that the person reworded in the wrapper or deleted from it."""
    if seen.wrapper and not seen.proposer and seen.trace.record["trust"] != Basis.CHAT:
        kept = [candidate.text for candidate in seen.found.candidates]
        found = [candidate.text for candidate in from_notes.found_by_rules(seen.trace).candidates]
        for text in set(found) - set(kept):
            turned_down.record_rewording(view, text, kept)


def _candidates_or_prose(text: str | None) -> tuple[list[Candidate], str]:
    """Reads text that opens with a candidate as candidates, and any other as a note."""
    text = without_loaded_memory(checked_text(text or "", "the text"))
    if is_candidate_line(text.strip().partition("\n")[0]):
        return parse_candidates(text, "the text"), ""
    return [], text if text.strip() else ""


def _chats(stores: Stores, named: PathLike | None, query_level: int, asker: Asker | None) -> list[Batch]:
    if not (named or query_level):
        return []
    found = batches_of_chats([Path(named)], asker) if named else []
    if query_level:
        recent = find_chats(Path(stores.workspace.project if stores.workspace else stores.folder), query_level)
        notice = f"Found {count(len(recent), 'recent chat')} of this project (asked for {query_level})."
        found += [Batch([], notices=[notice]), *batches_of_chats(recent, asker, skip_unreadable=True)]
    return found


def _is_private(view: View, seen: Observation, scope: str, source: str) -> bool:
    """Says whether part of a note is for the personal store. Such a note is not copied into the workspace's inbox."""
    candidates = (placed(candidate, scope, source) for candidate in seen.found.candidates)
    return not seen.store.personal and any(is_for_personal_store(view, candidate) for candidate in candidates)
