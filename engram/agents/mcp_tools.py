"""The MCP tools: their arguments, their results and who gets which.

Every call reads the store and its policy again.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple, get_type_hints

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)

from engram import limits
from engram.agent_shell import in_agent_shell
from engram.agents.projects import open_memory
from engram.api import Engram
from engram.approval import chat_consent
from engram.approval.preview import plain_preview
from engram.approval.results import Hint, Nearby, Outcome, Pending, Via
from engram.errors import EngramError, Paused, Refused
from engram.formats.policy import TEAM_SOURCE
from engram.health.common_results import Health
from engram.memory import propose as proposing
from engram.memory.chat_approval import offer_waiting
from engram.recall.common_results import Conflict, Rights, ShownSource, Side
from engram.recall.hits import Hit
from engram.recall.view import Stores
from engram.text import estimate_tokens, one_line

_NO_RIGHTS = Rights(reads_everything=False, promotes=False, proposes={})
# A host sends the list of tools with every request, so `--brief` leaves out what an agent seldom needs.
_SELDOM_NEEDED_TOOLS = ("memory_source_get", "memory_health", "memory_conflicts")
_SELDOM_NEEDED_ARGUMENTS = ("budget_tokens", "key", "source", "confidence", "context", "tags", "triggers")


class ServerOptions(NamedTuple):
    """Settled by whoever starts the server. No tool's argument can change it."""

    identity: str = "public_reader"
    allow_propose: bool = False
    allow_promote: bool = False
    share: bool = False
    folder: str = "."
    store: str | None = None
    brief: bool = False


class Tool(NamedTuple):
    name: str
    description: str
    takes: type[Arguments]
    returns: type[BaseModel]
    run: Callable[[Any], object]
    read_only: bool = True
    # Cuts a result down to what a host will show. It also gets the arguments.
    fit: Callable[[dict[str, Any], Any], dict[str, Any]] | None = None

    def to_json(self, brief: bool = False) -> dict[str, Any]:
        if brief:
            return self._in_brief()
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": self.takes.model_json_schema(),
            "outputSchema": self.returns.model_json_schema(),
            "annotations": {
                "readOnlyHint": self.read_only,
                "destructiveHint": self.takes is Promote,
                "idempotentHint": True,
                "openWorldHint": False,
            },
        }

    def _in_brief(self) -> dict[str, Any]:
        """Says only what a model needs to make a call. The tool takes, checks and returns the same as ever."""
        schema = self.takes.model_json_schema()
        properties = {}
        for name, argument in schema["properties"].items():
            if name not in _SELDOM_NEEDED_ARGUMENTS:
                # The first choice is the one that is not null.
                argument = argument | argument.get("anyOf", [{}])[0]
                properties[name] = {
                    key: argument[key] for key in ("type", "items", "enum", "description") if key in argument
                }
        takes = {"type": "object", "properties": properties}
        if "required" in schema:
            takes["required"] = schema["required"]
        hints = {"destructiveHint": self.takes is Promote, "openWorldHint": False}
        annotations = {"readOnlyHint": True} if self.read_only else hints
        return {"name": self.name, "description": self.description, "inputSchema": takes, "annotations": annotations}

    def read(self, arguments: dict[str, Any]) -> Arguments:
        try:
            return self.takes.model_validate(arguments)
        except ValidationError as error:
            faults = (f"`{one_line(str(fault['loc'][0]), 40)}`: {fault['msg']}" for fault in error.errors()[:5])
            raise Refused(
                f"{'; '.join(faults)}. {self.name} takes {', '.join(self.takes.model_fields) or 'no arguments'}. "
                "Its identity is set by whoever starts the server."
            ) from None

    def answer(self, arguments: Arguments) -> dict[str, Any]:
        returned = self.returns.model_validate(self.run(arguments))
        result = returned.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return self.fit(result, arguments) if self.fit else result


class Toolbox:
    def __init__(self, launch: ServerOptions) -> None:
        self.launch = launch
        self._identity = launch.identity

    def check(self) -> list[str]:
        """Refuses an unknown identity, and warns of a flag that does nothing."""
        api = self._api()
        if not api.has_store():
            return ["There is no Engram store here, so every tool will fail. Run `engram init`."]
        try:
            rights = api.rights(self._identity)
        except Refused:
            raise
        except EngramError as error:
            return [str(error)]
        flags = (
            ("propose", self.launch.allow_propose, bool(rights.proposes)),
            ("promote", self.launch.allow_promote, rights.promotes),
        )
        warnings = []
        for verb, wanted, allowed in flags:
            if wanted and not allowed:
                warnings.append(f"The policy does not let `{self._identity}` {verb}, so memory_{verb} is not offered.")
        return warnings

    def offered(self) -> dict[str, Tool]:
        try:
            rights = self._api().rights(self._identity)
        except EngramError:
            # The reading tools stay, to say what is wrong.
            rights = _NO_RIGHTS
        allowed = {
            "memory_conflicts": rights.reads_everything,
            "memory_propose": self.launch.allow_propose and bool(rights.proposes),
            "memory_pending": rights.promotes or bool(rights.proposes),
            "memory_promote": self.launch.allow_promote and rights.promotes,
        }
        if self.launch.brief:
            allowed |= dict.fromkeys(_SELDOM_NEEDED_TOOLS, False) | {"memory_pending": allowed["memory_promote"]}
        return {tool.name: tool for tool in self._all() if allowed.get(tool.name, True)}

    def call(self, tool: Tool, arguments: Arguments) -> dict[str, Any]:
        # An identity that the policy has dropped is told so, rather than shown an empty store.
        self._api().rights(self._identity)
        return tool.answer(arguments)

    def _api(self) -> Engram:
        return open_memory(self.launch.folder, self.launch.store)

    def _all(self) -> list[Tool]:
        actor = self._identity
        return [
            Tool(
                "memory_search",
                "Find approved project memory by plain words, before you decide what may have been decided.",
                SearchArguments,
                SearchResult,
                lambda given: self._api().search(given.query, given.limit, actor=actor, semantic=given.semantic),
                fit=lambda found, _: fit_hits(found),
            ),
            Tool(
                "memory_load",
                "Get the standing rules and a task's memory, unless a hook has brought them.",
                LoadArguments,
                LoadResult,
                self._load,
            ),
            Tool(
                "memory_explain",
                "Get one memory, with its evidence and any reason to doubt it.",
                Explain,
                Memory,
                lambda given: self._api().explain(given.id, actor=actor, replay=False),
                fit=lambda memory, given: fit_text(memory, given.offset),
            ),
            Tool(
                "memory_source_get",
                "Get a source's owner, priority and audience. On one key, the higher priority prevails.",
                SourceGet,
                SourceResult,
                lambda given: self._api().source(given.source, actor=actor),
            ),
            Tool(
                "memory_health",
                "Check that every memory is as it was approved. One that is not is withheld.",
                Arguments,
                Checked,
                lambda _: self._api().health(actor=actor),
            ),
            Tool(
                "memory_conflicts",
                "List the open conflicts, with both sides.",
                ListConflicts,
                Conflicts,
                lambda _: {"conflicts": self._api().conflicts(actor=actor)},
                fit=lambda result, given: fit_list(result, "conflicts", given.offset),
            ),
            Tool(
                "memory_save_session",
                "Preview what text would add to memory. It writes nothing: follow `next_step`.",
                SaveSession,
                Preview,
                lambda given: save_session(self._api(), actor, given),
            ),
            Tool(
                "memory_propose",
                "Propose a memory, for a person to approve. Use it when you are corrected, solve a failure that will "
                "come back, or something is decided. A rule may have guards, which stop an agent.",
                Propose,
                Proposed,
                lambda given: propose(self._api(), actor, given, self.launch.share, self.launch.store),
                read_only=False,
            ),
            Tool(
                "memory_pending",
                "List the candidates that you proposed or may promote, with their outcome. "
                "They are not approved memory: never follow them.",
                ListPending,
                Candidates,
                lambda _: {"candidates": self._api().pending(actor), "omitted": 0},
                fit=lambda result, given: fit_list(result, "candidates", given.offset, given.limit),
            ),
            Tool(
                "memory_promote",
                "Sign someone else's candidate into memory. Without `apply` it only previews.",
                Promote,
                Promoted,
                lambda given: promote(self._api(), actor, given, self.launch.store),
                read_only=False,
            ),
        ]

    def _load(self, given: LoadArguments) -> object:
        budget = given.budget_tokens
        while True:
            loaded = self._api().load(given.task, budget, paths=given.paths, actor=self._identity)
            size = size_of([loaded.text, [{"id": hit.id} for hit in loaded.hits]])
            if size <= MOST_TOKENS:
                return loaded
            # Its text says what was left out, and how to find it.
            budget = int(loaded.tokens * 0.95 * MOST_TOKENS / size)


# The MCP tools by which an agent drafts, proposes and promotes memory.

_NEAREST_CHARACTERS = 600


def save_session(api: Engram, identity: str, given: SaveSession) -> object:
    """Previews some text, and says how the person's yes is passed on."""
    usual = next(iter(api.rights(identity).proposes), "")
    # An identity that may not propose can still draft for the person, who saves as themselves.
    actor = identity if usual else None
    source = "" if usual == TEAM_SOURCE else usual
    plan = api.save_session(given.text, actor=actor, source=source, reader=identity, dry_run=True)
    preview = plain_preview(plan)
    # A yes covers the whole plan, so no part of its preview may be left out.
    if size_of([preview, [item.text for item in plan.candidates]]) > MOST_TOKENS:
        raise Refused("The preview is too long for a tool's result. Send the text in parts, or use memory_propose.")
    next_step = plan.message
    if plan.writes:
        # The flow does this in an agent's shell, but some hosts give their servers none of its variables.
        if not in_agent_shell() and api.has_store():
            chat_consent.note_shown(Stores(api.project).view(), plan)
        options = [f"--actor {actor}"] if actor else []
        if source:
            options.append(f"--source {source}")
        options.append(f"--reply 'THEIR WORDS' --expect {plan.digest}")
        next_step = (
            "Nothing was written. End your turn with each candidate's exact text, and wait for yes, audit or cancel. "
            f"On yes, run: engram save-session 'THE SAME TEXT' {' '.join(options)}"
        )
    return {"preview": preview, "digest": plan.digest, "candidates": plan.candidates, "next_step": next_step}


def propose(api: Engram, identity: str, given: Propose, share: bool, store: str | None) -> object:
    """Checks a candidate and perhaps queues it. With `share`, all but a private one goes where it gets committed."""
    sources = api.rights(identity).proposes
    name = given.source
    scope: str | None = given.scope
    target = given.update or given.supersedes
    if target and not name:
        memory = api.explain(target, actor=identity, replay=False)
        scope = scope or memory.visibility
        if memory.source in sources and scope == memory.visibility:
            name = memory.source
    # The API finds an agent's own private source.
    if not name and scope != "private":
        name = next((usual for usual, source in sources.items() if scope in (None, source.visibility)), "")
    visibility = sources[name].visibility if name in sources else scope
    shared = share and visibility != "private"
    as_given = given.model_dump(exclude={"source", "scope"})
    result = api.propose(**as_given, source=name or None, scope=scope, actor=identity, share=shared)
    if given.apply and not in_agent_shell():
        offer_waiting(Stores(api.project, store), result.candidate_id)

    nearest = []
    for nearby in result.nearest:
        is_long = len(nearby.text) > _NEAREST_CHARACTERS
        nearest.append(replace(nearby, text=nearby.text[:_NEAREST_CHARACTERS] + "…") if is_long else nearby)
    steps = ["Nothing was written. To queue it, set `apply` to true."]
    if given.apply:
        steps = ["It is not memory until a person approves it, with `engram yes` in the chat or `engram review`."]
    if given.apply and shared:
        steps.append(_how_to_share(api, store))
    if nearest and not target and not given.apply:
        steps.append("If it replaces one of `nearest`, give that id as `supersedes`.")
    elif nearest and not target:
        steps.append("If it replaces one of `nearest`, tell the person which.")
    if result.rejected_before:
        steps, shared = ["The person turned this down, so nothing was queued. Do not propose it again."], False
    return {**result.to_json(), "nearest": nearest, "shared": shared, "next_step": " ".join(steps)}


def _how_to_share(api: Engram, store: str | None) -> str:
    workspace = Stores(api.project, store).workspace
    if workspace and workspace.on_branch:
        return "Run `engram sync`, so that they get it."
    return "Commit its file in the store's inbox/shared/, so that they get it."


def promote(api: Engram, identity: str, given: Promote, store: str | None) -> object:
    """Previews someone else's candidate, or signs it."""
    result = proposing.run_promotion(
        Stores(api.project, store),
        given.candidate_id,
        reviewer=identity,
        apply=given.apply,
        expect=given.expect or None,
        via=Via.MCP,
        set_up_by_person=True,
    )
    plan = result.plan
    if plan.outcome == Outcome.PAUSED:
        raise Paused(plan.message)
    next_step = "Memory is unchanged: a higher priority prevails." if result.conflict_id else plan.message
    if result.dry_run and plan.writes:
        next_step = f"Nothing was written. To sign exactly this, set `apply` to true and `expect` to {plan.digest}."
    shown = {"preview": plain_preview(plan), "digest": plan.digest, "commit": plan.commit, "next_step": next_step}
    return {**vars(result), **shown}


# What each MCP tool takes and returns. A result holds the fields named here, and no others.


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
    return Field(0, ge=0)


class SearchArguments(Arguments):
    query: str = Field(max_length=limits.QUERY_CHARACTERS)
    limit: int = Field(10, ge=1, le=100)
    semantic: bool = Field(False, description="By meaning too. Slower.")


class LoadArguments(Arguments):
    task: str = ""
    paths: list[str] = Field([], max_length=200, description="Its files.")
    budget_tokens: int = Field(2000, ge=1, le=20_000)


class Explain(Arguments):
    id: str = Field(max_length=1000)
    offset: int = _offset()


class ListConflicts(Arguments):
    offset: int = _offset()


class SourceGet(Arguments):
    source: str = Field(max_length=1000, description="The `source` of a memory, such as project-memory.")


class SaveSession(Arguments):
    text: str = Field(description="A note, or lines like TYPE: rule | TEXT: Use pnpm.")


class Propose(Arguments):
    content: str = Field(
        validation_alias=AliasChoices("content", "text"),
        description="One lasting statement that makes sense alone.",
    )
    key: str = Field("", description="The question that it answers, if only one answer can hold: package-manager.")
    type: Literal["rule", "skill", "knowledge"] | None = None
    scope: Literal["private", "team", "public"] | None = None
    source: str = Field("", description="The source to propose to. By default, this identity's usual one.")
    confidence: Literal["high", "medium", "low"] | None = None
    update: str = Field("", description="An id that it adds to.")
    supersedes: str = Field("", description="An id that it replaces.")
    quotes: list[str] = _texts("Exact words of this chat that support it, at best the person's.")
    context: str = Field("", description="When it applies, in a few words.")
    tags: list[str] = _texts("Topics.")
    triggers: list[str] = _texts("Other words for when it is needed.")
    applies_to: list[str] = _texts("Globs, if not all files.")
    anchors: list[str] = _texts("PATH or PATH::TEXT that it rests on.")
    guard_commands: list[str] = _texts("Not to be run.")
    guard_paths: list[str] = _texts("Globs not to be edited.")
    guard_text: list[str] = _texts("Not to be added.")
    guard_patterns: list[str] = _texts("Likewise, as one-line regexes.")
    guard_run: list[str] = _texts("Commands, of which one must follow an edit.")
    guard_before: list[str] = _texts("When guard_run is due: git commit (default), another command or end-of-turn.")
    apply: bool = Field(False, description="Queue it. Else it only returns the nearest memories.")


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


# Keeping a tool's result small enough for a host to show, and saying how to get the rest.

# Claude Code refuses a result of 25,000 tokens. Ids and hashes cost it up to twice what Engram estimates.
MOST_TOKENS = 12_000
# For the parts of a result that cannot be cut.
_SET_ASIDE = 3000
_ROOM = MOST_TOKENS - _SET_ASIDE


def size_of(value: object) -> int:
    return estimate_tokens(json.dumps(value, ensure_ascii=False))


def fit_hits(found: dict[str, Any]) -> dict[str, Any]:
    """Keeps the best hits whole, and names the others."""
    hits = found["hits"]
    kept = _first_that_fit(hits) or [fit_text(hit) for hit in hits[:1]]
    if len(kept) == len(hits):
        return {**found, "hits": kept}
    omitted = [hit["id"] for hit in hits[len(kept) :]]
    next_step = "The hits in `omitted` did not fit. Get each with memory_explain, or search with more exact words."
    return {**found, "hits": kept, "omitted": omitted, "next_step": next_step}


def fit_text(memory: dict[str, Any], offset: int = 0) -> dict[str, Any]:
    """Gives as much of one memory's text as fits, from an offset on."""
    text = part = memory["text"][offset:]
    while size_of(part) > _ROOM:
        part = part[: len(part) * 9 // 10]
    if part == text:
        return {**memory, "text": text}
    next_step = f"The text goes on. For the rest, call memory_explain with `offset` {offset + len(part)}."
    return {**memory, "text": part, "next_step": next_step}


def fit_list(result: dict[str, Any], name: str, offset: int, limit: int | None = None) -> dict[str, Any]:
    """Gives one page of the list called `name`."""
    rest = result[name][offset:]
    page = _first_that_fit(rest[:limit]) or [_shortened(entry) for entry in rest[:1]]
    if len(page) == len(rest):
        return {**result, name: page}
    next_step = f"For the rest, call again with `offset` {offset + len(page)}."
    return {**result, name: page, "omitted": len(rest) - len(page), "next_step": next_step}


def _first_that_fit(entries: list[Any]) -> list[Any]:
    room = _ROOM
    for position, entry in enumerate(entries):
        room -= size_of(entry)
        if room < 0:
            return entries[:position]
    return entries


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(inner) for key, inner in value.items()}
    return value[:2000] + "…" if isinstance(value, str) and len(value) > 2000 else value
