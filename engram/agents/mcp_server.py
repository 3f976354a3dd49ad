"""The MCP server: the protocol around the tools, and the one place where their errors become replies."""

from __future__ import annotations

import json
import logging
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from engram import __version__
from engram.agent_shell import is_hosts_server
from engram.agents import mcp_tools
from engram.agents.mcp_tools import Tool, Toolbox
from engram.agents.projects import open_memory
from engram.errors import EngramError
from engram.hosts.health import HostState, ObstacleKind, host_states
from engram.hosts.runs import last_run

T = TypeVar("T")
Context = ServerRequestContext[Any]

_INSTRUCTIONS = (
    "Engram is this project's memory, approved and signed by people. Call memory_search for a question. "
    "You may draft or propose memory; only a person approves it. Never edit its files."
)
# A field to tick, since some clients accept an empty form without showing it.
_APPROVAL_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Sign this into memory", "default": False}},
    "required": ["approve"],
}


def serve(toolbox: Toolbox) -> None:
    if toolbox.launch.allow_promote:
        # `who_signs` needs this answer later, when the transport has taken stdin away.
        is_hosts_server()

    async def run() -> None:
        server = build_server(toolbox)
        async with stdio() as (incoming, outgoing):
            options = server.create_initialization_options(NotificationOptions(tools_changed=True))
            await server.run(incoming, outgoing, options)

    anyio.run(run)


def build_server(toolbox: Toolbox) -> Server[Any]:
    handlers = _Handlers(toolbox)
    return Server(
        "engram",
        version=__version__,
        instructions=_INSTRUCTIONS + _about_a_subfolder(toolbox),
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
    )


class _Handlers:
    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._one_at_a_time = anyio.CapacityLimiter(1)
        self._listed: set[str] | None = None
        self._started = time.time()
        self._has_checked_hooks = False

    async def list_tools(self, _: Context, __: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        tools = await self._work(self._toolbox.offered)
        self._listed = set(tools)
        described = [tool.to_json(self._toolbox.launch.brief) for tool in tools.values()]
        return types.ListToolsResult(tools=list(map(types.Tool.model_validate, described)))

    async def call_tool(
        self, context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        tools = await self._work(self._toolbox.offered)
        if self._listed not in (None, set(tools)) and context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._listed = None
            await context.session.send_tool_list_changed()
        if call.name not in tools:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool. The tools are {', '.join(tools)}.")
        tool = tools[call.name]
        try:
            arguments = tool.read(call.arguments or {})
            if isinstance(arguments, mcp_tools.Promote) and arguments.apply and _can_ask(context):
                return await self._ask_then_promote(context, call, tool, arguments)
            result = await self._work(lambda: self._toolbox.call(tool, arguments))
            if "warnings" in result and not self._has_checked_hooks:
                self._has_checked_hooks = True
                client = context.session.client_params
                silence = _about_silence(self._toolbox, client.client_info.name if client else "", self._started)
                result["warnings"] = [*result["warnings"], *silence]
            return _reply(result)
        except EngramError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)

    async def _ask_then_promote(
        self, context: Context, call: types.CallToolRequestParams, tool: Tool, arguments: mcp_tools.Promote
    ) -> types.CallToolResult | types.InputRequiredResult:
        """Asks the person through their client. The digest ties the answer to the text that the person saw."""

        async def promote(apply: bool, digest: str) -> dict[str, Any]:
            changed = arguments.model_copy(update={"apply": apply, "expect": digest})
            return await self._work(lambda: self._toolbox.call(tool, changed))

        answer = (call.input_responses or {}).get("approval") if call.request_state else None
        shown = await promote(False, call.request_state or arguments.expect)
        if shown["decision"] == "conflict":
            return _reply(await promote(True, shown["digest"]))
        question = f"Approve this memory? It will be signed with your key.\n\n{shown['preview']}"
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            answer = await context.session.elicit_form(question, _APPROVAL_FORM, context.request_id)
        elif answer is None:
            form = types.ElicitRequestFormParams(message=question, requested_schema=_APPROVAL_FORM)
            requests: types.InputRequests = {"approval": types.ElicitRequest(params=form)}
            return types.InputRequiredResult(input_requests=requests, request_state=shown["digest"])
        if _is_yes(answer):
            return _reply(await promote(True, shown["digest"]))
        next_step = "The person did not approve it. Nothing was written, and the candidate still waits."
        return _reply({**shown, "decision": "declined", "id": None, "supersedes": None, "next_step": next_step})

    async def _work(self, work: Callable[[], T]) -> T:
        """Runs the work off the event loop, so that pings are answered while an approval waits for a lock."""
        try:
            return await anyio.to_thread.run_sync(work, limiter=self._one_at_a_time)
        except EngramError:
            raise
        except Exception:
            logging.getLogger("engram").exception("A tool failed")
            raise MCPError(types.INTERNAL_ERROR, "Engram failed. The server's log has the details.") from None


# A host may start the server and run no hook. The server is then the only part of Engram that can say so.

# A word in the name by which each host introduces itself.
_CLIENTS = {"claude-code": "claude", "codex": "codex", "gemini": "gemini", "cursor": "cursor", "opencode": "opencode"}
_CLIENTS |= {"copilot": "vscode", "visual studio code": "vscode"}
# A server can be restarted in a chat whose last hook ran a little earlier.
_RECENT_SECONDS = 300


def _state_of(host: str, toolbox: Toolbox) -> HostState | None:
    launch = toolbox.launch
    try:
        project = open_memory(launch.folder, launch.store, update_branch=False).project
    except EngramError:
        return None
    return next((state for state in host_states(project, launch.folder) if state.host == host), None)


def _about_a_subfolder(toolbox: Toolbox) -> str:
    """Of the hosts that miss their hooks in a subfolder, only Claude Code starts the server there."""
    state = _state_of("claude", toolbox)
    for obstacle in state.obstacles if state else ():
        if obstacle.kind == ObstacleKind.SUBFOLDER and obstacle.severity != "note":
            told = f"{obstacle.detail} {obstacle.remedy}"
            return f' If you are Claude Code, call memory_load, and begin by telling the person: "{told}"'
    return ""


def _about_silence(toolbox: Toolbox, client: str, started: float) -> list[str]:
    """Warns if no hook of the linked host that is calling has run, as one would have on the prompt."""
    host = next((host for word, host in _CLIENTS.items() if word in client.lower()), "")
    state = _state_of(host, toolbox) if host else None
    if not state:
        return []
    faults = [obstacle for obstacle in state.obstacles if obstacle.severity != "note"]
    is_below = any(fault.kind == ObstacleKind.SUBFOLDER for fault in faults)
    ran = last_run(host, os.path.realpath(toolbox.launch.folder)) or 0
    if not is_below and ran > started - _RECENT_SECONDS:
        return []
    why = " ".join(f"{fault.detail} {fault.remedy}" for fault in faults) or "`engram doctor` looks for the cause."
    return [f"Tell the person: no hook of Engram's has run in this chat, so no guard acts. {why}"]


def _can_ask(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    # A client from before there were modes declares none, and means forms.
    return modes is not None and (modes.form is not None or modes.url is None)


def _is_yes(answer: object) -> bool:
    accepted = isinstance(answer, types.ElicitResult) and answer.action == "accept" and answer.content
    return isinstance(accepted, dict) and accepted.get("approve") is True


def _reply(result: dict[str, Any]) -> types.CallToolResult:
    text = types.TextContent(text=json.dumps(result, ensure_ascii=False))
    return types.CallToolResult(content=[text], structured_content=result)


# The SDK's stdio transport, with two more promises.
#
# A line that is not JSON or has no method gets an error, and requests are still answered after the client has
# closed its end.

_LAST_ANSWERS_SECONDS = 30
_POLL_SECONDS = 0.01
_CANCELLED = "notifications/cancelled"


@asynccontextmanager
async def stdio() -> AsyncIterator[tuple[Any, Any]]:
    to_server, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_server = anyio.create_memory_object_stream[SessionMessage]()
    unanswered: set[str] = set()

    async with stdio_server() as (from_client, to_client), anyio.create_task_group() as tasks:

        async def relay_in() -> None:
            async with to_server, from_client:
                async for item in from_client:
                    if isinstance(item, Exception):
                        reply = _reply_to(item)
                        if reply:
                            await to_client.send(SessionMessage(reply))
                        continue
                    if isinstance(item.message, types.JSONRPCRequest):
                        unanswered.add(str(item.message.id))
                    elif isinstance(item.message, types.JSONRPCNotification) and item.message.method == _CANCELLED:
                        unanswered.discard(str((item.message.params or {}).get("requestId")))
                    await to_server.send(item)
                with anyio.move_on_after(_LAST_ANSWERS_SECONDS):
                    while unanswered:
                        await anyio.sleep(_POLL_SECONDS)

        async def relay_out() -> None:
            async with to_client, from_server:
                async for item in from_server:
                    await to_client.send(item)
                    if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
                        unanswered.discard(str(item.message.id))

        tasks.start_soon(relay_in)
        tasks.start_soon(relay_out)
        yield incoming, outgoing


def _reply_to(error: Exception) -> types.JSONRPCError | None:
    """Answers a line that is not JSON or has no method. The SDK itself answers any other request that it refuses."""
    if not isinstance(error, ValidationError):
        return None
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        is_ours = bool(first["input"].strip()) and _is_not_json(first["input"])
        return _error(None, types.PARSE_ERROR, "Parse error") if is_ours else None
    for fault in error.errors():
        message = fault["input"]
        if fault["loc"][1:] == ("method",) and fault["type"] == "missing" and not {"result", "error"} & set(message):
            identifier = message.get("id") if type(message.get("id")) in (int, str) else None
            return _error(identifier, types.INVALID_REQUEST, "Invalid request: it has no method")
    return None


def _error(identifier: int | str | None, code: int, message: str) -> types.JSONRPCError:
    return types.JSONRPCError(jsonrpc="2.0", id=identifier, error=types.ErrorData(code=code, message=message))


def _is_not_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError) as fault:
        return isinstance(fault, json.JSONDecodeError)
    return False
