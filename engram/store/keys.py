"""Which key signs for a store, and the name that goes on its commits."""

from __future__ import annotations

import os
import re

from engram import home
from engram.records.policy import Policy
from engram.ssh.signer import SSH_KEYGEN, CannotSign, Signer, literal_key
from engram.store.git import Git
from engram.store.location import Store
from engram.text import write_atomically

KEY_SETTING = "engram.key"


def generated_key_path() -> str:
    return home.data_path("keys", "approver")


def machine_key_path() -> str:
    return home.data_path("keys", "autosave")


def git_signing_key(git: Git) -> str | None:
    key = git.settings.get("user.signingkey")
    if key and not literal_key(key):
        key = os.path.join(git.folder, os.path.expanduser(key))
        # With another format it names a GPG key.
        if git.settings.get("gpg.format") != "ssh" and not os.path.isfile(key):
            return None
    return key or None


def configured_key(git: Git) -> str | None:
    generated = generated_key_path()
    return (
        os.environ.get("ENGRAM_KEY")
        or git.settings.get(KEY_SETTING)
        or git_signing_key(git)
        or (generated if os.path.exists(generated) else None)
    )


def signer_for(git: Git, key: str | None = None) -> Signer:
    key = key or configured_key(git)
    if not key:
        raise CannotSign("There is no SSH key to sign with. Run `engram init`, or `engram init --key FILE`.")
    if not literal_key(key):
        key = os.path.abspath(os.path.expanduser(key))
    return Signer(key, os.path.expanduser(git.settings.get("gpg.ssh.program", SSH_KEYGEN)))


def remember_key(git: Git, signer: Signer) -> None:
    if configured_key(git) != signer.key:
        git.configure(KEY_SETTING, signer.key)


def own_name(git: Git) -> str:
    """What to call this user in a policy."""
    email = os.environ.get("GIT_AUTHOR_EMAIL") or git.settings.get("user.email", "")
    return re.sub(r'[\s"*?!,#<>]', "", email) or "approver@localhost"


def commit_identity(git: Git, approver: str) -> str:
    def configured(part: str) -> str:
        value = os.environ.get(f"GIT_AUTHOR_{part.upper()}") or git.settings.get(f"user.{part}", "")
        return re.sub(r"[<>\n]", "", value).strip() or approver

    return f"{configured('name')} <{configured('email')}>"


def allowed_signers(policy: Policy) -> str:
    return "".join(f'{a.name} namespaces="git,engram" {a.key}\n' for a in policy.approvers.values())


def signers_file(store: Store) -> str:
    return os.path.join(store.common_dir or "", "engram", "allowed_signers")


def write_signers(store: Store, policy: Policy) -> None:
    write_atomically(signers_file(store), allowed_signers(policy).encode())
