"""Setting a store up, and its policy."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

from engram.api.approving import Approving
from engram.approval import setup
from engram.approval.consent import Consent
from engram.changes import policy_changes
from engram.errors import Refused
from engram.index.open_store import Shelf
from engram.intake.imports.reading import is_typescript_store
from engram.plans.plan import Plan
from engram.recall.view import Library
from engram.records.policy import POLICY_PATH
from engram.records.policy_text import parse_policy
from engram.ssh.signer import generate_key, read_public_key
from engram.store import keys
from engram.store.git import Git
from engram.store.location import find_workspace, is_store, shown_path

_SIGNERS_SETTING = "gpg.ssh.allowedSignersFile"


class Configuring(Approving):
    @staticmethod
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
        authority = Shelf.open(place).index.authority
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

    def policy_show(self, *, personal: bool = False) -> dict[str, Any]:
        """The signed policy in force, and whether the file differs from it."""

        def read(library: Library) -> dict[str, Any]:
            shelf = self._shelf(library, personal)
            authority = shelf.index.authority
            return {
                "store_id": authority.root,
                "path": shown_path(shelf.store.file(POLICY_PATH)),
                "applied": {shelf.index.file_hash(POLICY_PATH)} == {authority.accepted[h] for h in authority.heads},
                "policy": authority.policy.data,
                "text": "\n---\n".join(authority.heads.values()),
            }

        return self._read(read)

    def policy_validate(self, *, personal: bool = False) -> dict[str, Any]:
        """Checks the policy file against its schema and itself. It is refused if it fails."""
        shown = self.policy_show(personal=personal)
        text = self._read(lambda library: policy_changes.policy_on_disk(self._shelf(library, personal)))
        parse_policy(text, shown["path"])
        return {"ok": True, "path": shown["path"], "applied": shown["applied"]}

    def policy_apply(self, *, personal: bool = False, **consent: Unpack[Consent]) -> Plan:
        """Plans the edits in the policy file, for an admin to sign."""

        def build(library: Library, _: frozenset[int]) -> Plan:
            shelf = self._shelf(library, personal)
            return policy_changes.plan_policy(shelf, policy_changes.policy_on_disk(shelf), "Change the policy")

        return self._settle(build, **consent)

    def actor_add(self, name: str, like: str = "agent", **consent: Unpack[Consent]) -> Plan:
        """Adds an actor with the rights of another, and a private source of its own."""
        return self._settle(lambda library, _: policy_changes.plan_actor(library, name, like), **consent)

    @staticmethod
    def _shelf(library: Library, personal: bool) -> Shelf:
        if personal and not library.shelves[-1].store.personal:
            raise Refused("There is no personal store yet. It is made when you first save with --scope global.")
        return library.shelves[-1 if personal else 0]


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
