"""Replaying a guard on past chats and commits: what it finds, who sees it, and that the hooks would agree."""

import hashlib
import json
import os
import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from support.agents import approve, connect, hook, refusal_of, tool_hook

from engram import home
from engram.approval.replay import replay
from engram.capture.chats.calls import read_events
from engram.guards.guard import Guard

NPM = {"guard_commands": ["npm install"]}
LINT = {"guard_run": ["make lint"], "applies_to": ["**/*.go"]}
PRINTS = {"guard_text": ["console.log("], "applies_to": ["src/**"]}
RULE = "Install with pnpm, never npm. | GUARD_COMMAND: npm install"
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def bash(command):
    return "Bash", {"command": command}


def edit(path, new="x", old="y"):
    return "Edit", {"file_path": path, "old_string": old, "new_string": new}


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.writelines(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    return path


def at(second):
    return f"2026-03-04T12:{second // 60 % 60:02}:{second % 60:02}Z"


def claude_records(folder, name, steps, start=0, **more):
    """A step is a prompt, None for a reply, or a call: a tool, its input, and perhaps its result's fields."""
    for number, step in enumerate(steps):
        record = {"sessionId": name, "cwd": str(folder), "timestamp": at(start + number * 10), **more}
        if isinstance(step, str):
            yield record | {"type": "user", "message": {"content": step}}
        elif step is None:
            yield record | {"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}}
        else:
            identifier, result = f"{name}-{number}", step[2] if len(step) > 2 else {}
            call = {"type": "tool_use", "id": identifier, "name": step[0], "input": step[1]}
            yield record | {"type": "assistant", "message": {"content": [call]}}
            part = {"tool_use_id": identifier, "type": "tool_result", "is_error": "error" in result}
            yield record | {"type": "user", "message": {"content": [part]}, "toolUseResult": result}


def chat(project, name, *steps, folder=None):
    folder = folder or project.path
    path = Path(home.claude_home(), "projects", home.claude_project_name(folder), f"{name}.jsonl")
    return write_lines(path, claude_records(folder, name, ["Please go on.", *steps]))


def replayed(project, fields):
    return replay(os.path.realpath(project.path), [fields])[0]


def test_the_preview_counts_each_chat_and_commit_once_and_shows_hits(project):
    chat(project, "one", bash("cd web && npm i zod"), bash("npm install left-pad"))
    chat(project, "two", bash("echo npm install"), edit("src/a.js", "a()\nconsole.log(1)"))
    chat(project, "three", edit("tests/a.js", "console.log(1)"))
    project.write("src/a.js", "console.log(2)\n")
    project.write("src/b.js", "console.log(3)\n")
    project.commit()
    project.write("tests/a.js", "console.log(4)\n")
    project.commit()
    rule = f"{RULE} | GUARD_TEXT: console.log( | APPLIES_TO: src/**"
    [item] = project.json("save", "rule", rule, "--dry-run")["candidates"]
    found = item["replay"]
    assert (found["chats"], found["commits"]["hit"], found["files"]) == ({"read": 3, "hit": 2}, 1, 2)
    texts = {example["text"] for example in found["examples"]}
    assert texts == {"npm i zod", "src/a.js: console.log(1)", "console.log(2)"}
    shown = project.run("save", "rule", rule, "--dry-run").stdout
    assert f"Would have stopped 2 of your last 3 chats, and 1 of {found['commits']['read']} commits." in shown
    assert "claude chat one, 2026-03-0" in shown and "npm i zod" in shown


def test_a_replay_is_not_signed_and_explain_gives_it_again(project):
    before = project.api.save("rule", RULE, dry_run=True)
    chat(project, "one", bash("npm install marzipan"))
    assert project.api.save("rule", RULE, dry_run=True).digest == before.digest
    identifier = approve(project, RULE, "rule")
    assert "marzipan" not in project.git("log", "-p")
    assert "npm install marzipan" in project.run("explain", identifier).stdout
    assert project.json("explain", identifier)["replay"]["chats"] == {"read": 1, "hit": 1}
    assert project.json("explain", approve(project, "Invoices go out on Mondays."))["replay"] is None


def test_with_no_hit_it_is_untested_and_shows_todays_files(project):
    project.write("gen/api.py", "")
    project.commit()
    found = replayed(project, {"guard_paths": ["gen/**"]})
    assert (found.commits.read, found.chats.read, found.files) == (0, 0, 1)
    assert "untested" in found.summary and [example.where for example in found.examples] == ["gen/api.py"]


def test_a_personal_guard_is_replayed_in_a_checkout_with_no_store(repo):
    chat(repo, "one", bash("npm install"))
    [item] = repo.json("save", "rule", RULE, "--scope", "global", "--dry-run")["candidates"]
    assert item["replay"]["chats"]["hit"] == 1


def test_a_plan_with_no_guard_imports_none_of_it(project):
    code = (
        "import sys, engram; plan = engram.Engram.open('.').save('rule', 'Write short subjects.', dry_run=True);"
        "print(plan.candidates[0].replay, [name for name in sys.modules if name.endswith(('.replay', '.calls'))])"
    )
    assert project.process(sys.executable, "-c", code).stdout == "None []\n"


def test_agents_get_counts_and_no_words_from_chats(project):
    chat(project, "one", bash("npm install marzipan"))
    identifier = approve(project, "Never use npm. | GUARD_COMMAND: npm install", "rule")
    line = "TYPE: rule | TEXT: Add packages with pnpm. | GUARD_COMMAND: npm i"
    outputs = [
        project.run("explain", identifier, "--actor", "agent", "--json").stdout,
        project.run("explain", identifier, environment={"CLAUDECODE": "1"}).stdout,
        project.run("save-session", line, "--dry-run", "--actor", "agent").stdout,
        project.run("save-session", line, "--dry-run", "--json", environment={"CLAUDECODE": "1"}).stdout,
    ]
    for output in outputs:
        assert "1 of your last 1 chat" in output and "marzipan" not in output


def test_hits_are_redacted_and_plain_and_the_cache_is_the_users_alone(project):
    chat(project, "one", bash(f"npm install --token {TOKEN} <private>marzipan</private> \ud83d"))
    chat(project, "two", bash("npm install \x1b]0;title\x07"))
    shown = project.run("save", "rule", RULE, "--dry-run").stdout
    [cached] = Path(home.cache_path("replays")).iterdir()
    for text in (shown, cached.read_text()):
        assert "--token" in text and not any(part in text for part in (TOKEN, "\x1b", "marzipan"))
    assert os.name == "nt" or (cached.stat().st_mode & 0o777, cached.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def propose_in_a_chat(project):
    hook(project, "prompt", prompt="No, not like that.")
    with connect(project, "agent", "allow_propose") as agent:
        result = agent.call("memory_propose", content="Install with pnpm.", apply=True, **NPM)
    assert "marzipan" not in json.dumps(result)


def test_the_chat_shows_the_replay_that_was_made_when_the_agent_proposed(project):
    path = chat(project, "one", bash("npm install marzipan"))
    propose_in_a_chat(project)
    path.unlink()
    shown = hook(project, "turn-end")["systemMessage"]
    assert "1 of your last 1 chat" in shown and "npm install marzipan" in shown and "`engram yes`" in shown


def test_a_guard_whose_replay_is_not_ready_waits_for_review(project):
    propose_in_a_chat(project)
    for path in Path(home.cache_path("replays")).iterdir():
        path.write_text("{")
    shown = hook(project, "turn-end")["systemMessage"]
    assert "waits for `engram review`" in shown and "`engram yes`" not in shown


def test_a_later_replay_reads_only_what_is_new(project, monkeypatch):
    chat(project, "old", bash("npm install"))
    chat(project, "growing", bash("ls"))
    assert replayed(project, NPM).chats.hit == 1
    chat(project, "growing", bash("ls"), bash("npm install"))
    opened = []
    monkeypatch.setattr("engram.approval.replay.read_events", lambda path: opened.append(path) or read_events(path))
    assert replayed(project, NPM).chats.hit == 2 and [path.stem for path in opened] == ["growing"]


def test_damaged_chats_are_no_error(project):
    path = chat(project, "one", ("Bash", None), ("Edit", {"file_path": 3}), bash("npm install"))
    path.write_bytes(
        path.read_bytes() + b'[1]\n{"type":"assistant","message":{"content":[7,{"type":"tool_use"}]}}\n{"ty'
    )
    path.with_name("two.jsonl").write_bytes(b"\xff\xfe not a chat")
    assert vars(replayed(project, NPM).chats) == {"read": 1, "hit": 1}


@pytest.mark.parametrize(("subagent_starts", "stops"), [(5, 1), (15, 0), (25, 1)])
def test_a_subagents_calls_count_at_their_time(project, subagent_starts, stops):
    path = chat(project, "one", edit("a.go"), bash("git commit -m x"))
    records = claude_records(project.path, "helper", [bash("make lint")], subagent_starts, isSidechain=True)
    write_lines(path.with_suffix("") / "subagents" / "agent-1.jsonl", records)
    assert replayed(project, LINT).stops == stops


def test_a_call_that_is_copied_into_the_chat_counts_once(project):
    path = chat(project, "one")
    records = list(claude_records(project.path, "helper", [bash("npm install")], 5, isSidechain=True))
    copy = {"type": "progress", "data": {"type": "agent_progress", "agentId": "1", "message": records[0]}}
    path.write_text(path.read_text() + f"{json.dumps(copy)}\n" * 2)
    assert replayed(project, NPM | {"guard_action": "block"}).stops == 1
    write_lines(path.with_suffix("") / "subagents" / "agent-1.jsonl", records)
    assert replayed(project, NPM | {"guard_action": "block"}).stops == 1


def test_a_failed_edit_needs_no_check(project):
    chat(project, "one", (*edit("a.go"), {"error": True}), bash("git commit -m x"))
    assert replayed(project, LINT).stops == 0


def test_a_file_that_was_written_whole_is_compared_with_what_it_held_then(project):
    project.write("src/a.js", "console.log(1)")
    write = ("Write", {"file_path": "src/a.js", "content": "console.log(1)"})
    chat(project, "created", write)
    chat(project, "kept", (*write, {"type": "update", "originalFile": "console.log(1);"}))
    assert [example.where[:19] for example in replayed(project, PRINTS).examples] == ["claude chat created"]


def test_paths_in_a_deleted_worktree_count_from_its_top(project):
    gone = project.path / ".worktrees" / "fix"
    chat(project, "one", edit(str(gone / "src/a.js"), "console.log(1)"), folder=gone)
    assert replayed(project, PRINTS).chats.hit == 1


def test_each_hosts_chats_are_replayed(project):
    folder, patch = str(project.path), "*** Begin Patch\n*** Update File: a.go\n+x\n*** End Patch"

    def codex(name, call, second, **source):
        records = [("session_meta", {"id": name, "cwd": folder, **source}), ("response_item", call | {"call_id": name})]
        path = Path(home.codex_home(), "sessions/2026/03/04", f"rollout-{second}-{name}.jsonl")
        write_lines(path, ({"timestamp": at(second), "type": kind, "payload": payload} for kind, payload in records))

    codex("parent", {"type": "custom_tool_call", "name": "apply_patch", "input": patch}, 1)
    commit = {"type": "function_call", "name": "exec_command", "arguments": '{"cmd": "git commit"}'}
    codex("child", commit, 2, source={"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}})
    calls = [("edit", {"path": "a.go", "old_str": "y", "new_str": "x"}), ("bash", {"command": "git commit"})]
    records = [{"type": "session.start", "data": {"sessionId": "one", "context": {"cwd": folder}}}]
    for tool, arguments in calls:
        data = {"toolCallId": tool, "toolName": tool, "arguments": arguments}
        records.append({"type": "tool.execution_start", "data": data})
    write_lines(Path(home.copilot_home(), "session-state/one/events.jsonl"), records)
    calls = [("replace", edit("a.go")[1]), ("run_shell_command", {"command": "git commit"})]
    message = {"id": "1", "type": "gemini", "toolCalls": [{"id": t, "name": t, "args": args} for t, args in calls]}
    header = {"sessionId": "one", "projectHash": hashlib.sha256(folder.encode()).hexdigest()}
    write_lines(Path(home.gemini_home(), "tmp/project/chats/session-1.jsonl"), [header, message, message])
    found = replayed(project, LINT | {"guard_action": "block"})
    assert (found.chats.read, found.stops) == (3, 3)
    assert {example.where.split()[0] for example in found.examples} == {"codex", "copilot", "gemini"}


def test_only_a_commit_that_adds_the_text_is_a_hit(project):
    name = "src/é b.js" if os.name == "nt" else 'src/é "b".js'
    project.git("config", "diff.noprefix", "false")
    project.git("config", "color.ui", "always")
    project.write(name, "++ first\nsecond\nthird\nconsole.log(1)\n")
    project.commit("Adds it")
    project.write(name, "console.log(1)\n++ first\nsecond\nthird\n")
    project.commit("Moves it")
    project.git("mv", name, "src/c.js")
    project.commit("Renames its file")
    approve(project, "Leave no prints. | GUARD_TEXT: console.log(", "rule")
    for fields in ({"guard_text": ["console.log("]}, {"guard_patterns": [r"^console\.\w+\(1\)$"]}):
        found = replayed(project, fields)
        assert found.commits.hit == found.files == 1 and found.examples[0].where.endswith(name)


def test_the_cut_of_a_shallow_clone_is_no_commit(project, tmp_path):
    project.write("src/a.js", "console.log(1)\n")
    project.commit()
    for name in ("b", "c"):
        project.write(f"src/{name}.js", "")
        project.commit()
    subprocess.run(["git", "clone", "-q", "--depth=2", project.path.as_uri(), tmp_path / "shallow"], check=True)
    [found] = replay(str(tmp_path / "shallow"), [PRINTS])
    assert (found.commits.read, found.commits.hit, found.files) == (1, 0, 1)


@pytest.mark.parametrize("pattern", [r"^b$", r"\Ab\Z", r"b(?!\s)", r"(?<!\s)b", r"b\s*+$", r"(?i)B", r"(?-m)^b"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_long_text_is_ruled_out_only_if_none_of_its_lines_matches(pattern, ending):
    guard, lines = Guard({"guard_patterns": [pattern]}), f"a{ending}" * 200
    assert guard.added(f"{lines}b{ending}{lines}") and not guard.added(lines)


def test_memory_does_not_grow_with_a_chat(project, monkeypatch):
    # The ids of the last calls are kept, to pass over copies. Both chats must be longer than that window.
    monkeypatch.setattr("engram.capture.chats.calls._COPY_WITHIN", 200)

    def peak(calls):
        chat(project, "one", *[edit("src/a.js", "x" * 5000)] * calls)
        tracemalloc.start()
        try:
            replayed(project, PRINTS)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(300) * 1.3 > peak(1500)


STEPS = [
    *map(bash, ["npm i zod", "npm install", "make lint | tail", "git commit -m x", "make lint && git commit -m y"]),
    *map(bash, ["echo 1 > b.go && git commit -am z", "cd /tmp && git commit", "rm -r gen", "ls"]),
    *(edit("a.go"), (*edit("a.go"), {"error": True}), edit("notes.log"), edit("gen/a.py")),
    *(
        edit("src/a.js", "console.log(1)"),
        edit("src/b.js", "console.log(2)"),
        edit("src/b.js", "console.log(", "console.log("),
    ),
    "the turn ends",
]


@pytest.mark.parametrize(
    "guard",
    [
        "GUARD_COMMAND: npm install | GUARD_PATH: gen/**",
        r"GUARD_PATTERN: console\.log\( | APPLIES_TO: src/**",
        "GUARD_RUN: make lint | APPLIES_TO: **/*.go",
        "GUARD_RUN: make lint | GUARD_BEFORE: end-of-turn | GUARD_BEFORE: git commit",
        "GUARD_RUN: make lint | GUARD_COMMAND: npm install | GUARD_ACTION: block",
    ],
)
def test_the_real_hook_makes_the_same_stops(project, guard):
    project.write(".gitignore", "*.log\n")
    identifier = approve(project, f"Keep the project in order. | {guard}", "rule")
    chance, stops = random.Random(7), []
    for name in ("a", "b", "c", "d"):
        steps, count = [], 0
        for step in [*chance.choices(STEPS, k=12), "the turn ends"]:
            if isinstance(step, str):
                steps += [None, "Go on."]
                if hook(project, "turn-end", session_id=name).get("decision") == "block":
                    count += 1
                    assert "decision" not in hook(project, "turn-end", session_id=name, stop_hook_active=True)
                hook(project, "prompt", session_id=name, prompt="Go on.")
                continue
            steps.append(step)
            if refusal_of(tool_hook(project, "before-tool", *step[:2], session_id=name)):
                count += 1
            elif len(step) == 2:
                tool_hook(project, "after-tool", *step, session_id=name)
        chat(project, name, *steps)
        stops.append(count)
        found = project.api.explain(identifier).replay
        assert (found.stops, found.chats.hit) == (sum(stops), sum(map(bool, stops)))
    assert sum(stops) > 1
