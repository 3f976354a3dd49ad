"""Whether the signing key works, and what stands between it and a program that would use it unasked."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Iterator

from engram.admin.init import admission_advice
from engram.formats.policy import Policy
from engram.git import keys
from engram.git.location import Store
from engram.git.repository import Git
from engram.git.signer import SSH_KEYGEN, CannotSign, Signer, has_passphrase, literal_key
from engram.health.checks import Check
from engram.health.destination import could_be_committed, is_within
from engram.index.database import open_index
from engram.programs import find_program

_AGENT_PATIENCE_SECONDS = 5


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
        yield Check("key", "problem", detail, f"Run `chmod 600 {shlex.quote(path)}`.")
    top = store.project_worktree
    if top and is_within(path, top) and could_be_committed(path):
        remedy = "Move it out, then run `engram init --key FILE`. If it was ever committed, replace it."
        yield Check("key", "problem", f"The private key {path} lies in the repository, and is not ignored.", remedy)


def _protection_of_file(signer: Signer, path: str) -> Check:
    if signer.public_key.startswith("sk-"):
        return Check("key", "ok", f"{path} is a hardware key, which signs only while it is plugged in.")
    if not has_passphrase(path):
        detail = f"{path} has no passphrase, so any program of yours, an agent too, can sign with it."
        return Check("key", "warning", detail, f"If only you should approve, run: ssh-keygen -p -f {shlex.quote(path)}")
    if _is_in_agent(signer):
        return _held_by_agent(f"{path} has a passphrase, but ssh-agent holds it unlocked.")
    return Check("key", "ok", f"{path} is guarded by a passphrase.")


def _protection_elsewhere(signer: Signer) -> Check:
    if signer.program != SSH_KEYGEN:
        return Check("key", "ok", f"{signer.program} holds the key, and decides when to sign.")
    if not _is_in_agent(signer):
        detail = "Only the key's public half is here, and ssh-agent does not hold the other."
        return Check("key", "problem", detail, "Load it with `ssh-add FILE`, or choose another: engram init --key FILE")
    if signer.public_key.startswith("sk-"):
        return Check("key", "ok", "ssh-agent holds a hardware key, which signs only while it is plugged in.")
    return _held_by_agent("ssh-agent holds the key.")


def _held_by_agent(detail: str) -> Check:
    # The agent's protocol does not tell whether a key asks for confirmation.
    remedy = "Unless it asks you before each signature, any program of yours can sign. `ssh-add -c FILE` makes it ask."
    return Check("key", "warning", detail, remedy)


def _is_in_agent(signer: Signer) -> bool:
    program = find_program("ssh-add")
    if not program:
        return False
    try:
        held = subprocess.run(
            [program, "-L"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_AGENT_PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return False
    return signer.public_key.encode() in held.stdout
