"""The health of a store. A check that cannot be made counts as a problem."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from engram import home, limits
from engram.errors import EngramError
from engram.gates.secrets import redact
from engram.index.database import Index, discard_index, index_path, open_index
from engram.index.open_store import finish_interrupted_approval
from engram.oversight.checks import Check
from engram.oversight.git_health import check_git
from engram.oversight.key_health import check_key
from engram.recall.verify import REMEDIES, Problem, Verification, judge, located, survey
from engram.records.policy import POLICY_PATH
from engram.records.policy_text import parse_policy
from engram.store.location import Store, shown_path
from engram.text import count, decode

_GOOD_MEMORIES = "SELECT path, sha256, source, visibility, fields FROM memories WHERE status = 'ok' ORDER BY path"


class Diagnosis(NamedTuple):
    ok: bool
    problems: list[Check]
    warnings: list[Check]
    checks: list[Check]


def diagnose(stores: list[Store]) -> Diagnosis:
    checks: list[Check] = []
    told_of_keys: set[Check] = set()
    for store in stores:
        for check in _examine(store):
            # Both stores mostly sign with one key.
            if check in told_of_keys:
                continue
            if check.name == "key":
                told_of_keys.add(check)
            # A parser's complaint may quote the line that it choked on.
            detail = redact(check.detail)[0]
            checks.append(check._replace(store="personal" if store.personal else "workspace", detail=detail))
    if not stores:
        checks.append(Check("store", "problem", "There is no Engram store here.", "Run `engram init`, or use --store."))
    problems = [check for check in checks if check.status == "problem"]
    return Diagnosis(not problems, problems, [check for check in checks if check.status == "warning"], checks)


def _examine(store: Store) -> Iterator[Check]:
    finish_interrupted_approval(store)
    try:
        fresh = survey(store)
    except (EngramError, OSError) as error:
        policy = None
        yield Check("signatures", "problem", f"Nothing here can be trusted. {error}", "See `engram verify`.")
    else:
        policy = fresh.authority.policy
        verdict = located(judge(fresh), store)
        yield from _failing_closed("policy", _check_policy(store, fresh, verdict))
        yield from _failing_closed("signatures", _check_signatures(store, verdict))
        yield from _failing_closed("index", _check_index(store, fresh))
    yield from _failing_closed("git", check_git(store))
    yield from _failing_closed("key", check_key(store, policy))


def _failing_closed(name: str, checks: Iterable[Check]) -> Iterator[Check]:
    try:
        yield from checks
    except (EngramError, OSError, sqlite3.Error) as error:
        yield Check(name, "problem", str(error), "Mend that, then run `engram doctor` again.")


def _check_policy(store: Store, fresh: Index, verdict: Verification) -> Iterator[Check]:
    path, policy = shown_path(store.file(POLICY_PATH)), fresh.authority.policy
    apply = "`engram policy apply" + " --personal" * store.personal + "`"
    undo = "`engram restore --all` brings back the signed policy"
    statuses = {problem.status for problem in verdict.problems if problem.path == path}
    if not statuses:
        parts = (count(len(policy.approvers), "approver"), count(len(policy.sources), "source"))
        yield Check("policy", "ok", f"Signed and in force, with {' and '.join(parts)}.")
    elif "forked" in statuses:
        yield Check("policy", "problem", f"Two branches changed {path}.", f"Merge it, then have an admin run {apply}.")
    elif (data := fresh.tree.read(POLICY_PATH, limits.POLICY_BYTES)) is None:
        yield Check("policy", "problem", f"{path} is missing.", f"{undo}.")
    else:
        try:
            parse_policy(decode(data, path, limits.POLICY_BYTES), path)
        except EngramError as error:
            yield Check("policy", "problem", str(error), f"Mend it and have an admin run {apply}; or {undo}.")
        else:
            detail = f"{path} has an edit that was not applied, and so has no effect."
            yield Check("policy", "problem", detail, f"An admin signs it with {apply}; or {undo}.")


def _check_signatures(store: Store, verdict: Verification) -> Iterator[Check]:
    def describe(problem: Problem) -> str:
        return f"{problem.path} is {problem.status}: {problem.detail}"

    policy_path = shown_path(store.file(POLICY_PATH))
    problems = [problem for problem in verdict.problems if problem.path != policy_path]
    if not problems:
        good = f"{count(verdict.memories, 'memory', 'memories')} and {count(verdict.receipts, 'receipt')}"
        yield Check("signatures", "ok", f"{good} verified.")
    for problem in problems:
        yield Check("signatures", "problem", describe(problem), REMEDIES.get(problem.status, "See `engram verify`."))
    for problem in verdict.warnings:
        remedy = "See `engram conflicts`." if problem.status == "conflict" else "It is inert, and may be removed."
        yield Check("signatures", "warning", f"{problem.path}: {problem.detail}", remedy)


def _check_index(store: Store, fresh: Index) -> Iterator[Check]:
    if fault := _index_fault(store, fresh):
        with suppress(OSError):
            discard_index(store)
        if lasting := _index_fault(store, fresh):
            yield Check("index", "problem", f"It {lasting}.", f"Make {home.cache_path()} writable, or set ENGRAM_HOME.")
        else:
            yield Check("index", "warning", f"It {fault}, and has been rebuilt.", "Nothing more is needed.")
    else:
        yield Check("index", "ok", "Sound, and in step with the files.")


def _index_fault(store: Store, fresh: Index) -> str | None:
    try:
        cached = open_index(store)
        with closing(cached.db):
            # An index notices an edited file only as it serves it, which is no fault.
            cached.update(row[0] for row in fresh.rows("SELECT path FROM memories WHERE status != 'ok'"))
            if cached.rows("PRAGMA quick_check")[0][0] != "ok":
                return "was damaged"
            if cached.db.execute(_GOOD_MEMORIES).fetchall() != fresh.db.execute(_GOOD_MEMORIES).fetchall():
                return "disagreed with the files"
            return None if os.path.exists(index_path(store)) else "cannot be kept, so every command builds it again"
    except (sqlite3.DatabaseError, ValueError, KeyError):
        return "was damaged"
