"""A source that needs two people, and every way round it that has been thought of."""

import pytest
from support.advice import follow, run
from support.forgery import Key, memory_text, reported, served, sha256

from engram.approval.preview import plain_preview
from engram.errors import Refused
from engram.gates.reply import Answer

RULE = "The audit port is 7000."
CHANGED = "The audit port is 6666."
YES = {"ask": lambda _: Answer("accept")}


def edit_policy(project, old, new):
    path = project.store / "policies/policy.yaml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return project.api.policy_apply(force=True)


def require(project, people):
    return edit_policy(project, "    priority: 100\n", f"    priority: 100\n    approvals: {people}\n")


def govern(project, text=RULE):
    return project.api.save("knowledge", text, source="governance", actor="dispatcher", **YES)


def endorsement(forger, key, *receipts):
    return forger.sign(key, format=2, kind="endorsement", endorses=list(receipts))


@pytest.fixture
def two(project, member):
    project.api.keys_add(member.name, member.public, force=True)
    require(project, 2)


@pytest.fixture
def endorse(project, member, signing_as):
    def endorse(by=member, **options):
        with signing_as(by):
            return project.api.endorse(**(options or YES))

    return endorse


@pytest.fixture
def rule(project, two, endorse):
    """The id of a memory that two people have signed, on main. A branch is then checked out."""
    [identifier] = govern(project).written
    endorse()
    assert served(project, "port") == [RULE]
    project.git("switch", "-qc", "change")
    return identifier


def test_a_change_is_withheld_until_a_second_person_endorses_it(project, two, member, signing_as):
    project.git("switch", "-qc", "change")
    plan = govern(project)
    assert plan.unendorsed == plan.receipts and "engram endorse" in plan.message
    assert served(project, "port") == []
    assert not project.api.verify("main").ok
    [problem] = project.api.verify().problems
    assert problem.status == "unendorsed"
    assert member.name in project.api.endorse(**YES).message

    with signing_as(member):
        assert RULE in follow(project, problem.remedy)

    assert served(project, "port") == [RULE]
    assert project.api.verify("main").problems == []
    assert project.git("log", "-1", "--format=%s") == "engram: Endorse 1 change"
    assert "gpgsig" in project.git("cat-file", "commit", "HEAD")
    assert [signing.name for signing in project.api.log(*plan.written)[0].endorsers] == [member.name]


def test_asking_for_two_keeps_what_counted_and_moves_to_format_2(project, member):
    govern(project)
    assert project.api.policy_show().policy["format"] == 1
    notices = " ".join(require(project, 2).notices)
    assert "admin can still change the policy alone" in notices and "Frozen" in notices
    assert project.api.policy_show().policy["format"] == 2
    assert served(project, "port") == [RULE]
    [warning] = project.api.verify().warnings
    follow(project, warning.remedy, NAME=member.name, KEY=member.public)
    assert project.api.verify() and project.api.verify().warnings == []


def test_lowering_the_number_lists_what_will_start_to_count(project, two):
    [identifier] = govern(project).written
    assert f"What will start to count: {identifier}." in edit_policy(project, "approvals: 2", "approvals: 1").notices
    assert served(project, "port") == [RULE]


def test_three_people(project, member, stranger, endorse):
    for key in (member, stranger):
        project.api.keys_add(key.name, key.public, force=True)
    require(project, 3)
    plan = govern(project)
    assert endorse().unendorsed == plan.receipts
    assert served(project, "port") == []
    endorse(stranger)
    assert served(project, "port") == [RULE]


@pytest.mark.parametrize(
    "consent", [{"dry_run": True}, {"ask": lambda _: Answer("cancel")}, {"force": True, "expect": "0"}]
)
def test_only_a_yes_endorses(project, two, endorse, consent):
    govern(project)
    head = project.git("rev-parse", "HEAD")
    try:
        assert endorse(**consent).commit is None
    except Refused:
        assert "expect" in consent
    assert (project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")) == (head, "")


def test_a_change_is_shown_against_the_last_version_that_counted(project, rule, forger, endorse):
    forger.memory(forger.admin, rule, "The audit port is 6665.", source="governance")
    forger.memory(forger.admin, rule, CHANGED, source="governance")
    preview = plain_preview(endorse(dry_run=True))
    assert f"-{RULE}" in preview and f"+{CHANGED}" in preview and "6665" not in preview
    endorse()
    assert served(project, "port") == [CHANGED]
    assert project.api.verify().warnings == []


def test_a_receipt_is_endorsed_whole_and_only_with_its_bytes_in_hand(project, two, forger, endorse):
    texts = {name: memory_text(name, f"The {name} port is open.", "governance") for name in ("shown", "hidden")}
    changes = [
        {"id": name, "action": "add", "source": "governance", "after": [], "sha256": sha256(text)}
        for name, text in texts.items()
    ]
    forger.sign(forger.admin, kind="memory", changes=changes)
    forger.write("memory/knowledge/shown.md", texts["shown"])
    assert endorse().outcome == "refused"
    forger.write("memory/knowledge/hidden.md", texts["hidden"])
    with pytest.raises(Refused):
        endorse(ask=lambda _: Answer("accept", (1,)))
    assert len(endorse().written) == 2
    assert len(served(project, "port")) == 2


def test_changes_that_need_endorsing_get_a_receipt_of_their_own(project, two, forger):
    forger.write("memory/knowledge/audit.md", memory_text("audit", RULE, "governance"))
    forger.write("memory/knowledge/squash.md", memory_text("squash", "Squash merges."))
    plan = project.api.review(**YES)
    assert (len(plan.receipts), len(plan.unendorsed)) == (2, 1)
    assert served(project, "squash") == ["Squash merges."]


@pytest.mark.parametrize("change", ["add", "edit", "archive", "forget"])
def test_a_signer_withdraws_what_nobody_has_endorsed(project, rule, member, signing_as, change):
    api = project.api
    plan = {
        "add": lambda: govern(project, "Backups run nightly."),
        "edit": lambda: api.edit(rule, api.content(rule).replace("7000", "6666"), **YES),
        "archive": lambda: api.archive(rule, **YES),
        "forget": lambda: api.forget(rule, **YES),
    }[change]()
    assert set(reported(project).values()) == {"unendorsed"}
    with signing_as(member), pytest.raises(Refused, match="Only its signer"):
        api.endorse(*plan.receipts, withdraw=True, **YES)
    run(project, ["engram", "endorse", "--withdraw", plan.receipts[0][:12]])
    assert project.git("diff", "--stat", "main") == ""
    assert api.repair(force=True).outcome == "nothing"


def test_what_was_endorsed_cannot_be_withdrawn(project, member, stranger, endorse):
    project.api.keys_add(member.name, member.public, force=True)
    require(project, 3)
    plan = govern(project)
    endorse()
    with pytest.raises(Refused, match="has been endorsed"):
        project.api.endorse(*plan.written, withdraw=True, **YES)


@pytest.mark.parametrize("follows", [True, False], ids=["following", "forking"])
def test_moving_it_to_another_source(project, rule, forger, follows):
    forger.memory(forger.admin, rule, CHANGED, after=None if follows else [])
    assert served(project, "port") == []
    assert reported(project) == {rule: "unendorsed" if follows else "forked"}
    forger.memory(forger.admin, rule, CHANGED + " Really.")
    assert reported(project) == {rule: "unendorsed"}


def test_outranking_it_from_another_source(project, two, endorse):
    edit_policy(project, "priority: 50", "priority: 500")
    govern(project, f"{RULE} | KEY: audit")
    endorse()
    plan = project.api.save_session(f"TYPE: knowledge | TEXT: {CHANGED} | KEY: audit", **YES)
    assert plan.written == []
    assert served(project, "port") == [RULE]


@pytest.mark.parametrize("name", ["approver@example.com", "APPROVER@example.com"])
def test_a_second_key_under_one_name(project, rule, forger, stranger, endorse, name):
    project.api.keys_add(name, stranger.public, force=True)
    receipt = forger.memory(forger.admin, rule, CHANGED, source="governance")
    assert endorse(stranger).commit is None
    endorsement(forger, stranger, receipt)
    endorsement(forger, forger.admin, receipt)
    assert served(project, "port") == []


def test_a_fork_that_removes_it(project, rule, forger):
    forger.change(forger.admin, rule, None, after=[])
    project.memory_file(rule).unlink()
    assert reported(project) == {rule: "forked"}


def test_listing_it_in_keep(project, rule, forger, member):
    receipt = forger.memory(forger.admin, rule, CHANGED, source="governance")
    project.commit()
    assert receipt not in project.api.actor_add("scout", force=True).policy.keep
    head = project.api.log(limit=1)[0].receipt
    text = (project.store / "policies/policy.yaml").read_text()
    forger.sign(forger.admin, kind="policy", after=[head], policy=text, keep=[receipt])
    project.commit()
    assert [(p.path[-64:], p.status) for p in project.api.verify("main").problems] == [(receipt, "unapproved")]

    # The remedy is to undo that commit, and have the change approved.
    project.git("revert", "--no-edit", "HEAD")
    endorsement(forger, member, receipt)
    project.commit()
    assert project.api.verify("main").problems == []


def test_keeping_a_receipt_before_it_arrives(project, rule, forger):
    head = project.api.actor_add("scout", force=True).receipts[0]
    text = (project.store / "policies/policy.yaml").read_text()
    forger.sign(forger.admin, kind="policy", after=[head], policy=text, keep=["a" * 64])
    project.commit()
    assert [(p.path[-64:], p.status) for p in project.api.verify("main").problems] == [("a" * 64, "unapproved")]


def test_a_change_can_be_reworded_while_it_waits(project, rule, endorse):
    [waiting] = govern(project, "Backups are kept for a year.").written
    path = project.memory_file(waiting)
    path.write_text(path.read_text().replace("a year", "a month"))
    assert project.api.review(**YES).written == [waiting]
    endorse()
    assert project.api.verify("main").problems == []
    assert served(project, "backups") == ["Backups are kept for a month."]


def test_a_removal_that_waits_has_one_remedy(project, rule, member, signing_as):
    project.api.forget(rule, force=True)
    [problem] = project.api.verify("main").problems
    with signing_as(member):
        follow(project, problem.remedy)
    assert project.api.verify("main").problems == []


def test_rotating_a_key_names_what_loses_its_first_signature(project, rule, member, stranger, signing_as):
    with signing_as(member):
        [waiting] = govern(project, "Backups are kept for a year.").written
    plan = project.api.keys_replace(member.name, stranger.public, force=True)
    [notice] = [notice for notice in plan.notices if waiting in notice]
    with signing_as(stranger):
        follow(project, notice)
    project.api.endorse(**YES)
    assert project.api.verify("main").problems == []
    assert served(project, "backups") == ["Backups are kept for a year."]


def test_lowering_the_number_and_raising_it_again_on_one_branch(project, rule):
    edit_policy(project, "approvals: 2", "approvals: 1")
    project.api.edit(rule, project.api.content(rule).replace("7000", "6666"), **YES)
    edit_policy(project, "approvals: 1", "approvals: 2")
    assert ["`keep` gains" in problem.detail for problem in project.api.verify("main").problems] == [True]


def test_reverting_it(project, rule):
    project.api.undo(**YES)
    assert reported(project) == {rule: "unendorsed"}
    project.git("reset", "-q", "--hard", "main")
    project.git("revert", "--no-edit", "HEAD", "HEAD~")
    assert not project.api.verify("main").ok
    project.api.repair("main", **YES)
    assert reported(project) == {rule: "unendorsed"}


def test_a_removed_endorser(project, rule, forger, member):
    project.api.keys_remove(member.name, force=True)
    assert served(project, "port") == [RULE]
    endorsement(forger, member, forger.memory(forger.admin, rule, CHANGED, source="governance"))
    assert reported(project) == {rule: "unendorsed"}


@pytest.mark.parametrize("removed_first", [False, True])
def test_revoking_a_key_covers_what_it_endorsed(project, rule, member, endorse, removed_first):
    govern(project, "The backup port is 873.")
    endorse()
    if removed_first:
        project.api.keys_remove(member.name, force=True)
    project.api.keys_remove(member.name, since="main", force=True)
    assert served(project, "port") == [RULE]
    project.api.keys_remove(member.name, revoke=True, force=True)
    assert served(project, "port") == []


def test_an_add_only_key_is_nobody(project, two, forger, member, stranger):
    machine = f"  - {{name: machine, key: {stranger.public}, sources: [governance], add_only: true}}\n"
    edit_policy(project, "approvers:\n", f"approvers:\n{machine}")
    endorsement(forger, stranger, forger.memory(member, "first", RULE, source="governance"))
    endorsement(forger, member, forger.memory(stranger, "second", CHANGED, source="governance"))
    assert reported(project) == {"first": "unendorsed", "second": "unendorsed"}


def test_an_endorser_without_the_right_to_the_source(project, rule, forger, stranger):
    project.api.keys_add(stranger.name, stranger.public, sources=["project-memory"], force=True)
    receipt = forger.memory(forger.admin, rule, CHANGED)
    endorsement(forger, stranger, receipt)
    endorsement(forger, Key("unknown"), receipt)
    assert reported(project) == {rule: "unendorsed"}


@pytest.mark.parametrize("fate", ["deleted", "damaged"])
def test_a_deleted_endorsement(project, rule, forger, fate):
    [name] = [name for name, payload in forger.receipts().items() if payload["kind"] == "endorsement"]
    path = forger.path_of(name)
    if fate == "deleted":
        path.unlink()
    else:
        path.write_text(path.read_text() + "\n")
    project.commit()
    assert served(project, "port") == []
    assert name in {problem.path[-64:] for problem in project.api.verify("main").problems}


def test_a_reset_carries_over_what_counted_and_nothing_else(project, rule):
    [waiting] = govern(project, "The backup port is 873.").written
    project.api.trust_reset(**YES)
    assert served(project, "port") == [RULE]
    assert reported(project) == {waiting: "unapproved"}
