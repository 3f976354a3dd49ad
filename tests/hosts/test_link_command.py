"""From `engram link` to an agent that remembers, by running what link wrote."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support.agents import context_of, files_under, start
from support.people import Checkout


def test_what_link_installs_carries_a_rule_from_one_chat_to_the_next(project):
    project.run("link", "claude")
    server = json.loads((project.path / ".mcp.json").read_text())["mcpServers"]["engram"]
    skill = (project.path / ".claude/skills/engram/SKILL.md").read_text().replace("\\\n", "")
    preview, save = (shlex.split(line) for line in re.findall(r"(?m)^ +(engram save-session .*)", skill))
    with start(project, server["command"], *server["args"]) as agent:
        digest = agent.call("memory_save_session", text=preview[2])["digest"]
        assert digest in project.process(*preview).stdout

        def reply(words, digest, status):
            project.process(*({"THEIR WORDS": words, "DIGEST": digest}.get(w, w) for w in save), status=status)

        reply("audit", digest, 3)
        reply("cancel", digest, 0)
        reply("yes", "0" * 16, 2)
        assert agent.found("pnpm") == []
        reply("yes", digest, 0)
        assert len(agent.found("pnpm")) == 1

    [group] = json.loads((project.path / ".claude/settings.json").read_text())["hooks"]["SessionStart"]
    output = project.process("sh", "-c", group["hooks"][0]["command"], stdin='{"session_id": "next"}').stdout
    assert "Install with pnpm." in context_of(json.loads(output))
    assert project.api.log()[0].via == "chat" and project.problems() == {}


def test_link_shows_its_changes_and_unlink_undoes_them(project):
    project.write(".vscode/mcp.json", '{\n  // ours\n  "servers": {},\n}\n')
    project.write("src/app.py", "")
    before, inside = files_under(project.path), Checkout(project.person, project.path / "src")
    shown = inside.run("link", "vscode", "codex", "--dry-run").stdout
    assert "Change .vscode/mcp.json" in shown and '+    "engram"' in shown and files_under(project.path) == before

    linked = inside.json("link", "vscode", "codex")
    assert linked["written"] and linked["hosts"] == ["codex", "vscode"]
    changed = {path for path, data in files_under(project.path).items() if before.get(path) != data}
    assert changed == {project.path / change["path"] for change in linked["changes"]}
    assert "`.agents/.engram/memory/rules/`" in (project.path / "AGENTS.md").read_text()
    assert "Already linked" in project.run("link", "codex").stdout
    project.run("unlink")
    assert files_under(project.path) == before
    assert "Nothing to unlink" in project.run("unlink").stdout


def test_link_refuses_what_would_not_work_and_writes_nothing(repo):
    assert "engram init" in repo.run("link", "claude", status=2).stderr
    repo.run("init")
    repo.write(".claude/settings.json", '{\n  "hooks": {},\n}\n')
    before = files_under(repo.path)
    assert "no actor `bot`" in repo.run("link", "codex", "--identity", "bot", status=2).stderr
    assert re.search(r"\.claude/settings\.json, line \d", repo.run("link", "codex", "claude", status=2).stderr)
    assert files_under(repo.path) == before


def test_the_identity_reaches_every_command_and_unlink_needs_no_store(project):
    linked = project.api.link(["claude"], identity="team_member")
    assert "propose nothing" in linked.notes[-1]
    assert all(b"team_member" in change.after for change in linked.changes)
    shutil.rmtree(project.store)
    assert len(project.json("unlink")["changes"]) == len(linked.changes)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("typed", "is_linked"), [(b"n\n", False), (b"\x04", False), (b"\n", True)])
def test_a_terminal_is_asked_first(project, typed, is_linked):
    keyboard, terminal = os.openpty()
    os.write(keyboard, typed)
    command = [sys.executable, "-m", "engram", "link", "claude"]
    result = subprocess.run(command, cwd=project.path, stdin=terminal, capture_output=True, check=True, timeout=120)
    os.close(keyboard)
    os.close(terminal)
    assert b"Create .mcp.json" in result.stdout and b"[Y/n]" in result.stderr
    assert (project.path / ".mcp.json").exists() is is_linked
