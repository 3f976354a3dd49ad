"""Memory that follows an agent to its files, and to its subagents."""

import json
import sys

import pytest
from support.agents import approve, context_of, hook, popen, settle, tool_hook

RULE = "Use pnpm to install packages."
TYPED = "Handlers return typed errors."


@pytest.fixture
def scoped(project):
    project.write("src/api/users.py", "")
    approve(project, f"{TYPED} | APPLIES_TO: src/api/**", "rule")
    return project


def read(project, path, **payload):
    return tool_hook(project, "after-tool", "Read", {"file_path": str(project.path / path)}, **payload)


def test_each_hosts_way_to_read_or_edit_brings_a_files_memory(scoped):
    path = "src/api/users.py"
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n+x = 1\n*** End Patch\n"
    for number, (host, tool, arguments, event) in enumerate(
        [
            ("claude", "Edit", {"file_path": str(scoped.path / path), "new_string": "x"}, "PostToolUse"),
            ("codex", "Bash", {"command": "cd src && nl -ba api/users.py | sed -n '1,80p'"}, "PostToolUse"),
            ("codex", "exec_command", {"cmd": "cat users.py", "workdir": str(scoped.path / "src/api")}, "PostToolUse"),
            ("codex", "shell", {"command": ["bash", "-lc", f"head {path}"]}, "PostToolUse"),
            ("codex", "apply_patch", {"command": patch}, "PostToolUse"),
            ("gemini", "read_file", {"file_path": path}, "AfterTool"),
        ]
    ):
        output = tool_hook(scoped, "after-tool", tool, arguments, host, session_id=str(number))
        assert output == {"hookSpecificOutput": {"hookEventName": event, "additionalContext": context_of(output)}}
        assert TYPED in context_of(output), tool

    copilot = hook(scoped, "after-tool", "copilot", toolName="view", toolArgs=json.dumps({"path": path}))
    assert TYPED in copilot["additionalContext"]
    for host, key in (("cursor", "additional_context"), ("opencode", "context"), ("vscode", "additionalContext")):
        assert TYPED in tool_hook(scoped, "after-tool", "read", {"filePath": path}, host, session_id=host)[key]


def test_a_file_brings_its_memory_once_and_other_calls_bring_none(scoped, tmp_path):
    approve(scoped, RULE, "rule")
    assert read(scoped, "README.md") == read(scoped, tmp_path / "src/api/a.py") == {}
    for tool, arguments in [("Bash", {"command": "ls src/api; echo src/api/users.py"}), ("Glob", {"path": "src/api"})]:
        assert tool_hook(scoped, "after-tool", tool, arguments) == {}
    assert TYPED in context_of(read(scoped, "src/api/users.py"))
    assert read(scoped, "src/api/users.py") == read(scoped, "src/api/other.py") == {}
    hook(scoped, "compact")
    assert TYPED in context_of(read(scoped, "src/api/users.py"))


def test_what_is_approved_during_a_chat_comes_with_the_next_read(scoped):
    settle()
    read(scoped, "src/api/users.py")
    approve(scoped, "Paginate every list endpoint. | APPLIES_TO: src/api/**", "rule")
    context = context_of(read(scoped, "src/api/users.py"))
    assert "Paginate" in context and TYPED not in context


def test_each_agent_of_a_chat_has_its_own_record(scoped):
    approve(scoped, RULE, "rule")
    scoped.write("CLAUDE.md", RULE)
    assert TYPED in context_of(read(scoped, "src/api/users.py"))
    for agent in ("first", "second"):
        start = hook(scoped, "subagent-start", agent_id=agent)
        assert start["hookSpecificOutput"]["hookEventName"] == "SubagentStart" and RULE in context_of(start)
        assert TYPED in context_of(read(scoped, "src/api/users.py", agent_id=agent))
        assert hook(scoped, "prompt", agent_id=agent, prompt="install packages with pnpm") == {}

    call = {"agent_name": "generalist", "prompt": "Look around."}
    task = hook(scoped, "subagent-start", "gemini", tool_input=call)["hookSpecificOutput"]["tool_input"]
    assert RULE in task["prompt"] and task["prompt"].endswith("\n\nLook around.") and task.keys() == call.keys()
    assert RULE in context_of(hook(scoped, "session-start", "gemini"))

    copilot = {"host": "copilot", "parent_agent_id": "one"}
    assert RULE in hook(scoped, "subagent-start", agent_id="third", **copilot)["additionalContext"]
    assert hook(scoped, "prompt", session_id="third", prompt="install packages with pnpm", **copilot) == {}


def test_parallel_calls_neither_repeat_nor_lose_an_entry(scoped):
    own = {name: f"The {name} endpoint is {kind}." for name, kind in (("a", "frozen"), ("b", "slow"), ("c", "public"))}
    for name, text in own.items():
        approve(scoped, f"{text} | APPLIES_TO: src/api/{name}.py", "rule")
    processes = [popen(scoped, "--hook", "after-tool", "--host", "claude") for _ in own]
    for name, process in zip(own, processes, strict=True):
        call = {"session_id": "one", "tool_name": "Read", "tool_input": {"file_path": f"src/api/{name}.py"}}
        process.stdin.write(json.dumps(call).encode())
        process.stdin.close()
    said = "".join(process.stdout.read().decode() for process in processes)
    assert [said.count(text) for text in (TYPED, *own.values())] == [1] * 4
    assert [process.wait() for process in processes] == [0] * 3


def test_a_tool_hook_with_nothing_to_do_imports_next_to_nothing(scoped):
    approve(scoped, "Never use npm. | GUARD_COMMAND: npm | GUARD_TEXT: npm install", "rule")
    settle()
    read(scoped, "src/api/users.py")
    for event, tool, arguments in [
        ("after-tool", "Read", {"file_path": "src/api/users.py"}),
        ("before-tool", "Bash", {"command": "pnpm test > log"}),
    ]:
        stdin = json.dumps({"session_id": "one", "tool_name": tool, "tool_input": arguments})
        command = ("-S", "-X", "importtime", "-m", "engram", "--hook", event, "--host", "claude")
        path = {"PYTHONPATH": str(sys.modules["engram"].__path__[0]) + "/.."}
        result = scoped.process(sys.executable, *command, stdin=stdin, environment=path)
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert result.stdout == "{}\n" and "engram.agents.tool_hooks" in imported
        assert not imported & {"click", "sqlite3", "typing", "hashlib", "dataclasses"}
        if event == "after-tool":
            assert not imported & {"engram.agents.own_protection", "engram.guards.guard"}


def test_a_prompt_may_name_a_path_with_brackets(project):
    approve(project, f"{TYPED} | APPLIES_TO: app/**/*.tsx", "rule")
    for path in ("app/(shop)/page.tsx", "(app/[slug]/page.tsx)", "[it](app/[[...all]].tsx)", "open(app/a.tsx)"):
        assert TYPED in context_of(hook(project, "prompt", session_id=path, prompt=f"mend {path}.")), path


def test_the_question_may_come_after_a_long_log(scoped):
    approve(scoped, "Invoices are rounded half to even.")
    log = "".join(f"12:00:{n % 60:02} worker-{n} fetched /var/spool/job{n}.json\n" for n in range(400))
    question = "Why are invoices rounded like this in src/api/users.py?"
    for number, prompt in enumerate([log + question, f"{question}\n{log}", f"{log} {question}".replace("\n", " ")]):
        context = context_of(hook(scoped, "prompt", session_id=str(number), prompt=prompt))
        assert "half to even" in context and TYPED in context


@pytest.mark.parametrize("path", ["[[...slug]]/page.py", "(.)photo/@modal/page.py", "$id/+page.py", "my docs/a b.py"])
def test_a_prompt_may_name_a_path_with_odd_characters(scoped, path):
    approve(scoped, "Pages are rendered on the server. | APPLIES_TO: web/**/*.py", "rule")
    scoped.write(f"web/{path}", "")
    assert "on the server" in context_of(hook(scoped, "prompt", prompt=f"What's wrong in `web/{path}`?"))


def test_the_working_folder_is_a_path(scoped):
    approve(scoped, "Pages are rendered on the server. | APPLIES_TO: src/web/**", "rule")
    context = context_of(hook(scoped, "session-start", cwd=str(scoped.path / "src/api")))
    assert TYPED in context and "Pages" not in context


def test_a_submodule_gets_the_projects_memory_and_a_mere_clone_does_not(project, approver, tmp_path):
    library = approver.new_repository(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "vendor/lib")
    approver.clone(library, project.path / "vendor/other")
    approve(project, RULE, "rule")
    approve(project, f"{TYPED} | APPLIES_TO: vendor/lib/README.md", "rule")
    inside = {"cwd": str(project.path / "vendor/lib")}
    assert RULE in context_of(hook(project, "session-start", **inside))
    assert TYPED in context_of(tool_hook(project, "after-tool", "Read", {"file_path": "README.md"}, **inside))
    assert hook(project, "session-start", session_id="two", cwd=str(project.path / "vendor/other")) == {}


def test_a_chat_is_told_once_that_a_memory_was_retired(scoped):
    identifier = approve(scoped, RULE, "rule")
    hook(scoped, "session-start")
    scoped.api.archive(identifier, force=True)
    assert identifier in context_of(hook(scoped, "prompt", prompt="continue"))
    assert hook(scoped, "prompt", prompt="continue") == {}

    read(scoped, "src/api/users.py")
    [old] = [hit.id for hit in scoped.api.list().memories]
    approve(scoped, f"Handlers raise exceptions. | APPLIES_TO: src/api/** | SUPERSEDES: {old}", "rule")
    context = context_of(read(scoped, "src/api/users.py"))
    assert old in context and "raise exceptions" in context
    assert hook(scoped, "prompt", prompt="continue") == {}
