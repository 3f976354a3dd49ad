"""Which project and which files a call touches, through the hook that a host calls before a tool."""

import json
import sys

import pytest
from support.agents import approve, refusal_of, tool_hook

from engram import Engram

MIGRATIONS = "Leave migrations alone. | GUARD_PATH: db/migrations/** | GUARD_PATH: *.lock | GUARD_ACTION: block"
NPM = "Install with pnpm. | GUARD_COMMAND: npm install | GUARD_ACTION: block"


@pytest.fixture
def guarded(project):
    for path in ("db/migrations/1.sql", "db/seed.sql", "web/yarn.lock", "src/a.py"):
        project.write(path, "x\n")
    project.commit()
    approve(project, MIGRATIONS, "rule")
    return project


def stop(project, command, tool="Bash", **payload):
    return refusal_of(tool_hook(project, "before-tool", tool, {"command": command}, **payload))


def stop_of_write(project, path, **payload):
    return refusal_of(tool_hook(project, "before-tool", "Write", {"file_path": str(path), "content": "y"}, **payload))


def test_removing_or_moving_a_folder_edits_what_is_in_it(guarded):
    guarded.write("node_modules/a/yarn.lock", "")
    stopped = ["rm -rf db", "mv db old", "git rm -r db/", "rm -r web", "rm -rf d*", "cd db && rm -rf ./*"]
    stopped += [
        "rm -rf {src,db}",
        "cp /tmp/a.lock src",
        "find db -type f -delete",
        "git checkout -- db",
        "git mv web w",
    ]
    stopped += [
        "git checkout -- db/migrations/1.sql",
        "git checkout db/migrations/1.sql",
        "git -C db restore migrations",
    ]
    assert [line for line in stopped if "migrations alone" not in stop(guarded, line)] == []
    passed = ["rm -rf src", "rm db/seed.sql", "mv src/a.py db", "cp -r db /tmp/copy", "rm -rf node_modules", "rm db"]
    passed += ["git checkout db/migrations/branch", "find . -name '*.pyc' -delete", 'rm -rf "$OUT/.."', "mv src/a.py ."]
    assert [line for line in passed if stop(guarded, line)] == []
    assert stop(guarded, "Remove-Item db\\migrations\\1.sql", "PowerShell")
    for line in ("rm -rf .agents", "mv .agents/.engram /tmp/x", "git rm -r .agents", "rm -rf .agents/*/ .agents/.e*"):
        assert "approved memory" in stop(guarded, line)
    assert not stop(guarded, "rm -rf .agents/skills .agents/.engram/inbox; cp src/a.py .agents")


def test_a_path_may_start_from_the_top_that_git_names(guarded):
    top = '"$(git rev-parse --show-toplevel)"'
    for line in (f"cd {top} && rm db/migrations/1.sql", f"cd web; R={top}; rm -r $R/db"):
        assert "migrations alone" in stop(guarded, line)
    assert not stop(guarded, f"cd db && rm -r {top}/migrations")


def test_another_server_may_be_added_to_the_end_of_codexs_settings(project):
    project.api.link(["codex"])
    assert not stop(project, """printf '\\n[mcp_servers.db]\\ncommand = "db"\\n' >> .codex/config.toml""")
    assert stop(project, "echo 'enabled = false' >> .codex/config.toml")


def test_discarding_changes_edits_only_the_files_that_have_some(guarded):
    discards = ("git reset --hard", "git checkout -- .", "git restore .", "cd src && git reset --hard")
    guarded.write("src/a.py", "y\n")
    guarded.write("src/new.py", "")
    assert not any(stop(guarded, line) for line in (*discards, "git clean -xdf"))
    guarded.write("db/migrations/1.sql", "y\n")
    assert all("db/migrations/1.sql" in stop(guarded, line) for line in discards)
    assert not stop(guarded, "git clean -fd")
    guarded.write("db/migrations/2.sql", "")
    assert stop(guarded, "git clean -fd") and not stop(guarded, "git clean -n; git clean -f src")


def test_the_file_decides_the_project(guarded, tmp_path):
    approve(guarded, NPM, "rule")
    other = guarded.person.new_repository(tmp_path / "other")
    Engram.init(other.path)
    for folder in map(str, (tmp_path, other.path)):
        assert stop_of_write(guarded, guarded.path / "db/migrations/2.sql", cwd=folder)
        assert stop(guarded, f"cd {guarded.path} && npm i", cwd=folder)
        assert "approved memory" in stop(guarded, f"rm -rf {guarded.path}/.agents", cwd=folder)
        assert not stop(guarded, f"npm i; touch {guarded.path}/src/b.py", cwd=folder)
    assert not stop_of_write(guarded, other.path / "db/migrations/2.sql")
    assert not stop(guarded, f"cd {other.path} && npm i")
    assert stop(guarded, 'cd "$WEB" && npm i') and stop(guarded, f"cd {tmp_path} && npm i")


def test_a_linked_worktree_is_the_same_project(guarded, tmp_path):
    for tree in (guarded.path / ".claude/worktrees/w", tmp_path / "beside"):
        guarded.git("worktree", "add", "-q", tree)
    approve(guarded, f"{NPM} | GUARD_PATH: .claude/**", "rule")
    for tree in (guarded.path / ".claude/worktrees/w", tmp_path / "beside"):
        assert "edits db/migrations/1.sql" in stop_of_write(guarded, tree / "db/migrations/1.sql")
        assert "approved memory" in stop_of_write(guarded, tree / ".agents/.engram/memory/a.md")
        assert stop(guarded, f"cd {tree} && npm i") and not stop_of_write(guarded, tree / "src/a.py")
    assert not stop(guarded, f"rm -rf {tmp_path}/beside")


def test_a_reminder_about_a_worktree_costs_one_retry(project):
    approve(project, "The client is generated. | GUARD_PATH: gen/**", "rule")
    project.git("worktree", "add", "-q", project.path / "w")
    assert stop_of_write(project, "w/gen/a.ts") and not stop_of_write(project, "w/gen/a.ts")


@pytest.mark.parametrize("ignores_case", [True, False])
def test_letter_case_counts_where_it_does_for_git(guarded, ignores_case):
    guarded.git("config", "core.ignorecase", str(ignores_case))
    assert bool(stop_of_write(guarded, "DB/Migrations/1.sql")) is ignores_case
    assert bool(stop(guarded, "rm -rf Db")) is bool(stop(guarded, "rm -rf .Agents")) is ignores_case


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not delete a working folder")
@pytest.mark.parametrize("event", ["before-tool", "after-tool", "session-start", "prompt", "turn-end", "session-end"])
@pytest.mark.parametrize("options", [(), ("--budget-tokens", "900")])
def test_a_hook_works_in_a_deleted_folder(project, event, options):
    approve(project, NPM, "rule")
    gone = project.path / "gone"
    gone.mkdir()
    stdin = json.dumps({"cwd": str(gone), "tool_name": "Bash", "tool_input": {"command": "npm i"}})
    hook = (sys.executable, "-P", "-m", "engram", "hook", event, "--host", "claude", *options)
    result = project.process("sh", "-c", 'cd gone && rmdir ../gone && exec "$@"', "sh", *hook, stdin=stdin)
    assert (result.returncode, result.stderr) == (0, "")
    assert bool(refusal_of(json.loads(result.stdout))) is (event == "before-tool")
