"""`install-hooks`, with real pushes."""

import os
import sys

import pytest
from support.people import Checkout
from support.teams import PORT, approve, bare_repository, branch, call, save, tamper

from engram import Refused

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and file modes")

RECORDING = '#!/bin/sh\necho "$(basename "$0") $1 $(cat)" > seen\nexit $(cat status)\n'


@pytest.fixture
def remote(repo, approver, tmp_path):
    bare = bare_repository(approver, tmp_path / "remote.git")
    repo.git("remote", "add", "origin", bare.path)
    repo.git("push", "-q", "-u", "origin", "main")
    return bare


def push(checkout, *refs, status=0):
    result = checkout.process("git", "push", "origin", *(refs or ["HEAD"]), status=status)
    return result.stdout + result.stderr


def executable(checkout, path, text):
    written = checkout.write(path, text)
    written.chmod(0o755)
    return written


def test_what_is_pushed_is_checked_not_what_is_checked_out(remote, project):
    assert project.json("install-hooks")["changed"]
    port = save(project, PORT)
    tamper(project, port, "8100", "1")
    push(project)
    branch(project, "bad")
    for module in ("engram/__init__.py", "engram/__main__.py"):
        project.write(module, "")
    project.commit()
    assert f"{port}.md" in push(project, status=1)
    project.git("switch", "-q", "main")
    assert "refs/heads/bad" in push(project, "--all", status=1)
    assert remote.git("branch", "--list", "bad") == ""


def test_a_plain_revert_is_stopped_until_it_is_repaired(remote, project):
    save(project, PORT)
    push(project)
    call(project, "install_hooks")
    project.git("revert", "--no-edit", "HEAD")
    [command] = [line for line in push(project, status=1).splitlines() if "engram repair" in line]
    project.process("sh", "-c", command, stdin="A\n")
    push(project)


def test_ordinary_pushes_pass(remote, project):
    branch(project, "feature")
    save(project, PORT)
    push(project, "feature", "main")
    call(project, "install_hooks")
    project.git("commit", "-q", "--amend", "-m", "Reworded")
    approve(project, "trust_reset")
    project.git("tag", "-a", "-m", "First", "v1")
    project.git("switch", "-q", "--orphan", "pages")
    project.commit()
    push(project, "+feature", "v1", "pages")
    push(project, ":feature", "main")


@pytest.mark.parametrize("kind", ["shell", "python", "symlink"])
def test_the_users_hook_still_runs_with_its_arguments_input_and_veto(remote, project, kind):
    hook = project.path / ".git/hooks/pre-push"
    python = f"#!{sys.executable}\nimport subprocess, sys\nsys.exit(subprocess.call(['./own', *sys.argv[1:]]))\n"
    own = executable(project, "own", RECORDING)
    hook.symlink_to(own) if kind == "symlink" else executable(project, hook, RECORDING if kind == "shell" else python)
    before = hook.read_bytes()
    assert [call(project, "install_hooks").changed for _ in range(2)] == [True, False]
    assert own.read_text() == RECORDING

    project.write("status", "1")
    push(project, status=1)
    name, remote_name, _, pushed, ref, _ = (project.path / "seen").read_text().split()
    assert (remote_name, pushed, ref) == ("origin", project.git("rev-parse", "HEAD"), "refs/heads/main")
    assert kind != "shell" or name == "pre-push"
    project.write("status", "0")
    push(project)

    assert call(project, "install_hooks", remove=True).changed
    assert (hook.read_bytes(), hook.is_symlink()) == (before, kind == "symlink")
    assert not list(hook.parent.glob("*engram*"))


def test_a_hook_that_is_switched_off_stays_off(remote, project):
    hook = project.write(".git/hooks/pre-push", "#!/bin/sh\nexit 1\n")
    call(project, "install_hooks")
    push(project)
    call(project, "install_hooks", remove=True)
    assert (hook.read_text(), hook.stat().st_mode & 0o111) == ("#!/bin/sh\nexit 1\n", 0)


@pytest.mark.parametrize("hooks_path", [None, ".githooks"])
def test_it_goes_where_git_looks_from_any_worktree(remote, project, approver, tmp_path, hooks_path):
    port = save(project, PORT)
    project.git("worktree", "add", "-q", "-b", "side", tmp_path / "side")
    side = Checkout(approver, tmp_path / "side")
    if hooks_path:
        project.git("config", "core.hooksPath", hooks_path)
    call(Checkout(approver, side.store), "install_hooks")
    hook = side.path / hooks_path / "pre-push" if hooks_path else project.path / ".git/hooks/pre-push"
    # A hook that may be committed names no path of this machine.
    assert (sys.executable in hook.read_text()) == (not hooks_path)
    tamper(side, port, "8100", "1")
    side.commit()
    assert "modified" in push(side, status=1)
    call(side, "install_hooks", remove=True)
    assert not hook.exists()


def test_a_global_hook_lets_repositories_with_no_store_be(remote, repo, tmp_path):
    repo.git("config", "--global", "core.hooksPath", "~/hooks")
    call(repo, "install_hooks")
    assert (repo.person.home / "hooks" / "pre-push").exists()
    repo.commit()
    push(repo)


def test_hooks_that_are_switched_off_are_reported(repo):
    repo.git("config", "core.hooksPath", repo.path / "README.md")
    with pytest.raises(Refused, match="switched off"):
        call(repo, "install_hooks")


def test_a_global_hook_checks_only_the_repositories_that_ask(remote, project):
    project.git("config", "--global", "core.hooksPath", "~/hooks")
    call(project, "install_hooks")
    tamper(project, save(project, PORT), "8100", "1")
    project.commit()
    push(project, status=1)
    assert call(project, "install_hooks", remove=True).changed
    push(project)


def install_husky(checkout):
    """Does what each `npm install` does with husky 9: its folder is written afresh, and runs the hooks above it."""
    checkout.git("config", "core.hooksPath", ".husky/_")
    checkout.write(".husky/_/.gitignore", "*")
    executable(checkout, ".husky/_/pre-push", '#!/bin/sh\n[ ! -f .husky/pre-push ] || sh -e .husky/pre-push "$@"\n')


def test_under_husky_the_check_lasts_and_needs_no_engram(remote, project):
    install_husky(project)
    own = project.write(".husky/pre-push", "cat > .git/seen\n")
    call(project, "install_hooks")
    install_husky(project)
    port = save(project, PORT)
    push(project)
    assert "refs/heads/main" in (project.path / ".git/seen").read_text()
    tamper(project, port, "8100", "1")
    project.commit()
    assert "modified" in push(project, status=1)
    project.process("git", "push", "-q", environment={"PATH": os.defpath})
    call(project, "install_hooks", remove=True)
    assert own.read_text() == "cat > .git/seen\n"


def test_a_hook_that_a_manager_rewrites_is_left_alone_with_advice(remote, project):
    content = "#!/usr/bin/env bash\n# File generated by pre-commit\n"
    hook = executable(project, ".git/hooks/pre-push", content)
    with pytest.raises(Refused, match="add a pre-push command: ") as refusal:
        call(project, "install_hooks")
    assert hook.read_text() == content
    project.git("push", "-q")
    project.process("sh", "-c", str(refusal.value).rpartition(": ")[2])


# Once Engram is gone.

BLOCK_OF_0_2 = """#!/bin/sh
# engram: begin (`engram install-hooks --remove` takes this out)
engram_refs=$(cat)
if [ -n "$engram_refs" ]; then
  if true; then
    printf '%s\\n' "$engram_refs" | {python} -P -m engram ci pre-push -- "$1" || exit 1
  fi
  exec <<ENGRAM_REFS
$engram_refs
ENGRAM_REFS
fi
# engram: end
cat > .git/seen
"""


def with_python(checkout, python):
    hook = checkout.path / ".git/hooks/pre-push"
    hook.write_text(hook.read_text().replace(sys.executable, str(python)))


@pytest.mark.parametrize("what_is_left", ["nothing", "python", "another engram"])
def test_a_push_goes_through_once_engram_is_gone(remote, project, tmp_path, what_is_left):
    call(project, "install_hooks")
    # With -S, Python finds no installed package.
    bare = executable(project, tmp_path / "bin/python", f'#!/bin/sh\nexec {sys.executable} -I -S "$@"\n')
    with_python(project, bare if what_is_left == "python" else tmp_path / "gone")
    if what_is_left == "another engram":
        executable(project, tmp_path / "bin/engram", '#!/bin/sh\necho "unknown command: $1"; exit 1\n')
    result = project.process("git", "push", "-q", environment={"PATH": f"{bare.parent}:{os.defpath}"})
    assert "memory was not checked" in result.stderr
    assert remote.git("rev-parse", "main") == project.git("rev-parse", "@")


def test_an_engram_that_was_installed_elsewhere_still_checks(remote, project, tmp_path):
    call(project, "install_hooks")
    with_python(project, tmp_path / "gone")
    tamper(project, save(project, PORT), "8100", "1")
    project.commit()
    assert "modified" in push(project, status=1)


def test_the_hook_of_the_last_release_is_upgraded_by_a_push(remote, project, tmp_path):
    executable(project, ".git/hooks/pre-push", BLOCK_OF_0_2.format(python=sys.executable))
    assert any("install-hooks" in check.remedy for check in call(project, "doctor").warnings)
    push(project)
    assert "refs/heads/main" in (project.path / ".git/seen").read_text()
    assert not any("install-hooks" in check.remedy for check in call(project, "doctor").warnings)
    with_python(project, tmp_path / "gone")
    project.commit()
    project.process("git", "push", "-q", environment={"PATH": os.defpath})
    assert project.git("rev-parse", "HEAD") in (project.path / ".git/seen").read_text()


@pytest.mark.parametrize("inside", [False, True])
def test_it_says_when_all_repositories_run_the_file(project, tmp_path, inside):
    assert "All repositories" not in project.run("install-hooks").stdout
    project.git("config", "--global", "core.hooksPath", (project.path if inside else tmp_path) / "hooks")
    assert "All repositories" in project.run("install-hooks").stdout
    assert "stays" in project.run("install-hooks", "--remove").stdout
