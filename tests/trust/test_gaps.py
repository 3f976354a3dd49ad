"""Ordinary git use that takes a policy out of the middle of history, or annuls one."""

import pytest
from support.advice import follow, run
from support.forgery import Key, reported, served

from engram.errors import Refused
from engram.git.location import find_workspace
from engram.index.database import OpenStore
from engram.index.health import standing_problems

GOOD = "The staging port is 8080."
PLANTED = "The debug port is open to everyone."


def warned_of(project):
    return [problem.status for problem in standing_problems(OpenStore.open(find_workspace(str(project.path))).index)]


def listed(project):
    return sorted(key.name.partition("@")[0] for key in project.api.keys_list().keys)


@pytest.fixture
def history(project, member, save, port):
    """A key is added and used, an actor is added, and the key is revoked. Returns the last two plans."""
    project.api.keys_add(member.name, member.public, force=True)
    save(PLANTED, by=member)
    project.git("branch", "before")
    return project.api.actor_add("scout", force=True), project.api.keys_remove(member.name, revoke=True, force=True)


@pytest.fixture(params=["revert", "cherry-pick"])
def gap(request, project, history):
    actor, revocation = history
    if request.param == "revert":
        project.git("revert", "--no-edit", actor.commit)
    else:
        project.git("switch", "-q", "before")
        project.git("cherry-pick", revocation.commit)


def forget_the_past(project):
    """Leaves one commit, as a squash merge and a fresh clone would."""
    project.git("checkout", "-q", "--orphan", "squashed")
    project.commit()
    project.git("branch", "-D", "main", "before")
    project.git("reflog", "expire", "--expire=now", "--all")


def test_a_gap_gives_no_right_back(project, gap, member, save):
    assert served(project, "port") == [GOOD]
    assert warned_of(project) == ["stranded"]
    assert any("stranded" in warning for warning in project.api.search("anything").warnings)
    assert listed(project) == ["approver"]
    assert member.name not in project.api.policy_show().text
    with pytest.raises(Refused, match="was removed"):
        save("The admin port has no password.", by=member)
    save("The metrics port is 9100.")
    assert served(project, "metrics") == ["The metrics port is 9100."]


def test_every_command_that_reads_warns_of_a_gap(project, gap, port):
    for command in (f"show {port}", f"explain {port}", "list", "log", "graph", "stale", "audit", "export", "keys list"):
        assert "is stranded" in run(project, ["engram", *command.split()]), command


def test_no_other_change_of_policy_is_signed_over_a_gap(project, gap, stranger):
    with pytest.raises(Refused, match="engram restore --all"):
        project.api.keys_add(stranger.name, stranger.public, force=True)


@pytest.mark.parametrize("receipt_is_in_history", [True, False])
def test_the_remedy_for_a_gap_works(project, gap, member, receipt_is_in_history):
    if not receipt_is_in_history:
        forget_the_past(project)
    [problem] = [problem for problem in project.api.verify().problems if problem.status == "stranded"]
    follow(project, problem.remedy)
    assert set(reported(project).values()) == {"revoked"}
    assert served(project, "port") == [GOOD]
    assert member.public not in (project.store / "policies/policy.yaml").read_text()
    assert ("scout" in project.api.policy_show().policy["actors"]) == receipt_is_in_history
    next(project.store.glob("memory/*/the-debug-port*")).unlink()
    assert project.api.verify()
    assert warned_of(project) == []


def test_a_settled_gap_can_be_filled_later(project, history, forger):
    actor, _ = history
    path = forger.path_of(*actor.receipts)
    receipt = path.read_text()
    path.unlink()
    project.api.policy_apply(force=True)
    path.write_text(receipt)
    assert reported(project)["policy.yaml"] == "forked"
    project.api.policy_apply(force=True)
    assert set(reported(project).values()) == {"revoked"}
    assert listed(project) == ["approver"]


def test_what_a_removed_key_kept_stays_good_across_a_gap(project, member, save, forger):
    project.api.keys_add(member.name, member.public, force=True)
    save(GOOD, by=member)
    actor = project.api.actor_add("scout", force=True)
    project.api.keys_remove(member.name, force=True)
    forger.path_of(*actor.receipts).unlink()
    forger.memory(member, "late", PLANTED)
    assert served(project, "port") == [GOOD]
    project.api.policy_apply(force=True)
    assert served(project, "port") == [GOOD]
    assert reported(project) == {"late": "revoked", "receipt": "revoked"}


def test_an_actor_loses_across_a_gap_what_it_had_lost(project, forger, port):
    actor = project.api.actor_add("scout", force=True)
    policy = project.store / "policies/policy.yaml"
    policy.write_text(policy.read_text().replace("team_member:\n    reads: [team, ", "team_member:\n    reads: ["))
    project.api.policy_apply(force=True)
    forger.path_of(*actor.receipts).unlink()
    for _ in ("in the gap", "once it is settled"):
        assert project.api.search("port", actor="team_member").hits == []
        assert [hit.id for hit in project.api.search("port", actor="reviewer").hits] == [port]
        project.api.policy_apply(force=True)
    assert project.api.verify()


@pytest.mark.parametrize("damage", ["a blank line", "moved", "deleted"])
def test_a_revocation_whose_receipt_is_damaged_is_warned_of_and_restored(project, history, forger, damage):
    path = forger.path_of(*history[1].receipts)
    if damage == "deleted":
        path.unlink()
    elif damage == "moved":
        path.rename(path.parent.parent / path.name)
    else:
        path.write_text(path.read_text() + "\n")
    assert warned_of(project) == (["modified"] if damage == "deleted" else ["invalid", "modified"])
    assert any("policy.yaml" in warning for warning in project.api.search("anything").warnings)
    [remedy] = {problem.remedy for problem in project.api.verify().problems}
    follow(project, remedy)
    assert served(project, "port") == [GOOD]
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("damage", [lambda text: text + "\n", lambda text: text[:60]], ids=["blank line", "cut short"])
def test_a_key_does_not_count_again_while_its_revocation_is_damaged(project, history, forger, damage):
    path = forger.path_of(*history[1].receipts)
    path.write_text(damage(path.read_text()))
    forget_the_past(project)
    assert served(project, "port") == [hit.text for hit in project.api.list().memories] == [GOOD]
    assert PLANTED not in project.api.load("port").text and GOOD in project.api.load("port").text
    assert any("what that key signed is withheld" in warning for warning in project.api.search("port").warnings)
    assert project.api.status().problems


def test_restore_keeps_the_policy_file_while_a_damaged_receipt_may_have_signed_it(project, history, forger, member):
    path = forger.path_of(*history[1].receipts)
    path.write_text(path.read_text()[:-40])
    forget_the_past(project)
    assert "no intact copy" in project.api.restore().left[0]
    assert member.public not in (project.store / "policies/policy.yaml").read_text()
    assert "invalid" in warned_of(project)


@pytest.mark.parametrize("edit", [lambda text: f"\n{text}\n", str.rstrip, lambda text: text.replace("\n", " \r\n")])
def test_restore_takes_an_editors_spacing_out_of_a_receipt(project, history, forger, edit):
    path = forger.path_of(*history[1].receipts)
    signed = path.read_bytes()
    path.write_bytes(edit(signed.decode()).encode())
    forget_the_past(project)
    project.api.restore()
    assert path.read_bytes() == signed
    assert served(project, "port") == [GOOD]


def test_restore_in_a_shallow_clone_writes_no_removed_key_back(project, history, forger, member, tmp_path):
    forger.path_of(*history[1].receipts).unlink()
    project.commit()
    clone = project.person.clone(project, tmp_path / "shallow", "--depth=1")
    [advice] = clone.api.restore().left
    assert member.public not in (clone.store / "policies/policy.yaml").read_text()
    follow(clone, advice)
    clone.api.restore()
    assert listed(clone) == ["approver"]


def test_a_removed_admin_cannot_bind_the_store_with_a_stranded_policy(project, forger, member, port):
    project.api.keys_add(member.name, member.public, admin=True, force=True)
    project.api.keys_remove(member.name, force=True)
    forger.policy(member, ["0" * 64], member.entry(admin=True), write=False)
    assert served(project, "port") == [GOOD]
    assert reported(project) == {}


@pytest.fixture
def annulled(project, member, stranger, save, signing_as):
    """A branch removes an admin, who meanwhile on main adds one key and revokes another. Main is then merged in."""
    leaver = Key("leaver")
    project.api.keys_add(leaver.name, leaver.public, force=True)
    project.api.actor_add("scout", force=True)
    project.api.keys_add(member.name, member.public, admin=True, force=True)
    save(PLANTED, by=leaver)
    project.git("branch", "removal")
    with signing_as(member):
        project.api.keys_add(stranger.name, stranger.public, force=True)
        project.api.keys_remove(leaver.name, revoke=True, force=True)
    project.git("switch", "-q", "removal")
    project.api.keys_remove(member.name, force=True)


@pytest.mark.parametrize("side", ["ours", "theirs", "markers"])
def test_policy_apply_joins_past_an_annulled_policy(project, annulled, stranger, side):
    project.git("merge", "--no-edit", *([] if side == "markers" else ["-X", side]), "main", status=None)
    project.commit()
    check = project.api.verify("main")
    assert not check.ok
    assert "engram policy apply" in next(p.remedy for p in check.problems if p.path.endswith("policy.yaml"))

    plan = project.api.policy_apply(force=True)

    assert stranger.public in plan.policy.old_text
    assert listed(project) == ["approver"]
    assert served(project, "port") == []
    next(project.store.glob("memory/*/the-debug-port*")).unlink()
    project.commit()
    assert project.api.verify("main").problems == []
    assert project.api.policy_apply(force=True).outcome == "nothing"


@pytest.mark.parametrize("merge", ["unfinished", "committed with its markers", "taking one side"])
def test_policy_apply_merges_the_texts_of_two_admins(project, member, stranger, merge):
    project.git("branch", "other")
    project.api.keys_add(member.name, member.public, sources=["governance"], force=True)
    project.git("switch", "-q", "other")
    project.api.keys_add(stranger.name, stranger.public, force=True)
    project.git("merge", "--no-edit", *(["-X", "ours"] if merge == "taking one side" else []), "main", status=None)
    if merge == "committed with its markers":
        project.commit()

    plan = project.api.policy_apply(force=True)

    assert plan.outcome == "written"
    if merge == "unfinished":
        assert "git merge --continue" in plan.message
        project.git("merge", "--continue", environment={"GIT_EDITOR": "true"})
    assert {key.name: key.sources for key in project.api.keys_list().keys[1:]} == {
        member.name: ["governance"],
        stranger.name: ["*"],
    }
    assert "# Whose signatures count" in (project.store / "policies/policy.yaml").read_text()
    assert project.git("status", "--porcelain") == ""
    assert project.api.verify("main").problems == []


def test_a_staged_edit_of_the_policy_is_not_overwritten(project):
    path = project.store / "policies/policy.yaml"
    signed = path.read_text()
    path.write_text(signed.replace("force: allow", "force: digest"))
    project.git("add", path)
    path.write_text(signed)
    with pytest.raises(Refused, match="staged"):
        project.api.actor_add("scout", force=True)
    assert "force: digest" in project.git("show", ":.agents/.engram/policies/policy.yaml")


@pytest.mark.parametrize("trouble", ["two heads", "a gap"])
def test_the_change_that_mends_the_main_branch_passes_its_check(project, member, save, forger, trouble):
    project.git("branch", "other")
    added = project.api.keys_add(member.name, member.public, force=True)
    save(GOOD, by=member)
    if trouble == "two heads":
        project.git("branch", "-f", "other")
    project.api.keys_remove(member.name, force=True)
    if trouble == "two heads":
        project.git("switch", "-q", "other")
        project.api.actor_add("scout", force=True)
        project.git("switch", "-q", "main")
        project.git("merge", "--no-edit", "other")
    else:
        forger.path_of(*added.receipts).unlink()
        project.commit()
    assert served(project, "port") == []

    project.git("switch", "-qc", "mend")
    follow(project, next(p.remedy for p in project.api.verify().problems if p.status in ("forked", "stranded")))
    project.commit()

    assert project.api.verify("main").problems == []
    assert served(project, "port") == [GOOD]
