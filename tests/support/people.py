"""People with real keys and homes of their own, and their checkouts."""

import json
import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import pytest
from support import launcher

import engram
from engram import agent_shell

_NOT_INHERITED = (
    *("GIT_", "ENGRAM_", "XDG_", "SSH_", "CLAUDE", "CODEX", "COPILOT", "GEMINI"),
    *("NO_COLOR", "FORCE_COLOR", "EDITOR", "VISUAL"),
    # The tests may need it on Windows. Engram must not.
    "PYTHONUTF8",
    *agent_shell.VARIABLES,
)


class Person:
    def __init__(self, home, name, key_type="ed25519"):
        self.home, self.email, self._key_type = Path(home), f"{name}@example.com", key_type
        self.home.mkdir(parents=True, exist_ok=True)
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        self.environment = inherited | {
            "HOME": str(home),
            "USERPROFILE": str(home),
            "APPDATA": str(self.home / "AppData" / "Roaming"),
            "LOCALAPPDATA": str(self.home / "AppData" / "Local"),
            "ENGRAM_HOME": str(self.home / "engram"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "LC_ALL": "C.UTF-8",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        (self.home / ".gitconfig").write_text(
            f"[user]\nname = Example {name}\nemail = {self.email}\nsigningkey = {(self.home / 'key').as_posix()}\n"
            "[gpg]\nformat = ssh\n[init]\ndefaultBranch = main\n[pull]\nrebase = false\n[gc]\nauto = 0\n"
            # Otherwise each commit, merge and push starts processes that find nothing to do.
            "[maintenance]\nauto = false\n[receive]\nautogc = false\n"
        )

    @cached_property
    def key(self):
        """The private key, which is also git's signing key."""
        path = self.home / "key"
        subprocess.run(["ssh-keygen", "-q", "-t", self._key_type, "-N", "", "-C", self.email, "-f", path], check=True)
        return path

    @property
    def public_key(self):
        return " ".join(Path(f"{self.key}.pub").read_text().split()[:2])

    def new_repository(self, path):
        Path(path).mkdir(parents=True)
        checkout = Checkout(self, path)
        checkout.git("init", "-q")
        checkout.write("README.md", "# Example\n")
        checkout.commit("Start")
        return checkout

    def clone(self, origin, path, *options):
        Checkout(self, self.home).git("clone", "-q", *options, origin.path.as_uri(), path)
        return Checkout(self, path)


def _expect(result, status):
    assert status is None or result.returncode == status, f"{result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


class Checkout:
    """A folder in which one person runs real processes."""

    def __init__(self, person, path):
        assert person.key
        self.person, self.path = person, Path(path).resolve()
        self.store = self.path / ".agents" / ".engram"

    @property
    def api(self):
        """In this process, so as the approver. Much quicker than `run`."""
        return engram.Engram.open(self.path)

    def process(self, *command, stdin="", status=0, environment=None):
        if sys.platform == "win32" and command[0] in ("sh", "bash", "/bin/sh"):
            pytest.skip("needs a POSIX shell")
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.path,
            env=self.person.environment | (environment or {}),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=launcher.TIMEOUT,
        )
        return _expect(result, status)

    def run(self, *arguments, stdin="", status=0, environment=None):
        """Runs `engram`, expecting exit status 0 unless told otherwise."""
        arguments, variables = list(map(str, arguments)), self.person.environment | (environment or {})
        if launcher.can_run(arguments, variables, self.person.environment):
            result = _expect(launcher.run(arguments, self.path, variables, stdin), status)
        else:
            command = (sys.executable, "-m", "engram", *arguments)
            result = self.process(*command, stdin=stdin, status=status, environment=environment)
        log = self.person.home / "engram" / "cache" / "last-error.log"
        assert "Traceback" not in result.stderr and not log.exists(), log.read_text() if log.exists() else result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def git(self, *arguments, **options):
        return self.process("git", *arguments, **options).stdout.strip()

    def write(self, relative, text):
        if sys.platform == "win32" and isinstance(text, str) and text.startswith("#!"):
            pytest.skip("Windows runs no script by its first line")
        path = self.path / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)

    def save(self, text, kind="knowledge"):
        """Approves one memory from the command line, and returns its id."""
        [identifier] = self.json("save", kind, text, stdin="A\n")["written"]
        return identifier

    def memory_file(self, identifier):
        [path] = self.store.glob(f"memory/**/{identifier}.md")
        return path

    def found(self, query, *options):
        return [hit["id"] for hit in self.json("search", query, *options)["hits"]]

    def problems(self, *options):
        """What `verify` reports, as {file name: status}."""
        result = self.run("verify", *options, "--json", status=None)
        report = json.loads(result.stdout)
        assert result.returncode == (0 if report["ok"] else 1), result.stderr
        return {Path(problem["path"]).name: problem["status"] for problem in report["problems"]}
