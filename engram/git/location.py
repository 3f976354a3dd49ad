"""Finding a store and the repository around it, without starting git.

A store lies in one of three places: beside the code, at the top of a repository of its own, or on the branch
`engram-memory`, whose one checkout is inside git's common directory.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from engram import home
from engram.errors import EngramError, Refused
from engram.git.pins import Pins
from engram.text import content_hash, path_key, write_atomically

STORE_FOLDER = os.path.join(".agents", ".engram")
# The same folder, as git names it at the top of a repository.
USUAL_PREFIX = ".agents/.engram/"
BRANCH = "engram-memory"
# Committed with the code, it names the root of the store on that branch.
POINTER = ".agents/engram.json"
_BRANCH_CHECKOUT = os.path.join("engram", BRANCH)


class Store(NamedTuple):
    path: str
    # The top of the checkout that holds the store's files, or None for a copy without git, which can only be read.
    worktree: str | None
    git_dir: str | None
    common_dir: str | None
    personal: bool = False
    # For a store on its own branch, the top of the code's worktree from which it was found.
    asked_from: str | None = None

    @property
    def on_branch(self) -> bool:
        """Tells whether the store is on its own branch, apart from the code."""
        return self.asked_from is not None

    @property
    def prefix(self) -> str:
        """Returns the store's path in its commits: empty, or ending in a slash."""
        relative = os.path.relpath(self.path, self.worktree or self.path)
        return "" if relative == "." else relative.replace(os.sep, "/") + "/"

    @property
    def project(self) -> str:
        """Returns the folder that the paths in memories are relative to."""
        return self.asked_from or self.path.removesuffix(os.sep + STORE_FOLDER)

    @property
    def project_worktree(self) -> str | None:
        """Returns the top of the checkout that holds the code."""
        return self.asked_from or self.worktree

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
    """Returns the named store, or else the one that `start` leads to within its repository."""
    folder = os.path.realpath(named or start)
    in_tree = _first_store([folder] if named else folder_and_parents(folder))
    if in_tree and in_tree.on_branch:
        return _as_seen_from(in_tree, start)
    if in_tree and named:
        return in_tree
    if in_tree and is_left_behind(in_tree):
        in_tree = None
    around = in_tree or store_at(folder)
    on_branch = branch_store(around)
    if on_branch and (not named or folder == around.worktree) and exists(on_branch):
        return _the_pinned_one(in_tree, on_branch) if in_tree else on_branch
    if named:
        raise Refused(f"{named} is not an Engram store. Check --store and ENGRAM_STORE, or run `engram init`.")
    return in_tree


def branch_store(around: Store) -> Store | None:
    """Returns the place of this repository's store on its own branch, whether or not there is one."""
    if around.on_branch:
        return around
    if around.personal or not around.common_dir:
        return None
    path = os.path.join(around.common_dir, _BRANCH_CHECKOUT)
    link = os.path.join(path, ".git")
    git_dir = os.path.realpath(_follow(link, path)) if os.path.isfile(link) else link
    return Store(path, path, git_dir, around.common_dir, asked_from=around.worktree)


def has_pointer(store: Store) -> bool:
    """Tells whether the code's worktree says that its memory is on the branch."""
    return bool(store.project_worktree) and os.path.lexists(os.path.join(store.project_worktree or "", POINTER))


def is_left_behind(beside_code: Store) -> bool:
    """Tells whether this is only what a merge leaves of a moved store: approvals that the mover did not have."""
    has_policy = os.path.lexists(beside_code.file("policies/policy.yaml"))
    return not has_policy and beside_code.prefix == USUAL_PREFIX and has_pointer(beside_code) and exists(beside_code)


def exists(store: Store) -> bool:
    # A crash during init can leave nothing but the journal.
    return is_store(store.path) or os.path.exists(store.journal)


def personal_store() -> Store:
    path = os.path.realpath(home.data_path("personal"))
    git_dir = os.path.join(path, ".git")
    return Store(path, path, git_dir, git_dir, personal=True)


def store_at(path: str) -> Store:
    """Describes a folder as a store, whether or not it holds one."""
    if path == personal_store().path:
        return personal_store()
    *_, top = folder_and_parents(path)
    if not is_checkout(top):
        return Store(path, None, None, None)
    git_dir = os.path.join(top, ".git")
    if os.path.isfile(git_dir):
        git_dir = _follow(git_dir, top)
    link = os.path.join(git_dir, "commondir")
    common_dir = os.path.realpath(_follow(link, git_dir) if os.path.isfile(link) else git_dir)
    store = Store(path, top, os.path.realpath(git_dir), common_dir)
    if path == os.path.join(common_dir, _BRANCH_CHECKOUT):
        # Until a worktree asks, the project is the clone's main one. A bare clone has none.
        main, name = os.path.split(common_dir)
        return store._replace(asked_from=main if name == ".git" else path)
    return store


def shown_path(path: str) -> str:
    """Formats a path relative to the working directory, where that is shorter."""
    try:
        here = os.getcwd() + os.sep
        # Every hit of a search comes through here, and relpath is slow.
        if path.startswith(here):
            return path.removeprefix(here)
        return min(os.path.relpath(path), path, key=len)
    except (ValueError, OSError):
        return path


def is_checkout(folder: str | os.PathLike[str]) -> bool:
    """Tells whether a folder is the top of a git checkout.

    A `.git` folder with none of git's files, as a sandbox may leave, makes none. A damaged or unreadable one does, so
    that its store keeps its pin and is never taken for part of a repository above.
    """
    git_dir = os.path.join(folder, ".git")
    if not os.path.lexists(git_dir):
        return False
    try:
        return not {"HEAD", "objects", "refs"}.isdisjoint(os.listdir(git_dir))
    except OSError:
        # This includes the file that stands there in a worktree or a submodule.
        return True


def folder_and_parents(folder: str) -> Iterator[str]:
    """Yields the folder and each above it, as far as the top of its repository."""
    # Git refuses to check out anything named .git, so no commit can fake this boundary.
    yield folder
    while not is_checkout(folder) and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
        yield folder


def _first_store(folders: Iterator[str] | list[str]) -> Store | None:
    for folder in folders:
        for candidate in (os.path.join(folder, STORE_FOLDER), folder):
            store = store_at(candidate) if os.path.lexists(candidate) else None
            if store and exists(store) and not _is_copy_of_upstream(candidate):
                if os.path.realpath(candidate) != candidate:
                    raise Refused(f"{candidate} is reached through a symlink. Put the store itself there.")
                return store
    return None


def _is_copy_of_upstream(folder: str) -> bool:
    """Tells whether a folder lies under a store's upstream/, where nothing is a store of its own."""
    if f"{os.sep}upstream{os.sep}" not in folder:
        return False
    for above in list(folder_and_parents(folder))[1:-1]:
        if os.path.basename(above) == "upstream" and is_store(os.path.dirname(above)):
            return True
    return False


def _as_seen_from(on_branch: Store, start: str) -> Store:
    """Gives a store that was named by its path the worktree that asks, if that is one of the same clone."""
    asking = store_at(os.path.realpath(start))
    if asking.common_dir == on_branch.common_dir and asking.worktree != on_branch.path:
        return on_branch._replace(asked_from=asking.worktree)
    return on_branch


def _the_pinned_one(in_tree: Store, on_branch: Store) -> Store:
    """Chooses between two stores of one clone. A commit that brings a store never displaces the trusted one."""
    pinned = in_tree.pins.read()
    if on_branch.prefix not in pinned:
        return in_tree
    if in_tree.prefix not in pinned or in_tree.prefix == on_branch.prefix:
        return on_branch
    # The user has accepted both, so the checkout says which it uses.
    if in_tree.project == on_branch.project and has_pointer(in_tree):
        return on_branch
    return in_tree


def _follow(link: str, base: str) -> str:
    with open(link, "rb") as file:
        return os.path.join(base, os.fsdecode(file.read()).removeprefix("gitdir:").strip())


# What the user's data folder holds about a store. It is named by the clone's path, which can change.

# Each folder there, with the ending of its records' names. A pin is for the whole clone, and the rest for one store.
_RECORDS = {"pins": ".json", "events": ".jsonl", "reviews": ".json", "scratch": ".json", "usage": ""}


def record_path(store: Store, folder: str) -> str:
    """Returns the path of one of this user's records of a store, which all of the clone's worktrees share."""
    clone = store.common_dir or store.path
    path, before_move = (_record_at(folder, clone, prefix) for prefix in (store.prefix, USUAL_PREFIX))
    # A store that was moved to its branch keeps its records, in every clone.
    return before_move if store.on_branch and not os.path.exists(path) and os.path.exists(before_move) else path


def follow_rename(store: Store) -> None:
    """Notes where a clone is and, if its folder was renamed, brings along the user's records. A copy starts afresh."""
    if store.personal or not store.common_dir:
        return
    note = os.path.join(store.common_dir, "engram", "location")
    former = ""
    with suppress(OSError), open(note, "rb") as file:
        former = os.fsdecode(file.read())
    if former == store.common_dir:
        return
    # A clone that cannot be written to still works, and a damaged pin is reported when the store is opened.
    with suppress(OSError, EngramError):
        if former and not os.path.exists(former):
            _move_record("pins", former, store.common_dir)
            prefixes = {USUAL_PREFIX, store.prefix, *store.pins.read()}
            # Usage is counted by the project, which is the folder around the store.
            for prefix in prefixes | {prefix.removesuffix(USUAL_PREFIX) for prefix in prefixes}:
                for folder in _RECORDS:
                    _move_record(folder, former, store.common_dir, prefix)
        write_atomically(note, os.fsencode(store.common_dir))


def _move_record(folder: str, former: str, clone: str, *prefix: str) -> None:
    target = _record_at(folder, clone, *prefix)
    if not os.path.exists(target):
        with suppress(FileNotFoundError):
            os.rename(_record_at(folder, former, *prefix), target)


def _record_at(folder: str, clone: str, *prefix: str) -> str:
    return home.data_path(folder, path_key(clone, *prefix) + _RECORDS[folder])
