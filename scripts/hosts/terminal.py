"""A person at a terminal, who reads what a host draws and types to it."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CONTROL = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P_].*?(?:\x07|\x1b\\)|.)"
# A host asks where the cursor is and what the terminal can do, and waits for the answers.
_QUERIES = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._drawn = descriptor, b""

    @property
    def text(self) -> str:
        return re.sub(_CONTROL, "", self._drawn.decode(errors="replace"))

    def shows(self, words: str) -> bool:
        """Ignores spaces, which a host may draw by moving the cursor."""
        return "".join(words.split()) in "".join(self.text.split())

    def wait(self, until: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not until() and time.monotonic() < deadline:
            time.sleep(0.2)
            while select.select([self._descriptor], [], [], 0)[0] and time.monotonic() < deadline:
                try:
                    data = os.read(self._descriptor, 65536)
                except OSError:
                    return until()
                self._drawn += data
                for query, answer in _QUERIES.items():
                    if query in data:
                        os.write(self._descriptor, answer)
        return until()

    def type(self, line: str) -> None:
        # Enter right after other keys is taken for part of a paste.
        for keys in (line, "\r"):
            self.wait(lambda: False, 2)
            os.write(self._descriptor, keys.encode())


@contextmanager
def terminal(command: list[str], folder: Path, environment: dict[str, str]) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 60, 160, 0, 0))
    process = subprocess.Popen(
        command, cwd=folder, env=environment | {"TERM": "xterm-256color"}, preexec_fn=lambda: os.login_tty(theirs)
    )
    os.close(theirs)
    try:
        yield Terminal(ours)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        os.close(ours)
