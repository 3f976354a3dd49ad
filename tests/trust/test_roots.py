"""trust reset, accept and pick."""

import shutil
from dataclasses import astuple

import pytest
from support.forgery import Key, memory_text, reported, served

from engram import home
from engram.errors import Refused
from engram.trust.authority import Untrusted

ORIGINAL = ["The staging port is 8080."]


@pytest.fixture
def new_key(tmp_path):
    return Key("new").save(tmp_path)


def test_after_a_reset_every_other_clone_refuses_until_it_accepts(project, port, colleague, new_key, tmp_path):
    clone = colleague.clone(project, tmp_path / "clone")
    assert clone.found("port") == [port]
    project.person.key.unlink()
    plan = project.json("trust", "reset", "--key", new_key, stdin="A\n")
    root = project.api.keys_list().store_id
    assert plan["written"] == [port] and f"engram trust accept {root}" in plan["message"]
    assert served(project, "port") == ORIGINAL
    assert astuple(project.api.verify())[:3] == (True, [], [])
    project.api.save("knowledge", "Backups run nightly.", force=True)

    clone.git("pull", "-q")
    assert "engram trust accept" in clone.run("search", "port", status=1).stderr
    assert not clone.json("trust", "accept", stdin="")["trusted"]
    clone.run("verify", status=1)
    assert root in clone.run("trust", "accept", stdin="A\n").stdout
    assert clone.found("port") == [port]


def test_a_reset_carries_only_what_verifies(project, forger, port, member, new_key, save):
    project.api.keys_add(member.name, member.public, sources=["project-memory"], force=True)
    project.api.archive(save("Port scans run weekly."), force=True)
    forger.write("memory/knowledge/planted.md", memory_text("planted", "The staging port is 6666."))
    plan = project.api.trust_reset(key=new_key, force=True)
    assert len(plan.written) == 2 and "Left out as not verified: 1 file" in " ".join(plan.notices)
    assert served(project, "port") == ORIGINAL
    assert reported(project) == {"planted": "unapproved"}
    keys = project.api.keys_list().keys
    assert [(key.key, key.admin) for key in keys] == [(Key("new").public, True), (member.public, False)]


def test_the_lost_key_has_no_power_under_the_new_root(project, forger, port, new_key):
    project.api.trust_reset(key=new_key, force=True)
    for root in (forger.root, project.api.keys_list().store_id):
        forger.memory(forger.admin, f"planted-{root[:8]}", "The staging port is 6666.", store=root)
    assert served(project, "port") == ORIGINAL


def test_a_preview_of_a_reset_changes_nothing(project, forger, port, new_key):
    settings = (project.path / ".git/config").read_text()
    assert project.api.trust_reset(key=new_key, dry_run=True).outcome == "preview"
    assert project.api.keys_list().store_id == forger.root
    assert (project.path / ".git/config").read_text() == settings


def test_a_reset_obeys_the_policy_on_force(project, new_key):
    path = project.store / "policies/policy.yaml"
    path.write_text(path.read_text().replace("force: allow", "force: forbid"))
    project.api.policy_apply(force=True)
    with pytest.raises(Refused, match="forbids"):
        project.api.trust_reset(key=new_key, force=True)


@pytest.mark.parametrize("lost", ["the root", "the root and the pin", "every receipt and the policy"])
def test_a_store_without_a_root_can_be_reset(project, forger, port, lost):
    forger.path_of(forger.root).unlink()
    if "pin" in lost:
        shutil.rmtree(home.data_path("pins"))
    if "every" in lost:
        (project.store / "policies/policy.yaml").unlink()
        for name in forger.receipts():
            forger.path_of(name).unlink()
    forger.write("memory/knowledge/broken.md", "---\nid: [\n---\n")
    with pytest.raises(Untrusted, match="engram trust reset"):
        project.api.search("port")
    plan = project.api.trust_reset(force=True)
    assert plan.written == [port] and "nothing here is verified" in plan.notices[0]
    assert served(project, "port") == ORIGINAL
    assert reported(project) == {"broken": "invalid"}
    assert project.api.verify().warnings == []


def test_a_reset_does_not_launder_a_store_that_someone_replaced(project, forger, stranger):
    forger.policy(stranger, [], stranger.entry(admin=True), store=None, replaces=forger.root)
    with pytest.raises(Untrusted):
        project.api.trust_reset(force=True)


def test_private_memory_about_the_project_survives_a_reset(project, new_key):
    project.api.save("knowledge", "My staging port is 7070.", scope="private", force=True)
    project.api.trust_reset(key=new_key, force=True)
    assert served(project, "port") == ["My staging port is 7070."]


def test_resetting_the_personal_store(project, forger, new_key):
    project.api.save("knowledge", "I work in UTC.", scope="global", force=True)
    project.api.trust_reset(key=new_key, personal=True, force=True)
    assert [key.key for key in project.api.keys_list(personal=True).keys] == [Key("new").public]
    assert project.api.keys_list().store_id == forger.root
    project.api.save("knowledge", "My editor is vim.", scope="global", force=True)
    assert served(project, "UTC vim") == ["I work in UTC.", "My editor is vim."]
    assert project.api.trust_accept(personal=True).trusted


def test_accept_takes_only_the_root_that_was_named(project, forger, port, stranger):
    rogue = forger.policy(stranger, [], stranger.entry(admin=True), store=None, write=False)
    shutil.rmtree(home.data_path("pins"))
    for wanted, cause in ((None, "several roots"), (forger.root[:6], "too short"), ("0" * 64, "not that one")):
        with pytest.raises(Refused, match=cause):
            project.api.trust_accept(wanted)
    assert project.api.trust_accept(forger.root.upper()).store_id == forger.root != rogue
    assert served(project, "port") == ORIGINAL


def test_accept_admits_a_second_store(project, port):
    second = project.path / "service" / ".agents" / ".engram"
    shutil.copytree(project.store, second)
    project.run("--store", second, "verify", status=1)
    project.run("--store", second, "trust", "accept", "--force")
    assert project.json("--store", second, "verify")["memories"] == 1
    assert served(project, "port") == ORIGINAL


def test_picking_between_admins_who_removed_each_other(project, forger, port, member):
    with pytest.raises(Refused, match="nothing to pick"):
        project.api.trust_pick(forger.root)
    both = project.api.keys_add(member.name, member.public, admin=True, force=True).receipts
    theirs = forger.policy(member, both, member.entry(admin=True), write=False)
    ours = forger.policy(forger.admin, both, forger.admin.entry(admin=True))
    with pytest.raises(Untrusted, match=f"{theirs} leaves {member.name}"):
        project.api.search("port")

    assert project.api.trust_pick(theirs[:12]).admins == [member.name]
    assert served(project, "port") == []
    picked = project.json("trust", "pick", ours)
    assert served(project, "port") == ORIGINAL
    assert reported(project) == {}

    [overruled] = picked["overruled"]
    (project.path / overruled).unlink()
    shutil.rmtree(home.data_path("pins"))
    assert served(project, "port") == ORIGINAL


def test_a_damaged_pin_stops_the_store_and_says_what_to_do(project, port):
    [pin] = (project.person.home / "engram" / "pins").iterdir()
    pin.write_text("[")
    assert "Delete it" in project.run("search", "port", status=1).stderr


@pytest.mark.parametrize("committed", [False, True])
def test_restore_brings_back_a_deleted_folder_of_receipts(project, port, committed):
    shutil.rmtree(project.store / "traces")
    if committed:
        project.commit()
    shutil.rmtree(home.data_path("pins"))
    assert project.api.restore().kept == []
    assert project.api.verify().problems == []
    assert served(project, "port") == ORIGINAL
