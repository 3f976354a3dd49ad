"""A memory's frontmatter as a type, and the words that its keys allow. schemas/memory.json is what validates it."""

from enum import StrEnum
from typing import TypedDict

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
