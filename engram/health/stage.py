"""A scratch repository, home and key, and the record of what was done with them."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from engram.agent_shell import VARIABLES
from engram.errors import EngramError
from engram.git.signer import generate_key
from engram.programs import find_program

APPROVER = "you@example.com"
# Through these a command would find the user's own stores, keys and settings, or be taken for an agent's.
_NOT_INHERITED = ("GIT_", "ENGRAM_", "XDG_", "SSH_", "CLAUDE", "CODEX", "GEMINI", "FORCE_COLOR", *VARIABLES)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Step(NamedTuple):
    kind: Literal["note", "command", "output", "passed", "failed"]
    text: str


class Stopped(Exception):
    """A check failed, so the rest of the scenario would mean nothing."""


class Stage:
    def __init__(self, folder: Path, record: Callable[[Step], None], colour: bool) -> None:
        self.project, home = folder / "shop", folder / "home"
        self._record = record
        self._colour = colour
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self._environment |= {
            "HOME": str(home),
            "USERPROFILE": str(home),
            "ENGRAM_HOME": str(home / "engram"),
            "GIT_CONFIG_NOSYSTEM": "1",
            # With HOME moved, Python would no longer find a package installed for the user.
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "PYTHONIOENCODING": "utf-8",
            **({"FORCE_COLOR": "1"} if colour else {}),
        }
        self.project.mkdir()
        generate_key(str(home / "key"), APPROVER)
        for setting in {
            "user.name": "Example",
            "user.email": APPROVER,
            "user.signingkey": (home / "key").as_posix(),
            "gpg.format": "ssh",
            "init.defaultBranch": "main",
        }.items():
            self.quietly("git", "config", "--global", *setting)
        self.quietly("git", "init", "-q")

    def note(self, text: str) -> None:
        self._record(Step("note", text))

    def check(self, claim: str, holds: object) -> None:
        self._record(Step("passed" if holds else "failed", claim))
        if not holds:
            raise Stopped

    def write(self, name: str, text: str, shown: bool = False) -> None:
        (self.project / name).write_bytes(text.encode())
        if shown:
            self._record(Step("command", f"cat {name}"))
            self._record(Step("output", text.rstrip()))

    def run(self, *command: str, answer: str = "", status: int = 0) -> str:
        """Shows a command and all that it prints. Returns that, without colour."""
        typed = shlex.join(command)
        self._record(Step("command", f"echo {shlex.quote(answer)} | {typed}" if answer else typed))
        result = self._execute(command, answer, subprocess.STDOUT)
        output = result.stdout.decode(errors="replace").replace("\r\n", "\n").rstrip()
        self._record(Step("output", output))
        if result.returncode != status:
            self.check(f"It exits with status {status}, not {result.returncode}.", False)
        return _COLOUR.sub("", output)

    def hook(self, event: str, chat: str, payload: dict[str, Any]) -> str:
        """Calls a hook as Claude Code would in one chat, and shows the call and the answer."""
        sent = json.dumps({"session_id": chat, **payload})
        return self.run("engram", "hook", event, "--host", "claude", answer=sent)

    def quietly(self, *command: str) -> bytes:
        result = self._execute(command, "", subprocess.PIPE)
        if result.returncode:
            self._record(Step("output", (result.stdout + result.stderr).decode(errors="replace")))
            self.check(f"`{shlex.join(command)}` succeeds.", False)
        return result.stdout

    def ask(self, *arguments: str) -> Any:
        """Returns what an engram command gives with --json, for a check to look at."""
        return json.loads(self.quietly("engram", *arguments, "--json"))

    def pick(self, pattern: str, output: str) -> str:
        """Finds what a person would copy from one command's output into the next."""
        found = re.findall(pattern, output)
        if not found:
            self.check(f"The output holds something like {pattern}.", False)
        return str(found[0])

    def repository_holds(self, text: str) -> bool:
        """Looks for a text in every file's name and bytes, tracked or not, and in every git object."""
        files = (path for path in self.project.rglob("*") if path.is_file())
        places = [os.fsencode(path.name) + path.read_bytes() for path in files]
        places.append(self.quietly("git", "cat-file", "--batch-all-objects", "--batch"))
        return any(text.lower().encode() in place.lower() for place in places)

    def _execute(self, command: tuple[str, ...], answer: str, stderr: int) -> subprocess.CompletedProcess[bytes]:
        program = [sys.executable, "-m", "engram"]
        if command[0] == "git":
            git = find_program("git")
            if git is None:
                raise EngramError("git is not on PATH. Install it, then run the demo again.")
            program = [git, "-c", f"color.ui={'always' if self._colour else 'never'}"]
        return subprocess.run(
            [*program, *command[1:]],
            cwd=self.project,
            env=self._environment,
            input=f"{answer}\n".encode() if answer else b"",
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
