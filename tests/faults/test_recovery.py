"""A journal is left behind, and the user goes on with git before the next engram command."""

import os

import pytest
from support import interruptions as stop
from support.interruptions import assert_settled, served

from engram.errors import EngramError

pytestmark = stop.needs_fork

FACT = "The billing service runs on Postgres 15."
OTHER = "The mail service sends through a relay in Oslo."
# Before any file, between the memory and its receipt, with all files written, and with them staged.
MOMENTS = ["inbox/.tmp/approval", "traces/receipts/", "update-index", "update-ref"]


def crash(project, moment="update-index", text=FACT):
    """And delete index.lock, as git tells the user to."""
    stop.kill_at(project, moment, lambda: project.api.save("knowledge", text, force=True))
    (project.path / ".git" / "index.lock").unlink()


def subjects(project, revision="HEAD"):
    return project.git("log", "--format=%s", revision).splitlines()


@pytest.mark.parametrize("moment", MOMENTS)
def test_after_a_switch_it_lands_on_its_own_branch(project, moment):
    project.git("switch", "-q", "-c", "feature")
    crash(project, moment)
    project.git("switch", "-q", "main")
    assert served(project) == set()
    assert_settled(project)
    project.git("switch", "-q", "feature")
    assert served(project) == {FACT}
    assert_settled(project)
    project.git("verify-commit", "HEAD")


def test_a_branch_without_the_store_gets_no_piece_of_one(project):
    crash(project, "update-ref")
    project.git("switch", "-q", "-c", "old", "HEAD~")
    project.run("search", "service", status=None)
    assert project.git("status", "--porcelain") == ""
    assert "There is no Engram store" in project.run("search", "service", status=2).stderr
    project.git("switch", "-q", "main")
    assert served(project) == {FACT}


@pytest.mark.parametrize("moment", MOMENTS[:3])
def test_after_a_pull_it_lands_on_top(project, approver, tmp_path, moment):
    origin = approver.clone(project, tmp_path / "origin")
    origin.api.save("knowledge", OTHER, force=True)
    crash(project, moment)
    project.git("pull", "-q", origin.path, "main")
    assert served(project) == {FACT, OTHER}
    assert_settled(project)
    assert subjects(project)[:2] == [f"engram: Add knowledge: {text}" for text in (FACT, OTHER)]
    project.git("verify-commit", "HEAD")


def test_a_pull_that_changed_the_same_memory_is_not_overwritten(project, approver, tmp_path):
    [identifier] = project.api.save("knowledge", FACT, force=True).written
    origin = approver.clone(project, tmp_path / "origin")
    origin.api.save("knowledge", f"{FACT} It has two replicas. | UPDATE: {identifier}", force=True)
    crash(project, MOMENTS[0], f"{FACT} Backups are nightly. | UPDATE: {identifier}")
    project.git("pull", "-q", origin.path, "main")
    assert served(project) == {f"{FACT} It has two replicas."}
    assert_settled(project)
    kept = project.git("branch", "--list", "--format=%(refname)", "engram/interrupted-*")
    assert "Backups are nightly." in project.git("show", kept)


@pytest.mark.parametrize("moment", MOMENTS)
def test_the_user_commits_whatever_is_there(project, moment):
    crash(project, moment)
    project.write("app.py", "print()\n")
    project.commit("Work")
    assert served(project) == {FACT}
    assert_settled(project)
    assert "Work" in subjects(project)


@pytest.mark.parametrize("command", [["reset", "--hard"], ["clean", "-fdx"], ["stash", "-u"], ["gc", "--prune=now"]])
def test_the_user_tidies_up(project, command):
    crash(project, "update-index" if command[0] != "reset" else "update-ref")
    project.git(*command)
    assert served(project) == {FACT}
    assert_settled(project)
    project.git("fsck", "--strict")


def test_an_edit_made_since_the_crash_is_kept(project):
    crash(project)
    [path] = project.store.glob("memory/knowledge/*.md")
    path.write_text(path.read_text().replace("15", "17"))
    assert served(project) == set()
    assert "Postgres 17" in path.read_text()
    assert project.problems() == {path.name: "modified"}


def test_it_waits_for_an_unfinished_merge(project):
    project.git("switch", "-q", "-c", "feature")
    project.write("app.py", "print()\n")
    project.commit()
    project.git("switch", "-q", "main")
    crash(project)
    project.git("merge", "--no-ff", "--no-commit", "feature")
    assert served(project) == {FACT}
    with pytest.raises(EngramError, match="merge is unfinished"):
        project.api.save("knowledge", OTHER, force=True)
    project.git("commit", "-q", "-m", "Merge")
    project.api.save("knowledge", OTHER, force=True)
    assert served(project) == {FACT, OTHER}
    assert_settled(project)


def test_a_kill_while_git_holds_the_ref_locks(project):
    # The child leads a process group of its own, which holds only it, its git and this hook.
    hook = project.write(".git/hooks/reference-transaction", "#!/bin/sh\nkill -9 0\n")
    hook.chmod(0o755)
    assert stop.run(project, lambda: project.api.save("knowledge", FACT, force=True), lambda *_: None) == stop.KILLED
    hook.unlink()
    assert (project.path / ".git/refs/heads/main.lock").exists() and (project.path / ".git/HEAD.lock").exists()
    assert served(project) == {FACT}
    assert_settled(project)


def test_a_ref_lock_with_someone_elses_commit_is_left_alone(project):
    crash(project)
    lock = project.write(".git/refs/heads/main.lock", project.git("rev-parse", "HEAD~") + "\n")
    os.utime(lock, (lock.stat().st_mtime + 1,) * 2)
    assert served(project) == {FACT}
    assert lock.exists()
    lock.unlink()
    served(project)
    assert_settled(project)


def test_a_damaged_journal_stops_writers_but_not_readers(project):
    crash(project, MOMENTS[0])
    [journal] = project.path.glob(".git/engram/journal*")
    journal.write_text(journal.read_text()[:50])
    assert served(project) == set()
    with pytest.raises(EngramError, match=f"{journal.name}.* is damaged"):
        project.api.save("knowledge", OTHER, force=True)
