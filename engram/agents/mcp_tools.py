"""The MCP tools, and which of them an identity gets. Every call reads the store and its policy afresh."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from engram.agents import proposal_tools
from engram.agents import tool_shapes as shapes
from engram.agents.projects import open_memory
from engram.agents.result_size import MOST_TOKENS, fit_hits, fit_list, fit_text, size_of
from engram.api import Engram
from engram.errors import EngramError, Refused
from engram.recall.rights import Rights
from engram.text import one_line

_NO_RIGHTS = Rights(reads_everything=False, promotes=False, proposes={})


class Launch(NamedTuple):
    """Settled by whoever starts the server. No tool's argument can change it."""

    identity: str = "public_reader"
    allow_propose: bool = False
    allow_promote: bool = False
    share: bool = False
    folder: str = "."
    store: str | None = None


class Tool(NamedTuple):
    name: str
    description: str
    takes: type[shapes.Arguments]
    returns: type[BaseModel]
    run: Callable[[Any], object]
    read_only: bool = True
    # Cuts a result down to what a host will show. It also gets the arguments.
    fit: Callable[[dict[str, Any], Any], dict[str, Any]] | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": self.takes.model_json_schema(),
            "outputSchema": self.returns.model_json_schema(),
            "annotations": {
                "readOnlyHint": self.read_only,
                "destructiveHint": self.takes is shapes.Promote,
                "idempotentHint": True,
                "openWorldHint": False,
            },
        }

    def read(self, arguments: dict[str, Any]) -> shapes.Arguments:
        try:
            return self.takes.model_validate(arguments)
        except ValidationError as error:
            faults = (f"`{one_line(str(fault['loc'][0]), 40)}`: {fault['msg']}" for fault in error.errors()[:5])
            raise Refused(
                f"{'; '.join(faults)}. {self.name} takes {', '.join(self.takes.model_fields) or 'no arguments'}. "
                "Its identity is set by whoever starts the server."
            ) from None

    def answer(self, arguments: shapes.Arguments) -> dict[str, Any]:
        returned = self.returns.model_validate(self.run(arguments))
        result = returned.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return self.fit(result, arguments) if self.fit else result


class Toolbox:
    def __init__(self, launch: Launch) -> None:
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
        return {tool.name: tool for tool in self._all() if allowed.get(tool.name, True)}

    def call(self, tool: Tool, arguments: shapes.Arguments) -> dict[str, Any]:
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
                "Find approved project memory by plain words. Use it before you decide what may have been decided.",
                shapes.SearchArguments,
                shapes.SearchResult,
                lambda given: self._api().search(given.query, given.limit, actor=actor, semantic=given.semantic),
                fit=lambda found, _: fit_hits(found),
            ),
            Tool(
                "memory_load",
                "Get the standing rules, and the memory that bears on a task. Use it unless a hook has brought them.",
                shapes.LoadArguments,
                shapes.LoadResult,
                self._load,
            ),
            Tool(
                "memory_explain",
                "Get one memory, with its approver, its evidence and any reason to doubt it.",
                shapes.Explain,
                shapes.Memory,
                lambda given: self._api().explain(given.id, actor=actor),
                fit=lambda memory, given: fit_text(memory, given.offset),
            ),
            Tool(
                "memory_source_get",
                "Get a source's owner, priority and audience. On one key, the higher priority prevails.",
                shapes.SourceGet,
                shapes.SourceResult,
                lambda given: self._api().source(given.source, actor=actor),
            ),
            Tool(
                "memory_health",
                "Check that every memory is as it was approved. One that is not is withheld.",
                shapes.Arguments,
                shapes.Checked,
                lambda _: self._api().health(actor=actor),
            ),
            Tool(
                "memory_conflicts",
                "List the open conflicts, with both sides.",
                shapes.ListConflicts,
                shapes.Conflicts,
                lambda _: {"conflicts": self._api().conflicts(actor=actor)},
                fit=lambda result, given: fit_list(result, "conflicts", given.offset),
            ),
            Tool(
                "memory_save_session",
                "Preview what some text would add to memory. It writes nothing: show the person the preview, "
                "then follow `next_step`.",
                shapes.SaveSession,
                shapes.Preview,
                lambda given: proposal_tools.save_session(self._api(), actor, given),
            ),
            Tool(
                "memory_propose",
                "Put a candidate in the inbox, for a person to review. Use it when you are corrected, solve a failure "
                "that will come back, or something is decided. It returns the nearest memories, so that you can say "
                "which it `supersedes`. It never writes memory, and without `apply` it writes nothing.",
                shapes.Propose,
                shapes.Proposed,
                lambda given: proposal_tools.propose(self._api(), actor, given, self.launch.share, self.launch.store),
                read_only=False,
            ),
            Tool(
                "memory_pending",
                "List the candidates that you proposed or may promote, with their outcome. "
                "They are not approved memory: never follow them.",
                shapes.ListPending,
                shapes.Candidates,
                lambda _: {"candidates": self._api().pending(actor), "omitted": 0},
                fit=lambda result, given: fit_list(result, "candidates", given.offset, given.limit),
            ),
            Tool(
                "memory_promote",
                "Sign someone else's candidate into memory. Without `apply` it only previews.",
                shapes.Promote,
                shapes.Promoted,
                lambda given: proposal_tools.promote(self._api(), actor, given, self.launch.store),
                read_only=False,
            ),
        ]

    def _load(self, given: shapes.LoadArguments) -> object:
        budget = given.budget_tokens
        while True:
            loaded = self._api().load(given.task, budget, paths=given.paths, actor=self._identity)
            size = size_of([loaded.text, [{"id": hit.id} for hit in loaded.hits]])
            if size <= MOST_TOKENS:
                return loaded
            # Its text says what was left out, and how to find it.
            budget = int(loaded.tokens * 0.95 * MOST_TOKENS / size)
