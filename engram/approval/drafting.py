"""Drafting a memory's next version, with its anchors.

Every version passes the gates here, as the bytes to be signed.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from engram import limits
from engram.approval.plan import Route, Verdict
from engram.approval.results import Action, Change, Item
from engram.approval.verdicts import Neighbours, rivals_for_key, split_notes
from engram.capture.sanitise import without_private
from engram.errors import Refused
from engram.formats.candidate import LIST_KEYS, WORD_KEYS, Candidate
from engram.formats.memory import SCHEMA_VERSION, Frontmatter, Lifecycle, MemoryType, home_folder, make_id, parse_memory
from engram.formats.memory_keys import Anchor, Body, is_project_path, read_lines, title_for
from engram.formats.policy import TEAM_SOURCE
from engram.formats.writing import edit_memory, render_memory
from engram.gates.content import check_fields, check_text
from engram.gates.paths import check_id
from engram.git.files import check_writable
from engram.git.location import Store
from engram.git.repository import Git
from engram.git.tree import FILE, FOLDER, DiskTree
from engram.guards.guard import Guard
from engram.index.database import VerifiedMemory
from engram.index.queries import ALL
from engram.language.verdict import compare
from engram.recall.explain import source_hash
from engram.recall.project_files import CheckedOutFiles
from engram.recall.view import View, describe_bad_file
from engram.text import content_hash

# Git rewrites a whole folder's tree for each new file in it.
_FLAT_FOLDER_FILES = 1000
_MADE_ID = re.compile(r"(?<![\w-])[\w-]{1,200}-[0-9a-f]{6}(?![\w-])")
_ROUTINE_FIELDS = {
    *("schema_version", "id", "type", "scope", "visibility", "source", "project", "revision"),
    *("created", "updated", "evidence_refs", "source_hashes"),
}


class Drafter:
    def __init__(self, view: View) -> None:
        self.view = view
        self._folder_sizes: Counter[tuple[Store, str]] = Counter()

    def entry(
        self, store: Store, content: str, near: str = "", retiring: bool = False, all_engrams_own: bool = False
    ) -> VerifiedMemory:
        """Checks a memory's text and places it. `near` is its present path, which it keeps if the folder is right."""
        # What was approved before can always be retired, even if a later scanner objects to it.
        if not retiring:
            check_text(content)
        fields, body = parse_memory(content, "schema")
        check_fields(fields, all_engrams_own)
        if fields["visibility"] == "private" and not store.personal:
            raise Refused("policy: private memory never enters the workspace store. Save it with SCOPE: private.")
        if not store.personal and not retiring:
            self._refuse_private_words(fields["id"], content)
        path = self._path(store, fields, near)
        check_writable(store, [path])
        return VerifiedMemory(fields["id"], store, path, content, fields, body, fields["source"], fields["visibility"])

    def revised(self, old: VerifiedMemory, changes: dict[str, Any], body: Body | None = None) -> VerifiedMemory:
        """Drafts the next revision of a memory. A change to None drops that key."""
        revision = old.fields.get("revision", 0)
        bump = {"revision": revision + 1 if isinstance(revision, int) else 1, "updated": self.view.today}
        content = edit_memory(old.content, changes | bump, body)
        retiring = changes.get("lifecycle", Lifecycle.ACTIVE) != Lifecycle.ACTIVE
        return self.entry(old.store, content, old.path, retiring)

    def supersede(self, item: Item, old: VerifiedMemory, new: VerifiedMemory) -> VerifiedMemory:
        """Retires a memory in favour of another, and adds that change to the item."""
        # A workspace file never names a personal memory.
        link = new.id if old.store.personal or not new.store.personal else None
        retired = self.revised(old, {"lifecycle": Lifecycle.SUPERSEDED, "superseded_by": link})
        item.changes.append(change_to(retired, Action.SUPERSEDE, old.path))
        if old.id != item.target:
            item.warnings.append(f"It also supersedes {old.id}")
        warn_of_dependents(item, self.view, old.id)
        return retired

    def has_source_file(self, path: str) -> bool:
        return source_hash(self.view, path) is not None

    def source_hashes(self, files: list[str]) -> list[str]:
        hashes = [source_hash(self.view, str(path)) for path in files]
        if None in hashes:
            raise Refused("path safety: `source_files` names a file that is not in the project. Correct it.")
        return [sha256 for sha256 in hashes if sha256]

    def refuse_ignored_files(self, store: Store, files: list[str]) -> None:
        """Keeps the hash of a file such as .env out of git, where it would let anyone test a guess at its text."""
        for path in [] if store.personal else files:
            if Git(store.project).attempt("check-ignore", "-q", "--", str(path)).returncode == 0:
                raise Refused(f"privacy: git ignores {path}, so its hash is not for the team. Use SCOPE: private.")

    def _refuse_private_words(self, identifier: str, content: str) -> None:
        if without_private(content) != content:
            raise Refused("privacy: it holds a <private> block. Take that out, or save it with SCOPE: private.")
        # An id that Engram made is the start of its memory's text.
        for name in sorted(set(_MADE_ID.findall(content)) - {identifier}):
            named = self.view.get(name)
            if named and named.store.personal:
                raise Refused(f"privacy: it names your personal memory {name}, whose id tells what it says. Drop that.")

    def _path(self, store: Store, fields: Frontmatter, near: str) -> str:
        opened = self.view.opened(store)
        folder = home_folder(fields, opened.index.authority.policy.folder_of(fields["source"]) if opened else None)
        name = f"{fields['id']}.md"
        if near.startswith(folder + "/"):
            return f"{near.rpartition('/')[0]}/{name}"
        if (store, folder) not in self._folder_sizes:
            self._folder_sizes[store, folder] = len(DiskTree(store.path).entries(folder))
        self._folder_sizes[store, folder] += 1
        crowded = self._folder_sizes[store, folder] > _FLAT_FOLDER_FILES
        return f"{folder}/{content_hash(fields['id'])[:2]}/{name}" if crowded else f"{folder}/{name}"


def change_to(entry: VerifiedMemory, action: str, *old_paths: str) -> Change:
    evidence = tuple(entry.fields.get("evidence_refs", ()))
    vacated = tuple(path for path in old_paths if path != entry.path)
    return Change(entry.store, entry.id, action, entry.source, entry.path, entry.content, evidence, vacated)


def described(item: Item, entry: VerifiedMemory) -> Item:
    """Returns the item with what the entry holds, for the preview."""
    return replace(
        item,
        id=entry.id,
        type=entry.fields["type"],
        text=entry.body.text,
        path=entry.shown_path,
        scope=entry.fields.get("scope", ""),
        visibility=entry.visibility,
        source=entry.source,
        details=details_of(entry.fields, entry.body),
    )


def details_of(fields: Frontmatter, body: Body) -> dict[str, Any]:
    """Returns what a reader should see of a memory besides its text."""
    details = {key: value for key, value in fields.items() if value and key not in _ROUTINE_FIELDS}
    for key, usual in (("confidence", "high"), ("lifecycle", "active")):
        if details.get(key) == usual:
            del details[key]
    if body.context:
        details["context"] = body.context
    if not body.text.lstrip("#>-* ").startswith(body.title.rstrip("…")):
        details["title"] = body.title
    return details


def item_for(n: int, entry: VerifiedMemory, **values: Any) -> Item:
    return described(Item(n, "", "", **values), entry)


def warn_of_dependents(item: Item, view: View, identifier: str) -> None:
    dependents = view.dependents(identifier)
    if dependents:
        item.warnings.append(f"These depend on {identifier} and become stale: {', '.join(dependents)}")


# The memory that a candidate becomes: a new one, or the next version of one that it adds to.

# An update replaces these, and adds to the lists.
_REPLACED = ("key", "level", "review_after", "valid_until", "source_files", "source_hashes", *WORD_KEYS)
_ADDED_TO = ("tags", "depends_on", "applies_to", *LIST_KEYS)


class MemoryBuilder:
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
            # A guard that names no moment has a default one, which is kept too.
            present = Guard(old.fields).before if key == "guard_before" else read_lines(old.fields.get(key))
            if set(added) - set(present):
                changes[key] = list(dict.fromkeys([*present, *added]))
        title = title_for(text) if old.body.title == title_for(old.body.text) else old.body.title
        context = " ".join(dict.fromkeys(filter(None, (old.body.context, candidate.context))))
        new = self._drafter.revised(old, changes, Body(title, text, context))
        Guard(new.fields).check()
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


# The anchors that a memory is saved with: those that were asked for, and the project's paths that it names.

# A word that could be a path. `app/(shop)/[slug]/page.tsx` is one.
_WORD = re.compile(r"""(?:[^\s`'"“”‘’<>,;:|()\[\]{}、。，：；（）「」]|\([\w.-]+\)(?=/)|\[[\w.\[\]-]+\](?=[/.]))+""")
_CODE = re.compile(r"`([^`\n]{1,200})`")
_MOST_NAMED = 8


class TrackedFiles:
    """What git tracks in the project. Git is asked once, and only when a path is really there."""

    def __init__(self, store: Store | None) -> None:
        self._store = store if store and store.project_worktree else None
        self._files = CheckedOutFiles(store.project if store else "")

    def fault_of(self, anchor: Anchor) -> str | None:
        """Says why an anchor cannot be made. It reads no file that git does not track, which may hold a secret."""
        if not self.is_tracked(anchor.path):
            return "it is not a file or folder that git tracks in this project, reached through no symlink"
        if not anchor.text:
            return None
        content = (self._files.read(anchor.path, limits.NOTE_BYTES) or b"").decode(errors="replace")
        return None if anchor.is_held_by(content) else "the file does not hold that text"

    def named_in(self, text: str) -> list[str]:
        """Returns the tracked paths that a text names. A plain word, such as `tests`, is taken for a word."""
        words = [word.rstrip(".!?") for word in _WORD.findall(text)]
        written = [word for word in words if "/" in word or "." in word]
        # In a code span, a path may hold spaces, and a file's name may be a plain word.
        for span in _CODE.findall(text):
            if "/" in span or (self._store and self._files.kind(span) == FILE):
                written.append(span)
        paths = dict.fromkeys(path.removeprefix("./").rstrip("/") for path in written)
        return [path for path in paths if self.is_tracked(path)][:_MOST_NAMED]

    def is_tracked(self, path: str) -> bool:
        if not self._store or not is_project_path(path):
            return False
        return self._files.kind(path) in (FILE, FOLDER) and path in self._tracked

    def holding(self, text: str) -> list[str]:
        """Returns the tracked files, outside the store, that hold some literal text."""
        if not self._store:
            return []
        search = ("grep", "--files-with-matches", "-z", "-I", "--no-color", "--fixed-strings", "-e", text)
        found = Git(self._store.project).attempt("-c", "grep.fullName=false", *search).stdout
        paths = filter(None, os.fsdecode(found).split("\0"))
        project, inside = Path(self._store.project), self._store.path
        return [path for path in paths if not (project / path).is_relative_to(inside)]

    @cached_property
    def _tracked(self) -> set[str]:
        """Returns the regular files that git tracks, and every folder above one."""
        assert self._store
        paths = set()
        for entry in Git(self._store.project).paths("ls-files", "--stage"):
            # Other modes are symlinks and submodules.
            path = entry.partition("\t")[2] if entry.startswith("100") else ""
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
        return paths
