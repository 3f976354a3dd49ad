import json

import pytest

from engram import Engram, Refused
from engram.health import demo as runner


def files_under(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_the_flow_shows_real_output_and_touches_nothing_of_the_users(project, approver, tmp_path):
    (tmp_path / "scratch").mkdir()
    before = files_under(project.path, approver.home)
    environment = {
        "ENGRAM_STORE": str(project.store),
        "ENGRAM_KEY": str(approver.key),
        "GIT_DIR": str(project.path / ".git"),
        "TMPDIR": str(tmp_path / "scratch"),
    }
    result = json.loads(project.run("demo", "flow", "--json", environment=environment).stdout)
    commands = [step["text"] for step in result["steps"] if step["kind"] == "command"]
    assert result["ok"] and commands[0] == "engram init" and commands[-1] == "engram stats"
    assert any("NO MODEL" in step["text"] for step in result["steps"] if step["kind"] == "note")
    assert any("Verdict: ADD" in step["text"] for step in result["steps"])
    assert files_under(project.path, approver.home) == before and not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("name", ["correction", "personal-assistant", "multi-agent-team", "public-private"])
def test_each_scenario_holds(name):
    result = Engram.demo(name)
    assert result.ok and result.checks >= 5, result.steps[-3:]


@pytest.mark.parametrize(
    "play",
    [
        lambda stage: stage.check("There is a commit.", stage.quietly("git", "rev-list", "--all")),
        lambda stage: stage.run("engram", "verify"),
        lambda stage: stage.ask("list"),
    ],
)
def test_a_failed_check_stops_the_demo(monkeypatch, play):
    scenario = runner.Scenario("", lambda stage: (play(stage), stage.note("Not reached")))
    monkeypatch.setitem(runner.SCENARIOS, "failing", scenario)
    result = Engram.demo("failing")
    assert not result.ok and result.steps[-1].kind == "failed"


def test_the_leak_check_sees_into_git_objects(monkeypatch):
    def play(stage):
        stage.write("note.md", "A walrus")
        stage.quietly("git", "add", "note.md")
        (stage.project / "note.md").unlink()
        stage.check("It is gone.", not stage.repository_holds("walrus"))

    monkeypatch.setitem(runner.SCENARIOS, "leaking", runner.Scenario("", play))
    assert not Engram.demo("leaking").ok


def test_with_no_name_they_are_listed(repo):
    assert [demo["name"] for demo in repo.json("demo")["demos"]] == list(runner.SCENARIOS)
    with pytest.raises(Refused, match="multi-agent-team"):
        Engram.demo("nonesuch")
