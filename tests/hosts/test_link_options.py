"""Upgrading an older link, linking only oneself, sharing proposals, and a teammate who has no Engram."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tomlkit
from support.agents import files_under
from support.people import Checkout

import engram
from engram.agents.mcp_tools import ServerOptions, Toolbox
from engram.hosts import texts
from engram.hosts.catalogue import GRANTED_TOOLS, HOSTS
from engram.hosts.health import outdated_links
from engram.hosts.pieces import FALLBACK

OLD_SKILL = f"{texts.EARLIER_SKILL_HEAD}<!-- engram:begin -->\n\n# Engram\n\n<!-- engram:end -->\n"
OLD_GUIDANCE = "<!-- engram:begin -->\n\n## Project memory\n\nBefore a task, recall.\n\n<!-- engram:end -->\n"


def link_as_the_first_release_did(project, launcher="engram"):
    hooks = {}
    for name, event in [
        ("SessionStart", "session-start"),
        ("UserPromptSubmit", "prompt"),
        ("SessionEnd", "session-end"),
    ]:
        command = f"{launcher} hook {event} --host claude --identity team_member"
        hooks[name] = [{"hooks": [{"type": "command", "command": command, "timeout": 10}]}]
    server = {"command": "engram", "args": ["mcp", "--identity", "team_member", "--allow-propose"]}
    project.write(".claude/settings.json", json.dumps({"hooks": hooks}, indent=2))
    project.write(".mcp.json", json.dumps({"mcpServers": {"engram": server}}, indent=2))
    project.write(".claude/skills/engram/SKILL.md", OLD_SKILL)
    project.write("AGENTS.md", OLD_GUIDANCE)


def hook_lines(project):
    lines = []
    for data in files_under(project.path).values():
        lines += re.findall(r'"command": "([^"]*hook [^"]*)"', data.decode(errors="replace"))
    return lines


def test_linking_again_upgrades_in_place(project):
    before = files_under(project.path)
    link_as_the_first_release_did(project, "uv run engram")
    assert outdated_links(str(project.path)) == ["claude"]

    project.api.link(["claude"])

    assert outdated_links(str(project.path)) == []
    lines = hook_lines(project)
    assert len(lines) == 9 and len(set(lines)) == 8
    assert all(line.startswith("uv run engram ") and "--identity team_member" in line for line in lines)
    assert (project.path / ".claude/skills/engram/SKILL.md").read_text().startswith(texts.SKILL_HEAD)
    guidance = (project.path / "AGENTS.md").read_text()
    assert guidance.startswith("# ") and "Before a task" not in guidance
    assert project.api.link(["claude"]).changes == []
    project.api.unlink()
    assert files_under(project.path) == before


def test_unlink_undoes_an_older_link(project):
    before = files_under(project.path)
    link_as_the_first_release_did(project)
    project.api.unlink()
    assert files_under(project.path) == before


def test_a_link_with_no_turn_end_is_upgraded_and_comes_out(project):
    before = files_under(project.path)
    project.api.link(["claude"])
    current = files_under(project.path)
    file = project.path / ".claude/settings.json"
    settings = json.loads(file.read_text())
    del settings["hooks"]["Stop"]
    settings["hooks"]["PreToolUse"][0]["matcher"] = "Bash|PowerShell|Edit|MultiEdit|Write|NotebookEdit"
    settings["permissions"]["allow"].remove("mcp__engram__memory_propose")
    file.write_text(json.dumps(settings, indent=2))
    assert outdated_links(str(project.path)) == ["claude"]
    project.api.link(["claude"])
    assert json.loads(file.read_text()) == json.loads(current[file])
    file.write_text(json.dumps(settings, indent=2))
    project.api.unlink()
    assert files_under(project.path) == before


def test_an_older_link_of_any_host_is_noticed(project):
    project.api.link(list(HOSTS))
    assert outdated_links(str(project.path)) == []
    (project.path / ".opencode/plugins/engram.js").unlink()
    for file in project.path.glob(".*/**/*.json"):
        file.write_text(file.read_text().replace("turn-end", "other"))
    assert outdated_links(str(project.path)) == list(HOSTS)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize("shell", ["sh", "bash", "zsh", "pwsh"])
def test_every_hook_is_silent_without_engram(project, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    project.api.link(list(HOSTS))
    lines = hook_lines(project)
    assert len(lines) > 25
    # Windows PowerShell 5 has neither operator.
    assert all(line.endswith(FALLBACK) and "||" not in line and "&&" not in line for line in lines)
    environment = os.environ | {"PATH": str(tmp_path)}
    result = subprocess.run([shutil.which(shell), "-c", lines[0]], env=environment, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


@pytest.mark.parametrize("own", [[], ["run_shell_command(git)"]])
@pytest.mark.parametrize("ending", [" || echo {}", "; exit 0"])
def test_geminis_earlier_link_is_upgraded_and_gives_the_list_of_grants_back(project, own, ending):
    command = f"engram hook before-tool --host gemini --identity agent{ending}"
    group = {"matcher": "^(run_shell_command|write_file|replace)$", "hooks": [{"command": command}]}
    server = {"command": "engram", "args": ["mcp", "--identity", "agent", "--allow-propose"]}
    earlier = {"mcpServers": {"engram": server}, "hooks": {"BeforeTool": [group]}}
    earlier["tools"] = {"allowed": [*own, "mcp_engram_memory_search"]}
    rest = {"tools": {"allowed": own}} if own else {}
    file = project.path / ".gemini/settings.json"

    project.write(".gemini/settings.json", json.dumps(earlier))
    project.api.link(["gemini"])
    settings = json.loads(file.read_text())
    assert settings.get("tools") == rest.get("tools") and settings["mcpServers"]["engram"]["trust"]
    upgraded = settings["hooks"]["BeforeTool"][0]
    assert upgraded["hooks"] == [{"command": command.removesuffix(ending) + FALLBACK}]
    assert re.search(upgraded["matcher"], "mcp_files_write")

    file.write_text(json.dumps(earlier))
    project.api.unlink()
    assert (json.loads(file.read_text()) if file.exists() else {}) == rest


def test_only_tools_that_write_no_memory_are_allowed_without_a_prompt(project):
    project.write(".claude/settings.json", '{"permissions": {"allow": ["mcp__engram__memory_load", "Bash(ls)"]}}')
    before = files_under(project.path)
    project.api.link(["claude", "gemini"])
    claude = json.loads((project.path / ".claude/settings.json").read_text())["permissions"]["allow"]
    gemini = json.loads((project.path / ".gemini/settings.json").read_text())
    assert sorted(claude) == sorted(["Bash(ls)", *(f"mcp__engram__{tool}" for tool in GRANTED_TOOLS)])
    assert "tools" not in gemini and gemini["mcpServers"]["engram"]["includeTools"] == list(GRANTED_TOOLS)
    tools = {}
    for actor in project.api.policy_show().policy["actors"]:
        tools |= Toolbox(
            ServerOptions(actor, allow_propose=True, allow_promote=True, folder=str(project.path))
        ).offered()
    assert {name for name, tool in tools.items() if tool.read_only} | {"memory_propose"} == set(GRANTED_TOOLS)
    project.api.unlink()
    assert files_under(project.path) == before


def test_copilot_cli_gets_its_server_and_shares_it_with_claude_code(project):
    project.api.link(["copilot"])
    assert "engram" in json.loads((project.path / ".mcp.json").read_text())["mcpServers"]
    project.api.link(["claude"])
    project.api.unlink(["claude"])
    assert (project.path / ".mcp.json").exists() and not (project.path / ".claude").exists()


def test_a_local_link_leaves_git_status_clean(project):
    for path in (".claude/settings.json", ".mcp.json", ".gemini/settings.json", "opencode.json"):
        project.write(path, "{}\n")
    project.write("AGENTS.md", "# Ours\n")
    project.commit()
    before, exclude = files_under(project.path), (project.path / ".git/info/exclude").read_bytes()

    notes = "\n".join(project.api.link(list(HOSTS), local=True).notes)

    assert project.git("status", "--porcelain") == ""
    assert "before-tool" in (project.path / ".claude/settings.local.json").read_text()
    assert "engram" in json.loads((project.path / ".opencode/opencode.json").read_text())["mcp"]
    assert ".gemini/settings.json is tracked" in notes and "claude mcp add --scope local" in notes
    assert "Commit" not in notes
    assert project.api.link(list(HOSTS), local=True).changes == []
    project.api.unlink()
    assert files_under(project.path) == before and (project.path / ".git/info/exclude").read_bytes() == exclude


def test_a_link_for_everyone_replaces_a_local_one(project):
    project.api.link(["claude"], local=True)
    project.api.link(["claude"])
    assert not (project.path / ".claude/settings.local.json").exists()
    assert "engram:begin" not in (project.path / ".git/info/exclude").read_text()
    assert ".mcp.json" in project.git("status", "--porcelain")


def test_each_worktree_is_linked_locally_by_itself(project, tmp_path):
    project.git("worktree", "add", "-q", tmp_path / "other")
    other = Checkout(project.person, tmp_path / "other")
    project.api.link(["claude"], local=True)
    other.api.link(["claude"], local=True)
    project.api.unlink()
    assert (other.path / ".mcp.json").exists() and other.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("ignored", "advice"),
    [("", "Commit the files"), (".claude/\n", "Git ignores .claude/settings.json"), ("*\n", "links only you")],
)
def test_the_advice_to_commit_is_true(project, ignored, advice):
    project.write(".gitignore", ignored)
    assert advice in project.api.link(["claude"]).notes[0]


def test_share_reaches_every_server_and_outlasts_an_upgrade(project):
    project.api.link(list(HOSTS), share=True)
    servers = [data for data in files_under(project.path).values() if b"--allow-propose" in data]
    assert len(servers) == 6 and all(b'"--share"' in data for data in servers)
    assert project.api.link(list(HOSTS)).changes == []


def test_a_new_agents_file_has_a_title_and_short_lines(project):
    project.api.link(["codex"])
    lines = (project.path / "AGENTS.md").read_text().splitlines()
    assert lines[0].startswith("# ") and max(map(len, lines)) <= 80


def test_comments_survive_on_the_systems_own_python(tmp_path):
    """Debian 12's is 3.11.2, whose regular expressions misread a possessive repeat of a group."""
    python = shutil.which("python3", path=os.defpath)
    if not python or subprocess.run([python, "-c", "import tomllib"], capture_output=True).returncode:
        pytest.skip("the system has no Python 3.11 or later")
    code = (
        "import sys; from engram.hosts.settings import TomlTable;"
        "print(TomlTable(sys.argv[1], 'x', 'mcp_servers', 'engram').removed(), end='')"
    )
    rest = "\n# Looks\n[tui]\nx = 1\n"
    text = f'[mcp_servers.engram]\ncommand = "engram"\n{rest}'
    path = os.pathsep.join([str(Path(texts.__file__).parents[2]), str(Path(tomlkit.__file__).parents[1])])
    result = subprocess.run([python, "-c", code, text], env={"PYTHONPATH": path}, capture_output=True, text=True)
    assert result.stdout == rest, result.stderr


def test_agents_that_read_files_are_told_how_to_read_the_memory_branch(repo):
    engram.Engram.init(repo.path, branch=True)
    repo.api.save("rule", "Never deploy on Fridays.", force=True)
    [retired] = repo.api.save("rule", "Indent with tabs.", force=True).written
    repo.api.archive(retired, force=True)
    repo.api.link(["codex"])
    [command] = re.findall(r"`(git grep .*?)`", (repo.path / "AGENTS.md").read_text())
    printed = repo.process("sh", "-c", command).stdout
    assert "Never deploy on Fridays." in printed and "tabs" not in printed
