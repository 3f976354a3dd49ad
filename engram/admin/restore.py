"""Putting signed bytes back from git history, as after a plain `git revert`.

It writes nothing new, so signs nothing.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from functools import partial

from engram import limits
from engram.admin.policy_plans import plan_policy, policy_on_disk
from engram.admin.results import Restored
from engram.admin.roots import lost_root
from engram.approval.drafting import Drafter, change_to, item_for, warn_of_dependents
from engram.approval.plan import Verdict
from engram.approval.results import Action, Change, Item, Plan
from engram.errors import Refused
from engram.formats.layout import KEPT_EDITS, POLICY_PATH, RECEIPTS, receipt_path, trace_path
from engram.formats.memory import home_folder, id_of_path, parse_memory
from engram.formats.policy_text import parse_policy
from engram.formats.receipt import Kind, is_hash
from engram.formats.trace import trace_id
from engram.git.files import check_writable, write_files
from engram.git.location import Store, shown_path
from engram.git.repository import CommitTree, Git, find_in_history, find_version, past_files, read_objects
from engram.git.signatures import intact_receipt
from engram.git.tree import FILE, FOLDER, UNSETTLED, DiskTree, Tree, inbox_of
from engram.index.database import Index, OpenStore
from engram.index.ledger import Ledger
from engram.index.queries import ALL, BAD
from engram.index.refresh import policy_receipts
from engram.memory.lifecycle import recover_trace
from engram.recall.verify import judge_alone, lasting_receipts, lasting_traces, recheck_cached_files
from engram.recall.view import View
from engram.text import content_hash, count, decode, normalise
from engram.trust import inspection, policy_chain
from engram.trust.authority import NoRoot, Untrusted
from engram.trust.problems import FileStatus, Problem, Remedy
from engram.trust.serving import is_intact_trace
from engram.trust.succession import key_changes

_FETCH = "Run `git fetch --all`, with --unshallow in a shallow clone, and try again."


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
        recheck_cached_files(opened.index)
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
    """Fixes receipts first, since they say what the policy file should be."""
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
    recheck_cached_files(index)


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
        index = recheck_cached_files(opened.index)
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


# Fixing a plain `git revert`: the receipts that it deleted come back, and the reversal is approved.


class _Overlaid:
    """A tree as it would be with some files added or replaced."""

    def __init__(self, below: Tree, files: Mapping[str, str]) -> None:
        self._below, self._files = below, files

    def read(self, path: str, limit: int = limits.BATCH_FILE_BYTES) -> bytes | None:
        return self._files[path].encode()[: limit + 1] if path in self._files else self._below.read(path, limit)

    def entries(self, folder: str) -> dict[str, str]:
        start = f"{folder}/" if folder else ""
        added = (path[len(start) :].partition("/") for path in self._files if path.startswith(start))
        return self._below.entries(folder) | {name: FOLDER if deeper else FILE for name, deeper, _ in added}

    def stamp(self, folder: str) -> str:
        return UNSETTLED


def plan_repair(view: View, base: str | None) -> Plan:
    """Plans to bring back what the branch ever had or, with a base, only what that has."""
    opened = view.open_stores[0]
    store, disk = opened.store, DiskTree(opened.store.path)
    lost = _lost_files(store, base)
    trial = Index(_Overlaid(disk, lost), opened.index.pin, searchable=False).update()
    receipts = sorted(lasting_receipts(trial) & lost.keys())
    files = {path: lost[path] for path in (*receipts, *sorted(lasting_traces(trial, lost.keys())))}
    if not files:
        return Plan(message="No receipt or evidence is lost, so there is nothing to repair. See `engram verify`.")
    # The new receipt has to follow the restored ones, so the approval too must see the store with them in it.
    opened.index = index = Index(_Overlaid(disk, files), opened.index.pin, searchable=False).update()

    plan = Plan()
    signed = {content_hash(text) for text in index.authority.heads.values()}
    if index.file_hash(POLICY_PATH) in set(index.authority.accepted.values()) - signed:
        plan = plan_policy(opened, policy_on_disk(opened), "Revert the policy")
    what = f"{count(len(receipts), 'receipt')} and {count(len(files) - len(receipts), 'trace')}"
    restoring = Item(
        1, "records", what, verdict=Verdict.UPDATE, action=Action.RESTORE, path=shown_path(store.file("traces"))
    )
    restoring = replace(
        restoring, reason="from git history", files={(store, path): text for path, text in files.items()}
    )
    items = [restoring]
    ledger = Ledger.of(index)
    touched = {change.id for path in receipts for change in ledger.changes_in(path.rpartition("/")[2])}
    drafter, texts = Drafter(view), _reverted_texts(store, touched)
    for identifier in sorted(touched):
        item = _reversal(drafter, opened, len(items) + 1, identifier, texts)
        if item:
            items.append(replace(item, needs={restoring.n}))
    return replace(plan, candidates=items, today=view.today)


def _lost_files(store: Store, base: str | None) -> dict[str, str]:
    """Returns the intact receipts and traces that this branch had, and the disk no longer has."""
    git, disk, folder = Git.of(store), DiskTree(store.path), f"{store.prefix}traces/"
    deleted = past_files(store, "traces/**", "--diff-filter=DMT", "HEAD")
    with read_objects(git) as objects:
        committed = CommitTree(objects, objects.listing("HEAD", folder), store.prefix).files
        changed = git.paths("diff-index", "--name-only", "HEAD", "--", f":(literal){folder}")
        uncommitted = committed.keys() & {path.removeprefix(store.prefix) for path in changed}
        versions = [*((path, committed[path].object) for path in uncommitted), *deleted]
        if base:
            wanted = CommitTree(objects, objects.listing(git.require_commit(base), folder), store.prefix).files
            versions = [(path, wanted[path].object) for path in wanted.keys() & dict(versions).keys()]
    # The oldest intact copy has the last word.
    intact = intact_records(store, versions)
    return {path: text for path, text in intact.items() if normalise(disk.read(path) or b"") != text.encode()}


def _reverted_texts(store: Store, identifiers: Set[str]) -> dict[str | None, bytes]:
    """Returns past versions of these memories, by hash, in one walk of the history: a revert may undo thousands."""
    with read_objects(Git.of(store)) as objects:
        versions = past_files(store, "memory/**", "--diff-filter=DM", "HEAD")
        found = (objects.blob(name) for path, name in versions if id_of_path(path) in identifiers)
        return {content_hash(data): data for data in found}


def _reversal(
    drafter: Drafter, opened: OpenStore, n: int, identifier: str, texts: Mapping[str | None, bytes]
) -> Item | None:
    """Approves what the revert left: no file, or an earlier version."""
    rows = opened.memories.rows(BAD.with_id(identifier))
    current = Ledger.of(opened.index).history_of(identifier).current
    if not rows:
        return None
    row = rows[0]
    name = shown_path(opened.store.file(row.path))
    if not current or (row.status != FileStatus.REPLAYED and row.sha256 is not None):
        return Item(n, "memory", identifier, blocked=f"{name} is {row.status}. After this, run `engram review`.")
    content = decode(texts.get(current.sha256, b""), name, limits.MEMORY_BYTES)
    reverted = drafter.entry(opened.store, content, retiring=True) if content else None
    if row.sha256 is None:
        item = item_for(n, reverted) if reverted else Item(n, "memory", identifier, identifier, path=name)
        change = Change(opened.store, identifier, Action.REMOVE, current.source, row.path, None)
        item = replace(item, reason="the file is removed", changes=[change])
        warn_of_dependents(item, drafter.view, identifier)
    else:
        text = decode(opened.index.tree.read(row.path) or b"", name, limits.MEMORY_BYTES)
        earlier = drafter.entry(opened.store, text, row.path)
        item = item_for(n, earlier, old_text=reverted.body.text if reverted else None)
        item.changes.append(change_to(earlier, Action.REVERT, row.path))
    return replace(item, verdict=Verdict.UPDATE, action=Action.REVERT)
