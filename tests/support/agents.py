"""Talking to Engram as a host does: through the MCP SDK's client, on the raw wire, and through hooks."""

import io
import json
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from engram.agents import hooks
from engram.agents.mcp_server import build_server
from engram.agents.mcp_tools import ServerOptions, Toolbox
from engram.gates.reply import Answer

HANDSHAKE = [
    {
        "jsonrpc": "2.0",
        "id": "hello",
        "method": "initialize",
        "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}},
    },
    {"jsonrpc": "2.0", "method": "notifications/initialized"},
]


def approve(project, text, kind="knowledge", **options):
    [identifier] = project.api.save(kind, text, ask=lambda _: Answer("accept"), **options).written
    return identifier


def files_under(*folders):
    """Everything that lasts: not git's own files, and not the cache."""
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if not {".git", "cache"} & set(path.parts)}


class Agent:
    """The SDK's client, which checks each result against the tool's output schema."""

    def __init__(self, portal, client):
        self._portal, self.client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self.client.list_tools).tools}

    def raw(self, name, **arguments):
        return self._portal.call(partial(self.client.call_tool, name, arguments))

    def call(self, name, **arguments):
        result = self.raw(name, **arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def error(self, name, **arguments):
        result = self.raw(name, **arguments)
        assert result.is_error, result
        return result.content[0].text

    def found(self, query):
        return [hit["id"] for hit in self.call("memory_search", query=query)["hits"]]


@contextmanager
def _connected(server, **options):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server, **options)) as client:
        yield Agent(portal, client)


def connect(project, identity="public_reader", *flags, **client_options):
    """In this process, which saves the second that the SDK takes to import."""
    launch = ServerOptions(identity, folder=str(project.path), **dict.fromkeys(flags, True))
    return _connected(build_server(Toolbox(launch)), **client_options)


def start(project, *command, **client_options):
    """A real server process."""
    server = StdioServerParameters(
        command=command[0], args=list(command[1:]), cwd=project.path, env=project.person.environment
    )
    return _connected(server, **client_options)


def request(identifier, name, **arguments):
    return {
        "jsonrpc": "2.0",
        "id": identifier,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }


def as_lines(messages):
    encoded = (m if isinstance(m, bytes) else json.dumps(m, ensure_ascii=False).encode() for m in messages)
    return b"".join(line + b"\n" for line in encoded)


def popen(project, *arguments, environment=None):
    return subprocess.Popen(
        [sys.executable, "-m", "engram", *arguments],
        cwd=project.path,
        env=project.person.environment | (environment or {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def hook(project, event, host="claude", identity="agent", budget_tokens=2000, **payload):
    """In this process. Returns the JSON that the host would get."""
    stdin = io.BytesIO(json.dumps({"session_id": "one", "cwd": str(project.path), **payload}).encode())
    reply = hooks.answer(hooks.Call(event, host, identity, budget_tokens), stdin)
    assert not reply.problem, reply.problem
    return json.loads(reply.output)


def context_of(output):
    return output.get("additional_context") or output.get("hookSpecificOutput", {}).get("additionalContext", "")


def write_chat(path, *said):
    """A Claude Code transcript in which the person says these things."""
    records = (
        {
            "type": "user",
            "sessionId": "abc123",
            "uuid": str(n),
            "cwd": "/",
            "message": {"role": "user", "content": text},
        }
        for n, text in enumerate(said)
    )
    path.write_bytes(as_lines(records))
    return str(path)


def tool_hook(project, event, tool, arguments, host="claude", **payload):
    return hook(project, event, host, tool_name=tool, tool_input=arguments, **payload)


def refusal_of(output):
    """The reason for which Claude Code would refuse the call, or nothing."""
    answer = output.get("hookSpecificOutput", {})
    assert answer.get("permissionDecision", "deny") == "deny"
    return answer.get("permissionDecisionReason", "")


def settle():
    """Waits until a hook may trust the time stamps of what was just written."""
    time.sleep(0.12)
