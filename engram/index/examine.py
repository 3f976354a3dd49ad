"""Reading memory files, putting them to the verifier, and recording the result in the index."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

from engram import limits
from engram.errors import Refused
from engram.formats.body import Body
from engram.formats.layout import trace_path
from engram.formats.memory import Memory, parse_memory
from engram.git.tree_tree import Tree
from engram.index import fulltext
from engram.index.ledger import Ledger
from engram.index.row_writer import RowWriter
from engram.progress import tracked
from engram.text import content_hash, decode, normalise
from engram.trust import files as rules
from engram.trust.authority import Authority, Pin
from engram.trust.problems import OK, FileState, FileStatus
from engram.trust.verifier import History

_NOTHING = Memory({}, Body("", ""))


class Refreshable(Protocol):
    """What a refresh needs of an index."""

    db: sqlite3.Connection
    tree: Tree
    pin: Pin
    searchable: bool

    def state(self) -> dict[str, str]: ...

    def file_hash(self, path: str) -> str: ...

    def changed_watched_files(self) -> set[str]: ...


class _File(NamedTuple):
    path: str
    sha256: str | None
    memory: Memory
    finding: FileState


def examine(index: Refreshable, authority: Authority, touched: Mapping[str, set[str]]) -> None:
    """Judges afresh each id in `touched`, which gives any paths that are new for it."""
    examiner = _Examiner(index, authority)
    new_paths = {identifier: paths | examiner.forget(identifier) for identifier, paths in touched.items()}
    items = tracked(sorted(new_paths.items()), "Checking memory", long_from=5000)
    documents = (document for item in items for document in examiner.record(*item))
    if index.searchable:
        fulltext.add(index.db, documents)
    else:
        for _ in documents:
            pass


class _Examiner:
    def __init__(self, index: Refreshable, authority: Authority) -> None:
        self._index = index
        self._db = index.db
        self._authority = authority
        self._ledger = Ledger(index.db, authority)
        self._trace_hashes: dict[str, str] = {}
        # Without those that are gone, or are now reached through a symlink.
        self._folders = {path for (path,) in self._db.execute("SELECT path FROM folders")}
        self._rows = RowWriter(self._db, authority, index.tree)

    def forget(self, identifier: str) -> set[str]:
        """Drops what is recorded about an id, and returns the paths where it was."""
        if identifier:
            self._db.execute("DELETE FROM watched WHERE id = ?", (identifier,))
        return self._rows.forget(identifier)

    def record(self, identifier: str, paths: set[str]) -> Iterator[fulltext.IndexedDocument]:
        history = self._ledger.history_of(identifier)
        files: list[_File] = []
        for path in sorted(paths):
            file = self._judge(identifier, path, history)
            if file and file.finding == OK and any(earlier.finding == OK for earlier in files):
                file = file._replace(finding=rules.SECOND_COPY)
            if file:
                files.append(file)
        absence = None if files else rules.judge_absence(history, self._authority)
        if absence:
            files.append(_File(f"memory/{identifier}.md", None, _NOTHING, absence))
        for file in files:
            document = self._rows.insert(identifier, *file, history)
            if document:
                yield document

    def _judge(self, identifier: str, path: str, history: History) -> _File | None:
        tree = self._index.tree
        data = tree.read(path, limits.MEMORY_BYTES)
        if data is None:
            folder, _, name = path.rpartition("/")
            listed = (entry.encode(errors="replace").decode() for entry in tree.entries(folder))
            if name not in listed or folder not in self._folders:
                return None
            return _File(path, "", _NOTHING, rules.UNREADABLE)
        if path.rpartition("/")[0] not in self._folders or (path.endswith("/.gitkeep") and not normalise(data).strip()):
            return None
        sha256 = content_hash(data)
        try:
            memory = parse_memory(decode(data, path, limits.MEMORY_BYTES), path)
            finding = rules.judge_file(path, sha256, memory.fields, history, self._authority)
        except Refused as error:
            cause = _without_quotation(str(error).removeprefix(path))
            memory, finding = _NOTHING, rules.judge_unparsed(cause, history)
        if finding == OK:
            finding, trace = rules.judge_evidence(memory.fields.get("evidence_refs", ()), self._hash_of_trace)
            if trace:
                self._watch(trace_path(trace), identifier, self._hash_of_trace(trace))
        # A revoked key can leave thousands of files, and only a new receipt can mend them.
        if finding.status not in (FileStatus.OK, FileStatus.REVOKED):
            self._watch(path, identifier, self._index.file_hash(path))
        return _File(path, sha256, memory, finding)

    def _hash_of_trace(self, trace: str) -> str:
        if trace not in self._trace_hashes:
            self._trace_hashes[trace] = self._index.file_hash(trace_path(trace))
        return self._trace_hashes[trace]

    def _watch(self, path: str, identifier: str, sha256: str) -> None:
        self._db.execute("REPLACE INTO watched VALUES (?, ?, ?)", (path, identifier, sha256))


def _without_quotation(message: str) -> str:
    """Takes an unapproved file's own words out of a message, since a search passes it on to agents."""
    quotation = re.compile(r"(?s)`.*`")
    return quotation.sub(lambda m: m[0] if re.fullmatch(r"`[\w-]{1,20}`", m[0]) else "`…`", message).lstrip(",: ")
