"""A memory file: its frontmatter's type, and reading it, naming it and finding where it belongs."""

import re
import unicodedata
from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict, cast

from engram.errors import Refused
from engram.formats import schema
from engram.formats.layout import ARCHIVE, MEMORY, TYPE_FOLDERS
from engram.formats.memory_keys import Body, read_body, title_for
from engram.text import content_hash

_SLUG_CHARACTERS = 48
# What YAML gives a meaning to at the start of a value, and anywhere in an item of a list in brackets.
_SPECIAL_FIRST = "-?:,[]{}#&*!|>'\"%@` "
_SPECIAL_IN_BRACKETS = frozenset(",[]{}:?")
_LIST_ITEM = "\n  - "


class Memory(NamedTuple):
    fields: "Frontmatter"
    body: Body


def parse_memory(content: str, name: str) -> Memory:
    """Reads a memory's file. Each known key is given its type, but only the schema says whether they are valid."""
    fields = _read_fields(content, name)
    for key in ("id", "type", "source", "visibility", "lifecycle", "key", "title", "project"):
        if not isinstance(fields.get(key, ""), str):
            raise Refused(f"{name}: `{key}` must be one plain value. Quote it.")
    body = read_body(content)
    title = body.title or fields.get("title") or title_for(body.text)
    return Memory(cast("Frontmatter", fields), body._replace(title=title))


def _read_fields(content: str, name: str) -> dict[str, Any]:
    """Reads the frontmatter.

    Every search parses its hits, and importing the YAML parser would add a quarter to its time. So the plain forms
    that Engram itself writes are read here, and a header with anything else goes to the parser whole.
    """
    end = content.find("\n---\n")
    if content.startswith("---\n") and end > 0:
        # A tab is in no plain form, so it can stand for the break before an item of a list.
        header = content[4:end]
        lines = header.replace(_LIST_ITEM, "\t").split("\n")
        fields = dict(filter(None, map(_read_field, lines)))
        if len(fields) == len(lines) and "\t" not in header:
            return {key: list(value) if isinstance(value, list) else value for key, value in fields.items()}
    from engram.formats.yaml_text import split_frontmatter

    return schema.convert(split_frontmatter(content, name)[0], "memory", name)


# Most lines are the same in every memory.
@lru_cache(maxsize=4096)
def _read_field(line: str) -> tuple[str, Any] | None:
    """Returns a key and its value, or None unless it is `key: value`, `key: [a, b]`, or a key with items below it."""
    key, _, rest = line.partition(":")
    if not 0 < len(key) < 100 or key.strip("abcdefghijklmnopqrstuvwxyz_"):
        return None
    value: str | list[str | None] | None = None
    if rest.startswith("\t"):
        value = [_read_text(item) for item in rest[1:].split("\t")]
    elif rest.startswith(" [") and rest.endswith("]"):
        value = [_read_text(item, in_brackets=True) for item in rest[2:-1].split(", ")] if rest != " []" else []
    elif rest.startswith(" "):
        value = _read_text(rest[1:])
    if value is None or (isinstance(value, list) and None in value):
        return None
    try:
        return next(iter(schema.convert({key: value}, "memory", "").items()), None)
    except Refused:
        return None


def _read_text(written: str, in_brackets: bool = False) -> str | None:
    """Returns the text of a value that is bare, or in quotes with nothing escaped. Otherwise it returns None."""
    if not written or not written.isprintable():
        return None
    first, inner = written[0], written[1:-1]
    if first in "\"'":
        is_closed = len(written) > 1 and written[-1] == first and first not in inner
        return inner if is_closed and (first == "'" or "\\" not in inner) else None
    if first in _SPECIAL_FIRST or written[-1] in ": " or ": " in written or " #" in written:
        return None
    return None if in_brackets and not _SPECIAL_IN_BRACKETS.isdisjoint(written) else written


def home_folder(fields: Mapping[str, Any], source_folder: str | None) -> str:
    """Returns the folder in which a memory belongs. `source_folder` is its source's own, if that has one."""
    if fields.get("lifecycle", "active") != "active":
        return ARCHIVE
    type_folder = TYPE_FOLDERS.get(fields.get("type", ""), TYPE_FOLDERS["knowledge"])
    return f"{MEMORY}/{source_folder or type_folder}"


def id_of_path(path: str) -> str:
    # Some disks hand back names with their accents decomposed.
    return unicodedata.normalize("NFC", path.rpartition("/")[2].removesuffix(".md"))


def slug(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text[: 8 * _SLUG_CHARACTERS]).lower()
    # Variation selectors count as marks, but show as nothing once their emoji is gone.
    folded = re.sub("['’\u034f\u20e3\ufe00-\ufe0f\U000e0100-\U000e01ef]", "", folded)
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded).split()
    joined = "-".join(words)
    if len(joined) > _SLUG_CHARACTERS:
        joined = joined[: _SLUG_CHARACTERS + 1].rsplit("-", 1)[0][:_SLUG_CHARACTERS]
    return unicodedata.normalize("NFC", joined) or "memory"


def make_id(title: str, text: str) -> str:
    return f"{slug(title)}-{content_hash(text)[:6]}"


# A memory's frontmatter as a type, and the words that its keys allow. schemas/memory.json is what validates it.

SCHEMA_VERSION = 3


class MemoryType(StrEnum):
    RULE = "rule"
    SKILL = "skill"
    KNOWLEDGE = "knowledge"


class Scope(StrEnum):
    WORKSPACE = "workspace"
    GLOBAL = "global"


class Lifecycle(StrEnum):
    ACTIVE = "active"
    SUPERSEDED = "superseded"
    ARCHIVED = "archived"


class Frontmatter(TypedDict, total=False):
    """The keys that the schema knows. A file may have others, such as those that memory_keys.py reads."""

    schema_version: int
    id: str
    title: str
    type: str
    scope: str
    visibility: str
    source: str
    # The store id of the one project where a personal memory is served.
    project: str
    key: str
    tags: list[str]
    confidence: str | float
    lifecycle: str
    revision: int
    # Days are written YYYY-MM-DD.
    created: str
    updated: str
    valid_from: str
    valid_until: str
    review_after: str
    evidence_refs: list[str]
    depends_on: list[str]
    level: str
    authority: str
    applies_to: list[str]
    triggers: list[str]
    supersedes: list[str]
    superseded_by: str
    source_files: list[str]
    source_hashes: list[str]
    author_name: str
    author_email: str
