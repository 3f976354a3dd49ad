"""Machines unlike the developers': older programs, other signers, moved folders and other systems."""

import ntpath
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from support.people import Checkout

from engram import programs, text
from engram.errors import EngramError, Refused
from engram.git import signatures, tree
from engram.index.database import check_sqlite

FACT = "The staging port is 8080."
needs_sh = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")


def stand_in(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@needs_sh
@pytest.mark.parametrize("name", ["op-ssh-sign", "vault-signer"])
def test_a_key_file_is_signed_with_ssh_keygen_whatever_signs_for_git(repo, colleague, tmp_path, name):
    program = stand_in(tmp_path / name, "echo 'no such key in the vault' >&2; exit 1")
    repo.git("config", "--global", "gpg.ssh.program", program)
    repo.git("config", "--global", "user.signingkey", colleague.public_key)
    repo.run("init", "--key", repo.person.key)
    assert repo.api.save("knowledge", FACT, force=True).commit
    assert repo.api.save("rule", "Answer in short sentences.", scope="global", force=True).written
    repo.api.autosave_on(force=True)
    assert repo.api.autosave_run("Remember that the staging cluster runs in Frankfurt.").written
    assert repo.api.doctor().ok
    # The vault's own key is still the vault's to sign with.
    assert (
        "in the vault"
        in repo.run(
            "save", "Backups run nightly.", "--force", status=1, environment={"ENGRAM_KEY": repo.person.public_key}
        ).stderr
    )


@needs_sh
def test_1password_is_not_asked_for_a_private_file_that_git_names(project, tmp_path):
    project.git("config", "gpg.ssh.program", stand_in(tmp_path / "op-ssh-sign", "exit 1"))
    assert project.api.save("knowledge", FACT, force=True).commit


def test_doctor_says_why_git_cannot_verify_after_a_rename(project, tmp_path):
    project.api.save("knowledge", FACT, force=True)
    project.git("config", "gpg.ssh.allowedSignersFile", project.path / ".git/engram/allowed_signers")
    project.git("verify-commit", "HEAD")
    moved = Checkout(project.person, shutil.move(project.path, tmp_path / "new name"))
    moved.git("verify-commit", "HEAD", status=1)
    [check] = [check for check in moved.json("doctor")["warnings"] if "verify-commit" in check["detail"]]
    moved.process(*shlex.split(check["remedy"].split("`")[1]))
    moved.git("verify-commit", "HEAD")


@needs_sh
@pytest.mark.parametrize("command", ["doctor", "scan --history", "verify --base HEAD", "undo --force"])
def test_an_old_git_is_named(project, tmp_path, command):
    project.api.save("knowledge", FACT, force=True)
    old = """case "$*" in
    *--version) echo 'git version 2.34.1'; exit;;
    *--batch-command*|*--write-tree*) echo 'error: unknown option' >&2; exit 129;;
    esac"""
    git = stand_in(tmp_path / "bin/git", f'{old}\nexec {shlex.quote(shutil.which("git"))} "$@"')
    result = project.run(*command.split(), status=1, environment={"PATH": f"{git.parent}:{os.environ['PATH']}"})
    said = result.stdout + result.stderr
    assert "2.34.1" in said and "2.38" in said and "fsck" not in said


@pytest.mark.parametrize(("lacking", "cause"), [("fts5", "without FTS5"), ("json", "without JSON"), ("", "too old")])
def test_what_sqlite_lacks_is_named(project, monkeypatch, lacking, cause):
    real = sqlite3.connect

    def connect(*arguments, **options):
        db = real(*arguments, **options)
        db.set_authorizer(lambda _, __, function, *___: int((function or "").startswith(lacking)))
        return db

    if lacking:
        monkeypatch.setattr(sqlite3, "connect", connect)
    else:
        monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 30, 1))
    check_sqlite.cache_clear()
    with pytest.raises(EngramError, match=f"{cause}.*3.31"):
        project.api.search("port")
    assert [cause in check.detail for check in project.api.doctor().problems] == [True]


def test_a_kind_of_key_that_cannot_be_checked_is_named(repo, tmp_path):
    if subprocess.run(["ssh-keygen", "-q", "-t", "dsa", "-N", "", "-f", tmp_path / "old"]).returncode:
        pytest.skip("this OpenSSH makes no DSA keys")
    assert "type ssh-dss" in repo.run("init", "--key", tmp_path / "old", status=2).stderr
    assert not repo.store.exists()


def test_a_receipt_by_an_unknown_kind_of_key_is_not_called_wrongly_signed(project):
    [path] = project.store.glob("traces/receipts/*/*")
    data = path.read_bytes().replace(b"ssh-ed25519 ", b"ssh-future ")
    name = signatures.receipt_path(signatures.parse_receipt(data).name)
    with pytest.raises(Refused, match=r"ssh-future, which .* cannot check"):
        signatures.checked_receipt(name, data)


@needs_sh
def test_an_old_openssh_is_named(project, tmp_path, monkeypatch):
    old = stand_in(tmp_path / "bin/ssh-keygen", "echo 'unknown option -- Y' >&2; exit 1")
    monkeypatch.setenv("PATH", f"{old.parent}:{os.environ['PATH']}")
    with pytest.raises(EngramError, match=r"too old.*8\.2"):
        signatures.is_signed_by("ecdsa-sha2-nistp256 AAAA", b"text", b"signature")
    with pytest.raises(EngramError, match=r"too old.*8\.2"):
        project.api.save("knowledge", FACT, force=True)


@pytest.mark.parametrize(
    ("word", "written"),
    [
        ("main", "main"),
        ("", '""'),
        (r"C:\Users\O'Example\my notes.md", '"C:\\Users\\O\'Example\\my notes.md"'),
        ("@all", '"@all"'),
        ("$(calc) it's", "'$(calc) it''s'"),
    ],
)
def test_a_suggested_command_is_quoted_for_windows_shells(monkeypatch, word, written):
    monkeypatch.setattr(sys, "platform", "win32")
    assert programs.command_line("engram", word) == f"engram {written}"


def test_a_path_on_another_drive_stays_whole(monkeypatch):
    monkeypatch.setattr(text, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert text.relative_path(r"D:\work\src\a.py", r"D:\work") == "src/a.py"
    assert text.relative_path(r"C:\notes\a.md", r"D:\work") == "C:/notes/a.md"


@pytest.mark.parametrize(("machine", "is_capped"), [("x86_64", True), ("arm64", False)])
def test_an_intel_mac_gets_a_cryptography_that_has_a_wheel(machine, is_capped):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    mac = {"sys_platform": "darwin", "platform_machine": machine}
    wanted = [each for each in map(Requirement, project["dependencies"]) if each.name == "cryptography"]
    ranges = [each.specifier for each in wanted if not each.marker or each.marker.evaluate(mac)]
    assert all("48.0.1" in each for each in ranges)
    assert all("49.0.0" in each for each in ranges) != is_capped


@pytest.mark.skipif(sys.platform == "win32", reason="it imitates Windows")
def test_a_symlink_is_not_read_where_the_system_would_follow_it(tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("text")
    (tmp_path / "link").symlink_to("secret")
    monkeypatch.delattr(os, "O_NOFOLLOW")
    monkeypatch.setattr(tree, "_OPEN_FLAGS", os.O_RDONLY)
    assert [tree.DiskTree(str(tmp_path)).read(name) for name in ("secret", "link")] == [b"text", None]


def test_the_files_that_finder_and_explorer_leave_are_no_problem(project):
    project.api.save("knowledge", FACT, force=True)
    for folder, _, _ in list(os.walk(project.store)):
        for name in (".DS_Store", "Thumbs.db"):
            Path(folder, name).write_bytes(b"\0\1")
    assert project.problems() == {} and len(project.found("staging port")) == 1
    assert project.json("status")["warnings"] == []
