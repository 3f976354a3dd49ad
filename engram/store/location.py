"""Finding a store and the repository around it, without starting git."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from engram import home
from engram.errors import Refused
from engram.store.pins import Pins
from engram.text import content_hash

STORE_FOLDER = os.path.join(".agents", ".engram")


class Store(NamedTuple):
    path: str
    # The top of the checkout, or None for a copy without git, which can only be read.
    worktree: str | None
    git_dir: str | None
    common_dir: str | None
    personal: bool = False

    @property
    def prefix(self) -> str:
        """The store's path in the repository: empty, or ending in a slash."""
        relative = os.path.relpath(self.path, self.worktree or self.path)
        return "" if relative == "." else relative.replace(os.sep, "/") + "/"

    @property
    def project(self) -> str:
        """The folder that `applies_to` and `source_files` are relative to."""
        return self.path.removesuffix(os.sep + STORE_FOLDER)

    @property
    def pins(self) -> Pins:
        return Pins(self.common_dir or self.path)

    @property
    def journal(self) -> str:
        name = f"journal-{content_hash(os.fsencode(self.prefix))[:12]}.json"
        return os.path.join(self.git_dir or home.cache_path(), "engram", name)

    def file(self, relative: str) -> str:
        return os.path.join(self.path, relative.replace("/", os.sep).lstrip(os.sep))


def is_store(folder: str) -> bool:
    def has(*parts: str) -> bool:
        return os.path.lexists(os.path.join(folder, *parts))

    return has("traces", "receipts") or (has("policies", "policy.yaml") and has("inbox", ".gitignore"))


def find_workspace(start: str, named: str | None = None) -> Store | None:
    """The named store, else the nearest one at or above `start`, within its repository."""
    for folder in [os.path.realpath(named)] if named else _upwards(os.path.realpath(start)):
        for candidate in (os.path.join(folder, STORE_FOLDER), folder):
            store = store_at(candidate) if os.path.lexists(candidate) else None
            if store and exists(store):
                if os.path.realpath(candidate) != candidate:
                    raise Refused(f"{candidate} is reached through a symlink. Put the store itself there.")
                return store
    if named:
        raise Refused(f"{named} is not an Engram store. Check --store and ENGRAM_STORE, or run `engram init`.")
    return None


def exists(store: Store) -> bool:
    # A crash during init can leave nothing but the journal.
    return is_store(store.path) or os.path.exists(store.journal)


def personal_store() -> Store:
    path = os.path.realpath(home.data_path("personal"))
    git_dir = os.path.join(path, ".git")
    return Store(path, path, git_dir, git_dir, personal=True)


def store_at(path: str) -> Store:
    if path == personal_store().path:
        return personal_store()
    *_, top = _upwards(path)
    git_dir = os.path.join(top, ".git")
    if not os.path.lexists(git_dir):
        return Store(path, None, None, None)
    if os.path.isfile(git_dir):
        git_dir = _follow(git_dir, top)
    pointer = os.path.join(git_dir, "commondir")
    common_dir = _follow(pointer, git_dir) if os.path.isfile(pointer) else git_dir
    return Store(path, top, os.path.realpath(git_dir), os.path.realpath(common_dir))


def shown_path(path: str) -> str:
    """Relative to the working directory where that is the shorter spelling."""
    try:
        # Every hit of a search comes through here, and relpath is slow.
        if path.startswith(here := os.getcwd() + os.sep):
            return path.removeprefix(here)
        return min(os.path.relpath(path), path, key=len)
    except (ValueError, OSError):
        return path


def _upwards(folder: str) -> Iterator[str]:
    # Git refuses to check out anything named .git, so no commit can fake this boundary.
    yield folder
    while not os.path.lexists(os.path.join(folder, ".git")) and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
        yield folder


def _follow(pointer: str, base: str) -> str:
    with open(pointer, "rb") as file:
        return os.path.join(base, os.fsdecode(file.read()).removeprefix("gitdir:").strip())
