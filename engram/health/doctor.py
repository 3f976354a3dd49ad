"""The health of a store. A check that cannot be made counts as a problem."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from engram import home, limits
from engram.errors import EngramError
from engram.formats.layout import POLICY_PATH
from engram.formats.policy_text import parse_policy
from engram.gates.secrets import redact
from engram.git.absence import problems_of_place
from engram.git.location import Store, shown_path
from engram.health.checks import Check
from engram.health.git_health import check_git
from engram.health.key_health import check_key
from engram.hosts.health import missing_programs
from engram.index.database import Index, IndexFault, discard_index, index_path, open_index
from engram.index.open_store import finish_interrupted_approval
from engram.index.queries import BAD
from engram.recall.stores import Stores
from engram.recall.verify import judge, located, survey
from engram.recall.view import existing_stores
from engram.text import count, decode
from engram.trust.authority import Untrusted
from engram.trust.problems import Problem, Verification

_TRY_AGAIN = "Mend that, then run `engram doctor` again."


class Diagnosis(NamedTuple):
    ok: bool
    problems: list[Check]
    warnings: list[Check]
    checks: list[Check]

    def __bool__(self) -> bool:
        return self.ok


def diagnose(found: Stores) -> Diagnosis:
    """Checks each store as `verify` does, and then its index, git's state, the signing key and the hosts."""
    stores = existing_stores(found.workspace)
    checks = [_as_check("store", problem) for problem in problems_of_place(found.folder, found.workspace)]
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
    if not stores and not checks:
        checks.append(Check("store", "problem", "There is no Engram store here.", "Run `engram init`, or use --store."))
    problems = [check for check in checks if check.status == "problem"]
    return Diagnosis(not problems, problems, [check for check in checks if check.status == "warning"], checks)


def _examine(store: Store) -> Iterator[Check]:
    finish_interrupted_approval(store)
    policy = None
    try:
        fresh = survey(store)
    except Untrusted as error:
        yield Check("signatures", "problem", f"Nothing here can be trusted. {error.cause}", error.remedy)
    except (EngramError, OSError) as error:
        yield Check("signatures", "problem", f"Nothing here can be trusted. {error}", _TRY_AGAIN)
    else:
        policy = fresh.authority.policy
        verdict = located(judge(fresh), store)
        yield from _failing_closed("policy", _check_policy(store, fresh, verdict))
        yield from _failing_closed("signatures", _check_signatures(store, verdict))
        yield from _failing_closed("index", _check_index(store, fresh))
    yield from _failing_closed("git", check_git(store))
    yield from _failing_closed("key", check_key(store, policy))
    yield from _failing_closed("hosts", _check_hosts(store))


def _failing_closed(name: str, checks: Iterable[Check]) -> Iterator[Check]:
    try:
        yield from checks
    except (EngramError, OSError, IndexFault) as error:
        yield Check(name, "problem", str(error), _TRY_AGAIN)


def _check_policy(store: Store, fresh: Index, verdict: Verification) -> Iterator[Check]:
    path, policy = shown_path(store.file(POLICY_PATH)), fresh.authority.policy
    problems = [problem for problem in verdict.problems if problem.path == path]
    if not problems:
        parts = (count(len(policy.approvers), "approver"), count(len(policy.sources), "source"))
        yield Check("policy", "ok", f"Signed and in force, with {' and '.join(parts)}.")
    for problem in problems:
        check = _as_check("policy", problem)
        yield check._replace(detail=f"{check.detail} {_why_it_cannot_be_applied(fresh, path)}".rstrip())


def _why_it_cannot_be_applied(fresh: Index, path: str) -> str:
    data = fresh.tree.read(POLICY_PATH, limits.POLICY_BYTES)
    try:
        if data is not None:
            parse_policy(decode(data, path, limits.POLICY_BYTES), path)
    except EngramError as error:
        return str(error)
    return ""


def _check_signatures(store: Store, verdict: Verification) -> Iterator[Check]:
    policy_path = shown_path(store.file(POLICY_PATH))
    problems = [problem for problem in verdict.problems if problem.path != policy_path]
    if not problems:
        good = f"{count(verdict.memories, 'memory', 'memories')} and {count(verdict.receipts, 'receipt')}"
        yield Check("signatures", "ok", f"{good} verified.")
    for problem in problems:
        yield _as_check("signatures", problem)
    for problem in verdict.warnings:
        yield _as_check("signatures", problem)._replace(status="warning")


def _as_check(name: str, problem: Problem) -> Check:
    return Check(name, "problem", problem.summary(), problem.remedy)


def _check_hosts(store: Store) -> Iterator[Check]:
    if store.personal:
        return
    for host, program in missing_programs(store.project).items():
        detail = f"{host} is linked, but would not find `{program}`, so it gets no memory and no guard acts."
        yield Check("hosts", "warning", detail, "Put Engram on the PATH, as `pipx install` or `uv tool install` does.")


def _check_index(store: Store, fresh: Index) -> Iterator[Check]:
    fault = _index_fault(store, fresh)
    if not fault:
        yield Check("index", "ok", "Sound, and in step with the files.")
        return
    discard_index(store)
    lasting = _index_fault(store, fresh)
    if lasting:
        yield Check("index", "problem", f"It {lasting}.", f"Make {home.cache_path()} writable, or set ENGRAM_HOME.")
    else:
        yield Check("index", "warning", f"It {fault}, and has been rebuilt.", "Nothing more is needed.")


def _index_fault(store: Store, fresh: Index) -> str | None:
    try:
        cached = open_index(store)
        with closing(cached):
            # An index notices an edited file only as it serves it, which is no fault.
            cached.update(row.path for row in fresh.memories.rows(BAD))
            if not cached.is_sound():
                return "was damaged"
            if not cached.agrees_with(fresh):
                return "disagreed with the files"
            return None if os.path.exists(index_path(store)) else "cannot be kept, so every command builds it again"
    except (IndexFault, ValueError, KeyError):
        return "was damaged"
