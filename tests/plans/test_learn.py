"""`learn`: what its proposer is given, what becomes of the answer, and who must agree first."""

import json
import os
import re

import pytest
from support.agents import context_of, hook
from support.people import Checkout
from support.shared import shared_data

from engram import EngramError, Refused, home, limits
from engram.capture.proposers import read_answer

PNPM = {"type": "rule", "text": "Install packages with pnpm, never with npm.", "quotes": ["we use pnpm here"]}
DRAFTS = {"type": "rule", "text": "Open pull requests as drafts.", "quotes": ["make it a draft"]}
GUIDANCE = "# Rules\n\n- Never push to the release branch by force.\n- Write the changelog by hand.\n"
NO_FORCE = {"type": "rule", "text": "Do not force-push.", "quotes": ["Never push to the release branch by force."]}
GUARDED = {**NO_FORCE, "guard_commands": ["git push --force"]}
AGENT = {"CLAUDECODE": "1"}
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.fixture
def new_chat(project, approver):
    """Writes a new Claude Code chat. A text is typed by the person, and a pair is a role and a block."""
    made = []

    def write(*turns, folder=project.path, time="2020-01-01T00:00:00Z"):
        name = f"chat{len(made)}"
        path = approver.home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(folder)) / f"{name}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file:
            for turn in turns:
                role, block = ("user", {"type": "text", "text": turn}) if isinstance(turn, str) else turn
                header = {"type": role, "sessionId": name, "cwd": str(folder), "timestamp": time}
                print(json.dumps({**header, "message": {"role": role, "content": [block]}}), file=file)
        os.utime(path, (1e9 + len(made), 1e9 + len(made)))
        made.append(path)

    return write


@pytest.fixture
def said(new_chat):
    new_chat("Hm, we use pnpm here, Zanzibar.", "Again: we use pnpm here.")
    new_chat("No, we use pnpm here.")
    new_chat("I said to make it a draft.")


@pytest.fixture
def learn(project, program):
    return lambda **options: project.api.learn(proposer=program.command, **(options or {"dry_run": True}))


def assistant(text):
    return "assistant", {"type": "text", "text": text}


def ran(command):
    return "assistant", {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": command}}


def test_it_counts_chats_and_shows_the_words(project, program, said):
    program.answer(DRAFTS, PNPM)
    result = project.run("learn", "--with", program.command, stdin="A 1\n")
    assert "what you typed in 3 Claude Code chats" in result.stderr
    assert re.search(
        r"(?s)1\. .*pnpm.*You said this in 2 chats.*No, we use pnpm here.*2\. .*in 1 chat\.", result.stdout
    )
    # The same answer serves again, and what is now memory is only mentioned.
    plan = project.json("learn", "--with", program.command, "--dry-run")
    assert [(item["text"], item["said_in"], item["audience"]) for item in plan["candidates"]] == [
        (DRAFTS["text"], 1, "the team")
    ]
    assert plan["mentioned"] == [{"text": PNPM["text"], "said_in": 2, "written_in": project.found("pnpm")[0]}]
    assert len(program.calls) == 1


def test_only_typed_words_and_command_names_are_sent(project, program, new_chat, learn):
    output = "user", {"type": "tool_result", "tool_use_id": "t1", "content": "Tool said walrus."}
    typed = f"Use the token {TOKEN} today. <private>My cat is ill.</private>"
    command = ran(f"cd web && API_KEY=hunter2hunter2 pnpm run lint --fix src/zebra.ts && echo {TOKEN}")
    new_chat(typed, assistant("I think giraffe."), command, output, "Look:\n```\npasted okapi\n```")
    project.write("AGENTS.md", f"{GUIDANCE}- The key is {TOKEN}.\n")
    project.api.save("fact", "The token of today is rotated weekly.", force=True)
    project.api.save("fact", "My token of today is in the drawer.", scope="private", force=True)
    learn()
    for wanted in ("Use the token", "1 pnpm run lint\n", "Write the changelog by hand", "rotated weekly"):
        assert wanted in program.input
    for unwanted in (TOKEN, "My cat", "giraffe", "walrus", "okapi", "hunter2", "zebra", "drawer"):
        assert unwanted not in program.input


def test_only_what_a_person_typed_counts(program, new_chat, learn):
    new_chat("Yes, we use pnpm here.")
    new_chat("Yes, go on.", assistant("So we use pnpm here, and make it a draft."))
    program.answer({**PNPM, "quotes": ["Yes", "we use pnpm here", "never said at all"]}, DRAFTS)
    plan = learn()
    [item] = plan.candidates
    assert (item.said_in, [quote.text for quote in item.quotes], plan.dropped) == (1, ["Yes, we use pnpm here."], 1)


def test_a_preview_shows_a_few_of_many_quotes(project, program, new_chat):
    quotes = [f"We use pnpm in the {part} too." for part in ("shop", "admin", "worker", "docs", "mailer")]
    for quote in quotes:
        new_chat(quote)
    program.answer({**PNPM, "quotes": quotes, "guard_text": ["npm ci"], "applies_to": ["**/*.sh", "!old/**"]})
    preview = project.run("learn", "--with", program.command, "--dry-run").stdout
    assert [quote for quote in quotes if quote in preview] == quotes[:3]
    assert "You said this in 5 chats" in preview and "and 2 more (not published)" in preview
    assert "to `**/*.sh` (but not `old/**`)" in preview


def test_a_forked_chat_does_not_say_it_again(program, new_chat, learn):
    new_chat("No, we use pnpm here.", time="2020-01-01T00:00:00.123Z")
    new_chat("No, we use pnpm here.", "And now this.", time="2020-01-01T00:00:00.123Z")
    program.answer(PNPM)
    assert learn().candidates[0].said_in == 1


def test_it_reads_every_host_and_worktree(project, approver, program, new_chat, tmp_path_factory):
    other = tmp_path_factory.mktemp("elsewhere").resolve()
    project.git("worktree", "add", "-q", "-b", "side", other / "side")
    new_chat("No, we use pnpm here.")
    new_chat("Not ours, but we use pnpm here.", folder=other)
    rollout = approver.home / ".codex/sessions/2020/01/01/rollout-1.jsonl"
    rollout.parent.mkdir(parents=True)
    records = [
        {"type": "session_meta", "payload": {"id": "c0dex", "cwd": str(other / "side")}},
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Remember we use pnpm here."}},
    ]
    rollout.write_text("".join(json.dumps(record) + "\n" for record in records))
    program.answer(PNPM)
    for checkout in (project, Checkout(approver, other / "side")):
        assert checkout.api.learn(proposer=program.command, dry_run=True).candidates[0].said_in == 2
    assert "1 Codex chat and 1 Claude Code chat" in project.api.describe_sending("claude")
    assert "Not ours" not in program.input


def test_past_the_limit_the_oldest_chats_are_left_out(program, new_chat, learn):
    for number in range(14):
        new_chat(*(f"Chat number {number}, prompt {n}: {'très long ' * 100}" for n in range(20)))
    plan = learn()
    assert len(program.input.encode()) <= limits.DIGEST_BYTES
    assert "number 13," in program.input and "number 0," not in program.input
    left_out = 14 - program.input.count("--- chat ---")
    assert plan.notices == [f"Left out the {left_out} oldest chats: a proposer is given at most 244 KB."]


def test_it_offers_twenty_at_a_time(program, said, learn):
    words = "alpha bravo delta echo golf hotel india kilo lima mike oscar papa romeo tango victor xray yankee zulu"
    names = [*words.split(), "quebec", "sierra", "juliet", "foxtrot"]
    program.answer(*({**DRAFTS, "text": f"Never restart the {name} service."} for name in names), PNPM)
    plan = learn()
    assert [item.verdict for item in plan.candidates] == ["ADD"] * 20 and plan.candidates[0].text == PNPM["text"]
    assert "3 more candidates" in plan.notices[0]


# What is written down already.


def test_what_guidance_says_is_only_mentioned(project, program, new_chat, learn):
    project.write("AGENTS.md", GUIDANCE)
    new_chat("Why did you force-push? We use pnpm here too.")
    quoted = {**NO_FORCE, "quotes": [*NO_FORCE["quotes"], "Why did you force-push?"]}
    program.answer(quoted, {**PNPM, "quotes": ["We use pnpm here"], "repeats_guidance": True})
    plan = learn()
    assert not plan.candidates
    assert [(each.said_in, each.written_in) for each in plan.mentioned] == [(1, "AGENTS.md"), (1, "the guidance")]
    assert "In 1 chat: Do not force-push." in project.run("learn", "--with", program.command).stdout


def test_with_no_chats_a_guard_follows_its_passage(project, program, learn):
    project.write("CLAUDE.md", GUIDANCE)
    program.answer(GUARDED, {**PNPM, "quotes": ["Write the changelog by hand."]})
    plan = learn(force=True)
    [item] = plan.candidates
    assert plan.written and item.said_in == 0 and item.details["follows"].startswith("CLAUDE.md#")
    assert "no chats" in plan.notices[0] and not plan.mentioned
    assert NO_FORCE["text"] not in context_of(hook(project, "session-start", host="claude"))
    assert NO_FORCE["text"] in context_of(hook(project, "session-start", host="gemini", session_id="other"))
    assert not learn().candidates


def test_a_guard_goes_on_the_memory_that_says_it(project, program, said, learn):
    [known] = project.api.save("rule", "The only package manager is pnpm.", force=True).written
    repeat = {**PNPM, "repeats_memory": known}
    program.answer({**repeat, "guard_commands": ["npm install"]}, {**repeat, "text": "Keep to pnpm."})
    plan = learn()
    assert [(item.verdict, item.target, item.text) for item in plan.candidates] == [
        ("UPDATE", known, "The only package manager is pnpm.")
    ]
    assert [mention.written_in for mention in plan.mentioned] == [known]


def test_guards_that_are_worded_alike_stand_side_by_side(project, program, said, learn):
    tasks = ("lint", "test")
    program.answer(*({**PNPM, "text": f"Run `make {t}` before committing.", "guard_run": [f"make {t}"]} for t in tasks))
    project.run("learn", "--with", program.command)
    assert [item.verdict for item in project.api.review().candidates] == ["ADD", "ADD"]
    project.run("learn", "--with", program.command, stdin="A 1\n")
    assert [(item.verdict, item.details["guard_run"]) for item in learn().candidates] == [("ADD", ["make test"])]


def test_what_is_personal_stays_private(project, program, said, learn):
    project.write(".gitignore", "AGENTS.md\n")
    project.write("AGENTS.md", GUIDANCE)
    program.answer({**PNPM, "personal": True}, GUARDED)
    assert [item.audience for item in learn().candidates] == ["only you", "only you"]


@pytest.mark.parametrize(
    ("typed", "action"), [("Block npm: we use pnpm here.", "block"), ("So we use pnpm here.", None)]
)
def test_a_guard_blocks_only_if_the_person_asked(program, new_chat, learn, typed, action):
    new_chat(typed)
    program.answer({**PNPM, "guard_commands": ["npm install"], "guard_action": "block"})
    # The second is from the kept answer.
    assert [learn().candidates[0].details.get("guard_action") for _ in range(2)] == [action, action]


def test_what_was_rejected_stays_away_in_any_words(project, program, said, new_chat, learn):
    sibling = {**PNPM, "text": "Commit pnpm-lock.yaml with every change of dependencies."}
    program.answer(PNPM, sibling, DRAFTS)
    project.run("learn", "--with", program.command, stdin="R 1\nA 3\n")
    assert [item.text for item in learn().candidates] == [sibling["text"]]
    new_chat("Something else.")
    program.answer({**PNPM, "text": "This project's package manager is pnpm."})
    plan = learn()
    assert not plan.candidates and plan.notices == ["Left out 1 candidate that you rejected before."]


# Paying once, and asking once.


def test_a_failure_or_junk_loses_nothing(program, said, learn):
    program.answer(then="echo 'Not logged in' >&2; exit 7")
    with pytest.raises(EngramError, match="Not logged in"):
        learn()
    program.answer("I am sorry, I cannot {help}.")
    junk = learn()
    assert "was passed over" in junk.notices[0] and "None of the answer" in junk.message
    program.answer(PNPM)
    assert learn().candidates and learn().candidates and len(program.calls) == 3


def test_approving_a_preview_never_asks_again(program, said, new_chat, learn):
    program.answer(PNPM)
    digest = learn().digest
    new_chat("Yes, save it.")
    assert learn(force=True, expect=digest).written and len(program.calls) == 1


def test_forgetting_leaves_no_copy_in_a_kept_answer(project, program, said, learn):
    program.answer(PNPM)
    [saved] = learn(force=True).written
    assert os.listdir(home.cache_path("answers"))
    project.api.forget(saved, force=True)
    assert not os.listdir(home.cache_path("answers"))


def test_with_nobody_to_ask_candidates_wait_with_their_counts(project, program, said):
    program.answer(PNPM, DRAFTS)
    project.run("learn", "--with", program.command, "--dry-run")
    assert project.api.count_waiting() == 0
    for _ in range(2):
        assert "wait for `engram review`" in project.run("learn", "--with", program.command).stdout
    waiting = project.json("review", "--dry-run")["candidates"]
    assert [(item["said_in"], item["proof"]) for item in waiting] == [(2, "quoted"), (1, "quoted")]
    project.run("learn", "--with", program.command, stdin="A 1\n")
    assert project.api.count_waiting() == 1 and len(program.calls) == 1


def test_the_setting_is_used_after_one_yes(project, program, said):
    project.git("config", "engram.proposer", program.command)
    assert "Nothing was sent" in project.run("learn", "--force", status=3).stderr
    assert "Nothing was sent" in project.run("learn", stdin="A\n").stdout
    project.run("learn", stdin="y\n", environment=AGENT, status=3)
    assert not program.calls
    assert "3 Claude Code chats" in project.run("learn", stdin="y\n").stderr
    assert "[y/N]" not in project.run("learn").stderr and len(program.calls) == 1
    project.git("config", "engram.proposer", f"{program.command} elsewhere")
    project.run("learn", status=3)


def test_a_yes_for_guidance_does_not_cover_chats(project, program, new_chat):
    project.git("config", "engram.proposer", program.command)
    project.write("AGENTS.md", GUIDANCE)
    project.run("learn", stdin="y\n")
    project.run("learn")
    new_chat("No, we use pnpm here.")
    project.run("learn", status=3)


def test_a_linked_hosts_program_is_offered(project, program, said):
    (program.folder / "claude").write_text(f"#!/bin/sh\n{program.command}\n")
    (program.folder / "claude").chmod(0o755)
    path = {"PATH": f"{program.folder}{os.pathsep}{os.environ['PATH']}"}
    program.answer(PNPM)
    assert "engram learn --with claude" in project.run("learn", environment=path, status=2).stderr
    project.run("link", "claude")
    assert "to Claude Code" in project.run("learn", stdin="y\nA\n", environment=path).stderr
    assert project.found("pnpm")


def test_with_nothing_to_read_nothing_is_sent(project, program, learn):
    assert "nothing to learn from" in learn().message and not program.calls
    with pytest.raises(Refused, match="needs a model"):
        project.api.learn(proposer="rules")


def test_an_agent_gets_counts_and_no_words(project, program, new_chat):
    new_chat("Hm, we use pnpm here, Zanzibar.")
    command = ("learn", "--with", program.command, "--json")
    program.answer(then=f"cat {program.folder}/input; exit 1")
    results = [project.run(*command, environment=AGENT, status=1)]
    program.answer(PNPM, {**PNPM, "text": "Keep the pnpm store on the fast disk.", "personal": True})
    results.append(project.run(*command, "--force", environment=AGENT, status=3))
    results.append(project.run("review", "--dry-run", "--json", environment=AGENT))
    assert not any("Zanzibar" in result.stdout + result.stderr for result in results)
    assert [item["said_in"] for item in json.loads(results[-1].stdout)["candidates"]] == [1, 1]
    assert "Zanzibar" in project.run("review", "--dry-run").stdout


def test_a_real_models_answer_is_read_whole():
    candidates = read_answer((shared_data("chats") / "answer.jsonl").read_text(), ["repeats_guidance"])
    assert len(candidates) == 20
    assert sum(each.scope == "private" for each in candidates) == 4
    assert sum(each.metadata["repeats_guidance"] is True for each in candidates) == 4
