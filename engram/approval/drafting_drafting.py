"""Making the next version of a memory. Every version passes the gates here, as the bytes to be signed."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from engram.approval.plan import Action, Change, Item
from engram.capture.sanitise import without_private
from engram.errors import Refused
from engram.formats.body import Body
from engram.formats.frontmatter import Frontmatter, Lifecycle
from engram.formats.memory import home_folder, parse_memory
from engram.formats.memory_writer import edit_memory
from engram.gates.content import check_fields, check_text
from engram.git.files import check_writable
from engram.git.location import Store
from engram.git.repository import Git
from engram.git.tree_tree import DiskTree
from engram.index.open_store import VerifiedMemory
from engram.recall.explain import source_hash
from engram.recall.view import View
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
        item.old_text = item.old_text or old.body.text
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


def describe(item: Item, entry: VerifiedMemory) -> Item:
    """Shows in the preview what the entry holds."""
    item.id, item.type, item.text, item.path = (entry.id, entry.fields["type"], entry.body.text, entry.shown_path)
    item.scope, item.visibility, item.source = entry.fields.get("scope", ""), entry.visibility, entry.source
    item.details = {key: value for key, value in entry.fields.items() if value and key not in _ROUTINE_FIELDS}
    for key, usual in (("confidence", "high"), ("lifecycle", "active")):
        if item.details.get(key) == usual:
            del item.details[key]
    if entry.body.context:
        item.details["context"] = entry.body.context
    if not entry.body.text.lstrip("#>-* ").startswith(entry.body.title.rstrip("…")):
        item.details["title"] = entry.body.title
    return item


def item_for(n: int, entry: VerifiedMemory, **values: Any) -> Item:
    return describe(Item(n, "", "", **values), entry)


def warn_of_dependents(item: Item, view: View, identifier: str) -> None:
    dependents = view.dependents(identifier)
    if dependents:
        item.warnings.append(f"These depend on {identifier} and become stale: {', '.join(dependents)}")
