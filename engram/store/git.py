"""Running the git program: for its settings, its index and questions about history."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cached_property

from engram.errors import EngramError, Refused
from engram.programs import find_program
from engram.store.location import Store
from engram.text import one_line

# Set when git runs us from a hook; they would point every call at the hook's repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# A relative core.hooksPath or core.fsmonitor would be looked for among the files of the memory branch, and the code's
# sparse patterns would hide them.
ON_BRANCH_OPTIONS = (
    *("-c", f"core.hooksPath={os.devnull}"),
    *("-c", "core.fsmonitor=false"),
    *("-c", "core.sparseCheckout=false"),
)
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Git:
    def __init__(self, folder: str, options: Sequence[str] = ()) -> None:
        self.folder = folder
        self._options = options

    @classmethod
    def of(cls, store: Store) -> Git:
        """Returns the git of the checkout that holds the store's files."""
        if store.worktree is None:
            raise Refused(f"{store.path} is not in a git repository, so it can only be read. Use a clone.")
        return cls(store.worktree, ON_BRANCH_OPTIONS if store.on_branch else ())

    @classmethod
    def of_project(cls, store: Store) -> Git:
        """Returns the git of the checkout that holds the code, which is another for a store on its own branch."""
        if store.asked_from and store.asked_from != store.path:
            return cls(store.asked_from)
        return cls.of(store)

    def attempt(
        self, *arguments: str, data: bytes = b"", environment: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        with self.start(*arguments, environment=environment) as process:
            output, complaint = process.communicate(data)
        return subprocess.CompletedProcess(arguments, process.returncode, output, complaint)

    def start(self, *arguments: str, environment: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
        program = find_program("git")
        if not program:
            raise EngramError("git is not on PATH. Install git 2.38 or later.")
        inherited = {name: value for name, value in os.environ.items() if name not in _INHERITED}
        # Always a pipe of its own: under MCP, our stdin carries the client's requests.
        return subprocess.Popen(
            [program, "-c", "safe.bareRepository=explicit", *self._options, "-C", self.folder, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**inherited, "GIT_OPTIONAL_LOCKS": "0", **(environment or {})},
        )

    def run(self, *arguments: str, data: bytes = b"", environment: Mapping[str, str] | None = None) -> str:
        result = self.attempt(*arguments, data=data, environment=environment)
        if result.returncode:
            complaint = one_line(result.stderr.decode(errors="replace"), 500)
            raise EngramError(f"`git {arguments[0]}` failed in {self.folder}: {complaint}")
        return os.fsdecode(result.stdout).removesuffix("\n")

    @cached_property
    def settings(self) -> dict[str, str]:
        entries = (entry.partition("\n") for entry in self.run("config", "-z", "--list").split("\0"))
        return {name: value for name, _, value in entries}

    def configure(self, name: str, value: str) -> None:
        self.run("config", "--local", name, value)
        self.settings[name.lower()] = value

    def commit_of(self, revision: str) -> str | None:
        result = self.attempt("rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}")
        return None if result.returncode else result.stdout.decode().strip()

    def require_commit(self, revision: str) -> str:
        if commit := self.commit_of(revision):
            return commit
        raise Refused(f"`{revision}` is not a commit in {self.folder}. Check the name, or fetch it first.")

    def existing(self, names: Sequence[str]) -> list[str]:
        """Returns those of the names, such as `HEAD:docs`, that name an object."""
        names = [name for name in names if "\n" not in name]
        questions = b"".join(os.fsencode(name) + b"\n" for name in names)
        answers = self.attempt("cat-file", "--batch-check=found", data=questions).stdout.split(b"\n")
        return [name for name, answer in zip(names, answers, strict=False) if answer == b"found"]

    def merge_base(self, first: str, second: str) -> str | None:
        return self.attempt("merge-base", first, second).stdout.decode().strip() or None

    def branch(self) -> str | None:
        """None if HEAD is detached."""
        return self.run("branch", "--show-current") or None

    def default_branch(self, remote: str) -> str | None:
        """As last fetched, such as origin/main."""
        head = self.attempt("symbolic-ref", "-q", f"refs/remotes/{remote}/HEAD").stdout
        names = (os.fsdecode(head).strip(), f"refs/remotes/{remote}/main", f"refs/remotes/{remote}/master")
        return next((name.removeprefix("refs/remotes/") for name in names if name and self.commit_of(name)), None)

    def worktrees(self) -> list[str]:
        lines = self.run("worktree", "list", "--porcelain").split("\n")
        return [os.path.realpath(line[9:]) for line in lines if line.startswith("worktree ")]

    def check_supported(self) -> None:
        for setting, usual in (("extensions.objectformat", "sha1"), ("extensions.refstorage", "files")):
            if self.settings.get(setting, usual) != usual:
                raise Refused(
                    f"{self.folder} uses {setting} = {self.settings[setting]}, which Engram cannot write to. "
                    "Keep the store in a repository of its own: `engram init --here` in a new folder."
                )


def unfinished_operation(store: Store) -> str | None:
    markers = os.listdir(store.git_dir) if store.git_dir and os.path.isdir(store.git_dir) else []
    return next((operation for marker, operation in _UNFINISHED.items() if marker in markers), None)
