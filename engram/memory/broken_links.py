"""Fixing a memory's links to the project: its anchors, its globs and the passage that it follows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from engram.approval.drafting import TrackedFiles
from engram.formats.globs import fixed_folders
from engram.formats.memory_keys import Body, Load, parse_anchor, read_follows, read_lines
from engram.guards.guard import Guard
from engram.index.database import VerifiedMemory
from engram.recall.moved_files import Renames
from engram.recall.project_files import CheckedOutFiles
from engram.recall.staleness import Stale, StaleKind, guidance_in
from engram.recall.view import View

PASSAGES = (StaleKind.PASSAGE, StaleKind.IMPORTED_PASSAGE)
LINKS = (StaleKind.ANCHOR_PATH, StaleKind.ANCHOR_TEXT, StaleKind.SCOPE, *PASSAGES)


@dataclass
class Repair:
    """The changes that leave a memory with no broken link."""

    fields: dict[str, Any] = field(default_factory=dict)
    # None if the text stays as it is.
    body: Body | None = None
    # The new name of each path that has moved.
    moves: dict[str, str] = field(default_factory=dict)
    # What could not be fixed, in words.
    dropped: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class LinkFixer:
    """Follows each broken link to its new name, and drops it if it has none."""

    def __init__(self, view: View) -> None:
        store = view.open_stores[0].store
        self.renames = Renames(store)
        self._tracked = TrackedFiles(store)
        self._files = CheckedOutFiles(store.project)

    def repair(self, entry: VerifiedMemory, reasons: Sequence[Stale]) -> Repair:
        """Works out the repair for these reasons. Those that are about dates or other memories are left alone."""
        repair = Repair()
        for stale in reasons:
            if stale.kind in (StaleKind.ANCHOR_PATH, StaleKind.ANCHOR_TEXT):
                self._fix_anchor(repair, entry.fields, stale.subject)
            elif stale.kind == StaleKind.SCOPE:
                self._fix_glob(repair, entry.fields, stale.subject)
            elif stale.kind in PASSAGES:
                self._fix_follows(repair, entry.fields, stale.subject)
        if repair.moves:
            # An anchor names one file, while a guard may name the folder that moved with it.
            for glob in read_lines(entry.fields.get("guard_paths")):
                repair.moves |= self._moved_folders(glob)
            _carry_moves(repair, entry)
        _keep_narrow(repair, entry.fields)
        return repair

    def _fix_anchor(self, repair: Repair, fields: Mapping[str, Any], written: str) -> None:
        anchor = parse_anchor(written)
        assert anchor
        path = self.renames.new_name(anchor.path)
        fixed = []
        if path:
            repair.moves[anchor.path] = path
        if path and not self._tracked.fault_of(anchor._replace(path=path)):
            fixed.append(str(anchor._replace(path=path)))
        else:
            repair.dropped.append(f"the anchor {written}")
        anchors = []
        for line in read_lines(repair.fields.get("anchors", fields.get("anchors"))):
            anchors += fixed if parse_anchor(line) == anchor else [line]
        repair.fields["anchors"] = list(dict.fromkeys(anchors)) or None

    def _moved_folders(self, glob: str) -> dict[str, str]:
        moves = {}
        for folder in filter(None, fixed_folders(glob)):
            path = self.renames.new_name(folder)
            if path:
                moves[folder] = path
        return moves

    def _fix_glob(self, repair: Repair, fields: Mapping[str, Any], glob: str) -> None:
        moves = self._moved_folders(glob)
        fixed = _renamed(glob, moves, is_path=True)
        globs = list(read_lines(repair.fields.get("applies_to", fields.get("applies_to"))))
        if fixed != glob and self._files.has_match(fixed):
            repair.moves |= moves
            globs = [fixed if other == glob else other for other in globs]
        else:
            repair.dropped.append(f"the glob {glob}")
            globs = [other for other in globs if other != glob]
        repair.fields["applies_to"] = list(dict.fromkeys(globs)) or None

    def _fix_follows(self, repair: Repair, fields: Mapping[str, Any], file: str) -> None:
        follows, path = read_follows(fields), self.renames.new_name(file)
        if follows and path and guidance_in(path, self._files).holds(follows.hash):
            repair.moves[file] = path
            repair.fields["follows"] = str(follows._replace(path=path))
        else:
            repair.dropped.append(f"its link to {file}")
            repair.fields["follows"] = None


def _carry_moves(repair: Repair, entry: VerifiedMemory) -> None:
    """Gives the new names to the text and the guard too, which would otherwise go on naming what is gone."""
    for key in ("guard_paths", "applies_to"):
        globs = list(read_lines(repair.fields.get(key, entry.fields.get(key))))
        renamed = [_renamed(glob, repair.moves, is_path=True) for glob in globs]
        if renamed != globs:
            repair.fields[key] = renamed
    body = Body(*(_renamed(part, repair.moves, is_path=False) for part in entry.body))
    if body != entry.body:
        repair.body = body


def _keep_narrow(repair: Repair, fields: Mapping[str, Any]) -> None:
    """Keeps a memory that loses its last glob from being said, or enforced, everywhere."""
    if "applies_to" not in repair.fields or any(glob[0] != "!" for glob in repair.fields["applies_to"] or ()):
        return
    guard = Guard(fields)
    if guard.checks_lines or guard.run:
        del repair.fields["applies_to"]
        repair.warnings.append("Its `applies_to` stays, though it matches nothing, or it would guard every file.")
        return
    repair.fields["applies_to"] = None
    if "load" not in fields:
        repair.fields["load"] = Load.MATCHED.value
    repair.warnings.append("It no longer applies to any files in particular. To name some, use `engram edit`.")


def _renamed(text: str, moves: Mapping[str, str], is_path: bool) -> str:
    """Replaces each old path where it stands whole. In prose, a folder such as `billing` needs its slash."""
    patterns = []
    for old in sorted(moves, key=len, reverse=True):
        is_a_word = not is_path and "/" not in old and "." not in old
        patterns.append(re.escape(old) + ("(?=/)" if is_a_word else ""))
    if not patterns:
        return text
    whole_path = rf"(?<![\w/.-])(\.?/|)({'|'.join(patterns)})(?![\w-]|\.\w)"
    return re.sub(whole_path, lambda match: match[1] + moves[match[2]], text)
