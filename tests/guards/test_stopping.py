"""Guards, through the hook that a host calls before a tool."""

import shutil

import pytest
from support.agents import approve, context_of, hook, refusal_of, settle, tool_hook

from engram import Engram
from engram.approval.consent import Consent, Intent
from engram.approval.flow import seek_approval
from engram.approval.planner import plan_proposals
from engram.approval.results import Proposal, Via
from engram.formats.candidate import Candidate
from engram.git.keys import machine_key_path
from engram.recall.view import Stores

RULE = "Install with pnpm, never npm."
BLOCKING = f"{RULE} | GUARD_COMMAND: npm install | GUARD_ACTION: block"


def run(project, command="cd web && npm install left-pad", **payload):
    return tool_hook(project, "before-tool", "Bash", {"command": command}, **payload)


def stop_for(project, tool, **arguments):
    return refusal_of(tool_hook(project, "before-tool", tool, arguments))


def test_a_reminder_stops_each_new_breach_until_it_is_tried_again(project):
    identifier = approve(project, f"{RULE} | GUARD_COMMAND: npm install", "rule")
    assert run(project, "pnpm install; echo npm install") == {}
    for agent in ({}, {"agent_id": "other"}, {"session_id": "two"}):
        reason = refusal_of(run(project, **agent))
        assert RULE in reason and f"engram archive {identifier}" in reason and "again" in reason
    assert run(project) == run(project) == run(project, agent_id="third") == {}
    assert refusal_of(run(project, "npm install zod"))


def test_two_files_of_one_batch_are_both_stopped(project):
    approve(project, "The client is generated. | GUARD_PATH: gen/**", "rule")
    stopped = [bool(stop_for(project, "Write", file_path=f"gen/{name}", content="x")) for name in "ababc"]
    assert stopped == [True, True, False, False, True]


def test_a_block_stops_every_time_in_each_hosts_words(project):
    approve(project, BLOCKING, "rule")
    reason = refusal_of(run(project))
    answer = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    specific = {"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}
    assert RULE in reason and run(project) == run(project, host="codex") == specific
    assert run(project, host="copilot") == run(project, host="vscode", session_id="two") == specific | answer
    assert run(project, host="gemini") == {"decision": "deny", "reason": reason}
    assert run(project, host="cursor") == {"permission": "deny", "agent_message": reason, "user_message": reason}
    assert run(project, host="opencode") == {"deny": reason}
    call = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "npm install"}}
    assert refusal_of(hook(project, "prompt", **call)), "the payload says what the event is"


def test_paths_and_text_are_guarded_in_every_kind_of_edit(project, tmp_path):
    approve(project, "The client is generated. | GUARD_PATH: gen/** | GUARD_ACTION: block", "rule")
    approve(project, "Use the logger. | GUARD_TEXT: print( | APPLIES_TO: src/** | GUARD_ACTION: block", "rule")
    old = str(project.write("src/old.py", "print(1)\n"))
    project.write("gen/a.ts", "")
    (project.path / "link").symlink_to("gen")
    for path in ("gen/a.ts", "src/../gen/b.ts", "link/a.ts", str(project.path / "gen/a.ts")):
        assert "generated" in stop_for(project, "Write", file_path=path, content="x")
    assert "generated" in stop_for(project, "Bash", command="cd gen; sed -i s/a/b/ a.ts")
    assert "generated" in stop_for(project, "apply_patch", command="*** Delete File: gen/a.ts\n")
    assert not stop_for(project, "Read", file_path="gen/a.ts") and not stop_for(project, "Bash", command="cat gen/a.ts")
    assert not stop_for(project, "Write", file_path=str(tmp_path / "gen/a.ts"), content="x")

    assert "logger" in stop_for(project, "Edit", file_path=old, old_string="x", new_string="print(x)")
    assert "logger" in stop_for(project, "MultiEdit", file_path=old, edits=[{"new_string": "print(x)"}])
    assert "logger" in stop_for(project, "Write", file_path=old, content="print(1)\nprint(2)\n")
    assert "logger" in stop_for(project, "Bash", command="cat >> src/old.py <<'END'\nprint(2)\nEND")
    assert not stop_for(project, "Write", file_path=old, content="x = 1\nprint(x)\n")
    assert not stop_for(project, "Edit", file_path=old, old_string="print(1)", new_string="print(2)")
    assert not stop_for(project, "apply_patch", command="*** Update File: src/old.py\n print(1)\n+x = 1\n")
    assert not stop_for(project, "Write", file_path="scripts/a.py", content="print(1)")


def test_a_direct_edit_of_approved_memory_is_stopped_with_the_way_to_propose(project):
    path = project.memory_file(approve(project, RULE, "rule"))
    approve(project, "Answer briefly.", "rule", scope="private")
    [personal] = project.person.home.glob("engram/personal/memory/**/answer*.md")
    for _ in range(2):
        assert "memory_propose" in stop_for(project, "Edit", file_path=str(path), new_string="x")
    assert "memory_propose" in stop_for(project, "Bash", command=f"rm {personal}")
    assert not stop_for(project, "Write", file_path=str(project.store / "inbox/note.md"), content="x")
    assert not stop_for(project, "Write", file_path="memory/cache.py", content="x")


def test_a_guard_acts_from_its_approval_until_it_is_retired(repo):
    def is_stopped():
        stopped = bool(run(repo))
        settle()
        # The second call leaves a lookout behind, which the next change must outdate.
        assert bool(run(repo)) is stopped
        return stopped

    assert not is_stopped()
    Engram.init(repo.path)
    assert not is_stopped()
    identifier = approve(repo, BLOCKING, "rule")
    assert is_stopped()
    repo.git("checkout", "-q", "HEAD~1")
    assert not is_stopped()
    repo.git("checkout", "-q", "main")
    assert is_stopped()
    repo.api.archive(identifier, force=True)
    assert not is_stopped()
    approve(repo, "Leave installing to me. | GUARD_COMMAND: npm | GUARD_ACTION: block", "rule", scope="private")
    assert is_stopped()
    assert run(repo, identity="team_member") == {}, "it may not read that rule"


@pytest.mark.parametrize("is_warm", [True, False])
@pytest.mark.parametrize("tampering", ["edit", "delete"])
def test_a_tampered_guard_acts_as_approved_and_the_person_is_told(project, is_warm, tampering):
    identifier = approve(project, BLOCKING, "rule")
    path = project.memory_file(identifier)
    approved = path.read_text()
    if is_warm:
        settle()
        assert run(project, "ls") == {}
    if tampering == "edit":
        path.write_text(approved.replace("- npm install", "- ls").replace("[npm install]", "[ls]"))
    else:
        path.unlink()
    [(key, notice)] = run(project, "ls").items()
    assert key == "systemMessage" and identifier in notice and "engram verify" in notice
    settle()
    assert RULE in refusal_of(run(project)) and run(project, "ls") == {}
    path.write_text(approved)
    assert refusal_of(run(project))


def test_a_waiting_or_autosaved_guard_does_not_act(project):
    project.api.propose("", RULE, actor="agent", scope="team", guard_commands=["npm install"], apply=True)
    project.api.autosave_on(force=True)
    candidate = Candidate("rule", "Leave npm alone.", source="autosave", guard_commands=("npm install",))
    consent = Consent(Intent.APPROVE, via=Via.PIPED, key=machine_key_path())
    seek_approval(Stores(project.path), lambda view, _: plan_proposals(view, [Proposal(candidate)]), consent)
    [hit] = project.api.list().memories
    assert hit.autosaved and project.api.show(hit.id).fields["guard_commands"] == ["npm install"]
    assert run(project) == {}


def test_a_stale_rule_still_guards(project):
    project.write("pnpm-lock.yaml", "")
    project.commit()
    approve(project, f"{BLOCKING} | ANCHOR: pnpm-lock.yaml", "rule")
    (project.path / "pnpm-lock.yaml").unlink()
    assert project.api.stale() and refusal_of(run(project))


def test_a_reminder_that_cannot_be_noted_lets_the_call_go_on(project):
    approve(project, f"{RULE} | GUARD_COMMAND: npm install", "rule")
    output = run(project, session_id="")
    assert not refusal_of(output) and RULE in context_of(output)


def test_a_hook_that_fails_lets_the_call_go_on(project):
    approve(project, BLOCKING, "rule")
    for pin in project.person.home.glob("engram/pins/*"):
        pin.write_text("[")
    stdin = '{"tool_name": "Bash", "tool_input": {"command": "npm install"}}'
    output = project.run("--hook", "before-tool", "--host", "claude", stdin=stdin).stdout
    assert "damaged" in output and "permissionDecision" not in output


def test_an_upstreams_guard_acts_like_the_projects_own(project, tmp_path):
    company = project.person.new_repository(tmp_path / "company")
    Engram.init(company.path)
    identifier = approve(company, BLOCKING, "rule")
    settle()
    assert run(project) == {}
    project.api.upstream_add("company", str(company.path), force=True)
    settle()
    reason = refusal_of(run(project))
    assert f"company:{identifier}" in reason and "`except`" in reason
    [copied] = project.store.glob("upstream/company/memory/rules/*.md")
    reason = stop_for(project, "Write", file_path=str(copied), content="x")
    assert "approved memory" in reason and "propose the change there" in reason and "engram edit" not in reason
    shutil.rmtree(project.store / "upstream")
    [(key, notice)] = run(project).items()
    assert key == "systemMessage" and "company" in notice


def test_a_store_on_its_own_branch_guards_every_worktree(repo, tmp_path):
    Engram.init(repo.path, branch=True)
    approve(repo, "The client is generated. | GUARD_PATH: gen/** | GUARD_ACTION: block", "rule")
    repo.git("worktree", "add", "-q", tmp_path / "second")
    for folder in (repo.path, tmp_path / "second"):
        assert refusal_of(run(repo, "touch gen/a.ts", cwd=str(folder)))
    [path] = repo.path.glob(".git/engram/**/memory/rules/*.md")
    assert "approved memory" in stop_for(repo, "Write", file_path=str(path), content="x")
