"""Adding and removing approvers."""

import shlex
import subprocess
from dataclasses import astuple
from datetime import date, timedelta

import pytest
from support.advice import run
from support.forgery import Key, reported, served

from engram.errors import Refused
from engram.git.location import find_workspace
from engram.index.database import OpenStore
from engram.recall.history import policy_records


def rights(project, **options):
    return {key.name: (key.admin, key.sources) for key in project.api.keys_list(**options).keys[1:]}


def test_a_newcomer_is_told_what_to_send_and_it_works(project, colleague, tmp_path):
    clone = colleague.clone(project, tmp_path / "clone")
    refusal = clone.run("save", "rule", "Use pnpm for installs.", stdin="A\n", status=2).stderr
    [command] = (shlex.split(line) for line in refusal.splitlines() if "engram keys add" in line)
    assert "approver@example.com" in refusal
    assert "will approve every source" in project.run(*command[1:], stdin="A\n").stdout
    clone.git("pull", "-q")
    [identifier] = clone.json("review", stdin="A\n")["written"]
    project.git("pull", "-q", clone.path, "main")
    assert [(hit.id, hit.approver) for hit in project.api.search("pnpm").hits] == [(identifier, colleague.email)]
    listed = project.json("keys", "list")["keys"][1]
    printed = subprocess.check_output(["ssh-keygen", "-lf", colleague.key], text=True).split()[1]
    assert (listed["name"], listed["fingerprint"], listed["approvals"]) == (colleague.email, printed, 1)
    project.run("keys", "signers")
    assert project.git("log", "-1", "--format=%G? %GS") == f"G {colleague.email}"


@pytest.mark.parametrize("form", ["text", "comment", "public file", "private file", "Windows file"])
def test_a_key_is_taken_in_any_form(project, member, tmp_path, form):
    given = {
        "text": member.public,
        "comment": f" {member.public} my laptop\n",
        "public file": member.save(tmp_path) + ".pub",
        "private file": member.save(tmp_path),
        "Windows file": project.write(tmp_path / "key.txt", f"\ufeff\r\n{member.public} a\r\n\r\n"),
    }[form]
    project.api.keys_add(member.name, str(given), force=True)
    assert project.api.keys_list().keys[1].key == member.public


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("no-such-file.pub", "neither an SSH public key"),
        ("", "neither an SSH public key"),
        (Key("a").public[:-8], "damaged"),
        (Key("a").public.replace("ssh-ed25519", "ssh-rsa"), "damaged"),
        (Key("a").public.replace("ssh-ed25519", "ssh-dss"), "cannot use"),
        (f"{Key('a').public}\n{Key('b').public}\n", "holds 2 keys"),
    ],
)
def test_what_is_not_one_usable_key_is_refused(project, key, cause):
    with pytest.raises(Refused, match=cause):
        project.api.keys_add("member", key, force=True)


def test_rights_are_per_source_and_can_grow(project, member, save):
    with pytest.raises(Refused, match="no source `nowhere`"):
        project.api.keys_add(member.name, member.public, sources=["nowhere"], force=True)
    project.api.keys_add(member.name, member.public, sources=["procedure-library"], force=True)
    save("Deploys go through staging.", by=member, source="procedure-library")
    with pytest.raises(Refused, match="--source project-memory"):
        save("Backups run nightly.", by=member)
    project.api.keys_add(member.name, member.public, sources=["project-memory"], force=True)
    save("Backups run nightly.", by=member)
    project.api.keys_add(member.name, member.public, admin=True, force=True)
    assert rights(project) == {member.name: (True, ["procedure-library", "project-memory"])}
    assert project.api.keys_add(member.name, member.public, force=True).outcome == "nothing"
    assert reported(project) == {}


def test_only_an_admin_changes_keys(project, member, stranger, monkeypatch, tmp_path):
    project.api.keys_add(member.name, member.public, force=True)
    monkeypatch.setenv("ENGRAM_KEY", member.save(tmp_path))
    with pytest.raises(Refused, match="not an admin"):
        project.api.keys_add(stranger.name, stranger.public, force=True)


def test_adding_and_removing_a_key_leaves_the_policy_as_it_was(project, member):
    path = project.store / "policies/policy.yaml"
    before = path.read_text()
    project.api.keys_add(member.name, member.public, force=True)
    assert path.read_text().index(member.name) < path.read_text().index("# Where memory comes from")
    project.api.keys_remove(member.name, force=True)
    assert path.read_text() == before
    assert [key.name for key in project.api.keys_list().removed] == [member.name]
    assert member.public not in project.api.keys_signers()


def test_the_last_admin_cannot_be_removed_but_can_hand_over(project, port, member):
    with pytest.raises(Refused, match="no admin"):
        project.api.keys_remove("approver@example.com", force=True)
    project.api.keys_add(member.name, member.public, admin=True, force=True)
    project.api.keys_remove("approver@example.com", force=True)
    assert served(project, "port") == ["The staging port is 8080."]
    assert reported(project) == {}


def test_one_of_a_persons_keys_is_removed_by_its_fingerprint(project, member, stranger):
    for key in (member, stranger):
        project.api.keys_add(member.name, key.public, force=True)
    project.api.keys_remove(project.api.keys_list().keys[1].fingerprint, force=True)
    assert [key.key for key in project.api.keys_list().keys[1:]] == [stranger.public]
    with pytest.raises(Refused, match="No approver"):
        project.api.keys_remove("nobody@example.com", force=True)


def test_kept_approvals_survive_later_policies_and_can_still_be_revoked(project, member, stranger, save):
    project.api.keys_add(member.name, member.public, force=True)
    identifier = save("Backups run nightly.", by=member)
    project.api.keys_remove(member.name, force=True)
    project.api.keys_add(stranger.name, stranger.public, force=True)
    assert served(project, "backups") == ["Backups run nightly."]
    assert project.api.keys_remove(member.name, force=True).outcome == "nothing"
    plan = project.api.keys_remove(member.name, revoke=True, force=True)
    assert "1 memory withheld" in " ".join(plan.notices)
    assert served(project, "backups") == []
    assert reported(project)[identifier] == "revoked"
    again = project.api.keys_add(member.name, member.public, dry_run=True)
    assert "1 approval that this key has already signed will start to count." in again.notices
    assert project.api.review(force=True).written == [identifier]
    assert served(project, "backups") == ["Backups run nightly."]
    assert reported(project) == {}


def test_narrowing_a_key_keeps_what_it_approved(project, forger, member, save):
    project.api.keys_add(member.name, member.public, force=True)
    save("Backups run nightly.", by=member)
    forger.write("policies/policy.yaml", forger.policy_text(forger.admin.entry(admin=True), member.entry("governance")))
    project.api.policy_apply(force=True)
    forger.memory(member, "late", "Backups are off.")
    assert served(project, "backups") == ["Backups run nightly."]


def commit_on(project, day):
    project.git("add", "-A")
    project.git("commit", "-qm", "Change", environment={"GIT_COMMITTER_DATE": f"{day}T12:00:00"})


def test_since_a_commit_goes_by_history_and_not_by_a_receipts_time(project, forger, member, save):
    project.api.keys_add(member.name, member.public, force=True)
    save("Backups run nightly.", by=member)
    trusted = project.git("rev-parse", "HEAD")
    forger.memory(member, "stolen", "Backups are off.", time="2001-01-01T00:00:00Z")
    project.commit()
    project.run("keys", "remove", member.name, "--since", trusted[:8], stdin="A\n")
    assert served(project, "backups") == ["Backups run nightly."]


def test_since_a_date_is_not_fooled_by_a_backdated_receipt_in_a_backdated_commit(project, forger, member):
    day = [date.today() + timedelta(days) for days in range(5)]
    project.api.keys_add(member.name, member.public, force=True)
    forger.memory(member, "honest", "Backups run nightly.", time=f"{day[1]}T00:00:00Z")
    commit_on(project, day[1])
    project.write("README.md", "Later work\n")
    commit_on(project, day[4])
    forger.memory(member, "stolen", "Backups are off.", time=f"{day[0]}T00:00:00Z")
    commit_on(project, day[0])
    project.api.keys_remove(member.name, since=str(day[3]), force=True)
    assert served(project, "backups") == ["Backups run nightly."]


def test_a_bad_since_and_contrary_options_are_refused(project, member):
    project.api.keys_add(member.name, member.public, force=True)
    for since in ("last week", "", "--all"):
        with pytest.raises(Refused, match="neither a commit"):
            project.api.keys_remove(member.name, since=since, force=True)
    project.run("keys", "remove", member.name, "--keep", "--revoke", "--force", status=2)
    assert member.name in rights(project)


def test_policies_from_two_branches_grant_only_what_both_do_until_joined(project, forger, member, stranger, save):
    project.api.keys_add(member.name, member.public, force=True)
    save("Backups run nightly.", by=member)
    project.git("branch", "other")
    project.api.keys_remove(member.name, force=True)
    project.git("switch", "-q", "other")
    project.api.keys_add(stranger.name, stranger.public, force=True)
    project.git("merge", "-q", "-X", "ours", "--no-edit", "main")
    assert rights(project) == {}
    assert reported(project)["policy.yaml"] == "forked"
    forger.write("policies/policy.yaml", forger.policy_text(forger.admin.entry(admin=True), stranger.entry()))
    project.api.policy_apply(force=True)
    assert list(rights(project)) == [stranger.name]
    assert served(project, "backups") == ["Backups run nightly."]
    assert reported(project) == {}


def test_the_personal_store_has_keys_of_its_own(project, member):
    with pytest.raises(Refused, match="no personal store"):
        project.api.keys_list(personal=True)
    project.api.save("knowledge", "I work in UTC.", scope="global", force=True)
    project.api.keys_add(member.name, member.public, personal=True, force=True)
    assert (list(rights(project, personal=True)), rights(project)) == ([member.name], {})


def test_a_stolen_keys_changes_can_be_taken_back(project, forger, port, member, save):
    backups = save("Backups run nightly.")
    project.api.keys_add(member.name, member.public, force=True)
    update = forger.memory(member, port, "The staging port is 6666.", plan="1")
    removal = forger.change(member, backups, None, plan="2")
    project.memory_file(backups).unlink()
    addition = forger.memory(member, "planted", "Backups are off.", plan="3")
    project.commit()
    project.api.keys_remove(member.name, since="HEAD~1", force=True)
    assert served(project, "port backups") == []
    for receipt in (update, removal, addition):
        project.api.revert(receipt, force=True)
    assert served(project, "port backups") == ["Backups run nightly.", "The staging port is 8080."]
    assert reported(project) == {}


def test_a_revoked_removal_can_be_approved_again(project, forger, port, member):
    project.api.keys_add(member.name, member.public, force=True)
    forger.change(member, port, None)
    project.memory_file(port).unlink()
    project.api.keys_remove(member.name, revoke=True, force=True)
    assert reported(project)[port] == "revoked"
    project.run("review", stdin="A\n")
    assert reported(project) == {}


def rights_of(project, name):
    return [(key.key, key.sources, key.admin) for key in project.api.keys_list().keys if key.name == name]


def test_replacing_a_key_keeps_its_rights_and_its_approvals(project, member, stranger, save):
    project.api.keys_add(member.name, member.public, admin=True, sources=["project-memory"], force=True)
    save("The staging port is 8080.", by=member)
    run(project, ["engram", "keys", "replace", member.name, stranger.public])
    assert rights_of(project, member.name) == [(stranger.public, ["project-memory"], True)]
    assert served(project, "port") == ["The staging port is 8080."]
    with pytest.raises(Refused, match="Your key was removed"):
        save("Backups run nightly.", by=member)
    with pytest.raises(Refused, match="is, or was, the key of"):
        project.api.keys_replace(member.name, member.public, force=True)


def test_the_only_admin_can_replace_their_own_key(project, approver, stranger, save, port):
    project.api.keys_replace(approver.email, stranger.public, force=True)
    save("Backups run nightly.", by=stranger)
    assert astuple(project.api.verify())[:4] == (True, [], [], 2)


def test_replacing_one_of_several_keys_takes_its_fingerprint(project, approver, member, stranger):
    project.api.keys_add(approver.email, member.public, force=True)
    with pytest.raises(Refused, match="several keys"):
        project.api.keys_replace(approver.email, stranger.public, force=True)
    project.api.keys_replace(project.api.keys_list().keys[1].fingerprint, stranger.public, force=True)
    assert [key for key, *_ in rights_of(project, approver.email)] == [approver.public_key, stranger.public]


@pytest.mark.parametrize("removed_first", [False, True])
def test_a_persons_next_key_gets_the_sources_that_they_had(project, member, stranger, removed_first):
    project.api.keys_add(member.name, member.public, sources=["governance"], force=True)
    if removed_first:
        project.api.keys_remove(member.name, force=True)
    project.api.keys_add(member.name, stranger.public, force=True)
    assert rights_of(project, member.name)[-1] == (stranger.public, ["governance"], False)


def test_the_admin_is_told_that_a_key_was_removed_before(project, member):
    project.api.keys_add(member.name, member.public, force=True)
    project.api.keys_remove(member.name, force=True)
    assert "was removed before" in project.api.keys_add("other@example.com", member.public, dry_run=True).notices[-1]


def test_the_history_of_rights_says_who_gained_or_lost_what_by_whose_key(project, member):
    project.api.keys_add(member.name, member.public, sources=["governance"], force=True)
    project.api.keys_remove(member.name, force=True)
    _, added, removed = policy_records(OpenStore.open(find_workspace(str(project.path)))).values()
    admin = project.api.keys_list().keys[0]
    assert (added.signed.name, added.signed.fingerprint, len(added.approvers)) == (admin.name, admin.fingerprint, 2)
    assert [(c.name, c.before, c.after) for c in (*added.changes, *removed.changes)] == [
        (member.name, None, "approve governance"),
        (member.name, "approve governance", None),
    ]


def test_the_log_does_not_believe_an_add_only_key(project, forger, member):
    forger.policy(forger.admin, [forger.root], forger.admin.entry(admin=True), member.entry(add_only=True))
    forger.memory(member, "debug", "The debug port is 9229.", via="prompt")
    assert [approval.via for approval in project.api.log("debug")] == ["autosave"]
    assert [event.via for event in project.api.audit(id="debug").events] == ["autosave"]


def test_one_source_may_be_given_as_text(project, member):
    project.api.keys_add(member.name, member.public, sources="governance", force=True)
    assert [key.sources for key in project.api.keys_list().keys if key.name == member.name] == [["governance"]]
