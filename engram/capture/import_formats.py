"""A store of the TypeScript Engram (the-long-ride/engram), schema v1 to v3."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from engram import limits
from engram.capture.chats.turns import parse_record, string
from engram.capture.imported import Imported, as_list, candidate_from, quoted
from engram.capture.markdown import blocks, joined, without_bullet
from engram.capture.note_folder import carried_over, read_each, read_inside
from engram.errors import Refused
from engram.formats.candidate_candidate import Candidate
from engram.formats.yaml_text import split_frontmatter
from engram.text import count, printable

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

    fields = _translate(carried_over(header, name))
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
