"""Reading memory files, putting them to the verifier, and recording the result in the index."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from engram import limits
from engram.errors import Refused
from engram.gates.paths import collision_key
from engram.index import fulltext, tables
from engram.index.database import Index, row_checksum
from engram.progress import tracked
from engram.records.body import Body
from engram.records.memory import Memory, parse_memory
from engram.records.policy import VISIBILITIES, narrower
from engram.records.trace import is_trace_id, trace_path
from engram.text import content_hash, decode, normalise
from engram.trust.authority import Authority
from engram.trust.verifier import OK, Finding, History, judge_absence, judge_file

_NOTHING = Memory({}, Body("", ""))


class _File(NamedTuple):
    path: str
    sha256: str | None
    memory: Memory
    finding: Finding


def examine(index: Index, authority: Authority, touched: Mapping[str, set[str]]) -> None:
    """`touched` gives each id to judge afresh, with any paths that are new for it."""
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
    def __init__(self, index: Index, authority: Authority) -> None:
        self._index = index
        self._db = index.db
        self._authority = authority
        self._trace_hashes: dict[str, str] = {}
        # Without those that are gone, or are now reached through a symlink.
        self._folders = {path for (path,) in self._db.execute("SELECT path FROM folders")}
        self._is_empty = not self._db.execute("SELECT 1 FROM memories LIMIT 1").fetchone()

    def forget(self, identifier: str) -> set[str]:
        """Drops what is recorded about an id, and returns the paths where it was."""
        if self._is_empty:
            return set()
        rows = self._db.execute(
            "SELECT rowid, path FROM memories WHERE folded_id = ? AND id = ?",
            (collision_key(identifier), identifier),
        ).fetchall()
        for rowid, _ in rows:
            fulltext.remove(self._db, rowid)
            self._db.execute("DELETE FROM memories WHERE rowid = ?", (rowid,))
        if identifier:
            self._db.execute("DELETE FROM watched WHERE id = ?", (identifier,))
        return {path for _, path in rows}

    def record(self, identifier: str, paths: set[str]) -> Iterator[fulltext.Document]:
        history = tables.history_of(self._db, identifier, self._authority)
        files = [file for path in sorted(paths) if (file := self._judge(identifier, path, history))]
        for extra in [number for number, file in enumerate(files) if file.finding == OK][1:]:
            files[extra] = files[extra]._replace(finding=Finding("invalid", "it is a second copy of a memory"))
        if not files and (finding := judge_absence(history, self._authority)):
            files = [_File(f"memory/{identifier}.md", None, _NOTHING, finding)]
        for file in files:
            rowid = self._insert(identifier, file, history)
            fields, body = file.memory
            if body.text and fields.get("lifecycle", "active") == "active":
                labels = [*fields.get("tags", ()), *fields.get("triggers", ()), fields.get("key", "")]
                text = f"{body.text}\n{body.context}" if body.context else body.text
                date = str(fields.get("created", ""))
                yield fulltext.Document(rowid, body.title, text, " ".join(map(str, labels)), date)

    def _judge(self, identifier: str, path: str, history: History) -> _File | None:
        tree = self._index.tree
        data = tree.read(path, limits.MEMORY_BYTES)
        if data is None:
            folder, _, name = path.rpartition("/")
            listed = (entry.encode(errors="replace").decode() for entry in tree.entries(folder))
            if name not in listed or folder not in self._folders:
                return None
            return _File(path, "", _NOTHING, Finding("invalid", "it is a symlink, or not a readable file"))
        if path.rpartition("/")[0] not in self._folders or (path.endswith("/.gitkeep") and not normalise(data).strip()):
            return None
        sha256 = content_hash(data)
        try:
            memory = parse_memory(decode(data, path, limits.MEMORY_BYTES), path)
            finding = judge_file(path, sha256, memory.fields, history, self._authority)
        except Refused as error:
            memory, finding = _NOTHING, Finding("invalid", _without_quotation(str(error).removeprefix(path)))
            # Git's conflict markers often land in the frontmatter.
            if history.finding.status == "forked":
                finding = history.finding
        if finding == OK and not path.endswith(".md"):
            finding = Finding("invalid", "a memory's name ends in .md")
        if finding == OK:
            finding = self._check_evidence(identifier, memory.fields.get("evidence_refs", ()))
        # A revoked key can leave thousands of files, and only a new receipt can mend them.
        if finding.status not in ("ok", "revoked"):
            self._watch(path, identifier, self._index.file_hash(path))
        return _File(path, sha256, memory, finding)

    def _check_evidence(self, identifier: str, traces: list[Any]) -> Finding:
        for trace in traces:
            if not is_trace_id(trace):
                return Finding("invalid", "`evidence_refs` holds something that is not a trace id")
            if trace not in self._trace_hashes:
                self._trace_hashes[trace] = self._index.file_hash(trace_path(trace))
            sha256 = self._trace_hashes[trace]
            if sha256[:32] != trace[3:]:
                self._watch(trace_path(trace), identifier, sha256)
                return Finding("missing", f"its evidence {trace} {'was altered' if sha256 else 'is gone'}")
        return OK

    def _watch(self, path: str, identifier: str, sha256: str) -> None:
        self._db.execute("REPLACE INTO watched VALUES (?, ?, ?)", (path, identifier, sha256))

    def _insert(self, identifier: str, file: _File, history: History) -> int:
        fields, body = file.memory
        # A bad file's own word on its source is not taken over its receipt's.
        source_name = history.heads[0].source if history.heads else fields.get("source", "")
        source = self._authority.policy.sources.get(source_name)
        visibility = fields.get("visibility", source.visibility if source else "private")
        if visibility not in VISIBILITIES:
            visibility = "private"
        visibility = narrower(visibility, source.visibility) if source else visibility
        recorded = json.dumps(fields)
        row = (
            identifier,
            collision_key(identifier),
            file.path,
            file.sha256,
            *file.finding,
            history.current.receipt if history.current else None,
            fields.get("type"),
            source_name,
            visibility,
            fields.get("lifecycle", "active"),
            source.priority if source else 0,
            len(body.text) + len(body.context),
            fields["key"].casefold() if "key" in fields else None,
            *(str(fields[key]) if key in fields else None for key in _PLAIN_COLUMNS),
            *(json.dumps(fields[key]) if fields.get(key) else None for key in ("applies_to", "depends_on")),
            recorded,
            row_checksum(source_name, visibility, recorded),
        )
        return self._db.execute(f"INSERT INTO memories VALUES (NULL{', ?' * len(row)})", row).lastrowid or 0


_PLAIN_COLUMNS = ("project", "created", "updated", "valid_from", "valid_until")


def _without_quotation(message: str) -> str:
    """A search passes this on to agents, so it may not carry an unapproved file's own words."""
    quotation = re.compile(r"(?s)`.*`")
    return quotation.sub(lambda m: m[0] if re.fullmatch(r"`[\w-]{1,20}`", m[0]) else "`…`", message).lstrip(",: ")
