"""The one reader of git's objects. It asks git itself, which knows partial clones and alternates."""

from __future__ import annotations

import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, NamedTuple

from engram.errors import EngramError
from engram.git.repository import Git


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
        except BrokenPipeError:
            header = []
        if len(header) != 3:
            raise EngramError(f"The object {name} is not in {self.git.folder}. Run `git fetch`, or `git fsck`.")
        return header[1].decode(), int(header[2])


@contextmanager
def read_objects(git: Git, environment: Mapping[str, str] | None = None) -> Iterator[Objects]:
    with git.start("cat-file", "--batch-command", environment=environment) as process:
        assert process.stdin and process.stdout
        yield Objects(git, process.stdin, process.stdout)
