"""The guidance files that teams already have (AGENTS.md and its kin), as candidates."""

from __future__ import annotations

import os
import re
from pathlib import Path

from dulwich.ignore import IgnoreFilter, IgnoreFilterManager

from engram import limits
from engram.errors import Refused
from engram.intake.guidance.header import Header, read_header
from engram.intake.guidance.passages import Omission, Passage, cut
from engram.intake.host_folders import claude_home, claude_project_name, codex_home, gemini_home
from engram.intake.sanitise import sanitise
from engram.language.classify import classify
from engram.records.candidate import Candidate, Extraction
from engram.text import printable, read_text

# Matched against a path within the project. `folder` is the part of the project that the file governs.
_GUIDANCE = re.compile(
    r"(?P<folder>(?:[^/]+/)*?)(?:"
    r"(?:\.claude/|\.gemini/)?(?:agents|agents\.override|claude|claude\.local|gemini)\.md"
    r"|\.cursorrules|\.cursor/rules/.+\.mdc|\.claude/rules/.+\.md"
    r"|\.github/copilot-instructions\.md|\.github/instructions/.+\.instructions\.md)",
    re.IGNORECASE,
)
_OTHER_PEOPLES_FOLDERS = {".git", ".engram", "node_modules", ".venv", "site-packages", "vendor"}
_OWN_BLOCKS = {
    "<!-- engram:begin -->": ("<!-- engram:end -->", "the block that `engram link` wrote"),
    "<!-- engram:export:begin -->": ("<!-- engram:export:end -->", "memory that `engram export` wrote"),
}
_INDEX_ENTRY = re.compile(r"[-*] \[[^\]]{1,200}\]\(([\w.-]{1,100}\.md)\)")
_EVERY_FILE = {"*", "**", "**/*"}
_DECORATION = re.compile(r"\A[-*+>] +|\*\*|__")
_RULES_HEADING = re.compile(r"\b(?:rules|principles|conventions|standards|don['’]?ts?|never)\b", re.IGNORECASE)
_LEAD_IN = re.compile(r"[:：]\*{0,2}\s")
_LONGEST_QUOTE = 300
_LONGEST_DESCRIPTION = 1000


def find_guidance(project: Path) -> list[Path]:
    """The project's files, outermost first, then Claude Code's auto memory of it."""
    found = sorted(_in_project(project), key=lambda path: (len(path.parts), path.as_posix()))
    auto_memory = Path(claude_home(), "projects", claude_project_name(project.resolve()), "memory")
    found += sorted(auto_memory.glob("*.md"))
    # CLAUDE.md is often a link to AGENTS.md: the real file stands for both.
    chosen: dict[Path, Path] = {}
    for path in sorted(filter(os.path.isfile, found), key=Path.is_symlink):
        chosen.setdefault(path.resolve(), path)
    kept = set(chosen.values())
    return [path for path in found if path in kept]


def read_guidance(path: Path, project: Path) -> Extraction:
    lines = read_text(path, limits.NOTE_BYTES).replace("\r", "\n").split("\n")
    within = _within(path, project)
    # The folders above auto memory spell out the project's absolute path.
    origin = within or "claude auto memory " * _is_auto_memory(path) + path.name
    header = read_header(lines, origin)
    body = [""] * header.length + lines[header.length :]
    own_blocks = _own_blocks(body) + (_index_entries(body, path) if _is_auto_memory(path) else [])
    for block in own_blocks:
        body[block.start : block.end] = [""] * (block.end - block.start)
    passages, omissions = cut(body)
    if len(passages) > limits.BATCH_CANDIDATES:
        raise Refused(f"{origin} holds more than {limits.BATCH_CANDIDATES:,} passages. Split it into parts.")

    private = _is_personal(path, project)
    # A personal file inside the project, or its auto memory, is about this project alone.
    scope = ("private" if within or _is_auto_memory(path) else "global") if private else ""
    applies_to = _applies_to(header, within)
    description = header.text("description")
    is_context = bool(passages) and len(description) <= _LONGEST_DESCRIPTION
    opening = [description] if description and is_context else []
    candidates = [
        Candidate(
            type=_type_of(passage),
            text=passage.text,
            context=" > ".join([*opening, *passage.headings]),
            scope=scope,
            applies_to=applies_to,
            metadata={"visibility": "private"} if private else {},
            origin=origin,
            line=passage.line_numbers[0] + 1,
            support=tuple(lines[number] for number in passage.line_numbers if lines[number].strip()),
        )
        for passage in passages
    ]

    notices = [f"{origin}, line {block.start + 1}: passed over {block.reason}." for block in own_blocks]
    notices += [
        f"{origin}, line {item.start + 1}: passed over {item.reason}: {_quote(lines[item.start : item.end])}"
        for item in omissions
    ]
    # Auto memory labels every file with a name and a kind, which instruct nobody.
    unused = header.unused(("name", "type") if _is_auto_memory(path) else ())
    if description and not is_context and (candidates or not own_blocks):
        unused.insert(0, f"description: {description}")
    notices += [f"{origin}: passed over the header's {_quote([entry])}" for entry in unused]
    if candidates and header.globs and header.text("alwaysapply").lower() == "true":
        notices.append(f"{origin} has both `alwaysApply: true` and globs. Its memories follow the globs.")
    omitted = (line for item in own_blocks + omissions for line in lines[item.start : item.end])
    passed_over = len(unused) + sum(1 for line in omitted if line.strip())
    return Extraction(candidates, passed_over, [printable(notice) for notice in notices])


def _in_project(project: Path) -> list[Path]:
    excludes = project / ".git" / "info" / "exclude"
    filters = [IgnoreFilter.from_path(excludes)] if excludes.is_file() else []
    ignored = IgnoreFilterManager(str(project), filters, ignorecase=False)
    found = []
    for parent, folders, files in os.walk(project):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(project).parts)
        folders[:] = [
            name
            for name in folders
            if name not in _OTHER_PEOPLES_FOLDERS
            and not os.path.exists(os.path.join(parent, name, ".git"))
            and not ignored.is_ignored(f"{prefix}{name}/")
        ]
        found += [Path(parent, name) for name in files if _GUIDANCE.fullmatch(prefix + name)]
    return found


def _within(path: Path, project: Path) -> str:
    """The file's path inside the project, or "" if it is elsewhere."""
    located, root = path.parent.resolve() / path.name, project.resolve()
    if not located.is_relative_to(root) or _is_auto_memory(path):
        return ""
    return located.relative_to(root).as_posix()


def _is_auto_memory(path: Path) -> bool:
    return path.parent.resolve().is_relative_to(Path(claude_home()).resolve() / "projects")


def _index_entries(lines: list[str], path: Path) -> list[Omission]:
    """Auto memory's MEMORY.md lists the files beside it, which are read themselves."""
    entries = ((number, _INDEX_ENTRY.match(line)) for number, line in enumerate(lines))
    return [
        Omission(number, number + 1, f"the index entry for {entry[1]}")
        for number, entry in entries
        if entry and os.path.isfile(path.with_name(entry[1]))
    ]


def _is_personal(path: Path, project: Path) -> bool:
    real = path.resolve()
    if any("claude.local.md" in name.lower() for name in (path.name, real.name)):
        return True
    # A link that leaves the project shows something that the team was never given.
    if _within(path, project) and not real.is_relative_to(project.resolve()):
        return True
    homes = (claude_home(), Path.home() / ".claude", codex_home(), gemini_home())
    places = (real, path.parent.resolve())
    return any(place.is_relative_to(Path(home).resolve()) for place in places for home in homes)


def _own_blocks(lines: list[str]) -> list[Omission]:
    """A block that never ends is not skipped: what follows its first marker may be the user's."""
    found = []
    start, closing, reason = 0, None, ""
    for number, line in enumerate(lines):
        if line.strip() == closing:
            found.append(Omission(start, number + 1, reason))
            closing = None
        elif line.strip() in _OWN_BLOCKS:
            start, (closing, reason) = number, _OWN_BLOCKS[line.strip()]
    return found


def _applies_to(header: Header, within: str) -> tuple[str, ...]:
    known = _GUIDANCE.fullmatch(within)
    folder = known["folder"] if known else ""
    if not header.globs or _EVERY_FILE.intersection(header.globs):
        return (f"{folder}**",) if folder else ()
    return tuple(
        glob if glob.startswith(folder) else folder + (glob.lstrip("/") if "/" in glob else f"**/{glob}")
        for glob in header.globs
    )


def _type_of(passage: Passage) -> str:
    """A lead-in hides the verb that opens an instruction, so what it leads to is tried too."""
    text = passage.text
    openings = dict.fromkeys([text, _LEAD_IN.split(text, maxsplit=1)[-1]])
    wordings = (_DECORATION.sub("", opening.lstrip()) for opening in openings)
    types = (classify(wording).memory_type for wording in wordings)
    found = next((name for name in types if name in ("rule", "skill")), "knowledge")
    if not passage.has_steps:
        return found
    # People number their rules as well as their steps.
    return "rule" if passage.headings and _RULES_HEADING.search(passage.headings[-1]) else "skill"


def _quote(lines: list[str]) -> str:
    text = " ".join(sanitise("\n".join(lines)).text.split())
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"
