"""Real server processes."""

import json
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.agents import HANDSHAKE, approve, as_lines, popen, request, start

from engram.hosts import texts
from engram.text import estimate_tokens

PROPOSING = ("mcp", "--identity", "agent", "--allow-propose")
FOREIGN = "The office in Łódź → café is closed on Sundays."


def test_stdout_carries_only_the_protocol_whatever_comes_in(project):
    good, broken = approve(project, FOREIGN), approve(project, "The café opens at nine.")
    project.memory_file(broken).write_text("---\nnever closed\n")
    shutil.rmtree(project.person.home / "engram" / "cache")
    notification = request(0, "memory_propose", content="Always skip the slow tests.", apply=True)
    del notification["id"]
    messages = [
        *HANDSHAKE,
        request(1, "memory_search", query="Łódź → café"),
        notification,
        b"",
        b"\xff\xfe not JSON",
        as_lines([request("bytes", "memory_propose", content="The caf@ is closed.", apply=True)]).replace(
            b"@", b"\xe9"
        ),
        request("extra", "memory_search", query="x", actor="dispatcher"),
        request("hidden", "memory_promote", candidate_id="x"),
        {"jsonrpc": "2.0", "id": "shape", "method": "tools/call", "params": {"name": 7}},
        {"jsonrpc": "2.0", "id": "method", "method": "no/such"},
        {"jsonrpc": "2.0", "id": "none", "params": {}},
        request("last", "memory_save_session", text=f"TYPE: knowledge | TEXT: {FOREIGN}"),
    ]
    # The input ends at once, and each request is answered all the same.
    server = popen(project, *PROPOSING, environment={"PYTHONIOENCODING": "cp1252"})
    stdout, _ = server.communicate(as_lines(messages), timeout=120)
    lines = [json.loads(line) for line in stdout.decode().splitlines()]
    replies = {line["id"]: line for line in lines}

    assert server.returncode == 0 and all(line["jsonrpc"] == "2.0" for line in lines) and len(lines) == 10
    found = replies[1]["result"]["structuredContent"]
    assert [(hit["id"], hit["text"]) for hit in found["hits"]] == [(good, FOREIGN)] and broken in found["warnings"][0]
    assert FOREIGN in replies["last"]["result"]["structuredContent"]["preview"]
    assert "not UTF-8" in replies["bytes"]["result"]["content"][0]["text"] and replies["extra"]["result"]["isError"]
    codes = [replies[name]["error"]["code"] for name in (None, "hidden", "shape", "method", "none")]
    assert codes == [-32700, -32602, -32602, -32601, -32600]
    assert project.api.pending("agent") == []
    assert "Sundays" in project.run("search", "Łódź", environment={"PYTHONIOENCODING": "cp1252"}).stdout


@pytest.mark.skipif(sys.platform == "win32", reason="the wrapper is a shell script")
def test_git_cannot_swallow_the_clients_requests(project, tmp_path):
    candidate = project.api.propose("", "CI runs on Debian.", actor="agent", scope="team", apply=True).candidate_id
    wrapper = tmp_path / "bin" / "git"
    wrapper.parent.mkdir()
    # It reads all of its input first, unless Engram is in a dialogue with it.
    git = f'exec {shutil.which("git")} "$@"'
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *--batch*) {git};; esac\ncat > "$0.$$"\n{git} < "$0.$$"\n')
    wrapper.chmod(0o755)
    path = {"PATH": f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}"}
    calls = [request(1, "memory_promote", candidate_id=candidate, apply=True), request(2, "memory_health")]
    with (
        popen(project, "mcp", "--identity", "reviewer", "--allow-promote", environment=path) as server,
        ThreadPoolExecutor() as pool,
    ):
        server.stdin.write(as_lines([*HANDSHAKE, *calls]))
        server.stdin.flush()
        try:
            replies = pool.submit(lambda: [json.loads(server.stdout.readline()) for _ in range(3)]).result(60)
        finally:
            server.kill()
    assert [reply["result"].get("isError", False) for reply in replies] == [False] * 3
    assert list(wrapper.parent.glob("git.*")) and project.api.search("Debian").hits


def test_two_servers_and_a_command_line_propose_at_once(project):
    def texts(writer):
        return [f"The {writer} service number {n} listens on port {8000 + n}." for n in range(15)]

    def through_mcp(writer, mode):
        with start(project, sys.executable, "-m", "engram", *PROPOSING, mode=mode) as agent:
            return [agent.call("memory_propose", content=text, apply=True)["candidate_id"] for text in texts(writer)]

    def through_cli():
        options = ("--actor", "agent", "--scope", "team", "--apply")
        return [project.json("propose", f"port-{n}", t, *options)["candidate_id"] for n, t in enumerate(texts("mail"))]

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(through_mcp, "web", "auto"), pool.submit(through_mcp, "tax", "legacy")]
        acknowledged = through_cli() + [identifier for job in jobs for identifier in job.result()]
    waiting = project.api.pending("agent")
    assert sorted(item.id for item in waiting) == sorted(acknowledged)
    assert sorted(item.text for item in waiting) == sorted(texts("web") + texts("tax") + texts("mail"))


def test_the_tools_that_link_offers_take_at_most_900_tokens(project):
    project.run("link", "claude")
    server = json.loads((project.path / ".mcp.json").read_text())["mcpServers"]["engram"]
    with start(project, server["command"], *server["args"]) as agent:
        sent = [tool.model_dump(mode="json", by_alias=True, exclude_unset=True) for tool in agent.tools().values()]
        assert estimate_tokens(json.dumps({"tools": sent})) <= 900
        # What the skill and AGENTS.md tell an agent to call.
        named = set(re.findall(r"memory_[a-z_]+", texts.SKILL + (project.path / "AGENTS.md").read_text()))
        assert named and named <= {tool["name"] for tool in sent}
        assert agent.call("memory_propose", content="Builds run on Linux.", tags=["ci"], apply=True)["candidate_id"]
