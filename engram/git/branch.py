"""The branch `engram-memory`: finding it among the refs, and giving it its one checkout in the clone."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engram.errors import Refused
from engram.formats.layout import receipt_path
from engram.git.location import BRANCH, POINTER, Store, branch_store, exists, shown_path
from engram.git.lock import writer_lock
from engram.git.objects import Listed, Objects, read_objects
from engram.git.pointer import root_in
from engram.git.repository import NOBODY, ON_BRANCH_OPTIONS, Git
from engram.trust import branch_rules
from engram.trust.authority import Pin

LOCAL_REF = f"refs/heads/{BRANCH}"


class Offer(NamedTuple):
    """A memory branch that the clone has among its refs, and has not checked out."""

    place: Store
    ref: str
    commit: str

    @property
    def name(self) -> str:
        return short_name(self.ref)


def short_name(ref: str) -> str:
    return ref.removeprefix("refs/remotes/").removeprefix("refs/heads/")


def code_git(place: Store) -> Git:
    """Returns git in the code's worktree, with hooks off. A remote's relative address is meant from there."""
    return Git(place.project, ON_BRANCH_OPTIONS)


def find_offer(place: Store, remote: str | None = None) -> Offer | None:
    git = code_git(place)
    remote = remote or git.usual_remote(BRANCH)
    for ref in (LOCAL_REF, f"refs/remotes/{remote}/{BRANCH}") if remote else (LOCAL_REF,):
        commit = git.commit_of(ref)
        if commit:
            return Offer(place, ref, commit)
    return None


def announced_root(place: Store, remote: str | None = None) -> str | None:
    """Returns the root that the pointer names on the remote's default branch, as last fetched."""
    git = code_git(place)
    remote = remote or git.usual_remote(BRANCH)
    default = git.default_branch(remote) if remote else None
    if not default:
        return None
    return root_in(git.attempt("cat-file", "blob", f"refs/remotes/{default}:{POINTER}").stdout)


def vouched_root(offer: Offer, remote: str | None = None) -> str | None:
    """Returns the root under which the branch may be taken up unasked. Whoever can push can make a branch."""
    pins = offer.place.pins.read()
    if offer.place.prefix in pins:
        root = pins[offer.place.prefix].root
    else:
        root = announced_root(offer.place, remote)
        # A pointer never changes a pin.
        if pins and root not in {pin.root for pin in pins.values()}:
            return None
    if root and code_git(offer.place).existing([f"{offer.commit}:{receipt_path(root)}"]):
        return root
    return None


def strays(objects: Objects, listing: Mapping[str, Listed]) -> list[str]:
    """Returns the files of a commit that have no place on the branch."""
    found = [path for path, listed in listing.items() if not branch_rules.may_be_on_branch(path, listed.is_file)]
    attributes = listing.get(branch_rules.ATTRIBUTES_PATH)
    if attributes and attributes.is_file:
        text = objects.blob(attributes.object).decode(errors="replace")
        if not branch_rules.are_own_attributes(text):
            found.append(branch_rules.ATTRIBUTES_PATH)
    return found


def take_up(offer: Offer, root: str) -> Store:
    """Pins the root and checks the branch out. The caller has made sure that the root is the one to trust."""
    place = offer.place
    with read_objects(code_git(place)) as objects:
        found = strays(objects, objects.listing(offer.commit))
    if found:
        raise Refused(
            f"{offer.name} holds {found[0]!r}, which is no part of a store, so it is not checked out. "
            "Run `engram sync`, which says how to mend that."
        )
    with writer_lock(place):
        # The pin comes first, or a reader could trust whatever root it found there.
        if place.pins.read().get(place.prefix, Pin()).root != root:
            place.pins.write(place.prefix, Pin(root))
        if not exists(_located(place)):
            _check_out(place, offer.commit)
    return _located(place)


def start_branch(place: Store) -> Store:
    """Gives the branch an empty checkout, in which the first approval makes its first commit."""
    with writer_lock(place):
        if not exists(_located(place)):
            _check_out(place, None)
    return _located(place)


def _located(place: Store) -> Store:
    """Looks again, since the checkout has a git directory of its own once it is made."""
    located = branch_store(place._replace(asked_from=None, worktree=place.asked_from))
    assert located
    return located


def _check_out(place: Store, commit: str | None) -> None:
    """Makes the checkout under another name, so that no reader and no crash ever finds half of the receipts."""
    git = code_git(place)
    draft = f"{place.path}.new"
    _clear_away(place, draft)
    if commit and git.commit_of(LOCAL_REF) != commit:
        git.run("branch", "--force", "--no-track", BRANCH, commit)
    # Before 2.42, git adds a worktree only at a commit.
    start = BRANCH if commit else _empty_commit(git)
    # The lock keeps `git worktree prune` and `git worktree remove` off it.
    git.run("worktree", "add", "--quiet", "--lock", "--reason", "It holds Engram's memory.", draft, start)
    inside = Git(draft, ON_BRANCH_OPTIONS)
    if not commit:
        inside.run("symbolic-ref", "HEAD", LOCAL_REF)
    git_dir = Path(inside.run("rev-parse", "--absolute-git-dir"))
    (git_dir / "gitdir").write_bytes(os.fsencode(Path(place.path, ".git").as_posix()) + b"\n")
    # Git writes the whole path here, which would break when the clone is moved or mounted elsewhere.
    Path(draft, ".git").unlink()
    Path(draft, ".git").write_bytes(b"gitdir: ../../worktrees/" + os.fsencode(git_dir.name) + b"\n")
    os.rename(draft, place.path)


def _empty_commit(git: Git) -> str:
    return git.run("commit-tree", "-m", "Nothing", git.run("mktree"), environment=NOBODY)


def _clear_away(place: Store, draft: str) -> None:
    """Removes what an interrupted or deleted checkout left, and never a file that someone may want."""
    if any(path.is_file() and path.name != ".git" for path in Path(place.path).rglob("*")):
        raise Refused(f"{shown_path(place.path)} holds files, but no store. Move it away, then try again.")
    for folder in (place.path, draft):
        shutil.rmtree(folder, ignore_errors=True)
    endings = (f"/engram/{BRANCH}/.git", f"/engram/{BRANCH}.new/.git")
    for link in Path(place.common_dir or "", "worktrees").glob("*/gitdir"):
        with suppress(OSError):
            if os.fsdecode(link.read_bytes()).strip().endswith(endings):
                shutil.rmtree(link.parent)
