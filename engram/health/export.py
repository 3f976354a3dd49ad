"""Putting an export on disk, around whatever the user wrote in the same files."""

from __future__ import annotations

import glob
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from engram import home, limits
from engram.approval.inbox import keep_edit
from engram.errors import Refused
from engram.formats.marked_block import MarkedBlock
from engram.formats.memory_keys import read_follows
from engram.git.location import Store, shown_path
from engram.git.repository import Git
from engram.health.destination import check_destination, check_replaceable, is_within, write_file
from engram.health.export_formats import BEGIN, END, Memory, entries_in, export, is_jsonl_export
from engram.health.exportable import select
from engram.recall.view import View
from engram.text import content_hash, decode, write_atomically

STDOUT = "-"
_BLOCK = MarkedBlock(BEGIN, END)
_CURSOR_HEADER = re.compile(r"\ufeff?---\r?\n.*?\n---", re.DOTALL)


class FileChange(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    REMOVED = "removed"


class ExportedFile(NamedTuple):
    path: str
    change: FileChange


class Export(NamedTuple):
    format: str
    visibility: str
    ids: list[str]
    files: list[ExportedFile]
    # The text itself, where it goes to no file.
    content: str | None
    dry_run: bool
    warnings: list[str]


@dataclass(frozen=True)
class OutdatedExport:
    path: str
    format: str
    # How many of its entries no active memory says.
    entries: int


def export_memory(view: View, format: str, visibility: str, output: str | None, dry_run: bool) -> Export:
    """Writes the memory that an audience may have into a format's files, or returns it as text."""
    memories, private, warnings = select(view, visibility, with_retired=format == "jsonl")
    rendered = export(memories, format)
    result = Export(format, visibility, sorted(memory["id"] for memory in memories), [], None, dry_run, warnings)
    if output == STDOUT or (output is None and format == "jsonl"):
        if format == "cursor":
            raise Refused("The cursor format is several files. Give --output the project's folder.")
        return result._replace(content="".join(rendered.values()))

    if output is None and view.workspace is None:
        raise Refused("There is no project here to export into. Name a place with --output.")
    project = view.open_stores[0].store.project
    root = output or project
    is_folder = output is None or format == "cursor" or os.path.isdir(output) or output.endswith(("/", os.sep))
    wanted: dict[str, str | None] = dict.fromkeys(_earlier_cursor_rules(root) if format == "cursor" else ())
    for name, text in rendered.items():
        path = os.path.join(root, *name.split("/")) if is_folder else root
        if format in ("agents-md", "claude-md"):
            # A copy in the block would say it twice, and would hide that the passage itself has been deleted.
            text = export([memory for memory in memories if not _follows(memory, project, path)], format)[name]
        wanted[path] = text

    # Every file is judged before the first is written.
    changes = {}
    for path, content in wanted.items():
        # A link that came with the repository must not steer the write elsewhere.
        if is_folder and not is_within(path, root):
            raise Refused(
                f"path safety: {shown_path(path)} is a symlink out of the project. Remove it, or use --output."
            )
        check_destination(path, (opened.store for opened in view.open_stores), private, "drop --visibility private")
        if format == "jsonl":
            check_replaceable(path, is_jsonl_export, "export")
            changes[path] = _read(path, limits.BATCH_FILE_BYTES), content
        elif memories or os.path.exists(path):
            old = _read(path, limits.NOTE_BYTES)
            changes[path] = old, _with_agents_md(path, _spliced(old, content, shown_path(path)))
    for path, (old, new) in changes.items():
        result.files.append(ExportedFile(shown_path(path), _change(old, new)))
        if dry_run or new == old:
            continue
        if format != "jsonl":
            result.warnings.extend(_keep_hand_edits(view.open_stores[0].store, path, old, new))
        if new is None:
            os.unlink(path)
        else:
            write_file(path, new, private)
    return result


def _keep_hand_edits(store: Store, path: str, old: str | None, new: str | None) -> list[str]:
    """Keeps a block that is about to be replaced, unless an export wrote it or git has it. Returns what to say."""
    record = home.cache_path("exports", content_hash(os.fsencode(os.path.realpath(path)))[:32])
    known = {_words_hash(""), _words_hash(_block_in(new))}
    with suppress(OSError), open(record) as file:
        known.add(file.read())
    folder, name = os.path.split(os.path.realpath(path))
    block, warnings = _block_in(old), []
    if _words_hash(block) not in known:
        committed = Git(folder).attempt("cat-file", "blob", f"HEAD:./{name}").stdout.decode(errors="replace")
        if _words_hash(block) != _words_hash(_block_in(committed)):
            kept = keep_edit(store, name, block)
            warnings.append(f"The block in {shown_path(path)} had uncommitted changes. They are kept in {kept}.")
    with suppress(OSError):
        write_atomically(record, _words_hash(_block_in(new)).encode())
    return warnings


def _block_in(text: str | None) -> str:
    return (text or "").partition(BEGIN)[2].partition(END)[0]


def _words_hash(text: str) -> str:
    return content_hash("".join(text.split()))


def outdated_exports(view: View) -> list[OutdatedExport]:
    """Finds the project's exports that still say what memory no longer does. Hosts load them, whatever was approved."""
    project = view.open_stores[0].store.project
    formats = {os.path.join(project, "AGENTS.md"): "agents-md", os.path.join(project, "CLAUDE.md"): "claude-md"}
    formats |= dict.fromkeys(_earlier_cursor_rules(project), "cursor")
    exported = {path: entries for path in formats if (entries := _exported_entries(path))}
    if not exported:
        return []
    [text] = export(select(view, "private", with_retired=False).memories, "agents-md").values()
    current = entries_in(text)
    return [
        OutdatedExport(shown_path(path), formats[path], len(entries - current))
        for path, entries in exported.items()
        if entries - current
    ]


def _exported_entries(path: str) -> set[str]:
    try:
        return entries_in(_block_in(_read(path, limits.NOTE_BYTES)))
    except (OSError, Refused):
        # `export` says what is wrong with such a file.
        return set()


def _change(old: str | None, new: str | None) -> FileChange:
    if new == old:
        return FileChange.UNCHANGED
    if new is None:
        return FileChange.REMOVED
    return FileChange.CREATED if old is None else FileChange.UPDATED


def _follows(memory: Memory, project: str, path: str) -> bool:
    follows = read_follows(memory)
    return follows is not None and os.path.realpath(os.path.join(project, follows.path)) == os.path.realpath(path)


def _earlier_cursor_rules(root: str) -> list[str]:
    found = []
    for path in sorted(glob.glob(os.path.join(glob.escape(root), ".cursor", "rules", "engram*.mdc"))):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                if BEGIN.encode() in file.read(limits.NOTE_BYTES):
                    found.append(path)
    return found


def _read(path: str, limit: int) -> str | None:
    """Reads a file with its byte order mark and line endings, which are the user's."""
    if not os.path.exists(path):
        return None
    with open(path, "rb") as file:
        data = file.read(limit + 1)
    decode(data, shown_path(path), limit)
    return data.decode()


def _spliced(old: str | None, new: str | None, name: str) -> str | None:
    """Replaces the block. With no `new` it is cut out, and a file with nothing else goes."""
    if old is None or not old.strip():
        return new
    if new:
        # An export ends its file with a line break, whether or not the user's text did.
        if not old.endswith("\n") and not _BLOCK.find(old, name):
            old += "\r\n" if "\r\n" in old else "\n"
        return _BLOCK.put(old, new[new.index(BEGIN) :].rstrip("\n"), name)
    rest = _BLOCK.remove(old, name)
    return None if _CURSOR_HEADER.fullmatch(rest.strip()) else rest


def _with_agents_md(path: str, text: str | None) -> str | None:
    """Has a CLAUDE.md that is all ours import AGENTS.md, which Claude Code loads only where there is no CLAUDE.md."""
    folder, name = os.path.split(path)
    agents = os.path.join(folder, "AGENTS.md")
    if not text or name not in ("CLAUDE.md", "CLAUDE.local.md") or not os.path.isfile(agents):
        return text
    others = {"CLAUDE.md", ".claude/CLAUDE.md"} - {name}
    if os.path.realpath(agents) == os.path.realpath(path) or any(os.path.exists(f"{folder}/{n}") for n in others):
        return text
    if _BLOCK.remove(text, shown_path(path)).strip():
        return text
    newline = "\r\n" if "\r\n" in text else "\n"
    return f"@AGENTS.md{newline}{newline}{text}"
