"""Memories as the files that other tools read. The caller decides which ones the reader may see."""

from __future__ import annotations

import json
import re
from typing import Any

from engram.errors import Refused
from engram.formats.memory_keys import Load, read_load
from engram.text import content_hash, single_spaced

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
