"""A memory file: reading it, naming it, and where it belongs."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, cast

from engram.errors import Refused
from engram.records import schema
from engram.records.body import Body, read_body, title_for
from engram.records.frontmatter import Frontmatter, Lifecycle, MemoryType
from engram.records.layout import ARCHIVE, MEMORY, TYPE_FOLDERS
from engram.records.yaml_text import load_yaml, split_frontmatter, split_header
from engram.text import content_hash

_SLUG_CHARACTERS = 48
_WHOLE_LINE = re.compile(r"[a-z_]+: [^\s|>{][^{]*")
# One word, or a list of words. Ids and tags differ in every file, and a parser for each would slow `verify` by a fifth.
_SIMPLE_LINE = re.compile(r"([a-z_]{1,99}): (?:(\w[\w-]*)|\[(\w[\w-]*(?:, \w[\w-]*)*)\])")


class Memory(NamedTuple):
    fields: Frontmatter
    body: Body


def parse_memory(content: str, name: str) -> Memory:
    """Reads a memory's file. Each known key is given its type, but only the schema says whether they are valid."""
    fields = _read_fields(content, name)
    for key in ("id", "type", "source", "visibility", "lifecycle", "key", "title", "project"):
        if not isinstance(fields.get(key, ""), str):
            raise Refused(f"{name}: `{key}` must be one plain value. Quote it.")
    body = read_body(content)
    title = body.title or fields.get("title") or title_for(body.text)
    return Memory(cast(Frontmatter, fields), body._replace(title=title))


def _read_fields(content: str, name: str) -> dict[str, Any]:
    """Reads the frontmatter. Most lines are the same in every memory, so a simple header is read line by line."""
    lines = split_header(content, name)[0].strip("\n").split("\n")
    fields = dict(filter(None, map(_read_line, lines)))
    if len(fields) == len(lines):
        return {key: list(value) if isinstance(value, list) else value for key, value in fields.items()}
    return schema.convert(split_frontmatter(content, name)[0], "memory", name)


@lru_cache(maxsize=4096)
def _read_line(line: str) -> tuple[str, Any] | None:
    """Returns a key and its value, or None unless the line is a whole field that cannot run on into the next."""
    with suppress(Refused):
        if simple := _SIMPLE_LINE.fullmatch(line):
            field = {simple[1]: simple[2] or simple[3].split(", ")}
        else:
            field = load_yaml(line, "") if line.isprintable() and _WHOLE_LINE.fullmatch(line) else {}
        return next(iter(schema.convert(field, "memory", "").items()), None)
    return None


def home_folder(fields: Mapping[str, Any], source_folder: str | None) -> str:
    """Returns the folder in which a memory belongs. `source_folder` is its source's own, if that has one."""
    if fields.get("lifecycle", Lifecycle.ACTIVE) != Lifecycle.ACTIVE:
        return ARCHIVE
    type_folder = TYPE_FOLDERS.get(fields.get("type", ""), TYPE_FOLDERS[MemoryType.KNOWLEDGE])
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
