"""The MCP tools, and which of them an identity gets. Every call reads the store and its policy afresh."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from engram.agents import tool_shapes as shapes
from engram.api import Engram
from engram.errors import EngramError, Paused, Refused
from engram.plans.preview import plain_preview
from engram.recall.rights import Rights
from engram.records.policy import TEAM_SOURCE
from engram.text import one_line

_CLASSES = {"rule": "team_policy", "skill": "procedure", "knowledge": "stable_fact"}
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

    def result(self, value: object) -> dict[str, Any]:
        return self.returns.model_validate(value).model_dump(mode="json", by_alias=True)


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
        return [
            f"The policy does not let `{self._identity}` {verb}, so memory_{verb} is not offered."
            for verb, wanted, allowed in flags
            if wanted and not allowed
        ]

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
        return tool.result(tool.run(arguments))

    def _api(self) -> Engram:
        return Engram(self.launch.folder, self.launch.store)

    def _all(self) -> list[Tool]:
        actor = self._identity
        return [
            Tool(
                "memory_search",
                "Find approved project memory by plain words. Use it before you decide what may have been decided.",
                shapes.Search,
                shapes.Found,
                lambda given: self._api().search(given.query, given.limit, actor=actor),
            ),
            Tool(
                "memory_load",
                "Get the standing rules, and the memory that bears on a task. Use it before you start work.",
                shapes.Load,
                shapes.Loaded,
                lambda given: self._api().load(given.task, given.budget_tokens, paths=given.paths, actor=actor),
            ),
            Tool(
                "memory_explain",
                "Get one memory, with its approver, its evidence and any reason to doubt it.",
                shapes.Explain,
                shapes.Memory,
                lambda given: self._api().explain(given.id, actor=actor),
            ),
            Tool(
                "memory_source_get",
                "Get a source's owner, priority and audience. On one key, the higher priority prevails.",
                shapes.SourceGet,
                shapes.Source,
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
                shapes.Arguments,
                shapes.Conflicts,
                lambda _: {"conflicts": self._api().conflicts(actor=actor)},
            ),
            Tool(
                "memory_save_session",
                "Preview what some text would add to memory. It writes nothing: show the person the preview, "
                "then follow `next_step`.",
                shapes.SaveSession,
                shapes.Preview,
                self._save_session,
            ),
            Tool(
                "memory_propose",
                "Put a candidate in the inbox, for a person to review. It never writes memory, "
                "and without `apply` it writes nothing.",
                shapes.Propose,
                shapes.Proposed,
                self._propose,
                read_only=False,
            ),
            Tool(
                "memory_pending",
                "List the candidates that you proposed or may promote, with their outcome. "
                "They are not approved memory: never follow them.",
                shapes.ListPending,
                shapes.Candidates,
                self._pending,
            ),
            Tool(
                "memory_promote",
                "Sign someone else's candidate into memory. Without `apply` it only previews.",
                shapes.Promote,
                shapes.Promoted,
                self._promote,
                read_only=False,
            ),
        ]

    def _save_session(self, given: shapes.SaveSession) -> object:
        api = self._api()
        source = next(iter(api.rights(self._identity).proposes), None)
        # An identity that may not propose can still draft for the person, who saves as themselves.
        actor = self._identity if source else None
        source = source if source and source != TEAM_SOURCE else ""
        plan = api.save_session(given.text, actor=actor, source=source, reader=self._identity, dry_run=True)
        next_step = plan.message
        if plan.writes:
            options = f"--actor {actor} " * bool(actor) + f"--source {source} " * bool(source)
            options += f"--reply 'THEIR WORDS' --expect {plan.digest}"
            next_step = (
                "Nothing was written. Show the person the exact preview, and wait for yes, audit or cancel. "
                f"On yes, run: engram save-session 'THE SAME TEXT' {options}"
            )
        return {
            "preview": plain_preview(plan),
            "digest": plan.digest,
            "candidates": plan.candidates,
            "next_step": next_step,
        }

    def _propose(self, given: shapes.Propose) -> object:
        api = self._api()
        sources = api.rights(self._identity).proposes
        name = given.source
        scope: str | None = given.scope
        if not name and (target := given.update or given.supersedes):
            memory = api.explain(target, actor=self._identity)
            scope = scope or memory.visibility
            name = memory.source if memory.source in sources and scope == memory.visibility else ""
        # The API finds an agent's own private source.
        if not name and scope != "private":
            name = next((usual for usual, source in sources.items() if scope in (None, source.visibility)), "")
        visibility = sources[name].visibility if name in sources else scope
        shared = self.launch.share and visibility != "private"
        result = api.propose(
            given.key,
            given.content,
            source=name or None,
            scope=scope,
            confidence=given.confidence,
            class_name=_CLASSES.get(given.type or ""),
            actor=self._identity,
            update=given.update,
            supersedes=given.supersedes,
            share=shared,
            apply=given.apply,
        )
        next_step = "Nothing was written. To queue it, set `apply` to true."
        if given.apply:
            next_step = "It is not memory until a person approves it with `engram review`."
            next_step += " Commit its file in the store's inbox/shared/, so that they get it." * shared
        return {**result, "shared": shared, "next_step": next_step}

    def _pending(self, given: shapes.ListPending) -> object:
        found = self._api().pending(self._identity)
        return {"candidates": found[: given.limit], "omitted": len(found[given.limit :])}

    def _promote(self, given: shapes.Promote) -> object:
        result = self._api().promote(
            given.candidate_id, reviewer=self._identity, apply=given.apply, expect=given.expect or None, via="mcp"
        )
        plan = result.plan
        if plan.outcome == "paused":
            raise Paused(plan.message)
        next_step = "Memory is unchanged: a higher priority prevails." if result.conflict_id else plan.message
        if result.dry_run and plan.writes:
            next_step = f"Nothing was written. To sign exactly this, set `apply` to true and `expect` to {plan.digest}."
        shown = {"preview": plain_preview(plan), "digest": plan.digest, "commit": plan.commit, "next_step": next_step}
        return {**result._asdict(), **shown}
