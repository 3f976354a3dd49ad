"""What `engram init` goes on to offer, on a real pseudo-terminal."""

import json
import os
import re
import shlex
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
            [sys.executable, "-m", "engram", "init", *options],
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


@pytest.fixture
def proposer(lived_in, tmp_path):
    """Sets a stand-in proposer, and gives the file that it makes when it is run."""
    answer = {"type": "rule", "text": RULE, "quotes": [RULE], "guard_text": ["it.skip("]}
    (script := tmp_path / "propose.py").write_text(
        f"open({str(tmp_path / 'ran')!r}, 'w'); print({json.dumps(answer)!r})"
    )
    lived_in.git("config", "engram.proposer", shlex.join([sys.executable, str(script)]))
    return tmp_path / "ran"


def test_three_questions_fit_one_screen_and_enter_sends_nothing(lived_in, init, proposer):
    lived_in.write(".prettierrc", "{}")
    printed = init("\n\n\n")
    assert len(re.findall(r"\[[yY]/[nN]", printed)) == 3 and len(printed.splitlines()) <= 24
    assert "1 guidance file" in printed and not proposer.exists() and lived_in.api.ids() == []
    assert (lived_in.path / ".claude/settings.json").exists() and lived_in.store.is_dir()
    assert ".agents/.engram/" in (lived_in.path / ".prettierignore").read_text()
    assert printed.splitlines()[-1].startswith("Try this: start Claude Code") and "Next:" not in printed
    assert "?" not in init(""), "nothing is asked twice"


def test_a_yes_to_learning_is_not_asked_for_again(lived_in, init, proposer):
    printed = init("n\nd\n\ny\nA\n")
    assert '+    "engram"' in printed and "Send it" not in printed and len(lived_in.api.ids()) == 1
    assert "Nothing new" in lived_in.run("learn").stdout


def test_only_the_hosts_that_are_named_are_linked(lived_in, init):
    lived_in.write("GEMINI.md", "")
    lived_in.write(".gemini/settings.json", "{}")
    assert "Did you mean gemini?" in init("n\ngemni\nGemini\n")
    assert "engram" in (lived_in.path / ".gemini/settings.json").read_text()
    assert not (lived_in.path / ".claude").exists()


@pytest.mark.parametrize("typed", ["n\nn\nn\n", "n\n\x04\x04"])
def test_a_no_changes_nothing(lived_in, init, proposer, typed):
    printed = init(typed)
    assert lived_in.git("status", "--porcelain") == "" and not proposer.exists()
    assert printed.splitlines()[-1].startswith("Try this: engram save")


@pytest.mark.parametrize("arguments", [["y\ny\n"], ["y\n", "--branch"]])
def test_with_memory_on_a_branch_the_link_is_local(lived_in, init, arguments):
    init(*arguments)
    assert (lived_in.path / ".claude/settings.local.json").exists() and lived_in.git("status", "--porcelain") == ""
    assert not lived_in.store.exists() and lived_in.api.verify().ok


def test_a_step_that_fails_leaves_the_store_made(repo, init):
    repo.write(".claude/settings.json", "{oops")
    printed = init("\n")
    assert "To link later" in printed and "Try this" in printed and repo.api.verify().ok


def test_without_a_terminal_nothing_is_offered(lived_in):
    assert "Link?" not in lived_in.run("init", stdin="y\ny\nA\n").stderr
    assert lived_in.git("status", "--porcelain") == "" and lived_in.api.ids() == []
