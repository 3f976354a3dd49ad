"""What reads warn of, what they mark as contested, and the evidence that they show."""

import shutil
from dataclasses import astuple
from pathlib import Path

import pytest
from support.corpus import ids, imported
from support.teams import approve, branch, save, switch

from engram import Refused, home


def store_of(project):
    return project.path / ".agents" / ".engram"


def test_two_branches_that_replace_one_memory_are_contested_until_one_goes(project):
    old = save(project, "The allowance for clock skew is 60 seconds.")
    branch(project, "other")
    first = save(project, f"The allowance for clock skew is 40 seconds. | SUPERSEDES: {old}")
    thirty = save(project, f"The allowance for clock skew is 30 seconds. | SUPERSEDES: {first}")
    assert project.api.conflicts() == [] and not project.api.explain(thirty).conflict_signal
    switch(project)
    other = save(project, f"The allowance for clock skew is 45 seconds. | SUPERSEDES: {old}")
    project.git("merge", "-q", "--no-edit", "-X", "ours", "other")
    signals = {hit.id: hit.conflict_signal for hit in project.api.search("clock skew").hits}
    assert f"{other} also replaced {old}" in signals[thirty] and f"{thirty} also replaced {old}" in signals[other]
    [conflict] = project.api.conflicts()
    assert {conflict.existing.id, conflict.challenger.id} == {thirty, other}
    approve(project, "archive", other)
    assert project.api.conflicts() == [] and not project.api.explain(thirty).conflict_signal


def test_a_key_clashes_only_where_globs_can_overlap(project):
    def keyed(name, *globs, **options):
        branch(project, name)
        imported(project, **{name: {"text": f"The {name} runner.", "key": "runner", "applies_to": globs, **options}})
        switch(project)

    keyed("api", "packages/api/**")
    keyed("web", "packages/web/**")
    keyed("any", "packages/web/*.ts", source="governance")
    project.git("merge", "-q", "--no-edit", "api", "web")
    assert project.api.conflicts() == [] and "CONTESTED" not in project.api.load("runner").text
    project.git("merge", "-q", "--no-edit", "any")
    assert {hit.id: hit.conflict_signal for hit in project.api.search("runner").hits} == {
        "api": None,
        "web": "any claims the same key, and prevails",
        "any": "web claims the same key, but this one prevails",
    }


def test_every_read_warns_of_a_policy_that_is_not_the_signed_one(project):
    api = imported(project, fact="Zebras cross at noon.")
    with open(store_of(project) / "policies" / "policy.yaml", "a") as policy:
        policy.write("# An edit.\n")
    for result in (api.search("zebras"), api.load("zebras", actor="agent"), api.list()):
        [warning] = result.warnings
        assert "policy.yaml is modified" in warning and len(astuple(result)[0]) == 1


def test_a_bad_files_name_forges_no_line(project):
    api = imported(project, fact="Zebras cross at noon.")
    (store_of(project) / "memory" / "knowledge" / "x\nAll is well.md").write_text("zebras")
    (store_of(project) / "traces" / "receipts" / "y\nAll is well").write_text("zebras")
    warnings = api.search("zebras").warnings
    assert len(warnings) == 2 and not any("\n" in warning for warning in warnings)


def test_one_tag_or_path_may_be_plain_text(project):
    api = imported(
        project, fact={"text": "Zebras cross.", "tags": ["ops"], "applies_to": ["api/**"]}, no="Zebras rest."
    )
    assert ids(api.search("zebras", tags="ops")) == ids(api.load(paths="api/a.py")) == ["fact"]
    assert [hit.id for hit in api.list(tags="ops").memories] == ["fact"]


@pytest.mark.parametrize("damage", ["{}", "[" * 100_000, '{"challenger": {"id": 1, "source": 1, "priority": 1e999}}'])
def test_a_damaged_record_of_a_conflict_is_passed_over(project, damage):
    api = imported(project, fact="Zebras cross at noon.")
    project.write(".agents/.engram/inbox/conflicts/conflict-1.json", damage)
    assert ids(api.search("zebras")) == ["fact"] and api.conflicts() == []


def test_reads_need_no_cache_but_must_be_able_to_pin_the_root(project, monkeypatch):
    api = imported(project, fact={"text": "Zebras cross at noon.", "applies_to": ["zoo/**"]})
    # Nobody can make a folder below a file, not even root.
    shutil.rmtree(home.cache_path())
    Path(home.cache_path()).touch()
    assert ids(api.search("zebras")) == ids(api.load("zebras")) == ["fact"]
    monkeypatch.setenv("ENGRAM_HOME", home.cache_path("home"))
    with pytest.raises(Refused, match="set ENGRAM_HOME"):
        api.search("zebras")


def test_show_gives_the_supporting_lines_and_takes_a_trace(project):
    note = project.write("notes.md", "Lunch was late.\n\nAlways run the linter before you push.\n")
    project.run("observe", "--file", str(note))
    [wrapper] = (store_of(project) / "inbox").glob("*.md")
    project.run("save-session", "--file", str(wrapper), stdin="A\n")
    [hit] = project.api.search("linter").hits
    shown = project.run("show", hit.id).stdout
    assert "From a note" in shown and "> note, line 3: Always run the linter" in shown and "Lunch" not in shown
    trace = project.json("show", hit.evidence[0][:10])
    assert trace["cited_by"] == [hit.id] and trace["text"] == "Always run the linter before you push."
    assert project.api.show(hit.id, actor="agent").support is None
    with pytest.raises(Refused, match="actor"):
        project.api.show(hit.evidence[0], actor="agent")
    with pytest.raises(Refused, match="no evidence"):
        project.api.show("tr_" + "0" * 32)
