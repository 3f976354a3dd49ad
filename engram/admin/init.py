"""Setting a store up, or a clone of one."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from engram import limits
from engram.admin import move
from engram.agent_shell import in_agent_shell
from engram.approval import scratch, signing
from engram.approval.results import Initialised
from engram.capture.imports import is_typescript_store
from engram.errors import Refused
from engram.formats.layout import receipt_path
from engram.formats.policy import EVERYTHING
from engram.git import keys
from engram.git.branch import (
    check_out_trusted_branch,
    describe_absence,
    describe_missing_checkout,
    left_out_of_checkout,
    short_name,
    start_branch,
)
from engram.git.keys import Signer, generate_key, read_public_key
from engram.git.location import (
    BRANCH,
    STORE_FOLDER,
    Store,
    branch_store,
    exists,
    find_workspace,
    follow_rename,
    is_checkout,
    is_store,
    shown_path,
    store_at,
)
from engram.git.repository import Git, create_repository
from engram.git.tree import DiskTree
from engram.index.database import OpenStore
from engram.programs import command_line
from engram.text import read_text, write_atomically
from engram.trust.authority import Authority, folded_name

# Takes a question and its default, and returns the answer.
Confirm = Callable[[str, bool], bool]

SIGNERS_NOTE = f"Set this repository's {keys.SIGNERS_SETTING}, so `git log --show-signature` shows names."
_WHERE = (
    "Memory goes beside the code, and so into pull requests, or on its own branch,\n"
    "for every branch and worktree at once. Use its own branch?"
)
_PASSPHRASE = (
    "Approvals are signed with a new SSH key. Without a passphrase, an agent can\n"
    "sign after your yes; with one, only you can. Set a passphrase?"
)


def init(
    path: str | os.PathLike[str] = ".",
    *,
    store: str | None = None,
    key: str | None = None,
    here: bool = False,
    branch: bool | None = False,
    passphrase: bool = False,
    allowed_signers: bool | None = None,
    ignore_formatters: bool | None = False,
    confirm: Confirm | None = None,
) -> Initialised:
    """Makes the store and its signed root. In an existing store, it only sets up this clone's key.

    `branch` also moves a store that is beside the code. `confirm(question, default)` is asked about a new key's
    passphrase and, if `branch` is None, about where a new store goes. Any other None means yes, where it is needed.
    """
    if key:
        read_public_key(os.fspath(key))
    named = store or os.environ.get("ENGRAM_STORE")
    place = choose_place(os.fspath(path), named, here, bool(branch))
    if branch is None and confirm and not (here or named or exists(place)) and confirm(_WHERE, False):
        place = choose_place(os.fspath(path), named, here, True)
    git = Git.of_project(place)
    git.check_supported()
    if not exists(place):
        _refuse_to_displace_a_store(place)
    notes: list[str] = []
    signer = _choose_signer(git, os.fspath(key) if key else None, passphrase, confirm, notes)
    moved = bool(branch) and (not place.on_branch or move.is_unfinished(place))
    if moved:
        place, about_move = move.move_to_branch(place, signer.key)
        notes += about_move
    created = not is_store(place.path)
    if created and place.on_branch:
        place = start_branch(place)
    if is_typescript_store(Path(place.path)):
        notes.append(
            "A store of the TypeScript Engram is here too, and is left as it is. "
            f"To bring its memory in: engram import {shown_path(place.path)}"
        )
    plan = signing.create_store(place, signer, keys.own_name(git))
    authority = OpenStore.open(place).index.authority
    if plan.commit:
        follow_rename(place)
        scratch.note_created(place)
    if scratch.is_scratch(place):
        notes.append(scratch.DESCRIPTION)
    keys.remember_key(git, signer)
    if signer.public_key not in authority.policy.approvers:
        notes += admission_advice(authority, keys.own_name(git), signer.public_key)
    keys.write_signers(place, authority.policy)
    keys.fix_signers_setting(git, place)
    if allowed_signers is None:
        allowed_signers = keys.SIGNERS_SETTING.lower() not in git.settings
    if allowed_signers:
        git.configure(keys.SIGNERS_SETTING, keys.signers_file(place))
        notes.append(SIGNERS_NOTE)
    if not place.on_branch:
        notes += _shield_from_tools(place, ignore_formatters is not False)
    return Initialised(place.path, authority.root, created, signer.key, signer.public_key, plan.commit, notes, moved)


def admission_advice(authority: Authority, name: str, public_key: str) -> list[str]:
    """Says why a key cannot approve, and what an admin can run about it. No line gives more than the person has."""
    if public_key in authority.grants:
        return [
            "An admin removed your key, so it cannot approve here. If you should approve again, make another with "
            "ssh-keygen, and run: engram init --key FILE"
        ]
    own = [
        a for a in authority.policy.approvers.values() if folded_name(a.name) == folded_name(name) and not a.add_only
    ]
    command = ["engram", "keys", "add", name, public_key]
    sources = dict.fromkeys(source for approver in own for source in approver.sources)
    for source in () if EVERYTHING in sources else sources:
        command += ["--source", source]
    lines = [f"Your key cannot approve here yet. Send this to an admin: {command_line(*command)}"]
    if len(own) == 1:
        command = ["engram", "keys", "replace", own[0].name, public_key]
        lines.append(f"If it takes the place of your old key, send this instead: {command_line(*command)}")
    return lines


def _refuse_to_displace_a_store(place: Store) -> None:
    """Keeps an agent from making an empty store, and so lifting every rule, where a person's store is or was."""
    if not in_agent_shell():
        return
    around = find_workspace(os.path.dirname(place.path)) if place.path == place.worktree else None
    earlier = [around] if around else []
    git = Git.of_project(place)
    for prefix, pin in place.pins.read().items():
        # A pin outlives its repository. One whose root no commit here holds is of another that had this path.
        root = f":(top,literal){prefix}{receipt_path(pin.root or '')}"
        if git.run("rev-list", "--all", "--reflog", "-1", "--", root):
            earlier.append(store_at(os.path.normpath(os.path.join(place.project_worktree or place.path, prefix))))
    for store in earlier:
        scratch.require_person(store, "make a new store in a project that has had one")


def _choose_signer(git: Git, key: str | None, passphrase: bool, confirm: Confirm | None, notes: list[str]) -> Signer:
    if not key:
        lost = keys.forget_lost_key(git)
        if lost:
            notes.append(f"The key {lost} is gone, so it is no longer used here. To name one: engram init --key FILE")
        if not keys.configured_key(git):
            notes.append(_generate_key(git, passphrase, confirm))
    signer = keys.signer_for(git, key)
    # A key that cannot be read must stop it before anything is made.
    read_public_key(signer.key)
    return signer


def _generate_key(git: Git, passphrase: bool, ask: Confirm | None) -> str:
    path = keys.generated_key_path()
    if ask and not passphrase:
        passphrase = ask(_PASSPHRASE, False)
    if passphrase and not ask:
        raise Refused("A passphrase needs a terminal. Make a key with ssh-keygen, then run `engram init --key FILE`.")
    generate_key(path, keys.own_name(git), passphrase)
    # Whoever was asked has just read what a passphrase is for.
    if ask:
        return f"Generated the signing key {path}."
    guard = command_line("ssh-keygen", "-p", "-f", path)
    return f"Generated the signing key {path}. Any program of yours can sign with it; to guard it: {guard}"


def _shield_from_tools(store: Store, ignore_formatters: bool) -> list[str]:
    """Deals with the project's formatters and ignore rules, which can spoil a store beside the code."""
    notes = []
    files = ignore_files_without_store(store)
    if files:
        names = " and ".join(files)
        if ignore_formatters:
            add_store_to(store, files)
            notes.append(f"Added the store to {names}. Commit that.")
        else:
            notes.append(f"To keep formatters off the store ({', '.join(files)}): engram init --ignore-formatters")
    if Git.of(store).attempt("check-ignore", "-q", "--no-index", store.file("memory/rules/a.md")).returncode == 0:
        notes.append(f"A .gitignore hides {shown_path(store.path)}, so git may drop its files. Remove that entry.")
    return notes


# Where `init` puts a store, and when it must not make one.


def choose_place(start: str, named: str | None, here: bool, on_branch: bool) -> Store:
    """Returns the store that is there, or else the place for a new one, in a repository that it makes if need be."""
    if on_branch and (here or named):
        raise Refused("--branch chooses the store's place itself. Drop --here, --store and ENGRAM_STORE.")
    found = None if here or named else find_workspace(start) or check_out_trusted_branch(start)
    if found:
        return found
    place = _place_in_tree(start, named, here)
    if exists(place):
        return place
    apart = branch_store(place)
    if apart and exists(apart):
        if place.project == place.worktree:
            return apart
        # Someone who names a folder within the project means a further store.
        return place
    _refuse_second_root(place, store_at(os.path.realpath(start)) if not (here or named) else None)
    if on_branch and apart:
        return apart
    _refuse_if_excluded(place)
    return place


def _place_in_tree(start: str, named: str | None, here: bool) -> Store:
    folder = os.path.realpath(named or start)
    around = store_at(folder).worktree
    if named and not here and around == folder and os.path.isdir(os.path.join(folder, ".git")):
        named = None
    if named and folder.endswith(os.sep + STORE_FOLDER):
        top, path = around or folder.removesuffix(os.sep + STORE_FOLDER), folder
    elif here:
        top, path = folder, folder
    elif named:
        top, path = around or folder, folder
    else:
        top = around or folder
        path = os.path.join(top, STORE_FOLDER)
    if os.path.realpath(path) != path:
        raise Refused(f"path safety: {path} is reached through a symlink. Remove the link.")
    if not is_checkout(top):
        os.makedirs(top, exist_ok=True)
        create_repository(top)
    return store_at(path)


def _refuse_second_root(place: Store, start: Store | None) -> None:
    """Refuses where the repository has a store that this checkout does not show."""
    git = Git.of(place)
    receipts = f"{place.prefix}traces/receipts"
    reason = left_out_of_checkout(start or place)
    apart = branch_store(place)
    if not reason and apart and place.project == place.worktree:
        reason = describe_missing_checkout(apart)
    if reason:
        raise Refused(f"{describe_absence(reason)} Nothing was made.")
    branches = git.refs("refs/heads/")
    for remote in git.remotes():
        default = git.default_branch(remote)
        if default:
            branches.append(f"refs/remotes/{default}")
    for found in git.existing([f"{ref}:{receipts}" for ref in branches if ref != f"refs/heads/{BRANCH}"]):
        name = short_name(found.partition(":")[0])
        if git.attempt("merge-base", "--is-ancestor", name, "HEAD").returncode:
            command = git.command("merge", name)
        else:
            command = git.command("restore", "--source", name, "--staged", "--worktree", "--", place.prefix or ".")
        raise Refused(
            f"The branch {name} has the project's store, and a second root could never be merged with it. "
            f"To bring it here, run `{command}`. Nothing was made."
        )


def _refuse_if_excluded(place: Store) -> None:
    """Refuses a place that this user keeps out of the repository, by a rule that no commit shares."""
    probe = os.fsencode(f"{place.prefix}memory/rules/a.md") + b"\0"
    answer = Git.of(place).attempt("check-ignore", "--no-index", "--verbose", "-z", "--stdin", data=probe).stdout
    if not answer:
        return
    source, _, pattern = os.fsdecode(answer).split("\0")[:3]
    is_shared = os.path.basename(source) == ".gitignore" and not os.path.isabs(source)
    if not is_shared and not pattern.startswith("!"):
        raise Refused(
            f"{source} keeps {place.prefix or 'memory/'} out of this repository, so nothing was committed. To keep "
            f"memory off the code's branches, run `engram init --branch`. Or remove the line `{pattern}` there."
        )


# Keeping a project's formatters off the store. One that rewrites an approved file makes it `modified`.

# Each formatter, with the way that the names of its settings files begin.
_FORMATTERS = {
    "prettier": (".prettierrc", "prettier.config", ".prettierignore"),
    "markdownlint": (".markdownlint",),
}


def ignore_files_without_store(store: Store) -> list[str]:
    """Returns the ignore files that the project's formatters read, and that do not name the store yet."""
    top = store.worktree or store.path
    names = os.listdir(top)
    manifest = DiskTree(top).read("package.json") or b""
    lacking = []
    for formatter, beginnings in _FORMATTERS.items():
        is_used = any(name.startswith(beginnings) for name in names) or f'"{formatter}'.encode() in manifest
        ignored = DiskTree(top).read(f".{formatter}ignore") or b""
        if is_used and _entries(store)[0].encode() not in ignored:
            lacking.append(f".{formatter}ignore")
    return lacking


def add_store_to(store: Store, ignore_files: list[str]) -> None:
    for name in ignore_files:
        path = os.path.join(store.worktree or store.path, name)
        text = read_text(path, limits.POLICY_BYTES) if os.path.exists(path) else ""
        write_atomically(path, "\n".join([*text.splitlines(), *_entries(store), ""]).encode())


def _entries(store: Store) -> list[str]:
    return [store.prefix] if store.prefix else ["memory/", "inbox/", "traces/", "policies/"]
