"""Putting an export on disk, around whatever the user wrote in the same files."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

from engram import limits
from engram.errors import Refused
from engram.oversight.destination import check_destination, is_within, write_file
from engram.oversight.export_formats import BEGIN, END, export
from engram.oversight.exportable import select
from engram.recall.view import View
from engram.store.location import shown_path
from engram.text import decode

STDOUT = "-"
_MARK = re.compile(rf"(?m)(?:^|(?<=\A\ufeff))[ \t]*({BEGIN}|{END})(?=[ \t]*\r?$)")
_CURSOR_HEADER = re.compile(r"\ufeff?---\r?\n.*?\n---", re.DOTALL)


class ExportedFile(NamedTuple):
    path: str
    # created, updated, unchanged or removed.
    change: str


class Export(NamedTuple):
    format: str
    visibility: str
    ids: list[str]
    files: list[ExportedFile]
    # The text itself, where it goes to no file.
    content: str | None
    dry_run: bool
    warnings: list[str]


def export_memory(view: View, format: str, visibility: str, output: str | None, dry_run: bool) -> Export:
    memories, private, warnings = select(view, visibility, with_retired=format == "jsonl")
    rendered = export(memories, format)
    result = Export(format, visibility, sorted(m["id"] for m in memories), [], None, dry_run, warnings)
    if output == STDOUT or (output is None and format == "jsonl"):
        if format == "cursor":
            raise Refused("The cursor format is several files. Give --output the project's folder.")
        return result._replace(content="".join(rendered.values()))

    if output is None and view.workspace is None:
        raise Refused("There is no project here to export into. Name a place with --output.")
    root = output or view.open_stores[0].store.project
    is_folder = output is None or format == "cursor" or os.path.isdir(output) or output.endswith(("/", os.sep))
    wanted: dict[str, str | None] = {}
    if format == "cursor":
        wanted |= dict.fromkeys(_earlier_cursor_rules(root))
    wanted |= {os.path.join(root, *name.split("/")) if is_folder else root: text for name, text in rendered.items()}

    # Every file is judged before the first is written.
    changes = {}
    for path, text in wanted.items():
        # A link that came with the repository must not steer the write elsewhere.
        if is_folder and not is_within(path, root):
            raise Refused(
                f"path safety: {shown_path(path)} is a symlink out of the project. Remove it, or use --output."
            )
        check_destination(path, (opened.store for opened in view.open_stores), private, "drop --visibility private")
        old = _read(path)
        if old is not None or memories or format == "jsonl":
            changes[path] = old, text if format == "jsonl" else _splice(old, text, shown_path(path))
    for path, (old, new) in changes.items():
        change = "unchanged" if new == old else "removed" if new is None else "created" if old is None else "updated"
        result.files.append(ExportedFile(shown_path(path), change))
        if dry_run or new == old:
            continue
        if new is None:
            os.unlink(path)
        else:
            write_file(path, new, private)
    return result


def _earlier_cursor_rules(root: str) -> list[str]:
    paths = sorted(glob.glob(os.path.join(glob.escape(root), ".cursor", "rules", "engram*.mdc")))
    return [path for path in paths if os.path.isfile(path) and BEGIN.encode() in Path(path).read_bytes()]


def _read(path: str) -> str | None:
    """With its byte order mark and line endings, which are the user's."""
    if not os.path.exists(path):
        return None
    data = Path(path).read_bytes()
    decode(data, shown_path(path), limits.BATCH_FILE_BYTES)
    return data.decode()


def _splice(old: str | None, new: str | None, name: str) -> str | None:
    """Replaces what lies between the marks. With no `new` it is cut out, and a file with nothing else goes."""
    if old is None or not old.strip():
        return new
    newline = "\r\n" if "\r\n" in old else "\n"
    block = new[new.index(BEGIN) :].rstrip("\n").replace("\n", newline) if new else ""
    marks = list(_MARK.finditer(old))
    if not marks:
        return f"{old}{newline * (1 if old.endswith(newline) else 2)}{block}{newline}" if block else old
    if [mark[1] for mark in marks] != [BEGIN, END]:
        line = old.count("\n", 0, marks[-1].start()) + 1
        raise Refused(
            f"{name}, line {line}: expected one {BEGIN} followed by one {END}. "
            "Nothing was changed. Restore or remove the marks, then export again."
        )
    spliced = old[: marks[0].start(1)] + block + old[marks[1].end() :]
    return spliced if block or not _CURSOR_HEADER.fullmatch(spliced.strip()) else None
