"""`engram stats`: what the hooks count, and how it is shown."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from support.agents import approve, hook, popen, refusal_of, settle, tool_hook

from engram import Engram, home
from engram.errors import Refused
from engram.recall import usage

DAY = 24 * 60 * 60


@pytest.fixture
def pnpm(project):
    return approve(project, "Use pnpm, and never npm. | GUARD_COMMAND: npm install", "rule")


def run(project, command, **payload):
    return refusal_of(tool_hook(project, "before-tool", "Bash", {"command": command}, **payload))


def counts(project, identifier, **options):
    [found] = [each for each in project.api.stats(**options).memories if each.id == identifier]
    return found.told, found.stopped, found.overridden


def records():
    return {path: path.read_bytes() for path in Path(home.data_path("usage")).glob("*/*")}


def test_stops_and_overrides_are_counted_and_shown(project, pnpm):
    heeded = approve(project, "Never force a push. | GUARD_COMMAND: git push --force", "rule")
    unused = approve(project, "Indent with tabs. | APPLIES_TO: legacy/**", "rule")
    assert project.run("stats").stdout.startswith("In 30 days, no chat was counted.")
    for chat in ("one", "two", "three"):
        hook(project, "session-start", session_id=chat)
        assert run(project, "npm install a", session_id=chat)
        if chat == "three":
            hook(project, "prompt", session_id=chat, prompt="Go ahead.")
        assert not run(project, "npm install a", session_id=chat)
    assert run(project, "git push -f")

    assert project.json("stats") == {
        "chats": 3,
        "memories": [
            {"id": pnpm, "told": 3, "stopped": 3, "overridden": 2},
            {"id": heeded, "told": 3, "stopped": 1, "overridden": 0},
            {"id": unused, "told": 0, "stopped": 0, "overridden": 0},
        ],
    }
    sentence = "In 30 days and 3 chats, guards made 4 stops, and 2 were overridden."
    opening, most, overridden, never = project.run("stats").stdout.split("\n\n")[:4]
    assert opening == sentence and heeded in most and pnpm not in most
    assert f"engram edit {pnpm}" in overridden and unused in never and "engram archive" in never
    assert sentence in project.run("status").stdout
    assert "3 stops, 2 overridden, told in 3 chats" in project.run("explain", pnpm).stdout
    assert project.json("explain", pnpm)["usage"]["stopped"] == 3
    assert sum(week.stopped for week in project.api.stats().weeks) == 4


def test_a_chat_counts_once_through_compaction_and_subagents(project, pnpm):
    hook(project, "session-start")
    hook(project, "compact")
    hook(project, "session-start", source="compact")
    hook(project, "session-start", source="resume")
    hook(project, "subagent-start", agent_id="helper")
    hook(project, "subagent-start")
    hook(project, "subagent-start", "copilot", agent_id="own", parent_agent_id="one")
    assert run(project, "npm install", session_id="own")
    assert project.api.stats().chats == 1 and counts(project, pnpm) == (1, 1, 0)


def test_a_stop_at_the_end_of_a_turn_counts(project):
    lint = approve(project, "Lint your work. | GUARD_RUN: make lint | GUARD_BEFORE: end-of-turn", "rule")
    tool_hook(project, "after-tool", "Write", {"file_path": "a.py", "content": "x"})
    hook(project, "turn-end")
    hook(project, "turn-end", stop_hook_active=True)
    assert counts(project, lint)[1:] == (1, 1)


def test_idle_hooks_replays_and_simulated_chats_write_nothing(project, pnpm):
    hook(project, "session-start")
    settle()
    before = records()
    run(project, "ls")
    hook(project, "prompt", prompt="Thanks!")
    hook(project, "turn-end")
    project.api.load("npm install", moment="chat")
    project.api.load("npm install", moment="start")
    project.api.explain(pnpm)
    assert before and records() == before


def test_parallel_chats_lose_no_count(project, pnpm):
    hooks = [popen(project, "hook", "before-tool", "--host", "claude") for _ in range(5)]
    for number, process in enumerate(hooks):
        call = {"session_id": f"chat-{number}", "tool_name": "Bash", "tool_input": {"command": "npm install"}}
        process.stdin.write(json.dumps(call).encode())
        process.stdin.close()
    stops = 0
    for process in hooks:
        with process:
            stops += bool(refusal_of(json.loads(process.stdout.read())))
    assert stops > 1 and project.api.stats().chats == counts(project, pnpm)[1] == stops


def test_every_worktree_shares_the_counts(project, pnpm, tmp_path):
    other = tmp_path / "other"
    project.git("worktree", "add", str(other))
    hook(project, "session-start")
    hook(project, "session-start", session_id="two", cwd=str(other))
    assert Engram.open(other).stats().chats == 2 and counts(project, pnpm)[0] == 2


def test_the_json_has_no_id_of_the_personal_store(project, pnpm):
    mine = approve(project, "Answer me in French.", "rule", scope="global")
    hook(project, "session-start")
    assert mine in project.run("stats").stdout and mine not in project.run("stats", "--json").stdout
    assert [each.id for each in project.api.stats(actor="public_reader").memories] == []
    assert "no actor" in project.run("stats", "--actor", "nobody", status=2).stderr


def test_a_damaged_or_lost_record_costs_only_counts(project, pnpm):
    hook(project, "session-start")
    [path] = records()
    with open(path, "ab") as log:
        log.write(b'\n\xff\x00\n{}\n[1e999,"a","",[],[],[]]\n[%d,"a","",[[]],[],[]]\n[17' % time.time())
    assert run(project, "npm install a") and counts(project, pnpm) == (1, 1, 0)
    shutil.rmtree(home.data_path("usage"))
    Path(home.data_path("usage")).write_text("not a folder")
    assert run(project, "npm install b") and counts(project, pnpm) == (0, 0, 0)


def test_days_limit_what_is_counted_and_old_days_are_deleted(project, pnpm, monkeypatch, tmp_path):
    now = time.time()
    for place, age in ((tmp_path / "deleted", 400), (project.path, 400), (project.path, 40), (project.path, 0)):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda age=age: now - age * DAY)
            usage.note(str(place), f"chat-{age}", told=[pnpm])
    assert (counts(project, pnpm)[0], counts(project, pnpm, days=366)[0]) == (1, 2)
    assert len(records()) == 2 and len(os.listdir(home.data_path("usage"))) == 1
    with pytest.raises(Refused, match="366"):
        project.api.stats(0)
