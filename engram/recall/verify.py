"""The full check of a store. It trusts no cache: it judges every file in a fresh index in memory."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

from engram import limits
from engram.index import tables
from engram.index.database import Index, pin_first_use, trusted_pin
from engram.index.open_store import finish_interrupted_approval
from engram.index.refresh import RECEIPTS
from engram.records.policy import POLICY_PATH
from engram.records.trace import is_hex, trace_id, trace_path
from engram.ssh.signatures import fingerprint
from engram.store.location import Store, shown_path
from engram.store.tree import FOLDER, OTHER, DiskTree, Tree
from engram.text import content_hash
from engram.trust.authority import Untrusted

_DESKTOP_LITTER = {".DS_Store", "Thumbs.db"}
REMEDIES = {
    "unapproved": "`engram review` to approve it, or `engram restore --all` to set it aside",
    "modified": "`engram review` to approve the edit, or `engram restore ID` to undo it",
    "replayed": "`engram restore ID`, or `engram review` to go back on purpose",
    "missing": "`engram restore --all` brings it back from git history",
    "forked": "edit the file to what is right, then `engram review`",
    "revoked": "`engram review` to approve it again, or delete the file",
    "invalid": "mend or remove the file; `engram restore --all` brings back what was approved",
}


class Problem(NamedTuple):
    path: str
    status: str
    detail: str


class Verification(NamedTuple):
    ok: bool
    problems: list[Problem]
    warnings: list[Problem]
    # How many memories and receipts are in good order.
    memories: int = 0
    receipts: int = 0


def verify(stores: list[Store]) -> Verification:
    results = [located(_verify_store(store), store) for store in stores]
    problems = [problem for result in results for problem in result.problems]
    warnings = [warning for result in results for warning in result.warnings]
    memories, receipts = sum(r.memories for r in results), sum(r.receipts for r in results)
    return Verification(not problems, problems, warnings, memories, receipts)


def located(result: Verification, store: Store) -> Verification:
    """With paths that can be opened from the working directory."""

    def place(problems: list[Problem]) -> list[Problem]:
        return [problem._replace(path=shown_path(store.file(problem.path))) for problem in problems]

    return result._replace(problems=place(result.problems), warnings=place(result.warnings))


def survey(store: Store) -> Index:
    """A fresh index of the files on disk, in which even an edit that kept a file's time shows."""
    index = Index(DiskTree(store.path), trusted_pin(store), searchable=False).update()
    pin_first_use(store, index)
    return index


def _verify_store(store: Store) -> Verification:
    finish_interrupted_approval(store)
    try:
        return judge(survey(store))
    except Untrusted as error:
        return Verification(False, [Problem(RECEIPTS, "invalid", str(error))], [])


def judge(index: Index) -> Verification:
    """Paths are relative to the store."""
    bad = index.rows("SELECT id, path, status, detail FROM memories WHERE status != 'ok'")
    problems = [Problem(row["path"], row["status"], row["detail"]) for row in bad]
    problems += _policy_problems(index)
    problems += _symlinks(index.tree)
    warnings = list(_shared_keys(index))
    for problem in _trace_problems(index):
        (problems if problem.status == "invalid" else warnings).append(problem)
    sql = "SELECT versions.receipt FROM versions JOIN memories USING (id, sha256) WHERE status != 'ok'"
    relied_on = {row[0] for row in index.rows(sql)} if bad else set()
    faulty = list(_receipt_problems(index))
    for problem in faulty:
        serious = problem.status == "invalid" or problem.path.rpartition("/")[2] in relied_on
        (problems if serious else warnings).append(problem)
    memories = index.rows("SELECT count(*) FROM memories WHERE status = 'ok'")[0][0]
    receipts = index.rows("SELECT count(*) FROM receipts")[0][0] - len(faulty)
    return Verification(not problems, sorted(set(problems)), sorted(warnings), memories, receipts)


def _policy_problems(index: Index) -> Iterator[Problem]:
    authority = index.authority
    data = index.tree.read(POLICY_PATH, limits.POLICY_BYTES)
    remedy = "An admin signs it with `engram policy apply`; `engram restore --all` undoes it"
    if len({content_hash(text) for text in authority.heads.values()}) > 1:
        detail = "two branches changed it, so only what both grant holds. Merge it, then `engram policy apply`"
        yield Problem(POLICY_PATH, "forked", detail)
    elif data is None:
        if OTHER not in index.tree.entries("policies").values():
            yield Problem(POLICY_PATH, "missing", "the policy file is gone")
    elif content_hash(data) != authority.accepted[min(authority.heads)]:
        status = "replayed" if content_hash(data) in authority.accepted.values() else "modified"
        yield Problem(POLICY_PATH, status, f"it is not the signed policy, and has no effect. {remedy}")


def _symlinks(tree: Tree) -> Iterator[Problem]:
    """Those under memory/ and among the receipts are found with their files."""
    for folder, names in (
        ("", {"memory", "traces", "policies", "inbox"}),
        ("policies/", None),
        ("inbox/", None),
    ):
        for name, kind in tree.entries(folder.rstrip("/")).items():
            if kind == OTHER and (names is None or name in names):
                yield Problem(folder + name, "invalid", "it is a symlink")


def _trace_problems(index: Index) -> Iterator[Problem]:
    tree = index.tree
    cited = {trace for row in index.rows("SELECT DISTINCT evidence FROM versions") for trace in row[0].split()}
    uncited = {}
    for folder, kind in tree.entries("traces").items():
        if kind == OTHER:
            yield Problem(f"traces/{folder}", "invalid", "it is a symlink")
        elif kind == FOLDER and len(folder) == 2 and is_hex(folder):
            for name in tree.entries(f"traces/{folder}").keys() - _DESKTOP_LITTER:
                path = f"traces/{folder}/{name}"
                data = tree.read(path)
                if data is None or trace_path(trace_id(data)) != path:
                    yield Problem(path, "invalid", "the trace does not match its name")
                elif name.removesuffix(".jsonl") not in cited:
                    uncited[name.removesuffix(".jsonl")] = path
        elif folder not in ("receipts", *_DESKTOP_LITTER):
            yield Problem(f"traces/{folder}", "unapproved", "it is neither a trace nor a receipt of this store")
    for row in index.rows("SELECT fields FROM memories WHERE status = 'ok'") if uncited else ():
        for trace in json.loads(row[0]).get("evidence_refs", ()):
            uncited.pop(trace, None)
    yield from (Problem(path, "unapproved", "no approval cites this trace") for path in uncited.values())


def _receipt_problems(index: Index) -> Iterator[Problem]:
    authority = index.authority
    lineage = {authority.root, *authority.former_roots}
    unlimited = {k for k, a in authority.policy.approvers.items() if a.is_unlimited}
    for path, name, kind, problem, store, key in index.db.execute(
        "SELECT path, name, kind, problem, store, key FROM receipts"
    ).fetchall():
        signer = authority.name_of(key) or f"the unknown key {fingerprint(key or '')}" if key not in unlimited else ""
        if kind == "invalid":
            yield Problem(path, "invalid", problem)
        elif name in lineage or store in authority.former_roots or name in authority.accepted:
            continue
        elif store != authority.root:
            yield Problem(path, "unapproved", "this receipt belongs to another store")
        elif kind != "memory":
            yield Problem(
                path, "unapproved", f"this {kind} receipt by {authority.name_of(key) or signer} has no effect"
            )
        elif key not in unlimited and (status := _idle_status(index, name)):
            cause = "has lost" if status == "revoked" else "never had"
            yield Problem(path, status, f"this receipt is signed by {signer}, which {cause} the right")


def _idle_status(index: Index, receipt: str) -> str | None:
    for (identifier,) in index.rows("SELECT id FROM versions WHERE receipt = ?", receipt):
        history = tables.history_of(index.db, identifier, index.authority)
        if receipt not in history.counting:
            return "revoked" if any(v.receipt == receipt for v in history.versions) else "unapproved"
    return None


def _shared_keys(index: Index) -> Iterator[Problem]:
    for path, key in index.rows(
        "SELECT max(path), key FROM memories WHERE key IS NOT NULL AND status = 'ok' AND lifecycle = 'active'"
        " AND visibility != 'private' GROUP BY key HAVING count(*) > 1"
    ):
        yield Problem(path, "conflict", f"another memory also claims the key `{key}`: see `engram conflicts`")
