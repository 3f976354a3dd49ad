"""The branch `engram-memory`: finding it, its pointer and checkout, what git has fetched of it, and what it lacks."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from engram import home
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
    is_left_behind,
    is_store,
    shown_path,
    store_at,
)
from engram.git.lock import GIT_WAIT_SECONDS, writer_lock
from engram.git.repository import NOBODY, ON_BRANCH_OPTIONS, Git, Listed, Objects, read_objects, unfinished_operation
from engram.git.tree import DiskTree
from engram.text import count, is_hex, normalise, path_key, write_atomically
from engram.trust.authority import Pin

# Hooks import this file, so the result types are imported only when something is wrong.
if TYPE_CHECKING:
    from engram.trust.problems import Problem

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
    """Returns git for the code's worktree, with hooks off. Relative remote addresses are resolved from there."""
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
    """Returns the root under which the branch may be checked out without asking. Whoever can push can make a branch."""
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
    from engram.trust import inspection

    found = [path for path, listed in listing.items() if not inspection.may_be_on_branch(path, listed.is_file)]
    attributes = listing.get(inspection.ATTRIBUTES_PATH)
    if attributes and attributes.is_file:
        text = objects.blob(attributes.object).decode(errors="replace")
        if not inspection.are_own_attributes(text):
            found.append(inspection.ATTRIBUTES_PATH)
    return found


def pin_and_check_out(offer: Offer, root: str) -> Store:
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
        pins = place.pins.read()
        if pins.get(place.prefix, Pin()).root != root:
            # A store that a colleague moved here keeps what was picked for it beside the code.
            place.pins.write(place.prefix, next((pin for pin in pins.values() if pin.root == root), Pin(root)))
        if not exists(located(place)):
            check_out(place, offer.commit)
    return located(place)


def start_branch(place: Store) -> Store:
    """Gives the branch an empty checkout, in which the first approval makes its first commit."""
    with writer_lock(place):
        if not exists(located(place)):
            check_out(place, None)
    return located(place)


def located(place: Store) -> Store:
    """Locates the store again, since a new checkout has its own git directory."""
    located = branch_store(place._replace(asked_from=None, worktree=place.asked_from))
    assert located
    return located


def check_out(place: Store, commit: str | None) -> None:
    """Builds the checkout under a temporary name, so that no reader or crash finds only some of the receipts."""
    # `status` imports this module and seldom makes a checkout, so pathlib and shutil are imported late.
    import shutil
    from pathlib import Path

    if any(path.is_file() and path.name != ".git" for path in Path(place.path).rglob("*")):
        raise Refused(f"{shown_path(place.path)} holds files, but no store. Run `engram sync`, or move it away.")
    shutil.rmtree(place.path, ignore_errors=True)
    os.rename(_add_worktree(place, commit), place.path)


def _add_worktree(place: Store, commit: str | None, *options: str) -> str:
    """Creates a worktree that will still work once it is moved to the checkout's path, and returns where it is."""
    from pathlib import Path

    git = code_git(place)
    draft = f"{place.path}.new"
    _clear_away(place, draft)
    if commit and git.commit_of(LOCAL_REF) != commit:
        git.run("branch", "--force", "--no-track", BRANCH, commit)
    # Before 2.42, git adds a worktree only at a commit.
    start = BRANCH if commit else _empty_commit(git)
    # The lock keeps `git worktree prune` and `git worktree remove` off it.
    git.run("worktree", "add", "--quiet", *options, "--lock", "--reason", "It holds Engram's memory.", draft, start)
    inside = Git(draft, ON_BRANCH_OPTIONS)
    if not commit:
        inside.run("symbolic-ref", "HEAD", LOCAL_REF)
    git_dir = Path(inside.run("rev-parse", "--absolute-git-dir"))
    (git_dir / "gitdir").write_bytes(os.fsencode(Path(place.path, ".git").as_posix()) + b"\n")
    # Git writes the whole path here, which would break when the clone is moved or mounted elsewhere.
    Path(draft, ".git").unlink()
    Path(draft, ".git").write_bytes(b"gitdir: ../../worktrees/" + os.fsencode(git_dir.name) + b"\n")
    return draft


def _empty_commit(git: Git) -> str:
    return git.run("commit-tree", "-m", "Nothing", git.run("mktree"), environment=NOBODY)


def _clear_away(place: Store, draft: str) -> None:
    """Removes the draft, and git's record, of an interrupted or deleted checkout."""
    import shutil
    from pathlib import Path

    shutil.rmtree(draft, ignore_errors=True)
    endings = (f"/engram/{BRANCH}/.git", f"/engram/{BRANCH}.new/.git")
    for link in Path(place.common_dir or "", "worktrees").glob("*/gitdir"):
        with suppress(OSError):
            if os.fsdecode(link.read_bytes()).strip().endswith(endings):
                shutil.rmtree(link.parent)


# Repairing what git knows of the checkout. Nobody works there, so whatever is unusual is left over from an accident.


def repair_checkout(place: Store) -> tuple[Store, str | None]:
    """Makes the folder a worktree on its branch again. Call with the writer lock held.

    Returns the store, and the commit that was checked out if that was not the branch's.
    """
    if not os.path.isdir(place.path) or not os.listdir(place.path):
        return place, None
    git = code_git(place)
    _remove_dead_locks(place)
    tip = git.commit_of(LOCAL_REF)
    if not tip:
        offer = find_offer(place)
        tip = _last_checked_out(place) or (offer.commit if offer else None)
        if not tip:
            # A new store's first approval has yet to make the branch.
            return place, None
        git.run("update-ref", LOCAL_REF, tip)
    if not is_worktree(place):
        draft = _add_worktree(place, tip, "--no-checkout")
        os.replace(os.path.join(draft, ".git"), os.path.join(place.path, ".git"))
        os.rmdir(draft)
        place = located(place)
    inside = Git.of(place)
    operation = unfinished_operation(place)
    # Not `--abort` for a merge, which would throw away what a person has typed to settle it.
    if operation:
        inside.attempt(operation, "--abort" if operation == "rebase" else "--quit")
    left = None
    if inside.branch() != BRANCH:
        left = inside.commit_of("HEAD")
        if inside.attempt("switch", "--quiet", BRANCH).returncode:
            inside.run("symbolic-ref", "HEAD", LOCAL_REF)
    # The index may be damaged, or half way to another commit. The files are left as they are.
    if inside.attempt("diff-index", "--cached", "--quiet", "HEAD").returncode or operation:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(place.git_dir or "", "index"))
        inside.run("reset", "--quiet", "--mixed")
    return place, left


def is_worktree(place: Store) -> bool:
    """Tells whether git still takes the checkout for a worktree of this clone."""
    git = Git(place.path, ON_BRANCH_OPTIONS)
    found = git.attempt("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
    folders = [os.path.realpath(line) for line in os.fsdecode(found.stdout).splitlines()]
    return folders == [place.path, place.common_dir]


def _last_checked_out(place: Store) -> str | None:
    """Reads the worktree's reflog, which outlives a deleted branch. Git will not read it while HEAD names none."""
    log = DiskTree(place.git_dir or "").read("logs/HEAD") or b""
    for line in reversed(log.decode(errors="replace").splitlines()):
        commit = code_git(place).commit_of(line.partition(" ")[2].partition(" ")[0])
        if commit:
            return commit
    return None


def _remove_dead_locks(place: Store) -> None:
    """Removes the locks of a git that was killed. A live one holds them only for a moment."""
    locks = [os.path.join(place.git_dir or "", f"{name}.lock") for name in ("index", "HEAD", "ORIG_HEAD")]
    locks += [f"{path}.lock" for path in _ref_files(place, code_git(place).remotes())]
    deadline = time.monotonic() + GIT_WAIT_SECONDS
    for lock in locks:
        with suppress(OSError):
            while time.time() - os.path.getmtime(lock) < GIT_WAIT_SECONDS and time.monotonic() < deadline:
                time.sleep(0.05)
            os.unlink(lock)


# Knowing whether git has fetched a tip that is still to be checked. Every read asks, so git is started only once one
# of its files has changed. The record is a cache: without it, the tip is checked again.


class FetchedTip(NamedTuple):
    """What was last found out about the remote's branch."""

    # The local commit and the fetched one.
    commits: list[str | None]
    remote: str | None
    # The stamp of each file whose change could alter the commits, and of each whose change could alter the verdict.
    refs: dict[str, str]
    edits: dict[str, str]
    # False while the check has yet to give a verdict.
    is_settled: bool = True
    # Why the fetched commit is not served, for a person. It is empty if nothing is held back.
    notice: str = ""


def tip_to_check(store: Store) -> FetchedTip | None:
    """Returns the fetched tip, if the checkout lacks it and no check has rejected it."""
    known = recorded_tip(store)
    is_judged = bool(known and known.is_settled and known.edits == stamps(known.edits))
    if known and is_judged and known.refs == stamps(known.refs):
        return None
    git, common_dir = code_git(store), store.common_dir or ""
    # Stamped before they are read, so that a fetch in between is seen next time.
    refs = stamps(os.path.join(common_dir, name) for name in ("config", "packed-refs", "reftable/tables.list"))
    remote = git.usual_remote(BRANCH)
    refs |= stamps(_ref_files(store, [remote] if remote else []))
    ours, theirs = git.commit_of(LOCAL_REF), git.commit_of(f"refs/remotes/{remote}/{BRANCH}")
    tip = FetchedTip([ours, theirs], remote, refs, {})
    if not theirs or (ours and git.merge_base(ours, theirs) == theirs):
        record_tip(store, tip)
        return None
    if known and known.commits == tip.commits:
        tip = known._replace(refs=refs, is_settled=is_judged)
    else:
        notice = f"What git fetched to {remote}/{BRANCH} is not checked yet, so it is not in force. Run `engram sync`."
        tip = tip._replace(is_settled=False, notice=notice)
    record_tip(store, tip)
    return None if tip.is_settled else tip


def recorded_tip(store: Store) -> FetchedTip | None:
    try:
        with open(_record_path(store), "rb") as file:
            tip = FetchedTip(*json.load(file))
        return tip._replace(refs=dict(tip.refs), edits=dict(tip.edits), notice=str(tip.notice))
    except (OSError, ValueError, TypeError):
        return None


def record_tip(store: Store, tip: FetchedTip) -> None:
    with suppress(OSError):
        home.make_cache_folder()
        write_atomically(_record_path(store), json.dumps(tip).encode())


def files_of_tip(store: Store) -> list[str]:
    """Returns the files of which one changes when git fetches the branch, or a check of it ends."""
    tip = recorded_tip(store)
    return [_record_path(store), *tip.refs, *tip.edits] if tip else [_record_path(store)]


def stamps(paths: Iterable[str]) -> dict[str, str]:
    found = {}
    for path in paths:
        try:
            status = os.lstat(path)
            found[path] = f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size} {status.st_ino}"
        except OSError:
            found[path] = ""
    return found


def _record_path(store: Store) -> str:
    return home.cache_path(f"{path_key(store.path)}-fetched.json")


def _ref_files(store: Store, remotes: Iterable[str]) -> list[str]:
    refs = [LOCAL_REF, *(f"refs/remotes/{remote}/{BRANCH}" for remote in remotes)]
    return [os.path.join(store.common_dir or "", *ref.split("/")) for ref in refs]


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
    from engram.trust.problems import FileStatus, Problem

    if store.personal or store.project != store.project_worktree:
        return None
    beside = os.path.join(store.project, STORE_FOLDER)
    if store.on_branch and is_left_behind(store_at(beside)):
        detail = f"these approvals were left behind when the project's memory moved to the branch {BRANCH}"
        return Problem(shown_path(beside), FileStatus.UNAPPROVED, detail, "Run `engram init --branch`.")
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
            return pin_and_check_out(offer, root)
    return None


def problems_of_place(folder: str, workspace: Store | None) -> list[Problem]:
    """Lists problems with the store's location: it is not checked out, or another store claims the project."""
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
    from engram.trust.problems import FileStatus, Problem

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
    from engram.trust.problems import FileStatus, Problem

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


# Approvals that are not where they would act: on no remote, or on another local branch.


def unpushed_approvals(store: Store) -> str:
    """Says how many approvals no colleague can get yet, and the command that shares them. It is empty if none."""
    # The start of each chat asks, so git is not started in a repository that has no remote.
    if store.personal or b"[remote " not in (DiskTree(store.common_dir or store.path).read("config") or b""):
        return ""
    git, folder = Git.of(store), store.prefix + RECEIPTS
    remote = git.usual_remote(BRANCH)
    if not remote:
        return ""
    options = ("--format=", "--name-only", "--no-renames", "--diff-filter=A", "--no-show-signature")
    added = git.attempt("log", "-z", *options, "HEAD", "--not", "--remotes", "--", f":(top,literal){folder}").stdout
    paths = set(filter(None, os.fsdecode(added).split("\0")))
    if not paths:
        return ""
    # After a squash, the remote has the receipts and not their commits.
    shared = f"{remote}/{BRANCH}" if store.on_branch else git.default_branch(remote)
    unpushed = len(paths) - len(git.existing([f"refs/remotes/{shared}:{path}" for path in paths]))
    if not unpushed:
        return ""
    command = git.command("push", "-u", remote, "HEAD") if store.prefix else "engram sync"
    return f"{count(unpushed, 'approval is', 'approvals are')} only in this clone. To share that, run `{command}`."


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
        return f"The branch {self.branch} holds {held} that this one lacks. To bring that over, run `{self.command}`."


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
    """Returns the git command that brings the approvals here: a cherry-pick of their commits, or else a merge."""
    if len(receipts) <= _MOST_PICKS:
        paths = [f":(literal){prefix}{RECEIPTS}/{path}" for path in receipts]
        span = f"HEAD..refs/heads/{branch}"
        commits = git.run("rev-list", "--reverse", "--no-merges", "--abbrev-commit", span, "--", *paths).split()
        if commits:
            return git.command("cherry-pick", *commits)
    return git.command("merge", branch)


def _has_several_branches(common_dir: str) -> bool:
    """Tells from git's files, which is far quicker than running git. With reftable it cannot know."""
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
