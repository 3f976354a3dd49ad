"""What each MCP tool takes and returns. A result holds the fields named here, and no others."""

from __future__ import annotations

import json
from typing import Any, Literal, get_type_hints

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, create_model, field_validator, model_validator

from engram import limits
from engram.approval.pending import Pending
from engram.approval.plan import Hint, Nearby
from engram.health.status import Health
from engram.recall.conflicts import Conflict, Side
from engram.recall.explain import Hit
from engram.recall.rights import ShownSource


def _model_of(name: str, record: type, *left_out: str) -> Any:
    """Makes the model of one of the API's results, so that its fields are declared once."""
    fields: dict[str, Any] = {}
    for key, kind in get_type_hints(record).items():
        if key not in left_out:
            fields[key] = (_model_of("Side", Side) if kind is Side else kind, ...)
    return create_model(name, __config__=ConfigDict(from_attributes=True), **fields)


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Reads arguments as hosts send them: null for one that is left out, and any value as text."""
        meant = {}
        for name, value in given.items():
            field = cls.model_fields.get(name)
            if not field:
                meant[name] = value
            elif value is not None and (value != "" or field.annotation is str):
                meant[name] = _converted(value, field.annotation)
        return meant

    @field_validator("*")
    @classmethod
    def _decoded(cls, value: object) -> object:
        # The transport puts this character in place of bytes that it cannot decode.
        if "\ufffd" in str(value):
            raise ValueError("this is not UTF-8 text")
        if any("\0" in str(text) for text in (value if isinstance(value, list) else [value])):
            raise ValueError("this holds a NUL character")
        return value


def _converted(value: object, kind: object) -> object:
    if isinstance(value, str) and kind in (int, bool, list[str]):
        try:
            decoded = json.loads(value.lower() if kind is bool else value)
        except (ValueError, RecursionError):
            decoded = None
        if kind == list[str] and not isinstance(decoded, list):
            return [value]
        value = decoded
    return int(value) if kind is int and isinstance(value, float) and value.is_integer() else value


def _texts(description: str) -> Any:
    return Field([], max_length=100, description=description)


def _offset() -> Any:
    return Field(0, ge=0, description="Where to go on, as the `next_step` of an earlier result says.")


class SearchArguments(Arguments):
    query: str = Field(max_length=limits.QUERY_CHARACTERS, description="Plain words, or a question.")
    limit: int = Field(10, ge=1, le=100)
    semantic: bool = Field(False, description="Also search by meaning. Slower: use it when plain words find nothing.")


class LoadArguments(Arguments):
    task: str = Field("", description="What you are about to do.")
    paths: list[str] = Field([], max_length=200, description="The files that the task touches.")
    budget_tokens: int = Field(2000, ge=1, le=20_000)


class Explain(Arguments):
    id: str = Field(max_length=1000, description="A memory's id, or the start of it.")
    offset: int = _offset()


class ListConflicts(Arguments):
    offset: int = _offset()


class SourceGet(Arguments):
    source: str = Field(max_length=1000, description="The `source` of a memory, such as project-memory.")


class SaveSession(Arguments):
    text: str = Field(description="A session note, or candidates one to a line: TYPE: rule | TEXT: Install with pnpm.")


class Propose(Arguments):
    content: str = Field(
        validation_alias=AliasChoices("content", "text"),
        description="One statement that makes sense alone and will still matter next month.",
    )
    key: str = Field("", description="The question that it answers, if only one answer can hold: package-manager.")
    type: Literal["rule", "skill", "knowledge"] | None = Field(None, description="By default, judged from the text.")
    scope: Literal["private", "team", "public"] | None = Field(None, description="Who may read it.")
    source: str = Field("", description="The source to propose to. By default, this identity's usual one.")
    confidence: Literal["high", "medium", "low"] | None = None
    update: str = Field("", description="The id of a memory that it adds to.")
    supersedes: str = Field("", description="The id of a memory that it replaces.")
    quotes: list[str] = _texts("The exact words of this chat that support it, above all the person's own.")
    context: str = Field("", description="When it applies, in a few words.")
    tags: list[str] = _texts("Topics.")
    triggers: list[str] = _texts("Other words for when it is needed.")
    applies_to: list[str] = _texts("Globs of the files that it is about, if not all: src/api/**.")
    anchors: list[str] = _texts("What must stay so for it to be true: PATH, or PATH::TEXT that the file holds.")
    guard_commands: list[str] = _texts("For a rule: commands to stop an agent from running, such as npm install.")
    guard_paths: list[str] = _texts("For a rule: globs of files that an agent should not edit.")
    guard_text: list[str] = _texts("For a rule: literal text that should not be added, within applies_to.")
    apply: bool = Field(False, description="Put it in the inbox. Without this, it is only checked.")


class ListPending(Arguments):
    limit: int = Field(50, ge=1, le=1000)
    offset: int = _offset()


class Promote(Arguments):
    candidate_id: str = Field(max_length=1000, description="From memory_pending.")
    apply: bool = Field(False, description="Sign it. Without this, it is only previewed.")
    expect: str = Field("", description="The digest of a preview. Any other plan is then refused.")


Memory = create_model("Memory", __base__=_model_of("Hit", Hit, "matched", "snippet"), next_step=(str, ""))
Checked = _model_of("Health", Health)
_Pending = _model_of("Candidate", Pending)
SourceResult = _model_of("Source", ShownSource, "folder", "exclusive", "approvals")
_Conflict = _model_of("Conflict", Conflict)
_Hint = _model_of("Hint", Hint, "title")
_Nearby = _model_of("Nearby", Nearby)


class Result(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class SearchResult(Result):
    hits: list[Memory]  # type: ignore[valid-type]
    withheld: int
    warnings: list[str]
    # These are given only when something did not fit.
    omitted: list[str] = []
    next_step: str = ""


class _Named(Result):
    id: str


class LoadResult(Result):
    text: str
    hits: list[_Named]
    withheld: int
    omitted: int
    tokens: int


class Conflicts(Result):
    conflicts: list[_Conflict]  # type: ignore[valid-type]
    omitted: int = 0
    next_step: str = ""


class _Planned(Result):
    n: int
    id: str | None
    type: str
    text: str
    verdict: str
    target: str | None
    hints: list[_Hint]  # type: ignore[valid-type]
    blocked: str | None


class Preview(Result):
    preview: str
    digest: str
    candidates: list[_Planned]
    next_step: str


class Proposed(Result):
    candidate_id: str
    dry_run: bool
    class_: str = Field(alias="class")
    writeback_target: str
    visibility: str
    shared: bool
    verdict: str
    target: str | None
    warnings: list[str]
    nearest: list[_Nearby]  # type: ignore[valid-type]
    next_step: str


class Candidates(Result):
    candidates: list[_Pending]  # type: ignore[valid-type]
    omitted: int
    next_step: str = ""


class Promoted(Result):
    decision: Literal["accepted", "conflict", "declined"]
    dry_run: bool
    candidate_id: str
    id: str | None
    supersedes: str | None
    conflict_id: str | None
    commit: str | None
    preview: str
    digest: str
    next_step: str
