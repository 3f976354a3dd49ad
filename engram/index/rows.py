"""A row of the table `memories`, which says what is worth a look and is never itself served."""

import json
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from engram.text import content_hash

# Saving one memory changes two, if it supersedes another.
_SINGLE_CHANGES = 2
_BATCH_CHANGES = 10


class Standing(IntEnum):
    """A memory's claim to be said at the start of a chat."""

    ON_DEMAND = -1
    BACKGROUND = 0
    RULE = 1
    ALWAYS = 2


class Care(IntEnum):
    """How much of a person's attention a memory had when it was approved."""

    BULK = 0
    BATCH = 1
    SINGLE = 2

    @classmethod
    def of(cls, changes: int) -> "Care":
        """Judges by how many memories one approval changed."""
        if changes > _BATCH_CHANGES:
            return cls.BULK
        return cls.SINGLE if changes <= _SINGLE_CHANGES else cls.BATCH


class MemoryRow(NamedTuple):
    """What the index says of one file under memory/. It has not been checked against the file."""

    rowid: int
    id: str
    folded_id: str
    path: str
    # None for an approved memory that has no file.
    sha256: str | None
    status: str
    detail: str
    # Empty unless a version of it counts.
    receipt: str
    type: str
    source: str
    visibility: str
    lifecycle: str
    priority: int
    # The tokens in its text and context.
    size: int
    key: str | None
    project: str | None
    created: str | None
    updated: str | None
    valid_from: str | None
    valid_until: str | None
    # These three are lists in JSON.
    applies_to: str | None
    depends_on: str | None
    supersedes: str | None
    standing: int
    care: int
    # The time in its receipt.
    approved: str
    autosaved: int
    guarded: int
    fields: str

    @property
    def frontmatter(self) -> dict[str, Any]:
        return dict(json.loads(self.fields))

    @property
    def is_verified(self) -> bool:
        return self.status == "ok"


def standing_of(fields: Mapping[str, Any], autosaved: bool) -> Standing:
    from engram.formats.memory_keys import Load, read_load

    load = read_load(fields)
    if load == Load.ALWAYS and not autosaved:
        return Standing.ALWAYS
    if load == Load.MATCHED or fields.get("applies_to"):
        return Standing.ON_DEMAND
    return Standing.RULE if fields.get("type") == "rule" else Standing.BACKGROUND


def listing_digest(entries: dict[str, str]) -> str:
    return content_hash(json.dumps(entries, sort_keys=True))[:32]
