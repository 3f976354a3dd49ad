"""Fetching another repository, finding the store in it, and verifying what would be copied.

Nothing that is fetched is checked out or run: it goes into a bare repository that has no hooks, and is read as objects.
"""

from __future__ import annotations

import os
import tempfile
from typing import NamedTuple

from engram import limits
from engram.admin.summary import CopyContents, contents_of
from engram.errors import EngramError, Refused
from engram.formats.policy_text import url_problem
from engram.gates.paths import is_inside
from engram.git.history import CommitTree
from engram.git.location import BRANCH, POINTER
from engram.git.objects import Listed, Objects, read_objects
from engram.git.pointer import POINTER_BYTES, root_in
from engram.git.repository import ON_BRANCH_OPTIONS, Git
from engram.index.database import Index
from engram.index.queries import ALL
from engram.recall.verify import judge_alone
from engram.text import decode, describe_size, one_line
from engram.trust import upstreams
from engram.trust.authority import Pin, Untrusted
from engram.trust.inspection import DESKTOP_LITTER

_OPTIONS = (*ON_BRANCH_OPTIONS, "-c", "protocol.ext.allow=never", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
# The default branch, by the names that it has where HEAD leads nowhere.
_DEFAULT_REFS = ("HEAD", "refs/heads/main", "refs/heads/master")
_MEMORY_REF = f"refs/heads/{BRANCH}"
_RECEIPTS = "/traces/receipts/"
_USUAL_FOLDERS = (".agents/.engram/", "")


class Fetched(NamedTuple):
    """A store that has verified."""

    # Where it is in its repository, in words.
    place: str
    # The text of each file of the copy, by its path in that store.
    files: dict[str, str]
    contents: CopyContents
    # Whether it holds private or global memory, as a personal store does.
    is_personal: bool


class _Found(NamedTuple):
    place: str
    tree: CommitTree
    # Whether this is where the repository's own users would find it.
    is_usual: bool


def fetch_store(url: str, root: str | None, folder: str) -> Fetched:
    """Returns the store that a repository serves, which must have this root if one is given.

    A local `url` is read from `folder`.
    """
    problem = url_problem(url)
    if problem:
        raise Refused(f"That URL cannot be used: {problem}.")
    address = url
    if upstreams.is_local(url) and "://" not in url:
        address = os.path.join(folder, os.path.expanduser(url))
    with tempfile.TemporaryDirectory(prefix="engram-upstream-") as scratch:
        git = Git(scratch, (*_OPTIONS, "--git-dir=."))
        git.run("init", "-q", "--bare", "--template=", "--object-format=sha1")
        default, memory = _fetch(git, address, url)
        with read_objects(git) as objects:
            found, announced = _stores_in(objects, default, memory, url)
            place, index = _choose(found, root or announced, url)
            return _verified(place, index, url)


def _fetch(git: Git, address: str, url: str) -> tuple[str | None, str | None]:
    """Fetches the tips of the default branch and of the memory branch, and returns their names here."""

    def ask(*arguments: str) -> str:
        result = git.attempt(*arguments)
        if result.returncode:
            complaint = one_line(result.stderr.decode(errors="replace"), 300)
            raise EngramError(f"Cannot fetch {one_line(url)}: {complaint} Check the URL, and your right to read it.")
        return os.fsdecode(result.stdout)

    lines = ask("ls-remote", "--", address, *_DEFAULT_REFS, _MEMORY_REF).split("\n")
    offered = {line.partition("\t")[2] for line in lines}
    wanted = {}
    for ref in _DEFAULT_REFS:
        if ref in offered:
            wanted["refs/fetched/default"] = ref
            break
    if _MEMORY_REF in offered:
        wanted["refs/fetched/memory"] = _MEMORY_REF
    if wanted:
        refspecs = [f"{theirs}:{ours}" for ours, theirs in wanted.items()]
        ask("fetch", "-q", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", address, *refspecs)
    return git.commit_of("refs/fetched/default"), git.commit_of("refs/fetched/memory")


def _stores_in(objects: Objects, default: str | None, memory: str | None, url: str) -> tuple[list[_Found], str | None]:
    """Returns the stores, the likeliest first, and the root that the default branch says is on the memory branch."""
    listing = objects.listing(default) if default else {}
    announced = root_in(CommitTree(objects, listing, "").read(POINTER, POINTER_BYTES))
    prefixes = {f"/{path}".partition(_RECEIPTS)[0] for path in listing if _RECEIPTS in f"/{path}"}
    prefixes = {f"{prefix}/"[1:] for prefix in prefixes}
    found = []
    for prefix in sorted(prefixes, key=lambda prefix: (prefix not in _USUAL_FOLDERS, len(prefix), prefix)):
        # Its own copies of upstreams are not stores.
        if not any(prefix.startswith(f"{other}{upstreams.FOLDER}/") for other in prefixes):
            place = f"in {one_line(prefix)} on the default branch" if prefix else "at the top of the default branch"
            found.append(_Found(place, _copy_of(objects, listing, prefix, url), prefix in _USUAL_FOLDERS))
    if memory and memory != default:
        tree = _copy_of(objects, objects.listing(memory), "", url)
        # Whoever can push can make that branch, so it comes first only where the default branch points to it.
        if announced:
            found.insert(0, _Found(f"on the branch {BRANCH}", tree, is_usual=True))
        else:
            found.append(_Found(f"on the branch {BRANCH}, to which the default branch does not point", tree, False))
    return found, announced


def _copy_of(objects: Objects, listing: dict[str, Listed], prefix: str, url: str) -> CommitTree:
    """Returns the files that a copy would hold. A hidden file, such as .gitattributes, is never one of them."""
    files = {}
    size = 0
    for whole_path, listed in listing.items():
        path = whole_path.removeprefix(prefix)
        if not whole_path.startswith(prefix) or not upstreams.belongs_in_copy(path):
            continue
        if any(name.startswith(".") or name in DESKTOP_LITTER for name in path.split("/")):
            continue
        files[path] = listed
        size += objects.size(listed.object) if listed.is_file else 0
        if size > limits.BATCH_FILE_BYTES:
            raise Refused(f"A store at {one_line(url)} is over the limit of {describe_size(limits.BATCH_FILE_BYTES)}.")
    return CommitTree(objects, files, "")


def _choose(found: list[_Found], root: str | None, url: str) -> tuple[str, Index]:
    if not found:
        raise Refused(f"{one_line(url)} has no Engram store on its default branch or on {BRANCH}. Check the URL.")
    if root:
        for store in found:
            try:
                return store.place, Index(store.tree, Pin(root), searchable=False).update()
            except Untrusted:
                continue
        raise Refused(
            f"{one_line(url)} has no store that verifies under the id {root}. It has {_listed(found)}. Nothing was "
            "changed. If its admins confirm another id, an admin here runs `engram upstream add NAME URL --root ID`."
        )
    if len(found) > 1 and not found[0].is_usual:
        raise Refused(f"{one_line(url)} has several stores: {_listed(found)}. Choose one with --root ID.")
    try:
        return found[0].place, Index(found[0].tree, Pin(), searchable=False).update()
    except Untrusted as error:
        raise Refused(
            f"The store at {one_line(url)} does not verify. {error.cause} Ask its admins for its id, for --root."
        ) from None


def _listed(found: list[_Found]) -> str:
    described = []
    for store in found:
        try:
            root = Index(store.tree, Pin(), searchable=False).update().authority.root
        except Untrusted:
            root = "one that does not verify"
        described.append(f"{root} {store.place}")
    return "; ".join(described)


def _verified(place: str, index: Index, url: str) -> Fetched:
    assert isinstance(index.tree, CommitTree)
    problems = [f"{problem.path} is {problem.status}" for problem in judge_alone(index).problems]
    for path, listed in index.tree.files.items():
        if not listed.is_file or not is_inside(path) or not path.isprintable() or "\\" in path:
            problems.append(f"{path} cannot be a file here")
    if problems:
        raise Refused(
            f"The store at {one_line(url)} does not verify: {one_line(problems[0], 300)}. Nothing was changed. "
            "Ask its admins to run `engram verify` there."
        )
    files = {}
    for path in index.tree.files:
        files[path] = decode(index.tree.read(path) or b"", f"{path} at {one_line(url)}", limits.BATCH_FILE_BYTES)
    rows = index.memories.rows(ALL)
    is_personal = any(row.visibility == "private" or row.frontmatter.get("scope") == "global" for row in rows)
    return Fetched(place, files, contents_of(index), is_personal)
