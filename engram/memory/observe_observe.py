"""Keeping a note or a chat as evidence, and finding its candidates: by the rules, or by a proposer."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from engram.approval import from_notes, passed_over
from engram.approval.from_chat import observe_chat
from engram.approval.from_notes import Observation
from engram.approval.setup import ensure_personal_store
from engram.approval.wrappers import locate_note, read_note
from engram.capture.asking import Asker
from engram.capture.chats import transcripts
from engram.capture.proposers import ProposerFailed, read_proposer
from engram.errors import Refused
from engram.formats.candidate_candidate import PassedLine
from engram.formats.layout import inbox_trace_path
from engram.formats.trace import Basis, Trace
from engram.formats.wrapper import is_wrapper
from engram.git.location import Store, shown_path
from engram.git.tree import inbox_of
from engram.memory.save import PathLike, checked_text, dropped_notices, store_for_notes
from engram.recall.stores import Stores


class Redaction(TypedDict):
    # secret or injection
    kind: str
    rule: str
    line: int


class _ObservedTuple(NamedTuple):
    trace_id: str
    trace_path: str
    wrapper_path: str
    redactions: list[Redaction]
    candidates: int
    passed_over: int
    notices: list[str]


class Observed(_ObservedTuple):
    """What `observe` kept, and how much it found."""

    # How many of a proposer's candidates were left out, because none of their quotes was found.
    dropped: int = 0
    passed_over_lines: Sequence[PassedLine] = ()

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "dropped": self.dropped}


class NoteReader:
    """Reads notes for one command, with the proposer that it names. With none, nothing leaves the machine."""

    def __init__(self, stores: Stores, store: Store, proposer: str | None, reader: str | None = None) -> None:
        self._stores, self._store = stores, store
        named = read_proposer(proposer) if proposer is not None else None
        self._rules_only = proposer is not None and named is None
        self.asker = None
        if named:
            self.asker = Asker(named, store.project, (lambda: stores.view(reader)) if stores.workspace else None)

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
    """Stores a note or a transcript as a trace, and writes the wrapper that lists its candidates."""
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
    lines = stores.read(lambda view: passed_over.with_bearings(view, found.passed_over_lines))
    observed = Observed(
        trace_id=seen.trace.id,
        trace_path=shown_path(inbox_of(seen.store).file(inbox_trace_path(seen.trace.id))),
        wrapper_path=shown_path(seen.wrapper),
        redactions=seen.trace.record["redactions"],
        candidates=len(found.candidates),
        passed_over=found.passed_over,
        notices=[*seen.notices, *dropped_notices(found.dropped), *passed_over.notices_for(lines)],
    )
    observed.dropped, observed.passed_over_lines = found.dropped, lines
    return observed


def is_transcript(file: PathLike) -> bool:
    return os.path.isfile(file) and transcripts.is_transcript(Path(file))


@contextmanager
def _keeping_the_note(store: Store, trace: Trace) -> Iterator[None]:
    """Keeps a note if its proposer fails, since it may have come from stdin."""
    try:
        yield
    except ProposerFailed as error:
        kept = from_notes.keep(from_notes.observe(store, trace, rules_only=True))
        wrapper = shlex.quote(shown_path(kept.wrapper))
        raise ProposerFailed(
            f"{error}\nThe note is kept, with what the rules found in it. "
            f"To ask again: engram observe --file {wrapper} --with PROPOSER"
        ) from None
