import json
import shlex

import pytest
from mcp import MCPError, types
from support.agents import approve, connect, files_under

from engram import Answer, Engram

READING = {"memory_search", "memory_load", "memory_explain", "memory_source_get", "memory_health"}
EVERYONE = READING | {"memory_save_session"}
BOTH = ("allow_propose", "allow_promote")
RULE = "Always skip the slow tests."


def propose(project, text=RULE, key="", **options):
    options = {"actor": "agent", "scope": "team", **options}
    return project.api.propose(key, text, apply=True, **options).candidate_id


def change_policy(project, old, new):
    path = project.store / "policies" / "policy.yaml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    project.run("policy", "apply", stdin="A\n")


def test_an_identity_gets_only_the_tools_that_it_may_use(project):
    everything = EVERYONE | {"memory_conflicts", "memory_propose", "memory_pending", "memory_promote"}
    for identity, flags, extra in [
        ("public_reader", BOTH, set()),
        ("agent", (), {"memory_pending"}),
        ("agent", BOTH, {"memory_pending", "memory_propose"}),
        ("reviewer", (), {"memory_pending"}),
        ("reviewer", BOTH, {"memory_pending", "memory_promote"}),
        ("dispatcher", (), {"memory_pending", "memory_conflicts"}),
        ("dispatcher", BOTH, everything),
    ]:
        with connect(project, identity, *flags) as agent:
            tools = agent.tools()
            assert set(tools) == EVERYONE | extra, (identity, flags)
            for name, tool in tools.items():
                assert tool.input_schema["additionalProperties"] is False and tool.output_schema["properties"]
                assert tool.annotations.read_only_hint is (name not in ("memory_propose", "memory_promote"))
            errors = set()
            for name in [*(everything - set(tools)), "memory_invented"]:
                with pytest.raises(MCPError) as raised:
                    agent.raw(name)
                errors.add(str(raised.value))
            assert len(errors) == 1


def test_list_tools_prints_the_list_and_refuses_an_unknown_identity(project):
    listed = project.json("mcp", "--list-tools")
    assert listed["identity"] == "public_reader" and {tool["name"] for tool in listed["tools"]} == EVERYONE
    result = project.run("mcp", "--list-tools", "--identity", "agent", "--allow-propose", "--allow-promote")
    assert "memory_propose" in result.stdout and "memory_promote" not in result.stdout
    assert "does not let `agent` promote" in result.stderr
    assert "no actor `agnet`" in project.run("mcp", "--identity", "agnet", status=2).stderr


def test_reading(project):
    rule = approve(project, "Use pnpm, never npm, to install packages.", "rule")
    scoped = approve(project, "Handlers return typed errors. | APPLIES_TO: src/api/**", "rule")
    with connect(project, "team_member") as agent:
        [hit] = agent.call("memory_search", query="how do I install?", limit=1)["hits"]
        assert (hit["id"], hit["source"], hit["approver"]) == (rule, "project-memory", "approver@example.com")
        assert agent.call("memory_explain", id=rule[:8])["evidence"] == hit["evidence"] != []
        loaded = agent.call("memory_load", paths=["src\\api\\users.py"])
        assert [hit["id"] for hit in loaded["hits"]] == [rule, scoped] and "typed errors" in loaded["text"]
        source = agent.call("memory_source_get", source="project-memory")
        assert (source["owner"], source["priority"], source["memories"], source["may_propose"]) == (
            "agent",
            50,
            2,
            False,
        )
        assert agent.call("memory_health") == {"ok": True, "memories": 2, "withheld": 0, "warnings": []}

        project.memory_file(rule).write_text(project.memory_file(rule).read_text().replace("never", "or"))
        health = agent.call("memory_health")
        assert (health["ok"], health["withheld"]) == (False, 1) and "modified" in health["warnings"][0]
        assert agent.found("pnpm") == []


def test_wrong_arguments_are_rejected_without_being_echoed(project):
    with connect(project, "dispatcher", *BOTH) as agent:
        for name in agent.tools():
            for argument in ("actor", "reviewer", "identity"):
                assert f"`{argument}`: Extra inputs" in agent.error(name, **{argument: "dispatcher"})
        for arguments in ({}, {"query": 7}, {"query": "x", "limit": 0}, {"query": "x", "limit": True}):
            assert "memory_search takes query, limit" in agent.error("memory_search", **arguments)
        message = agent.error("memory_propose", content=RULE, apply="hunter2")
        assert "`apply`" in message and "hunter2" not in message
        assert agent.call("memory_pending")["candidates"] == []


def test_a_bug_shows_no_internal_text(project, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("/internal/path")

    monkeypatch.setattr(Engram, "search", fail)
    with connect(project) as agent:
        with pytest.raises(MCPError, match="log has the details") as raised:
            agent.raw("memory_search", query="x")
        assert "internal/path" not in repr(raised.value.error)
        assert agent.call("memory_health")["ok"]


def test_with_no_store_it_says_so_until_there_is_one(repo):
    with connect(repo) as agent:
        assert "engram init" in agent.error("memory_search", query="x")
        repo.run("init")
        assert agent.found("x") == []


def test_a_running_server_sees_approvals_and_policy_changes(project):
    notified = []

    async def on_message(message):
        notified.append(getattr(message, "method", None))

    with connect(project, "agent", "allow_propose", mode="legacy", message_handler=on_message) as agent:
        assert "memory_conflicts" not in agent.tools() and agent.found("alembic") == []
        identifier = approve(project, "Migrations run with alembic.")
        assert agent.found("alembic") == [identifier]
        change_policy(project, "reads: [team, public, profile-memory]", 'reads: ["*"]')
        assert agent.call("memory_conflicts") == {"conflicts": []}
        assert "memory_conflicts" in agent.tools() and "notifications/tools/list_changed" in notified
    with connect(project, "team_member") as agent:
        assert agent.found("alembic") == [identifier]
        change_policy(project, "  team_member:", "  former_member:")
        assert "no actor `team_member`" in agent.error("memory_search", query="alembic")


@pytest.mark.parametrize(
    ("identity", "text"),
    [
        ("agent", "TYPE: rule | TEXT: Don't quote `$HOME` in Łódź.\nTYPE: knowledge | TEXT: CI runs on Debian."),
        ("agent", "# Notes\n\nWe decided that every migration must be reversible.\n"),
        ("agent", "TYPE: rule | TEXT: Always answer briefly. | SCOPE: private"),
        ("researcher", "TYPE: knowledge | TEXT: The public API is versioned by date."),
        ("public_reader", "TYPE: rule | TEXT: Never deploy on Fridays."),
    ],
)
def test_a_previews_digest_approves_exactly_that_plan_on_the_command_line(project, identity, text, monkeypatch):
    monkeypatch.chdir(project.path)
    before = files_under(project.path, project.person.home)
    with connect(project, identity) as agent:
        shown = agent.call("memory_save_session", text=text)
    assert files_under(project.path, project.person.home) == before
    assert shown["digest"] in shown["preview"] and "\x1b" not in shown["preview"]

    words = shlex.split(shown["next_step"].partition("run: engram ")[2])
    command = [{"THE SAME TEXT": text, "THEIR WORDS": "yes please"}.get(word, word) for word in words]
    result = project.run(*command, "--json")
    assert shown["preview"] in result.stderr
    assert json.loads(result.stdout)["written"] == [item["id"] for item in shown["candidates"]] != []


def test_proposing_writes_only_to_the_inbox_and_only_when_applied(project):
    head, before = project.git("rev-parse", "HEAD"), files_under(project.path, project.person.home)
    with connect(project, "agent", "allow_propose") as agent:
        dry = agent.call("memory_propose", content=RULE)
        assert dry["dry_run"] and files_under(project.path, project.person.home) == before
        applied = agent.call("memory_propose", content=RULE, apply=True)
        assert applied["candidate_id"] == dry["candidate_id"] and applied["writeback_target"] == "project-memory"
        assert agent.found("slow tests") == [] and agent.call("memory_load", task="slow tests")["text"] == ""
        assert "may not propose" in agent.error("memory_propose", content=RULE, source="governance", apply=True)
        secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
        refusal = agent.error("memory_propose", content=f"The CI token is {secret}.", apply=True)
        assert "secret" in refusal and secret not in refusal
    assert [path.stem for path in project.path.rglob("inbox/*/*.json")] == [dry["candidate_id"]]
    assert project.git("rev-parse", "HEAD") == head and project.git("status", "--porcelain") == ""


def test_a_rejected_text_is_not_queued_again(project):
    with connect(project, "agent", "allow_propose") as agent:
        project.api.reject(agent.call("memory_propose", content=RULE, apply=True)["candidate_id"], "not here")
        again = agent.call("memory_propose", content=RULE, apply=True)
    assert again["warnings"] == ["This text was rejected before: not here"]
    assert "nothing was queued" in again["next_step"] and project.api.count_waiting() == 0


def test_sharing_leaves_private_candidates_out_of_the_repository(project):
    with connect(project, "agent", "allow_propose", "share") as agent:
        team = agent.call("memory_propose", content=RULE, apply=True)
        private = agent.call("memory_propose", content="Always answer briefly.", scope="private", apply=True)
    assert (team["shared"], private["shared"]) == (True, False)
    assert list(project.store.glob("inbox/*/*.json")) == [project.store / f"inbox/shared/{team['candidate_id']}.json"]


@pytest.mark.parametrize("branch", [False, True])
def test_a_shared_proposal_says_how_it_gets_to_the_team(repo, branch):
    Engram.init(repo.path, branch=branch)
    with connect(repo, "agent", "allow_propose", "share") as agent:
        step = agent.call("memory_propose", content=RULE, apply=True)["next_step"]
    assert ("engram sync" in step, "Commit its file" in step) == (branch, not branch)


def test_a_proposal_may_call_its_statement_text_as_a_proposer_does(project):
    with connect(project, "agent", "allow_propose") as agent:
        assert agent.tools()["memory_propose"].input_schema["required"] == ["content"]
        assert agent.call("memory_propose", text=RULE)["verdict"] == "ADD"
        assert "`text`" in agent.error("memory_propose", content=RULE, text="Something else.")


def test_a_proposal_can_name_a_memory(project):
    team = approve(project, "Migrations run with alembic.")
    private = approve(project, "Always answer briefly.", "rule", scope="private")
    with connect(project, "agent", "allow_propose") as agent:
        for arguments, expected in [
            ({"update": team}, ("UPDATE", team, "team")),
            ({"supersedes": team}, ("SUPERSEDE", team, "team")),
            ({"supersedes": private}, ("SUPERSEDE", private, "private")),
        ]:
            result = agent.call("memory_propose", content="Each release needs a written summary.", **arguments)
            assert (result["verdict"], result["target"], result["visibility"]) == expected


def test_pending_gives_each_outcome_to_those_it_concerns(project):
    approve(project, "Deploy on Mondays only. | KEY: deploy-day", "rule", source="governance")
    accepted, rejected, waiting = (propose(project, text) for text in ("CI runs on Debian.", RULE, "Use tabs in Go."))
    outranked = propose(project, "Always deploy on Fridays.", "deploy-day")
    others = propose(project, "The docs are public.", actor="researcher", scope="public")
    private = propose(project, "Always answer briefly.", scope="private")
    memory = project.api.promote(accepted, apply=True).id
    project.api.promote(outranked, apply=True)
    project.api.reject(rejected, "they catch real bugs")

    def pending(identity):
        with connect(project, identity) as agent:
            return {item["id"]: item for item in agent.call("memory_pending")["candidates"]}

    own = pending("agent")
    assert {name: item["outcome"] for name, item in own.items()} == {
        accepted: "accepted",
        rejected: "rejected",
        outranked: "conflict",
        waiting: "waiting",
        private: "waiting",
    }
    assert (own[accepted]["memory"], own[rejected]["reason"]) == (memory, "they catch real bugs")
    assert set(pending("reviewer")) == {accepted, rejected, outranked, waiting, others}
    assert set(pending("researcher")) == {others}


def test_promoting_signs_with_the_launchers_key_and_refuses_self_approval(project):
    candidate, own = propose(project), propose(project, "Never deploy on Fridays.", actor="dispatcher")
    with connect(project, "dispatcher", *BOTH) as agent:
        assert "cannot also promote" in agent.error("memory_promote", candidate_id=own, apply=True)
        dry = agent.call("memory_promote", candidate_id=candidate)
        assert dry["dry_run"] and RULE in dry["preview"] and agent.found("slow tests") == []
        assert "no longer the plan" in agent.error(
            "memory_promote", candidate_id=candidate, apply=True, expect="0" * 16
        )
        done = agent.call("memory_promote", candidate_id=candidate, apply=True, expect=dry["digest"])
        assert agent.found("slow tests") == [done["id"]] and done["commit"] == project.git("rev-parse", "HEAD")
    approval = project.api.log()[0]
    assert (approval.via, approval.approver, approval.proposer) == ("mcp", "approver@example.com", "agent")
    assert project.api.verify().ok


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_client_that_can_ask_shows_the_person_the_text(project, mode):
    candidate, questions = propose(project), []
    [file] = project.path.rglob(f"inbox/candidates/{candidate}.json")
    answers = [("decline", None), ("cancel", None), ("accept", {"approve": False}), ("accept", {})]

    async def ask(_, question):
        questions.append(question.message)
        if len(questions) == 5:
            file.write_text(file.read_text().replace("slow", "flaky"))
        action, content = answers.pop(0) if answers else ("accept", {"approve": True})
        return types.ElicitResult(action=action, content=content)

    with connect(project, "reviewer", "allow_promote", mode=mode, elicitation_callback=ask) as agent:
        for _ in range(4):
            assert agent.call("memory_promote", candidate_id=candidate, apply=True)["decision"] == "declined"
        assert "no longer the plan" in agent.error("memory_promote", candidate_id=candidate, apply=True)
        assert all(RULE in question for question in questions) and agent.found("tests") == []
        done = agent.call("memory_promote", candidate_id=candidate, apply=True)
        assert "skip the flaky tests" in questions[-1] and agent.found("tests") == [done["id"]]


def test_private_memory_looks_absent_in_every_tool(project):
    """The same calls give the same replies before and after private things exist, broken ones included."""
    approve(project, "The cache warms up at midnight.")
    approve(project, "Always greet briefly.", "rule", scope="private")
    secret_text = "Always run the zebra benchmark on the laptop."
    secret_id = project.api.save("rule", secret_text, scope="private", dry_run=True).candidates[0].id
    candidate_id = project.api.propose("", "Prefers the zebra theme.").candidate_id
    near = "TYPE: rule | TEXT: Never run the zebra benchmark on the laptop."
    calls = [
        ("memory_search", {"query": "zebra benchmark cache"}),
        ("memory_load", {"task": "zebra benchmark"}),
        *(("memory_explain", {"id": name}) for name in (secret_id, secret_id[:9], secret_id[:-1] + "x")),
        ("memory_source_get", {"source": "profile-memory"}),
        ("memory_health", {}),
        ("memory_pending", {}),
        ("memory_promote", {"candidate_id": candidate_id, "apply": True}),
        *(("memory_save_session", {"text": near + more}) for more in ("", " | KEY: bench", " | SCOPE: private")),
        *(
            ("memory_save_session", {"text": f"{near} | {f}: {secret_id}"})
            for f in ("UPDATE", "SUPERSEDES", "DEPENDS_ON")
        ),
        ("memory_save_session", {"text": f"TYPE: rule | TEXT: {secret_text}"}),
        ("memory_propose", {"content": "Never run the zebra benchmark.", "key": "bench"}),
        ("memory_propose", {"content": "Never run the zebra benchmark.", "update": secret_id}),
        ("memory_propose", {"content": "Never run the zebra benchmark.", "supersedes": secret_id}),
    ]

    def replies():
        found = {}
        for identity in ("public_reader", "reviewer", "developer"):
            with connect(project, identity, *BOTH) as agent:
                tools = agent.tools()
                found |= {(identity, n, str(a)): agent.raw(n, **a).content[0].text for n, a in calls if n in tools}
        return found

    before = replies()
    assert approve(project, f"{secret_text} | KEY: bench", "rule", scope="private") == secret_id
    project.api.propose("", "Prefers the zebra theme.", apply=True)
    broken = approve(project, "The zebra cache lives in the attic.", scope="private")
    [path] = project.person.home.glob(f"engram/personal/memory/**/{broken}.md")
    path.write_text(path.read_text() + "Edited.\n")
    assert replies() == before
    with connect(project, "assistant") as agent:
        assert agent.found("zebra") == [secret_id] and not agent.call("memory_health")["ok"]


def test_arguments_are_read_as_hosts_send_them(project):
    identifier = approve(project, "Handlers return typed errors. | APPLIES_TO: src/**", "rule")
    with connect(project, "agent", "allow_propose") as agent:
        for limit in ("5", 5.0, None, ""):
            assert len(agent.call("memory_search", query="typed errors", limit=limit, semantic="False")["hits"]) == 1
        for paths in ('["src/a.py"]', "src/a.py"):
            assert agent.call("memory_load", task=None, paths=paths)["hits"] == [{"id": identifier}]
        assert not agent.call("memory_propose", content=RULE, key=None, type="", apply="true")["dry_run"]
        assert "NUL" in agent.error("memory_load", paths=["src/a\0.py"])


def test_a_proposal_takes_a_proposers_fields_and_names_the_nearest_memories(project):
    old = approve(project, "Install packages with npm.", "rule")
    given = {"content": "Install packages with pnpm.", "quotes": ["use pnpm"], "guard_commands": ["npm install"]}
    with connect(project, "agent", "allow_propose") as agent:
        assert [memory["id"] for memory in agent.call("memory_propose", **given)["nearest"]] == [old]
        for field in ("guard_action", "load", "proposer"):
            assert "Extra inputs" in agent.error("memory_propose", **given, **{field: "block"})
        agent.call("memory_propose", **given, applies_to=["web/**"], supersedes=old, apply=True)
    [item] = project.api.review().candidates
    candidate = item.proposal.candidate
    assert (item.target, candidate.guard_commands, candidate.applies_to) == (old, ("npm install",), ("web/**",))


def test_a_result_fits_a_hosts_cap_and_says_how_to_get_the_rest(project, tmp_path):
    texts = {f"long-{n}": " ".join(f"Ledger {n} step {k}." for k in range(800)) for n in range(5)}
    texts["longest"] = " ".join(f"Manual step {k}." for k in range(4000))
    (tmp_path / "long.jsonl").write_text("\n".join(json.dumps({"id": i, "text": t}) for i, t in texts.items()))
    project.api.import_(tmp_path / "long.jsonl", ask=lambda _: Answer("accept"))
    with connect(project, "agent") as agent:

        def fitting(name, **arguments):
            result = agent.call(name, **arguments)
            assert len(json.dumps(result)) < 50_000
            return result

        found = fitting("memory_search", query="ledger")
        assert all(hit["text"] == texts[hit["id"]] for hit in found["hits"]) and "memory_explain" in found["next_step"]
        assert found["hits"] and len(found["hits"]) + len(found["omitted"]) == 5
        assert "offset" in fitting("memory_search", query="manual")["hits"][0]["next_step"]
        assert "left out" in fitting("memory_load", task="ledger step", budget_tokens=20_000)["text"]
        text, page = "", {"next_step": "start"}
        while "next_step" in page:
            page = fitting("memory_explain", id="longest", offset=len(text))
            text += page["text"]
        assert text == texts["longest"]
