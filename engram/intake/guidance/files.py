"""The guidance files that teams already have (AGENTS.md and its kin), as candidates."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from engram import limits
from engram.errors import Refused
from engram.intake.guidance.enclosures import EXAMPLE, LINKS_BLOCK, find_enclosures
from engram.intake.guidance.header import Header, read_header
from engram.intake.guidance.mentions import Mention, find_mentions, reason_not_to_follow
from engram.intake.guidance.passages import Omission, Passage, cut
from engram.intake.guidance.places import GuidanceFile, locate
from engram.intake.sanitise import sanitise, without_private
from engram.language.classify import classify
from engram.recall.passages import GuidanceText
from engram.records.candidate import Candidate
from engram.records.frontmatter import MemoryType
from engram.records.memory_keys import Follows, Load
from engram.text import printable, read_text

_INDEX_ENTRY = re.compile(r"[-*] \[[^\]]{1,200}\]\(([\w.-]{1,100}\.md)\)")
_EVERY_FILE = {"*", "**", "**/*"}
_DECORATION = re.compile(r"\A[-*+>] +|\*\*|__")
_RULES_HEADING = re.compile(r"\b(?:rules|principles|conventions|standards|don['’]?ts?|never)\b", re.IGNORECASE)
_LEAD_IN = re.compile(r"[:：]\*{0,2}\s")
_LONGEST_QUOTE = 300
_LONGEST_DESCRIPTION = 1000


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
    text = read_text(file.path, limits.NOTE_BYTES).replace("\r", "\n")
    lines = text.split("\n")
    header = read_header(lines, file.name)
    body = [""] * header.length + without_private("\n".join(lines[header.length :])).split("\n")
    body = body[: len(lines)]
    private = [Omission(n, n + 1, "private text") for n in range(header.length, len(lines)) if body[n] != lines[n]]
    enclosures = find_enclosures(body) + (_index_entries(body, file.path) if file.is_auto_memory else [])
    for part in enclosures:
        body[part.start : part.end] = [""] * (part.end - part.start)
    passages, omissions = cut(body)
    if len(passages) > limits.BATCH_CANDIDATES:
        raise Refused(f"{file.name} holds more than {limits.BATCH_CANDIDATES:,} passages. Split it into parts.")

    applies_to = _applies_to(header, file.folder) or (importer.applies_to if importer else ())
    load = Load.MATCHED.value if header.is_on_request(file.path.name) else (importer.load if importer else "")
    description = header.text("description")
    opening = [description] if passages and 0 < len(description) <= _LONGEST_DESCRIPTION else []
    hashes = GuidanceText(text)
    candidates = []
    for passage in passages:
        # A list takes in the blank lines after it, and some of those were blanked.
        passage.line_numbers = [n for n in passage.line_numbers if body[n].strip() or not lines[n].strip()]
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

    # Auto memory labels every file with a name and a kind, which instruct nobody.
    unused = header.unused(("name", "type") if file.is_auto_memory else ())
    if description and not opening and (candidates or not enclosures):
        unused.insert(0, f"description: {description}")
    notices = _notices(file.name, body, enclosures, omissions, unused)
    if private:
        notices.append(f"{file.name}, line {private[0].start + 1}: passed over what is marked <private>.")
    if candidates and header.globs and header.text("alwaysapply").lower() == "true":
        notices.append(f"{file.name} has both `alwaysApply: true` and globs. Its memories follow the globs.")
    omitted = [line for part in enclosures + omissions for line in lines[part.start : part.end] if line.strip()]
    only_titles = all(body[part.start].startswith("# ") for part in omissions)
    # A file that `link` made is a title and its own block, and the person has lost nothing.
    if not candidates and [part.reason for part in enclosures] == [LINKS_BLOCK] and only_titles:
        notices, omitted = [], []
    return Guidance(
        file=file,
        lines=lines,
        body=body,
        asides=omissions + private + [part for part in enclosures if part.reason == EXAMPLE],
        candidates=candidates,
        line_numbers=[passage.line_numbers for passage in passages],
        mentions=find_mentions(body, omissions, file.path),
        applies_to=applies_to,
        load=load,
        is_imported=importer is not None,
        passed_over=len(unused) + len(omitted),
        notices=notices,
    )


def _notices(
    name: str, lines: list[str], enclosures: list[Omission], omissions: list[Omission], unused: list[str]
) -> list[str]:
    notices = [f"{name}, line {part.start + 1}: passed over {part.reason}." for part in enclosures]
    for part in omissions:
        words = _quote(lines[part.start : part.end])
        notices.append(f"{name}, line {part.start + 1}: passed over {part.reason}: {words}")
    return notices + [f"{name}: passed over the header's {_quote([entry])}" for entry in unused]


def _runs(line_numbers: list[int], lines: list[str]) -> list[tuple[int, int]]:
    """Groups a passage's lines into the pieces that stand together, such as a lead-in and one item of its list."""
    runs: list[tuple[int, int]] = []
    for number in line_numbers:
        if runs and not any(lines[between].strip() for between in range(runs[-1][1], number)):
            runs[-1] = (runs[-1][0], number + 1)
        else:
            runs.append((number, number + 1))
    return runs


def _index_entries(lines: list[str], path: Path) -> list[Omission]:
    """Finds the lines in which auto memory's MEMORY.md lists the files beside it, which are read themselves."""
    found = []
    for number, line in enumerate(lines):
        entry = _INDEX_ENTRY.match(line)
        if entry and os.path.isfile(path.with_name(entry[1])):
            found.append(Omission(number, number + 1, f"the index entry for {entry[1]}"))
    return found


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


def _quote(lines: list[str]) -> str:
    text = " ".join(sanitise("\n".join(lines)).text.split())
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"
