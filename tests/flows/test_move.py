"""`init --branch` on a store that is beside the code."""

import pytest
from support import interruptions as stop
from support.teams import PNPM, PORT, bare_repository

import engram

BRANCH = "engram-memory"
WAITING = "The queue is RabbitMQ 3."


def waiting(checkout):
    return [item["text"] for item in checkout.json("review", "--dry-run")["candidates"]]


def propose(checkout, text):
    checkout.run("propose", text, "--scope", "team", "--actor", "agent", "--apply")


def test_history_the_inbox_and_uncommitted_work_move_with_it(project):
    port, pnpm = project.save(PORT), project.save(PNPM, "rule")
    project.run("forget", port, "--force")
    propose(project, WAITING)
    root, proposed = project.json("keys", "list")["store_id"], project.json("audit")["counts"]["proposed"]
    edited = project.memory_file(pnpm)
    edited.write_text(edited.read_text() + "\nNot approved yet.\n")
    text, place = edited.read_text(), edited.relative_to(project.store)
    project.write("staged.txt", "mine")
    project.git("add", "staged.txt")

    made = project.json("init", "--branch")
    assert made["moved"] and made["store_id"] == root and not project.store.exists()
    assert project.git("status", "--porcelain") == "A  staged.txt"
    project.git("verify-commit", "HEAD")
    project.git("fsck", "--strict")
    assert (project.path / made["store"] / place).read_text() == text
    assert project.git("rev-list", "--count", BRANCH) == "4" and PORT in project.git("log", "-p", BRANCH)
    assert WAITING in waiting(project) and project.json("audit")["counts"]["proposed"] == proposed
    project.git("-C", made["store"], "restore", ".")
    assert project.found("pnpm") == [pnpm] and project.problems() == {}
    assert not project.json("init", "--branch")["moved"]


def test_a_colleague_only_pulls(project, approver, colleague, tmp_path):
    port = project.save(PORT)
    remote = bare_repository(approver, tmp_path / "remote.git")
    project.git("remote", "add", "origin", remote.path)
    project.git("push", "-u", "origin", "HEAD")
    theirs = colleague.clone(remote, tmp_path / "theirs")
    propose(theirs, WAITING)

    project.run("init", "--branch")
    project.run("sync", "--publish")
    project.git("push")
    theirs.git("pull")
    assert theirs.found("staging") == [port] and theirs.problems() == {} and waiting(theirs) == [WAITING]


def test_an_approval_that_a_colleague_had_not_pushed_follows(project, approver, tmp_path):
    port = project.save(PORT)
    remote = bare_repository(approver, tmp_path / "remote.git")
    project.git("remote", "add", "origin", remote.path)
    project.git("push", "-u", "origin", "HEAD")
    theirs = approver.clone(remote, tmp_path / "theirs")
    pnpm = theirs.save(PNPM, "rule")
    project.run("init", "--branch")
    project.run("sync", "--publish")
    project.git("push")

    theirs.git("pull", "--no-rebase", "--no-edit")
    assert theirs.found("staging") == [port] and "engram init --branch" in theirs.run("search", "staging").stderr
    theirs.run("init", "--branch")
    assert theirs.problems() == {} and theirs.git("status", "--porcelain") == "" and not theirs.store.exists()
    theirs.run("sync")
    project.run("sync")
    assert project.found("pnpm") == [pnpm]


@stop.needs_fork
@pytest.mark.parametrize("moment", ["moving.json", f"{BRANCH}.new/.git", "/pins/", "update-index", "update-ref"])
def test_a_killed_move_serves_memory_and_can_be_run_again(project, moment):
    port = project.save(PORT)
    stop.kill_at(project, moment, lambda: engram.Engram.init(project.path, branch=True))
    assert project.found("staging") == [port]
    project.run("init", "--branch")
    assert project.found("staging") == [port] and project.problems() == {}
    assert project.git("status", "--porcelain") == "" and not project.store.exists()


def test_approvals_on_another_branch_are_not_stranded(project):
    project.git("switch", "-c", "feature")
    project.save(PORT)
    project.git("switch", "-")
    assert "feature holds 1 approval" in project.run("init", "--branch", status=2).stderr
    assert BRANCH not in project.git("branch")


def test_a_branch_of_that_name_is_never_overwritten(project):
    project.git("branch", BRANCH)
    assert "already" in project.run("init", "--branch", status=2).stderr
    assert project.git("rev-parse", BRANCH) == project.git("rev-parse", "HEAD")


def test_an_agent_cannot_move_it(project):
    project.run("init", "--branch", environment={"CLAUDECODE": "1"}, status=3)
    assert BRANCH not in project.git("branch")
