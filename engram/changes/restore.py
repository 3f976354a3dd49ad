"""Putting approved bytes back from git history. It signs nothing, because it writes nothing new."""

from __future__ import annotations

import os
from typing import NamedTuple

from engram.changes.hand_edits import bad_files
from engram.changes.lifecycle import recover_trace
from engram.errors import Refused
from engram.index import tables
from engram.index.open_store import OpenStore
from engram.recall.verify import judge, survey
from engram.recall.view import View
from engram.records.memory import home_folder, parse_memory
from engram.records.policy import POLICY_PATH
from engram.records.receipt import parse_receipt
from engram.records.trace import receipt_path, trace_path
from engram.ssh.signatures import is_signed_by
from engram.store.files import check_writable, write_files
from engram.store.history import find_in_history, find_version
from engram.store.location import Store, shown_path
from engram.text import content_hash

EDITS = "inbox/edits"


class Restored(NamedTuple):
    restored: list[str]
    # Where the edits that were undone now are.
    kept: list[str]
    left: list[str]


def restore(view: View, identifier: str | None) -> Restored:
    """With no id, everything that `verify` complains of. Call with the writer locks held."""
    result = Restored([], [], [])
    bad = bad_files(view)
    wanted = view.resolve(identifier) if identifier else None
    for opened in view.open_stores if not identifier else ():
        _restore_records(opened, result)
    if not identifier:
        bad = bad_files(view)
    for opened, name in dict.fromkeys((opened, row["id"]) for opened, row in bad if wanted in (None, row["id"])):
        try:
            _restore_memory(opened, name, result)
        except Refused as error:
            result.left.append(f"{name}: {error}")
    return result


def keep_edit(store: Store, name: str, text: str) -> str:
    path = f"{EDITS}/{content_hash(text.encode(errors='replace'))[:8]}-{name}"
    write_files(store, {path: text})
    return shown_path(store.file(path))


def _restore_records(opened: OpenStore, result: Restored) -> None:
    heads = opened.index.authority.heads
    for path, status, _ in judge(survey(opened.store)).problems:
        content = None
        if path == POLICY_PATH and status != "forked":
            content = heads[min(heads)]
        elif path.startswith("traces/receipts/") and status == "invalid":
            content = _receipt_from_history(opened, path.rpartition("/")[2])
        elif not path.startswith("traces/") or status != "invalid":
            continue
        _set_aside(opened.store, path, result)
        if content:
            _put(opened.store, path, content, result)
    opened.index.update()


def _restore_memory(opened: OpenStore, identifier: str, result: Restored) -> None:
    index, store = opened.index, opened.store
    history = tables.history_of(index.db, identifier, index.authority)
    present = {version.receipt for version in history.versions}
    for name in {name for version in history.versions for name in version.after} - present:
        if receipt := _receipt_from_history(opened, name):
            _put(store, receipt_path(name), receipt, result)
    history = tables.history_of(index.update().db, identifier, index.authority)
    if history.current is None and history.versions:
        raise Refused(f"it is {history.finding.status}: {history.finding.detail}. See `engram verify`.")
    sha256 = history.current.sha256 if history.current else None
    rows = list(opened.select("id = ? AND sha256 IS NOT NULL", [identifier]))
    files: dict[str, str] = {}
    if sha256 and not any(row["status"] == "ok" for row in rows):
        intact = [data for row in rows if row["sha256"] == sha256 and (data := index.tree.read(row["path"]))]
        content = intact[0].decode("utf-8-sig") if intact else find_version(store, identifier, sha256)
        if content is None:
            raise Refused("its approved text is not in this clone's history. Run `git fetch --unshallow`.")
        fields = parse_memory(content.replace("\r\n", "\n"), identifier).fields
        folder = home_folder(fields, index.authority.policy.folder_of(fields["source"]))
        places = [row["path"] for row in rows if row["path"].startswith(folder + "/") and row["path"].endswith(".md")]
        files[[*places, f"{folder}/{identifier}.md"][0]] = content
        for trace in fields.get("evidence_refs", ()):
            if index.file_hash(trace_path(trace))[:32] != trace[3:]:
                files[trace_path(trace)] = recover_trace(opened, trace)
    for row in rows:
        if row["status"] != "ok" and not (row["sha256"] == sha256 and row["path"] in files):
            _set_aside(store, row["path"], result)
    for path, content in files.items():
        _put(store, path, content, result)


def _receipt_from_history(opened: OpenStore, name: str) -> str | None:
    def is_intact(data: bytes) -> bool:
        try:
            receipt = parse_receipt(data)
        except Refused:
            return False
        return receipt.name == name and is_signed_by(receipt.payload["key"], receipt.line, receipt.signature)

    return find_in_history(opened.store, receipt_path(name), is_intact) if name.isalnum() else None


def _set_aside(store: Store, path: str, result: Restored) -> None:
    if os.path.lexists(store.file(path)):
        check_writable(store, [path.rpartition("/")[0], EDITS])
        target = store.file(f"{EDITS}/{os.urandom(4).hex()}-{path.rpartition('/')[2]}")
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(store.file(path), target)
        result.kept.append(shown_path(target))


def _put(store: Store, path: str, content: str, result: Restored) -> None:
    write_files(store, {path: content})
    result.restored.append(shown_path(store.file(path)))
