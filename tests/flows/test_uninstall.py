"""`uninstall`, judged by comparing a clone before `init` and after."""

from pathlib import Path

import pytest
from support.agents import tool_hook

from engram import home

RULE = "Never commit a skipped test."


def snapshot(checkout):
    """Gives all of the checkout's paths but the store's, and git's settings, hooks and excludes."""
    paths = [path for path in checkout.path.rglob("*") if not {".git", ".agents"} & set(path.parts)]
    paths += [*checkout.path.glob(".agents/skills"), *checkout.path.glob(".git/config")]
    paths += [*checkout.path.glob(".git/hooks/*"), *checkout.path.glob(".git/info/exclude")]
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture
def lived_in(repo):
    repo.write("AGENTS.md", f"# Testing\n\n- {RULE}\n")
    repo.write(".claude/settings.json", '{"model":   "opus"}\r\n')
    repo.write(".git/hooks/pre-push", "#!/bin/sh\necho mine\n")
    (repo.path / ".git/hooks/pre-push").chmod(0o755)
    repo.commit()
    return repo


@pytest.mark.parametrize("place, how", [((), ()), (("--branch",), ("--local",))])
def test_the_clone_is_as_it_was_but_for_memory(lived_in, colleague, place, how):
    before = snapshot(lived_in)
    lived_in.run("init", *place)
    lived_in.run("link", "claude", "codex", "gemini", *how)
    lived_in.run("install-hooks")
    rule = lived_in.save("Never use npm. | GUARD_COMMAND: npm install", "rule")
    lived_in.run("propose", "The queue is RabbitMQ 3.", "--scope", "team", "--actor", "agent", "--apply")
    tool_hook(lived_in, "before-tool", "Bash", {"command": "ls"})
    lived_in.run("init", "--key", colleague.key)

    printed = lived_in.run("uninstall", stdin="y\n").stdout
    assert snapshot(lived_in) == before and not list(Path(home.cache_path()).glob("*.sqlite*"))
    assert all(words in printed for words in ("The project's memory", "What waits for review", str(colleague.key)))
    assert lived_in.json("uninstall")["removed"] == []
    assert colleague.key.exists() and lived_in.found("npm") == [rule] and lived_in.api.count_waiting() == 1


def test_a_local_link_in_another_worktree_goes_too(project, tmp_path):
    project.git("worktree", "add", "-q", tmp_path / "other")
    before = snapshot(project)[project.path / ".git/info/exclude"]
    other = type(project)(project.person, tmp_path / "other")
    for checkout in (project, other):
        checkout.run("link", "claude", "--local")
    project.run("uninstall", "--force")
    assert not (other.path / ".claude").exists() and (project.path / ".git/info/exclude").read_bytes() == before


@pytest.mark.parametrize("typed, is_back", [("y\ny\n", True), ("y\nn\n", False)])
def test_moved_rules_are_offered_back(lived_in, typed, is_back):
    lived_in.run("init")
    lived_in.run("link", "claude")
    lived_in.run("take-control", "--move", "--force")
    assert RULE not in (lived_in.path / "AGENTS.md").read_text()
    lived_in.run("uninstall", stdin=typed)
    assert (RULE in (lived_in.path / "AGENTS.md").read_text()) == is_back


def test_nothing_changes_without_a_persons_yes(project):
    project.run("link", "claude")
    before = snapshot(project)
    assert ".mcp.json" in project.json("uninstall", "--dry-run")["removed"]
    project.run("uninstall", stdin="\n")
    assert "--force" in project.run("uninstall", status=3).stderr
    project.run("uninstall", "--force", environment={"CLAUDECODE": "1"}, status=3)
    assert snapshot(project) == before


def test_what_is_the_users_own_stays(project):
    project.run("link", "claude", "--user")
    project.git("config", "gpg.ssh.allowedSignersFile", "team-signers")
    assert "engram unlink --user" in project.run("uninstall", "--force").stdout
    assert project.git("config", "gpg.ssh.allowedSignersFile") == "team-signers"
    assert "engram" in (project.person.home / ".claude/settings.json").read_text()
