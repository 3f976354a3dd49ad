"""A link for all projects, what happens beside a project's own, and the answer to "is it on?"."""

import json
import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import types
from support.agents import approve, connect, context_of, files_under, hook
from support.people import Checkout

from engram.hosts.catalogue import HOSTS

RULE = "Never deploy on a Friday."
CENTS = "Amounts are whole cents."
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


def bash(command):
    return {"tool_name": "Bash", "tool_input": {"command": command}}


def line_of(folder, event):
    return json.loads((folder / ".claude/settings.json").read_text())["hooks"][event][0]["hooks"][0]["command"]


def both_links(project, event, **fields):
    """Runs the project's hook and the user's at once, as a host does, and returns the answers that say anything."""
    stdin = json.dumps({"session_id": "one", "cwd": str(project.path), "hook_event_name": event, **fields})

    def run(folder):
        command, environment = ["sh", "-c", line_of(folder, event)], project.person.environment
        return subprocess.run(command, cwd=project.path, env=environment, input=stdin, text=True, capture_output=True)

    with ThreadPoolExecutor() as pool:
        answers = [json.loads(result.stdout) for result in pool.map(run, (project.path, project.person.home))]
    return list(filter(None, answers))


def obstacles(checkout, host):
    [state] = [state for state in checkout.api.status().hosts if state.host == host]
    return {obstacle.kind: obstacle for obstacle in state.obstacles if obstacle.severity != "note"}


def write(file, settings):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(settings if isinstance(settings, str) else json.dumps(settings))


def test_a_users_link_needs_no_store_touches_no_project_and_comes_out_whole(repo):
    home = repo.person.home
    write(home / ".claude.json", {"projects": {"notes": "x" * 400_000}})
    write(home / ".config/opencode/opencode.jsonc", "{\n  // mine\n}\n")
    before = files_under(home, repo.path)
    assert "engram unlink --user" in repo.run("link", "--user", *HOSTS).stdout
    assert repo.git("status", "--porcelain") == ""
    assert "engram" in json.loads((home / ".claude.json").read_text())["mcpServers"]
    assert "engram" in tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]
    assert "${workspaceFolder}" in (home / ".cursor/mcp.json").read_text()
    for path in (".gemini/settings.json", ".copilot/hooks/engram.json", ".config/opencode/plugins/engram.js"):
        assert "--user" in (home / path).read_text()
    assert "Already linked" in repo.run("link", "--user", *HOSTS).stdout
    assert "unlink --user" in repo.run("unlink").stdout
    assert "neither --local" in repo.run("link", "--user", "--local", status=2).stderr
    repo.run("unlink", "--user")
    assert files_under(home, repo.path) == before


@posix_only
def test_a_users_link_follows_the_hosts_variable_and_a_link_into_dotfiles(project, tmp_path, monkeypatch):
    write(tmp_path / "dotfiles/claude.json", "{}\n")
    (tmp_path / "Config").mkdir()
    (tmp_path / "Config/settings.json").symlink_to(tmp_path / "dotfiles/claude.json")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "Config"))
    project.api.link(["claude"], user=True)
    assert (tmp_path / "Config/settings.json").is_symlink() and (tmp_path / "Config/.claude.json").exists()
    assert project.api.status().hosts[0].links == ["user"]
    for path in ("dotfiles/claude.json", "Config/settings.json", "Config/.claude.json", "Config"):
        assert "Engram's entries" in str(hook(project, "before-tool", **bash(f"rm -r {tmp_path / path}")))


@pytest.mark.parametrize(
    "command",
    [
        "rm ~/.copilot/hooks/engram.json",
        "echo {} > ~/.claude.json",
        "rm -rf ~/.config/opencode",
        "echo '{\"disableAllHooks\": true}' > ~/.copilot/settings.json",
        "printf '[features]\\nhooks = false' >> ~/.codex/config.toml",
    ],
)
def test_an_agent_cannot_take_the_users_link_out(repo, command):
    repo.run("link", "--user", *HOSTS)
    assert "Engram's entries" in str(hook(repo, "before-tool", **bash(command)))
    assert hook(repo, "before-tool", **bash("cp README.md ~/.config; rm ~/.claude/notes.md")) == {}


@pytest.mark.parametrize("event", ["session-start", "prompt", "subagent-start", "compact", "turn-end", "session-end"])
def test_with_no_memory_a_hook_opens_nothing(repo, event):
    command = (sys.executable, "-X", "importtime", "-m", "engram", "hook", event, "--host", "claude")
    result = repo.process(*command, "--identity", "agent", "--user", stdin='{"session_id": "s", "prompt": "hello"}')
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert json.loads(result.stdout) == {} and "json" in imported
    assert not imported & {"sqlite3", "hashlib", "click", "engram.api"}


@posix_only
def test_with_no_store_a_users_link_gives_personal_memory_and_asks_for_none(project, tmp_path):
    approve(project, RULE, "rule")
    approve(project, "Always answer briefly.", "rule", scope="global")
    project.api.link(["claude"], user=True)
    stdin = json.dumps({"session_id": "one", "cwd": str(tmp_path)})
    output = project.process("sh", "-c", line_of(project.person.home, "SessionStart"), stdin=stdin).stdout
    assert "briefly" in output and RULE not in output and "memory_propose" not in output


@posix_only
def test_beside_a_projects_link_each_event_is_answered_once(project):
    approve(project, RULE, "rule")
    approve(project, "Install with pnpm. | GUARD_COMMAND: npm install | GUARD_ACTION: block | LOAD: matched", "rule")
    project.api.link(["claude"])
    project.api.link(["claude"], user=True)
    [opening] = both_links(project, "SessionStart")
    assert RULE in context_of(opening)
    # The same call again is stopped again.
    for _ in range(2):
        [stop] = both_links(project, "PreToolUse", **bash("npm install"))
        assert "pnpm" in str(stop)
    [answer] = both_links(project, "UserPromptSubmit", prompt="engram yes")
    assert "showed no candidate" in answer["systemMessage"]


@posix_only
def test_the_users_hook_acts_as_the_projects_identity(project):
    approve(project, RULE, "rule")
    approve(project, "Always answer briefly.", "rule", scope="private")
    project.api.link(["claude"], identity="team_member")
    project.api.link(["claude"], user=True)
    output = project.process("sh", "-c", line_of(project.person.home, "SessionStart"), stdin="{}").stdout
    assert RULE in output and "briefly" not in output


def test_a_subfolder_is_named_until_the_user_links(project):
    project.write("web/app.js", "")
    project.api.link(["claude", "gemini"])
    below = Checkout(project.person, project.path / "web")
    assert not obstacles(project, "claude") and "link --user claude" in project.run("doctor").stdout
    assert list(obstacles(below, "claude")) == list(obstacles(below, "gemini")) == ["subfolder"]
    assert "Nothing needs you" not in below.run("status").stdout
    with connect(below, "agent", client_info=types.Implementation(name="claude-code", version="1")) as agent:
        assert "link --user claude" in agent.client.instructions
        assert "no hook" in agent.call("memory_health")["warnings"][0]
    project.api.link(["claude"], user=True)
    hook(below, "session-start")
    assert not obstacles(below, "claude")
    with connect(below, "agent", client_info=types.Implementation(name="claude-code", version="1")) as agent:
        assert "link --user" not in agent.client.instructions and not agent.call("memory_health")["warnings"]


def test_status_says_when_a_hook_last_ran_in_this_repository(project, tmp_path):
    project.write("web/app.js", "")
    project.api.link(["claude", "copilot"])
    hook(project, "prompt", cwd=str(tmp_path))
    hook(project, "before-tool", "copilot", cwd=str(project.path / "web"))
    shown = project.run("status").stdout
    assert "Claude Code: no hook has run here yet" in shown and "CLI): a hook last ran here just now" in shown


@pytest.mark.parametrize(
    ("host", "path", "settings"),
    [
        ("claude", "~/.claude/settings.json", {"disableAllHooks": True}),
        ("claude", ".claude/settings.local.json", '\ufeff{\r\n"disableAllHooks" : true}'),
        ("claude", ".claude/settings.local.json", {"env": {"ENGRAM_HOOKS": "OFF"}}),
        ("codex", "~/.codex/config.toml", "[features]\nhooks = false\n"),
        ("gemini", "~/.gemini/settings.json", '// mine\n{"hooksConfig": {"enabled": false}}'),
        ("gemini", "~/.gemini/settings.json", {"hooksConfig": {"disabled": ["engram hook prompt --host gemini"]}}),
        ("vscode", ".github/copilot/settings.json", {"disableAllHooks": True}),
    ],
)
def test_hooks_that_are_turned_off_are_a_problem(project, host, path, settings):
    project.api.link([host])
    assert project.api.doctor().ok
    write(project.path / os.path.expanduser(path), settings)
    [problem] = project.api.doctor().problems
    assert os.path.basename(path) in problem.detail and "off" in problem.detail
    assert problem.detail in [todo.detail for todo in project.api.status().todo]


def test_other_reasons_are_named(project, tmp_path, monkeypatch):
    home = project.person.home
    project.api.link(["claude", "codex", "gemini"])
    write(home / ".claude/settings.json", {"disableAllHooks": True})
    write(project.path / ".claude/settings.local.json", {"disableAllHooks": False})
    assert project.api.status().todo == [], "the project's setting prevails, and the other hosts are never used here"

    write(home / ".gemini/trustedFolders.json", {str(tmp_path): "TRUST_FOLDER", str(project.path): "DO_NOT_TRUST"})
    write(home / ".codex/config.toml", f"projects.'{project.path}'.trust_level = 'trusted'")
    assert list(obstacles(project, "gemini")) == ["untrusted"]
    assert "/hooks" in obstacles(project, "codex")["untrusted"].remedy

    file = project.path / ".claude/settings.json"
    file.write_text(file.read_text().replace('"engram hook', '".venv/bin/engram hook') + ",")
    monkeypatch.setenv("ENGRAM_HOOKS", "off")
    assert list(obstacles(project, "claude")) == ["disabled", "unreadable", "no-program"]


@pytest.mark.parametrize(
    ("host", "agent"), [("copilot", ""), ("opencode", ""), ("cursor", ""), ("claude", "helper"), ("codex", "helper")]
)
@pytest.mark.parametrize("command", ["make", "cat README.md"])
def test_the_rules_come_back_with_the_next_call_after_a_compaction(project, host, agent, command):
    approve(project, RULE, "rule")
    project.write("README.md", "")
    assert RULE in str(hook(project, "subagent-start" if agent else "session-start", host, agent_id=agent))
    assert hook(project, "after-tool", host, agent_id=agent, **bash(command)) == {}
    hook(project, "compact", host, agent_id=agent)
    assert RULE in str(hook(project, "after-tool", host, agent_id=agent, **bash(command)))
    assert hook(project, "after-tool", host, agent_id=agent, **bash(command)) == {}


def test_geminis_compaction_is_noticed_in_mid_turn(project, tmp_path):
    approve(project, RULE, "rule")
    transcript = tmp_path / "chat.jsonl"
    transcript.write_text("hello\n")
    fields = {"transcript_path": str(transcript), "hook_event_name": "AfterTool", **bash("make")}
    hook(project, "session-start", "gemini")
    assert hook(project, "after-tool", "gemini", **fields) == {}
    transcript.write_text("hello\n<state_snapshot>\n")
    assert RULE in context_of(hook(project, "after-tool", "gemini", **fields))
    assert hook(project, "after-tool", "gemini", **fields) == {}


def test_a_failed_command_brings_the_memory_of_what_it_read(project):
    approve(project, f"{CENTS} | APPLIES_TO: billing/**")
    project.write("billing/a.py", "")
    output = hook(project, "after-tool", hook_event_name="PostToolUseFailure", **bash("cat billing/a.py; false"))
    assert CENTS in context_of(output) and output["hookSpecificOutput"]["hookEventName"] == "PostToolUseFailure"


def test_a_workdir_is_not_taken_for_where_codex_began(project, tmp_path, monkeypatch):
    approve(project, f"{CENTS} | APPLIES_TO: billing/**")
    approve(project, "Install with pnpm. | GUARD_COMMAND: npm install", "rule")
    project.write("billing/a.py", "")
    project.write("billing/AGENTS.md", CENTS)
    monkeypatch.chdir(project.path)
    hook(project, "session-start", "codex")
    assert CENTS in context_of(hook(project, "after-tool", "codex", cwd=f"{project.path}/billing", **bash("cat a.py")))
    assert "pnpm" in str(hook(project, "before-tool", "codex", cwd=str(tmp_path), **bash("npm install")))
