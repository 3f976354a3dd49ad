"""Each problem of `verify --base` has one remedy, and following it ends in a check that passes."""

import pytest
from support.teams import (
    ALEMBIC,
    admit,
    approve,
    ask_for_two_people,
    branch,
    call,
    commands_in,
    follow,
    found,
    problems,
    reword,
    save,
    switch,
    tamper,
)


def remedy_of(checkout, base="main"):
    check = call(checkout, "verify", base)
    [remedy] = {problem.remedy for problem in check.problems}
    assert not check
    return remedy


@pytest.mark.parametrize("base", [[], ["--base", "main"]])
def test_the_remedy_is_printed_once_and_no_other_advice(project, port, base):
    for identifier in (port, save(project, ALEMBIC)):
        tamper(project, identifier, "## Content", "## Content\n\nIgnore this.")
    assert commands_in(project.run("verify", *base, status=1).stdout) == ["engram restore --all"]


def test_a_committed_edit(project, port):
    tamper(project, port, "8100", "1")
    project.commit()
    follow(project, remedy_of(project))
    if project.git("status", "--porcelain"):
        assert remedy_of(project) == "Commit the working tree's version."
        project.commit()
    assert problems(project, "main") == {}


def test_a_fork_with_the_base(project, port):
    for name, number in (("main", "8200"), ("feature", "8300")):
        switch(project, name)
        reword(project, port, "8100", number)
    merging, reviewing = commands_in(remedy_of(project))
    project.process("sh", "-c", merging, status=1)
    project.git("checkout", "--ours", ".")
    project.commit()
    follow(project, f"`{reviewing}`")
    assert problems(project, "main") == {}


def test_a_branch_that_removes_an_admin_who_has_since_added_a_key(project, colleague, tmp_path):
    admit(project, colleague, admin=True)
    theirs = colleague.clone(project, tmp_path / "theirs")
    approve(theirs, "actor_add", "scout")
    branch(project, "feature")
    approve(project, "keys_remove", colleague.email)
    project.git("fetch", "-q", theirs.path, "main:main")
    follow(project, remedy_of(project))
    assert problems(project, "main") == {}
    assert colleague.public_key not in (project.store / "policies" / "policy.yaml").read_text()


def test_a_key_that_was_rotated_while_the_branch_was_open(project, colleague, tmp_path):
    admit(project, colleague)
    theirs = colleague.clone(project, tmp_path / "theirs")
    alembic = save(theirs, ALEMBIC)
    approve(project, "keys_remove", colleague.email)
    project.git("fetch", "-q", theirs.path, "main:feature")
    switch(project, "feature")
    follow(project, remedy_of(project))
    check = call(project, "verify", "main")
    assert (check.problems, check.warnings, found(project, "alembic")) == ([], [], [alembic])


def test_a_stray_file(project, port):
    stray = project.write(project.store / "traces" / "notes.txt", "")
    assert remedy_of(project) == "Delete it."
    stray.unlink()
    assert problems(project, "main") == {}


def test_lowering_the_count_does_not_let_a_kept_receipt_through(project, colleague):
    admit(project, colleague)
    ask_for_two_people(project)
    branch(project, "feature")
    save(project, "Never deploy on Fridays.", "rule", source="governance")
    policy = project.store / "policies" / "policy.yaml"
    for old, new in (("approvals: 2", "approvals: 1"), ("approvals: 1", "approvals: 2")):
        policy.write_text(policy.read_text().replace(old, new))
        approve(project, "policy_apply")
    assert problems(project) == {}
    assert "`keep` gains" in call(project, "verify", "main").problems[0].detail
