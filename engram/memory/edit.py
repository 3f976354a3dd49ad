"""Editing a memory: through a copy, or by approving files that someone wrote, changed or deleted by hand."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from engram import limits
from engram.approval.consent import ConsentOptions, read_consent
from engram.approval.drafting import Drafter, change_to, described
from engram.approval.evidence import excerpt
from engram.approval.flow import seek_approval
from engram.approval.inbox import keep_edit
from engram.approval.plan import Revisions, Verdict, route_of
from engram.approval.preview import file_diff
from engram.approval.results import Action, Change, Choice, Item, Plan
from engram.approval.verdicts import (
    Decision,
    Neighbours,
    in_conflict,
    lookalikes,
    outranks,
    rivals_for_key,
    with_dependencies_checked,
)
from engram.errors import Refused
from engram.formats.candidate import Candidate
from engram.formats.layout import ARCHIVE_FOLDER, TYPE_FOLDERS, trace_path
from engram.formats.memory import id_of_path, parse_memory, slug
from engram.formats.memory_keys import read_body, read_lines, title_for
from engram.formats.policy import TEAM_SOURCE
from engram.formats.trace import is_trace_id, trace_id
from engram.formats.writing import edit_memory
from engram.gates.content import check_text
from engram.gates.paths import is_safe_id
from engram.git.location import shown_path
from engram.git.repository import Git, find_version
from engram.guards.guard import Guard
from engram.index.database import OpenStore, VerifiedMemory
from engram.index.ledger import Ledger
from engram.index.queries import ALL, BAD, VERIFIED, MemoryRow, Order
from engram.memory.lifecycle import earlier_version_item
from engram.recall.verify import recheck_cached_files
from engram.recall.view import Stores, View
from engram.text import decode, with_line_feeds
from engram.trust.problems import FileStatus
from engram.trust.verifier import History, Version


class _OutdatedCopy(Refused):
    """An edit that began before the memory's last approval, and would undo it."""


def content(stores: Stores, id: str) -> str:
    """Returns a memory's whole file, as approved."""
    return stores.read(lambda view: view.require(id).content)


def edit(stores: Stores, id: str, content: str, **consent: Unpack[ConsentOptions]) -> Plan:
    """Plans `content`, a whole file, as the next version of a memory. An edit that is not saved is kept."""
    checked = read_consent(consent)

    def build(view: View, _: Revisions) -> Plan:
        if content.replace("\r\n", "\n") == view.require(id).content:
            return Plan(message="Nothing was changed.")
        _refuse_outdated_copy(view.require(id), content)
        edits = HandEdits(view)
        items = [edit_item(view, edits, 1, id, content)]
        return Plan(with_dependencies_checked(items, edits.known), today=view.today)

    entry = stores.read(lambda view: view.require(id))
    if checked.dry_run or content == entry.content:
        return seek_approval(stores, build, checked)
    copy = keep_edit(entry.store, f"{entry.id}.md", content)
    try:
        plan = seek_approval(stores, build, checked)
    except _OutdatedCopy as error:
        raise Refused(f"{error} Your edit is kept in {copy}.") from None
    if plan.commit:
        os.unlink(copy)
        return plan
    return replace(plan, message=f"{plan.message} Your edit is kept in {copy}.")


def _refuse_outdated_copy(entry: VerifiedMemory, content: str) -> None:
    try:
        copied = int(parse_memory(content, entry.id).fields["revision"])
        current = int(entry.fields["revision"])
    except (Refused, KeyError, TypeError, ValueError):
        # The plan says what is wrong with such a file.
        return
    if copied < current:
        raise _OutdatedCopy(
            f"{entry.id} is at revision {current}, and this is an edit of revision {copied}, which would undo the "
            f"later change. Run `engram edit {entry.id}` again."
        )


def edit_item(view: View, edits: HandEdits, n: int, identifier: str, content: str) -> Item:
    """Plans a whole file as the next version of a memory."""
    entry = view.require(identifier)
    opened = view.opened(entry.store)
    assert opened
    return edits.of_text(n, opened, entry.path, content.encode(errors="surrogateescape"), "it was edited")


# Plans for memory files that someone wrote, edited or deleted by hand.

_RESTORE, _KEEP = "restore", "keep"
_CHOICES = (Choice(_RESTORE, "bring back its last good version"), Choice(_KEEP, "approve what the revoked key did"))


def failing_files(view: View) -> list[tuple[OpenStore, MemoryRow]]:
    """Lists the files that fail verification. It hashes them all, since the index only notices an edit in a hit."""
    for opened in view.open_stores:
        recheck_cached_files(opened.index)
    return list(view.select(BAD, Order.PATH))


class HandEdits:
    """Plans whole files as memory. `known` gathers the drafts, for later items to be compared with."""

    def __init__(self, view: View, known: Neighbours | None = None) -> None:
        self._view = view
        self._drafter = Drafter(view)
        self.known = known or Neighbours(view)

    def of_files(self, files: Sequence[tuple[OpenStore, MemoryRow]], choices: Mapping[int, str]) -> list[Item]:
        """Plans the files that fail verification, numbered from 1.

        What a revoked key changed goes back to its last good version, unless the person chooses to keep the change.
        What that key added in its place goes with it.
        """
        restored: dict[str, Item] = {}
        for n, (opened, row) in enumerate(files, 1):
            good = _last_good_version(opened, row)
            if good and row.id not in restored:
                restored[row.id] = self._of_revoked_change(n, opened, row, good, choices.get(n, _RESTORE))
        replaced = {row.id: _replaced_by(opened, row) for opened, row in files} if restored else {}
        planned = {item.n: item for item in restored.values()}
        items = []
        for n, (opened, row) in enumerate(files, 1):
            originals = [restored[name] for name in _ancestors(row.id, replaced) if name in restored]
            originals = [item for item in originals if item.writes and item.chosen == _RESTORE]
            if n in planned:
                items.append(planned[n])
            elif originals:
                items.append(_removal_of_replacement(n, opened, row, originals))
            else:
                items.append(self.of_file(n, opened, row))
        return items

    def _of_revoked_change(self, n: int, opened: OpenStore, row: MemoryRow, good: Version, word: str) -> Item:
        if word == _KEEP:
            item = self.of_file(n, opened, row)
        else:
            paths = [row.path] if row.sha256 else self._tracked_paths(opened, row.id)
            try:
                item = earlier_version_item(self._view, opened, n, row.id, good, paths)
            except Refused as error:
                item = Item(n, "memory", row.id, row.id, blocked=str(error))
            else:
                reason = "a revoked key changed it, and this is its last good version"
                now = opened.index.tree.read(row.path, limits.MEMORY_BYTES) or b""
                diff = file_diff(now.decode(errors="replace"), item.changes[0].content or "")
                item = replace(item, reason=reason, diff=diff)
        return replace(item, choices=list(_CHOICES), chosen=word)

    def of_file(self, n: int, opened: OpenStore, row: MemoryRow) -> Item:
        """Plans to approve a file as it is on disk, or its deletion."""
        name = shown_path(opened.store.file(row.path))
        if row.sha256 is None and row.status in (FileStatus.MISSING, FileStatus.REVOKED, FileStatus.FORKED):
            change = Change(opened.store, row.id, Action.REMOVE, row.source, row.path, None)
            reason = "its file was deleted by hand; `engram restore` brings it back"
            # As a SUPERSEDE, it takes a person to approve it.
            item = Item(n, "memory", row.id, row.id, Verdict.SUPERSEDE, reason=reason, action=Action.REMOVE, path=name)
            item.changes.append(replace(change, vacated=tuple(self._tracked_paths(opened, row.id))))
            return item
        data = opened.index.tree.read(row.path, limits.MEMORY_BYTES)
        is_second_copy = row.sha256 in [other.sha256 for other in opened.memories.rows(VERIFIED.with_id(row.id))]
        if data is None or not row.path.endswith(".md") or row.status == FileStatus.MISSING or is_second_copy:
            return Item(n, "memory", "", blocked=f"{name} is {row.status}: {row.detail}. See `engram verify`.")
        return self.of_text(n, opened, row.path, data, f"it is {row.status}")

    def of_text(self, n: int, opened: OpenStore, path: str, data: bytes, reason: str) -> Item:
        """Plans `data` as the file at `path`. If a gate refuses it, the item is blocked."""
        name = shown_path(opened.store.file(path))
        item = Item(n, "memory", "", reason=reason, path=name)
        # A step that refuses leaves `item` as the steps before it made it, and the blocked item shows that much.
        try:
            item, entry = self._drafted(item, opened, path, with_line_feeds(decode(data, name, limits.MEMORY_BYTES)))
            rivals = self._rivals(entry)
            item = self._with_key_settled(item, entry, rivals)
            if item.blocked:
                raise Refused(item.blocked)
            retired = [self._drafter.supersede(item, rival, entry) for rival in rivals]
        except Refused as error:
            blocked = str(error) if name in str(error) else f"{name}: {error}"
            return replace(item, blocked=blocked, changes=[], files={})
        for draft in (entry, *retired):
            self.known.put(draft, n)
        return replace(item, old_text=rivals[0].body.text) if rivals else item

    def _drafted(self, item: Item, opened: OpenStore, path: str, content: str) -> tuple[Item, VerifiedMemory]:
        """Returns the item with the change that writes this file, and the memory that the file becomes."""
        check_text(content)
        if re.search(r"(?m)^<{7} ", content) and re.search(r"(?m)^>{7} ", content):
            raise Refused("it still has merge markers. Edit it to what is right, finish the merge, then review it.")
        identifier = id_of_path(path) if is_safe_id(id_of_path(path)) else slug(id_of_path(path))
        namesakes = list(self._view.select(ALL.with_id_like(identifier)))
        if self.known.is_drafted(identifier) or any(
            row.path != path and (s is not opened or row.id != identifier or identifier != id_of_path(path))
            for s, row in namesakes
        ):
            raise Refused("path safety: another memory has this name, in this or another letter case. Rename it.")
        history = Ledger.of(opened.index).history_of(identifier)
        approved = self._approved_text(opened, identifier, history)
        completed = edit_memory(content, self._completion(item, opened, path, content, identifier, history, approved))
        if approved:
            completed = _with_heading_that_follows(item, approved, completed)
        entry = self._drafter.entry(opened.store, completed, path)
        self._check_place(entry)
        if entry.is_active and entry.fields["type"] == "rule":
            Guard(entry.fields).check()
        item = replace(
            described(item, entry),
            verdict=Verdict.UPDATE if approved else Verdict.ADD,
            target=identifier if approved else None,
            diff=file_diff(approved or "", entry.content),
            hints=lookalikes(self.known, entry) if not approved and entry.is_active else [],
        )
        others = [row.path for _, row in namesakes if row.is_verified]
        item.changes.append(change_to(entry, Action.UPDATE if history.versions else Action.ADD, path, *others))
        return item, entry

    def _approved_text(self, opened: OpenStore, identifier: str, history: History) -> str | None:
        entry = self._view.get(identifier)
        if entry:
            return entry.content
        counting = [v for v in history.versions if v.receipt in history.counting] or history.versions
        sha256 = counting[-1].sha256 if counting else None
        return find_version(opened.store, identifier, sha256) if sha256 else None

    def _completion(
        self,
        item: Item,
        opened: OpenStore,
        path: str,
        content: str,
        identifier: str,
        history: History,
        approved: str | None,
    ) -> dict[str, Any]:
        """Returns the keys that a hand-written file may leave out, and those that every new version changes."""
        fields, body = parse_memory(content, item.path)
        if not body.text.strip():
            raise Refused("it has no text. Write some, or delete the file.")
        view = self._view
        folder = path.split("/")[1]
        owners = [name for name, source in view.policy.sources.items() if source.folder == folder]
        source = fields.get("source") or (history.heads[0].source if history.heads else [*owners, TEAM_SOURCE][0])
        defaults = {
            "schema_version": 3,
            "id": identifier,
            "type": next((kind for kind, name in TYPE_FOLDERS.items() if name == folder), "knowledge"),
            "scope": "global" if opened.store.personal else "workspace",
            "visibility": view.source(source).visibility,
            "source": source,
            "confidence": "high",
            "lifecycle": "archived" if folder == ARCHIVE_FOLDER else "active",
            "created": view.today,
        }
        before = parse_memory(approved, item.path).fields if approved else {}
        revisions = [r for r in (before.get("revision"), len(history.versions)) if isinstance(r, int)]
        changes = {key: value for key, value in defaults.items() if key not in fields}
        changes |= {"id": identifier, "revision": max(revisions) + 1, "updated": view.today}
        if "source_files" in fields and (
            "source_hashes" not in fields or (before and before.get("source_files") != fields["source_files"])
        ):
            changes["source_hashes"] = self._drafter.source_hashes(fields["source_files"])
        for trace in fields.get("evidence_refs", ()):
            if not is_trace_id(trace) or trace_id(opened.index.tree.read(trace_path(trace)) or b"") != trace:
                raise Refused("hash integrity: `evidence_refs` names a trace that is not in the store. Drop it.")
        if not fields.get("evidence_refs"):
            statement = excerpt([body.text], f"{identifier}.md", str(defaults["scope"]), "statement")
            item.files[opened.store, trace_path(statement.id)] = statement.content
            changes["evidence_refs"] = [statement.id]
        return changes

    def _check_place(self, entry: VerifiedMemory) -> None:
        source = self._view.source(entry.source)
        if not source.owner:
            raise Refused(f"policy: there is no source `{entry.source}`. See `engram policy show`.")
        if source.visibility != entry.visibility:
            raise Refused(f"policy: {entry.source} holds {source.visibility} memory. Correct `visibility` or `source`.")
        if entry.fields["scope"] == "global" and not entry.store.personal:
            raise Refused("policy: global memory lives in the personal store. Save it with --scope global.")

    def _rivals(self, entry: VerifiedMemory) -> list[VerifiedMemory]:
        key = entry.fields.get("key", "") if entry.is_active else ""
        holders = rivals_for_key(self._view, self.known, key, entry.source, entry.fields.get("applies_to", ()))
        return [rival for rival in holders if rival.id != entry.id]

    def _with_key_settled(self, item: Item, entry: VerifiedMemory, rivals: Sequence[VerifiedMemory]) -> Item:
        """Returns the item as a SUPERSEDE of the others that hold its key, or blocked if one of them outranks it."""
        if not rivals:
            return item
        key = entry.fields["key"]
        place = route_of(entry)
        reason = f"both answer the key `{key}`"
        stronger = [rival for rival in rivals if outranks(self._view, rival, place)]
        if stronger:
            candidate = Candidate(entry.fields["type"], entry.body.text, key=key)
            return in_conflict(self._view, item, candidate, place, Decision(Verdict.CONFLICT, reason, stronger))
        linked = [rival.id for rival in rivals if rival.store == entry.store]
        if linked:
            content = edit_memory(entry.content, {"supersedes": [*entry.fields.get("supersedes", ()), *linked]})
            item.changes[0] = replace(item.changes[0], content=content)
        return replace(item, verdict=Verdict.SUPERSEDE, target=rivals[0].id, reason=reason)

    def _tracked_paths(self, opened: OpenStore, identifier: str) -> list[str]:
        store = opened.store
        listed = Git.of(store).paths("ls-files", "--", f":(glob){store.prefix}memory/**/{identifier}.md")
        return [path.removeprefix(store.prefix) for path in listed]


def _last_good_version(opened: OpenStore, row: MemoryRow) -> Version | None:
    """Returns what counted before a revoked key changed a memory. None if nothing did, or a person has edited it."""
    if row.status != FileStatus.REVOKED:
        return None
    history = Ledger.of(opened.index).history_of(row.id)
    good = [version for version in history.versions if version.receipt in history.counting]
    return good[-1] if good and row.sha256 in (None, history.heads[0].sha256) else None


def _replaced_by(opened: OpenStore, row: MemoryRow) -> list[str]:
    """Returns the ids that a revoked memory says that it supersedes."""
    data = opened.index.tree.read(row.path, limits.MEMORY_BYTES)
    if row.status != FileStatus.REVOKED or data is None:
        return []
    try:
        fields = parse_memory(decode(data, row.path, limits.MEMORY_BYTES), row.path).fields
    except Refused:
        return []
    return list(read_lines(fields.get("supersedes")))


def _ancestors(identifier: str, replaced: Mapping[str, list[str]]) -> list[str]:
    """Lists what a memory replaced, what those replaced, and so on."""
    found = [identifier]
    for name in found:
        found += [older for older in replaced.get(name, ()) if older not in found]
    return found[1:]


def _removal_of_replacement(n: int, opened: OpenStore, row: MemoryRow, originals: Sequence[Item]) -> Item:
    reason = f"a revoked key put it in the place of {originals[0].id}, so the file is removed"
    item = Item(n, "memory", row.id, row.id, Verdict.UPDATE, reason=reason, action=Action.REMOVE)
    content = (opened.index.tree.read(row.path, limits.MEMORY_BYTES) or b"").decode(errors="replace")
    item = replace(item, path=shown_path(opened.store.file(row.path)), diff=file_diff(content, ""))
    item.changes.append(Change(opened.store, row.id, Action.REMOVE, row.source, row.path, None))
    for original in originals:
        item.needs.add(original.n)
        original.needs.add(n)
    return item


def _with_heading_that_follows(item: Item, approved: str, content: str) -> str:
    """Renews a heading that was made from the old text. A heading of the person's own stays, with a warning."""
    old, new = read_body(approved), read_body(content)
    if new.text == old.text or new.title != old.title:
        return content
    if old.title != title_for(old.text):
        item.warnings.append(f"The text changes, and the heading stays: {old.title}")
        return content
    header, closing, body = content.partition("\n---\n")
    return header + closing + body.replace(f"# {old.title}", f"# {title_for(new.text)}", 1)
