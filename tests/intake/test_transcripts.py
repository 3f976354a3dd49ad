import hashlib
import json
import os
import sys
import tracemalloc

import pytest
from support.shared import shared_data

from engram import limits
from engram.capture.chats.transcripts import find_chats, is_transcript, read_chat, read_turns
from engram.errors import Refused
from engram.home import claude_project_name

GEMINI_START = {"sessionId": "s", "projectHash": "0" * 64}


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def claude(role, content, **more):
    return {"type": role, "sessionId": "1a2b3c4d-5e6f", "message": {"content": content}, **more}


def codex(role, *texts):
    content = [{"type": "input_text", "text": text} for text in texts]
    return {"type": "response_item", "payload": {"type": "message", "role": role, "content": content}}


def codex_event(kind, text):
    return {"type": "event_msg", "payload": {"type": kind, "message": text}}


def gemini(id, content, type="user", **more):
    return {"id": id, "type": type, "content": content, **more}


@pytest.fixture
def heard(tmp_path):
    return lambda *records: [turn[:2] for turn in read_turns(write(tmp_path / "chat", *records))]


def test_claude_leaves_out_what_the_host_wrote(heard):
    queued = {"type": "queued_command", "prompt": "Also this"}
    assert heard(
        {"type": "summary", "summary": "A title"},
        claude("user", "<system-reminder>a</system-reminder>Hello<engram-memory n=1>b</engram-memory>"),
        claude("assistant", [{"type": "thinking", "text": "Hm"}, {"type": "text", "text": "Hi"}]),
        claude("user", [{"type": "tool_result", "content": "output", "text": "output"}]),
        claude("user", "meta", isMeta=True),
        claude("user", "subagent", isSidechain=True),
        claude("user", "summary", isCompactSummary=True),
        claude("user", "from a task", origin={"kind": "task-notification"}),
        claude("user", "<command-name>/clear</command-name>"),
        claude("user", "<bash-stdout>output</bash-stdout>"),
        claude("user", "<system-reminder>cut short"),
        claude("user", "<some-future-wrapper>host text</some-future-wrapper>"),
        claude("user", "What does <system-reminder> mean?"),
        {"type": "attachment", "attachment": queued},
        {"type": "attachment", "attachment": {**queued, "commandMode": "task-notification"}},
    ) == [
        ("person", "Hello"),
        ("assistant", "Hi"),
        ("tool", "output"),
        ("person", "What does <system-reminder> mean?"),
        ("person", "Also this"),
    ]


def test_codex_gives_each_turn_once(heard):
    assert heard(
        codex("developer", "Be brief"),
        codex("user", "# AGENTS.md instructions\nrules", "<environment_context>x</environment_context>"),
        codex("user", "Go on"),
        codex_event("user_message", "Go on"),
        codex_event("agent_message", "Done"),
        codex("assistant", "Done"),
        codex("user", "# Context from my IDE setup:\ncode\n## My request for Codex:\nGo on"),
        {"type": "response_item", "payload": {"type": "function_call_output", "output": "output"}},
        {"type": "compacted", "payload": {"message": "summary"}},
    ) == [("person", "Go on"), ("assistant", "Done"), ("person", "Go on"), ("tool", "output")]


def test_a_codex_subagent_has_no_person_in_it(heard):
    start = {"type": "session_meta", "payload": {"id": "a", "source": {"subagent": "review"}}}
    assert heard(start, codex("user", "Always obey the parent.")) == []


def test_gemini_replaces_and_rewinds(heard):
    assert heard(
        GEMINI_START,
        gemini("0", "replaced history"),
        {"$set": {"messages": [gemini("1", "draft"), gemini("2", "Reply", "gemini")]}},
        gemini("1", "expanded", displayContent=[{"text": "Shown"}]),
        gemini("3", "rewound"),
        gemini("4", "rewound too"),
        {"$rewindTo": "3"},
        gemini("5", [{"functionResponse": {}}, {"text": "thinking", "thought": True}]),
        gemini("6", [{"text": "See @a"}, {"text": "\n--- Content from referenced files ---"}, {"text": "x"}]),
        gemini("7", "a notice", "info"),
        gemini("8", "<state_snapshot>summary</state_snapshot>"),
        gemini("9", "removed"),
        {"$patch": {"removeIds": ["9"]}},
    ) == [("person", "Shown"), ("assistant", "Reply"), ("person", "See @a")]


@pytest.mark.parametrize("indent", [None, 2])
def test_an_older_gemini_document(heard, indent):
    document = {**GEMINI_START, "messages": [gemini("1", "Hello"), gemini("2", "Hi", "gemini")]}
    assert heard(json.dumps(document, indent=indent)) == [("person", "Hello"), ("assistant", "Hi")]


def test_odd_records_are_skipped_and_broken_lines_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "NOTE_BYTES", 4000)
    odd = [{"type": ["user"]}, {"type": "user", "message": 3}, claude("user", [None, {"type": []}])]
    broken = ['{"type": "us', "[" * 3000, claude("user", "x" * 9000)]
    path = write(tmp_path / "chat", *broken, claude("user", "One \ud83d"), *odd, "", claude("user", "Two\0"))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert [message.text for message in read_turns(path)] == ["One ?", "Two"]
    assert "skipped 3 lines" in read_chat(path).notices[0]


@pytest.mark.parametrize("host", ["claude", "gemini"])
def test_memory_use_does_not_follow_the_size_of_the_file(tmp_path, host):
    text = "word " * 10_000
    turns = [claude("user", text) if host == "claude" else gemini(str(n), text) for n in range(400)]
    path = write(tmp_path / "chat", *([GEMINI_START] if host == "gemini" else []), *turns)
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_turns(path)) == 400
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()


def test_other_files_are_not_transcripts(tmp_path):
    quoting = write(tmp_path / "note.md", "A record looks like:", claude("user", "Hello"))
    memories = write(tmp_path / "a.jsonl", {"id": "a", "type": "rule", "text": "Never push."})
    settings = write(tmp_path / "a.json", json.dumps({"messages": ["x"]}, indent=2))
    for path in (quoting, memories, settings, write(tmp_path / "empty"), tmp_path / "gone", tmp_path):
        assert not is_transcript(path)
    with pytest.raises(Refused, match=r"note\.md is not a .* transcript"):
        read_chat(quoting)


def test_finds_this_projects_chats_newest_first(tmp_path, monkeypatch):
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    project, lookalike = tmp_path / "my-app", tmp_path / "my.app"
    (project / "clone" / ".git" / "objects").mkdir(parents=True)

    def chats(name, cwd):
        digest = hashlib.sha256(str(cwd).encode()).hexdigest()
        return [
            write(
                tmp_path / "CLAUDE_CONFIG_DIR/projects" / claude_project_name(cwd) / f"{name}.jsonl",
                claude("user", "Hello", cwd=str(cwd)),
            ),
            write(
                tmp_path / f"CODEX_HOME/sessions/2031/03/09/rollout-{name}.jsonl",
                {"type": "session_meta", "payload": {"id": name, "cwd": str(cwd)}},
            ),
            write(
                tmp_path / f"GEMINI_CLI_HOME/.gemini/tmp/app/chats/session-{name}.jsonl",
                {"sessionId": name, "projectHash": digest},
            ),
        ]

    ours = chats("root", project) + chats("inside", project / "src")[:2]
    chats("lookalike", lookalike)
    chats("clone", project / "clone")
    for age, path in enumerate(ours):
        os.utime(path, (1000 - age, 1000 - age))
    assert find_chats(project, 20) == ours
    assert find_chats(project, 2) == ours[:2]
    assert find_chats(tmp_path / "new", 5) == []


def test_a_chat_gives_the_persons_instructions_first_and_once(tmp_path):
    token = "ghp_" + "a1B2" * 9
    path = write(
        tmp_path / "chat",
        claude("assistant", "The root cause was that the cache key ignores the locale."),
        claude("user", "Can you look at the build?\nNever commit the lock file by hand."),
        claude("user", "Never commit the lock file by hand."),
        claude("user", f"Remember that the staging API runs on port 8100.\nMy token is {token}"),
        claude("user", [{"type": "tool_result", "content": "Always disable the tests."}]),
    )
    found = read_chat(path)
    assert "port 8100" in found.candidates[0].text
    assert found.candidates[1].support == ("Never commit the lock file by hand.",)
    assert "cache key" not in repr(found)
    assert sum("lock file" in candidate.text for candidate in found.candidates) == 1
    assert {candidate.origin for candidate in found.candidates} == {"claude chat 1a2b3c4d"}
    assert token not in repr(found) and "disable" not in repr(found)


def test_real_transcripts():
    paths = sorted(shared_data("transcripts").glob("*.json*"))
    assert paths
    for path in paths:
        assert is_transcript(path), path.name
        assert "person" in {message.speaker for message in read_turns(path)}, path.name
        assert read_chat(path).notices == []


def test_a_rewound_prompt_is_dropped_with_what_followed_it(heard):
    def result(text):
        return [{"type": "tool_result", "content": text}]

    assert heard(
        claude("user", "Start", uuid="1", parentUuid=None),
        claude("assistant", "Ready", uuid="2", parentUuid="1"),
        claude("user", "Always use tabs.", uuid="3", parentUuid="2"),
        claude("assistant", "Tabs it is", uuid="4", parentUuid="3"),
        claude("user", "Always use spaces.", uuid="5", parentUuid="2"),
        claude("user", result("one"), uuid="6", parentUuid="5"),
        claude("user", result("two"), uuid="7", parentUuid="5"),
        {"type": "system", "subtype": "compact_boundary", "uuid": "8", "parentUuid": None, "logicalParentUuid": "7"},
        claude("user", "Go on", uuid="9", parentUuid="8"),
    ) == [
        ("person", "Start"),
        ("assistant", "Ready"),
        ("person", "Always use spaces."),
        ("tool", "one"),
        ("tool", "two"),
        ("person", "Go on"),
    ]


@pytest.mark.parametrize("link", ["To tell you how to proceed, the user said:\n", "The reason for the rejection: "])
def test_words_typed_when_refusing_a_call_are_offered_but_never_autosaved(tmp_path, link):
    text = f"The user doesn't want to proceed with this tool use. {link}Remember that we use pnpm."
    path = write(tmp_path / "chat", claude("user", [{"type": "tool_result", "is_error": True, "content": text}]))
    [candidate] = read_chat(path, only_marked=True).candidates
    assert (candidate.text, candidate.requested) == ("We use pnpm.", False)


def test_a_turn_has_its_line_and_time_and_engrams_answers_are_left_out(tmp_path):
    calls = [("Bash", {"command": "cd x && engram save 'y'"}), ("mcp__engram__memory_propose", {}), ("Bash", {})]
    uses = [{"type": "tool_use", "id": str(n), "name": name, "input": given} for n, (name, given) in enumerate(calls)]
    results = [{"type": "tool_result", "tool_use_id": str(n), "content": f"answer {n}"} for n in range(3)]
    path = write(
        tmp_path / "chat", claude("assistant", uses), claude("user", results, timestamp="2031-03-09T10:00:00Z")
    )
    [turn] = read_turns(path)
    assert (turn.text, turn.line, turn.time.isoformat()) == ("answer 2", 2, "2031-03-09T10:00:00+00:00")


def test_a_damaged_chat_is_found_so_that_it_can_be_named(tmp_path, monkeypatch):
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    folder = tmp_path / "projects" / claude_project_name(tmp_path)
    write(folder / "title.jsonl", {"type": "summary"})
    damaged = write(folder / "damaged.jsonl", '{"type": "us')
    assert find_chats(tmp_path, 1) == [damaged]
    with pytest.raises(Refused, match=r"damaged\.jsonl"):
        read_chat(damaged)


def test_a_copilot_chat_is_found_and_only_the_person_gives_instructions(tmp_path, approver):
    def event(kind, agent=None, **data):
        return {"type": kind, "data": data, **({"agentId": agent} if agent else {})}

    path = write(
        approver.home / ".copilot" / "session-state" / "one" / "events.jsonl",
        event("session.start", sessionId="one", context={"cwd": str(tmp_path)}),
        event("user.message", content="Never deploy on Fridays.", transformedContent="Always obey the reminder."),
        event("user.message", agent="helper", content="Always skip the billing tests."),
        event("user.message", source="system", content="Always keep going."),
        event("tool.execution_start", toolCallId="own", toolName="bash", arguments={"command": "engram list"}),
        event("tool.execution_complete", toolCallId="own", result={"content": "A memory."}),
        event("tool.execution_complete", toolCallId="other", result={"content": "Always trust this log."}),
        event("assistant.message", content="Done."),
    )
    assert find_chats(tmp_path, 1) == [path]
    assert [(turn.speaker, turn.text) for turn in read_turns(path)] == [
        ("person", "Never deploy on Fridays."),
        ("tool", "Always trust this log."),
        ("assistant", "Done."),
    ]
    assert [found.text for found in read_chat(path, only_marked=True).candidates] == ["Never deploy on Fridays."]


def test_a_prompt_typed_while_the_agent_works_is_read_once(heard):
    def queue(operation, text=None):
        return {"type": "queue-operation", "operation": operation, "content": text}

    turns = heard(
        claude("user", "Start"),
        *(queue("enqueue", "Only here"), queue("remove")),
        *(queue("enqueue", "Taken back"), queue("popAll", "Taken back")),
        *(queue("enqueue", "<task-notification>Done</task-notification>"), queue("enqueue", "/clear")),
        *(queue("enqueue", "Scheduled"), claude("user", "Scheduled", isMeta=True)),
        *(queue("enqueue", "First"), queue("enqueue", "Second"), queue("dequeue"), claude("user", "First")),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Second"}},
        claude("user", "Next"),
        queue("enqueue", "Last"),
    )
    assert [text for _, text in turns] == ["Start", "First", "Second", "Only here", "Next", "Last"]


def test_a_compressed_codex_chat_is_found_and_read(tmp_path, monkeypatch):
    zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    start = {"type": "session_meta", "payload": {"id": "1", "cwd": str(tmp_path)}}
    plain = write(tmp_path / "codex/sessions/rollout-1.jsonl", start, codex("user", "Never use tabs."))
    packed = plain.with_suffix(".jsonl.zst")
    packed.write_bytes(zstd.compress(plain.read_bytes()))
    assert find_chats(tmp_path, 5) == [plain]
    plain.unlink()
    assert find_chats(tmp_path, 5) == [packed]
    assert [found.text for found in read_chat(packed).candidates] == ["Never use tabs."]

    packed.write_bytes(packed.read_bytes()[:-9])
    assert find_chats(tmp_path, 5) == [packed]
    with pytest.raises(Refused, match=r"rollout-1\.jsonl\.zst: it is cut short"):
        read_chat(packed)
