"""`observe` and `save-session`: keeping a note or a chat as evidence, and finding and saving its candidates."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Unpack

from engram.approval import from_notes, inbox, preview
from engram.approval.consent import ConsentOptions, read_consent
from engram.approval.from_notes import Observation, batches_of_chats, from_observation, observe_chat
from engram.approval.inbox import locate_note, read_note
from engram.approval.plan import Batch, is_for_personal_store
from engram.approval.results import Plan, Proposal, Via
from engram.approval.signing import ensure_personal_store
from engram.capture.chats import transcripts
from engram.capture.chats.transcripts import find_chats
from engram.capture.notes import notices_if_little
from engram.capture.proposers import ProposerFailed, ProposerSession, read_proposer
from engram.capture.sanitise import without_loaded_memory
from engram.errors import Refused
from engram.formats.candidate import Candidate, is_candidate_line, parse_candidates
from engram.formats.layout import inbox_trace_path
from engram.formats.trace import Basis, Trace
from engram.formats.wrapper import is_wrapper
from engram.git.location import Store, shown_path
from engram.git.tree import inbox_of
from engram.memory.results import Observed, Redaction
from engram.memory.save import PathLike, checked_text, dropped_notices, placed, save_batches, store_for_notes
from engram.programs import command_line
from engram.recall.view import Stores, View
from engram.text import count


class NoteReader:
    """Reads notes for one command, with the proposer that it names. With none, nothing leaves the machine."""

    def __init__(self, stores: Stores, store: Store, proposer: str | None, reader: str | None = None) -> None:
        self._stores, self._store = stores, store
        named = read_proposer(proposer) if proposer is not None else None
        self._rules_only = proposer is not None and named is None
        self.asker = None
        if named:
            self.asker = ProposerSession(
                named, store.project, (lambda: stores.view(reader)) if stores.workspace else None
            )

    def text(self, text: str, name: str) -> Observation:
        return self.trace(self._store, from_notes.note_trace(self._store, text, name))

    def file(self, file: PathLike) -> Observation:
        """Reads a note, or a wrapper, whose candidates are taken as they stand."""
        name = locate_note(self._stores.workspace, os.fspath(file))
        text = read_note(name)
        if is_wrapper(text):
            return from_notes.read_wrapper(self._stores.workspace, text, name)
        return self.text(text, os.path.basename(name))

    def trace(self, store: Store, trace: Trace) -> Observation:
        with _keeping_the_note(store, trace):
            return from_notes.observe(store, trace, self.asker, self._rules_only)


def observe(
    stores: Stores,
    file: PathLike | None = None,
    text: str | None = None,
    *,
    scope: str = "",
    proposer: str | None = None,
) -> Observed:
    """Stores a note or a transcript as a trace, and writes the wrapper that lists its candidates.

    `proposer` is `claude`, `codex`, `gemini` or a command line. Without one, no text leaves the machine.
    """
    if (file is None) == (text is None):
        raise Refused("Give the note as a file or as text.")
    store = store_for_notes(stores, scope)
    notes = NoteReader(stores, store, proposer)
    if not stores.workspace:
        ensure_personal_store(None)
    if file is None:
        seen = notes.text(checked_text(text or "", "the note"), "stdin")
    elif is_transcript(file):
        seen = observe_chat(store, Path(file), notes.asker)
    else:
        seen = notes.file(file)
        # A wrapper holds its note, so a proposer can be asked about that.
        if notes.asker and seen.proposer != notes.asker.proposer.label and seen.trace.record["trust"] != Basis.CHAT:
            seen = notes.trace(seen.store, seen.trace)
    seen = from_notes.keep(seen)
    # Another answer about a chat would make another trace, which no wrapper would be found for.
    if notes.asker and seen.trace.record["trust"] != Basis.CHAT:
        notes.asker.discard_answers()

    found = seen.found
    is_chat_by_rules = seen.trace.record["trust"] == Basis.CHAT and not seen.proposer
    advice = notices_if_little(len(found.candidates)) if is_chat_by_rules else []
    lines = stores.read(lambda view: preview.with_related_memory(view, found.passed_over_lines))
    return Observed(
        trace_id=seen.trace.id,
        trace_path=shown_path(inbox_of(seen.store).file(inbox_trace_path(seen.trace.id))),
        wrapper_path=shown_path(seen.wrapper),
        redactions=[
            Redaction(entry["kind"], entry["rule"], entry["line"]) for entry in seen.trace.record["redactions"]
        ],
        candidates=len(found.candidates),
        passed_over=found.passed_over,
        notices=[*seen.notices, *dropped_notices(found.dropped), *preview.notices_for(lines), *advice],
        dropped=found.dropped,
        passed_over_lines=lines,
    )


def is_transcript(file: PathLike) -> bool:
    return os.path.isfile(file) and transcripts.is_transcript(Path(file))


@contextmanager
def _keeping_the_note(store: Store, trace: Trace) -> Iterator[None]:
    """Keeps a note if its proposer fails, since it may have come from stdin."""
    try:
        yield
    except ProposerFailed as error:
        kept = from_notes.keep(from_notes.observe(store, trace, rules_only=True))
        wrapper = command_line(shown_path(kept.wrapper))
        raise ProposerFailed(
            f"{error}\nThe note is kept, with what the rules found in it. "
            f"To ask again: engram observe --file {wrapper} --with PROPOSER"
        ) from None


# `save-session`: from a note, a wrapper, some text or recent chats to a plan.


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
    **consent: Unpack[ConsentOptions],
) -> Plan:
    """Plans the candidates of a wrapper, a note, some text or recent chats, and saves those consented to.

    `actor` proposes them. They are compared only with what `reader`, by default that actor, may read.
    `proposer` is as for `observe`.
    """
    checked = read_consent(consent)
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
        notes.asker.may_ask = not checked.expect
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
        # Read again each time, so that an edit between the preview and the answer is noticed.
        if note_file is not None:
            seen = notes.file(note_file)
            read.append(seen)
            if view.open_stores and not (checked.dry_run or seen.wrapper or _is_private(view, seen, scope, source)):
                from_notes.keep(seen)
            found.insert(len(chats), from_observation(view, seen, whole_note))
        if prose:
            seen = notes.text(prose, "text")
            if view.open_stores and not (checked.dry_run or _is_private(view, seen, scope, source)):
                from_notes.keep_trace(seen)
            found.append(from_observation(view, seen, whole_note))
        return found

    checked = checked._replace(forces_session=checked.via == Via.FORCE)
    plan = save_batches(
        stores, gather, scope=scope, source=source, actor=actor, reader=reader, share=share, consent=checked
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
            inbox.record_rewording(view, text, kept)


def _candidates_or_prose(text: str | None) -> tuple[list[Candidate], str]:
    """Reads text that opens with a candidate as candidates, and any other as a note."""
    text = without_loaded_memory(checked_text(text or "", "the text"))
    if is_candidate_line(text.strip().partition("\n")[0]):
        return parse_candidates(text, "the text"), ""
    return [], text if text.strip() else ""


def _chats(stores: Stores, named: PathLike | None, query_level: int, asker: ProposerSession | None) -> list[Batch]:
    if not (named or query_level):
        return []
    found = batches_of_chats([Path(named)], asker) if named else []
    notices = []
    if query_level:
        recent = find_chats(Path(stores.workspace.project if stores.workspace else stores.folder), query_level)
        notices.append(f"Found {count(len(recent), 'recent chat')} of this project (asked for {query_level}).")
        found += batches_of_chats(recent, asker, skip_unreadable=True)
    if not asker:
        notices += notices_if_little(sum(len(batch.proposals) for batch in found), len(found))
    return [Batch([], notices=notices), *found]


def _is_private(view: View, seen: Observation, scope: str, source: str) -> bool:
    """Says whether part of a note is for the personal store. Such a note is not copied into the workspace's inbox."""
    candidates = (placed(candidate, scope, source) for candidate in seen.found.candidates)
    return not seen.store.personal and any(is_for_personal_store(view, candidate) for candidate in candidates)
