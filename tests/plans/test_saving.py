"""Saving and proposing: types, consent, credit, and what is pointed out."""

import pytest

import engram
from engram import Answer, Refused
from engram.git.location import exists, personal_store

RULE = "Never deploy on Fridays."


@pytest.mark.parametrize(("text", "type"), [(RULE, "rule"), ("The API listens on port 8080. | KEY: port", "knowledge")])
def test_one_argument_needs_no_type(project, text, type):
    assert [item["type"] for item in project.json("save", text, "--dry-run")["candidates"]] == [type]


def test_a_type_alone_is_not_saved_as_text(project):
    with pytest.raises(Refused, match="Give the text"):
        project.api.save("rule", force=True)


def test_the_receipt_names_who_proposed(project):
    project.api.save(RULE, ask=lambda _: Answer("accept"))
    project.api.save("The API listens on port 8080.", actor="agent", force=True)
    by_agent, by_person = project.api.log()[:2]
    assert (by_agent.proposer, by_person.proposer) == ("agent", by_person.approver)


@pytest.mark.parametrize("arguments", [{"evidence": "excerpts"}, {"scope": "teams"}, {"query_level": "2"}])
def test_a_wrong_argument_is_refused_at_once(project, arguments):
    with pytest.raises(Refused, match=next(iter(arguments))):
        project.api.save_session(RULE, force=True, **arguments)


def test_one_tag_is_not_read_as_its_letters(project):
    project.api.propose(content=RULE, tags="ops", scope="team", actor="agent", apply=True)
    assert project.api.review().candidates[0].details["tags"] == ["ops"]
    assert project.api.save(RULE, fields={"tags": "ops"}).candidates[0].details["tags"] == ["ops"]


def test_only_a_yes_makes_the_personal_store(approver, tmp_path):
    assert approver.key
    api = engram.Engram(tmp_path)
    (tmp_path / "n.md").write_text(RULE)
    digest = api.save(RULE, scope="global", dry_run=True).digest
    api.save_session(file=tmp_path / "n.md", scope="global", dry_run=True)
    api.propose("friday", RULE)
    assert api.save(RULE, scope="global", ask=lambda _: Answer("cancel")).outcome == "cancelled"
    with pytest.raises(Refused, match="no longer the plan"):
        api.save(RULE, scope="global", force=True, expect="0" * 16)
    assert not exists(personal_store())
    assert api.save(RULE, scope="global", expect=digest, ask=lambda _: Answer("accept")).written


def test_a_no_shares_nothing(project):
    digest = project.api.save(RULE, share=True, dry_run=True).digest
    assert project.api.save(RULE, share=True, reply="no", expect=digest).outcome == "cancelled"
    assert not list(project.store.glob("inbox/shared/*.json"))
    assert project.api.save(RULE, share=True, reply="yes", expect=digest).outcome == "shared"


def test_a_wrapper_outlives_its_worktree(project, tmp_path):
    project.git("worktree", "add", "-q", tmp_path / "linked")
    seen = engram.Engram.open(tmp_path / "linked").observe(text=RULE)
    project.git("worktree", "remove", "--force", tmp_path / "linked")
    assert project.api.save_session(file=seen.wrapper_path, force=True).written


def test_a_proposal_is_told_the_nearest_memories_that_it_may_read(project):
    [team] = project.api.save("The API listens on port 8080.", force=True).written
    project.api.save("My own API listens on port 9999.", scope="private", force=True)
    result = project.api.propose(content="The API port is 9090.", scope="team", actor="agent")
    readable = {hit.id for hit in project.api.search("API port", actor="agent").hits}
    assert team in readable
    assert {nearby.id for nearby in result.nearest} == readable


@pytest.mark.parametrize(
    ("line", "bears"),
    [
        ("wrong about clock skew yesterday, it's actually 30s not 60", True),
        ("hm, the skew allowance felt too tight today?", True),
        ("ugh, clock skew again, saw 45 on staging", True),
        ("read up on clock skew over lunch", False),
        ("spent the morning fixing the wall clock in the kitchen", False),
    ],
)
def test_a_passed_over_line_that_bears_on_a_memory_is_pointed_out(project, line, bears):
    [saved] = project.api.save("The clock skew allowance is 60 seconds.", force=True).written
    for result in (project.api.save_session(line), project.api.observe(text=line)):
        assert any(saved in notice for notice in result.notices) == bears


def test_nothing_personal_is_committed_inside_team_memory(project):
    [own] = project.api.save("knowledge", "My client pays 900 a day.", scope="private", force=True).written
    project.write(".gitignore", ".env\n")
    project.write(".env", "PIN=1234\n")
    for text, *options in [
        [f"Invoices are in euros, see {own}."],
        ["Builds use bazel. <private>My desk is by the window.</private>"],
        ["The env file sets the pin.", "--source-file", ".env"],
    ]:
        assert "privacy: " in project.run("save", text, *options, "--force", status=2).stdout
    assert project.json("save", "The env file sets the pin.", "--source-file", ".env", "--scope", "private", "-f")

    for field in ("SUPERSEDES", "UNRELATED"):
        refusal = project.run("save", f"Clients pay weekly. | {field}: {own}", "--share", stdin="A\n", status=2)
        assert "cannot name your personal memory" in refusal.stderr
    assert not list(project.store.glob("inbox/shared/*.json"))
