"""Git as people set it up: sparse, moved, with other keys, formats and hook managers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import interruptions as stop
from support.people import Checkout
from support.teams import (
    ALEMBIC,
    PNPM,
    PORT,
    acting,
    admit,
    approve,
    branch,
    call,
    follow,
    found,
    problems,
    save,
    switch,
)

from engram import EngramError, Refused
from engram.git.branch import approvals_elsewhere
from engram.git.location import find_workspace
from engram.programs import find_program


def refusal(checkout, method, *arguments, **options):
    with pytest.raises(EngramError) as caught:
        call(checkout, method, *arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize("how", ["sparse", "partial and sparse", "deleted", "older branch"])
def test_a_store_that_is_out_of_sight_never_gets_a_second_root(project, approver, tmp_path, how):
    port = save(project, PORT)
    project.git("config", "uploadpack.allowFilter", "true")
    options = {"sparse": ["--sparse"], "partial and sparse": ["--sparse", "--filter=blob:none"]}.get(how, [])
    clone = approver.clone(project, tmp_path / "clone", *options)
    if how == "deleted":
        shutil.rmtree(clone.store)
    elif how == "older branch":
        branch(clone, "older", "main~2")
    head = clone.git("rev-parse", "HEAD")
    advice = refusal(clone, "init", clone.path)
    assert refusal(clone, "init", clone.path, branch=True) == advice and clone.git("rev-parse", "HEAD") == head
    if options:
        for elsewhere in ({"here": True}, {"store": str(clone.path / "other" / "place")}):
            assert refusal(clone, "init", clone.path, **elsewhere) == advice
        assert "git sparse-checkout add .agents" in refusal(clone, "search", "staging")
        save(project, "Prefers tabs to spaces.", "rule", scope="global")
        assert "sparse-checkout add" in " ".join(call(clone, "search", "tabs").warnings)
        assert problems(clone) == {".engram": "missing"}
    follow(clone, advice)
    assert (found(clone, "staging"), problems(clone)) == ([port], {})


def test_a_place_that_the_user_excludes_gets_no_commit(repo):
    repo.write(".git/info/exclude", ".agents/\n")
    head = repo.git("rev-parse", "HEAD")
    advice = refusal(repo, "init", repo.path)
    assert not repo.store.exists()
    follow(repo, advice)
    assert [save(repo, PORT)] == found(repo, "staging") and repo.git("rev-parse", "HEAD") == head


def test_a_program_is_never_taken_from_the_current_folder(project, monkeypatch):
    for name in ("git", "git.exe", "ssh-keygen"):
        project.write(name, "#!/bin/sh\ntouch ran\nexit 1\n").chmod(0o755)
    project.person.environment["PATH"] = os.pathsep.join(["", ".", project.person.environment["PATH"]])
    save(project, PORT)
    assert not (project.path / "ran").exists()
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setenv("PATHEXT", ".COM;.EXE")
    for path, expected in ((".", None), (str(project.path), str(project.path / "git.exe"))):
        monkeypatch.setenv("PATH", path)
        assert find_program("git") == find_program("git.exe") == expected


def test_gits_default_key_command_gives_the_key(repo, agent):
    repo.git("config", "--global", "--unset", "user.signingkey")
    repo.git("config", "--global", "gpg.ssh.defaultKeyCommand", "ssh-add -L")
    assert "defaultKeyCommand gave no key" in refusal(repo, "init", repo.path)
    repo.process("ssh-add", "-q", repo.person.key)
    assert call(repo, "init", repo.path).public_key == repo.person.public_key
    save(repo, PORT)
    repo.git("verify-commit", "HEAD")
    assert not (repo.person.home / "engram" / "keys").exists()


def test_a_certificate_stands_for_its_key_or_is_named_as_the_cause(repo, colleague, tmp_path):
    repo.process("ssh-keygen", "-q", "-s", colleague.key, "-I", "example", f"{repo.person.key}.pub")
    certificate = f"{repo.person.key}-cert.pub"
    repo.git("config", "user.signingkey", shutil.copy(certificate, tmp_path))
    assert "is an SSH certificate" in refusal(repo, "init", repo.path) and not repo.store.exists()
    repo.git("config", "user.signingkey", certificate)
    assert call(repo, "init", repo.path).public_key == repo.person.public_key
    assert [save(repo, PORT)] == found(repo, "staging")


def test_a_key_moves_with_the_checkout(repo, colleague, tmp_path):
    call(repo, "init", repo.path, key=shutil.copy(colleague.key, repo.path / ".git" / "key"))
    moved = Checkout(repo.person, repo.path.rename(tmp_path / "mounted"))
    save(moved, PORT)
    assert 'Good "git" signature for' in moved.process("git", "verify-commit", "HEAD").stderr


def test_a_missing_key_is_noticed_before_the_question_and_init_mends_it(project, colleague):
    call(project, "init", project.path, key=str(colleague.key))
    for path in colleague.home.glob("key*"):
        path.unlink()
    result = project.run("save", "knowledge", PORT, stdin="A\n", status=None)
    assert result.returncode and "does not exist" in result.stdout + result.stderr
    assert "A approve" not in result.stdout + result.stderr
    assert "is gone" in project.run("init").stdout
    assert [save(project, ALEMBIC)] == found(project, "alembic")


@pytest.mark.parametrize("line", [0, 1], ids=["add", "replace"])
def test_the_lines_that_init_prints_give_a_new_key_the_same_rights(project, colleague, tmp_path, line):
    admit(project, colleague, sources=["project-memory"])
    theirs = colleague.clone(project, tmp_path / "theirs")
    theirs.process("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "new")
    made = call(theirs, "init", theirs.path, key=str(tmp_path / "new"))
    project.process("sh", "-c", made.notes[line].partition(": ")[2], stdin="A\n")
    policy = call(project, "policy_show").policy
    sources = [entry["sources"] for entry in policy["approvers"] if entry["name"] == colleague.email]
    assert sources == [["project-memory"]] * (2 - line)


def test_a_removed_key_is_told_so(project, colleague, tmp_path):
    admit(project, colleague)
    approve(project, "keys_remove", colleague.email)
    theirs = colleague.clone(project, tmp_path / "theirs")
    for command in ("init", "doctor"):
        said = theirs.run(command).stdout
        assert "removed your key" in said and "keys add" not in said


def test_a_commit_is_signed_off_if_git_is_set_to(project):
    trailer = "--format=%(trailers:key=Signed-off-by)"
    save(project, PORT)
    assert project.git("log", "-1", trailer) == ""
    project.git("config", "format.signOff", "yes")
    save(project, ALEMBIC)
    assert project.git("log", "-1", trailer) == f"Signed-off-by: Example approver <{project.person.email}>"


@pytest.mark.parametrize("way", ["archive", "forget", "undo"])
def test_a_subject_does_not_repeat_retired_text(project, way):
    pnpm = save(project, PNPM, "rule")
    approve(project, way, *([] if way == "undo" else [pnpm]))
    subject = project.git("log", "-1", "--format=%s")
    assert subject.endswith(" a rule") and "pnpm" not in subject


@pytest.mark.parametrize("wanted", [True, False])
def test_gits_maintenance_runs_as_after_a_commit(project, wanted):
    for number in range(2):
        project.write("file", str(number))
        project.commit()
        project.git("repack", "-q")
    settings = {"gc.auto": 1, "gc.autoPackLimit": 1, "gc.autoDetach": False}
    project.git("config", "--global", "--unset", "maintenance.auto")
    if not wanted:
        settings["maintenance.auto"] = False
    for name, value in settings.items():
        project.git("config", name, str(value))
    save(project, PORT)
    assert (project.git("count-objects").split()[0] == "0") == wanted


def test_approvals_on_other_branches_are_named_with_the_way_over(project):
    def elsewhere():
        with acting(project):
            return approvals_elsewhere(find_workspace(str(project.path)))

    assert elsewhere() == []
    branch(project, "feature")
    project.write("work.py", "")
    project.commit()
    saved = [save(project, PORT), save(project, ALEMBIC)]
    project.git("branch", "copy")
    switch(project)
    project.git("pack-refs", "--all")
    [lacking] = elsewhere()
    assert lacking.approvals == 2
    project.process("sh", "-c", lacking.command)
    assert (sorted(found(project, "staging alembic")), elsewhere()) == (sorted(saved), [])
    assert not (project.path / "work.py").exists()


@pytest.fixture
def newer_git(approver, monkeypatch):
    """A git that knows reftable, and prefers it."""
    program = os.environ.get("NEWER_GIT") or shutil.which("git")
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout.split()[2]
    if tuple(map(int, version.split(".")[:2])) < (2, 47):
        pytest.skip("set NEWER_GIT to git 2.47 or later")
    folder = approver.home / "bin"
    folder.mkdir()
    (folder / "git").symlink_to(program)
    approver.environment["PATH"] = f"{folder}{os.pathsep}{approver.environment['PATH']}"
    monkeypatch.setenv("PATH", approver.environment["PATH"])
    with open(approver.home / ".gitconfig", "a") as settings:
        settings.write("[init]\ndefaultRefFormat = reftable\n[maintenance]\nautoDetach = false\n")


@pytest.fixture(params=[False, True], ids=["beside the code", "on its branch"])
def reftable(newer_git, approver, tmp_path, request):
    checkout = approver.new_repository(tmp_path / "project")
    assert checkout.git("rev-parse", "--show-ref-format") == "reftable"
    checkout.store = Path(call(checkout, "init", checkout.path, branch=request.param).store)
    return checkout


def test_reftable_works_and_a_cherry_pick_is_noticed(reftable):
    assert [save(reftable, PORT)] == found(reftable, "staging")
    reftable.git("fsck", "--strict")
    reftable.git("-C", reftable.store, "verify-commit", "HEAD")
    reftable.git("-C", reftable.store, "cherry-pick", "HEAD", status=1)
    with pytest.raises(Refused, match="cherry-pick is unfinished"):
        save(reftable, ALEMBIC)


@stop.needs_fork
def test_a_kill_while_git_holds_the_reftables_lock(newer_git, project, monkeypatch):
    monkeypatch.setattr("engram.git.journal._TABLE_ABANDONED_SECONDS", 0.1)
    # The child leads a process group of its own, which holds only it, its git and this hook.
    hook = project.write(".git/hooks/reference-transaction", '#!/bin/sh\n[ "$1" != prepared ] || kill -9 0\n')
    hook.chmod(0o755)
    assert stop.run(project, lambda: project.api.save("knowledge", PORT, force=True), lambda *_: None) == stop.KILLED
    hook.unlink()
    lock = project.path / ".git/reftable/tables.list.lock"
    assert lock.exists()
    assert found(project, "staging") and not lock.exists()
    stop.assert_settled(project)


def test_engrams_own_repositories_never_get_a_format_that_it_refuses(newer_git, approver, tmp_path):
    approver.environment |= {"GIT_DEFAULT_HASH": "sha256"}
    folder = Checkout(approver, tmp_path)
    call(folder, "init", folder.path, here=True)
    saved = [save(folder, PORT), save(folder, "Prefers tabs to spaces.", "rule", scope="global")]
    assert sorted(found(folder, "staging tabs")) == sorted(saved)


def test_an_amended_approval_still_verifies(project):
    port = save(project, PORT)
    project.git("add", project.write("work.py", ""))
    project.git("commit", "-q", "--amend", "--no-edit")
    assert (found(project, "staging"), problems(project, "main~")) == ([port], {})
