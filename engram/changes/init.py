"""Setting a store up, or a clone of one."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from engram.approval import setup
from engram.errors import Refused
from engram.index.open_store import OpenStore
from engram.intake.imports.reading import is_typescript_store
from engram.ssh.signer import generate_key, read_public_key
from engram.store import keys
from engram.store.git import Git
from engram.store.location import find_workspace, is_store, shown_path

_SIGNERS_SETTING = "gpg.ssh.allowedSignersFile"


def init(
    path: str | os.PathLike[str] = ".",
    *,
    store: str | None = None,
    key: str | None = None,
    here: bool = False,
    passphrase: bool = False,
    allowed_signers: bool | None = None,
    ignore_formatters: bool | None = False,
    confirm: Callable[[str, bool], bool] | None = None,
) -> setup.Initialised:
    """Makes the store and its signed root. In an existing store, it only sets up this clone's key.

    `confirm(question, default)` is asked about whatever is left as None, and about a new key.
    """
    ask = confirm or (lambda _, default: default)
    named = store or os.environ.get("ENGRAM_STORE")
    signer_key = os.fspath(key) if key else None
    if signer_key:
        read_public_key(signer_key)
    found = None if here or named else find_workspace(os.fspath(path))
    place = found or setup.place_for_store(os.fspath(path), named, here)
    git = Git.of(place)
    git.check_supported()
    notes = []
    if not signer_key and not keys.configured_key(git):
        notes += _generate_key(git, passphrase, ask if confirm else None)
    signer = keys.signer_for(git, signer_key)
    created = not is_store(place.path)
    if is_typescript_store(Path(place.path)):
        notes.append(
            "A store of the TypeScript Engram is here too, and is left as it is. "
            f"To bring its memory in: engram import {shown_path(place.path)}"
        )
    plan = setup.create_store(place, signer, keys.own_name(git))
    authority = OpenStore.open(place).index.authority
    trusted = signer.public_key in authority.policy.approvers
    keys.remember_key(git, signer)
    if not trusted:
        command = f"engram keys add {keys.own_name(git)} '{signer.public_key}'"
        notes.append(f"Your key cannot approve here yet. Send this to an admin: {command}")
    keys.write_signers(place, authority.policy)
    if allowed_signers is None and _SIGNERS_SETTING.lower() not in git.settings:
        allowed_signers = ask("Let `git log --show-signature` name the approvers, in this repository?", True)
    if allowed_signers:
        git.configure(_SIGNERS_SETTING, keys.signers_file(place))
        notes.append(f"Set this repository's {_SIGNERS_SETTING}, so `git log --show-signature` shows names.")
    if files := setup.formatter_ignore_files(place):
        question = f"Reformatting a memory breaks its approval. Add the store to {' and '.join(files)}?"
        if ask(question, True) if ignore_formatters is None else ignore_formatters:
            setup.add_formatter_ignores(place, files)
            notes.append(f"Added the store to {' and '.join(files)}. Commit that.")
        else:
            notes.append(f"To keep formatters off the store ({', '.join(files)}): engram init --ignore-formatters")
    if git.attempt("check-ignore", "-q", "--no-index", place.file("memory/rules/a.md")).returncode == 0:
        notes.append(f"A .gitignore hides {shown_path(place.path)}, so git may drop its files. Remove that entry.")
    return setup.Initialised(place.path, authority.root, created, signer.key, signer.public_key, plan.commit, notes)


def _generate_key(git: Git, passphrase: bool, ask: Callable[[str, bool], bool] | None) -> list[str]:
    path = keys.generated_key_path()
    if ask and not ask(f"There is no SSH signing key. Generate one, at {path}?", True):
        raise Refused("Nothing was set up. Run `engram init --key FILE` with a key of your own.")
    if ask and not passphrase:
        passphrase = ask(
            "Guard it with a passphrase? Without one, an agent can sign after your yes; with one, only you can.",
            False,
        )
    if passphrase and not ask:
        raise Refused("A passphrase needs a terminal. Make a key with ssh-keygen, then run `engram init --key FILE`.")
    generate_key(path, keys.own_name(git), passphrase)
    guard = f" Any program of yours can sign with it; to guard it: ssh-keygen -p -f {path}"
    return [f"Generated the signing key {path}.{'' if passphrase else guard}"]
