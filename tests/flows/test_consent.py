"""Verdicts as they reach the store, and each way of saying yes."""

import json

import pytest

from engram import Answer, Refused

POOL = "The database pool holds 10 connections."
BIGGER_POOL = "The database pool holds 20 connections."
RULE = "Run the linter before every commit."
LONGER_RULE = "Run the linter before every commit, and fix all its warnings."


def saved(api, text, kind="knowledge"):
    [identifier] = api.save(kind, text, force=True).written
    return identifier


def test_an_update_keeps_the_id_and_gathers_evidence(project):
    identifier = saved(project.api, f"{RULE} | TAGS: lint", "rule")
    output = project.run("save", "rule", LONGER_RULE, stdin="A\n").stdout

    assert f"Verdict: UPDATE {identifier}" in output and "fix all its warnings" in output.split("{+")[1]
    hit = project.api.explain(identifier)
    assert (hit.text, hit.revision, len(hit.evidence), hit.tags) == (LONGER_RULE, 2, 2, ["lint"])


def test_a_named_update_drops_nothing(project):
    identifier = saved(project.api, POOL)
    project.api.save("knowledge", f"Workers get their own. | UPDATE: {identifier[:12]}", force=True)
    assert project.api.explain(identifier).text == f"{POOL}\n\nWorkers get their own."


@pytest.mark.parametrize("successor", [BIGGER_POOL, "We use a proxy. | SUPERSEDES: {}", "We use a proxy. | key: POOL"])
def test_superseding_links_both_ways_and_archives(project, successor):
    old = saved(project.api, f"{POOL} | KEY: pool")
    new = project.save(successor.format(old))

    fields = project.api.show(old).fields
    assert (fields["lifecycle"], fields["superseded_by"]) == ("superseded", new)
    assert project.api.show(new).fields["supersedes"] == [old]
    assert project.memory_file(old).parent.name == "archive"
    assert [hit.id for hit in project.api.list().memories] == [new] and project.api.verify().ok


def test_a_batch_is_compared_with_itself(project):
    lines = [RULE, RULE, LONGER_RULE]
    plan = project.api.save_session("\n".join(f"TYPE: rule | TEXT: {line}" for line in lines), force=True)
    assert [item.verdict for item in plan.candidates] == ["ADD", "NOOP", "UPDATE"]
    assert [hit.text for hit in project.api.list().memories] == [LONGER_RULE] and project.api.verify().ok


def test_a_wrong_verdict_can_be_made_a_plain_add_at_the_prompt(project):
    saved(project.api, POOL)
    project.run("save", "knowledge", BIGGER_POOL, stdin="N 1\nA\n")
    assert sorted(hit.text for hit in project.api.list().memories) == [POOL, BIGGER_POOL]


def test_force_defers_a_supersede_and_writes_the_rest(project):
    old = saved(project.api, POOL)
    plan = project.json("ss", f"TYPE: knowledge | TEXT: {BIGGER_POOL}\nTYPE: rule | TEXT: {RULE}", "-f")

    assert (len(plan["written"]), len(plan["deferred"])) == (1, 1)
    assert project.found("database pool") == [old]
    assert project.json("review", "--force")["written"] == []
    assert project.json("review", stdin="A\n")["written"] == plan["deferred"] == project.found("database pool")
    assert project.json("review")["candidates"] == []


@pytest.mark.parametrize("answer", ["DEPENDS_ON: {}", "LEVEL: advanced", "UPDATE: {}", "UNRELATED: all"])
def test_force_pauses_until_hints_are_answered(project, answer):
    old = saved(project.api, "Migrations run with alembic.")
    batch = f"TYPE: knowledge | TEXT: {POOL}\nTYPE: rule | TEXT: Alembic migrations that add a column need a default."

    paused = project.api.save_session(batch, force=True)

    assert (paused.exit_status, paused.written) == (3, []) and answer.format(old) in paused.message
    assert len(project.api.save_session(f"{batch} | {answer.format(old)}", force=True).written) == 2


def test_unrelated_facts_never_pause_force(project):
    facts = [
        POOL,
        RULE,
        "Invoices are sent on the first of the month.",
        "The mobile app is written in Kotlin.",
        "The web app is deployed from the release branch.",
        "Logs are kept for 30 days.",
        "The database is backed up every night.",
        "Run the end-to-end tests with Playwright.",
    ]
    assert all(saved(project.api, fact) for fact in facts)


def test_expect_refuses_any_other_plan(project):
    digest = project.json("save", "knowledge", POOL, "--dry-run")["digest"]
    assert project.git("status", "--porcelain", "--ignored") == ""

    project.run("save", "knowledge", BIGGER_POOL, "-f", "--expect", digest, status=2)
    assert project.json("save", "knowledge", POOL, "-f", "--expect", digest)["written"]


def test_a_digest_does_not_outlive_the_verdict_that_was_shown(project):
    digest = project.api.save("rule", LONGER_RULE, dry_run=True).digest
    saved(project.api, RULE, "rule")
    with pytest.raises(Refused, match="no longer the plan"):
        project.api.save("rule", LONGER_RULE, force=True, expect=digest)


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("Yes!", "written"),
        ("save", "written"),
        ("yes, but say twenty", "paused"),
        ("audit", "paused"),
        (BIGGER_POOL, "paused"),
        ("don't save", "cancelled"),
        ("stop", "cancelled"),
    ],
)
def test_a_chat_reply_saves_only_on_a_plain_yes(project, reply, outcome):
    digest = project.api.save("knowledge", POOL).digest
    assert project.api.save("knowledge", POOL, reply=reply, expect=digest).outcome == outcome
    assert [approval.via for approval in project.api.log() if approval.changes] == ["chat"] * (outcome == "written")


def test_a_reply_needs_the_digest(project):
    assert "--expect" in project.run("save", "knowledge", POOL, "--reply", "yes", status=2).stderr


@pytest.mark.parametrize("setting", ["forbid", "digest"])
def test_the_policy_can_restrict_force(project, setting):
    policy = project.store / "policies" / "policy.yaml"
    policy.write_text(policy.read_text().replace("force: allow", f"force: {setting}"))
    project.run("policy", "apply", stdin="A\n")
    digest = project.api.save("knowledge", POOL).digest

    with pytest.raises(Refused, match="policy"):
        project.api.save("knowledge", POOL, force=True)
    project.run("save", "knowledge", POOL, "--reply", "yes", "--expect", digest, status=2 * (setting == "forbid"))


def test_last_n_sessions_means_the_query_level(project):
    plan = json.loads(project.run("ss", "-f", "last", "50", "sessions", "--json").stdout)
    assert plan["candidates"] == [] and "asked for 50" in plan["notices"][0]


@pytest.mark.parametrize(
    "consent",
    [
        {"force": True, "via": "banana"},
        {"force": "no"},
        {"dryrun": True, "share": True},
        {"reply": True, "expect": "0"},
        {"ask": "A"},
        {"ask": lambda _: True},
        {"ask": lambda _: Answer("maybe")},
        {"ask": lambda _: Answer("accept", (2,))},
        {"ask": lambda _: Answer("accept", "1")},
        {"ask": lambda _: Answer("add")},
        {"ask": lambda _: Answer("add", (1,))},
    ],
)
def test_consent_that_cannot_be_understood_is_refused(project, consent):
    with pytest.raises((Refused, TypeError)):
        project.api.save("knowledge", POOL, **consent)
    assert project.git("status", "--porcelain") == "" and project.api.list().memories == []


def test_approve_is_understood_as_accept(project):
    assert project.api.save("knowledge", POOL, ask=lambda _: Answer("approve")).written


def set_force(project, setting):
    policy = project.store / "policies" / "policy.yaml"
    policy.write_text(policy.read_text().replace("force: allow", f"force: {setting}"))
    project.api.policy_apply(force=True)


@pytest.mark.parametrize("setting", ["forbid", "digest"])
def test_force_governs_promote(project, setting):
    set_force(project, setting)
    candidate = project.api.propose("pool", POOL, scope="team", actor="agent", apply=True).candidate_id
    with pytest.raises(Refused, match="policy"):
        project.api.promote(candidate, apply=True)
    if setting == "digest":
        assert project.api.promote(candidate, apply=True, expect=project.api.promote(candidate).plan.digest).plan.commit


def test_force_governs_the_page_only_when_it_has_no_terminal(project, monkeypatch):
    set_force(project, "forbid")
    consent = {"ask": lambda _: Answer("accept"), "via": "web"}
    with pytest.raises(Refused, match="policy"):
        project.api.save("knowledge", POOL, **consent)

    monkeypatch.setattr("engram.approval.flow.has_terminal", lambda: True)
    assert project.api.save("knowledge", POOL, **consent).written and project.api.log()[0].via == "web"
