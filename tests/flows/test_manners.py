"""How the command line treats the person who uses it."""

import os
import re
import signal
import subprocess
import sys

import pytest

from engram.cli.main import MODULES

ENGRAM = [sys.executable, "-m", "engram"]


def started(project, *arguments, **pipes):
    # A test run in the background ignores Ctrl-C, and its children would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen([*ENGRAM, *arguments], cwd=project.path, stderr=subprocess.PIPE, **pipes)
    finally:
        signal.signal(signal.SIGINT, previous)


def on_a_terminal(checkout, *arguments, typed="", **environment):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*ENGRAM, *arguments], cwd=checkout.path, env=os.environ | environment, **streams):
        os.close(theirs)
        os.write(ours, typed.encode())
        output = b""
        try:
            while data := os.read(ours, 4096):
                output += data
        except OSError:  # Linux's way of saying that the other end has closed.
            pass
    os.close(ours)
    return output.decode()


def test_help_shows_the_everyday_commands_and_help_all_the_rest(repo):
    def named_by(flag):
        return re.findall(r"(?m)^  ([a-z][a-z-]+)  ", repo.run(flag).stdout)

    needed = {"init", "learn", "review", "observe", "save-session", "save", "search", "status", "stats"}
    assert len(named_by("--help")) <= 12 and needed <= set(named_by("--help"))
    assert sorted(named_by("--help-all")) == sorted(name for names in MODULES.values() for name in names)


def test_help_imports_no_command(repo):
    imported = repo.process(sys.executable, "-X", "importtime", "-m", "engram", "--help").stderr
    assert "engram.cli.main" in imported and "engram.api" not in imported
    assert not {f"engram.cli.{name}" for name in MODULES} & set(imported.split())


def test_a_bug_has_an_exit_status_of_its_own(project):
    script = "import engram.api, engram.__main__; engram.api.Engram.status = None; engram.__main__.main()"
    assert "last-error.log" in project.process(sys.executable, "-c", script, "status", status=70).stderr


def test_mistyped_commands_and_ids_get_a_suggestion(project):
    assert "Did you mean search" in project.run("serach", "x", status=2).stderr
    identifier = project.save("The cache is Redis 7.")
    for typed in (identifier.replace("cache", "cahce"), identifier[1:], "the-cahce"):
        assert f"Did you mean {identifier}" in project.run("show", typed, status=2).stderr


def test_an_ambiguous_prefix_lists_what_it_could_mean(project):
    identifiers = [project.save(text) for text in ("The cache is Redis 7.", "The queue is RabbitMQ.")]
    error = project.run("show", "the", status=2).stderr
    assert all(identifier in error for identifier in identifiers)


def test_an_error_is_json_too(project):
    assert "nothing" in project.json("show", "nothing", status=2)["error"]


def test_a_terminal_gets_colour_unless_told_not_to(project):
    command = ("save", "rule", "Never deploy on Fridays.")
    assert "\x1b[" not in on_a_terminal(project, *command, typed="C\n", NO_COLOR="1")
    assert "\x1b[32m" in on_a_terminal(project, *command, typed="A\n")
    assert project.api.log()[0].via == "prompt"


def test_init_asks_on_a_terminal(repo):
    repo.git("config", "--global", "--unset", "user.signingkey")
    output = on_a_terminal(repo, "init", typed="n\nn\nn\n")
    assert "Generated the signing key" in output and "passphrase?" in output and "Made the store" in output
    assert repo.git("config", "gpg.ssh.allowedSignersFile").endswith("allowed_signers")


def test_text_cannot_steer_the_terminal(project):
    result = project.run("save", "rule", "Never deploy\x1b[2J\x07 on\rFridays.", "--dry-run", status=None)
    assert "control-character" in result.stdout and not set("\x1b\x07") & set(result.stdout + result.stderr)


def test_a_closed_pipe_is_a_quiet_exit(project):
    project.save("The cache is Redis 7.")
    with started(project, "list", stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_ctrl_c_at_the_prompt_is_a_quiet_exit(project):
    with started(project, "save", "rule", "Never deploy on Fridays.", stdin=subprocess.PIPE) as process:
        assert process.stderr.read(2) == b"> "
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read().strip()) == (130, b"")
    assert project.api.list().memories == []


def test_long_work_shows_progress_only_on_a_terminal(project):
    project.write("corpus.jsonl", "".join(f'{{"text": "Queue {n} is durable."}}\n' for n in range(500)))
    command = ("import", "corpus.jsonl", "--dry-run")
    assert "Checking candidates" in on_a_terminal(project, *command)
    assert project.run(*command).stderr == ""


def test_the_shell_completes_commands_and_ids(project):
    identifier = project.save("The cache is Redis 7.")
    assert "_ENGRAM_COMPLETE" in project.run("completion", "bash").stdout
    for words, expected in (("engram save-", "save-session"), ("engram archive the-c", identifier)):
        asked = {"_ENGRAM_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert project.run(environment=asked).stdout == f"plain,{expected}\n"


def test_piped_output_is_utf8_whatever_the_code_page(project):
    project.save("Łódź → café is the office.")
    assert "Łódź → café" in project.run("search", "café", environment={"PYTHONIOENCODING": "cp1252"}).stdout
    assert "Łódź" in project.json("search", "café", environment={"PYTHONIOENCODING": "cp1252"})["hits"][0]["text"]
