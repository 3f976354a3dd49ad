import gc
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from engram import Engram
from engram.git.location import store_at

POLICY = ".agents/.engram/policies/policy.yaml"


def problem(project, name):
    diagnosis = project.api.doctor()
    assert not diagnosis.ok and all(check.remedy for check in diagnosis.problems)
    [found] = [check for check in diagnosis.problems if check.name == name]
    return found


def check(project, name):
    [found] = [check for check in project.api.doctor().checks if check.name == name]
    return found


def guard(key):
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "open sesame", "-f", key], check=True)


def test_a_healthy_store_passes_and_is_told_of_its_open_key(project, remember):
    remember({"id": "a", "text": "Ports start at 8100."}, {"id": "b", "text": "Likes tea.", "visibility": "private"})
    diagnosis = project.json("doctor")
    assert diagnosis["ok"] and not diagnosis["problems"]
    passed = {(check["store"], check["name"]) for check in diagnosis["checks"] if check["status"] == "ok"}
    assert passed == {(s, n) for s in ("workspace", "personal") for n in ("policy", "signatures", "index", "git")}
    [warning] = diagnosis["warnings"]
    assert "no passphrase" in warning["detail"] and "ssh-keygen -p" in warning["remedy"]


def test_no_store_is_no_pass(repo):
    assert "engram init" in repo.run("doctor", status=1).stdout


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: text.replace("priority: 40", "priority: 41"), "not the signed policy"),
        (lambda text: text + "surprise: 1\n", "surprise"),
        (lambda text: text + "broken: [\n", "line"),
    ],
)
def test_an_edited_policy(project, edit, said):
    project.write(POLICY, edit((project.path / POLICY).read_text()))
    found = problem(project, "policy")
    assert said in found.detail and found.remedy == project.api.verify().problems[0].remedy


def test_each_broken_memory_is_named(project, remember):
    remember({"id": "edited", "text": "Ports start at 8100."})
    assert project.api.search("ports").hits
    project.memory_file("edited").write_text(project.memory_file("edited").read_text().replace("8100", "8200"))
    project.write(".agents/.engram/memory/rules/m.md", "---\nid: m\n")
    project.write(".agents/.engram/memory/rules/n.md", b"\xff")
    output = project.run("doctor", status=1).stdout
    assert all(name in output for name in ("edited.md is modified", "m.md is", "n.md is", "engram restore"))
    assert "Sound, and in step" in output


def test_a_store_without_its_root_fails_and_the_rest_is_still_checked(project):
    shutil.rmtree(project.store / "traces" / "receipts")
    assert "trusted" in problem(project, "signatures").detail
    assert check(project, "key").status == "warning"


def test_a_damaged_or_doctored_index_is_rebuilt(project, remember, approver):
    remember({"id": "ports", "text": "Ports start at 8100."})
    assert check(project, "index").status == "ok"
    [index] = (approver.home / "engram" / "cache").glob("*.sqlite")
    with closing(sqlite3.connect(index)) as db, db:
        db.execute("UPDATE memories SET visibility = 'public'")
    assert "disagreed" in check(project, "index").detail
    assert check(project, "index").status == "ok"
    # While a connection lingers, its write-ahead log stands in for the damaged pages.
    gc.collect()
    index.write_bytes(b"not a database" * 1000)
    assert project.json("doctor")["ok"] and index.read_bytes().startswith(b"SQLite")


def test_an_index_that_cannot_be_kept(project, approver):
    shutil.rmtree(approver.home / "engram" / "cache")
    (approver.home / "engram" / "cache").write_text("in the way")
    assert "cannot be kept" in problem(project, "index").detail


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        (".git/MERGE_HEAD", "0" * 40, "merge is under way"),
        (".git/index.lock", "", "index.lock"),
        (".gitignore", ".agents/\n", ".gitignore hides"),
        (".agents/.engram/inbox/.gitignore", "", "would publish sessions"),
    ],
)
def test_git_state(project, path, text, said):
    project.write(path, text)
    assert said in problem(project, "git").detail


def test_a_committed_session_and_a_detached_head(project):
    project.git("checkout", "-q", "--detach")
    assert project.api.doctor().ok and "no branch" in check(project, "git").detail
    project.git("add", "-f", project.write(".agents/.engram/inbox/note.md", "Unreviewed"))
    assert "note.md" in problem(project, "git").detail


def test_interrupted_approvals(project):
    project.git("branch", "engram/interrupted-3fa9c1")
    assert "git merge engram/interrupted-3fa9c1" in check(project, "git").remedy
    project.write(store_at(str(project.store)).journal, "{")
    assert "not finished" in problem(project, "git").detail


def test_a_copy_without_git_can_be_read(project, tmp_path):
    diagnosis = Engram.open(shutil.copytree(project.store, tmp_path / "copy")).doctor()
    assert diagnosis.ok and "only be read" in diagnosis.warnings[0].detail


def test_key_files(project, approver, colleague, monkeypatch):
    guard(approver.key)
    assert check(project, "key").status == "ok" and "passphrase" in check(project, "key").detail
    if os.name == "posix":
        approver.key.chmod(0o644)
        assert "chmod 600" in problem(project, "key").remedy
    monkeypatch.setenv("ENGRAM_KEY", str(shutil.copy(colleague.key, project.path / "key")))
    assert "lies in the repository" in problem(project, "key").detail
    assert "engram keys add" in project.api.doctor().warnings[0].remedy
    monkeypatch.setenv("ENGRAM_KEY", str(project.path / "gone"))
    assert "does not exist" in problem(project, "key").detail


@pytest.mark.skipif(os.name != "posix", reason="starts an ssh-agent on a socket")
def test_a_key_in_ssh_agent(project, approver, monkeypatch):
    monkeypatch.setenv("ENGRAM_KEY", f"key::{approver.public_key}")
    assert "ssh-add" in problem(project, "key").remedy
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "agent")
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
            try:
                while not socket.exists() and agent.poll() is None:
                    time.sleep(0.01)
                monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
                subprocess.run(["ssh-add", "-q", approver.key], check=True)
                assert project.api.doctor().ok and "ssh-add -c" in check(project, "key").remedy
                monkeypatch.delenv("ENGRAM_KEY")
                guard(approver.key)
                assert "holds it unlocked" in check(project, "key").detail
            finally:
                agent.terminate()
