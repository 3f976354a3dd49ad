"""Why a memory may no longer be true. It is worked out when the memory is served, and is never stored."""

import json
from collections.abc import Iterator, Mapping
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from engram.formats.layout import trace_path
from engram.git.tree import FILE, FOLDER
from engram.index.database import OpenStore, VerifiedMemory
from engram.index.queries import ACTIVE
from engram.recall.view import View
from engram.text import content_hash
from engram.trust.serving import is_in_date, survives_broken_passage

# Most memories rest on no file, so a search imports these only when one does.
if TYPE_CHECKING:
    from engram.recall.moved_files import LostScopes
    from engram.recall.project_files import GuidanceText, ProjectFiles

# How many names a search or a hook looks at for a file that a glob covers, before it takes one for granted.
_QUICK_LOOK, _THOROUGH_LOOK = 100, 200_000
_TRACE_HEAD_BYTES = 1000


class StaleKind(StrEnum):
    EXPIRED = "expired"
    REVIEW_DUE = "review due"
    SOURCE_FILE = "source file"
    PREREQUISITE = "prerequisite"
    ANCHOR_PATH = "anchor path"
    ANCHOR_TEXT = "anchor text"
    SCOPE = "scope"
    # The passage that it `follows` is gone or changed.
    PASSAGE = "passage"
    # The same, for a memory that was taken from guidance without `follows`.
    IMPORTED_PASSAGE = "imported passage"


class Stale(NamedTuple):
    kind: StaleKind
    # The day, path, id, anchor or glob that it is about, as the frontmatter has it.
    subject: str
    words: str


class Staleness:
    """Finds why memories are stale, reading each project file once. With `thorough`, it searches large folders too."""

    def __init__(self, view: View, thorough: bool = False) -> None:
        self._view = view
        self._most_looked_at = _THOROUGH_LOOK if thorough else _QUICK_LOOK
        self._guidance: dict[tuple[str, bool], GuidanceText] = {}
        self._matching: dict[str, bool] = {}
        self._imports: dict[str, dict[str, Any] | None] = {}

    def of(self, entry: VerifiedMemory) -> list[Stale]:
        fields = self._view.readable_fields(entry)
        reasons = [*self._overdue(fields), *self._changed_sources(fields), *self._lost_prerequisites(fields)]
        if entry.is_active and self._is_about_this_project(entry):
            if "anchors" in fields:
                reasons += broken_anchors(fields, self._files)
            reasons += self._lost_globs(entry)
            reasons += self._lost_passage(entry)
        return reasons

    def of_all(self) -> list[tuple[VerifiedMemory, list[Stale]]]:
        """Lists the active memories that are stale, with why. Only the files of those are hashed."""
        found = []
        for opened in self._view.open_stores:
            imports = [trace for trace in opened.memories.last_traces() if self._import_record(opened, trace)]
            for row in opened.memories.rows(self._view.visible(opened).within(ACTIVE).resting_on_something(imports)):
                if self.of(opened.unchecked(row)):
                    found += [(entry, self.of(entry)) for entry in self._view.admitted(opened, [row])]
        return sorted(found, key=lambda pair: pair[0].id)

    def is_switched_off(self, entry: VerifiedMemory) -> bool:
        """Says whether `load` and the hooks leave a memory out, because the passage that it follows is gone."""
        if "follows" not in entry.fields or survives_broken_passage(entry.fields, self._view.source_of(entry)):
            return False
        lost = self._lost_passage(entry) if self._is_about_this_project(entry) else []
        return any(stale.kind == StaleKind.PASSAGE for stale in lost)

    def hash_of(self, path: str) -> str | None:
        data = self._files.read(path.removeprefix("./"))
        return None if data is None else content_hash(data)

    @cached_property
    def _files(self) -> "ProjectFiles":
        from engram.recall.project_files import CheckedOutFiles, ProjectFiles

        if self._view.past_tree:
            return ProjectFiles(self._view.past_tree)
        return CheckedOutFiles(self._view.open_stores[0].store.project)

    def _is_about_this_project(self, entry: VerifiedMemory) -> bool:
        """Tells whether its paths mean this project's. Those of an upstream, or of global memory, do not."""
        if entry.upstream or not self._view.workspace:
            return False
        return not entry.store.personal or "project" in entry.fields

    def _overdue(self, fields: Mapping[str, Any]) -> Iterator[Stale]:
        if not is_in_date(None, fields.get("valid_until"), self._view.today):
            yield Stale(StaleKind.EXPIRED, fields["valid_until"], f"it expired on {fields['valid_until']}")
        if not is_in_date(None, fields.get("review_after"), self._view.today):
            yield Stale(StaleKind.REVIEW_DUE, fields["review_after"], f"its review was due on {fields['review_after']}")

    def _changed_sources(self, fields: Mapping[str, Any]) -> Iterator[Stale]:
        recorded = dict(zip(fields.get("source_files", ()), fields.get("source_hashes", ()), strict=False))
        for path in fields.get("source_files", ()):
            now = self.hash_of(path)
            if now is None:
                yield Stale(StaleKind.SOURCE_FILE, path, f"{path} is gone")
            elif now != recorded.get(path, now).removeprefix("sha256:"):
                yield Stale(StaleKind.SOURCE_FILE, path, f"{path} has changed")

    def _lost_prerequisites(self, fields: Mapping[str, Any]) -> Iterator[Stale]:
        for identifier in fields.get("depends_on", ()):
            needed = self._view.find(identifier)
            if not needed or not needed.is_active:
                fate = f"was {needed.fields['lifecycle']}" if needed else "is gone or withheld"
                yield Stale(StaleKind.PREREQUISITE, identifier, f"its prerequisite {identifier} {fate}")

    def _lost_globs(self, entry: VerifiedMemory) -> list[Stale]:
        globs = entry.fields.get("applies_to")
        if not globs or self._view.past_tree:
            return []
        for glob in globs:
            if glob not in self._matching:
                self._matching[glob] = glob.startswith("!") or self._files.has_match(glob, self._most_looked_at)
        empty = _folder_globs(globs, [glob for glob in globs if not self._matching[glob]])
        return [_lost_glob(glob) for glob in empty if self._history.once_matched(glob, entry)]

    @cached_property
    def _history(self) -> "LostScopes":
        from engram.recall.moved_files import LostScopes
        from engram.recall.project_files import CheckedOutFiles

        return LostScopes(CheckedOutFiles(self._view.open_stores[0].store.project), self._view.open_stores)

    def _lost_passage(self, entry: VerifiedMemory) -> list[Stale]:
        fields = entry.fields
        if "follows" in fields:
            from engram.formats.memory_keys import read_follows

            follows = read_follows(fields)
            if follows and not self._guidance_in(follows.path, entry).holds(follows.hash):
                return self._passage_gone(StaleKind.PASSAGE, follows.path)
        # Once a person has edited or confirmed it, it rests on their word and not on the file.
        elif fields.get("revision", 1) == 1 and fields.get("evidence_refs"):
            opened = self._view.opened(entry.store)
            record = self._import_record(opened, fields["evidence_refs"][-1]) if opened else None
            if record and not all(map(self._guidance_in(record["source"], entry).holds_line, record["lines"])):
                return self._passage_gone(StaleKind.IMPORTED_PASSAGE, record["source"])
        return []

    def _passage_gone(self, kind: StaleKind, path: str) -> list[Stale]:
        if not self._files.kind(path) and self._files.is_out_of_sight(path):
            return []
        return [Stale(kind, path, f"{path} no longer says this")]

    def _guidance_in(self, path: str, entry: VerifiedMemory) -> "GuidanceText":
        key = path, entry.store.personal
        if key not in self._guidance:
            files = self._files.checkout_with(path) if entry.store.personal else self._files
            self._guidance[key] = guidance_in(path, files)
        return self._guidance[key]

    def _import_record(self, opened: OpenStore, trace: str) -> dict[str, Any] | None:
        """Returns the file and the lines that a trace holds, if it was taken from guidance."""
        if trace not in self._imports:
            self._imports[trace] = None
            tree, path = opened.index.tree, trace_path(trace)
            if b'"trust": "guidance"' in (tree.read(path, _TRACE_HEAD_BYTES) or b""):
                self._imports[trace] = _read_import(tree.read(path) or b"")
        return self._imports.get(trace)


def broken_anchors(fields: Mapping[str, Any], files: "ProjectFiles") -> list[Stale]:
    from engram.formats.memory_keys import read_anchors

    reasons = []
    for anchor in read_anchors(fields):
        if files.kind(anchor.path) not in (FILE, FOLDER):
            if not files.is_out_of_sight(anchor.path):
                reasons.append(Stale(StaleKind.ANCHOR_PATH, str(anchor), f"{anchor.path} is gone"))
        elif anchor.text and not anchor.is_held_by((files.read(anchor.path) or b"").decode(errors="replace")):
            reasons.append(Stale(StaleKind.ANCHOR_TEXT, str(anchor), f"{anchor.path} no longer holds `{anchor.text}`"))
    return reasons


def broken_between(fields: Mapping[str, Any], before: "ProjectFiles", after: "ProjectFiles") -> list[Stale]:
    """Lists what a change of the project breaks of a memory's anchors, globs and passage. It needs no history."""
    from engram.formats.memory_keys import read_follows

    already = broken_anchors(fields, before)
    reasons = [stale for stale in broken_anchors(fields, after) if stale not in already]
    globs = fields.get("applies_to", ())
    empty = [glob for glob in globs if not glob.startswith("!") and not after.has_match(glob)]
    reasons += [_lost_glob(glob) for glob in _folder_globs(globs, empty) if before.has_match(glob)]
    follows = read_follows(fields)
    if follows and before.read(follows.path) != after.read(follows.path):
        held, holds = (guidance_in(follows.path, files).holds(follows.hash) for files in (before, after))
        if held and not holds:
            reasons.append(Stale(StaleKind.PASSAGE, follows.path, f"{follows.path} no longer says this"))
    return reasons


def guidance_in(path: str, files: "ProjectFiles") -> "GuidanceText":
    from engram.recall.project_files import GuidanceText

    return GuidanceText((files.read_guidance(path) or b"").decode(errors="replace"))


def _folder_globs(globs: list[str], empty: list[str]) -> list[str]:
    """Keeps the empty globs that name a folder. The last `*.js` may go unremarked while some `*.ts` remain."""
    from engram.formats.globs import fixed_folders

    if all(glob in empty or glob.startswith("!") for glob in globs):
        return empty
    return [glob for glob in empty if any(fixed_folders(glob))]


def _lost_glob(glob: str) -> Stale:
    return Stale(StaleKind.SCOPE, glob, f"{glob} no longer matches any file")


def _read_import(data: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(data)
        source, lines = str(record["source"]), str(record["text"]).split("\n")
        # The file never held the lines in which something was redacted.
        for redaction in record["redactions"]:
            lines[redaction["line"] - 1] = ""
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    is_project_file = record.get("trust") == "guidance" and not source.startswith(("claude auto memory ", "statement"))
    return {"source": source, "lines": lines} if is_project_file else None
