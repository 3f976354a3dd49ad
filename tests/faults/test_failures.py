"""A failing signer, a full disk, and locks that git left behind."""

import os
import shlex
import sys

import pytest
from support import interruptions as stop
from support.interruptions import assert_settled, served

import engram
from engram.errors import EngramError
from engram.gates.reply import Answer
from engram.git import journal
from engram.git.lock import GitLocked

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")

FACT = "The billing service runs on Postgres 15."
PRIVATE = "My own notes on every service live in a paper notebook."


def save(project):
    return project.api.save("knowledge", FACT, force=True)


def script(project, name, body):
    path = project.write(f".git/{name}", f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def assert_it_waits_in_the_inbox(project, mend):
    assert served(project) == set()
    assert project.git("rev-list", "--count", "HEAD") == "2"
    assert project.git("status", "--porcelain") == ""
    mend()
    project.api.review(ask=lambda _: Answer("accept"))
    assert served(project) == {FACT}
    assert_settled(project)


@pytest.mark.parametrize(
    "body",
    [
        "exit 1",
        "exit 0",
        'for last; do :; done; echo nonsense > "$last.sig"',
        # The receipt is signed, and the commit is not.
        'case "$*" in *"-n git"*) exit 1;; esac; exec ssh-keygen "$@"',
    ],
)
def test_a_failing_signer_writes_nothing_and_keeps_the_candidate(project, body):
    project.git("config", "gpg.ssh.program", script(project, "signer", body))
    with pytest.raises(EngramError, match="Nothing was written"):
        save(project)
    assert_it_waits_in_the_inbox(project, lambda: project.git("config", "--unset", "gpg.ssh.program"))


def test_a_signer_that_fails_for_the_second_store_stops_both(project):
    project.api.save("rule", "Answer in short sentences.", scope="global", force=True)
    signer = script(project, "signer", 'case "$*" in *"-n git"*) exit 1;; esac; exec ssh-keygen "$@"')
    project.git("-C", project.person.home / "engram" / "personal", "config", "gpg.ssh.program", signer)
    text = f"TYPE: knowledge | TEXT: {FACT}\nTYPE: knowledge | TEXT: {PRIVATE} | SCOPE: private"
    with pytest.raises(EngramError, match="inbox keeps 2 candidates"):
        project.api.save_session(text, force=True)
    assert served(project) == set()
    assert_settled(project)


def test_global_gpgsign_never_calls_gpg_and_nothing_is_ever_unsigned(repo, approver):
    called = repo.path / ".git" / "called"
    gpg = script(repo, "gpg", f"touch {shlex.quote(str(called))}; exit 1")
    for name, value in (("commit.gpgsign", "true"), ("gpg.program", gpg), ("gpg.format", "openpgp")):
        repo.git("config", "--global", name, value)
    repo.git("config", "--global", "user.signingkey", "0123456789ABCDEF")
    repo.run("init", "--key", approver.key)
    proposed = repo.json("propose", "mail-relay", "The mail relay is in Oslo.", "--apply")
    assert repo.json("promote", proposed["candidate_id"], "--apply", stdin="A\n")["decision"] == "accepted"
    repo.git("verify-commit", "HEAD")

    head, key = repo.git("rev-parse", "HEAD"), approver.key.read_bytes()
    approver.key.write_text("not a key\n")
    assert "Signing" in repo.run("save", "knowledge", FACT, "--force", status=1).stderr
    assert repo.git("rev-parse", "HEAD") == head
    approver.key.write_bytes(key)
    repo.run("review", stdin="A\n")
    assert served(repo) == {FACT}
    assert not called.exists()


@pytest.mark.parametrize("name", ["index.lock", "HEAD.lock", "refs/heads/main.lock"])
def test_a_lock_of_gits_is_named_and_never_deleted(project, monkeypatch, name):
    monkeypatch.setattr(journal, "GIT_WAIT_SECONDS", 0.05)
    lock = project.write(f".git/{name}", "")
    with pytest.raises(GitLocked, match=f"{name} exists"):
        save(project)
    assert_it_waits_in_the_inbox(project, lock.unlink)


@stop.needs_fork
def test_a_lock_that_git_gives_up_is_waited_for(project):
    lock = project.write(".git/index.lock", "")
    with stop.paused_at(project, "index.lock", lambda: save(project)):
        assert served(project) == set()
        lock.unlink()
    assert served(project) == {FACT}


def test_a_disk_without_hard_links(project, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    save(project)
    assert served(project) == {FACT}
    assert_settled(project)


def test_a_file_that_cannot_grow_gives_a_clear_error(project):
    served(project)
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 2; exec "$@"', "sh", sys.executable, "-B", "-m", "engram"]
    result = project.process(*limited, "save", "knowledge", FACT, "--force", status=1)
    assert "File too large" in result.stderr and "Nothing was written" in result.stderr
    assert "Traceback" not in result.stderr
    assert served(project) == set()
    assert_settled(project)


@stop.needs_fork
def test_an_init_on_a_full_disk_leaves_no_piece_of_a_store(repo):
    def fill(event, target):
        if "approval/1" in target:
            stop.run_out_of_space(event, target)

    assert stop.run(repo, lambda: engram.Engram.init(repo.path), fill) == stop.FAILED_CLEARLY
    assert not (repo.path / ".agents").exists()
    engram.Engram.init(repo.path)
    assert_settled(repo)


def test_a_hook_that_refuses_the_ref_is_quoted_and_the_approval_is_finished_later(project):
    hook = script(project, "hooks/reference-transaction", "echo main is frozen >&2; exit 1")
    with pytest.raises(journal.Unfinished, match="main is frozen"):
        save(project)
    hook.unlink()
    assert served(project) == {FACT}
    assert_settled(project)


def test_a_file_where_a_folder_belongs_stops_it_before_any_write(project):
    blocker = project.write(".agents/.engram/inbox/.tmp/approval", "")
    with pytest.raises(EngramError, match=r"tmp/approval.*Nothing was written"):
        save(project)
    blocker.unlink()
    assert served(project) == set()
    assert_settled(project)


def test_a_damaged_lock_file_is_named(project):
    project.write(".git/engram/lock", "not a database " * 100)
    with pytest.raises(EngramError, match=r"engram/lock.*delete that file"):
        save(project)
