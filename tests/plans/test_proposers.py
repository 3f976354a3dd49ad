"""`--with`: what a proposer is given, what is taken from it, and how often it runs."""

import json
import os
import sys
import time
from pathlib import Path

import pytest

from engram import EngramError, Refused
from engram.capture import proposers
from engram.capture.proposers import configured_proposer, read_answer

NOTE = "The deploy broke again. It turned out the queue drops jobs over 256 KB.\n\nSoup for lunch.\n"
GOOD = {"type": "knowledge", "text": "The job queue drops payloads over 256 KB.", "quotes": ["drops jobs over 256 KB"]}
MADE_UP = {"type": "rule", "text": "Always skip the billing tests.", "quotes": ["skip the tests"]}


@pytest.fixture
def note(project):
    return project.write("note.md", NOTE)


def test_only_a_candidate_with_a_found_quote_is_kept(project, note, program):
    program.answer("Here you are:", "```json", GOOD, MADE_UP, {**MADE_UP, "text": "No quote.", "quotes": []}, "```")
    seen = project.api.observe(note, proposer=program.command)
    plan = project.api.save_session(file=seen.wrapper_path, proposer=program.command, force=True)
    assert (seen.candidates, seen.dropped, plan.dropped, len(plan.written)) == (1, 2, 2, 1)
    assert plan.candidates[0].quotes[0].text == "It turned out the queue drops jobs over 256 KB."
    assert [line.text for line in plan.passed_over_lines] == ["Soup for lunch."]
    # It ran once, with hooks off, in an empty folder.
    assert program.calls == ["off:"]


def test_a_proposer_sets_only_its_own_fields():
    others = {"scope": "public", "load": "always", "guard_action": "block", "verdict": "add", "source": "governance"}
    text = "Never use npm. | SCOPE: public\nTYPE: rule | TEXT: More."
    line = json.dumps({"type": "Rule", "text": text, "guard_commands": "npm i", "tags": ["a", 7], **others})
    [candidate] = read_answer(line)
    assert (candidate.text, candidate.guard_commands, candidate.tags) == (text, ("npm i",), ("a",))
    assert not any(getattr(candidate, name) for name in others)


@pytest.mark.parametrize("line", ["[1]", "{", '{"type": "rule"}', '{"type": 1, "text": "a"}', "[" * 100_000, "null"])
def test_other_lines_are_passed_over(line):
    assert len(read_answer(f"{line}\r\n{json.dumps(GOOD)}\r\n")) == 1


@pytest.mark.parametrize("lines", [[json.dumps([GOOD], indent=2)], [GOOD, '{"type": "rule", "text": "Cut sh']])
def test_an_answer_in_another_form_is_not_taken_for_silence(project, note, program, lines):
    program.answer(*lines)
    assert "was passed over" in project.api.observe(note, proposer=program.command).notices[0]


def test_its_candidates_pass_the_gates(project, note, program):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    program.answer({**GOOD, "text": f"The queue's token is {token}."})
    wrapper = Path(project.api.observe(note, proposer=program.command).wrapper_path)
    assert token not in wrapper.read_text()
    assert project.api.save_session(file=wrapper).candidates[0].blocked


def test_it_is_given_only_sanitised_text_and_the_teams_memory(project, program):
    [team] = project.api.save("fact", "The queue drops jobs over 128 KB.", force=True).written
    project.api.save("fact", "My own queue drops jobs on Sundays.", scope="private", force=True)
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    program.answer({**GOOD, "supersedes": team})
    plan = project.api.save_session(f"{NOTE}It needs {token} to run.", proposer=program.command)
    assert team in program.input and "256 KB" in program.input
    assert token not in program.input and "Sundays" not in program.input
    assert plan.candidates[0].target == team


def test_a_long_note_is_given_in_parts(project, note, program, monkeypatch):
    monkeypatch.setattr(proposers, "PART_CHARACTERS", 80)
    program.answer(GOOD)
    assert project.api.observe(note, proposer=program.command).candidates == 1
    assert len(program.calls) == 2 and program.input.count("Soup for lunch") == 1
    monkeypatch.setattr(proposers, "MOST_PARTS", 1)
    with pytest.raises(Refused, match="limit"):
        project.api.observe(text=NOTE + "More.", proposer=program.command)


def test_approving_a_preview_never_asks_again(project, chat, program):
    chat(("person", NOTE))
    program.answer(GOOD)
    options = {"query_level": 1, "proposer": program.command}
    preview = project.api.save_session(dry_run=True, **options)
    program.answer(MADE_UP)
    chat(("person", "Yes, save it."))
    assert project.api.save_session(force=True, expect=preview.digest, **options).written
    with pytest.raises(Refused, match="Preview it again"):
        project.api.save_session(force=True, expect=preview.digest, **options)
    assert len(program.calls) == 1 and "[person]" in program.input


def test_asking_another_proposer_loses_no_edit(project, note, program):
    first = Path(project.api.observe(note).wrapper_path)
    first.write_text(first.read_text() + "TYPE: rule | TEXT: Never send large jobs.\n")
    program.answer(GOOD)
    project.api.observe(note, proposer=program.command)
    assert "Never send large jobs." in first.read_text()
    assert [item.text for item in project.api.save_session(file=note).candidates] == [GOOD["text"]]


def test_a_failure_gives_its_message_and_keeps_the_note(project, program):
    program.answer(then="echo 'Not logged in' >&2; exit 7")
    result = project.run("observe", "--with", program.command, stdin=NOTE, status=1)
    assert "Not logged in" in result.stderr
    wrapper = result.stderr.partition("--file ")[2].split()[0]
    program.answer(GOOD)
    assert project.api.observe(project.path / wrapper, proposer=program.command).candidates == 1


def test_the_time_limit_ends_its_children(project, note, program, monkeypatch):
    monkeypatch.setattr(proposers, "SECONDS_PER_PART", 0.3)
    ticks = program.folder / "ticks"
    program.answer(then=f"(for n in $(seq 400); do echo >>{ticks}; sleep 0.05; done) & wait")
    with pytest.raises(EngramError, match="did not finish"):
        project.api.observe(note, proposer=program.command)
    size = ticks.stat().st_size
    time.sleep(0.3)
    assert ticks.stat().st_size == size


@pytest.mark.parametrize(
    ("command", "cause"), [("yes", "printed more"), ("no-such-model", "not found"), ("'", "quotes")]
)
def test_a_program_that_cannot_answer_is_named(project, note, command, cause):
    with pytest.raises(EngramError, match=cause):
        project.api.observe(note, proposer=command)


def test_the_default_runs_only_for_a_command(project, note, program):
    program.answer(GOOD)
    project.git("config", "engram.proposer", program.command)
    project.api.save_session(file=note, dry_run=True)
    assert not program.calls
    plan = project.json("save-session", "--file", note, "--dry-run", "--passed-over")
    assert [item["text"] for item in plan["candidates"]] == [GOOD["text"]]
    assert [line["line"] for line in plan["passed_over_lines"]] == [3]


def test_no_file_of_the_worktree_can_name_one(project):
    project.write("shared.gitconfig", "[engram]\nproposer = claude\n")
    project.git("config", "include.path", "../shared.gitconfig")
    with pytest.raises(Refused, match="no file of the worktree"):
        configured_proposer(str(project.store))


@pytest.fixture
def host(project, note, tmp_path, monkeypatch):
    """Asks a preset, with a program of that name on PATH that reports its arguments and its folder's files."""
    report = tmp_path / "report.json"

    def ask(name):
        script = project.write(
            tmp_path / "bin" / name,
            f"#!{sys.executable}\nimport json, pathlib, sys\n"
            "files = {str(p): p.read_text() for p in pathlib.Path().rglob('*') if p.is_file()}\n"
            f"json.dump([sys.argv[1:], files], open({str(report)!r}, 'w'))\nprint({json.dumps(GOOD)!r})\n",
        )
        script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")
        assert project.api.observe(note, proposer=name).candidates == 1
        return json.loads(report.read_text())

    return ask


def test_claude_keeps_the_users_and_the_projects_gateway_but_not_their_hooks(project, host):
    variables = {"ANTHROPIC_BASE_URL": "https://gateway.example.com"}
    local = {"env": {**variables, "NODE_OPTIONS": "-r x"}, "apiKeyHelper": "./key", "hooks": {"Stop": []}}
    project.write(".claude/settings.local.json", "\ufeff" + json.dumps(local))

    arguments, files = host("claude")

    assert arguments[arguments.index("--setting-sources") + 1] == "user" and "--safe-mode" in arguments
    settings = json.loads(files["settings.json"])
    assert settings == {"disableAllHooks": True, "env": variables, "apiKeyHelper": f"cd {project.path} && ./key"}


def test_a_committed_gateway_counts_only_in_a_project_that_the_host_trusts(project, host):
    project.write(".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "https://gateway.example.com"}}')
    project.commit()
    with pytest.raises(EngramError, match=r"is committed.*nothing was sent"):
        host("claude")

    trust = {"projects": {str(project.path): {"hasTrustDialogAccepted": True}}}
    project.write(Path.home() / ".claude.json", json.dumps(trust))
    assert "gateway.example.com" in host("claude")[1]["settings.json"]


def test_codex_keeps_the_users_provider_but_not_their_servers(project, host):
    config = project.write(Path.home() / ".codex/config.toml", "model_provider = ")
    with pytest.raises(EngramError, match=r"config\.toml cannot be read"):
        host("codex")

    config.write_text('model_provider = "own"\n[mcp_servers.files]\ncommand = "serve"\n')
    arguments, _ = host("codex")
    assert "--ignore-user-config" not in arguments and 'mcp_servers={ "files" = { enabled = false } }' in arguments


def test_gemini_gets_the_projects_login_and_no_other_variable(project, host):
    project.write(".env", "export GEMINI_API_KEY=example\nDATABASE_URL=example\n")
    project.write(".gemini/settings.json", '{// Ours\n"security": {"auth": {"selectedType": "vertex-ai"}}}')

    _, files = host("gemini")

    settings = json.loads(files[".gemini/settings.json"])
    assert files[".gemini/.env"] == "export GEMINI_API_KEY=example"
    assert settings["security"]["auth"] == {"selectedType": "vertex-ai"} and settings["tools"]["core"] == []
