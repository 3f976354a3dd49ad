"""Signing: `approve`, the one function that writes memory or policy, its receipts and commit, and new stores.

This file decides whether the signer's key has the right to each change, by asking the verifier whether the signature
would count. It relies on `flow.py` for consent, on `git/keys.py` to sign, and on `git/journal.py` to write all or
nothing. Each store's receipts are signed before any of its files is written.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from typing import Any

from engram import limits
from engram.approval.endorsements import Endorsement
from engram.approval.results import Action, Change, Item, Plan, PolicyChange
from engram.errors import Refused
from engram.formats import receipt
from engram.formats.layout import ARCHIVE_FOLDER, POLICY_PATH, TYPE_FOLDERS, receipt_path
from engram.formats.policy_text import default_policy, parse_policy
from engram.formats.receipt import Kind
from engram.git import events, journal, keys
from engram.git.files import write_files
from engram.git.journal import Transaction, roll_forward
from engram.git.keys import Signer
from engram.git.location import Store, exists, is_store, personal_store, shown_path
from engram.git.lock import writer_lock
from engram.git.repository import Git, create_repository, unfinished_operation
from engram.git.tree import DiskTree
from engram.index.database import OpenStore
from engram.index.ledger import Ledger
from engram.recall.view import View
from engram.text import content_hash, count, decode, one_line
from engram.trust import succession
from engram.trust.authority import Authority
from engram.trust.inspection import ATTRIBUTES, ATTRIBUTES_PATH
from engram.trust.problems import FileStatus, Remedy
from engram.trust.verifier import Version, trace_history


class Warrant(Enum):
    """The ground on which a plan is signed. `who_signs`, in flow.py, gives all but the last."""

    # A person at a terminal, or a script or CI outside an agent's shell.
    PERSON = auto()
    # The person's own yes in a chat, as the hooks recorded it.
    CHAT_YES = auto()
    # Autosave, or an MCP server with --allow-promote.
    SET_UP = auto()
    SCRATCH = auto()
    # The root of a new store, which holds no memory and has the default policy.
    EMPTY_STORE = auto()


def stores_written(plan: Plan, items: Sequence[Item]) -> set[Store]:
    """Returns the stores that signing the plan's policy and these items would commit to."""
    stores = {change.store for item in items for change in item.changes}
    stores |= {store for item in items for store, _ in item.files}
    stores |= {item.store for item in items if isinstance(item, Endorsement) and item.store}
    if plan.policy:
        stores.add(plan.policy.store)
    return stores


def approve(
    view: View | None, plan: Plan, items: Sequence[Item], warrant: Warrant, via: str, key: str | None = None
) -> Plan:
    """Signs and commits the plan's policy and the given items.

    The caller holds the writer locks, and built the plan while holding them. Only a new store has no view.

    Args:
        view: The open stores.
        plan: What is approved.
        items: Those of its items that were accepted.
        warrant: What `flow.who_signs` gave, or `EMPTY_STORE` for a new root.
        via: How the answer came, for the receipt.
        key: The key to sign with, if not the configured one.

    Returns:
        The plan with the commit, the receipts and the ids that were written.

    Raises:
        NoRight: The policy does not let this key make the change.
        CannotSign, KeyLocked: The key cannot be used, or not without its owner.
        GitLocked: Another git command is at work.
        Refused: There is no warrant, or a merge or the like is unfinished.
    """
    if not isinstance(warrant, Warrant) or (warrant == Warrant.EMPTY_STORE and (view or items)):
        raise Refused("Nothing was signed: this change did not go through the check of who signs.")
    if plan.policy and view and not items and _ends_a_conflict(view, plan.policy):
        return replace(plan, receipts=_sign_and_stage(view, plan.policy, via, key))
    stores = stores_written(plan, items)
    parts = [_sign(view, store, plan, items, via, key) for store in sorted(stores, key=lambda store: store.personal)]
    journal.commit([transaction for transaction, _ in parts])
    for transaction, receipts in parts:
        # It only lets `git log` show names, and the next approval writes it again.
        with suppress(OSError):
            keys.write_signers(transaction.store, receipts.policy)
    for item in items:
        for (store, path), content in item.inbox_files.items():
            if store not in stores:
                write_files(store, {path: content})
    return replace(
        plan,
        accepted_digest=plan.digest,
        commit=next((transaction.commit for transaction, _ in parts if transaction.commit), None),
        receipts=[name for _, receipts in parts for name in receipts.names],
        unendorsed=[name for _, receipts in parts for name in receipts.unendorsed],
        written=list(dict.fromkeys(item.id for item in items if item.id)),
    )


def _sign(
    view: View | None, store: Store, plan: Plan, items: Sequence[Item], via: str, key: str | None
) -> tuple[Transaction, Receipts]:
    """Returns one store's part of an approval, with its receipts signed and nothing written."""
    git = Git.of(store)
    git.check_supported()
    operation = unfinished_operation(store)
    if operation:
        raise Refused(f"A {operation} is unfinished in {git.folder}. Complete or abort it, then approve.")
    # Read first: a passphrase can keep the signer waiting for minutes.
    base = journal.read_head(git)
    signer = keys.signer_for(git, key)
    policy_change = plan.policy if plan.policy and plan.policy.store == store else None
    mine = [item for item in items if any(change.store == store for change in item.changes)]
    changes = _merged([change for item in mine for change in item.changes if change.store == store])

    receipts = Receipts(view.opened(store) if view else None, policy_change, signer, keys.own_name(git), via)
    receipts.add_changes(changes, {item.proposal.credited for item in mine if item.proposal} - {""}, plan.digest)
    endorsed = [item for item in items if isinstance(item, Endorsement) and item.store == store]
    if endorsed:
        receipts.add_endorsement(endorsed)

    files: dict[str, str | None] = {}
    if policy_change:
        files |= {POLICY_PATH: policy_change.text, **(policy_change.files or {})}
    files |= {path: text for item in items for (owner, path), text in item.files.items() if owner == store}
    files |= {path: None for change in changes for path in change.vacated}
    files |= {change.path: change.content for change in changes}
    transaction = Transaction(
        store,
        git,
        signer,
        base,
        committed=files | receipts.sign(),
        local={path: text for item in items for (owner, path), text in item.inbox_files.items() if owner == store},
        message=commit_message(
            policy_change, mine or [item for item in items if item.store == store], changes, receipts.names, via
        ),
        identity=keys.commit_identity(git, receipts.approver.name),
        new_root=receipts.new_root,
    )
    return transaction, receipts


def _ends_a_conflict(view: View, change: PolicyChange) -> bool:
    """Says whether git has stopped in a merge, or the like, that left the policy's history to be joined."""
    opened = view.opened(change.store)
    is_join = opened is not None and not change.is_root and succession.is_needed(opened.index.authority)
    return is_join and unfinished_operation(change.store) is not None


def _sign_and_stage(view: View, change: PolicyChange, via: str, key: str | None) -> list[str]:
    """Signs a policy and leaves it for the person's own commit, since no other can be made until theirs is."""
    store, git = change.store, Git.of(change.store)
    receipts = Receipts(view.opened(store), change, keys.signer_for(git, key), keys.own_name(git), via)
    # The receipt goes first: after a crash, `restore` can write the rest from it.
    files = {**receipts.sign(), POLICY_PATH: change.text, **(change.files or {})}
    write_files(store, files)
    git.run("update-index", "--add", "--remove", "--", *(store.prefix + path for path in files))
    return receipts.names


def _merged(changes: Sequence[Change]) -> list[Change]:
    """Returns one change for each id, since a batch may add a memory and then update it."""
    merged: dict[str, Change] = {}
    for change in changes:
        earlier = merged.get(change.id)
        if earlier:
            action = Action.ADD if earlier.action == Action.ADD else change.action
            change = replace(change, action=action, vacated=(*earlier.vacated, *change.vacated))
        merged[change.id] = change
    return list(merged.values())


# The receipts of one store's part of an approval, made only if the key has the right.

# Every search hashes the receipt of each hit, so a large import is signed in parts.
_CHANGES_PER_RECEIPT = 1000


class NoRight(Refused):
    """The policy does not let the signer's key make this change."""


class Receipts:
    """The receipts of one store's part of an approval. They are collected first, and `sign` signs them together.

    Raises:
        NoRight: The key is not an approver's or, for a change of policy, not an admin's.
    """

    def __init__(
        self, opened: OpenStore | None, policy_change: PolicyChange | None, signer: Signer, own_name: str, via: str
    ) -> None:
        self._opened, self._signer, self._own_name = opened, signer, own_name
        is_root = bool(policy_change and policy_change.is_root)
        # The policy once this is written.
        self.policy = parse_policy(policy_change.text, POLICY_PATH) if policy_change else self._authority.policy
        approver = (self.policy if is_root else self._authority.policy).approvers.get(signer.public_key)
        if approver is None and signer.public_key in self._authority.grants:
            raise NoRight(
                f"Your key was removed from this store's approvers. Ask an admin ({self._admins}) why. "
                "If you have a newer key, sign with it: `engram init --key FILE`."
            )
        if approver is None:
            raise self._no_right("is not an approver of this store")
        if policy_change and not approver.admin:
            raise self._no_right("is not an admin of this store", "--admin")
        self.approver = approver
        self._header = {"key": approver.key, "approver": approver.name, "via": via, "time": events.now()}
        self._root = None if is_root else self._authority.root
        self._lines = [self._policy_line(policy_change)] if policy_change else []
        self.new_root = self.names[0] if is_root else None
        self._root = self._root or self.new_root
        # A reset of a store that still verified carries over only what counted.
        self._carried_policy = policy_change.text if policy_change and is_root and policy_change.old_text else None
        # The names of the receipts that will not count until more people endorse them.
        self.unendorsed: list[str] = []

    @property
    def names(self) -> list[str]:
        """Lists the names of the receipts so far."""
        return [content_hash(line) for line in self._lines]

    def add_changes(self, changes: Sequence[Change], proposers: Collection[str], digest: str) -> None:
        """Adds the receipts of changes. Those that need endorsing get their own, which can be withdrawn whole.

        Raises:
            NoRight: The key may not make one of the changes.
            Refused: An earlier receipt of one of the memories is gone.
        """
        counting, waiting = [], []
        for change in changes:
            record, counts = self._record(change)
            if counts:
                counting.append(record)
            else:
                waiting.append(record)
        body = {"proposer": ", ".join(sorted(proposers)) or self.approver.name, "plan": digest}
        self._add_in_parts(counting, body)
        names = self._add_in_parts(waiting, body)
        if names and self._carried_policy:
            # The root cannot keep these itself, since they name it.
            kept = {"after": [self._root], "policy": self._carried_policy, "keep": names}
            self._lines.append(self._line(Kind.POLICY, kept))
        else:
            self.unendorsed += names

    def add_endorsement(self, items: Sequence[Item]) -> None:
        """Adds one endorsement of the receipts that the items show, each of which must be there whole.

        Raises:
            NoRight: The signer has signed one already, or may not write its source.
            Refused: The items are only a part of a receipt.
        """
        assert self._opened
        ledger = Ledger.of(self._opened.index)
        shown: dict[str, set[str | None]] = {}
        for item in items:
            shown.setdefault(str(item.target), set()).add(item.id)
        for name, identifiers in shown.items():
            if identifiers != {change.id for change in ledger.changes_in(name)}:
                raise Refused(f"The receipt {name[:12]} can only be endorsed whole. Accept all its changes, or none.")
            histories = ledger.histories_in(name)
            shortfalls = [history.unendorsed[name] for history in histories if name in history.unendorsed]
            if not any(self.approver in shortfall.could_sign for shortfall in shortfalls):
                raise NoRight(f"Your key cannot endorse {name[:12]}: you have signed it, or may not write its source.")
            if any(shortfall.needed - len(shortfall.signed) > 1 for shortfall in shortfalls):
                self.unendorsed.append(name)
        self._lines.append(self._line(Kind.ENDORSEMENT, {"endorses": sorted(shown)}))

    def sign(self) -> dict[str, str]:
        """Returns the signed files, by path."""
        signatures = self._signer.sign([line.encode() for line in self._lines], receipt.NAMESPACE)
        signed = zip(self.names, self._lines, signatures, strict=True)
        return {receipt_path(name): line + signature.decode() for name, line, signature in signed}

    @property
    def _authority(self) -> Authority:
        assert self._opened
        return self._opened.index.authority

    @property
    def _admins(self) -> str:
        return ", ".join(approver.name for approver in self._authority.policy.approvers.values() if approver.admin)

    def _line(self, kind: Kind, body: dict[str, Any]) -> str:
        heading = {"format": receipt.FORMATS[kind], "kind": kind, "store": self._root}
        return receipt.payload_line({**heading, **self._header, **body})

    def _add_in_parts(self, records: list[dict[str, Any]], body: dict[str, Any]) -> list[str]:
        parts = [
            records[start : start + _CHANGES_PER_RECEIPT] for start in range(0, len(records), _CHANGES_PER_RECEIPT)
        ]
        lines = [self._line(Kind.MEMORY, {**body, "changes": part}) for part in parts]
        self._lines += lines
        return [content_hash(line) for line in lines]

    def _policy_line(self, change: PolicyChange) -> str:
        after = [] if change.is_root else sorted(self._authority.heads)
        body = {"after": after, "policy": change.text, "keep": change.keep}
        if change.is_root:
            # Otherwise two stores made with one key in one instant would share an id.
            body["nonce"] = os.urandom(16).hex()
        if change.replaces:
            body["replaces"] = change.replaces
        if change.settles:
            body["settles"] = change.settles
        return self._line(Kind.POLICY, body)

    def _record(self, change: Change) -> tuple[dict[str, Any], bool]:
        """Returns a change as its receipt has it, and whether this signature alone makes it count."""
        sha256 = None if change.content is None else content_hash(change.content)
        record = {"id": change.id, "action": change.action, "source": change.source, "sha256": sha256}
        if not self._opened or self.new_root:
            return {**record, "after": (), "evidence": change.evidence}, self.policy.approvals_of(change.source) == 1
        versions = Ledger.of(self._opened.index).versions_of(change.id)
        earlier = trace_history(versions, self._authority).versions
        after = tuple(sorted({version.receipt for version in earlier}))
        # The verifier itself says whether this signature would count.
        new = Version("new", self.approver.key, change.action, change.source, sha256, after)
        outcome = trace_history([*versions, new], self._authority)
        if outcome.finding.status == FileStatus.MISSING:
            raise Refused(f"{change.id}: {outcome.finding.detail}. {Remedy.RESTORE}")
        waits = outcome.heads == [new] and new.receipt in outcome.unendorsed
        if outcome.current != new and not waits:
            sources = sorted({change.source, *(version.source for version in earlier)})
            flags = " ".join(f"--source {source}" for source in sources)
            raise self._no_right(f"may not make this change to {', '.join(sources)}", flags)
        return {**record, "after": after, "evidence": change.evidence}, not waits

    def _no_right(self, cause: str, flags: str = "") -> NoRight:
        command = f"engram keys add {self._own_name} '{self._signer.public_key}' {flags}".rstrip()
        return NoRight(f"Your key {cause}. Send this to an admin ({self._admins}), then pull:\n  {command}\n")


# The message of an approval's commit.

_MOST_TRAILERS = 50
_VERBS = {"add": "Add", "update": "Update", "archive": "Archive", "revert": "Revert", "remove": "Forget"}
_WITH_ARTICLE = {"rule": "a rule", "skill": "a skill"}
# A forge acts on these in a commit message: it skips CI, closes an issue or notifies someone.
_FORGE_COMMAND = r"(?i)\[[^]]*(skip|no.?ci)|no_ci|skip-checks|(#|\bgh-|/issues/|/pull/)\d|(?<!\w)@\w"


def commit_message(
    policy: PolicyChange | None, items: Sequence[Item], changes: Sequence[Change], receipts: Sequence[str], via: str
) -> str:
    """Returns a subject for the approval, with trailers that name its memories, evidence and receipts."""
    subject = policy.subject if policy else _subject(items, changes)
    evidence = list(dict.fromkeys(trace for change in changes for trace in change.evidence))
    trailers = [
        *(f"Engram-Memory: {change.action} {change.id}" for change in changes[:_MOST_TRAILERS]),
        *(f"Engram-Evidence: {trace}" for trace in evidence[:_MOST_TRAILERS]),
        *(f"Engram-Receipt: {name}" for name in receipts),
        f"Engram-Via: {via}",
    ]
    return f"{one_line('engram: ' + subject, 72)}\n\n" + "".join(f"{one_line(line)}\n" for line in trailers)


def _subject(items: Sequence[Item], changes: Sequence[Change]) -> str:
    if not changes and items and items[0].action in (Action.ENDORSE, Action.WITHDRAW):
        return f"{items[0].action.capitalize()} {count(len(items), 'change')}"
    if not changes and items and items[0].action == Action.FORGET:
        return "Forget evidence"
    if not changes:
        return "Restore receipts and evidence"
    # An item's text belongs to the store of its first change, and may be private.
    if len(items) == 1 and items[0].changes[0].store == changes[0].store:
        item, change = items[0], items[0].changes[0]
        verb = "Supersede" if item.verdict == "SUPERSEDE" else _verb(change)
        # Agents are shown recent subjects, so one must not repeat retired text. The id is made of that text too.
        if change.content is None or change.path.startswith(f"memory/{ARCHIVE_FOLDER}/"):
            return f"{verb} {_WITH_ARTICLE.get(item.type, 'a memory')}"
        by_id = re.search(_FORGE_COMMAND, one_line(item.text, 100))
        return f"{verb} {item.type}: {change.id if by_id else item.text}"
    verbs = {_verb(change) for change in changes}
    return f"{verbs.pop() if len(verbs) == 1 else 'Change'} {count(len(changes), 'memory', 'memories')}"


def _verb(change: Change) -> str:
    return _VERBS.get(change.action, "Supersede")


# Making a store and its signed root.

_SCAFFOLDING = {"inbox/.gitignore": ("/*", "!/.gitignore", "!/shared/"), ATTRIBUTES_PATH: ATTRIBUTES}


def create_store(store: Store, signer: Signer, name: str) -> Plan:
    """Signs and commits a root, unless the store exists. The plan's commit is then None.

    Raises:
        Refused: Another file is where the policy belongs.
    """
    with writer_lock(store):
        roll_forward(store)
        if is_store(store.path):
            return Plan()
        if os.path.lexists(store.file("policies/policy.yaml")):
            raise Refused(f"{shown_path(store.file('policies/policy.yaml'))} is in the way. Move it, or drop --here.")
        text = default_policy(name, signer.public_key)
        root = PolicyChange(store, "Create the memory store", "", text, is_root=True, files=scaffolding(store))
        return approve(None, Plan(policy=root), [], Warrant.EMPTY_STORE, "init", signer.key)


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
    """Makes the personal store, unless it exists."""
    if not exists(personal_store()):
        create_personal_store(workspace)
