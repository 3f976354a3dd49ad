"""A plain `git revert` deletes receipts. One command mends it."""

import pytest
from support.teams import (
    ALEMBIC,
    PNPM,
    PORT,
    admit,
    approve,
    branch,
    call,
    found,
    problems,
    receipt_file,
    reword,
    save,
    switch,
    tamper,
)

from engram import Refused


def revert(project, revision="HEAD"):
    branch(project, "feature")
    project.git("revert", "--no-edit", revision)
    assert problems(project, "main")


def assert_mended(project):
    assert problems(project) == problems(project, "main") == {}
    assert project.git("status", "--porcelain") == ""
    assert project.git("diff", "--name-only", "--diff-filter=DM", "main", project.store / "traces/receipts") == ""
    assert call(project, "repair", "main", force=True).outcome == "nothing"
    project.git("verify-commit", "HEAD")


def test_the_failure_prints_the_one_command_that_mends_it(project):
    port = save(project, PORT)
    revert(project)
    command = project.run("verify", "--base", "main", status=1).stdout.splitlines()[-1].strip()
    assert command == "engram repair --base main"
    for style in ("markdown", "github"):
        assert command in project.run("verify", "--base", "main", "--format", style, status=1).stdout

    head = project.git("rev-parse", "HEAD")
    preview = project.process("sh", "-c", command, stdin="C\n").stdout
    assert "RESTORE" in preview and "REVERT" in preview and PORT in preview
    assert (project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")) == (head, "")

    project.process("sh", "-c", command, stdin="A\n")
    assert_mended(project)
    assert found(project, "staging") == []
    assert [(change.kind, change.id) for change in call(project, "verify", "main").changes] == [("removed", port)]


@pytest.mark.parametrize("base", ["main", None])
@pytest.mark.parametrize("change", ["update", "supersede", "archive", "forget"])
def test_each_kind_of_approval_can_be_reverted(project, change, base):
    port = save(project, PORT)
    before = project.memory_file(port).read_text()
    if change in ("update", "supersede"):
        save(project, f"The staging server listens on port 8200. | {change.replace('supersede', 'supersedes')}: {port}")
    else:
        approve(project, change, port)
    revert(project)
    approve(project, "repair", base)
    assert_mended(project)
    assert (found(project, "staging"), project.memory_file(port).read_text()) == ([port], before)


def test_a_reverted_merge_of_memory_and_policy(project, colleague, tmp_path):
    branch(project, "earlier")
    admit(project, colleague)
    save(project, PORT)
    save(project, ALEMBIC)
    switch(project)
    project.git("merge", "-q", "--no-ff", "--no-edit", "earlier")
    pnpm = save(project, PNPM, "rule")
    branch(project, "feature")
    project.git("revert", "--no-edit", "-m", "1", "HEAD~")
    approve(project, "repair", "main")
    assert_mended(project)
    assert found(project, "staging alembic pnpm") == [pnpm]
    assert [key.name for key in call(project, "keys_list").removed] == [colleague.email]


def test_a_branch_that_is_behind_is_repaired_without_the_bases_later_receipts(project):
    save(project, PORT)
    revert(project)
    switch(project)
    save(project, ALEMBIC)
    switch(project, "feature")
    assert len(approve(project, "repair", "main").candidates) == 2
    assert (problems(project, "main"), found(project, "alembic")) == ({}, [])


@pytest.mark.parametrize("how", ["deleted", "altered", "deleted, uncommitted"])
def test_a_receipt_lost_by_itself_is_only_restored(project, how):
    plan = approve(project, "save", "knowledge", PORT)
    branch(project, "feature")
    receipt = receipt_file(project, plan)
    receipt.write_text("spoilt") if how == "altered" else receipt.unlink()
    if how != "deleted, uncommitted":
        project.commit()
    assert approve(project, "repair", "main").receipts == []
    assert_mended(project)
    assert found(project, "staging") == plan.written


def test_an_edit_cannot_ride_along(project):
    port = save(project, PORT)
    reword(project, port, "8100", "8200")
    revert(project)
    tamper(project, port, "8100", "1")
    project.commit()
    assert "engram review" in approve(project, "repair", "main").candidates[1].blocked
    assert problems(project, "main") == {f"{port}.md": "modified"}


@pytest.mark.parametrize("rights", [None, {"sources": ["governance"]}])
def test_the_reversal_takes_the_right_to_make_it(project, colleague, tmp_path, rights):
    if rights:
        admit(project, colleague, **rights)
    save(project, PORT)
    theirs = colleague.clone(project, tmp_path / "theirs")
    revert(theirs)
    head = theirs.git("rev-parse", "HEAD")
    with pytest.raises(Refused, match="Send this to an admin"):
        approve(theirs, "repair", "main")
    assert (theirs.git("rev-parse", "HEAD"), theirs.git("status", "--porcelain")) == (head, "")
