"""The memory that a candidate is compared with: the store's, as the batch so far would leave it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from engram.approval.plan import Nearby
from engram.approval.routing import Route, route_of
from engram.errors import Refused
from engram.formats.candidate_candidate import Candidate
from engram.formats.policy import narrower
from engram.gates.paths import collision_key
from engram.index.open_store import VerifiedMemory
from engram.language.verdict import content_words, fingerprint
from engram.recall.view import View
from engram.text import overlap

_NEIGHBOURS = 12
_RAREST_WORDS = 6
_RECENT_PER_WORD = 30
MOST_NEARBY = 3
# Below this similarity, two texts share little more than a word.
NEARBY_FROM = 0.2
_NEARBY_CHARACTERS = 1000


class Neighbours:
    def __init__(self, view: View, within_batch: bool = True) -> None:
        self._view = view
        self._within_batch = within_batch
        self._drafts: dict[str, VerifiedMemory] = {}
        self._folded_ids: set[str] = set()
        self._by_word: dict[str, list[str]] = defaultdict(list)
        self._by_text: dict[str, list[str]] = defaultdict(list)
        self._by_key: dict[str, list[str]] = defaultdict(list)
        # The number of the item that drafted each id last.
        self.drafted_by: dict[str, int] = {}

    def put(self, entry: VerifiedMemory, n: int, comparable: bool = True) -> None:
        self._drafts[entry.id] = entry
        self._folded_ids.add(collision_key(entry.id))
        self.drafted_by[entry.id] = n
        if key := entry.fields.get("key"):
            self._by_key[key.casefold()].append(entry.id)
        if comparable:
            self._by_text[fingerprint(entry.body.text)].append(entry.id)
            for word in content_words(entry.body.text) if self._within_batch else ():
                self._by_word[word].append(entry.id)

    def get(self, identifier: str) -> VerifiedMemory | None:
        return self._drafts.get(identifier) or self._view.get(identifier)

    def is_drafted(self, identifier: str) -> bool:
        return collision_key(identifier) in self._folded_ids

    def require_active(self, text: str, field: str) -> VerifiedMemory:
        try:
            entry = self._drafts.get(text) or self._view.require(text)
        except Refused as error:
            raise Refused(f"{field}: {error}") from None
        entry = self._drafts.get(entry.id, entry)
        if not entry.is_active:
            raise Refused(f"{field}: {entry.id} is {entry.fields['lifecycle']}. Name an active memory.")
        return entry

    def holders_of(self, key: str) -> list[VerifiedMemory]:
        names = [entry.id for entry in self._view.holders_of(key)] + self._by_key.get(key.casefold(), [])
        return [entry for entry in self._active(names) if entry.fields.get("key", "").casefold() == key.casefold()]

    def like(self, candidate: Candidate, route: Route) -> list[VerifiedMemory]:
        """Finds active memories with similar text that everyone who would get the candidate gets too."""
        stored = {entry.id: entry for entry in self._view.similar(route.store, candidate.text, _NEIGHBOURS)}
        names = [*stored, *self._by_text.get(fingerprint(candidate.text), ()), *self._drafted(candidate.text)]
        entries = (self._drafts.get(name) or stored[name] for name in dict.fromkeys(names))
        return [entry for entry in entries if entry.is_active and self._is_comparable(entry, candidate, route)]

    def beside(self, entry: VerifiedMemory) -> list[VerifiedMemory]:
        """Finds the other active memories that are like this one."""
        probe = Candidate(entry.fields["type"], entry.body.text, key=entry.fields.get("key", ""))
        return [other for other in self.like(probe, route_of(entry)) if other.id != entry.id]

    def _active(self, names: list[str]) -> Iterator[VerifiedMemory]:
        return (entry for name in dict.fromkeys(names) if (entry := self.get(name)) and entry.is_active)

    def _drafted(self, text: str) -> list[str]:
        known = (word for word in content_words(text) if word in self._by_word)
        rarest = sorted(known, key=lambda word: (len(self._by_word[word]), word))[:_RAREST_WORDS]
        shared = Counter(name for word in rarest for name in self._by_word[word][-_RECENT_PER_WORD:])
        return [name for name, _ in shared.most_common(_NEIGHBOURS // 2)]

    def _is_comparable(self, entry: VerifiedMemory, candidate: Candidate, route: Route) -> bool:
        fields = entry.fields
        key, globs = fields.get("key", "").casefold(), set(fields.get("applies_to", ()))
        return (
            entry.store == route.store
            and narrower(entry.visibility, route.visibility) == route.visibility
            and (entry.visibility != "private" or entry.source == route.source)
            and (route.project is not None or "project" not in fields)
            and not (key and candidate.key and key != candidate.key.casefold())
            and not (globs and candidate.applies_to and globs != set(candidate.applies_to))
        )


def nearest(view: View, text: str) -> list[Nearby]:
    """Returns the few memories, of all that the reader may see, whose words are closest to a text."""
    words = content_words(text)
    scored = []
    for opened in view.served_stores:
        for entry in view.similar(opened.store, text, _NEIGHBOURS):
            scored.append((overlap(words, content_words(entry.body.text)), entry))
    scored.sort(key=lambda pair: (-pair[0], pair[1].id))
    return [as_nearby(entry) for similarity, entry in scored[:MOST_NEARBY] if similarity >= NEARBY_FROM]


def as_nearby(entry: VerifiedMemory) -> Nearby:
    text = entry.body.text
    return Nearby(
        entry.id, entry.body.title, text if len(text) <= _NEARBY_CHARACTERS else text[:_NEARBY_CHARACTERS] + "…"
    )


def split_notes(text: str) -> tuple[str, str]:
    """Splits a memory's statement from the notes that approvers have added below it."""
    note = re.search(r"\n\nNote: ", text)
    return (text[: note.start()], text[note.start() :]) if note else (text, "")
