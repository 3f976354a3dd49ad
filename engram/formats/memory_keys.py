"""The parts of a memory that every read needs: its optional keys and its Markdown body. They need no YAML parser."""

import re
import unicodedata
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from engram.text import without_spaces

# The optional keys that say when a memory is served, what it rests on and what it guards.
#
# They take no part in verifying, so the schema does not list them: a value that does not fit is ignored.
# Hooks read them on every call, so they import next to nothing. Guards are read by guards/guard.py.


class Load(StrEnum):
    ALWAYS = "always"
    MATCHED = "matched"


class GuardAction(StrEnum):
    REMIND = "remind"
    BLOCK = "block"


class Anchor(NamedTuple):
    """A path of the project that must exist, and perhaps some text that the file must hold."""

    path: str
    text: str = ""

    def __str__(self) -> str:
        return f"{self.path}::{self.text}" if self.text else self.path

    def is_held_by(self, content: str) -> bool:
        """Says whether a file's content holds the text, whatever its spacing, and however its accents are encoded."""
        wanted, held = (unicodedata.normalize("NFC", without_spaces(text)) for text in (self.text, content))
        return wanted in held


class Follows(NamedTuple):
    """The guidance file that a memory was taken from, and the hash of its passage there."""

    path: str
    hash: str

    def __str__(self) -> str:
        return f"{self.path}#{self.hash}"


def read_load(fields: Mapping[str, Any]) -> Load | None:
    """Returns a memory's `load`, or None if it has none that fits."""
    for load in Load:
        if fields.get("load") == load:
            return load
    return None


def read_anchors(fields: Mapping[str, Any]) -> list[Anchor]:
    """Returns a memory's anchors, without any that would leave the project."""
    anchors = map(parse_anchor, read_lines(fields.get("anchors")))
    return [anchor for anchor in anchors if anchor]


def read_follows(fields: Mapping[str, Any]) -> Follows | None:
    """Returns what a memory follows, or None if it has no `follows` that fits."""
    value = fields.get("follows")
    if not isinstance(value, str):
        return None
    path, _, passage = value.rpartition("#")
    if is_project_path(path) and passage and not passage.strip("0123456789abcdef"):
        return Follows(path, passage)
    return None


def parse_anchor(written: str) -> Anchor | None:
    """Reads `PATH` or `PATH::TEXT`. Returns None if the path is not one within the project."""
    path, _, text = written.partition("::")
    path = path.strip().removeprefix("./").rstrip("/")
    return Anchor(path, text.strip()) if is_project_path(path) else None


def is_project_path(path: str) -> bool:
    """Says whether a path is written from the project's top, with `/`, and stays out of git's own folder."""
    if path.startswith("~") or path[1:2] == ":" or "\\" in path or not path.isprintable():
        return False
    return all(part.lower() not in ("", ".", "..", ".git") for part in path.split("/"))


def read_lines(value: object) -> tuple[str, ...]:
    """Returns the entries of a list that are one line of text each. Text alone counts as a list of one."""
    entries = value if isinstance(value, list | tuple) else [value]
    return tuple(entry for entry in entries if isinstance(entry, str) and entry.strip() and "\n" not in entry)


# The Markdown below a memory's frontmatter. Every search reads it, so it needs no YAML parser.

TITLE_WIDTH = 72


class Body(NamedTuple):
    title: str
    text: str
    context: str = ""

    def render(self) -> str:
        context = f"## Context\n\n{' '.join(self.context.split())}\n\n" if self.context else ""
        return f"# {self.title}\n\n{context}## Content\n\n{self.text}\n"


def read_body(content: str) -> Body:
    """Splits a memory's Markdown. The content runs to the end of the file, so no heading inside it can hide a part."""
    frontmatter = re.match(r"\s*---+[ \t]*\n(?:.*?\n)??---+[ \t]*(?:\n|\Z)", content, re.DOTALL)
    rest = content[frontmatter.end() if frontmatter else 0 :].strip("\n").rstrip()
    title = context = ""
    if rest.startswith("# "):
        title, _, rest = rest[2:].partition("\n")
        rest = rest.lstrip("\n")
    if rest.startswith("## Context\n") and "\n## Content\n" in rest:
        context, _, rest = rest.removeprefix("## Context\n").partition("\n## Content\n")
    elif rest.partition("\n")[0].rstrip().lower() == "## content":
        rest = rest.partition("\n")[2]
    return Body(title.strip(), rest.strip("\n") or title.strip(), context.strip())


def title_for(text: str) -> str:
    first_line = text.strip().partition("\n")[0][: 4 * TITLE_WIDTH]
    first_line = re.sub(r"(?<![\w/*`])\*\*(?![\s/])([^*]+)\*\*(?!/)", r"\1", first_line).lstrip("#>-* \t")
    title = " ".join(re.split(r"(?<!\.\w)(?<!\d)\.\s+(?=[A-Z])|。", first_line)[0].split())
    if len(title) > TITLE_WIDTH:
        title = title[:TITLE_WIDTH].rsplit(" ", 1)[0].rstrip(",;:\u200c\u200d") + "…"
    if title.count("`") % 2 or title.startswith("```"):
        title = title.replace("`", "")
    return title.rstrip(".:# ") or "Untitled"


class Moment(StrEnum):
    """When a hook gives memory unasked. Without a moment, somebody asked, and gets whatever matches."""

    START = "start"
    PROMPT = "prompt"
    FILE = "file"
    # All three in turn, as a new chat would get them.
    CHAT = "chat"
