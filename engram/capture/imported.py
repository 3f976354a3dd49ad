"""What an import gives, and how the fields of one imported memory become a candidate."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from engram import limits
from engram.errors import Refused
from engram.formats.candidate import memory_type
from engram.formats.candidate_candidate import Candidate
from engram.formats.dates import read_date
from engram.formats.lists import split_list
from engram.formats.schema import known_keys
from engram.language.classify import classify
from engram.text import describe_size, printable

_TEXT_FIELDS = {"id", "type", "text", "title", "context", "key", "level", "scope", "source"}
_LIST_FIELDS = {"tags", "depends_on", "applies_to"}
# Read in any letter case: a `Visibility` that went unnoticed would publish a private memory.
_KNOWN_KEYS = _TEXT_FIELDS | _LIST_FIELDS | {"date"} | known_keys("memory")


@dataclass(frozen=True)
class Imported:
    candidates: list[Candidate]
    # The text of the old store's evidence, by its id there.
    traces: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def with_known_keys(fields: dict[str, Any], where: str) -> dict[str, Any]:
    """Returns the fields, with each of Engram's own keys in its usual spelling."""
    folded: dict[str, Any] = {}
    for key, value in fields.items():
        usual = re.sub("[ -]", "_", key.strip().lower())
        if usual in _KNOWN_KEYS:
            key = usual
        if key in folded:
            raise Refused(f"{where}: the key `{key}` appears twice. Keep one.")
        folded[key] = value
    return folded


def candidate_from(fields: dict[str, Any], where: str, origin: str, line: int, support: tuple[str, ...]) -> Candidate:
    """Makes a candidate of a memory's fields. Those that it has no field for become its metadata.

    `where` opens any refusal.
    """
    values: dict[str, Any] = {}
    metadata = {}
    for key, value in with_known_keys(fields, where).items():
        if key in _TEXT_FIELDS:
            values[key] = _as_text(value, key, where)
        elif key in _LIST_FIELDS:
            values[key] = as_list(value, key, where)
        else:
            metadata[key] = value
    text = values.get("text", "")
    if not text.strip():
        raise Refused(f"{where}: the memory has no `text`. Add some, or remove it.")
    if len(text.encode()) > limits.MEMORY_BYTES:
        limit = describe_size(limits.MEMORY_BYTES)
        raise Refused(f"{where}: the text is larger than a memory's limit of {limit}. Split it into parts.")
    try:
        values["type"] = memory_type(values.get("type") or classify(text).memory_type or "knowledge")
    except Refused as error:
        raise Refused(f"{where}: {error}") from None
    for key in ("scope", "level"):
        values[key] = values.get(key, "").lower()
    if "date" in metadata and not {"created", "updated"} <= metadata.keys():
        written_date = _as_text(metadata.pop("date"), "date", where)
        if written_date:
            metadata = dict.fromkeys(("created", "updated"), read_date(written_date, where)) | metadata
    return Candidate(**values, metadata=metadata, origin=origin, line=line, support=support)


def as_list(value: Any, key: str, where: str) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(filter(None, (_as_text(item, key, where) for item in value)))
    return split_list(_as_text(value, key, where))


def quoted(value: object) -> str:
    return printable(str(value)[:80])


def _as_text(value: Any, key: str, where: str) -> str:
    if isinstance(value, str):
        text = value.replace("\r\n", "\n")
        return text if key == "text" else text.strip()
    if value is None:
        return ""
    if type(value) is int:
        return str(value)
    raise Refused(f"{where}: `{key}` must be text. Put its value in double quotes.")
