"""Running the git program: for its settings, its index and questions about history."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from functools import cached_property

from engram.errors import EngramError, Refused
from engram.git.location import Store, shown_path
from engram.programs import find_program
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
# The identity for a commit that never joins a branch.
NOBODY = {f"GIT_{role}_{part}": "engram" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
_USAGE_ERROR = 129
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

    def paths(self, command: str, *arguments: str) -> list[str]:
        """Runs a command that lists paths, and returns them unquoted, whatever characters they hold."""
        return [path for path in self.run(command, "-z", *arguments).split("\0") if path]

    def files(self, *places: str, untracked: bool = False) -> list[str]:
        """Lists the tracked files at or below some paths. With `untracked`, also those that `git add` would take."""
        options = ("--cached", "--others", "--exclude-standard") if untracked else ()
        return self.paths("ls-files", *options, "--", *(f":(literal){place}" for place in places))

    @cached_property
    def settings(self) -> dict[str, str]:
        """Returns git's settings here, by their names in lower case."""
        settings = {}
        for entry in self.run("config", "-z", "--list").split("\0")[:-1]:
            name, has_value, value = entry.partition("\n")
            settings[name] = value if has_value else "true"
        return settings

    def is_on(self, setting: str, default: bool = False) -> bool:
        """Reads a setting as git reads a boolean."""
        value = self.settings.get(setting.lower())
        return default if value is None else value.lower() not in ("", "0", "false", "no", "off")

    def configure(self, name: str, value: str) -> None:
        self.run("config", "--local", name, value)
        self.settings[name.lower()] = value

    def unset(self, name: str) -> None:
        self.attempt("config", "--local", "--unset-all", name)
        # A setting of the user's may lie beneath it.
        vars(self).pop("settings", None)

    def commit_of(self, revision: str) -> str | None:
        result = self.attempt("rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}")
        return None if result.returncode else result.stdout.decode().strip()

    def require_commit(self, revision: str) -> str:
        commit = self.commit_of(revision)
        if commit:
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
        """Returns the branch that is checked out, or None if HEAD is detached."""
        return self.run("branch", "--show-current") or None

    def default_branch(self, remote: str) -> str | None:
        """Returns the remote's default branch as last fetched, such as origin/main."""
        head = self.attempt("symbolic-ref", "-q", f"refs/remotes/{remote}/HEAD").stdout
        for name in (os.fsdecode(head).strip(), f"refs/remotes/{remote}/main", f"refs/remotes/{remote}/master"):
            if name and self.commit_of(name):
                return name.removeprefix("refs/remotes/")
        return None

    def remotes(self) -> list[str]:
        names = [name for name in self.settings if name.startswith("remote.") and name.endswith(".url")]
        return [name.removeprefix("remote.").removesuffix(".url") for name in names]

    def usual_remote(self, branch: str) -> str | None:
        """Returns the remote that a branch is shared through: its own, else origin, else the only one."""
        names = self.remotes()
        for name in (self.settings.get(f"branch.{branch}.remote"), "origin"):
            if name in names:
                return name
        return names[0] if len(names) == 1 else None

    def refs(self, *patterns: str) -> list[str]:
        """Returns the full names of the refs that match."""
        # A name may hold a kind of space that `split()` would cut at.
        return [name for name in self.run("for-each-ref", "--format=%(refname)", *patterns).split("\n") if name]

    def worktrees(self) -> list[str]:
        lines = self.run("worktree", "list", "--porcelain").split("\n")
        return [os.path.realpath(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]

    def command(self, *arguments: str) -> str:
        """Spells a git command so that a person can run it from the working directory."""
        place = shown_path(self.folder)
        return shlex.join(["git", *arguments] if place == "." else ["git", "-C", place, *arguments])

    def check_supported(self) -> None:
        if self.settings.get("extensions.objectformat", "sha1") != "sha1":
            raise Refused(
                f"{self.folder} names its objects by {self.settings['extensions.objectformat']}, which Engram cannot "
                "write. Keep the store in a repository of its own: `engram init --here` in a new folder."
            )

    def maintain(self) -> None:
        """Lets git pack its objects in the background when it sees fit, as `git commit` does."""
        if not self.is_on("maintenance.auto", default=True):
            return
        detaches = self.is_on("maintenance.autoDetach", default=self.is_on("gc.autoDetach", default=True))
        command = ("maintenance", "run", "--auto", "--quiet")
        # Before 2.47, git has no such option, and detaches by itself.
        if self.attempt(*command, "--detach" if detaches else "--no-detach").returncode == _USAGE_ERROR:
            self.attempt(*command)


def create_repository(folder: str) -> None:
    """Makes a repository that every Engram can write to, whatever formats git is set to prefer."""
    if not os.path.exists(os.path.join(folder, ".git", "objects")):
        Git(folder).run("init", "-q", "--object-format=sha1", ".", environment={"GIT_DEFAULT_REF_FORMAT": "files"})


def unfinished_operation(store: Store) -> str | None:
    """Returns the merge, rebase, cherry-pick or revert that is under way in the store's checkout, if one is."""
    markers = os.listdir(store.git_dir) if store.git_dir and os.path.isdir(store.git_dir) else []
    if "reftable" in markers:
        # There, these two are refs in the table, and not files.
        markers += Git.of(store).existing(["CHERRY_PICK_HEAD", "REVERT_HEAD"])
    for marker, operation in _UNFINISHED.items():
        if marker in markers:
            return operation
    return None
