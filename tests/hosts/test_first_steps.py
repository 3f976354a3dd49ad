"""What `engram init` goes on to offer, on a real pseudo-terminal."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
RULE = "Never commit a skipped test."


@pytest.fixture
def init(repo, tmp_path):
    """Runs `init` with these keys typed, where no agent host is on PATH, and returns what it printed."""
    (programs := tmp_path / "bin").mkdir()
    for name in ("git", "ssh-keygen"):
        (programs / name).symlink_to(shutil.which(name))

    def run(typed, *options):
        keyboard, terminal = os.openpty()
        os.write(keyboard, typed.encode())
        result = subprocess.run(
            [sys.executable, "-m", "engram", "init", "--allowed-signers", "--no-ignore-formatters", *options],
            cwd=repo.path,
            env=os.environ | {"PATH": str(programs)},
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        os.close(keyboard)
        os.close(terminal)
        assert result.returncode == 0, result.stdout
        return result.stdout

    return run


@pytest.fixture
def lived_in(repo):
    repo.write("CLAUDE.md", f"# Testing\n\n- {RULE}\n")
    repo.commit()
    return repo


def test_it_links_takes_up_the_guidance_and_ends_with_one_thing_to_try(lived_in, init):
    printed = init("d\n\n\nA\n")
    assert "Found Claude Code" in printed and '+    "engram"' in printed
    assert (lived_in.path / ".claude/settings.json").exists()
    assert [RULE in hit.text for hit in lived_in.api.search("skipped test").hits] == [True]
    assert printed.splitlines()[-1].startswith("Try this: start Claude Code") and "Next:" not in printed
    assert "Link?" not in init(""), "nothing is offered twice"


@pytest.mark.parametrize("typed", ["n\nn\n", "\x04\x04"])
def test_a_no_changes_nothing(lived_in, init, typed):
    printed = init(typed)
    assert lived_in.git("status", "--porcelain") == "" and lived_in.api.ids() == []
    assert "engram take-control" in printed and printed.splitlines()[-1].startswith("Try this: engram save")


def test_with_memory_on_a_branch_the_link_is_local(lived_in, init):
    init("y\nn\n", "--branch")
    assert (lived_in.path / ".claude/settings.local.json").exists() and lived_in.git("status", "--porcelain") == ""


def test_a_step_that_fails_leaves_the_store_made(repo, init):
    repo.write(".claude/settings.json", "{oops")
    printed = init("")
    assert "To link later" in printed and "Try this" in printed and repo.api.verify().ok


def test_without_a_terminal_nothing_is_offered(lived_in):
    assert "Link?" not in lived_in.run("init", stdin="y\ny\nA\n").stderr
    assert lived_in.git("status", "--porcelain") == "" and lived_in.api.ids() == []
