"""An upstream's memory is served with the project's own, and is never written here."""

import shutil

import pytest
from support.corpus import ids, imported
from support.teams import approve

from engram import Engram, Refused
from engram.recall.load import version_of
from engram.recall.view import Stores


@pytest.fixture
def company(project, tmp_path):
    company = project.person.new_repository(tmp_path / "company")
    Engram.init(company.path, key=str(project.person.key))
    company.write("tools.md", "")
    company.commit()
    imported(
        company,
        pnpm={"type": "rule", "text": "Install with pnpm.", "key": "installer", "guard_commands": ["npm install"]},
        sql={"type": "rule", "text": "Name each column.", "applies_to": ["*.sql"], "depends_on": ["base"]},
        base={"text": "Databases are Postgres.", "anchors": ["tools.md"]},
        open={"text": "The logo is a zebra.", "source": "public-knowledge"},
    )
    imported(project, base="Our databases sleep at night.")
    approve(project, "upstream_add", "company", str(company.path))
    return company


def copy_of(project):
    return project.path / ".agents" / ".engram" / "upstream" / "company"


def test_it_is_searched_loaded_and_guards_under_its_name(project, company):
    api = project.api
    found = api.search("databases")
    assert sorted(ids(found)) == ["base", "company:base"] and found.warnings == []
    assert [hit.staleness_signal for hit in found.hits] == [None, None]
    assert ids(api.load(paths=["a.sql"], moment="file")) == ["company:base", "company:sql"]
    assert ids(api.load(moment="start"))[0] == "company:pnpm"
    assert [entry.id for entry in Stores(project.path).view("agent").guarded()] == ["company:pnpm"]
    assert api.show("company:pn").text == "Install with pnpm." and len(api.list().memories) == 5
    assert ids(api.search("logo databases", actor="public_reader")) == ["company:open"]
    assert "company:base" in ids(api.search("databases", at="HEAD"))
    known = list(map(version_of, api.load(moment="start").hits))
    assert api.load("thanks", moment="prompt", known=known).text == ""
    with pytest.raises(Refused, match="only read here"):
        api.archive("company:pnpm", force=True)


def test_a_shared_key_is_contested_and_except_ends_that(project, company):
    api = project.api
    known = [version_of(api.explain("company:pnpm"))]
    imported(project, yarn={"type": "rule", "text": "Install with yarn.", "key": "installer"})
    assert api.load().text.count("CONTESTED") == 2
    policy = project.path / ".agents" / ".engram" / "policies" / "policy.yaml"
    root = Stores(project.path).view().policy.upstreams["company"].root
    text = policy.read_text()
    policy.write_text(f"{text[: text.index('upstreams:')]}upstreams:\n  company:\n    url: {company.path}\n")
    with open(policy, "a") as file:
        file.write(f"    root: '{root}'\n    except: [pnpm]\n")
    approve(project, "policy_apply")
    assert ids(api.search("install")) == ["yarn"] and "CONTESTED" not in api.load().text
    assert Stores(project.path).view().guarded() == [] and api.load(moment="file", known=known).retired == known


def test_a_damaged_or_absent_copy_is_warned_of_and_our_own_is_served(project, company):
    api = project.api
    known = [version_of(api.explain("company:pnpm"))]
    [file] = copy_of(project).rglob("base.md")
    file.write_text(file.read_text().replace("Postgres", "Oracle"))
    found = api.search("databases")
    assert (ids(found), found.withheld) == (["base"], 1) and "upstream/company" in found.warnings[0]
    for gone in (copy_of(project) / "traces", copy_of(project)):
        shutil.rmtree(gone)
        found = api.search("databases")
        assert ids(found) == ["base"] and "engram upstream update" in found.warnings[0]
        assert api.load(moment="file", known=known).retired == []


def test_status_notices_an_edit_in_place_of_a_copy(project, company):
    assert project.api.status().ok
    with (copy_of(project) / "memory" / "rules" / "sql.md").open("a") as file:
        file.write("And more.\n")
    status = project.api.status()
    assert not status.ok and "sql.md" in status.problems[0].path
