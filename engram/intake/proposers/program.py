"""Naming a proposer, and running it: in an empty folder, with no shell, and for a limited time."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from engram.errors import EngramError, Refused
from engram.intake.sanitise import sanitise
from engram.programs import find_program
from engram.records.memory import slug
from engram.text import content_hash, describe_size, one_line

RULES = "rules"
SECONDS_PER_PART = 300
_ANSWER_BYTES = 4 * 2**20
_COMPLAINT_CHARACTERS = 600
# Each turns off the host's tools, hooks and saved history. A host that does not know a flag fails, as it should.
_PRESETS = {
    "claude": 'claude -p --safe-mode --tools "" --strict-mcp-config --setting-sources "" --no-session-persistence',
    "codex": (
        "codex exec --ephemeral --ignore-user-config --ignore-rules --skip-git-repo-check --sandbox read-only"
        " --disable hooks --disable shell_tool --disable unified_exec"
        # No one switch turns off every tool. A version that lacks one of these features ignores its setting.
        " -c web_search=disabled -c agents.enabled=false -c features.multi_agent=false -c features.view_image=false"
        " -c features.apps=false -c features.plugins=false -c features.browser_use=false"
        " -c features.computer_use=false -c features.image_generation=false -"
    ),
}
# These would lead the program back to the project from its empty folder.
_NOT_INHERITED = ("ENGRAM_STORE", "CLAUDE_PROJECT_DIR", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "OLDPWD")


class ProposerFailed(EngramError):
    """The program could not be run, or gave no answer."""


class Proposer(NamedTuple):
    words: tuple[str, ...]

    @property
    def name(self) -> str:
        return slug(os.path.basename(self.words[0]).encode(errors="replace").decode())

    @property
    def label(self) -> str:
        """Tells one command line from another without repeating it, since it may hold a key."""
        return f"{self.name} {content_hash(os.fsencode(shlex.join(self.words)))[:12]}"


def read_proposer(command: str) -> Proposer | None:
    """Reads a preset's name or a command line. Returns None for the rules, which need no program."""
    if not isinstance(command, str):
        raise Refused("The proposer is given as one text: claude, codex, rules or a command line.")
    name = command.strip().lower()
    if name == RULES:
        return None
    try:
        words = split_command(_PRESETS.get(name, command))
    except ValueError as error:
        raise Refused(f"The proposer's command line cannot be split into words: {error}. Check its quotes.") from None
    if not words or not words[0] or "\0" in command:
        raise Refused("The proposer names no program. Give claude, codex, rules or a command line.")
    return Proposer(tuple(words))


def split_command(command: str) -> list[str]:
    """Splits a command line as a POSIX shell would, but for Windows, where a backslash is part of a path."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""
    return list(words)


def run(proposer: Proposer, prompt: str) -> str:
    """Gives the prompt to the program on stdin, and returns what it printed."""
    program = find_program(proposer.words[0])
    if not program:
        raise ProposerFailed(
            f"The proposer `{one_line(proposer.words[0])}` was not found. Install it, or give its whole path."
        )
    with (
        tempfile.TemporaryDirectory(prefix="engram-proposer-", ignore_cleanup_errors=True) as folder,
        # Files, unlike pipes, cannot fill up, or be held open by a child that outlives the program.
        tempfile.TemporaryFile() as stdin,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
        _ending_by_exception(),
    ):
        stdin.write(prompt.encode())
        stdin.seek(0)
        environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        environment |= {"ENGRAM_HOOKS": "off", "PWD": folder}
        try:
            process = subprocess.Popen(
                [program, *proposer.words[1:]],
                cwd=folder,
                env=environment,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise ProposerFailed(f"The proposer `{proposer.name}` cannot be run: {error.strerror}.") from None
        try:
            _wait(proposer, process, [stdout, stderr])
        finally:
            _end_with_children(process)
        if process.returncode:
            # Claude Code prints its errors on stdout.
            said = sanitise(f"{_read(stdout)}\n{_read(stderr)}"[-100_000:]).text.strip()
            complaint = one_line(said[-_COMPLAINT_CHARACTERS:]) or "it gave no message"
            raise ProposerFailed(f"The proposer `{proposer.name}` failed with status {process.returncode}: {complaint}")
        return _read(stdout)


def _wait(proposer: Proposer, process: subprocess.Popen[bytes], outputs: list[IO[bytes]]) -> None:
    deadline = time.monotonic() + SECONDS_PER_PART
    while process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
        if any(os.fstat(output.fileno()).st_size > _ANSWER_BYTES for output in outputs):
            limit = describe_size(_ANSWER_BYTES)
            raise ProposerFailed(f"The proposer `{proposer.name}` printed more than the limit of {limit}.")
        if process.returncode is None and time.monotonic() > deadline:
            raise ProposerFailed(f"The proposer `{proposer.name}` did not finish within {SECONDS_PER_PART} seconds.")


def _end_with_children(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        taskkill = os.path.join(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run([taskkill, "/T", "/F", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def _ending_by_exception() -> Iterator[None]:
    """Makes a closed terminal or a `kill` unwind the stack, so that the program is not left running."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _read(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(_ANSWER_BYTES).decode("utf-8-sig", errors="replace")
