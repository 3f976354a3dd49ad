"""The SDK's stdio transport, with two more promises.

A line that is not JSON or has no method gets an error, and requests are still answered after the client has
closed its end.
"""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from mcp import types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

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
