"""The branch `engram-memory`: finding it, its pointer file and its checkout, and explaining an absent store."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from engram.errors import EngramError, Refused
from engram.formats.layout import RECEIPTS, receipt_path
from engram.git.location import (
    BRANCH,
    POINTER,
    STORE_FOLDER,
    Store,
    branch_store,
    exists,
    folder_and_parents,
    has_pointer,
    is_store,
    shown_path,
    store_at,
)
from engram.git.lock import writer_lock
from engram.git.repository import NOBODY, ON_BRANCH_OPTIONS, Git, Listed, Objects, read_objects
from engram.git.tree import DiskTree
from engram.text import count, is_hex, normalise
from engram.trust import inspection
from engram.trust.authority import Pin
from engram.trust.problems import FileStatus, Problem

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


def trusted_branch_root(offer: Offer, remote: str | None = None) -> str | None:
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
    found = [path for path, listed in listing.items() if not inspection.may_be_on_branch(path, listed.is_file)]
    attributes = listing.get(inspection.ATTRIBUTES_PATH)
    if attributes and attributes.is_file:
        text = objects.blob(attributes.object).decode(errors="replace")
        if not inspection.are_own_attributes(text):
            found.append(inspection.ATTRIBUTES_PATH)
    return found


def take_up(offer: Offer, root: str) -> Store:
    """Pins the root and checks the branch out. The caller has made sure that the root is the one to trust."""
    place = offer.place
    with read_objects(code_git(place)) as objects:
        found = strays(objects, objects.listing(offer.commit))
    if found:
        raise Refused(
            f"{offer.name} holds {found[0]!r}, which is no part of a store, so it is not checked out. "
            "Run `engram sync`, which says how to fix that."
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
    # `status` imports this module and seldom makes a checkout, so it is spared pathlib and shutil.
    from pathlib import Path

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
    import shutil
    from pathlib import Path

    if any(path.is_file() and path.name != ".git" for path in Path(place.path).rglob("*")):
        raise Refused(f"{shown_path(place.path)} holds files, but no store. Move it away, then try again.")
    for folder in (place.path, draft):
        shutil.rmtree(folder, ignore_errors=True)
    endings = (f"/engram/{BRANCH}/.git", f"/engram/{BRANCH}.new/.git")
    for link in Path(place.common_dir or "", "worktrees").glob("*/gitdir"):
        with suppress(OSError):
            if os.fsdecode(link.read_bytes()).strip().endswith(endings):
                shutil.rmtree(link.parent)


# The file, committed with the code, that names the root of the store on the memory branch.

POINTER_BYTES = 4096


def pointer_text(root: str) -> str:
    return json.dumps({"root": root}, indent=2) + "\n"


def root_in(data: bytes | None) -> str | None:
    """Returns the root that a pointer names, or None if it names none."""
    if not data or len(data) > POINTER_BYTES:
        return None
    try:
        root = json.loads(normalise(data))["root"].strip().lower()
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    return root if len(root) == 64 and is_hex(root) else None


def pointed_root(store: Store) -> str | None:
    """Returns the root that the pointer in the code's worktree names."""
    return root_in(DiskTree(store.project_worktree or store.path).read(POINTER, POINTER_BYTES))


def conflicting_store_problem(store: Store) -> Problem | None:
    """Finds a pointer, or a store beside the code, that disagrees with this store. Every read may call it."""
    if store.personal or store.project != store.project_worktree:
        return None
    beside = os.path.join(store.project, STORE_FOLDER)
    if store.on_branch and is_store(beside):
        detail = f"this store is not served, since the project's memory is on the branch {BRANCH}"
        return Problem(shown_path(beside), FileStatus.UNAPPROVED, detail, f"Run `{_removal(store, beside)}`.")
    if not has_pointer(store):
        return None
    root = pointed_root(store)
    if root and os.path.exists(store.file(receipt_path(root))):
        return None
    path = os.path.join(store.project, *POINTER.split("/"))
    removal = _removal(store, path)
    if not root:
        return Problem(shown_path(path), FileStatus.INVALID, "it names no root that can be read", f"Run `{removal}`.")
    command = f"engram sync --accept-root {root}" if store.on_branch else f"engram trust accept {root}"
    detail = f"this pointer names the root {root}, which is not that of {shown_path(store.path)}"
    remedy = f"If an admin confirms that root, run `{command}`. If not, run `{removal}`."
    return Problem(shown_path(path), FileStatus.UNAPPROVED, detail, remedy)


def _removal(store: Store, path: str) -> str:
    return Git(store.project).command("rm", "-r", "-q", os.path.relpath(path, store.project).replace(os.sep, "/"))


# A store that the repository has, and that is not on the disk: saying why, and bringing it where that is safe.
#
# These run whenever no store is found, so they start git only if a file hints that there is something to find.

_SPARSE_PATTERNS = os.path.join("info", "sparse-checkout")


def check_out_trusted_branch(folder: str) -> Store | None:
    """Checks the memory branch out, if the clone has fetched it and a pin or the remote's pointer vouches for it."""
    place = branch_store(store_at(os.path.realpath(folder)))
    if not place or not _may_have_branch(place):
        return None
    # Whatever stops it, `explain_absence` then names a command that shows the cause.
    with suppress(EngramError, OSError):
        offer = find_offer(place)
        root = trusted_branch_root(offer) if offer else None
        if offer and root:
            return take_up(offer, root)
    return None


def problems_of_place(folder: str, workspace: Store | None) -> list[Problem]:
    """Returns what is wrong with where the project's store is: it is not on the disk, or another claims its place."""
    problem = conflicting_store_problem(workspace) if workspace else _find_absence(folder)
    return [problem] if problem else []


def explain_absence(folder: str) -> str | None:
    """Says why no store was found here although the repository has one, and which command brings it."""
    problem = _find_absence(folder)
    return describe_absence(problem) if problem else None


def describe_absence(absence: Problem) -> str:
    return f"{absence.detail[0].upper()}{absence.detail[1:]}. {absence.remedy}"


def _find_absence(folder: str) -> Problem | None:
    around = store_at(os.path.realpath(folder))
    if around.git_dir and os.path.exists(os.path.join(around.git_dir, _SPARSE_PATTERNS)):
        problem = left_out_of_checkout(around)
        if problem:
            return problem
    place = branch_store(around)
    return describe_missing_checkout(place) if place and _may_have_branch(place) else None


def left_out_of_checkout(around: Store) -> Problem | None:
    """Describes a store that HEAD has at or above this folder, for a checkout that lacks it."""
    git = Git.of(around)
    prefixes = []
    for folder in folder_and_parents(around.path):
        for path in (os.path.join(folder, STORE_FOLDER), folder):
            if not is_store(path):
                prefixes.append(around._replace(path=path).prefix)
    found = git.existing([f"HEAD:{prefix}traces/receipts" for prefix in prefixes])
    if not found:
        return None
    prefix = found[0].removeprefix("HEAD:").removesuffix("traces/receipts")
    # A store at the top shares its folder with files that are none of its own.
    parts = [prefix.removesuffix("/")] if prefix else ["memory", "traces", "policies", "inbox"]
    if git.is_on("core.sparseCheckout"):
        command = git.command("sparse-checkout", "add", *(part.removesuffix("/.engram") for part in parts))
        detail = "this sparse checkout leaves out the project's memory"
    else:
        command = git.command("restore", "--source", "HEAD", "--staged", "--worktree", "--", *parts)
        detail = "the project's memory is in HEAD, but its files are deleted"
    path = shown_path(os.path.normpath(os.path.join(git.folder, prefix)))
    return Problem(path, FileStatus.MISSING, detail, f"Run `{command}`.")


def describe_missing_checkout(place: Store) -> Problem | None:
    """Describes a memory branch that has no checkout in this clone."""
    offer = find_offer(place)
    if offer and not trusted_branch_root(offer):
        detail = f"neither a pin nor the remote's default branch vouches for the memory on {offer.name}"
        remedy = "Run `engram sync` to look again, or ask an admin for the store's id and run `engram trust accept ID`."
        return Problem(offer.name, FileStatus.UNAPPROVED, detail, remedy)
    if offer:
        state = "is not checked out yet"
    elif has_pointer(place) or code_git(place).existing([f"HEAD:{POINTER}"]) or announced_root(place):
        state = "this clone lacks"
    else:
        return None
    detail = f"the project's memory is on the branch {BRANCH}, which {state}"
    return Problem(BRANCH, FileStatus.MISSING, detail, "Run `engram sync`.")


def _may_have_branch(place: Store) -> bool:
    common_dir = place.common_dir or ""
    signs = [
        os.path.join(common_dir, "refs", "heads", BRANCH),
        os.path.join(common_dir, "refs", "remotes", "origin", BRANCH),
        # Only git can read the refs in a table, and a sparse checkout may leave the pointer out.
        os.path.join(common_dir, "reftable"),
        os.path.join(store_at(place.project).git_dir or "", _SPARSE_PATTERNS),
    ]
    if has_pointer(place) or any(map(os.path.exists, signs)):
        return True
    with suppress(OSError), open(os.path.join(common_dir, "packed-refs"), "rb") as refs:
        return f"/{BRANCH}\n".encode() in refs.read()
    return False


# Approvals that other local branches hold, and the one that is checked out lacks.

# Only the newest branches are looked at and named, so that a clone with hundreds stays quick.
_BRANCHES_SEARCHED = 50
_BRANCHES_NAMED = 3
_MOST_PICKS = 8


class BranchApprovals(NamedTuple):
    branch: str
    approvals: int
    # Brings them to this branch.
    command: str

    def sentence(self) -> str:
        held = count(self.approvals, "approval")
        return f"The branch {self.branch} holds {held} that this one lacks. To bring that over: {self.command}"


def approvals_elsewhere(store: Store) -> list[BranchApprovals]:
    """Lists the newest branches that have receipts which are not here. It is empty unless the store is beside code."""
    if store.personal or store.on_branch or not store.common_dir or not _has_several_branches(store.common_dir):
        return []
    git = Git.of(store)
    newest = ("--sort=-committerdate", f"--count={_BRANCHES_SEARCHED}")
    names = git.attempt("for-each-ref", "--no-merged=HEAD", *newest, "--format=%(refname:strip=2)", "refs/heads/")
    branches = os.fsdecode(names.stdout).split("\n")[:-1]
    if not branches:
        return []
    folder = store.prefix + RECEIPTS
    questions = "".join(f"{name}:{folder}\n" for name in ("HEAD", *(f"refs/heads/{name}" for name in branches)))
    ours, *theirs = git.run("cat-file", "--batch-check=%(objectname)", data=os.fsencode(questions)).split("\n")
    # A branch without the folder gets a line that ends in a word, in place of a hash.
    trees = {tree for tree in theirs if tree != ours and " " not in tree + ours}
    lacking = _receipts_added(git, ours, trees)
    found: list[BranchApprovals] = []
    named: set[str] = set()
    for name, tree in zip(branches, theirs, strict=False):
        receipts = {path for path in lacking.get(tree, ()) if not os.path.exists(store.file(f"{RECEIPTS}/{path}"))}
        if receipts - named and len(found) < _BRANCHES_NAMED:
            named |= receipts
            found.append(BranchApprovals(name, len(receipts), _way_over(git, name, store.prefix, receipts)))
    return found


def _receipts_added(git: Git, ours: str, trees: set[str]) -> dict[str, list[str]]:
    """Returns, for each tree of receipts, the paths in it that ours lacks."""
    if not trees:
        return {}
    pairs = "".join(f"{ours} {tree}\n" for tree in trees).encode()
    added: dict[str, list[str]] = {}
    paths: list[str] = []
    for line in git.run("diff-tree", "--stdin", "-r", "--name-only", "--diff-filter=A", data=pairs).split("\n"):
        if line.startswith(f"{ours} "):
            paths = added.setdefault(line.partition(" ")[2], [])
        else:
            paths.append(line)
    return added


def _way_over(git: Git, branch: str, prefix: str, receipts: set[str]) -> str:
    """Returns the command that picks the approvals' own commits, or else the one that merges the branch."""
    if len(receipts) <= _MOST_PICKS:
        paths = [f":(literal){prefix}{RECEIPTS}/{path}" for path in receipts]
        span = f"HEAD..refs/heads/{branch}"
        commits = git.run("rev-list", "--reverse", "--no-merges", "--abbrev-commit", span, "--", *paths).split()
        if commits:
            return git.command("cherry-pick", *commits)
    return git.command("merge", branch)


def _has_several_branches(common_dir: str) -> bool:
    """Looks at git's files, which is far quicker than asking git. With reftable there is no telling."""
    if os.path.isdir(os.path.join(common_dir, "reftable")):
        return True
    heads = os.path.join(common_dir, "refs", "heads")
    names: set[str] = set()
    for folder, _, files in os.walk(heads):
        names.update(os.path.relpath(os.path.join(folder, name), heads).replace(os.sep, "/") for name in files)
    with suppress(OSError), open(os.path.join(common_dir, "packed-refs"), "rb") as packed:
        for line in packed.read().split(b" refs/heads/")[1:]:
            names.add(os.fsdecode(line.partition(b"\n")[0]))
    return len(names) > 1
