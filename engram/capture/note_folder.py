"""A folder of Markdown files that another tool or a person wrote, one memory to a file."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from engram import limits
from engram.capture.imported import Imported, as_list, candidate_from, quoted, with_known_keys
from engram.capture.markdown import blocks, joined
from engram.capture.sanitise import without_private
from engram.errors import Refused
from engram.formats.candidate import memory_type
from engram.formats.candidate_candidate import Candidate
from engram.formats.dates import read_date
from engram.formats.yaml_text import split_frontmatter
from engram.text import decode, printable

# These describe the old store's own files. Here they would claim what nobody has checked.
_NOT_CARRIED = {"schema_version", "revision", "evidence_refs", "source_files", "source_hashes"}
# Other tools use these names for something else.
_RENAMED = ("source", "project")
_OWN_VALUES = {
    "confidence": r"high|medium|low|0|1|0?\.\d+|1\.0+",
    "authority": "instruction|reference",
}
_DATES = {"created", "updated", "valid_from", "valid_until", "review_after"}
_PRIVATE = {"private", "global", "personal", "secret", "confidential"}
_NULLS: tuple[object, ...] = ("", "null", "~", [])


def read_notes(folder: Path) -> Imported:
    """Reads each Markdown file below a folder as one memory."""
    candidates, notices = read_each(folder, [folder], _read_note)
    if not candidates and not notices:
        raise Refused(f"{folder} holds no Markdown files. Give a folder of notes, or a .jsonl file.")
    return Imported(candidates, notices=notices)


def read_each(
    root: Path, folders: Iterable[Path], read: Callable[[str, str], Candidate]
) -> tuple[list[Candidate], list[str]]:
    """Has `read` make a candidate of each file's text and name. A file that it refuses becomes a notice."""
    notices: list[str] = []
    paths = [path for folder in folders for path in _markdown_files(folder, notices)]
    if len(paths) > limits.BATCH_CANDIDATES:
        raise Refused(f"{root} holds more than {limits.BATCH_CANDIDATES:,} files. Import it in parts.")
    candidates = []
    owners: dict[str, str] = {}
    for path in paths:
        name = printable(path.relative_to(root).as_posix())
        try:
            candidate = read(read_inside(root, path, limits.MEMORY_BYTES).replace("\r", "\n"), name)
        except Refused as error:
            notices.append(f"Not imported: {error}")
            continue
        owner = owners.setdefault(candidate.id.casefold(), name)
        if candidate.id and owner != name:
            notices.append(f"{name} gets a new id, because {owner} also has `{quoted(candidate.id)}`.")
            candidate = replace(candidate, id="")
        candidates.append(candidate)
    return candidates, notices


def read_inside(root: Path, path: Path, limit: int) -> str:
    """Reads a file, unless it is a link that leaves the folder."""
    name = printable(path.relative_to(root).as_posix())
    if not os.path.isfile(path) or not path.resolve().is_relative_to(root.resolve()):
        raise Refused(f"{name} is not a file within the folder. If it is a link, copy the real file in.")
    try:
        with path.open("rb") as file:
            return decode(file.read(limit + 1), name, limit)
    except OSError as error:
        raise Refused(f"{name} cannot be read: {error.strerror}. Check its permissions.") from None


def carried_over(header: dict[str, Any], name: str) -> dict[str, Any]:
    """Puts foreign frontmatter in Engram's terms. Whatever was private stays so; nothing becomes public."""
    fields = with_known_keys({key: value for key, value in header.items() if value not in _NULLS}, name)
    fields = {key: value for key, value in fields.items() if key not in _NOT_CARRIED}
    marks = {str(fields.pop(key, "")).lower() for key in ("scope", "visibility", "sensitivity")}
    if marks & _PRIVATE or str(fields.pop("private", "")).lower() in ("true", "yes"):
        fields |= {"scope": "global", "visibility": "private"}
    fields |= {f"imported_{key}": fields.pop(key) for key in _RENAMED if key in fields}
    try:
        memory_type(str(fields.get("type", "knowledge")))
    except Refused:
        fields["imported_type"] = fields.pop("type")
    for key, meaning in _OWN_VALUES.items():
        if key in fields and not re.fullmatch(meaning, str(fields[key]).strip().lower()):
            fields[f"imported_{key}"] = fields.pop(key)
    for key in sorted(_DATES & fields.keys()):
        fields[key] = read_date(str(fields[key]), f"{name}, `{key}`")
    for key in {"triggers", "supersedes"} & fields.keys():
        fields[key] = list(as_list(fields[key], key, name))
    return fields


def _markdown_files(folder: Path, notices: list[str]) -> list[Path]:
    def report(error: OSError) -> None:
        name = printable(Path(error.filename).name)
        notices.append(f"Not imported: the folder {name} cannot be read: {error.strerror}.")

    found = []
    for parent, folders, files in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        names = (name for name in sorted(files) if not name.startswith("."))
        found += [Path(parent, name) for name in names if name.lower().endswith((".md", ".markdown"))]
    return found


def _read_note(text: str, name: str) -> Candidate:
    header, body = split_frontmatter(text, name)
    fields = carried_over(header, name)
    if str(fields.get("level", "base")).lower() not in ("base", "intermediate", "advanced"):
        fields["imported_level"] = fields.pop("level")
    if not body.strip():
        raise Refused(f"{name} is empty.")
    if fields.get("visibility") != "private":
        body = without_private(body)
        if not body.strip():
            raise Refused(f"{name} is all one <private> block.")
    lines = body.split("\n")
    first, *rest = blocks(lines)
    fields.setdefault("title", first.heading if first.depth == 1 else Path(name).stem)
    is_title = first.depth == 1 and first.heading == fields["title"]
    fields["text"] = joined(lines)
    if is_title:
        fields["text"] = joined(lines[first.end :]) if rest else first.heading
    return candidate_from(fields, name, name, 1, tuple(line for line in lines if line.strip()))
