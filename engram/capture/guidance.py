"""The guidance files that teams already have (AGENTS.md and its kin), as candidates."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from engram.capture.document import Document
from engram.capture.guidance_files import GuidanceFile, locate
from engram.capture.header import Header
from engram.capture.mentions import Mention, reason_not_to_follow
from engram.capture.passages import Omission, Passage
from engram.errors import Refused
from engram.formats.candidate_candidate import Candidate
from engram.formats.frontmatter import MemoryType
from engram.formats.memory_keys import Follows, Load
from engram.language.classify import classify
from engram.recall.passages import GuidanceText
from engram.text import printable

_EVERY_FILE = {"*", "**", "**/*"}
_DECORATION = re.compile(r"\A[-*+>] +|\*\*|__")
_RULES_HEADING = re.compile(r"\b(?:rules|principles|conventions|standards|don['’]?ts?|never)\b", re.IGNORECASE)
_LEAD_IN = re.compile(r"[:：]\*{0,2}\s")


class Guidance(NamedTuple):
    """What one file holds."""

    file: GuidanceFile
    lines: list[str]
    # The same lines, with the header, tools' blocks, examples and private text blanked.
    body: list[str]
    # The author's own lines that gave no candidate, such as comments and examples.
    asides: list[Omission]
    candidates: list[Candidate]
    # The lines of each candidate, counted from 0.
    line_numbers: list[list[int]]
    mentions: list[Mention]
    # The globs that it holds for, and whether it waits to be called for. What it imports inherits both.
    applies_to: tuple[str, ...]
    load: str
    is_imported: bool
    passed_over: int
    notices: list[str]


def read_with_imports(paths: Sequence[Path], project: Path, skip_unreadable: bool) -> tuple[list[Guidance], list[str]]:
    """Reads these files, and then those of the project that they import. Also returns the notices for all of them."""
    found, notices = [], []
    seen = {os.path.realpath(path) for path in paths}
    waiting: list[tuple[GuidanceFile, Guidance | None, int]] = [(locate(path, project), None, 0) for path in paths]
    for file, importer, depth in waiting:
        try:
            guidance = _read(file, importer)
        except Refused as error:
            if not (skip_unreadable or importer):
                raise
            notices.append(f"Skipped: {error}")
            continue
        found.append(guidance)
        notices += guidance.notices
        for mention in guidance.mentions:
            if os.path.realpath(mention.path) in seen:
                continue
            seen.add(os.path.realpath(mention.path))
            imported = locate(mention.path, project)
            reason = reason_not_to_follow(imported, depth)
            if reason:
                notices.append(f"{file.name}, line {mention.line + 1}: passed over @{mention.written}, {reason}.")
            else:
                waiting.append((imported._replace(scope=imported.scope or file.scope), guidance, depth + 1))
    return found, [printable(notice) for notice in notices]


def read_guidance(path: Path, project: Path) -> Guidance:
    """Cuts one file into candidates, each of which follows its passage if the file is the project's."""
    return _read(locate(path, project), None)


def _read(file: GuidanceFile, importer: Guidance | None) -> Guidance:
    document = Document(file)
    lines, body, header = document.lines, document.body, document.header
    applies_to = _applies_to(header, file.folder) or (importer.applies_to if importer else ())
    load = Load.MATCHED.value if header.is_on_request(file.path.name) else (importer.load if importer else "")
    opening = [document.description] if document.description else []
    hashes = GuidanceText("\n".join(lines))
    candidates = []
    for passage in document.passages:
        digits = hashes.hash_of(_runs(passage.line_numbers, lines))
        candidate = Candidate(
            type=_type_of(passage),
            text=passage.text,
            context=" > ".join([*opening, *passage.headings]),
            scope=file.scope,
            applies_to=applies_to,
            load=load,
            follows=str(Follows(file.followed_as, digits)) if file.followed_as and digits else "",
            metadata={"visibility": "private"} if file.scope else {},
            origin=file.name,
            line=passage.line_numbers[0] + 1,
            support=tuple(body[number] for number in passage.line_numbers if body[number].strip()),
        )
        candidates.append(candidate)

    passed_over, notices = document.passed_over()
    if candidates and header.globs and header.text("alwaysapply").lower() == "true":
        notices.append(f"{file.name} has both `alwaysApply: true` and globs. Its memories follow the globs.")
    return Guidance(
        file=file,
        lines=lines,
        body=body,
        asides=document.asides,
        candidates=candidates,
        line_numbers=[passage.line_numbers for passage in document.passages],
        mentions=document.mentions,
        applies_to=applies_to,
        load=load,
        is_imported=importer is not None,
        passed_over=passed_over,
        notices=notices,
    )


def _runs(line_numbers: list[int], lines: list[str]) -> list[tuple[int, int]]:
    """Groups a passage's lines into the pieces that stand together, such as a lead-in and one item of its list."""
    runs: list[tuple[int, int]] = []
    for number in line_numbers:
        if runs and not any(lines[between].strip() for between in range(runs[-1][1], number)):
            runs[-1] = (runs[-1][0], number + 1)
        else:
            runs.append((number, number + 1))
    return runs


def _applies_to(header: Header, folder: str) -> tuple[str, ...]:
    if not header.globs or _EVERY_FILE.intersection(header.globs):
        return (f"{folder}**",) if folder else ()
    globs = []
    for glob in header.globs:
        if not glob.startswith(folder):
            glob = folder + (glob.lstrip("/") if "/" in glob else f"**/{glob}")
        globs.append(glob)
    return tuple(globs)


def _type_of(passage: Passage) -> str:
    """Gives a passage's type. A lead-in hides the verb that opens an instruction, so what it leads to is tried too."""
    if passage.has_steps:
        # People number their rules as well as their steps.
        is_rule = passage.headings and _RULES_HEADING.search(passage.headings[-1])
        return (MemoryType.RULE if is_rule else MemoryType.SKILL).value
    for opening in dict.fromkeys([passage.text, _LEAD_IN.split(passage.text, maxsplit=1)[-1]]):
        found = classify(_DECORATION.sub("", opening.lstrip())).memory_type
        if found in (MemoryType.RULE, MemoryType.SKILL):
            return str(found)
    return MemoryType.KNOWLEDGE.value
