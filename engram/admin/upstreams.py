"""Upstream stores: adding and removing one, and keeping a verified copy of it in this store."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from engram import limits
from engram.admin.policy_plans import plan_policy_edit
from engram.admin.results import CopyState, Difference, DifferenceKind, UpdatedCopy, UpdatedUpstreams
from engram.admin.upstream_age import upstream_warnings
from engram.approval.consent import Consent, ConsentOptions, read_consent
from engram.approval.flow import Build, locked, seek_approval
from engram.approval.plan import Revisions
from engram.approval.results import Plan
from engram.errors import EngramError, Refused
from engram.formats.memory_keys import read_body
from engram.formats.policy import Policy, Upstream
from engram.formats.policy_text import url_problem
from engram.gates.paths import is_inside
from engram.gates.secrets import find_secrets
from engram.git.branch import LOCAL_REF, POINTER_BYTES, root_in
from engram.git.files import check_writable, write_files
from engram.git.location import BRANCH, POINTER, Store, shown_path
from engram.git.repository import ON_BRANCH_OPTIONS, CommitTree, Git, Listed, Objects, read_objects
from engram.git.tree import DiskTree, Tree, walk
from engram.guards.guard import Guard
from engram.index.database import CopyTree, Index, OpenStore
from engram.index.queries import ACTIVE, ALL, Order
from engram.recall.verify import judge_alone, lasting_receipts
from engram.recall.view import Stores, View
from engram.text import count, decode, describe_size, normalise, one_line
from engram.trust import upstreams
from engram.trust.authority import Pin, Untrusted
from engram.trust.inspection import DESKTOP_LITTER

# Adding an upstream to the policy, and removing it. An admin signs each, with the copy, as one commit.


def upstream_add(
    stores: Stores, name: str, url: str, *, root: str | None = None, **consent: Unpack[ConsentOptions]
) -> Plan:
    """Fetches and verifies the store of a git repository, and plans its entry in the policy and its copy.

    `root` is the id that it must have. A name that is in use gets this URL and root.
    """
    checked = read_consent(consent)
    workspace_of(stores)
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise Refused(f"`{one_line(name, 80)}` cannot name an upstream. Use up to 64 of a to z, digits, `-` and `_`.")
    if root is not None:
        root = root.strip().lower()
        if not re.fullmatch(r"[0-9a-f]{64}", root):
            raise Refused("--root takes a store's whole id, of 64 hex digits. `engram keys list` prints it there.")
    if find_secrets(url):
        raise Refused("That URL holds a token, and the policy would publish it. Leave that to git's credential helper.")
    earlier = signed_policy(stores).upstreams.get(name)
    if root is None and earlier:
        root = earlier.root
    # The plan is built again under the lock, where nothing should wait for the network.
    fetched = fetch_store(url, root, stores.folder)
    if fetched.is_personal:
        raise Refused(
            f"The store at {one_line(url)} holds personal memory, and an upstream is committed here whole. "
            "Save what the team should have in a project's store, and add that."
        )

    def build(view: View, _: Revisions) -> Plan:
        return _plan_entry(view.open_stores[0], name, url, fetched, is_expected=root is not None)

    return _approved(stores, build, checked)


def upstream_remove(stores: Stores, name: str, **consent: Unpack[ConsentOptions]) -> Plan:
    """Plans to take an upstream out of the policy, and to delete its copy."""
    checked = read_consent(consent)
    store = workspace_of(stores)

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        del document["upstreams"][name]
        if not document["upstreams"]:
            del document["upstreams"]

    def build(view: View, _: Revisions) -> Plan:
        opened = view.open_stores[0]
        entry_of(opened.index.authority.policy, name)
        plan = _with_files(plan_policy_edit(opened, edit, f"Remove the upstream {name}"), writes_for(store, name, {}))
        plan.notices.append("Its memory and its guards will stop here, and its copy will be deleted.")
        return plan

    return _approved(stores, build, checked)


def workspace_of(stores: Stores) -> Store:
    store = stores.existing()[0]
    if store.personal:
        raise Refused("Only a project's store can have upstreams, and there is none here. Run `engram init`.")
    return store


def signed_policy(stores: Stores) -> Policy:
    return stores.read(lambda view: view.open_stores[0].index.authority.policy)


def entry_of(policy: Policy, name: str) -> Upstream:
    if name not in policy.upstreams:
        known = ", ".join(policy.upstreams) or "none"
        raise Refused(f"There is no upstream `{one_line(name, 80)}`. The policy has {known}.")
    return policy.upstreams[name]


def _approved(stores: Stores, build: Build, consent: Consent) -> Plan:
    plan = seek_approval(stores, build, consent)
    if plan.commit:
        remove_empty_folders(workspace_of(stores))
    return plan


def _plan_entry(opened: OpenStore, name: str, url: str, fetched: Fetched, is_expected: bool) -> Plan:
    authority, contents = opened.index.authority, fetched.contents
    if contents.root == authority.root:
        raise Refused(f"{one_line(url)} serves this very store. Give the URL of the repository that has the other.")
    for other, entry in authority.policy.upstreams.items():
        if other != name and entry.root == contents.root:
            raise Refused(f"That store is already the upstream `{other}`. To renew it, run `engram upstream update`.")
    earlier = authority.policy.upstreams.get(name)
    if earlier and (earlier.url, earlier.root) == (url, contents.root):
        raise Refused(f"The policy already has `{name}`, with this URL. To renew it, run `engram upstream update`.")

    def edit(document: Any, node: Callable[[Any], Any]) -> None:
        if "upstreams" not in document:
            document[node("upstreams")] = node({name: {"url": url, "root": contents.root}})
        elif earlier:
            document["upstreams"][name].update(url=node(url), root=node(contents.root))
        else:
            document["upstreams"][node(name)] = node({"url": url, "root": contents.root})

    subject = f"{'Change' if earlier else 'Add'} the upstream {name}"
    plan = _with_files(plan_policy_edit(opened, edit, subject), writes_for(opened.store, name, fetched.files))
    plan.notices.extend(_what_is_trusted(name, fetched, earlier.excepted if earlier else (), is_expected))
    folder = shown_path(opened.store.file(upstreams.folder_of(name)))
    plan.notices.append(
        f"The whole of it, {count(len(fetched.files), 'file')} with its evidence, "
        f"will be committed to {folder}, for all who can read this repository."
    )
    if upstreams.is_local(url):
        plan.notices.append(
            f"A local URL is never taken from the policy: update it with `engram upstream update {name} URL`."
        )
    return plan


def _what_is_trusted(name: str, fetched: Fetched, excepted: tuple[str, ...], is_expected: bool) -> list[str]:
    contents = fetched.contents
    served = {identifier: memory for identifier, memory in contents.memories.items() if identifier not in excepted}
    lines = [
        f"The store {fetched.place} verifies, and has {count(len(served), 'memory', 'memories')} to serve here.",
        f"Its root: {contents.root}" + ("" if is_expected else ". Confirm that with its admins."),
        f"Its admins: {', '.join(contents.admins)}.",
        "What they let in comes with each update, and needs no key here.",
    ]
    guards = [(identifier, memory) for identifier, memory in served.items() if memory.guard]
    for identifier, memory in guards:
        lines.append(f"Guard {upstreams.qualified_id(name, identifier)}: {' '.join(memory.guard)}")
    if not guards:
        lines.append("It has no guards.")
    return lines


def _with_files(plan: Plan, files: dict[str, str | None]) -> Plan:
    assert plan.policy
    return replace(plan, policy=replace(plan.policy, files={**(plan.policy.files or {}), **files}))


# Renewing the copies of upstream stores. It needs no key: a copy counts by its own receipts, under a signed root.


def upstream_update(
    stores: Stores, name: str | None = None, url: str | None = None, *, check: bool = False
) -> UpdatedUpstreams:
    """Makes one copy, or each, what its URL serves. It needs no key. With `check`, it only compares them.

    A named one is refused if it cannot be updated. Among all, one that fails does not hold back the others.
    """
    store, policy = workspace_of(stores), signed_policy(stores)
    if name is not None:
        results = [_update(stores, store, name, entry_of(policy, name), url, check)]
    elif url is not None:
        raise Refused("A URL is for one upstream. Name it too.")
    else:
        results = []
        for each, entry in policy.upstreams.items():
            try:
                results.append(_update(stores, store, each, entry, None, check))
            except EngramError as error:
                results.append(UpdatedCopy(each, CopyState.FAILED, [], str(error)))
    states = {result.state for result in results}
    next_step = _how_to_share(store) if CopyState.UPDATED in states else ""
    ok = states <= {CopyState.CURRENT, CopyState.UPDATED}
    return UpdatedUpstreams(ok, results, next_step, stores.read(upstream_warnings))


def _update(stores: Stores, store: Store, name: str, entry: Upstream, url: str | None, check: bool) -> UpdatedCopy:
    # A path in a policy means something else on each machine, and could make one of them publish its own files.
    if url is None and upstreams.is_local(entry.url):
        raise Refused(f"The URL of {name} is local, so it must be given: `engram upstream update {name} URL`.")
    fetched = fetch_store(entry.url if url is None else url, entry.root, stores.folder)
    with locked([store]):
        held = held_copy(store, name, entry)
        changes = differences(held.contents, fetched.contents, entry.excepted)
        dropped = upstreams.dropped_receipts(held.receipts, fetched.files)
        if dropped:
            problem = (
                f"The copy of {name} has {count(len(dropped), 'receipt')} that its URL does not serve, such as "
                f"{dropped[0]}. Either that store went back in time, or the copy holds what it never merged. Nothing "
                "was changed. Ask its admins; to start again, an admin here removes the upstream and adds it again."
            )
            if not check:
                raise Refused(problem)
            return UpdatedCopy(name, CopyState.DIFFERS, changes, problem)
        writes = writes_for(store, name, fetched.files)
        if check:
            return UpdatedCopy(name, CopyState.DIFFERS if writes else CopyState.CURRENT, changes)
        if writes:
            write_copy(store, name, writes)
        remove_empty_folders(store)
    return UpdatedCopy(name, CopyState.UPDATED if writes else CopyState.CURRENT, changes)


def _how_to_share(store: Store) -> str:
    if store.on_branch:
        return "engram sync"
    git, folder = Git.of(store), store.prefix + upstreams.FOLDER
    return f"{git.command('add', '--all', folder)} && {git.command('commit', '-m', 'Update upstream memory', folder)}"


# Fetching another repository, finding the store in it, and verifying what would be copied.
#
# Nothing that is fetched is checked out or run: it goes into a bare repository that has no hooks, and is read as
# objects.

_OPTIONS = (*ON_BRANCH_OPTIONS, "-c", "protocol.ext.allow=never", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
# The default branch, by the names that it has where HEAD leads nowhere.
_DEFAULT_REFS = ("HEAD", "refs/heads/main", "refs/heads/master")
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

    lines = ask("ls-remote", "--", address, *_DEFAULT_REFS, LOCAL_REF).split("\n")
    offered = {line.partition("\t")[2] for line in lines}
    wanted = {}
    for ref in _DEFAULT_REFS:
        if ref in offered:
            wanted["refs/fetched/default"] = ref
            break
    if LOCAL_REF in offered:
        wanted["refs/fetched/memory"] = LOCAL_REF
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


# The copy of an upstream that is in this store, and the writes that make it equal to what was fetched.


class StoredCopy(NamedTuple):
    contents: CopyContents
    # The paths of the receipts that no update may drop.
    receipts: set[str]


def held_copy(store: Store, name: str, entry: Upstream) -> StoredCopy:
    """Reads the copy on the disk and the one in HEAD, so that deleting files is no way to take an older copy."""
    held = _read(DiskTree(store.path), name, entry)
    git = Git.of(store)
    if not git.commit_of("HEAD"):
        return held
    with read_objects(git) as objects:
        listing = objects.listing("HEAD", f"{store.prefix}{upstreams.folder_of(name)}/")
        committed = _read(CommitTree(objects, listing, store.prefix), name, entry)
    # A copy on the disk that is no further on than the committed one may be damaged, and says less of what was served.
    is_further_on = held.receipts > committed.receipts
    return StoredCopy(held.contents if is_further_on else committed.contents, held.receipts | committed.receipts)


def writes_for(store: Store, name: str, files: Mapping[str, str]) -> dict[str, str | None]:
    """Returns what to write, by path in this store, for the copy to hold just these files. None deletes."""
    folder = upstreams.folder_of(name)
    check_writable(store, [folder])
    tree = CopyTree(DiskTree(store.path), name)
    writes: dict[str, str | None] = {f"{folder}/{path}": None for path, _ in walk(tree) if path not in files}
    for path, text in files.items():
        data = tree.read(path)
        if data is None or normalise(data) != text.encode():
            writes[f"{folder}/{path}"] = text
    return writes


def write_copy(store: Store, name: str, writes: Mapping[str, str | None]) -> None:
    """Makes the writes, first clearing away whatever stands where a file or a folder belongs."""
    folder = store.file(upstreams.folder_of(name))
    if os.path.isfile(folder):
        os.unlink(folder)
    for path, text in writes.items():
        if text is None or os.path.islink(store.file(path)):
            os.unlink(store.file(path))
    remove_empty_folders(store)
    write_files(store, {path: text for path, text in writes.items() if text is not None})


def remove_empty_folders(store: Store) -> None:
    """Removes the folders that deleting a copy's files has emptied, since an empty one would count as a stray."""
    for folder, _, _ in os.walk(store.file(upstreams.FOLDER), topdown=False):
        with suppress(OSError):
            os.rmdir(folder)


def _read(tree: Tree, name: str, entry: Upstream) -> StoredCopy:
    try:
        index = Index(CopyTree(tree, name), upstreams.pin_of(entry), searchable=False).update()
    except Untrusted:
        # It is absent, or of a root that the policy no longer names.
        return StoredCopy(NOTHING, set())
    return StoredCopy(contents_of(index), lasting_receipts(index))


# What a copy of an upstream store holds, and how two copies differ, for a person to read.


class Served(NamedTuple):
    sha256: str | None
    text: str
    # In plain words, what it stops.
    guard: list[str]


class CopyContents(NamedTuple):
    root: str
    admins: list[str]
    # Who holds each key that may approve, by its fingerprint.
    approvers: dict[str, str]
    # By id. What was autosaved is left out, since it is never served from a copy.
    memories: dict[str, Served]


NOTHING = CopyContents("", [], {}, {})


def contents_of(index: Index) -> CopyContents:
    memories = {}
    for row in index.memories.rows(ACTIVE.reviewed(), Order.ID):
        content = normalise(index.tree.read(row.path, limits.MEMORY_BYTES) or b"").decode(errors="replace")
        guard = Guard(row.frontmatter).describe() if row.guarded else []
        memories[row.id] = Served(row.sha256, read_body(content).text, guard)
    approvers = index.authority.policy.approvers
    admins = sorted({approver.name for approver in approvers.values() if approver.admin})
    names = {fingerprint: approver.name for fingerprint, approver in approvers.items()}
    return CopyContents(index.authority.root, admins, names, memories)


def differences(old: CopyContents, new: CopyContents, excepted: Collection[str] = ()) -> list[Difference]:
    """Lists what changes for this project's agents, and then who gains or loses the right to change it."""
    found = []
    for identifier, memory in new.memories.items():
        before = old.memories.get(identifier)
        if identifier not in excepted and (not before or before.sha256 != memory.sha256):
            kind = DifferenceKind.CHANGED if before else DifferenceKind.ADDED
            found.append(Difference(kind, identifier, memory.text, tuple(memory.guard)))
    for identifier, memory in old.memories.items():
        if identifier not in excepted and identifier not in new.memories:
            found.append(Difference(DifferenceKind.REMOVED, identifier, memory.text))
    for fingerprint, name in new.approvers.items():
        if fingerprint not in old.approvers:
            found.append(Difference(DifferenceKind.KEY_ADDED, name, fingerprint))
    for fingerprint, name in old.approvers.items():
        if fingerprint not in new.approvers:
            found.append(Difference(DifferenceKind.KEY_REMOVED, name, fingerprint))
    found += [Difference(DifferenceKind.ADMIN_ADDED, name) for name in new.admins if name not in old.admins]
    found += [Difference(DifferenceKind.ADMIN_REMOVED, name) for name in old.admins if name not in new.admins]
    return found
