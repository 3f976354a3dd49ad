"""From notes and chats to memory."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from engram import limits
from engram.approval.consent import Consent
from engram.approval.seeking import seek_approval
from engram.approval.setup import ensure_personal_store
from engram.errors import Refused
from engram.intake.sanitise import without_loaded_memory
from engram.plans import batches, inbox, observation
from engram.plans.batches import Batch
from engram.plans.observation import Observation
from engram.plans.plan import Plan, Proposal, Revisions
from engram.plans.planner import plan_proposals
from engram.plans.routing import is_for_personal_store
from engram.recall.stores import Stores
from engram.recall.view import View
from engram.records.candidate import Candidate
from engram.records.candidate_text import is_candidate_line, memory_type, parse_candidates
from engram.records.trace import inbox_trace_path
from engram.records.wrapper import is_wrapper
from engram.store.location import Store, personal_store, shown_path
from engram.text import count, decode

PathLike = str | os.PathLike[str]


class Observed(NamedTuple):
    trace_id: str
    trace_path: str
    wrapper_path: str
    # Each has `kind` (secret or injection), `rule` and `line`.
    redactions: list[dict[str, Any]]
    candidates: int
    passed_over: int
    notices: list[str]


def observe(stores: Stores, file: PathLike | None = None, text: str | None = None, *, scope: str = "") -> Observed:
    """Stores a note or a transcript as a trace, and writes the wrapper that lists its candidates."""
    if (file is None) == (text is None):
        raise Refused("Give the note as a file or as text.")
    store = store_for_notes(stores, scope)
    if file is None:
        seen = observation.observe(store, _checked(text or "", "the note"), "stdin")
    elif _is_transcript(file):
        seen = observation.observe_chat(store, Path(file))
    else:
        seen = _observe_file(stores, file, store)
    seen = observation.keep(seen)
    paths = (shown_path(seen.store.file(path)) for path in (inbox_trace_path(seen.trace.id), seen.wrapper))
    trace_path, wrapper_path = paths
    redactions = seen.trace.record["redactions"]
    return Observed(
        seen.trace.id,
        trace_path,
        wrapper_path,
        redactions,
        len(seen.candidates),
        seen.passed_over,
        seen.notices,
    )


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
    consent: Consent,
) -> Plan:
    """Plans the candidates of a wrapper, a note, some text or recent chats, and saves those consented to.

    `actor` proposes them. They are compared only with what `reader`, by default that actor, may read.
    """
    if not (text or file or query_level):
        raise Refused("There is nothing to save. Give candidate text, --file NOTE or --query-level N.")
    if evidence not in ("note", "excerpt"):
        raise Refused("`evidence` is note or excerpt.")
    store = store_for_notes(stores, scope)
    chats = cache(lambda: _chats(stores, file, query_level))

    def gather(view: View) -> list[Batch]:
        found = [chats()]
        # Read afresh each time, so that an edit between the preview and the answer is noticed.
        if file is not None and not _is_transcript(file):
            seen = _observe_file(stores, file, store)
            if not (consent.dry_run or seen.wrapper or _has_private_part(view, seen, scope, source)):
                observation.keep(seen)
            found.append(batches.from_observation(view, seen, evidence == "note" and not share))
        if text:
            found.append(_batch_of_text(stores, view, text, store, evidence == "note" and not share))
        return found

    return save_batches(
        stores, gather, scope=scope, source=source, actor=actor, reader=reader, share=share, consent=consent
    )


def save(
    stores: Stores,
    type: str,
    text: str,
    *,
    scope: str = "",
    source: str = "",
    fields: dict[str, Any] | None = None,
    actor: str | None = None,
    share: bool = False,
    consent: Consent,
) -> Plan:
    """One candidate. Its text may end in `| KEY: …` and the like; `fields` gives further frontmatter."""
    store_for_notes(stores, scope)
    lines = _checked(text, "the text").strip().replace("\n", "\n  ")
    candidate, *others = parse_candidates(f"TYPE: {memory_type(type)} | TEXT: {lines}", "the text")
    if others:
        raise Refused(f"the text, line {others[0].line}: a second candidate starts here. Use `engram save-session`.")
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
    scope = scope or ("global" if stores.workspace and stores.workspace.personal else "")

    def placed(proposal: Proposal) -> Proposal:
        return proposal._replace(candidate=_placed(proposal.candidate, scope, source), proposer=actor or "")

    def build(view: View, revisions: Revisions) -> Plan:
        found = gather(view)
        plan = plan_proposals(view, [placed(p) for batch in found for p in batch.proposals], revisions)
        plan.passed_over = sum(batch.passed_over for batch in found)
        plan.notices = [notice for batch in found for notice in batch.notices]
        plan.gates_removed_text = any(batch.gates_removed_text for batch in found)
        if not plan.candidates:
            plan.message = "Nothing lasting was found. To save something anyway: engram save TYPE TEXT"
            if plan.gates_removed_text:
                plan.outcome, plan.message = "refused", "The gates left nothing to save. Nothing was written."
        return plan

    if share and not consent.dry_run:
        return _share(
            stores, seek_approval(stores, build, Consent(dry_run=True, expect=consent.expect), reader or actor)
        )
    return seek_approval(stores, build, consent, reader or actor)


def _share(stores: Stores, plan: Plan) -> Plan:
    view = stores.view()
    items = [item for item in plan.candidates if item.writes]
    # Personal ones first: sharing one is refused, and then none is shared.
    items.sort(key=lambda item: not (item.store and item.store.personal))
    plan.deferred = [inbox.enqueue(view, item, share=True) for item in items]
    if items:
        folder = shown_path(view.open_stores[0].store.file(inbox.SHARED))
        plan.outcome = "shared"
        plan.message = f"Put {count(len(items), 'candidate')} in {folder}. Commit them for review."
    return plan


def store_for_notes(stores: Stores, scope: str) -> Store:
    if scope in ("global", "private"):
        if not stores.workspace:
            ensure_personal_store(stores.workspace)
        if scope == "global" or not stores.workspace:
            return personal_store()
    if not stores.workspace:
        raise Refused(
            f"There is no Engram store at or above {stores.folder}. Run `engram init`, or use --scope global."
        )
    return stores.workspace


def _observe_file(stores: Stores, file: PathLike, store: Store) -> Observation:
    name = os.fspath(file)
    text = observation.read_note(name)
    if is_wrapper(text):
        return observation.read_wrapper(stores.workspace, text, name)
    return observation.observe(store, text, os.path.basename(name))


def _batch_of_text(stores: Stores, view: View, text: str, store: Store, whole_note: bool) -> Batch:
    text = without_loaded_memory(_checked(text, "the text"))
    if not text.strip():
        return Batch([])
    if is_candidate_line(text.strip().partition("\n")[0]):
        return Batch([Proposal(candidate) for candidate in parse_candidates(text, "the text")])
    return batches.from_observation(view, observation.observe(store, text, "text"), whole_note)


def _chats(stores: Stores, file: PathLike | None, query_level: int) -> Batch:
    named = batches.from_chats([Path(file)]) if file is not None and _is_transcript(file) else Batch([])
    if not query_level:
        return named
    from engram.intake.chats.transcripts import find_chats

    project = stores.workspace.project if stores.workspace else stores.folder
    recent = batches.from_chats(find_chats(Path(project), query_level), asked_for=query_level)
    return Batch(named.proposals + recent.proposals, named.passed_over + recent.passed_over, recent.notices)


def _placed(candidate: Candidate, scope: str, source: str) -> Candidate:
    return replace(candidate, scope=candidate.scope or scope, source=candidate.source or source)


def _has_private_part(view: View, seen: Observation, scope: str, source: str) -> bool:
    """Such a note is not copied into the workspace's inbox."""
    candidates = (_placed(candidate, scope, source) for candidate in seen.candidates)
    return not seen.store.personal and any(is_for_personal_store(view, candidate) for candidate in candidates)


def _checked(text: str, name: str) -> str:
    return decode(text.encode(errors="surrogateescape"), name, limits.NOTE_BYTES)


def _is_transcript(file: PathLike) -> bool:
    from engram.intake.chats.transcripts import is_transcript

    return os.path.isfile(file) and is_transcript(Path(file))
