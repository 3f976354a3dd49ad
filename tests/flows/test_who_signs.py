"""In an agent's shell nothing is signed, lifted or dropped on the caller's word."""

import ast
import json
import os
import sys

import pytest
from support.agents import HANDSHAKE, files_under, request
from support.shared import PROJECT
from support.teams import bare_repository

from engram import Answer, Engram, Outcome, Paused
from engram.agent_shell import VARIABLES, in_agent_shell

AGENT = {"CLAUDECODE": "1"}
RULE = "Never force-push. | GUARD_COMMAND: git push --force | GUARD_ACTION: block"
FACT = "The staging server listens on port 8100."


@pytest.fixture
def as_agent(monkeypatch):
    """Makes this process an agent's shell from the call on, even where the tests run in a terminal."""

    def enter():
        monkeypatch.setenv("CLAUDECODE", "1")
        monkeypatch.setattr(os, "isatty", lambda _: False)

    return enter


def accept(_):
    return Answer("accept")


def waiting(project):
    return [item.text for item in project.api.review(dry_run=True).candidates]


@pytest.mark.parametrize("name", [*VARIABLES, "AGENT", "CI"])
def test_each_hosts_variable_marks_an_agents_shell(monkeypatch, name):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    assert not in_agent_shell()
    monkeypatch.setenv(name, "1")
    assert in_agent_shell() == (name not in ("AGENT", "CI"))


@pytest.mark.parametrize(("options", "stdin"), [(["--force"], ""), ([], "A\n")])
def test_a_new_candidate_goes_to_the_inbox_with_the_cause_and_the_remedy(project, options, stdin):
    head = project.git("rev-parse", "HEAD")
    plan = project.json("save", FACT, *options, stdin=stdin, environment=AGENT, status=3)
    assert all(words in plan["message"] for words in ("CLAUDECODE", "another terminal", "engram link"))
    assert project.git("rev-parse", "HEAD") == head and waiting(project) == [FACT]
    assert project.json("review", stdin="A\n")["written"] == plan["deferred"]


def test_no_way_of_consenting_signs_any_change(project, colleague, tmp_path, as_agent):
    api = project.api
    saved = api.save("rule", RULE, force=True)
    [rule] = saved.written
    (tmp_path / "more.jsonl").write_text('{"type": "knowledge", "id": "more", "text": "Logs are kept for 30 days."}\n')
    project.write("AGENTS.md", "# Rules\n\n- Always run the linter before you commit.\n")
    edited = api.content(rule).replace("guard_action: block", "guard_action: remind")
    changes = [
        lambda **consent: api.save(FACT, **consent),
        lambda **consent: api.save("rule", "Prefers tabs.", scope="global", **consent),
        lambda **consent: api.review(**consent),
        lambda **consent: api.archive(rule, **consent),
        lambda **consent: api.forget(rule, **consent),
        lambda **consent: api.edit(rule, edited, **consent),
        lambda **consent: api.undo(**consent),
        lambda **consent: api.revert(saved.receipts[0], **consent),
        lambda **consent: api.keys_add("colleague", colleague.public_key, **consent),
        lambda **consent: api.trust_reset(**consent),
        lambda **consent: api.autosave_on(**consent),
        lambda **consent: api.import_(tmp_path / "more.jsonl", **consent),
        lambda **consent: api.take_control(**consent),
    ]
    head = project.git("rev-parse", "HEAD")
    as_agent()
    for change in changes:
        digest = change().digest
        for consent in ({"force": True}, {"reply": "yes", "expect": digest}, {"ask": accept, "via": "autosave"}):
            plan = change(**consent)
            assert (plan.outcome, plan.commit) == (Outcome.PAUSED, None), plan.message
    assert project.git("rev-parse", "HEAD") == head
    assert [hit.id for hit in api.list().memories] == [rule]


def test_an_agent_cannot_sign_its_own_edit_of_the_policy_even_under_force_forbid(project):
    path = project.store / "policies" / "policy.yaml"
    allowing = path.read_text()
    path.write_text(allowing.replace("force: allow", "force: forbid"))
    assert project.api.policy_apply(ask=accept).commit
    path.write_text(allowing)
    head = project.git("rev-parse", "HEAD")
    project.run("policy", "apply", stdin="A\n", environment=AGENT, status=3)
    project.run("save", FACT, stdin="A\n", environment=AGENT, status=3)
    assert project.git("rev-parse", "HEAD") == head


def test_nothing_is_lifted_or_dropped_without_a_signature_either(project, as_agent):
    api = project.api
    api.link(["claude"])
    theirs = api.propose("", FACT, actor="agent", scope="team", apply=True).candidate_id
    root = api.keys_list().store_id
    as_agent()
    before = files_under(project.path, project.person.home)
    for act in (
        api.unlink,
        lambda: api.install_hooks(remove=True),
        lambda: api.link(["claude"], identity="public_reader"),
        lambda: api.trust_accept(root),
        lambda: api.trust_pick(root),
        lambda: api.sync(accept_roots=[root]),
        lambda: api.sync(merge="HEAD"),
        lambda: api.review_web(pytest.fail),
        lambda: api.reject(theirs, "no"),
        lambda: Engram.init(project.path, store=str(project.path / "second")),
    ):
        with pytest.raises(Paused, match="another terminal"):
            act()
    assert api.promote(theirs, apply=True, via="mcp").plan.outcome == Outcome.PAUSED
    answers = iter([Answer("reject", (1,)), Answer("finish")])
    assert api.review(ask=lambda _: next(answers)).outcome == Outcome.PAUSED
    assert files_under(project.path, project.person.home) == before and waiting(project) == [FACT]
    assert api.withdraw(theirs).id == theirs


def test_an_agent_cannot_withdraw_a_persons_candidate(project, as_agent):
    project.api.save(FACT, force=True)
    [mine] = project.api.save(FACT.replace("8100", "8200"), force=True).deferred
    as_agent()
    with pytest.raises(Paused):
        project.api.withdraw(mine)


def test_autosave_signs_for_a_hook_and_not_for_the_agent(project, as_agent):
    project.api.autosave_on(force=True)
    project.run("autosave", "run", "Remember that the mobile app is written in Kotlin.", environment=AGENT, status=3)
    as_agent()
    assert project.api.autosave_run("Remember that invoices are numbered by year.").outcome == Outcome.PAUSED
    harvest = project.api.harvest_message("Remember that my shell is zsh.", "agent")
    assert harvest.queued and not harvest.autosaved
    assert not project.api.list().memories and len(waiting(project)) == 3

    prompt = json.dumps({"prompt": "Remember that I prefer short commit subjects."})
    attended = AGENT | {"CLAUDE_CODE_SESSION_ATTENDED": "1"}
    assert "autosaved" in project.run("hook", "prompt", "--host", "claude", stdin=prompt, environment=attended).stdout
    assert len(project.api.list().memories) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="the agent's shell is sh")
@pytest.mark.parametrize(
    ("command", "signs"),
    [
        pytest.param(None, True, id="by the host"),
        pytest.param('cat | "$@"', False, id="in a pipeline"),
        pytest.param('cat > "$0"; exec "$@" < "$0"', False, id="in place of the shell"),
    ],
)
def test_an_mcp_server_signs_only_if_the_host_started_it(project, tmp_path, command, signs):
    candidate = project.api.propose("", FACT, actor="agent", scope="team", apply=True).candidate_id
    host = tmp_path / "claude"
    host.write_text("import subprocess, sys\nsubprocess.run(sys.argv[1:])\n")
    shell = ["sh", "-c", command, tmp_path / "requests"] if command else []
    server = [sys.executable, "-m", "engram", "mcp", "--identity", "reviewer", "--allow-promote"]
    calls = [*HANDSHAKE, request(1, "memory_promote", candidate_id=candidate, apply=True)]
    lines = "".join(f"{json.dumps(call)}\n" for call in calls)

    printed = project.process(sys.executable, host, *shell, *server, stdin=lines, environment=AGENT).stdout

    assert bool(project.api.list().memories) == signs, printed
    assert ("Nothing was signed" in printed) != signs
    assert waiting(project) == ([] if signs else [FACT])


@pytest.mark.parametrize(("parent", "status"), [("tmux", 0), ("codex", 3)])
def test_a_terminal_is_a_persons_unless_a_host_is_above_it(project, tmp_path, parent, status):
    pty = pytest.importorskip("pty")
    # The parent leaves its own ancestors behind, since a real host may be running these tests.
    (tmp_path / parent).write_text(
        "import os, subprocess, sys, time\n"
        "first = os.getpid()\n"
        "if os.fork():\n    sys.exit()\n"
        "while os.getppid() == first:\n    time.sleep(0.01)\n"
        "print('status', subprocess.run(sys.argv[2:], stdin=open(sys.argv[1])).returncode)\n"
    )
    keyboard, screen = pty.openpty()
    os.write(keyboard, b"A\n")
    command = [sys.executable, tmp_path / parent, os.ttyname(screen), sys.executable, "-m", "engram", "save", FACT]
    printed = project.process(*command, environment={"CODEX_THREAD_ID": "1"}).stdout
    os.close(keyboard)
    os.close(screen)
    assert f"status {status}" in printed and bool(project.api.list().memories) == (status == 0)


@pytest.mark.parametrize("ending", ["remote", "link", "approval"])
def test_a_scratch_store_ends_for_good_and_the_person_is_told_once(repo, ending):
    repo.run("init", environment=AGENT)
    [signed] = repo.json("save", FACT, "--force", environment=AGENT)["written"]
    assert "is a scratch store" in repo.run("status", environment=AGENT).stdout
    repo.run("save", "Prefers tabs to spaces.", "--scope", "global", "--force", environment=AGENT, status=3)

    told = ""
    if ending == "remote":
        repo.git("remote", "add", "origin", "../remote.git")
        assert not repo.json("status", environment=AGENT)["scratch"]
        repo.git("remote", "remove", "origin")
    elif ending == "link":
        repo.run("link", "claude", environment=AGENT)
    else:
        told = repo.run("save", "Logs are kept for 30 days.", "--force").stdout

    repo.run("archive", signed, "--force", environment=AGENT, status=3)
    assert (told + repo.run("status").stdout + repo.run("status").stdout).count(signed) == 1


def test_a_store_is_no_scratch_one_beside_a_remote(repo, as_agent):
    repo.git("remote", "add", "origin", "../remote.git")
    as_agent()
    Engram.init(repo.path)
    assert repo.api.save(FACT, force=True).outcome == Outcome.PAUSED


def test_an_agent_cannot_swap_a_persons_store_for_a_scratch_one(project):
    project.git("rm", "-rq", ".agents")
    project.commit()
    project.run("init", environment=AGENT, status=3)

    project.process("mv", ".git", "../earlier.git")
    project.git("init", "-q")
    assert "scratch store" in project.run("init", environment=AGENT).stdout


def test_a_first_push_needs_a_persons_word(repo, approver, tmp_path):
    remote = bare_repository(approver, tmp_path / "remote.git")
    repo.git("remote", "add", "origin", remote.path)
    repo.run("init", "--branch")
    refusal = repo.run("sync", status=3).stderr
    assert all(words in refusal for words in ("CI and deploy services", "default branch", "--publish"))
    repo.run("sync", "--publish", environment=AGENT, status=3)
    assert remote.git("for-each-ref") == ""
    repo.run("sync", "--publish")
    repo.run("save", FACT, "--force")
    assert repo.json("sync", environment=AGENT)["stores"][0]["pushed"] == 1


def test_a_first_push_says_what_an_agent_signed(repo, approver, tmp_path):
    repo.run("init", "--branch", environment=AGENT)
    [signed] = repo.json("save", FACT, "--force", environment=AGENT)["written"]
    repo.git("remote", "add", "origin", bare_repository(approver, tmp_path / "remote.git").path)
    assert signed in repo.run("sync", status=3).stderr


def test_an_agent_cannot_send_personal_memory_to_a_new_remote(project, approver, tmp_path):
    remote = bare_repository(approver, tmp_path / "remote.git")
    project.api.save("rule", "Prefers tabs.", scope="global", force=True)
    project.run("sync", "--personal", remote.path, environment=AGENT, status=3)
    project.run("sync", "--personal", status=2)
    assert remote.git("for-each-ref") == ""


def test_only_the_flow_and_a_new_stores_root_reach_the_signing_function():
    guarded = {"approve", "Warrant", "Receipts", "_sign", "_sign_and_stage"}
    users = set()
    for path in (PROJECT / "engram").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        imports = [node for node in nodes if isinstance(node, ast.alias)]
        modules = {node.asname or node.name for node in imports if node.name.endswith("signing")}
        reached = {n.attr for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value) in modules}
        if guarded & (reached | {node.name for node in imports}):
            users.add(path.name)
    assert users == {"flow.py"}

    callers = set()
    for definition in ast.parse((PROJECT / "engram" / "approval" / "signing.py").read_text()).body:
        if any(isinstance(node, ast.Call) and ast.unparse(node.func) in guarded for node in ast.walk(definition)):
            callers.add(definition.name)
    assert callers == {"approve", "_sign", "_sign_and_stage", "create_store"}
