"""Making a store and its signed root."""

from __future__ import annotations

import os
from typing import NamedTuple

from engram import limits
from engram.approval.approve import Warrant, approve
from engram.approval.plan import Plan, PolicyChange
from engram.errors import Refused
from engram.formats.layout import TYPE_FOLDERS
from engram.formats.policy_text import default_policy
from engram.git import keys
from engram.git.journal import roll_forward
from engram.git.location import Store, exists, is_store, personal_store, shown_path
from engram.git.lock import writer_lock
from engram.git.repository import Git, create_repository
from engram.git.signer import Signer
from engram.git.tree_tree import DiskTree
from engram.text import decode
from engram.trust.branch_rules import ATTRIBUTES, ATTRIBUTES_PATH

_SCAFFOLDING = {"inbox/.gitignore": ("/*", "!/.gitignore", "!/shared/"), ATTRIBUTES_PATH: ATTRIBUTES}


class Initialised(NamedTuple):
    store: str
    store_id: str
    created: bool
    key: str | None
    public_key: str | None
    commit: str | None
    notes: list[str]


def create_store(store: Store, signer: Signer, name: str) -> Plan:
    """Signs and commits a root, unless the store exists. The plan's commit is then None."""
    with writer_lock(store):
        roll_forward(store)
        plan = Plan()
        if not is_store(store.path):
            if os.path.lexists(store.file("policies/policy.yaml")):
                raise Refused(
                    f"{shown_path(store.file('policies/policy.yaml'))} is in the way. Move it, or drop --here."
                )
            text = default_policy(name, signer.public_key)
            plan.policy = PolicyChange(
                store, "Create the memory store", "", text, is_root=True, files=scaffolding(store)
            )
            approve(None, plan, [], Warrant.EMPTY_STORE, "init", signer.key)
    return plan


def scaffolding(store: Store) -> dict[str, str | None]:
    """Returns the files that a new store needs beside its policy, keeping the lines that they already have."""
    # Otherwise git takes archiving a folder's last file for a rename of the folder, and merges conflict.
    files: dict[str, str | None] = {f"memory/{folder}/.gitkeep": "" for folder in TYPE_FOLDERS.values()}
    for path, wanted in _SCAFFOLDING.items():
        present = decode(DiskTree(store.path).read(path) or b"", store.file(path), limits.POLICY_BYTES).splitlines()
        files[path] = "\n".join([*present, *(line for line in wanted if line not in present)]) + "\n"
    return files


def create_personal_store(workspace: Store | None) -> None:
    """Makes the personal store, with the key and the name that the user signs with where they are."""
    store = personal_store()
    os.makedirs(store.path, mode=0o700, exist_ok=True)
    os.chmod(store.path, 0o700)
    create_repository(store.path)
    git = Git(store.path)
    here = Git.of_project(workspace) if workspace and workspace.worktree else git
    signer = keys.signer_for(here)
    git.configure(keys.KEY_SETTING, keys.portable_key(git, signer.key))
    git.configure(keys.SIGNERS_SETTING, keys.signers_file(store))
    if "gpg.ssh.program" in here.settings:
        git.configure("gpg.ssh.program", signer.program)
    create_store(store, signer, keys.own_name(here))


def ensure_personal_store(workspace: Store | None) -> None:
    if not exists(personal_store()):
        create_personal_store(workspace)
