"""The formats that `import` reads: JSON lines, a folder of Markdown notes, and a TypeScript Engram store."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from engram import limits
from engram.capture.chats.turns import parse_record, string
from engram.capture.passages import blocks, joined, without_bullet
from engram.capture.sanitise import without_private
from engram.errors import Refused
from engram.formats.candidate import Candidate, memory_type
from engram.formats.schema import known_keys, read_date, split_list
from engram.formats.yaml_text import TOO_DEEP, split_frontmatter
from engram.language.classify import classify
from engram.text import count, decode, describe_size, printable, read_text

# What an import gives, and how the fields of one imported memory become a candidate.

_TEXT_FIELDS = {"id", "type", "text", "title", "context", "key", "level", "scope", "source"}
_LIST_FIELDS = {"tags", "depends_on", "applies_to"}
# Read in any letter case: a `Visibility` that went unnoticed would publish a private memory.
_KNOWN_KEYS = _TEXT_FIELDS | _LIST_FIELDS | {"date"} | known_keys("memory")


@dataclass(frozen=True)
class Imported:
    candidates: list[Candidate]
    # The text of the old store's evidence, by its id there.
    traces: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def with_known_keys(fields: dict[str, Any], where: str) -> dict[str, Any]:
    """Returns the fields, with each of Engram's own keys in its usual spelling."""
    folded: dict[str, Any] = {}
    for key, value in fields.items():
        usual = re.sub("[ -]", "_", key.strip().lower())
        if usual in _KNOWN_KEYS:
            key = usual
        if key in folded:
            raise Refused(f"{where}: the key `{key}` appears twice. Keep one.")
        folded[key] = value
    return folded


def candidate_from(fields: dict[str, Any], where: str, origin: str, line: int, support: tuple[str, ...]) -> Candidate:
    """Makes a candidate of a memory's fields. Those that it has no field for become its metadata.

    `where` opens any refusal.
    """
    values: dict[str, Any] = {}
    metadata = {}
    for key, value in with_known_keys(fields, where).items():
        if key in _TEXT_FIELDS:
            values[key] = _as_text(value, key, where)
        elif key in _LIST_FIELDS:
            values[key] = as_list(value, key, where)
        else:
            metadata[key] = value
    text = values.get("text", "")
    if not text.strip():
        raise Refused(f"{where}: the memory has no `text`. Add some, or remove it.")
    if len(text.encode()) > limits.MEMORY_BYTES:
        limit = describe_size(limits.MEMORY_BYTES)
        raise Refused(f"{where}: the text is larger than a memory's limit of {limit}. Split it into parts.")
    try:
        values["type"] = memory_type(values.get("type") or classify(text).memory_type or "knowledge")
    except Refused as error:
        raise Refused(f"{where}: {error}") from None
    for key in ("scope", "level"):
        values[key] = values.get(key, "").lower()
    if "date" in metadata and not {"created", "updated"} <= metadata.keys():
        written_date = _as_text(metadata.pop("date"), "date", where)
        if written_date:
            metadata = dict.fromkeys(("created", "updated"), read_date(written_date, where)) | metadata
    return Candidate(**values, metadata=metadata, origin=origin, line=line, support=support)


def as_list(value: Any, key: str, where: str) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(filter(None, (_as_text(item, key, where) for item in value)))
    return split_list(_as_text(value, key, where))


def quoted(value: object) -> str:
    return printable(str(value)[:80])


def _as_text(value: Any, key: str, where: str) -> str:
    if isinstance(value, str):
        text = value.replace("\r\n", "\n")
        return text if key == "text" else text.strip()
    if value is None:
        return ""
    if type(value) is int:
        return str(value)
    raise Refused(f"{where}: `{key}` must be text. Put its value in double quotes.")


# An import file: one JSON object to a line, each a memory.

# Room for the largest memory with every character escaped, and for its other keys.
_LONGEST_LINE = 8 * limits.MEMORY_BYTES
_SHAPE = 'Write each memory on one line, like {"id": "…", "type": "rule", "text": "…"}.'


def read_lines(path: Path) -> Imported:
    """Reads a whole file, and refuses it at the first line that is not a memory."""
    lines = read_text(path, limits.BATCH_FILE_BYTES).split("\n")
    if sum(1 for line in lines if line.strip()) > limits.BATCH_CANDIDATES:
        raise Refused(f"{path} holds more than {limits.BATCH_CANDIDATES:,} memories. Split it into parts.")
    candidates: list[Candidate] = []
    first_lines: dict[str, int] = {}
    origin = path.name
    for number, line in enumerate(lines, 1):
        # Files that were joined with `cat` keep their byte order marks.
        line = line.removeprefix("\ufeff").strip()
        if not line:
            continue
        where = f"{path}, line {number}"
        candidate = read_line(line, where, origin, number)
        first = first_lines.setdefault(candidate.id.casefold(), number)
        if candidate.id and first != number:
            raise Refused(f"{where}: the id `{quoted(candidate.id)}` is also on line {first}. Change one.")
        candidates.append(candidate)
    return Imported(candidates, notices=[] if candidates else [f"{origin} is empty."])


def read_line(line: str, where: str, origin: str, number: int) -> Candidate:
    """Reads one memory. `where` opens any refusal."""
    return candidate_from(_parse(line, where), where, origin, number, (line,))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise Refused(f"the key `{quoted(key)}` appears twice. Keep one.")
        fields[key] = value
    return fields


def _finite(written: str) -> float:
    number = float(written)
    if not math.isfinite(number):
        raise Refused(f"`{quoted(written)}` is not a number that JSON can hold. Put it in double quotes.")
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite)


def _parse(line: str, where: str) -> dict[str, Any]:
    try:
        if len(line) > _LONGEST_LINE:
            raise Refused(f"the line is longer than the limit of {describe_size(_LONGEST_LINE)}. {_SHAPE}")
        fields = _DECODER.decode(line)
        if not isinstance(fields, dict):
            raise Refused(f"this is not a JSON object. {_SHAPE}")
        if "\\u" in line or line.count("[") + line.count("{") > limits.YAML_DEPTH:
            _check_storable(fields, depth=1)
    except Refused as error:
        raise Refused(f"{where}: {error}") from None
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "a number is too long, or it is nested too deeply")
        raise Refused(f"{where}: this is not valid JSON ({cause}). {_SHAPE}") from None
    return fields


def _check_storable(value: Any, depth: int) -> None:
    """Refuses what JSON can hold and a memory file cannot."""
    if isinstance(value, str):
        if "\0" in value or value.encode(errors="replace").decode() != value:
            raise Refused("a \\u escape gives a NUL or half a character. Remove it.")
    elif isinstance(value, dict | list):
        if depth > limits.YAML_DEPTH:
            raise Refused(TOO_DEEP)
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_storable(item, depth + 1)


# A folder of Markdown files that another tool or a person wrote, one memory to a file.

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


def convert_frontmatter(header: dict[str, Any], name: str) -> dict[str, Any]:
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
    fields = convert_frontmatter(header, name)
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


# A store of the TypeScript Engram (the-long-ride/engram), schema v1 to v3.

# Current memories come first, so that they keep an id that an archived one shares.
_FOLDERS = ("rules", "skills", "knowledge", "archive")
_ARCHIVE_BANNER = re.compile(r"(?:\s*<!--.*?-->)*", re.DOTALL)
_ARCHIVE_REASON = re.compile(r"<!-- Reason: (.*?) -->", re.DOTALL)
# That tool makes the title of a long memory by cutting its text, often in the middle of a word.
_CUT_TITLE = re.compile(r"(?:Rule|Skill|Knowledge): .{57,58}")
_GENERATED_SECTION = re.compile(
    r"Approved from a human/agent conversation on [^\n]*|Use this memory when a future task touches:[^\n]*"
)
_GENERATED_OPENING = re.compile(
    r"- (?:Consider this rule when the task context matches"
    r"|Treat this rule as mandatory unless the human explicitly overrides it): "
)
_LINK = re.compile(r"\[([^\[\]\s]+)\]\(https?://\1\)|https?://")
_QUOTED = "Only the words that the memory repeats are published."
_LEVELS = {
    **dict.fromkeys(("0", "base", "basic", "core", "foundation", "foundational", "fundamental"), "base"),
    **dict.fromkeys(("1", "mid", "intermediate"), "intermediate"),
    **dict.fromkeys(("2", "deep", "advanced"), "advanced"),
}


def read_store(store: Path) -> Imported:
    """Reads the store's approved memory, with the traces that it cites."""
    folders = [store / name for name in _FOLDERS if (store / name).is_dir()]
    candidates, notices = read_each(store, folders, _read_memory)
    traces, private = _read_traces(store, notices)
    candidates = [_with_known_evidence(candidate, traces, notices) for candidate in candidates]
    for candidate in candidates:
        if candidate.scope != "global" and private.intersection(candidate.metadata.get("evidence_refs", ())):
            notices.append(f"{candidate.origin} cites evidence that the old store marked private. {_QUOTED}")
    waiting = len(list(store.glob("inbox/*.md")))
    if waiting:
        notices.append(f"Left {count(waiting, 'note')} in inbox/: only approved memory is imported.")
    if (store / "policies" / "policy.yaml").exists():
        notices.append(
            "The old files stay as they are. Once the import is approved, you can delete rules/, skills/, "
            "knowledge/, archive/ and traces/*.jsonl there; until then `engram verify` warns of those traces."
        )
    return Imported(candidates, traces, notices)


def _read_traces(store: Path, notices: list[str]) -> tuple[dict[str, str], set[str]]:
    traces, private = {}, set()
    for path in sorted(store.glob("traces/*.jsonl")):
        try:
            lines = read_inside(store, path, limits.NOTE_BYTES).split("\n")
        except Refused as error:
            notices.append(f"Not imported: {error}")
            continue
        records = [parse_record(line.encode()) or {} for line in lines if line.strip()]
        texts = [string(record.get("text")) for record in records]
        if not texts or not all(texts):
            notices.append(f"Not imported: traces/{printable(path.name)} is not a JSON record with `text`.")
            continue
        trace_id = string(records[0].get("traceId")) or path.stem
        traces[trace_id] = "\n".join(texts).encode(errors="replace").decode()
        if any(record.get("sensitivity") in ("private", "secret") for record in records):
            private.add(trace_id)
    return traces, private


def _with_known_evidence(candidate: Candidate, traces: dict[str, str], notices: list[str]) -> Candidate:
    metadata = dict(candidate.metadata)
    for cited in metadata.pop("evidence_refs", ()):
        if cited in traces:
            metadata.setdefault("evidence_refs", []).append(cited)
        else:
            notices.append(f"{candidate.origin} cites the trace {quoted(cited)}, which is gone.")
    return replace(candidate, metadata=metadata)


def _read_memory(text: str, name: str) -> Candidate:
    found = _ARCHIVE_BANNER.match(text)
    banner = found[0] if found else ""
    header, body = split_frontmatter("\n" * banner.count("\n") + text[len(banner) :], name)
    title, sections = _sections(body.split("\n"))
    content = sections.pop("Content", "")
    if "id" not in header or not content:
        raise Refused(f"{name} has no `id` or no `## Content`, so it is not a memory. Add what is missing.")

    fields = _translate(convert_frontmatter(header, name))
    fields["evidence_refs"] = list(as_list(header.get("evidence_refs"), "evidence_refs", name))
    if name.startswith("archive/"):
        fields["lifecycle"] = "archived"
        reason = _ARCHIVE_REASON.search(banner)
        if reason:
            fields["archive_reason"] = reason[1]
    variants = _own_variants(sections.pop("Rule Variants", ""), content)
    written = {key: text for key, text in sections.items() if text and not _GENERATED_SECTION.fullmatch(text)}
    fields["context"] = "\n\n".join(written.pop(key) for key in ("Context", "Origin") if key in written)
    fields["title"] = "" if _CUT_TITLE.fullmatch(title) else title
    extras = [f"{key}:\n\n{text}" if key else text for key, text in (written | variants).items()]
    fields["text"] = "\n\n".join([_unwrapped(content), *extras])
    support = tuple(line for part in (content, *written.values()) for line in part.split("\n") if line.strip())
    return candidate_from(fields, name, name, 1, support)


def _translate(fields: dict[str, Any]) -> dict[str, Any]:
    author = fields.pop("author", "")
    if author:
        fields.setdefault("author_email" if "@" in author else "author_name", author)
    depths = [str(fields.pop(key)).lower() for key in ("level", "dependency_depth", "depth") if key in fields]
    if depths and (depths[0] in _LEVELS or depths[0].isdigit()):
        fields["level"] = _LEVELS.get(depths[0], "advanced")
    elif depths:
        fields["imported_level"] = depths[0]
    lifecycle = str(fields.pop("lifecycle", "")).lower()
    if lifecycle in ("superseded", "archived"):
        fields["lifecycle"] = lifecycle
    elif lifecycle == "review_due" and "updated" in fields:
        fields.setdefault("review_after", fields["updated"])
    return fields


def _sections(lines: list[str], depth: int = 2) -> tuple[str, dict[str, str]]:
    """Returns the title, and the text under each heading of that depth. Text under none has the key ""."""
    headings = [block for block in blocks(lines) if block.kind == "heading"]
    title = headings[0] if headings and headings[0].depth == 1 else None
    sections: dict[str, list[str]] = {}
    key, start = "", title.end if title else 0
    for heading in (heading for heading in headings if heading.depth == depth):
        sections.setdefault(key, []).extend(lines[start : heading.start])
        key, start = heading.heading.title(), heading.end
    sections.setdefault(key, []).extend(lines[start:])
    return title.heading if title else "", {key: joined(section) for key, section in sections.items()}


def _own_variants(section: str, content: str) -> dict[str, str]:
    """Returns the variants that say more than the content: someone wrote those, and that tool served them."""
    own = {}
    seen = {"", _wording(content)}
    for strength, text in _sections(section.split("\n"), depth=3)[1].items():
        text = _GENERATED_OPENING.sub("- ", text)
        if _wording(text) not in seen:
            seen.add(_wording(text))
            own[f"{strength} wording".strip()] = _unwrapped(text)
    return own


def _wording(text: str) -> str:
    return " ".join(re.findall(r"\w+", _LINK.sub(r"\1", text).casefold()))


def _unwrapped(content: str) -> str:
    """Drops the bullet of a single sentence, which that tool writes as a list."""
    return content if "\n" in content or not content.startswith("- ") else without_bullet([content])
