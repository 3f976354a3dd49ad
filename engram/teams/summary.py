"""What a merge would change, as a reviewer wants to know it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from engram import limits
from engram.errors import Refused
from engram.gates.paths import collision_key
from engram.index import tables
from engram.index.database import Index
from engram.intake.sanitise import sanitise
from engram.plans.inbox import SHARED, parse_waiting
from engram.plans.preview import file_diff
from engram.recall.verify import Problem
from engram.records.body import read_body
from engram.records.trace import is_trace_id, trace_path
from engram.store.history import CommitTree
from engram.store.objects import Listed
from engram.text import normalise


class Evidence(NamedTuple):
    trace: str
    source: str
    path: str


class Change(NamedTuple):
    id: str
    # added, changed, superseded, archived or removed
    kind: str
    type: str
    path: str
    text: str
    old_text: str | None
    # Of the frontmatter and text together, for a memory that was changed.
    diff: str
    superseded_by: str | None
    # The policy's names for all who signed a step of it.
    approvers: list[str]
    proposer: str
    via: str
    evidence: list[Evidence]


class PolicyChange(NamedTuple):
    approvers: list[str]
    new_root: str | None
    diff: str


class Shared(NamedTuple):
    id: str
    path: str
    type: str
    text: str
    proposer: str
    excerpt: list[str]


class _Memory(NamedTuple):
    path: str
    content: str
    type: str
    lifecycle: str
    superseded_by: str | None


def changes(before: Index | None, after: Index, shown: Callable[[str], str]) -> Iterator[Change]:
    """Only what is approved. The rest is among the problems."""
    known = _receipt_names(before)
    evidence = cache(lambda trace: Evidence(trace, _source_of(after, trace), shown(trace_path(trace))))
    versions = after.rows("SELECT id, receipt FROM versions WHERE store = ? ORDER BY id", after.authority.root)
    for identifier in dict.fromkeys(name for name, receipt in versions if receipt not in known):
        history = tables.history_of(after.db, identifier, after.authority)
        old, new = _memory(before, identifier) if before else None, _memory(after, identifier)
        latest = new or old
        if not history.current or not latest or (history.current.sha256 and not new) or old == new:
            continue
        kind = _kind(old, new)
        signers = (v.key for v in history.versions if v.receipt in history.counting and v.receipt not in known)
        sql = "SELECT proposer, via, evidence FROM receipts JOIN versions ON receipt = name WHERE name = ? AND id = ?"
        [(proposer, via, cited)] = after.rows(sql, history.current.receipt, identifier)
        yield Change(
            id=identifier,
            kind=kind,
            type=latest.type,
            path=shown(latest.path),
            text=read_body(latest.content).text,
            old_text=read_body(old.content).text if old else None,
            diff=file_diff(old.content, new.content) if old and new and kind == "changed" else "",
            superseded_by=latest.superseded_by,
            approvers=list(dict.fromkeys(after.authority.name_of(key) or "" for key in signers)),
            proposer=proposer,
            via=via,
            evidence=[
                evidence(trace) for trace in cited.split() if is_trace_id(trace) and kind in ("added", "changed")
            ],
        )


def policy_changes(before: Index | None, after: Index) -> Iterator[PolicyChange]:
    old, new = before.authority if before else None, after.authority
    if added := [name for name in new.accepted if not old or name not in old.accepted]:
        keys = (after.rows("SELECT key FROM receipts WHERE name = ?", name)[0][0] for name in added)
        newest = next((head for head in new.heads if head in added), added[-1])
        yield PolicyChange(
            approvers=list(dict.fromkeys(new.name_of(key) or "" for key in keys)),
            new_root=None if old and old.root == new.root else new.root,
            diff=file_diff(old.heads[min(old.heads)] if old else "", new.heads.get(newest, "")),
        )


def shared(
    tree: CommitTree, old_files: Mapping[str, Listed], shown: Callable[[str], str]
) -> tuple[list[Shared], list[Problem]]:
    """The candidates that the branch adds or alters, and warnings about the rest of what it puts in the inbox."""
    candidates, warnings = [], []
    for path, listed in tree.files.items():
        folder, _, name = path.rpartition("/")
        if not path.startswith("inbox/") or old_files.get(path) == listed or name in (".gitignore", ".gitkeep"):
            continue
        if folder != SHARED or not name.endswith(".json"):
            warnings.append(Problem(path, "unapproved", "it is not a shared candidate, and should not be committed"))
            continue
        try:
            record = parse_waiting(tree.read(path, limits.NOTE_BYTES) or b"", name)
        except Refused as error:
            warnings.append(Problem(path, "invalid", str(error).removeprefix(name).lstrip(",: ")))
            continue
        candidate = record["candidate"]
        # No gate has seen this file, and a log outlives a branch.
        text, *excerpt = (sanitise(text).text for text in (candidate["text"], *candidate.get("support", ())))
        identifier = name.removesuffix(".json")
        candidates.append(Shared(identifier, shown(path), candidate["type"], text, record["proposer"], excerpt))
    return candidates, warnings


def _kind(old: _Memory | None, new: _Memory | None) -> str:
    if not new:
        return "removed"
    if new.lifecycle != "active":
        return "superseded" if new.lifecycle == "superseded" else "archived"
    return "changed" if old else "added"


def _receipt_names(index: Index | None) -> set[str]:
    return {row[0] for row in index.rows("SELECT name FROM receipts")} if index else set()


def _memory(index: Index, identifier: str) -> _Memory | None:
    sql = "SELECT * FROM memories WHERE folded_id = ? AND id = ? AND status = 'ok'"
    for row in index.rows(sql, collision_key(identifier), identifier):
        content = normalise(index.tree.read(row["path"]) or b"").decode()
        successor = json.loads(row["fields"]).get("superseded_by")
        return _Memory(row["path"], content, row["type"], row["lifecycle"], successor and str(successor))
    return None


def _source_of(index: Index, trace: str) -> str:
    try:
        return str(json.loads(index.tree.read(trace_path(trace)) or b"")["source"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return "an unreadable trace"
