"""Putting signed bytes back from git history. It signs nothing, because it writes nothing new."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from engram import limits
from engram.admin.roots import lost_root
from engram.errors import Refused
from engram.formats.layout import KEPT_EDITS, POLICY_PATH, RECEIPTS, receipt_path, trace_path
from engram.formats.memory import home_folder, parse_memory
from engram.formats.policy_text import parse_policy
from engram.formats.receipt import Kind, is_hash
from engram.formats.trace import trace_id
from engram.git.files import check_writable, write_files
from engram.git.history import find_in_history, find_version, past_files
from engram.git.location import Store, shown_path
from engram.git.objects import read_objects
from engram.git.repository import Git
from engram.git.signatures import intact_receipt
from engram.git.tree import inbox_of
from engram.git.tree_tree import DiskTree
from engram.index.database import Index
from engram.index.ledger import Ledger
from engram.index.open_store import OpenStore
from engram.index.queries import ALL, BAD
from engram.index.refresh import policy_receipts
from engram.memory.lifecycle import recover_trace
from engram.recall.verify import catch_up, judge_alone
from engram.recall.view import View
from engram.text import content_hash, decode, normalise
from engram.trust import inspection, policy_chain
from engram.trust.authority import NoRoot, Untrusted
from engram.trust.problems import FileStatus, Problem, Remedy
from engram.trust.rights import key_changes
from engram.trust.serving import is_intact_trace

_FETCH = "Run `git fetch --all`, with --unshallow in a shallow clone, and try again."


class Restored(NamedTuple):
    restored: list[str]
    # Where the edits that were undone now are.
    kept: list[str]
    left: list[str]


def restore_root(store: Store, result: Restored) -> None:
    """Brings back a root that is gone or damaged, since nothing else can be judged without it."""
    try:
        OpenStore.open(store)
    except NoRoot as error:
        if _restore_every_receipt(store, result):
            return
        if not _restore_receipt(store, lost_root(store), result):
            raise NoRoot(f"{error.cause} It is not in this clone's history either.", Remedy.RESET) from None


def restore(view: View, identifier: str | None, result: Restored | None = None) -> Restored:
    """Restores one memory or, with no id, everything that `verify` complains of. Call with the writer locks held."""
    result = result or Restored([], [], [])
    for opened in view.open_stores:
        catch_up(opened.index)
    wanted = view.resolve(identifier) if identifier else None
    for opened in view.open_stores:
        if not wanted:
            _restore_records(opened, result)
        _restore_memories(view, opened, wanted, result)
    return result


def intact_records(store: Store, versions: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Reads receipts and traces from git, given as paths and blobs. Returns the last intact text at each path."""
    with read_objects(Git.of(store)) as objects:
        contents = ((path, objects.blob(name)) for path, name in versions)
        return {path: normalise(data).decode(errors="replace") for path, data in contents if _is_intact(path, data)}


def _is_intact(path: str, data: bytes) -> bool:
    if not path.startswith(RECEIPTS):
        return path == trace_path(trace_id(data))
    return intact_receipt(path, data) is not None


def _restore_every_receipt(store: Store, result: Restored) -> bool:
    """Undoes the deletion of the whole folder. With only its root back, the store would disown all its memory."""
    git = Git.of(store)
    if DiskTree(store.path).entries(RECEIPTS) or not git.commit_of("HEAD"):
        return False
    with read_objects(git) as objects:
        committed = objects.listing("HEAD", store.prefix + RECEIPTS)
        files = [(path.removeprefix(store.prefix), each.object) for path, each in committed.items() if each.is_file]
    # If HEAD has none, the last commit that touched them is the one that deleted them.
    receipts = intact_records(store, files or past_files(store, f"{RECEIPTS}/**", "-1", "HEAD"))
    for path, text in receipts.items():
        _put(store, path, text, result)
    return bool(receipts)


def _restore_records(opened: OpenStore, result: Restored) -> None:
    """Mends receipts first, since they say what the policy file should be."""
    index, store = opened.index, opened.store
    for record in Ledger.of(index).receipts_of_kind(Kind.INVALID):
        # It may be whole but in the wrong folder, where a merge can put it if git thinks that its own was renamed.
        name = record.path.rpartition("/")[2]
        if not Ledger.of(index).receipt(name):
            _restore_receipt(store, name, result)
    _fill_gaps(opened, result)
    if _restore_receipt_of_policy_file(opened, result):
        _fill_gaps(opened, result)

    problems = judge_alone(index).problems
    about_policy = inspection.policy_problems(index.authority, index.file_hash(POLICY_PATH))
    is_in_doubt = False
    for problem in problems:
        if problem.status != FileStatus.INVALID or problem.path.startswith("memory/"):
            continue
        # If the policy file is ahead of the receipts, the damaged one may be what removed a key.
        name = problem.path.rpartition("/")[2]
        if about_policy and problem.path.startswith(RECEIPTS) and is_hash(name) and not Ledger.of(index).receipt(name):
            is_in_doubt = True
            cause = "it is damaged, and this clone has no intact copy"
            _leave(store, problem, f"{cause}. {_FETCH} Delete it only if an admin says that it is nothing.", result)
        else:
            _set_aside(store, problem.path, result)
    for problem in about_policy:
        if problem.status == FileStatus.STRANDED:
            _leave(store, problem, f"the policy that it follows is in no ref of this clone. {Remedy.APPLY}", result)
        elif problem.status == FileStatus.FORKED:
            _leave(store, problem, problem.explanation(), result)
        elif is_in_doubt:
            continue
        elif _may_hide_a_removal(opened):
            cause = "it changes who may approve, and this shallow clone cannot tell whether that was signed"
            _leave(store, problem, f"{cause}. Run `git fetch --unshallow`, and try again.", result)
        else:
            _set_aside(store, POLICY_PATH, result)
            _put(store, POLICY_PATH, index.authority.heads[min(index.authority.heads)], result)
    catch_up(index)


def _may_hide_a_removal(opened: OpenStore) -> bool:
    """Says whether the committed policy file may come from a lost receipt that is older than this clone's history."""
    git = Git.of(opened.store)
    committed = git.attempt("cat-file", "blob", f"HEAD:{opened.store.prefix}{POLICY_PATH}")
    if committed.returncode or content_hash(committed.stdout) != opened.index.file_hash(POLICY_PATH):
        return False
    if git.run("rev-parse", "--is-shallow-repository") != "true":
        return False
    try:
        policy = parse_policy(decode(committed.stdout, POLICY_PATH, limits.POLICY_BYTES), POLICY_PATH)
    except Refused:
        return False
    return any(change.before for change in key_changes(opened.index.authority.policy, policy))


def _fill_gaps(opened: OpenStore, result: Restored) -> None:
    """Each receipt that comes back may name another that is absent."""
    while True:
        index = catch_up(opened.index)
        absent = [name for name in set(index.authority.stranded.values()) if not Ledger.of(index).receipt(name)]
        found = [name for name in sorted(absent) if _restore_receipt(opened.store, name, result)]
        if not found:
            return


def _restore_receipt_of_policy_file(opened: OpenStore, result: Restored) -> bool:
    """Brings back the lost receipt that signed the policy file. Undoing the file instead could give a right back."""
    index, store = opened.index, opened.store
    sha256 = index.file_hash(POLICY_PATH)
    if not sha256 or sha256 in (index.authority.accepted[head] for head in index.authority.heads):
        return False
    if not Git.of(store).commit_of("HEAD"):
        return False
    past = past_files(store, f"{RECEIPTS}/**", "HEAD")
    lost = [(path, blob) for path, blob in past if not os.path.lexists(store.file(path))]
    for path, text in intact_records(store, lost).items():
        receipt = intact_receipt(path, text.encode())
        if not receipt or receipt.kind != Kind.POLICY or content_hash(receipt.payload["policy"]) != sha256:
            continue
        try:
            authority = policy_chain.resolve([*policy_receipts(index), receipt], index.pin)
        except Untrusted:
            continue
        if receipt.name in authority.heads or receipt.name in authority.stranded:
            _put(store, path, text, result)
            return True
    return False


def _restore_memories(view: View, opened: OpenStore, wanted: str | None, result: Restored) -> None:
    def withheld() -> list[str]:
        rows = view.select(BAD.with_id(wanted) if wanted else BAD)
        return sorted({row.id for holder, row in rows if holder is opened})

    # A receipt that comes back for one memory may change others too.
    tried: set[str] = set()
    while set(withheld()) - tried:
        for identifier in sorted(set(withheld()) - tried):
            tried.add(identifier)
            if _restore_earlier_receipts(opened, identifier, result):
                tried = {identifier}
    for identifier in withheld():
        try:
            _restore_memory(opened, identifier, result)
        except Refused as error:
            result.left.append(f"{identifier}: {error}")


def _restore_earlier_receipts(opened: OpenStore, identifier: str, result: Restored) -> bool:
    ledger = Ledger.of(opened.index)
    earlier = {name for version in ledger.history_of(identifier).versions for name in version.after}
    found = [
        name for name in sorted(earlier) if not ledger.receipt(name) and _restore_receipt(opened.store, name, result)
    ]
    if found:
        opened.index.update(map(receipt_path, found))
    return bool(found)


def _restore_memory(opened: OpenStore, identifier: str, result: Restored) -> None:
    index, store = opened.index, opened.store
    history = Ledger.of(index).history_of(identifier)
    if history.current is None and history.versions:
        status, detail = history.finding
        remedy = _FETCH if status == FileStatus.MISSING else Problem("", status, detail).remedy
        raise Refused(f"it is {status}: {detail}. {remedy}")
    sha256 = history.current.sha256 if history.current else None
    rows = opened.memories.rows(ALL.with_id(identifier).with_file())
    files: dict[str, str] = {}
    if sha256 and not any(row.is_verified for row in rows):
        content = _text_on_disk(index, identifier, sha256) or find_version(store, identifier, sha256)
        if content is None:
            raise Refused(f"its approved text is not in this clone's history. {_FETCH}")
        fields = parse_memory(content, identifier).fields
        folder = home_folder(fields, index.authority.policy.folder_of(fields["source"]))
        places = [row.path for row in rows if row.path.startswith(folder + "/") and row.path.endswith(".md")]
        files[places[0] if places else f"{folder}/{identifier}.md"] = content
        for trace in fields.get("evidence_refs", ()):
            if not is_intact_trace(trace, index.file_hash(trace_path(trace))):
                files[trace_path(trace)] = recover_trace(opened, trace)
    for row in rows:
        if row.sha256 == sha256 and row.path in files:
            del files[row.path]
        elif not row.is_verified:
            _set_aside(store, row.path, result)
    for path, content in files.items():
        _put(store, path, content, result)


def _text_on_disk(index: Index, identifier: str, sha256: str) -> str | None:
    for row in index.memories.rows(ALL.with_id(identifier)):
        if row.sha256 == sha256:
            return normalise(index.tree.read(row.path) or b"").decode()
    return None


def _restore_receipt(store: Store, name: str, result: Restored) -> bool:
    """Looks for an intact copy in every ref, and then in the damaged file. Says whether there was one."""
    if not is_hash(name):
        return False
    path = receipt_path(name)
    content = find_in_history(store, path, partial(_is_intact, path)) or _without_stray_space(store, path)
    if content:
        _set_aside(store, path, result)
        _put(store, path, content, result)
    return bool(content)


def _without_stray_space(store: Store, path: str) -> str | None:
    """Undoes what an editor does to the ends of lines, if the signature is then good."""
    lines = [line.strip() for line in normalise(DiskTree(store.path).read(path) or b"").splitlines()]
    data = b"".join(line + b"\n" for line in lines if line)
    return data.decode() if intact_receipt(path, data) else None


def _leave(store: Store, problem: Problem, why: str, result: Restored) -> None:
    result.left.append(f"{shown_path(store.file(problem.path))}: {why}")


def _set_aside(store: Store, path: str, result: Restored) -> None:
    if not os.path.lexists(store.file(path)):
        return
    inbox = inbox_of(store)
    folder, _, name = path.rpartition("/")
    check_writable(store, [folder] if folder else [])
    check_writable(inbox, [KEPT_EDITS])
    target = inbox.file(f"{KEPT_EDITS}/{os.urandom(4).hex()}-{name}")
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.move(store.file(path), target)
    result.kept.append(shown_path(target))


def _put(store: Store, path: str, content: str, result: Restored) -> None:
    write_files(store, {path: content})
    result.restored.append(shown_path(store.file(path)))
