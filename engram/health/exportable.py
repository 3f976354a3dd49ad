"""Which memories an audience may be given, and which of their fields."""

from __future__ import annotations

import re
from typing import NamedTuple

from engram.errors import Refused
from engram.formats.memory_keys import Load, read_load
from engram.formats.policy import VISIBILITIES, narrower
from engram.gates.content import strings_in
from engram.gates.secrets import find_secrets
from engram.git.location import Store
from engram.guards.guard import GUARD_KEYS
from engram.health.export_formats import Memory
from engram.health.scan import holds_personal_data
from engram.index.open_store import OpenStore, VerifiedMemory
from engram.index.queries import ALL, BAD
from engram.index.rows import MemoryRow
from engram.recall.staleness import Staleness
from engram.recall.view import View
from engram.text import count
from engram.trust.serving import is_approved_by_a_person

# Any other key may tell of the team: its files, its people, its evidence. So may a guard or an anchor.
_PUBLIC_FIELDS = (
    *("id", "type", "title", "text", "context", "scope", "visibility", "source", "key", "tags", "confidence"),
    *("level", "authority", "applies_to", "triggers", "load", "depends_on", "created", "updated"),
    *("valid_from", "valid_until", "review_after"),
)


class Selection(NamedTuple):
    memories: list[Memory]
    # True if any is private, or from the personal store.
    private: bool
    warnings: list[str]


def select(view: View, audience: str, with_retired: bool) -> Selection:
    """Selects among the project's own memory. An upstream's is not this project's to pass on."""
    if audience not in VISIBILITIES:
        raise Refused("The visibility must be public, team or private.")
    entries, warnings = [], []
    staleness = Staleness(view)
    for entry in view.entries(ALL):
        if narrower(_audience_of(view, entry), audience) != audience:
            continue
        if with_retired and audience != "public":
            entries.append(entry)
        elif entry.is_active and staleness.is_switched_off(entry):
            warnings.append(f"{entry.id} is left out: its guidance file no longer says it. See `engram review`.")
        elif entry.holds_today:
            entries.append(entry)
    exported = {entry.id for entry in entries}
    memories = []
    hidden = _hidden_ids(view, audience) - exported
    for entry in entries:
        memory = _as_memory(entry, exported, audience)
        text = "\n".join(strings_in({key: value for key, value in memory.items() if key != "id"}))
        if hidden.intersection(_names_in(text)):
            warnings.append(f"{entry.id} is left out: it names a memory that this audience may not know of.")
        elif audience == "public" and find_secrets(text):
            warnings.append(f"{entry.id} is left out: it holds a secret. See `engram scan`.")
        elif audience == "public" and holds_personal_data(entry.store, text):
            warnings.append(f"{entry.id} is left out: it holds an e-mail address or a home path. See `engram scan`.")
        else:
            memories.append(memory)
    # One that was left out is no prerequisite that the reader could find.
    kept = {memory["id"] for memory in memories}
    private = any(_audience_of(view, entry) == "private" for entry in entries)
    # Counted, not named: a warning may be published along with the export.
    withheld = sum(_row_is_for(audience, view, opened, row) for opened, row in view.select(BAD))
    if withheld:
        warnings.append(f"Left out as unverified: {count(withheld, 'memory', 'memories')}. See `engram verify`.")
    return Selection([_linked_within(memory, kept) for memory in memories], private, warnings)


def _audience_of(view: View, entry: VerifiedMemory) -> str:
    return _audience(view, entry.store, entry.source, entry.visibility)


def _audience(view: View, store: Store, source_name: str, visibility: str) -> str:
    """Returns the widest audience. The personal store is for nobody else."""
    source = view.source(source_name)
    if source.exclusive or visibility not in VISIBILITIES or store.personal:
        return "private"
    return narrower(visibility, source.visibility)


def _hidden_ids(view: View, audience: str) -> set[str]:
    """Returns the ids that the audience may not know of. One that is a plain word cannot be told from prose."""
    return {
        row.id
        for opened, row in view.seen_by(None).select(ALL)
        if not row.id.isalpha() and not _row_is_for(audience, view, opened, row)
    }


def _row_is_for(audience: str, view: View, opened: OpenStore, row: MemoryRow) -> bool:
    return narrower(_audience(view, opened.store, row.source, row.visibility), audience) == audience


def _names_in(text: str) -> set[str]:
    dotted = {name.strip(".").removesuffix(".md") for name in re.findall(r"[\w.-]+", text)}
    return dotted | set(re.findall(r"[\w-]+", text))


def _as_memory(entry: VerifiedMemory, exported: set[str], audience: str) -> Memory:
    memory = _linked_within({**entry.fields, **entry.body._asdict()}, exported)
    # It binds a memory to this store, and an import gives its own.
    memory.pop("project", None)
    # These do not act here, and would once somebody approved an import of them.
    if not is_approved_by_a_person(entry.via):
        for key in GUARD_KEYS:
            memory.pop(key, None)
        if read_load(memory) == Load.ALWAYS:
            del memory["load"]
    return {key: memory[key] for key in _PUBLIC_FIELDS if key in memory} if audience == "public" else memory


def _linked_within(memory: Memory, identifiers: set[str]) -> Memory:
    """Returns the memory without its links to any but these."""
    linked = dict(memory)
    for key in ("depends_on", "supersedes"):
        if key in linked:
            linked[key] = [other for other in linked[key] if other in identifiers]
    if linked.get("superseded_by") not in identifiers:
        linked.pop("superseded_by", None)
    return linked
