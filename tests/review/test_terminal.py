"""The prompt on a real pseudo-terminal."""

import os
import select
import subprocess
import sys
from contextlib import suppress

import pytest

pty = pytest.importorskip("pty")
termios = pytest.importorskip("termios")

FACTS = [
    "The database pool holds 10 connections.",
    "Invoices are sent on the first of the month.",
    "The mobile app is written in Kotlin.",
    "Logs are kept for 30 days.",
]


class Terminal:
    def __init__(self, project, *arguments):
        self.keyboard, self.screen = pty.openpty()
        termios.tcsetwinsize(self.screen, (24, 100))
        environment = project.person.environment | {"NO_COLOR": "1", "LINES": "24", "COLUMNS": "100"}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "engram", *arguments],
            cwd=project.path,
            env=environment,
            stdin=self.screen,
            stdout=self.screen,
            stderr=self.screen,
        )

    def type(self, keys, until="> "):
        """Returns what appears, once that ends with the prompt or holds `until`."""
        os.write(self.keyboard, keys.encode())
        shown = b""
        while not (shown.endswith(b"> ") if until == "> " else until.encode() in shown):
            assert select.select([self.keyboard], [], [], 120)[0], shown.decode()
            shown += os.read(self.keyboard, 65536)
        return shown.decode(errors="replace")


@pytest.fixture
def terminal(project):
    opened = []

    def start(*arguments):
        opened.append(Terminal(project, *arguments))
        return opened[-1]

    yield start
    for each in opened:
        with suppress(ProcessLookupError):
            each.process.kill()
        each.process.wait()
        os.close(each.keyboard)
        os.close(each.screen)


def test_a_walk_takes_single_keys(project, queue, terminal):
    queue(*FACTS)
    session = terminal("review")
    session.type("")

    assert FACTS[0] in session.type("W\n", until="1/4 > ")
    assert "Again" in session.type("\x1b[A", until="1/4 > ")
    session.type("r", until="2/4 > ")
    session.type("b", until="1/4 > ")
    session.type("a\n", until="2/4 > ")
    assert "Rejected 1 candidate." in session.type("rsa", until="engram log")

    assert session.process.wait() == 0 and termios.tcgetattr(session.screen)[3] & termios.ICANON
    assert sorted(hit.text for hit in project.api.list().memories) == sorted([FACTS[0], FACTS[3]])
    assert [item.text for item in project.api.review().candidates] == [FACTS[2]]
    assert project.api.log()[0].via == "prompt"


def test_a_large_batch_opens_with_its_summary_and_is_paged(project, terminal):
    project.write("AGENTS.md", "".join(f"- Never touch the table `t{n}`.\n" for n in range(30)))
    project.write("CLAUDE.md", "- Always squash before merging.\n")
    session = terminal("take-control")

    first = session.type("")
    assert first.startswith("31 candidates, from 2 files:") and first.count("\n") < 24
    assert "`t0`" in first and "`t9`" not in first and "not shown yet" in first
    second = session.type("\n")
    assert "`t9`" in second and "`t0`" not in second and second.count("\n") <= 24
    session.type("A CLAUDE.md\n", until="Approved 1 memory")


def test_the_end_of_input_is_a_no_even_where_no_key_is_needed(project, terminal):
    session = terminal("save", "knowledge", FACTS[0], "--share")
    session.type("")
    session.type("\x04", until="Cancelled")
    assert project.git("status", "--porcelain") == ""
