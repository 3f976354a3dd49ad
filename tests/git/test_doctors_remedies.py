"""Each remedy that `doctor` prints about git or the key is followed, and the fault is then gone."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support.teams import PORT, save


def faults(checkout, name):
    return [check for check in checkout.api.doctor().checks if check.name == name and check.status != "ok"]


def follow(checkout, name, **placeholders):
    """Runs every command of the one remedy, and expects a store that verifies and a doctor who finds no problem."""
    [fault] = [check for check in faults(checkout, name) if "passphrase" not in check.detail]
    commands = re.findall(r"`([^`]+)`", fault.remedy)
    assert commands, fault.remedy
    for command in commands:
        for word, value in placeholders.items():
            command = command.replace(word, str(value))
        checkout.process("sh", "-c", command)
    assert checkout.api.doctor().ok and checkout.api.verify().ok and not faults(checkout, "git")


@pytest.fixture(params=["beside the code", "on its branch"])
def store(request, repo, monkeypatch):
    """The folder of a store that holds one memory."""
    monkeypatch.chdir(repo.path)
    repo.write("README.md", "A project.\n")
    repo.commit()
    folder = repo.json("init", *(["--branch"] if request.param == "on its branch" else []))["store"]
    save(repo, PORT)
    return repo.path / folder


def test_a_detached_head(repo, store):
    repo.git("-C", store, "switch", "-q", "--detach")
    follow(repo, "git")


def test_an_unfinished_revert(repo, store):
    repo.git("-C", store, "revert", "--no-commit", "HEAD")
    [remedy] = [check.remedy for check in faults(repo, "git") if check.status == "problem"]
    repo.process("sh", "-c", remedy.split("`")[1])
    assert repo.api.doctor().ok and repo.found("port")


def test_an_interrupted_approval(repo, store):
    repo.git("-C", store, "branch", "engram/interrupted-3fa9c1")
    repo.git("-C", store, "reset", "-q", "--hard", "HEAD~1")
    follow(repo, "git")
    assert repo.found("port")


def test_a_committed_note(repo, store):
    note = store / "inbox" / "a note.md"
    note.write_text("Unreviewed.\n")
    repo.git("-C", store, "add", "-f", note)
    repo.git("-C", store, "commit", "-qm", "Add a note")
    follow(repo, "git")
    assert note.exists() and repo.git("-C", store, "ls-files", "inbox/.gitignore")


def test_the_entry_that_hides_the_store_is_named(project):
    project.write(".gitignore", "*.pyc\n.agents/\n")
    assert ".gitignore:2:.agents/" in faults(project, "git")[0].remedy
    project.write(".gitignore", "*.pyc\n")
    assert not faults(project, "git")


def test_an_inbox_that_is_not_ignored(project):
    ignore = project.write(".agents/.engram/inbox/.gitignore", "")
    [fault] = faults(project, "git")
    ignore.write_text("\n".join(re.findall(r"`([^`]+)`", fault.remedy)))
    assert not faults(project, "git")


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_key_that_others_can_read(project, approver):
    approver.key.chmod(0o644)
    follow(project, "key")
    assert save(project, PORT)


def test_a_key_that_has_moved(project, approver, tmp_path):
    moved = shutil.move(approver.key, tmp_path / "moved")
    shutil.move(f"{approver.key}.pub", tmp_path / "moved.pub")
    follow(project, "key", FILE=moved)
    assert save(project, PORT)


def test_a_lock_that_git_left(repo, store):
    lock = Path(repo.git("-C", store, "rev-parse", "--absolute-git-dir").strip(), "index.lock")
    lock.touch()
    [fault] = faults(repo, "git")
    assert "delete it" in fault.remedy
    os.remove(fault.detail.removesuffix(" keeps git's index locked."))
    assert repo.api.doctor().ok and not faults(repo, "git") and save(repo, "Logs are kept for 30 days.")


@pytest.fixture
def answering(tmp_path):
    """Gives the environment in which OpenSSH asks a script for the passphrase."""
    script = tmp_path / "askpass"
    script.write_text("#!/bin/sh\necho 'an example passphrase'\n")
    script.chmod(0o755)
    return {"SSH_ASKPASS": str(script), "SSH_ASKPASS_REQUIRE": "force"}


def test_a_key_with_no_passphrase(project, approver, agent, answering):
    [fault] = faults(project, "key")
    project.process("sh", "-c", fault.remedy.partition("run: ")[2], environment=answering)
    assert not faults(project, "key")

    # A program can no longer sign unasked, and what it tried waits until the key is unlocked.
    assert "ssh-add" in project.run("save", "knowledge", PORT, "--force", status=3).stdout
    project.process("ssh-add", approver.key, environment=answering)
    project.run("review", stdin="A\n")
    assert project.api.verify().ok and project.found("port")


def test_a_key_that_ssh_agent_does_not_hold(project, approver, agent, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", approver.environment["SSH_AUTH_SOCK"])
    project.git("config", "user.signingkey", f"key::{approver.public_key}")
    follow(project, "key", FILE=approver.key)
    assert save(project, PORT)

    # No script answers this agent, so once it is told to ask, it signs nothing.
    follow(project, "key", FILE=approver.key)
    assert project.run("save", "knowledge", "Logs are kept for 30 days.", "--force", status=None).returncode
    assert project.api.verify().ok and not project.found("logs")
