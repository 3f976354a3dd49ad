"""Exporting memory as the files that other tools read, for one audience."""

from __future__ import annotations

import glob
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from engram import home, limits
from engram.errors import Refused
from engram.formats.marked_block import MarkedBlock
from engram.formats.memory_keys import Load, read_follows, read_load
from engram.formats.policy import VISIBILITIES, narrower
from engram.git.location import Store, shown_path
from engram.guards.guard import GUARD_KEYS
from engram.health.common_results import Export, ExportedFile, FileChange
from engram.index.database import OpenStore, VerifiedMemory
from engram.index.queries import ALL, BAD, MemoryRow
from engram.recall.staleness import Staleness
from engram.recall.view import Stores, View
from engram.text import content_hash, count, decode, path_key, single_spaced, write_atomically
from engram.trust.serving import is_approved_by_a_person

# Memories as the files that other tools read. The caller decides which ones the reader may see.

FORMATS = ("agents-md", "claude-md", "cursor", "jsonl")
BEGIN = "<!-- engram:export:begin -->"
END = "<!-- engram:export:end -->"

_NOTE = "<!-- Written by `engram export`. To change this block, change the memory and export again. -->"
_SECTIONS = {"rule": "Rules", "skill": "Skills", "knowledge": "Knowledge"}
_CODE_OR_MENTION = re.compile(r"```.*?```|`[^`\n]*`|(?<![^\s*_])(@[^\s`]*[^\s`.,;:!?)*_])", re.DOTALL)

Memory = dict[str, Any]


def export(memories: list[Memory], format: str) -> dict[str, str]:
    """Returns the files' contents by relative name. Only `jsonl` holds memory that is no longer active."""
    if format not in FORMATS:
        raise Refused(f"There is no export format {format!r}. Choose one of: {', '.join(FORMATS)}.")
    ordered = sorted(memories, key=lambda memory: str(memory["id"]))
    if format == "jsonl":
        return {"memories.jsonl": "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in ordered)}
    active = [memory for memory in ordered if memory.get("lifecycle", "active") == "active"]
    if format == "cursor":
        return _cursor_rules(active)
    return {"AGENTS.md" if format == "agents-md" else "CLAUDE.md": _markdown(active)}


def is_jsonl_export(text: str) -> bool:
    """Says whether every line is an exported memory. A file written by hand for `import` lacks some of these keys."""
    try:
        records = [json.loads(line) for line in text.split("\n") if line.strip()]
    except (ValueError, RecursionError):
        return False
    return all(isinstance(record, dict) and record.keys() >= {"id", "type", "title", "text"} for record in records)


def entries_in(block: str) -> set[str]:
    """Returns the words of each list item of a Markdown export, which a formatter leaves as they are."""
    items = re.findall(r"(?m)^[-*+] .*(?:\n(?:[ \t].*|\r?)$)*", block)
    return {" ".join(re.findall(r"[^\W_]+", item)) for item in items}


def _cursor_rules(memories: list[Memory]) -> dict[str, str]:
    """Returns a rule file for each set of globs, since Cursor scopes whole files."""
    groups: dict[str, list[Memory]] = {}
    on_request = []
    for memory in memories:
        globs = ",".join(sorted(single_spaced(glob) for glob in memory.get("applies_to") or ()))
        if not globs and read_load(memory) == Load.MATCHED:
            on_request.append(memory)
        else:
            groups.setdefault(globs, []).append(memory)
    files = {}
    if on_request:
        header = ["description: Approved project memory, for tasks that call for it", "globs:", "alwaysApply: false"]
        files[".cursor/rules/engram-on-request.mdc"] = "\n".join(["---", *header, "---", "", _markdown(on_request)])
    for globs, group in sorted(groups.items()):
        words = re.findall(r"[a-z0-9]+", globs.lower())[:4]
        name = "-".join(["engram", *(word[:20] for word in words), content_hash(globs)[:8]])
        # Cursor reads globs as it writes them: unquoted, with commas between.
        header = ["description: Approved project memory", f"globs: {globs}".rstrip()]
        header.append(f"alwaysApply: {'false' if globs else 'true'}")
        content = "\n".join(["---", *header, "---", "", _markdown(group)])
        files[f".cursor/rules/{name if globs else 'engram'}.mdc"] = content
    return files


def _markdown(memories: list[Memory]) -> str:
    parts = [BEGIN, _NOTE]
    for memory_type, heading in _SECTIONS.items():
        entries = [_entry(memory) for memory in memories if memory["type"] == memory_type]
        if entries:
            parts += [f"## {heading}", *entries]
    return "\n\n".join([*parts, END]) + "\n"


def _entry(memory: Memory) -> str:
    """Writes one list item. Indented under it, a memory's own headings and fences cannot reach the next."""
    text, title = str(memory["text"]).strip("\n"), single_spaced(memory.get("title") or "")
    parts = [text]
    if title and title.rstrip("….:").casefold() not in single_spaced(text).casefold():
        parts.insert(0, f"**{title}**")
    if memory.get("context"):
        parts.append(f"Context: {single_spaced(memory['context'])}")
    if memory.get("applies_to"):
        parts.append("Applies to: " + ", ".join(f"`{single_spaced(glob)}`" for glob in memory["applies_to"]))
    first, *rest = re.split(r"\r\n?|\n", _inert("\n\n".join(parts)))
    return "\n".join([f"- {first}", *(f"  {line}" if line.strip() else "" for line in rest)])


def _inert(text: str) -> str:
    """Defuses a bare `@path`, whose file hosts would load, and our own markers, which would end the block."""
    text = _CODE_OR_MENTION.sub(lambda found: f"`{found[1]}`" if found[1] else found[0], text)
    return text.replace("<!-- engram:", "&lt;!-- engram:")


# Putting an export on disk, around whatever the user wrote in the same files.

STDOUT = "-"
_BLOCK = MarkedBlock(BEGIN, END)
_CURSOR_HEADER = re.compile(r"\ufeff?---\r?\n.*?\n---", re.DOTALL)


@dataclass(frozen=True)
class OutdatedExport:
    path: str
    format: str
    # How many of its entries no active memory says.
    entries: int


def export_memory(
    stores: Stores,
    format: str = "jsonl",
    *,
    visibility: str = "team",
    output: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    actor: str | None = None,
) -> Export:
    """Writes the verified memory that an audience may have. With no `output`, jsonl is only returned."""
    place = None if output is None else os.fspath(output)
    if place is not None and place != STDOUT:
        place = os.path.join(stores.folder, place)
    return stores.read(lambda view: _write_export(view, format, visibility, place, dry_run), actor)


def _write_export(view: View, format: str, visibility: str, output: str | None, dry_run: bool) -> Export:
    """Writes the memory that an audience may have into a format's files, or returns it as text."""
    # `status` imports export.py to look for outdated exports, so what only writing needs is imported late.
    from engram.health.destination import check_destination, check_replaceable, is_within, write_file

    memories, private, warnings = select(view, visibility, with_retired=format == "jsonl")
    rendered = export(memories, format)
    result = Export(format, visibility, sorted(memory["id"] for memory in memories), [], None, dry_run, warnings)
    if output == STDOUT or (output is None and format == "jsonl"):
        if format == "cursor":
            raise Refused("The cursor format is several files. Give --output the project's folder.")
        return replace(result, content="".join(rendered.values()))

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
    from engram.approval.inbox import keep_edit
    from engram.git.repository import Git

    record = home.cache_path("exports", path_key(os.path.realpath(path)))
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


# Which memories an audience may be given, and which of their fields.

# Any other key may tell of the team: its files, its people, its evidence. So may a guard or an anchor.
_PUBLIC_FIELDS = (
    *("id", "type", "title", "text", "context", "scope", "visibility", "source", "key", "tags", "confidence"),
    *("level", "authority", "applies_to", "triggers", "load", "depends_on", "created", "updated"),
    *("valid_from", "valid_until", "review_after"),
)


class Selection(NamedTuple):
    memories: list[Memory]
    # True if any is private, or from the personal store.
    private: bool
    warnings: list[str]


def select(view: View, audience: str, with_retired: bool) -> Selection:
    """Selects among the project's own memory. An upstream's is not this project's to pass on."""
    from engram.gates.content import strings_in
    from engram.gates.secrets import find_secrets
    from engram.health.scan import holds_personal_data

    if audience not in VISIBILITIES:
        raise Refused("The visibility must be public, team or private.")
    entries, warnings = [], []
    staleness = Staleness(view)
    for entry in view.entries(ALL):
        if narrower(_audience_of(view, entry), audience) != audience:
            continue
        if with_retired and audience != "public":
            entries.append(entry)
        elif entry.is_active and staleness.is_switched_off(entry):
            warnings.append(f"{entry.id} is left out: its guidance file no longer says it. See `engram review`.")
        elif entry.holds_today:
            entries.append(entry)
    exported = {entry.id for entry in entries}
    memories = []
    hidden = _hidden_ids(view, audience) - exported
    for entry in entries:
        memory = _as_memory(entry, exported, audience)
        text = "\n".join(strings_in({key: value for key, value in memory.items() if key != "id"}))
        if hidden.intersection(_names_in(text)):
            warnings.append(f"{entry.id} is left out: it names a memory that this audience may not know of.")
        elif audience == "public" and find_secrets(text):
            warnings.append(f"{entry.id} is left out: it holds a secret. See `engram scan`.")
        elif audience == "public" and holds_personal_data(entry.store, text):
            warnings.append(f"{entry.id} is left out: it holds an e-mail address or a home path. See `engram scan`.")
        else:
            memories.append(memory)
    # One that was left out is no prerequisite that the reader could find.
    kept = {memory["id"] for memory in memories}
    private = any(_audience_of(view, entry) == "private" for entry in entries)
    # Counted, not named: a warning may be published along with the export.
    withheld = sum(_row_is_for(audience, view, opened, row) for opened, row in view.select(BAD))
    if withheld:
        warnings.append(f"Left out as unverified: {count(withheld, 'memory', 'memories')}. See `engram verify`.")
    return Selection([_linked_within(memory, kept) for memory in memories], private, warnings)


def _audience_of(view: View, entry: VerifiedMemory) -> str:
    return _audience(view, entry.store, entry.source, entry.visibility)


def _audience(view: View, store: Store, source_name: str, visibility: str) -> str:
    """Returns the widest audience. The personal store is for nobody else."""
    source = view.source(source_name)
    if source.exclusive or visibility not in VISIBILITIES or store.personal:
        return "private"
    return narrower(visibility, source.visibility)


def _hidden_ids(view: View, audience: str) -> set[str]:
    """Returns the ids that the audience may not know of. One that is a plain word cannot be told apart from prose."""
    return {
        row.id
        for opened, row in view.seen_by(None).select(ALL)
        if not row.id.isalpha() and not _row_is_for(audience, view, opened, row)
    }


def _row_is_for(audience: str, view: View, opened: OpenStore, row: MemoryRow) -> bool:
    return narrower(_audience(view, opened.store, row.source, row.visibility), audience) == audience


def _names_in(text: str) -> set[str]:
    dotted = {name.strip(".").removesuffix(".md") for name in re.findall(r"[\w.-]+", text)}
    return dotted | set(re.findall(r"[\w-]+", text))


def _as_memory(entry: VerifiedMemory, exported: set[str], audience: str) -> Memory:
    memory = _linked_within({**entry.fields, **entry.body._asdict()}, exported)
    # It binds a memory to this store, and an import gives its own.
    memory.pop("project", None)
    # These do not act here, and would once somebody approved an import of them.
    if not is_approved_by_a_person(entry.via):
        for key in GUARD_KEYS:
            memory.pop(key, None)
        if read_load(memory) == Load.ALWAYS:
            del memory["load"]
    return {key: memory[key] for key in _PUBLIC_FIELDS if key in memory} if audience == "public" else memory


def _linked_within(memory: Memory, identifiers: set[str]) -> Memory:
    """Returns the memory without its links to any but these."""
    linked = dict(memory)
    for key in ("depends_on", "supersedes"):
        if key in linked:
            linked[key] = [other for other in linked[key] if other in identifiers]
    if linked.get("superseded_by") not in identifiers:
        linked.pop("superseded_by", None)
    return linked
