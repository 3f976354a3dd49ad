"""The memory that a candidate becomes: a new one, or the next version of one that it adds to."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

from engram.approval.drafting_drafting import Drafter, change_to
from engram.approval.neighbours import Neighbours, split_notes
from engram.approval.plan import Action, Item, Verdict
from engram.approval.routing import Route
from engram.approval.verdicts import rivals_for_key
from engram.errors import Refused
from engram.formats.body import Body, title_for
from engram.formats.candidate_candidate import LIST_KEYS, WORD_KEYS, Candidate
from engram.formats.frontmatter import SCHEMA_VERSION, MemoryType
from engram.formats.memory import make_id
from engram.formats.memory_keys import read_lines
from engram.formats.memory_writer import render_memory
from engram.formats.policy import TEAM_SOURCE
from engram.gates.paths import check_id
from engram.git.location import Store
from engram.index.open_store import VerifiedMemory
from engram.index.queries import ALL
from engram.language.verdict import compare
from engram.recall.view import describe_bad_file

# An update replaces these, and adds to the lists.
_REPLACED = ("key", "level", "review_after", "valid_until", "source_files", "source_hashes", *WORD_KEYS)
_ADDED_TO = ("tags", "depends_on", "applies_to", *LIST_KEYS)


class Composer:
    def __init__(self, drafter: Drafter, known: Neighbours) -> None:
        self._drafter = drafter
        self._view = drafter.view
        self._known = known

    def new(
        self, candidate: Candidate, place: Route, evidence: list[str], retired: Sequence[VerifiedMemory]
    ) -> VerifiedMemory:
        """Drafts a new memory, which takes the place of those that it retires."""
        body = Body(" ".join(candidate.title.split()) or title_for(candidate.text), candidate.text, candidate.context)
        fixed = {
            "schema_version": SCHEMA_VERSION,
            "id": self._free_id(candidate, place),
            "type": candidate.type,
            "scope": place.scope,
            "visibility": place.visibility,
            "source": place.source,
            "project": place.project,
        }
        today = self._view.today
        fields = {**fixed, "tags": list(candidate.tags), "confidence": "high", "lifecycle": "active", "revision": 1}
        fields |= {"created": today, "updated": today, "evidence_refs": [], "depends_on": list(candidate.depends_on)}
        # A workspace file never names a personal memory.
        linked = [old for old in retired if old.store == place.store]
        if linked:
            fields |= {"key": self._inherited_key(candidate, place, linked), "supersedes": [old.id for old in linked]}
        stated = self._stated(candidate, place.store)
        fields |= stated | fixed | {"evidence_refs": evidence}
        content = render_memory({key: value for key, value in fields.items() if value is not None}, body)
        given = stated or linked or candidate.id or candidate.tags or candidate.depends_on
        all_engrams_own = not given and candidate.type in tuple(MemoryType)
        entry = self._drafter.entry(place.store, content, all_engrams_own=all_engrams_own)
        if entry.body.text != body.text:
            raise Refused("schema: its headings would not read back as written. Reword its first line.")
        return entry

    def update(self, item: Item, old: VerifiedMemory, candidate: Candidate, evidence: list[str]) -> VerifiedMemory:
        """Drafts the next version of a memory, which keeps all that it said."""
        if candidate.has_guard and old.fields["type"] != MemoryType.RULE:
            raise Refused(f"schema: only a rule can guard, and {old.id} is not one. Use SUPERSEDES: {old.id}")
        statement, notes = split_notes(old.body.text)
        verdict = compare(statement, candidate.text).verdict
        if compare(old.body.text, candidate.text).verdict == Verdict.UPDATE:
            text = candidate.text
        elif verdict == Verdict.NOOP:
            text = statement + notes
        elif verdict == Verdict.UPDATE:
            text = candidate.text + notes
        else:
            text = f"{statement}\n\n{candidate.text}{notes}"
            if verdict == Verdict.SUPERSEDE:
                item.warnings.append(f"An update keeps the old text. To replace it, use SUPERSEDES: {old.id}")

        changes = {key: value for key, value in self._stated(candidate, old.store).items() if key in _REPLACED}
        additions = {"evidence_refs": evidence} | {key: getattr(candidate, key) for key in _ADDED_TO}
        for key, added in additions.items():
            present = read_lines(old.fields.get(key))
            if set(added) - set(present):
                changes[key] = list(dict.fromkeys([*present, *added]))
        title = title_for(text) if old.body.title == title_for(old.body.text) else old.body.title
        context = " ".join(dict.fromkeys(filter(None, (old.body.context, candidate.context))))
        new = self._drafter.revised(old, changes, Body(title, text, context))
        item.old_text = old.body.text
        item.changes.append(change_to(new, Action.UPDATE, old.path))
        return new

    def _inherited_key(self, candidate: Candidate, place: Route, retired: Sequence[VerifiedMemory]) -> str | None:
        """Returns its predecessor's key, unless another memory holds that for some of the candidate's files."""
        key = retired[0].fields.get("key")
        rivals = rivals_for_key(self._view, self._known, key or "", place.source, candidate.applies_to)
        return key if {rival.id for rival in rivals} <= {old.id for old in retired} else None

    def _stated(self, candidate: Candidate, store: Store) -> dict[str, Any]:
        """Returns the frontmatter that the candidate itself gives."""
        own = {"key": candidate.key, "level": candidate.level.lower(), "applies_to": list(candidate.applies_to)}
        given = candidate.metadata | own | candidate.optional_keys()
        stated = {key: value for key, value in given.items() if value not in (None, "", [])}
        files = stated.get("source_files")
        if isinstance(files, list) and not stated.get("source_hashes"):
            stated["source_hashes"] = self._drafter.source_hashes(files)
            self._drafter.refuse_ignored_files(store, files)
        return stated

    def _free_id(self, candidate: Candidate, place: Route) -> str:
        view = self._view
        # A reader who only previews for someone else learns nothing of a source that it cannot read.
        if view.actor not in (None, place.proposer) and not view.may_read(place.store, place.source, place.visibility):
            return id_for(candidate, place)
        for attempt in count():
            identifier = id_for(candidate, place, attempt)
            check_id(identifier)
            if not self._is_taken(identifier, place):
                break
            if candidate.id:
                raise Refused(f"path safety: the id {identifier} is taken, in this or another letter case. Change it.")
        return identifier

    def _is_taken(self, identifier: str, place: Route) -> bool:
        same_id = ALL.with_id_like(identifier)
        holders = list(self._view.seen_by(None).select(same_id))
        for opened, row in holders:
            if not row.is_verified and opened.store == place.store:
                raise Refused(f"hash integrity: {describe_bad_file(opened, row)}. See `engram verify`.")
        destination = self._view.opened(place.store)
        # The same words may be another project's private memory, which no view of this project holds.
        elsewhere = destination and destination.memories.count(same_id)
        return bool(holders or elsewhere or self._known.is_drafted(identifier))


def id_for(candidate: Candidate, place: Route, attempt: int = 0) -> str:
    """Returns the candidate's own id, or makes one from its words. Each attempt gives another."""
    # Ids differ between sources, or a collision would tell a reader what a hidden memory says.
    salt = "" if place.source == TEAM_SOURCE else f"\0{place.source}"
    return candidate.id or make_id(candidate.title or title_for(candidate.text), candidate.text + salt + "\n" * attempt)
