"""Making a store and its signed root."""

from __future__ import annotations

import os
from typing import NamedTuple

from engram import limits
from engram.approval.approve import approve
from engram.errors import Refused
from engram.plans.plan import Plan, PolicyChange
from engram.records.memory import TYPE_FOLDERS
from engram.records.policy_text import default_policy
from engram.ssh.signer import Signer
from engram.store import keys
from engram.store.git import Git
from engram.store.journal import roll_forward
from engram.store.location import STORE_FOLDER, Store, exists, is_store, personal_store, shown_path, store_at
from engram.store.lock import writer_lock
from engram.store.tree import DiskTree
from engram.text import decode, read_text, write_atomically

_SCAFFOLDING = {
    "inbox/.gitignore": ["/*", "!/.gitignore", "!/shared/"],
    ".gitattributes": [
        "memory/** text eol=lf",
        "policies/policy.yaml text eol=lf",
        "traces/** text eol=lf",
        "inbox/shared/** text eol=lf",
        "traces/receipts/** linguist-generated=true",
    ],
}
# A formatter that rewrites an approved file makes it `modified`.
_FORMATTERS = {
    ".prettierignore": (".prettierrc", "prettier.config", ".prettierignore"),
    ".markdownlintignore": (".markdownlint",),
}


class Initialised(NamedTuple):
    store: str
    store_id: str
    created: bool
    key: str | None
    public_key: str | None
    commit: str | None
    notes: list[str]


def place_for_store(start: str, named: str | None, here: bool) -> Store:
    """Makes a repository if the store would otherwise have none."""
    folder = os.path.realpath(named or start)
    around = store_at(folder).worktree
    if named and not here and around in (None, folder) and os.path.isdir(os.path.join(folder, ".git")):
        named = None
    if named and folder.endswith(os.sep + STORE_FOLDER):
        top, path = around or folder.removesuffix(os.sep + STORE_FOLDER), folder
    elif here or named:
        top, path = folder if here else around or folder, folder
    else:
        top = around or folder
        path = os.path.join(top, STORE_FOLDER)
    if os.path.realpath(path) != path:
        raise Refused(f"path safety: {path} is reached through a symlink. Remove the link.")
    if not os.path.lexists(os.path.join(top, ".git")):
        os.makedirs(top, exist_ok=True)
        Git(top).run("init", "-q", ".")
    return store_at(path)


def create_store(store: Store, signer: Signer, name: str) -> Plan:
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
            approve(None, plan, [], "init", signer.key)
    return plan


def scaffolding(store: Store) -> dict[str, str | None]:
    # Otherwise git takes archiving a folder's last file for a rename of the folder, and merges conflict.
    files: dict[str, str | None] = {f"memory/{folder}/.gitkeep": "" for folder in TYPE_FOLDERS.values()}
    for path, wanted in _SCAFFOLDING.items():
        present = decode(DiskTree(store.path).read(path) or b"", store.file(path), limits.POLICY_BYTES).splitlines()
        files[path] = "\n".join([*present, *(line for line in wanted if line not in present)]) + "\n"
    return files


def create_personal_store(workspace: Store | None) -> None:
    """With the key and the name that the user signs with where they are."""
    store = personal_store()
    os.makedirs(store.path, mode=0o700, exist_ok=True)
    os.chmod(store.path, 0o700)
    git = Git(store.path)
    git.run("init", "-q", ".")
    here = Git(workspace.worktree) if workspace and workspace.worktree else git
    signer = keys.signer_for(here)
    git.configure(keys.KEY_SETTING, signer.key)
    git.configure("gpg.ssh.allowedSignersFile", keys.signers_file(store))
    if "gpg.ssh.program" in here.settings:
        git.configure("gpg.ssh.program", signer.program)
    create_store(store, signer, keys.own_name(here))


def formatter_ignore_files(store: Store) -> list[str]:
    """The ignore files that the project's formatters read and that do not name the store yet."""
    top = store.worktree or store.path
    names = os.listdir(top)
    manifest = DiskTree(top).read("package.json") or b""
    return [
        ignore_file
        for ignore_file, signs in _FORMATTERS.items()
        if any(name.startswith(signs) for name in names) or f'"{ignore_file[1:-6]}'.encode() in manifest
        if _ignore_entries(store)[0].encode() not in (DiskTree(top).read(ignore_file) or b"")
    ]


def add_formatter_ignores(store: Store, ignore_files: list[str]) -> None:
    for name in ignore_files:
        path = os.path.join(store.worktree or store.path, name)
        text = read_text(path, limits.POLICY_BYTES) if os.path.exists(path) else ""
        write_atomically(path, "\n".join([*text.splitlines(), *_ignore_entries(store), ""]).encode())


def _ignore_entries(store: Store) -> list[str]:
    return [store.prefix] if store.prefix else ["memory/", "inbox/", "traces/", "policies/"]


def ensure_personal_store(workspace: Store | None) -> None:
    if not exists(personal_store()):
        create_personal_store(workspace)
