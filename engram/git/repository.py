"""Running the git program: for its settings, its index, its objects and a store's earlier commits."""

from __future__ import annotations

import os
import re
import stat
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO, NamedTuple

from engram import limits
from engram.errors import EngramError, Refused
from engram.formats.memory import id_of_path
from engram.git.location import Store, is_store, shown_path
from engram.git.tree import FILE, FOLDER, OTHER, UNSETTLED
from engram.programs import command_line, find_program
from engram.text import content_hash, normalise, one_line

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
        if store.on_branch and _is_cut_off(store):
            raise Refused(
                f"Git has lost its record of {shown_path(store.path)}. Run `engram sync`, which repairs that."
            )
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
            if result.returncode == _USAGE_ERROR:
                self.check_version()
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

    def command(self, *arguments: str) -> str:
        """Spells a git command so that a person can run it from the working directory."""
        place = shown_path(self.folder)
        return command_line("git", *(() if place == "." else ("-C", place)), *arguments)

    def check_version(self) -> None:
        """Raises if git is too old. It costs a process, so it is asked once something has failed, and by `doctor`."""
        found = re.search(r"(\d+)\.(\d+)[.\d]*", self.attempt("--version").stdout.decode(errors="replace"))
        if found and (int(found[1]), int(found[2])) < (2, 38):
            version = found[0].rstrip(".")
            raise EngramError(f"{find_program('git')} is git {version}, which is too old. Install git 2.38 or later.")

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


def _is_cut_off(checkout: Store) -> bool:
    """Tells whether the memory branch's files are there, without the link to git's record of them or that record."""
    link = os.path.join(checkout.path, ".git")
    if not os.path.isfile(link):
        return is_store(checkout.path)
    return checkout.git_dir != link and not os.path.isfile(os.path.join(checkout.git_dir or "", "HEAD"))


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


# The one reader of git's objects. It asks git itself, which knows partial clones and alternates.


class Listed(NamedTuple):
    mode: int
    object: str

    @property
    def is_file(self) -> bool:
        """Tells a regular file from a symlink or a submodule."""
        return stat.S_ISREG(self.mode)


class Objects:
    def __init__(self, git: Git, requests: IO[bytes], replies: IO[bytes]) -> None:
        self.git = git
        self._requests = requests
        self._replies = replies

    def read(self, name: str) -> tuple[str, bytes]:
        """Returns the type and the content of the object with this hash."""
        kind, size = self._ask("contents", name)
        # A newline follows the content.
        return kind, self._replies.read(size + 1)[:-1]

    def blob(self, name: str) -> bytes:
        return self.read(name)[1]

    def size(self, name: str) -> int:
        return self._ask("info", name)[1]

    def listing(self, revision: str, prefix: str = "") -> dict[str, Listed]:
        """Returns every file of a commit or tree, by its path in the repository."""
        files = {}
        for line in self.git.paths("ls-tree", "-r", revision, "--", f":(literal){prefix or '.'}"):
            about, _, path = line.partition("\t")
            mode, _, name = about.split()
            files[path] = Listed(int(mode, 8), name)
        return files

    def _ask(self, command: str, name: str) -> tuple[str, int]:
        try:
            self._requests.write(f"{command} {name}\n".encode())
            self._requests.flush()
            header = self._replies.readline().split()
        # Windows reports a closed pipe as an invalid argument. The ValueError is for a pipe that was closed here.
        except (OSError, ValueError):
            header = []
            # Otherwise closing it would try the write again, and hide the cause.
            with suppress(OSError):
                self._requests.close()
        if not header:
            self.git.check_version()
        if len(header) != 3:
            raise EngramError(f"The object {name} is not in {self.git.folder}. Run `git fetch`, or `git fsck`.")
        return header[1].decode(), int(header[2])


@contextmanager
def read_objects(git: Git, environment: Mapping[str, str] | None = None) -> Iterator[Objects]:
    with git.start("cat-file", "--batch-command", environment=environment) as process:
        assert process.stdin and process.stdout
        yield Objects(git, process.stdin, process.stdout)


# A store as it was in earlier commits.

_RAW_DIFFS = ("--no-show-signature", "--full-history", "-m", "--raw", "--no-abbrev", "--no-renames", "--format=")
_MOST_SEARCHED_FOR = 25


class CommitTree:
    """The store's files in one commit."""

    def __init__(self, objects: Objects, listing: Mapping[str, Listed], prefix: str) -> None:
        self._objects = objects
        self.files = {path[len(prefix) :]: listed for path, listed in listing.items() if path.startswith(prefix)}
        self._folders: dict[str, dict[str, str]] = defaultdict(dict)
        for path, listed in self.files.items():
            kind = FILE if listed.is_file else OTHER
            while path:
                path, _, name = path.rpartition("/")
                self._folders[path][name] = kind
                kind = FOLDER

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        listed = self.files.get(path)
        if not listed or not listed.is_file:
            return None
        return self._objects.blob(listed.object)[: limit + 1]

    def entries(self, folder: str) -> dict[str, str]:
        return self._folders.get(folder, {})

    def stamp(self, folder: str) -> str:
        return UNSETTLED


def find_version(store: Store, identifier: str, sha256: str) -> str | None:
    """Returns the text of a memory's version, from any commit that has it."""
    return find_in_history(store, f"memory/**/{identifier}.md", lambda data: content_hash(data) == sha256)


def find_recent_versions(store: Store, folder: str, wanted: Mapping[str, str]) -> dict[str, bytes]:
    """Returns those versions that git has, by hash, looking first where a file that has just changed would be.

    `wanted` gives the memory's id for each hash, the most wanted first. `folder` is the one in the store that holds the
    memories. A hook waits for this, so history is searched for only the first few that HEAD lacks.
    """
    found: dict[str, bytes] = {}
    with read_objects(Git.of(store)) as objects:

        def look_at(blobs: Iterable[str]) -> None:
            for data in map(objects.blob, blobs):
                if (sha256 := content_hash(data)) in wanted:
                    found[sha256] = data

        identifiers = set(wanted.values())
        head = objects.listing("HEAD", store.prefix + folder)
        look_at(file.object for path, file in head.items() if file.is_file and id_of_path(path) in identifiers)
        for sha256 in [sha256 for sha256 in wanted if sha256 not in found][:_MOST_SEARCHED_FOR]:
            for commits in (("-1", "HEAD"), ("--all", "--reflog")):
                if sha256 not in found:
                    look_at(blob for _, blob in past_files(store, f"{folder}/**/{wanted[sha256]}.md", *commits))
    return found


def find_in_history(store: Store, pattern: str, is_wanted: Callable[[bytes], bool]) -> str | None:
    """Returns the text of the newest wanted file that any commit has had at a path that matches."""
    with read_objects(Git.of(store)) as objects:
        for _, name in past_files(store, pattern, "--all", "--reflog"):
            data = objects.blob(name)
            if is_wanted(data):
                return normalise(data).decode()
    return None


def past_files(store: Store, pattern: str, *selection: str) -> list[tuple[str, str]]:
    """Returns the path in the store and the blob of each file on either side of a change, newest first."""
    fields = Git.of(store).run("log", "-z", *_RAW_DIFFS, *selection, "--", f":(glob){store.prefix}{pattern}")
    parts = iter(fields.split("\0"))
    found = []
    for about, path in zip(parts, parts, strict=False):
        old_mode, new_mode, old, new, _ = about.strip("\n:").split()
        for mode, name in ((new_mode, new), (old_mode, old)):
            if stat.S_ISREG(int(mode, 8)):
                found.append((path.removeprefix(store.prefix), name))
    return list(dict.fromkeys(found))
