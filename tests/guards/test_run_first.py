"""`guard_run`: the stops of a whole chat, through the hooks and through the logic that they share."""

import json
import sys

import pytest
from support.agents import approve, hook, popen, refusal_of, settle, tool_hook

from engram import Engram
from engram.errors import Refused
from engram.guards.actions import ToolAction
from engram.guards.chat import ChatGuards
from engram.guards.guard import Guard
from engram.guards.tools import add_tool_call
from engram.recall.edited_files import CallInProject

RULE = "Lint before you commit."
LINT = f"{RULE} | GUARD_RUN: make lint | GUARD_RUN: ruff"
AT_THE_END = f"{LINT} | GUARD_BEFORE: end-of-turn"
BLOCK = {"guard_action": "block"}
ENDING = {"guard_before": ["End of turn"]}


def play(folder, events, **fields):
    """Returns the events' outcomes: `S` for a stop, `O` for an override and else a dot. The state goes through JSON."""
    fields = {"guard_run": ["make lint", "ruff"], "applies_to": ["**/*.py"], **fields}
    saved, outcomes = {}, ""
    for event in events.split(", "):
        chat = ChatGuards([("rule", Guard(fields))], saved)
        stops = []
        if event == "END":
            stops = chat.turn_ends()
        elif event == "PERSON":
            chat.person_speaks()
        else:
            action, files = ToolAction(), CallInProject(str(folder), str(folder))
            if event.startswith("EDIT "):
                add_tool_call(action, "Write", {"file_path": event[5:], "content": "x"})
            else:
                add_tool_call(action, "Bash", {"command": event})
            stops = chat.before_call(action, files)
            if not stops:
                chat.after_call(action, files)
        outcomes += "S" * len(stops) + "O" * len(chat.overridden) or "."
        saved = json.loads(json.dumps(chat.state()))
    return outcomes


@pytest.mark.parametrize(
    ("events", "fields", "expected"),
    [
        ("git commit, EDIT a.md, git commit", {}, "..."),
        ("EDIT a.py, git commit, git commit, git commit, EDIT a.py, git commit -m b", {}, ".SO..S"),
        ("EDIT a.py, git commit, PERSON, git commit", {}, ".S.."),
        ("EDIT a.py, git commit, make lint | tail, git commit", {}, ".S.."),
        ("EDIT a.py, git commit, git commit, uv run ruff check, git commit", BLOCK, ".SS.."),
        ("make lint, EDIT a.py, git status, git commit", {}, "...S"),
        ("EDIT a.py, make lint && git commit", BLOCK, ".."),
        ("EDIT a.py, git commit && make lint, git commit", BLOCK, ".SS"),
        ("EDIT a.py, echo make lint, make lint --help, git commit", BLOCK, "...S"),
        ("EDIT a.py, cd /usr && make lint, git -C /usr commit, git commit", BLOCK, "...S"),
        ("EDIT a.py, make lint, black a.py; gofmt -w ., git commit", BLOCK, "...."),
        ("EDIT a.py, make lint > log.py, ruff check | sort | tee log.py, git commit", BLOCK, "...."),
        ("make lint; sed -i s/a/b/ a.py; git commit, git commit", BLOCK, "S."),
        ("rm a.py; git commit, rm a.py; git commit, rm a.py; git commit", {}, "SOS"),
        ("EDIT a.py, git commit, git push", {"guard_before": ["git push"]}, "..S"),
        ("EDIT a.py, git commit, git push", {"guard_before": ["Commit", "push"]} | BLOCK, ".SS"),
        ("EDIT a.py, uv run ruff --version, git commit", {}, "..S"),
        ("END, EDIT a.py, git commit, END, END, PERSON, END, EDIT a.py, END", ENDING, "...SO...S"),
        ("EDIT a.py, END, make lint, END, PERSON, END", ENDING | BLOCK, ".S...."),
        ("EDIT a.py, END, EDIT b.py, END, PERSON, END, END, END", ENDING | BLOCK, ".S.O.SO."),
        ("EDIT a.py, END, PERSON, EDIT a.py, END", ENDING, ".S..S"),
        ("npm i a, npm i b, npm i a, npm i a, PERSON, npm i b", {"guard_commands": ["npm install"]}, "SSO..."),
        ("rm x/a x/b, rm x/a x/b, rm x/a x/c", {"guard_paths": ["x/**"]}, "SOS"),
    ],
)
def test_the_stops_of_a_chat(tmp_path, events, fields, expected):
    assert play(tmp_path, events, **fields) == expected


def test_a_call_that_was_made_before_a_stop_does_not_override_it(tmp_path):
    chat = ChatGuards([("rule", Guard({"guard_commands": ["npm"]}))])
    action, files = ToolAction(), CallInProject(str(tmp_path), str(tmp_path))
    action.add_shell_line("npm login --token hunter2")
    assert chat.before_call(action, files, made_at=1, now=3) and chat.before_call(action, files, made_at=2, now=4)
    assert not chat.before_call(action, files, made_at=5, now=6) and chat.overridden == ["rule"]
    assert "hunter2" not in json.dumps(chat.state())


def shell(project, command, **payload):
    return refusal_of(tool_hook(project, "before-tool", "Bash", {"command": command}, **payload))


def edit(project, path, **payload):
    for event in ("before-tool", "after-tool"):
        assert not refusal_of(tool_hook(project, event, "Write", {"file_path": str(path), "content": "x"}, **payload))


def test_only_a_real_edit_of_the_projects_files_needs_a_run_and_subagents_share_it(project, tmp_path):
    approve(project, f"{LINT} | GUARD_ACTION: block", "rule")
    project.write(".gitignore", "build/\n")
    for path in ("build/new/out.js", tmp_path / "plan.md", project.store / "inbox/note.md"):
        edit(project, path)
    # The person may refuse a call, and then no hook follows it.
    tool_hook(project, "before-tool", "Write", {"file_path": "a.py", "content": "x"})
    assert not shell(project, "git commit")
    edit(project, "a.py", agent_id="one")
    reason = shell(project, "git commit")
    assert RULE in reason and "`make lint` or `ruff` since it edited a.py" in reason
    assert not shell(project, "git commit", session_id="another")
    assert not shell(project, "make lint", agent_id="two") and not shell(project, "git commit")
    edit(project, "a.py", host="copilot", session_id="own", agent_id="own", parent_agent_id="one")
    assert shell(project, "git commit")


def test_a_line_that_another_rule_stops_has_not_run(project):
    approve(project, LINT, "rule")
    approve(project, "Leave pushing to me. | GUARD_COMMAND: git push | GUARD_ACTION: block", "rule")
    edit(project, "a.py")
    assert shell(project, "make lint && git push") and RULE in shell(project, "git commit")


def test_the_file_decides_the_project(project, tmp_path):
    other = project.person.new_repository(tmp_path / "other")
    Engram.init(other.path)
    approve(other, f"{AT_THE_END} | GUARD_BEFORE: git commit | GUARD_ACTION: block", "rule")
    edit(project, other.path / "a.py")
    assert not shell(project, "make lint; git commit") and shell(project, f"git -C {other.path} commit")
    assert RULE in hook(project, "turn-end")["reason"]
    assert not shell(project, f"cd {other.path} && make lint && git commit")
    line = {"command": f"cd {other.path} && touch a.py && make lint"}
    for event in ("before-tool", "after-tool"):
        tool_hook(project, event, "Bash", line)
    assert not shell(project, f"git -C {other.path} commit")


def test_an_edit_that_fails_needs_no_run_and_one_by_an_mcp_server_does(project):
    approve(project, f"{LINT} | GUARD_ACTION: block", "rule")
    change = {"file_path": "a.py", "old_string": "a", "new_string": "b"}
    tool_hook(project, "after-tool", "Edit", change, hook_event_name="PostToolUseFailure")
    tool_hook(project, "after-tool", "replace", change, host="gemini", tool_response={"error": {"message": "No match"}})
    assert not shell(project, "git commit")
    tool_hook(project, "before-tool", "mcp__files__write_file", {"path": "a.py", "content": "x"})
    assert shell(project, "git commit")


def test_a_stop_in_a_worktree_is_said_and_counted_once(project, tmp_path):
    approve(project, f"{AT_THE_END} | GUARD_COMMAND: npm ci", "rule")
    project.git("worktree", "add", "-q", str(tmp_path / "tree"))
    line = f"cd {tmp_path / 'tree'} && npm ci"
    assert shell(project, line) and not shell(project, line)
    edit(project, tmp_path / "tree/a.py")
    assert hook(project, "turn-end")["reason"].count(RULE) == 1
    [counts] = project.api.stats().memories
    assert (counts.stopped, counts.overridden) == (2, 1)


@pytest.mark.parametrize(("written", "cause"), [("make a, make b", "commas"), ("`make a`", "backticks")])
def test_a_command_that_could_never_match_is_refused(written, cause):
    with pytest.raises(Refused, match=cause):
        Guard({"guard_run": [written]}).check()


def test_each_host_is_sent_back_in_its_own_words_and_once(project):
    approve(project, f"{AT_THE_END} | GUARD_ACTION: block", "rule")
    answers = {}
    for host in ("claude", "codex", "gemini", "copilot", "opencode", "vscode", "cursor"):
        edit(project, "a.py", session_id=host)
        answers[host] = hook(project, "turn-end", host, session_id=host)
        # Some hosts hand the reason to the prompt hook, as if a person had typed it.
        hook(project, "prompt", host, session_id=host, prompt=answers["claude"]["reason"])
        edit(project, "b.py", session_id=host)
        assert not {"reason", "followup_message"} & set(hook(project, "turn-end", host, session_id=host))
    block = answers["claude"]
    assert block["decision"] == "block" and RULE in block["reason"]
    assert answers.pop("cursor") == {"followup_message": block["reason"]}
    assert answers.pop("vscode") == block | {"hookSpecificOutput": {"hookEventName": "Stop", **block}}
    assert all(answer == block for answer in answers.values())


def test_some_endings_are_never_sent_back(project):
    identifier = approve(project, f"{AT_THE_END} | GUARD_ACTION: block", "rule")
    edit(project, "a.py")
    for fields in ({"stop_hook_active": True}, {"status": "aborted"}, {"agent_id": "other"}):
        assert hook(project, "turn-end", **fields) == {}
    assert hook(project, "turn-end")
    edit(project, "b.py")
    assert hook(project, "turn-end") == {}
    hook(project, "prompt", prompt="Go on.")
    assert hook(project, "turn-end")
    hook(project, "prompt", prompt="Go on.")
    project.api.archive(identifier, force=True)
    assert hook(project, "turn-end") == {}


def test_two_links_that_hear_each_event_act_as_one(project):
    approve(project, f"{AT_THE_END} | GUARD_COMMAND: npm", "rule")
    edit(project, "a.py", host="cursor")
    call = {"tool_name": "Bash", "tool_input": {"command": "npm ci"}}
    for event, fields, key in (("before-tool", call, "agent_message"), ("turn-end", {}, "followup_message")):
        links = ("claude", "cursor", "cursor", "claude")
        answers = [hook(project, event, link, cursor_version="3", **fields) for link in links]
        assert [key in answer for answer in answers] == [True, False, False, False]


def test_parallel_hooks_lose_no_edit(project):
    topics = {"a": "Check the types", "b": "Build the manual", "c": "Regenerate the client"}
    for name, topic in topics.items():
        approve(project, f"{topic} before committing. | GUARD_RUN: make {name} | APPLIES_TO: {name}.py", "rule")
    processes = [popen(project, "hook", "after-tool", "--host", "claude") for _ in topics]
    for name, process in zip(topics, processes, strict=True):
        call = {"session_id": "one", "agent_id": name, "tool_name": "Edit", "tool_input": {"file_path": f"{name}.py"}}
        process.stdin.write(json.dumps(call).encode())
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 3
    reason = shell(project, "git commit")
    assert all(topic in reason for topic in topics.values())


def test_a_hook_with_nothing_to_note_opens_no_store_and_loads_no_pattern(project):
    approve(project, f"{LINT} | GUARD_PATTERN: x+ | APPLIES_TO: *.js", "rule")
    settle()
    shell(project, "touch a.js")
    for event, tool, arguments in [
        ("before-tool", "Bash", {"command": "git status"}),
        ("before-tool", "Bash", {"command": "touch b.js"}),
        ("before-tool", "Write", {"file_path": "a.py", "content": "x"}),
        ("turn-end", "", {}),
    ]:
        stdin = json.dumps({"session_id": "one", "tool_name": tool, "tool_input": arguments})
        command = (sys.executable, "-X", "importtime", "-m", "engram", "hook", event, "--host", "claude")
        result = project.process(*command, stdin=stdin)
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert result.stdout == "{}\n" and not imported & {"sqlite3", "regex", "subprocess"}
    assert shell(project, "git commit")
