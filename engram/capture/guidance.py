"""Guidance files such as AGENTS.md: reading their headers, imports and passages, and taking passages out."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from engram import limits
from engram.capture.guidance_files import GuidanceFile, locate
from engram.capture.passages import Block, Omission, Passage, blocks, cut, without_code
from engram.capture.sanitise import sanitise, without_private
from engram.errors import Refused
from engram.formats.candidate import Candidate
from engram.formats.memory import MemoryType
from engram.formats.memory_keys import Follows, Load
from engram.formats.schema import split_list
from engram.formats.yaml_text import load_yaml
from engram.language.classify import classify
from engram.recall.project_files import GuidanceText
from engram.text import printable, read_text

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


# One guidance file, sorted into its header, its passages and what is passed over.

_INDEX_ENTRY = re.compile(r"[-*] \[[^\]]{1,200}\]\(([\w.-]{1,100}\.md)\)")
_LONGEST_QUOTE = 300
_LONGEST_DESCRIPTION = 1000


class Document:
    """Reads a file. Its lines count from 0."""

    def __init__(self, file: GuidanceFile) -> None:
        self._file = file
        self.lines = read_text(file.path, limits.NOTE_BYTES).replace("\r", "\n").split("\n")
        self.header = read_header(self.lines, file.name)
        # The same lines, with the header, tools' blocks, examples and private text blanked.
        self.body = without_private("\n".join([""] * self.header.length + self.lines[self.header.length :])).split("\n")
        self._private = []
        for number in range(self.header.length, len(self.lines)):
            if self.body[number] != self.lines[number]:
                self._private.append(Omission(number, number + 1, "what is marked <private>"))
        self._enclosures = find_enclosures(self.body) + (self._index_entries() if file.is_auto_memory else [])
        for part in self._enclosures:
            self.body[part.start : part.end] = [""] * (part.end - part.start)

        self.passages, self._omissions = cut(self.body)
        if len(self.passages) > limits.BATCH_CANDIDATES:
            raise Refused(f"{file.name} holds more than {limits.BATCH_CANDIDATES:,} passages. Split it into parts.")
        for passage in self.passages:
            # A list takes in the blank lines after it, and some of those are only blanked.
            numbers = passage.line_numbers
            passage.line_numbers = [n for n in numbers if self.body[n].strip() or not self.lines[n].strip()]
        self.mentions = find_mentions(self.body, self._omissions, file.path)

    @property
    def description(self) -> str:
        """Returns the header's description, if it can serve as the context of passages."""
        description = self.header.text("description")
        return description if self.passages and len(description) <= _LONGEST_DESCRIPTION else ""

    @property
    def asides(self) -> list[Omission]:
        """Returns the author's own parts that give no passage, such as comments and examples."""
        return self._omissions + self._private + [part for part in self._enclosures if part.reason == EXAMPLE]

    def passed_over(self) -> tuple[int, list[str]]:
        """Returns how many lines give no passage, and the notices that name them."""
        if self._is_made_by_link():
            return 0, []
        name = self._file.name
        # An import is either followed, or named with the reason why not.
        importing = {mention.line for mention in self.mentions}
        omissions = [part for part in self._omissions if not importing.issuperset(self._filled(part))]
        # Auto memory labels every file with a name and a kind, which instruct nobody.
        unused = self.header.unused(("name", "type") if self._file.is_auto_memory else ())
        if self.header.text("description") and not self.description and (self.passages or not self._enclosures):
            unused.insert(0, f"description: {self.header.text('description')}")

        notices = []
        for part in self._enclosures + self._private[:1]:
            notices.append(f"{name}, line {part.start + 1}: passed over {part.reason}.")
        for part in omissions:
            words = _quote("\n".join(self.body[part.start : part.end]))
            notices.append(f"{name}, line {part.start + 1}: passed over {part.reason}: {words}")
        notices += [f"{name}: passed over the header's {_quote(entry)}" for entry in unused]
        return len(unused) + sum(len(self._filled(part)) for part in self._enclosures + omissions), notices

    def _is_made_by_link(self) -> bool:
        """Says whether the file is only a title and the block that `link` wrote, so that nothing is lost."""
        only_titles = all(self.body[part.start].startswith("# ") for part in self._omissions)
        return not self.passages and only_titles and [part.reason for part in self._enclosures] == [LINKS_BLOCK]

    def _filled(self, part: Omission) -> list[int]:
        return [number for number in range(part.start, part.end) if self.lines[number].strip()]

    def _index_entries(self) -> list[Omission]:
        """Finds the lines in which auto memory's MEMORY.md lists the files beside it, which are read themselves."""
        found = []
        for number, line in enumerate(self.body):
            entry = _INDEX_ENTRY.match(line)
            if entry and os.path.isfile(self._file.path.with_name(entry[1])):
                found.append(Omission(number, number + 1, f"the index entry for {entry[1]}"))
        return found


def _quote(text: str) -> str:
    text = " ".join(sanitise(text).text.split())
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"


# The header of a rule file. Editors write `globs: **/*.ts`, which YAML takes for an alias.

_KEY = re.compile(r"([A-Za-z][\w-]*)[ \t]*:")
_HOST_KEYS = {"description", "globs", "applyto", "paths", "alwaysapply"}
# Windsurf and Kiro say by these when a rule is loaded.
_OTHER_HOST_KEYS = {"trigger", "inclusion", "filematchpattern"}
_ON_REQUEST = ("manual", "model_decision", "auto")
_GLOB_KEYS = ("globs", "applyto", "paths", "filematchpattern")


@dataclass(frozen=True)
class Header:
    # Keys are in lower case.
    values: dict[str, list[str]]
    # How many lines of the file it covers.
    length: int = 0

    def text(self, key: str) -> str:
        return " ".join(" ".join(self.values.get(key, [])).split())

    @property
    def globs(self) -> tuple[str, ...]:
        written = [item for key in _GLOB_KEYS for item in self.values.get(key, [])]
        globs = (glob.replace("\\", "/").removeprefix("./") for item in written for glob in split_list(item))
        return tuple(dict.fromkeys(glob for glob in globs if glob not in ("null", "~")))

    def is_on_request(self, file_name: str) -> bool:
        """Says whether the host loads the rule only when someone, or the task, calls for it."""
        if self.text("trigger").lower() in _ON_REQUEST or self.text("inclusion").lower() in _ON_REQUEST:
            return True
        always = self.text("alwaysapply").lower()
        if self.globs or always == "true":
            return False
        return always == "false" or (bool(self.values) and file_name.lower().endswith((".mdc", ".instructions.md")))

    def unused(self, labels: tuple[str, ...]) -> list[str]:
        """Lists the entries that mean nothing to Engram, apart from these labels."""
        used = {*_HOST_KEYS, *_OTHER_HOST_KEYS, *labels}
        return [f"{key}: {self.text(key)}" for key in self.values if key not in used]


def read_header(lines: list[str], name: str) -> Header:
    """Reads the header, if there is one. Each key is read alone, so that one that is not YAML spoils no other."""
    filled = (number for number, line in enumerate(lines) if line.strip())
    opening = next(filled, None)
    if opening is None or lines[opening].strip() != "---":
        return Header({})
    entries: list[tuple[str, list[str]]] = []
    for number in filled:
        line = lines[number].rstrip()
        if line == "---":
            values: dict[str, list[str]] = {}
            for key, entry in entries:
                values.setdefault(key, []).extend(_value(entry))
            return Header(values, number + 1)
        key_match = _KEY.match(line)
        if key_match:
            entries.append((key_match[1].lower(), [line[key_match.end() :]]))
        elif entries:
            entries[-1][1].append(line)
        elif not line.startswith("# ") or not _KEY.match(lines[min(number + 1, len(lines) - 1)]):
            break
    if any(key in _HOST_KEYS for key, _ in entries):
        raise Refused(
            f"{name}, line {opening + 1}: the header opens with `---` and never closes. "
            "Add a `---` line after its last key."
        )
    # It was a horizontal rule.
    return Header({})


def _value(lines: list[str]) -> list[str]:
    try:
        value = load_yaml("value: " + "\n".join(lines), "header")["value"]
    except Refused:
        value = None
    if isinstance(value, str):
        return [value]
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value
    written = "\n".join(line.split(" #")[0].strip().removeprefix("- ") for line in lines).strip()
    return [written[1:-1] if written.startswith("[") and written.endswith("]") else written]


# The marked parts of a guidance file that are not its author's instructions: tools' blocks, and examples.

_COMMENT = re.compile(r"<!--([^<>]{1,200})-->")
_EDGE = re.compile(r"(?<![a-z])(begin|start|end)(?![a-z])")
_TAG = re.compile(r"<(/?)([a-z][\w-]*)(?: [^<>]*)?>")
_CLOSING_TAG = re.compile(r"</([a-z][\w-]*)>$")
_EXAMPLE_TAG = re.compile(r"(?:\w+[-_])?(?:example|sample)s?(?:[-_]\w+)?")
# A component of a page, such as `<Update label="2.1">`.
_COMPONENT = re.compile(r"<[A-Z][a-z]\w* [\w-]+=")
_ANNOUNCES_SAMPLE = re.compile(
    r"(?i)(?:examples?|samples?|templates?|format|markup|like (?:this|so)|e\.g)\b[^.]{0,40}[:：]\**$"
    r"|^#+ .*\b(?:example|sample|template)s?$"
)
_HOLDS_INSTRUCTIONS = re.compile(
    r"rule|instruction|guideline|important|critical|polic|constraint|section|details|warning"
)
_TOOL_TAGS = ("claude-mem-context", "engram-memory", "laravel-boost-guidelines", "skills_system")
LINKS_BLOCK = "the block that `engram link` wrote"
_OWN_BLOCKS = {"engram": LINKS_BLOCK, "engram export": "memory that `engram export` wrote"}
# Such markers fence off what a person wrote, so that tools leave it alone.
_AROUND_OWN_WORDS = re.compile(r"\b(?:ignore|manual|custom|user|rules? section|markdownlint)\b")
EXAMPLE = "an example"


def find_enclosures(lines: list[str]) -> list[Omission]:
    """Finds them in order. One that never ends is not counted: what follows its first marker may be the user's."""
    found: list[Omission] = []
    starts: dict[str, tuple[int, str]] = {}
    before = ""
    for number, written in enumerate(map(str.strip, without_code(lines))):
        lead_in, before = before, written or before
        if "<" not in written:
            continue
        line = written.lower()
        name, reason = _opened_by(line)
        if not name and _opens_sample(written, lead_in):
            name, reason = f"<{line[1:].split()[0].partition('>')[0]}>", EXAMPLE
        if name:
            starts[name] = number, reason
        closed = _closed_by(line)
        if closed in starts:
            start, reason = starts.pop(closed)
            # It takes in those that it holds.
            while found and found[-1].start >= start:
                found.pop()
            starts = {name: opening for name, opening in starts.items() if opening[0] < start}
            found.append(Omission(start, number + 1, reason))
    return found


def _opened_by(line: str) -> tuple[str, str]:
    """Returns the name of the part that a line opens, and what to call it. Both are empty if it opens none."""
    tag = _TAG.match(line)
    if tag and not tag[1] and _EXAMPLE_TAG.fullmatch(tag[2]):
        return f"<{tag[2]}>", EXAMPLE
    if tag and not tag[1] and tag[2] in _TOOL_TAGS:
        return f"<{tag[2]}>", f"the <{tag[2]}> block that a tool wrote"
    edge, name = _marker(line)
    if edge in ("begin", "start") and name and not _AROUND_OWN_WORDS.search(name):
        return name, _OWN_BLOCKS.get(name, f"the block `{name}`, which a tool keeps up")
    return "", ""


def _opens_sample(line: str, lead_in: str) -> bool:
    """Says whether a tag opens markup that the author shows, and is not one that they put around their own words."""
    tag = _TAG.match(line.lower())
    if not tag or tag[1] or tag[0].endswith("/>") or _HOLDS_INSTRUCTIONS.search(tag[2]):
        return False
    return bool(_COMPONENT.match(line) or _ANNOUNCES_SAMPLE.search(lead_in[-200:]))


def _closed_by(line: str) -> str:
    tag = _CLOSING_TAG.search(line)
    if tag:
        return f"<{tag[1]}>"
    edge, name = _marker(line)
    return name if edge == "end" else ""


def _marker(line: str) -> tuple[str, str]:
    """Reads `<!-- BEGIN some name -->` or `<!-- some:name:end -->` as its edge and its name."""
    comment = _COMMENT.fullmatch(line)
    edge = _EDGE.search(comment[1]) if comment else None
    if not comment or not edge:
        return "", ""
    before, after = comment[1][: edge.start()], comment[1][edge.end() :]
    # An opening marker may go on with settings, such as `v:1`, which the closing one leaves out.
    words = re.findall(r"[a-z]+", before) or re.findall(r"[a-z]+", re.split(r"\s\w+[:=]\S|\(", after)[0])
    return edge[1], " ".join(words)


# The `@path` imports of a guidance file, by which a host loads other files.

_CODE_OR_MENTION = re.compile(r"`[^`]*`|<!--.*?-->|(?<![^\s(*])@((?:\\ |[^\s`*]){1,300})")
_PROSE_ENDINGS = (".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst")
# Claude Code follows imports this far.
_IMPORT_DEPTH = 4


class Mention(NamedTuple):
    """An `@path` by which a host loads another file. Its line counts from 0."""

    line: int
    written: str
    path: Path


def find_mentions(body: list[str], omissions: list[Omission], path: Path) -> list[Mention]:
    """Finds the imports. `@someone` and `@scope/package` name no file, and a comment or code loads nothing."""
    prose = without_code(body)
    for part in omissions:
        if body[part.start].lstrip().startswith("<!--"):
            prose[part.start : part.end] = [""] * (part.end - part.start)
    found = []
    for number, line in enumerate(prose):
        for match in _CODE_OR_MENTION.finditer(line) if "@" in line else ():
            written = (match[1] or "").partition("#")[0].rstrip(".,;:!?)_").replace("\\ ", " ")
            target = path.parent / os.path.expanduser(written)
            if written and (os.path.isfile(target) or written.lower().endswith(_PROSE_ENDINGS)):
                found.append(Mention(number, written, target))
    return found


def reason_not_to_follow(file: GuidanceFile, depth: int) -> str:
    """Says why an imported file is not read, or gives "" if it is. `depth` counts the imports above its importer."""
    # Anyone who can push can write an import, so it must not lead to a file such as a key or an .env.
    if not file.followed_as:
        return "which is outside the project. To take it, name it"
    if not os.path.isfile(file.path):
        return "which is not there"
    if not file.followed_as.lower().endswith(_PROSE_ENDINGS):
        return "which is not a document"
    return "which is imported too deep for hosts to load" if depth >= _IMPORT_DEPTH else ""


# Taking passages out of a guidance file, along with the headings and rules that they leave with nothing to do.

_ITEM = re.compile(r"\s*[-*+]\s")


def without_passages(guidance: Guidance, lines: list[str], moved: Collection[int]) -> str:
    """Returns the file's text without the candidates at these positions. `lines` keep their own line endings."""
    gone: set[int] = set()
    staying: set[int] = set()
    for position, numbers in enumerate(guidance.line_numbers):
        (gone if position in moved else staying).update(numbers)
    for aside in guidance.asides:
        staying.update(range(aside.start, aside.end))
    # A lead-in stays for as long as one of its items does.
    gone -= staying

    found = blocks(guidance.body)
    for position, block in enumerate(found):
        if block.kind != "heading":
            continue
        section = range(block.start, _end_of_section(found, position, len(lines)))
        is_title = position == 0 and block.depth == 1 and block.start not in gone
        if not staying.isdisjoint(section):
            gone -= set(range(block.start, block.end))
        elif not gone.isdisjoint(section):
            gone.update(range(block.end, section.stop) if is_title else section)
    # A tool's block may stand in any section, and is blank in the body.
    gone = {number for number in gone if guidance.body[number] == guidance.lines[number]}
    if gone:
        gone |= _idle_rules(found, gone)
    return _closed_up(lines, gone)


def _end_of_section(found: list[Block], position: int, end_of_file: int) -> int:
    for later in range(position + 1, len(found)):
        if found[later].kind == "heading" and found[later].depth <= found[position].depth:
            return found[later].start
    return end_of_file


def _idle_rules(found: list[Block], gone: set[int]) -> set[int]:
    """Returns the lines of the horizontal rules that have no text left to divide."""
    idle: set[int] = set()
    left = [block for block in found if not gone.issuperset(range(block.start, block.end))]
    for position, block in enumerate(left):
        is_last = position + 1 == len(left)
        if block.kind == "hr" and (position == 0 or is_last or left[position + 1].kind == "hr"):
            idle.update(range(block.start, block.end))
    return idle


def _closed_up(lines: list[str], gone: set[int]) -> str:
    """Joins what stays. Each gap leaves one blank line, or none within a tight list and at either end of the file."""
    kept: list[str] = []
    blanks: list[str] = []
    is_gap = False
    for number, line in enumerate(lines):
        if number in gone and line.strip():
            is_gap = True
        elif not line.strip():
            blanks.append(line)
        else:
            if is_gap and kept and (blanks or not _ITEM.match(line)):
                kept.append(kept[-1][len(kept[-1].rstrip("\r\n")) :])
            elif not is_gap:
                kept += blanks
            kept.append(line)
            blanks, is_gap = [], False
    return "".join(kept if is_gap else kept + blanks)
