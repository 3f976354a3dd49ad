"""Importing the memory of another store or tool."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Unpack

from engram.approval import planner
from engram.approval.bulk import duplicate_item, held_back, plan_bulk, remember_declined
from engram.approval.consent import ConsentOptions, read_consent
from engram.approval.drafting import Drafter, TrackedFiles, change_to, id_for, item_for, warn_of_dependents
from engram.approval.evidence import excerpt, sanitised_trace
from engram.approval.inbox import read_trace
from engram.approval.plan import Batch, Revisions, Route, Verdict, is_for_personal_store, route
from engram.approval.preview import file_diff
from engram.approval.results import Action, Item, Plan, Proposal
from engram.approval.verdicts import building_on, with_blocked
from engram.capture.import_formats import Imported, read_line
from engram.capture.imports import read_import
from engram.errors import Refused
from engram.formats.candidate import Candidate
from engram.formats.layout import trace_path
from engram.formats.memory import Lifecycle, Scope
from engram.formats.memory_keys import Body, read_anchors, read_follows, title_for
from engram.formats.trace import Basis
from engram.git.location import Store
from engram.guards.guard import Guard
from engram.index.database import VerifiedMemory
from engram.memory.save import PathLike, save_batches, store_for_notes
from engram.recall.project_files import CheckedOutFiles
from engram.recall.staleness import guidance_in
from engram.recall.view import Stores, View


def import_memory(stores: Stores, path: PathLike, *, scope: str = "", **consent: Unpack[ConsentOptions]) -> Plan:
    """Plans a JSONL file, a store of the TypeScript Engram or a folder of notes, as one approval."""
    checked = read_consent(consent)
    store_for_notes(stores, scope)
    plan = save_batches(
        stores, lambda view: [from_import(view, Path(path), scope)], planner=plan_import, consent=checked
    )
    remember_declined(stores, plan)
    return plan


# An import as proposals.

# A file of evidence for each memory would double the files of a large import.
_OWN_TRACE_UP_TO = 200
_LINES_PER_TRACE = 200
_PERSONAL = {"private", "global"}


def from_import(view: View, path: Path, scope: str) -> Batch:
    """Reads an import, and gives each of its memories the evidence that it may have."""
    imported = read_import(path)
    candidates = [_with_scope(candidate, scope) for candidate in imported.candidates]
    proposals = []
    for (personal, _, _), group in groupby(enumerate(candidates), key=lambda pair: _trace_group(view, *pair)):
        members = [candidate for _, candidate in group]
        trace_scope = Scope.GLOBAL if members[0].scope == Scope.GLOBAL else Scope.WORKSPACE
        lines = [line for candidate in members for line in candidate.support]
        shared = None
        if len(candidates) > _OWN_TRACE_UP_TO and lines:
            shared = excerpt(lines, members[0].origin, trace_scope, Basis.IMPORT)
        for candidate in members:
            carried = []
            for name in _cited_traces(candidate, imported):
                text = imported.traces[name]
                if not personal:
                    text = "\n".join(_sentences_within(candidate.text, text))
                if text:
                    carried.append(sanitised_trace(text, name, trace_scope, Basis.IMPORT))
            batch_trace = None if carried else shared
            proposals.append(Proposal(candidate, trust=Basis.IMPORT, attached=tuple(carried), batch_trace=batch_trace))
    return Batch(proposals, notices=imported.notices)


def _cited_traces(candidate: Candidate, imported: Imported) -> list[str]:
    cited = candidate.metadata.get("evidence_refs")
    return [name for name in map(str, cited) if name in imported.traces] if isinstance(cited, list) else []


def _sentences_within(memory: str, evidence: str) -> list[str]:
    """Returns the memory's lines that the evidence has word for word. Quoting these gives nothing more away."""
    lines = (line.strip().removeprefix("- ") for line in memory.split("\n"))
    return [line for line in lines if line and line.rstrip(".") in evidence]


def _with_scope(candidate: Candidate, scope: str) -> Candidate:
    """Applies `--scope`, which never publishes what the file marks as personal."""
    marks = {candidate.scope, str(candidate.metadata.get("visibility", "")).strip().lower()}
    if not scope or (marks & _PERSONAL and scope not in _PERSONAL):
        return candidate
    return replace(candidate, scope=scope)


def _trace_group(view: View, position: int, candidate: Candidate) -> tuple[bool, object, int]:
    """Names the group whose lines share a trace: only neighbours with one audience do."""
    audience = (candidate.scope, candidate.source, candidate.metadata.get("visibility"), candidate.origin)
    return is_for_personal_store(view, candidate), audience, position // _LINES_PER_TRACE


# An import of memory that is here already: what changed at its origin since is offered as an update.
#
# A memory's evidence holds the line that it was last imported from. Comparing with that line tells a change made at the
# origin from one made here, so that importing again never undoes an edit.

# Each store keeps these for itself.
_BOOKKEEPING = {
    *("schema_version", "id", "scope", "visibility", "source", "project", "revision"),
    *("created", "updated", "evidence_refs", "source_hashes"),
}
_RETIRING: dict[str, Action] = {Lifecycle.ARCHIVED: Action.ARCHIVE, Lifecycle.SUPERSEDED: Action.SUPERSEDE}

Content = dict[str, Any]


def plan_import(view: View, proposals: Sequence[Proposal], revisions: Revisions) -> Plan:
    """Plans what is new in an import, and the updates and archives of what was imported before."""
    importer = _Importer(view)
    settled, warnings, checked = {}, {}, []
    for n, proposal in enumerate(proposals, 1):
        if view.open_stores and n not in revisions.rejected:
            edited = replace(proposal, candidate=revisions.edits.get(n, proposal.candidate))
            item = importer.recognise(n, edited, insists=n in revisions.plain_adds)
            if item:
                settled[n] = item
        metadata = proposal.candidate.metadata
        if n not in settled and importer.is_broken_here(metadata):
            warnings[n] = _saved_without_follows(metadata)
            metadata = {key: value for key, value in metadata.items() if key != "follows"}
            proposal = replace(proposal, candidate=replace(proposal.candidate, metadata=metadata))
        checked.append(proposal)
    plan = plan_bulk(view, checked, revisions, settled, importer.drafts)
    for n, warning in warnings.items():
        if plan.candidates[n - 1].writes:
            plan.candidates[n - 1].warnings.append(warning)
    return replace(plan, candidates=_paired_with_successors(plan.candidates, importer.drafts))


class _Importer:
    def __init__(self, view: View) -> None:
        self._view = view
        self._drafter = Drafter(view)
        self._tracked = TrackedFiles(view.workspace.store if view.workspace else None)
        self._traces: dict[tuple[Store, str], tuple[str, list[str]] | None] = {}
        # The next version of each memory that is updated, by the item's number.
        self.drafts: dict[int, VerifiedMemory] = {}

    def is_broken_here(self, fields: Content) -> bool:
        """Says whether a memory follows a passage that this project lacks, which would switch it off."""
        follows = read_follows(fields)
        if not follows or not self._view.workspace:
            return bool(follows)
        return not guidance_in(follows.path, CheckedOutFiles(self._view.workspace.store.project)).holds(follows.hash)

    def recognise(self, n: int, proposal: Proposal, insists: bool) -> Item | None:
        """Returns the item for a memory that is here already, or None if the candidate is not that memory."""
        candidate = proposal.candidate
        try:
            place = route(self._view, candidate, proposal.proposer)
            here = self._view.get(id_for(replace(candidate, text=candidate.text.strip()), place))
            if not here or (here.store, here.source) != (place.store, place.source):
                return None
            return self._compare(n, proposal, here, place, insists)
        except Refused as error:
            return Item(n, candidate.type, "", id=candidate.id, blocked=str(error))

    def _compare(self, n: int, proposal: Proposal, here: VerifiedMemory, place: Route, insists: bool) -> Item | None:
        candidate = proposal.candidate
        theirs, ours = _content_of(candidate), {**here.fields, **here.body._asdict()}
        differences = {key: value for key, value in theirs.items() if ours.get(key) != value}
        origin, lines = self._last_import(here)
        before = _line_for(here.id, lines)
        if not candidate.id or (not differences and not before):
            return duplicate_item(n, candidate, here, "it is already there")
        # Two corpora may number their memories alike.
        if origin != candidate.origin and candidate.metadata.get("created") != here.fields.get("created"):
            return None

        revision = _revision(candidate.metadata)
        if before:
            last = _content_of(before)
            changed = [key for key in {**last, **theirs} if last.get(key) != theirs.get(key)]
            changes = {key: theirs.get(key) for key in changed if (ours.get(key) or None) != theirs.get(key)}
            clashes = any((ours.get(key) or None) != last.get(key) for key in changes.keys() - {"anchors", "follows"})
            is_older = 0 < revision < (_revision(before.metadata) or here.fields["revision"])
        else:
            changes = differences
            if lines == list(candidate.support) and here.fields["revision"] > 1:
                changes = {key: value for key, value in changes.items() if value in tuple(_RETIRING)}
            clashes = here.fields["revision"] >= max(revision, 2)
            is_older = 0 < revision < here.fields["revision"]
        if not changes:
            reason = "it was changed here since" if "text" in differences else "it is already there"
            return duplicate_item(n, candidate, here, reason)
        if is_older and not insists:
            return held_back(n, candidate, f"this is an older revision than {here.id} has here")
        item = self._update(n, proposal, here, changes, place)
        if clashes and not insists:
            # Such a verdict waits for a person.
            item = replace(item, verdict=Verdict.SUPERSEDE)
            item.warnings.append("It was changed here too, and this replaces that change.")
        return item

    def _update(self, n: int, proposal: Proposal, here: VerifiedMemory, changes: Content, place: Route) -> Item:
        candidate, warnings = proposal.candidate, []
        if self.is_broken_here(changes):
            warnings.append(_saved_without_follows(changes))
            changes["follows"] = None
        if changes.get("anchors"):
            sound = [str(anchor) for anchor in read_anchors(changes) if not self._tracked.fault_of(anchor)]
            if sound != changes["anchors"]:
                warnings.append("It is saved without the anchors that cannot be made in this project.")
            changes["anchors"] = sound or None
        if "source_files" in changes:
            changes["source_hashes"] = candidate.metadata.get("source_hashes")
        text, context = changes.pop("text", here.body.text), changes.pop("context", here.body.context)
        has_own_title = here.body.title != title_for(here.body.text)
        title = changes.pop("title", here.body.title if has_own_title else "") or title_for(text)

        # An update's evidence is its own line, however large the import is.
        evidence = excerpt(candidate.support, candidate.origin, place.scope, Basis.IMPORT)
        cited = [trace for trace in here.fields.get("evidence_refs", ()) if trace != evidence.id]
        changes["evidence_refs"] = [*cited, evidence.id]
        new = self._drafter.revised(here, changes, Body(" ".join(title.split()), text, context or ""))
        Guard(new.fields).check()
        key = new.fields.get("key")
        if key and new.is_active and ("key" in changes or not here.is_active):
            for holder in self._view.holders_of(key):
                if holder.id != here.id:
                    raise Refused(f"{holder.id} holds the key `{key}` here. Archive that, then import again.")

        item = item_for(n, new, verdict=Verdict.UPDATE, target=here.id, reason="it has changed at its origin")
        item = replace(item, old_text=here.body.text, warnings=warnings)
        # A key that goes leaves no other sign in the preview.
        if any(value is None for value in changes.values()):
            item = replace(item, diff=file_diff(here.content, new.content))
        if here.is_active and not new.is_active:
            item = replace(item, action=_RETIRING[new.fields["lifecycle"]])
            warn_of_dependents(item, self._view, here.id)
        planner.warn_of_lifted_guard(item, here, new)
        item.changes.append(change_to(new, item.action or Action.UPDATE, here.path))
        item.files[here.store, trace_path(evidence.id)] = evidence.content
        self.drafts[n] = new
        return item

    def _last_import(self, memory: VerifiedMemory) -> tuple[str, list[str]]:
        """Returns the name and the lines of the file that a memory was last imported from, as its evidence has them."""
        for trace in reversed(memory.fields.get("evidence_refs", ())):
            if (memory.store, trace) not in self._traces:
                self._traces[memory.store, trace] = None
                with suppress(Refused):
                    record = read_trace(memory.store, trace).record
                    if record.get("trust") == Basis.IMPORT:
                        self._traces[memory.store, trace] = record["source"], record["text"].split("\n")
            found = self._traces[memory.store, trace]
            if found:
                return found
        return "", []


def _line_for(identifier: str, lines: list[str]) -> Candidate | None:
    for line in lines:
        if line.startswith("{") and (f'"{identifier}"' in line or not identifier.isascii()):
            with suppress(Refused):
                candidate = read_line(line, "evidence", "", 0)
                if candidate.id == identifier:
                    return candidate
    return None


def _content_of(candidate: Candidate) -> Content:
    """Returns all that a candidate states of a memory, by frontmatter key or part of the body."""
    stated = {"lifecycle": Lifecycle.ACTIVE.value, **candidate.metadata, **candidate.optional_keys()}
    for name in ("type", "text", "title", "context", "key", "level"):
        stated[name] = getattr(candidate, name).strip()
    # A title that is only the text's opening goes along with the text.
    if candidate.title == title_for(candidate.text):
        del stated["title"]
    for name in ("tags", "depends_on", "applies_to"):
        stated[name] = list(getattr(candidate, name))
    return {key: value for key, value in stated.items() if value not in (None, "", []) and key not in _BOOKKEEPING}


def _revision(fields: Content) -> int:
    revision = fields.get("revision")
    return revision if isinstance(revision, int) else 0


def _saved_without_follows(fields: Content) -> str:
    follows = read_follows(fields)
    assert follows
    return f"It followed a passage of {follows.path} that this project lacks, and is saved as Engram's own."


def _paired_with_successors(items: list[Item], drafts: dict[int, VerifiedMemory]) -> list[Item]:
    """Has a memory retire together with the one that takes its place, or its key."""
    retired = {n: draft for n, draft in drafts.items() if not draft.is_active and items[n - 1].writes}
    by_id = {item.proposal.candidate.id: item for item in items if item.proposal} if retired else {}
    by_key = {str(item.details.get("key")).casefold(): item for item in items if item.writes and item.n not in retired}
    for n, draft in retired.items():
        successor = by_id.get(draft.fields.get("superseded_by", "-"))
        if successor and (successor.writes or successor.blocked):
            items[n - 1].needs.add(successor.n)
            successor.needs.add(n)
        if draft.fields.get("key") and draft.fields["key"].casefold() in by_key:
            by_key[draft.fields["key"].casefold()].needs.add(n)
    held = building_on(items, {item.n for item in items if item.blocked}) if retired else []
    return with_blocked(items, {item.n: "it goes together with a candidate that is blocked." for item in held})
