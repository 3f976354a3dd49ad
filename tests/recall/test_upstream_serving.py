"""An upstream's memory is served with the project's own, and is never written here."""

import shutil

import pytest
from support.corpus import ids, imported
from support.teams import admit, approve, ask_for_two_people, call, follow, save, set_policy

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


def test_a_rule_that_contradicts_an_upstreams_is_a_conflict_here_and_in_a_pull_request(project, company):
    project.git("switch", "-q", "-c", "feature")
    imported(
        project,
        never={"type": "rule", "text": "Never install with pnpm."},
        elsewhere={"type": "rule", "text": "Never name each column.", "applies_to": ["*.py"]},
        tool={"text": "The tool of choice is a fast one.", "key": "installer"},
    )
    conflicts = project.api.conflicts()
    sides = sorted((conflict.existing.id, conflict.challenger.id, conflict.key) for conflict in conflicts)
    assert sides == [("company:pnpm", "never", ""), ("company:pnpm", "tool", "installer")]
    assert project.api.status().conflicts == 2 and project.api.conflicts(actor="public_reader") == []
    assert "engram archive never" in project.run("conflicts").stdout
    assert "never contradicts company:pnpm" in project.run("verify", "--base", "main").stdout
    with pytest.raises(Refused, match="`except` of company"):
        project.api.resolve(conflicts[0].id, "Ours is right.", force=True)
    set_policy(project, "  company:\n", "  company:\n    except: [pnpm]\n")
    assert project.api.conflicts() == [] and call(project, "verify", "main").warnings == []
    assert "without pnpm" in project.run("status").stdout and "company:pnpm" in project.run("audit").stdout


@pytest.mark.parametrize("entry", ["company:pnpm", "pn", "PNPM", "unknown"])
def test_an_exception_that_would_leave_nothing_out_is_refused(project, company, entry):
    with pytest.raises(Refused, match="engram list" if entry == "unknown" else r": pnpm\."):
        set_policy(project, "  company:\n", f"  company:\n    except: ['{entry}']\n")
    with pytest.raises(Refused, match="not the id of any"):
        project.api.policy_validate()


def test_a_key_that_an_upstream_removed_and_we_still_list_is_pointed_out(project, company, colleague):
    for checkout in (project, company):
        admit(checkout, colleague)
    assert project.api.upstream_update("company", str(company.path)).warnings == []
    approve(company, "keys_remove", colleague.email)
    said = project.run("upstream", "update", "company", str(company.path)).stdout
    [todo] = [todo for todo in project.api.status().todo if todo.kind == "upstream"]
    assert todo.detail in said and colleague.email in todo.detail
    follow(project, todo.detail)
    assert "upstream" not in [todo.kind for todo in project.api.status().todo]


def test_an_upstreams_memory_has_a_history_and_all_its_signers(project, company, colleague, tmp_path):
    admit(company, colleague)
    ask_for_two_people(company)
    rule = save(company, "Never deploy on Fridays.", "rule", source="governance")
    second = colleague.clone(company, tmp_path / "second")
    approve(second, "endorse")
    call(project, "upstream_update", "company", str(second.path))
    [approval] = call(project, "log", "company:never-dep")
    assert (approval.store, approval.changes[0].id) == ("company", f"company:{rule}")
    events = call(project, "audit", id=f"company:{rule}").events
    assert {event.approver for event in events} == {project.person.email, colleague.email}
    for checkout, name in ((second, rule), (project, f"company:{rule}")):
        explained = checkout.run("explain", name).stdout
        assert project.person.email in explained and colleague.email in explained
    assert call(project, "audit", id=f"company:{rule}", actor="public_reader").events == []
    with pytest.raises(Refused):
        call(project, "log", f"company:{rule}", actor="public_reader")
