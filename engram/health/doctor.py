"""`engram doctor`: checks of the store, git and the signing key. A check that cannot be made counts as a problem."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from engram import home, limits
from engram.admin.init import admission_advice
from engram.errors import EngramError
from engram.formats.layout import POLICY_PATH, VERIFIED_FOLDERS
from engram.formats.policy import Policy
from engram.formats.policy_text import parse_policy
from engram.gates.secrets import redact
from engram.git import keys
from engram.git.branch import problems_of_place
from engram.git.journal import BRANCH_PREFIX, roll_forward
from engram.git.keys import SSH_KEYGEN, CannotSign, Signer, has_passphrase, literal_key
from engram.git.location import BRANCH, Store, shown_path
from engram.git.lock import writer_lock
from engram.git.repository import Git, unfinished_operation
from engram.health.destination import could_be_committed, is_within
from engram.health.results import Check, Diagnosis
from engram.hosts.health import host_states
from engram.index.database import (
    Index,
    IndexFault,
    check_sqlite,
    discard_index,
    finish_interrupted_approval,
    index_path,
    open_index,
)
from engram.index.queries import BAD
from engram.programs import command_line, find_program
from engram.recall.verify import judge, located, survey
from engram.recall.view import Stores, existing_stores, held_back
from engram.teams.ci import outdated_hook
from engram.text import count, decode
from engram.trust.authority import Untrusted
from engram.trust.problems import Problem, Verification

_TRY_AGAIN = "Fix that, then run `engram doctor` again."


def diagnose(found: Stores) -> Diagnosis:
    """Checks the policy, signatures, index, git's state and the signing key. It repairs only the index."""
    try:
        check_sqlite()
    except EngramError as error:
        problems = [Check("index", "problem", str(error), _TRY_AGAIN)]
        return Diagnosis(False, problems, [], problems)
    stores = existing_stores(found.workspace)
    checks = [_as_check("store", problem) for problem in problems_of_place(found.folder, found.workspace)]
    if notice := held_back(found.workspace):
        checks.append(Check("store", "problem", notice.removesuffix(" Run `engram sync`."), "Run `engram sync`."))
    reported_key_checks: set[Check] = set()
    for store in stores:
        for check in _examine(store):
            # Both stores mostly sign with one key.
            if check in reported_key_checks:
                continue
            if check.name == "key":
                reported_key_checks.add(check)
            # A parser's complaint may quote the line that it choked on.
            detail = redact(check.detail)[0]
            checks.append(replace(check, store="personal" if store.personal else "workspace", detail=detail))
        if store is stores[0]:
            place = "personal" if store.personal else "workspace"
            checks += [replace(check, store=place) for check in _failing_closed("hosts", _check_hosts(found))]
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
        yield replace(check, detail=f"{check.detail} {_why_it_cannot_be_applied(fresh, path)}".rstrip())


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
        yield replace(_as_check("signatures", problem), status="warning")


def _as_check(name: str, problem: Problem) -> Check:
    return Check(name, "problem", problem.summary(), problem.remedy)


def _check_hosts(found: Stores) -> Iterator[Check]:
    for host in host_states(found.workspace.project if found.workspace else found.folder, found.folder):
        notes = [obstacle for obstacle in host.obstacles if obstacle.severity == "note"]
        detail = " ".join([f"{host.title}: {host.summary}.", *(note.detail for note in notes)])
        yield Check("hosts", "ok", detail, " ".join(note.remedy for note in notes) or None)
        for obstacle in host.obstacles:
            if obstacle.severity != "note":
                yield Check("hosts", obstacle.severity, obstacle.detail, obstacle.remedy)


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


# Whether git would record an approval, keep the store's files and leave out the unreviewed ones.

_UNREVIEWED = ("inbox", ":!inbox/.gitignore", ":!inbox/shared")


def check_git(store: Store) -> Iterator[Check]:
    """Yields each fault with its remedy, or else one check that passes."""
    if store.worktree is None:
        yield Check("git", "warning", "The store is in no repository, so it can only be read.", "Use a clone.")
        return
    git = Git.of(store) if store.on_branch else Git(store.path)
    git.check_version()
    git.check_supported()
    branch = git.branch()
    faults = [
        *_obstacles(store, git, branch),
        *_interruptions(store, git),
        *_file_faults(store, git),
        *_outdated(store),
    ]
    yield from faults or [Check("git", "ok", f"On {branch}, with every approval committed.")]


def _command(store: Store, *arguments: str) -> str:
    """Spells a git command that acts on the store's checkout as a whole."""
    return Git.of(store).command(*arguments) if store.on_branch else command_line("git", *arguments)


def _obstacles(store: Store, git: Git, branch: str | None) -> Iterator[Check]:
    operation = unfinished_operation(store)
    if operation:
        remedy = f"Finish it, or run `{_command(store, operation, '--abort')}`."
        yield Check("git", "problem", f"A {operation} is under way, so nothing can be approved.", remedy)
    elif not branch:
        command = _command(store, "switch", "-c", f"keep-{git.run('rev-parse', '--short', 'HEAD')}")
        if store.on_branch:
            command = _command(store, "switch", BRANCH)
        yield Check("git", "warning", "HEAD is on no branch, where an approval is easily lost.", f"Run `{command}`.")
    lock = os.path.join(store.git_dir or "", "index.lock")
    if os.path.exists(lock):
        remedy = "If no git command is running, delete it."
        yield Check("git", "problem", f"{shown_path(lock)} keeps git's index locked.", remedy)


def _outdated(store: Store) -> Iterator[Check]:
    git = Git(store.project_worktree or store.path)
    if keys.signers_have_moved(git, store):
        detail = f"`git verify-commit` fails, since git's {keys.SIGNERS_SETTING} names a folder that has moved."
        command = git.command("config", keys.SIGNERS_SETTING, keys.signers_file(store))
        yield Check("git", "warning", detail, f"Run `{command}`.")
    if not store.personal and (hook := outdated_hook(git)):
        detail = f"{shown_path(str(hook))} is from an earlier release, and would fail every push without Engram."
        yield Check("git", "warning", detail, "Run `engram install-hooks`.")


def _interruptions(store: Store, git: Git) -> Iterator[Check]:
    if os.path.exists(store.journal):
        try:
            with writer_lock(store, wait=0):
                roll_forward(store, wait=0)
        except EngramError as error:
            yield Check("git", "problem", f"An approval is not finished. {error}", "Then run `engram doctor` again.")
    for name in git.run("for-each-ref", "--format=%(refname:short)", f"refs/heads/{BRANCH_PREFIX}*").split():
        merge, delete = _command(store, "merge", name), _command(store, "branch", "-D", name)
        remedy = f"Keep it with `{merge}`, if you want it. Then run `{delete}`."
        yield Check("git", "warning", f"The branch {name} holds an approval that was interrupted.", remedy)


def _file_faults(store: Store, git: Git) -> Iterator[Check]:
    def some(paths: list[str]) -> str:
        first = shown_path(store.file(paths[0]))
        return f"{first} and {count(len(paths) - 1, 'other')}" if len(paths) > 1 else first

    inbox = shown_path(store.file("inbox"))
    hidden = git.paths("ls-files", "--cached", "--others", "--ignored", "--exclude-standard", "--", *VERIFIED_FOLDERS)
    # Editors' and systems' droppings are ignored on purpose.
    hidden = [path for path in hidden if path.endswith((".md", ".jsonl", ".yaml")) or "." not in path]
    if hidden:
        found = git.run("check-ignore", "-v", "--no-index", "--", hidden[0]).partition("\t")[0]
        remedy = f"Remove the entry {found}."
        yield Check("git", "problem", f"A .gitignore hides {some(hidden)}, so git may drop approved memory.", remedy)
    tracked = git.paths("ls-files", "--", *_UNREVIEWED)
    if tracked:
        untrack = git.command("rm", "-r", "-q", "--cached", "--", *_UNREVIEWED)
        remedy = f"Run `{untrack}` and commit. Then run `engram scan --history`."
        yield Check("git", "problem", f"Git tracks {some(tracked)}, which nobody has reviewed.", remedy)
    if git.attempt("check-ignore", "-q", "--no-index", "inbox/note.md").returncode:
        remedy = f"Put the lines `/*`, `!/.gitignore` and `!/shared/` in {os.path.join(inbox, '.gitignore')}."
        yield Check("git", "problem", f"{inbox} is not ignored, so `git add -A` would publish sessions.", remedy)
    changes = git.paths("status", "--porcelain", "--no-renames", "--untracked-files=all", "--", *VERIFIED_FOLDERS)
    changed = [line[3:].removeprefix(store.prefix) for line in changes]
    if changed:
        step = "run `engram sync`" if store.on_branch else "commit that"
        remedy = f"If `engram verify` passes, {step}. Otherwise follow its advice."
        yield Check("git", "warning", f"Changes to {some(changed)} are not committed.", remedy)


# Whether the signing key works, and what stands between it and a program that would use it unasked.


def check_key(store: Store, policy: Policy | None) -> Iterator[Check]:
    git = Git.of_project(store) if store.worktree else Git(store.path)
    if not keys.configured_key(git):
        yield Check("key", "warning", "There is no signing key: you can read, but not approve.", "Run `engram init`.")
        return
    try:
        keys.check_key_is_there(store)
    except CannotSign as error:
        remedy = "Run `engram init --key FILE`, with the place where your key is."
        if os.environ.get("ENGRAM_KEY"):
            remedy = "Correct or unset the variable ENGRAM_KEY, which goes before every setting."
        yield Check("key", "problem", str(error), remedy)
        return
    signer = keys.signer_for(git)
    keys.check_key_type(signer.public_key)
    if not find_program(signer.program):
        remedy = "Install OpenSSH, or correct git's gpg.ssh.program."
        yield Check("key", "problem", f"The signing program {signer.program} cannot be run.", remedy)
        return
    if policy and signer.public_key not in policy.approvers:
        advice = admission_advice(open_index(store).authority, keys.own_name(git), signer.public_key)
        yield Check("key", "warning", "The policy does not let your key approve.", " ".join(advice))
    private_file = signer.key.removesuffix(".pub")
    if literal_key(signer.key) or not os.path.isfile(private_file):
        yield _protection_elsewhere(signer)
    else:
        yield from list(_exposures(store, private_file)) or [_protection_of_file(signer, private_file)]


def _exposures(store: Store, path: str) -> Iterator[Check]:
    if os.name == "posix" and os.stat(path).st_mode & 0o077:
        detail = f"Other users have access to {path}, so ssh-keygen refuses to sign with it."
        yield Check("key", "problem", detail, f"Run `chmod 600 {command_line(path)}`.")
    top = store.project_worktree
    if top and is_within(path, top) and could_be_committed(path):
        remedy = "Move it out, then run `engram init --key FILE`. If it was ever committed, replace it."
        yield Check("key", "problem", f"The private key {path} lies in the repository, and is not ignored.", remedy)


def _protection_of_file(signer: Signer, path: str) -> Check:
    if signer.public_key.startswith("sk-"):
        return Check("key", "ok", f"{path} is a hardware key, which signs only while it is plugged in.")
    if not has_passphrase(path):
        detail = f"{path} has no passphrase, so any program of yours, an agent too, can sign with it."
        return Check(
            "key", "warning", detail, f"If only you should approve, run: ssh-keygen -p -f {command_line(path)}"
        )
    if signer.is_in_agent():
        return _held_by_agent(f"{path} has a passphrase, but ssh-agent holds it unlocked.")
    return Check("key", "ok", f"{path} is guarded by a passphrase.")


def _protection_elsewhere(signer: Signer) -> Check:
    if signer.program != SSH_KEYGEN:
        return Check("key", "ok", f"{signer.program} holds the key, and decides when to sign.")
    if not signer.is_in_agent():
        detail = "Only the key's public half is here, and ssh-agent does not hold the other."
        return Check("key", "problem", detail, "Load it with `ssh-add FILE`, or choose another: engram init --key FILE")
    if signer.public_key.startswith("sk-"):
        return Check("key", "ok", "ssh-agent holds a hardware key, which signs only while it is plugged in.")
    return _held_by_agent("ssh-agent holds the key.")


def _held_by_agent(detail: str) -> Check:
    # The agent's protocol does not tell whether a key asks for confirmation.
    remedy = "Unless it asks you before each signature, any program of yours can sign. `ssh-add -c FILE` makes it ask."
    return Check("key", "warning", detail, remedy)
