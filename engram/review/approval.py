"""The one function that writes memory or policy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from engram.errors import Refused
from engram.recall import tables
from engram.recall.library import Library
from engram.records import receipt
from engram.records.policy import POLICY_PATH, Policy
from engram.records.policy_text import parse_policy
from engram.records.trace import receipt_path
from engram.review.plan import Change, Item, Plan, PolicyChange
from engram.store import events, journal, keys
from engram.store.files import write_files
from engram.store.git import Git, unfinished_operation
from engram.store.location import Store
from engram.text import content_hash, count, one_line
from engram.trust.authority import Authority
from engram.trust.signer import Signer
from engram.trust.verifier import Version, trace_history

# Every search hashes the receipt of each hit, so a large import is signed in parts.
_CHANGES_PER_RECEIPT = 1000
_MOST_TRAILERS = 50
_VERBS = {"add": "Add", "update": "Update", "archive": "Archive", "revert": "Revert", "remove": "Forget"}


class NoRight(Refused):
    pass


def approve(library: Library | None, plan: Plan, items: Sequence[Item], via: str, key: str | None = None) -> None:
    """Signs and commits the plan's policy and the given items, and records the result in the plan.

    The caller holds the writer locks, and built the plan while holding them. Only a new store has no library.
    """
    stores = {change.store for item in items for change in item.changes}
    stores |= {store for item in items for store, _ in item.files}
    if plan.policy:
        stores.add(plan.policy.store)
    # Every receipt is signed before anything is written.
    prepared = [
        _Approval(library, store, plan, items, via, key) for store in sorted(stores, key=lambda store: store.personal)
    ]
    for approval in prepared:
        commit = journal.commit(approval.store, approval.transaction, approval.signer)
        plan.commit = plan.commit or commit
        plan.receipts += approval.receipts
        keys.write_signers(approval.store, approval.policy)
    for item in items:
        for (store, path), content in item.inbox_files.items():
            if store not in stores:
                write_files(store, {path: content})
    plan.written = list(dict.fromkeys(item.id for item in items if item.id))


class _Approval:
    """One store's part of an approval, signed but not yet written."""

    def __init__(
        self,
        library: Library | None,
        store: Store,
        plan: Plan,
        items: Sequence[Item],
        via: str,
        key: str | None,
    ) -> None:
        git = Git.of(store)
        if operation := unfinished_operation(store):
            raise Refused(f"A {operation} is unfinished in {git.folder}. Complete or abort it, then approve.")
        self.store = store
        self.signer: Signer = keys.signer_for(git, key)
        self._shelf = library.shelf_of(store) if library else None
        self._policy_change = plan.policy if plan.policy and plan.policy.store == store else None
        self._is_root = bool(self._policy_change and self._policy_change.is_root)
        self.policy: Policy = (
            parse_policy(self._policy_change.text, POLICY_PATH) if self._policy_change else self._authority.policy
        )
        signer = (self.policy if self._is_root else self._authority.policy).approvers.get(self.signer.public_key)
        if signer is None:
            raise self._no_right(git, "is not an approver of this store")
        self._header = {"key": signer.key, "approver": signer.name, "via": via, "time": events.now()}

        files: dict[str, str | None] = {}
        lines = []
        root = None if self._is_root else self._authority.root
        if self._policy_change:
            if not signer.admin:
                raise self._no_right(git, "is not an admin of this store", "--admin")
            lines.append(self._policy_line(self._policy_change, root))
            files |= {POLICY_PATH: self._policy_change.text, **(self._policy_change.files or {})}
        root = root or content_hash(lines[0])

        mine = [item for item in items if any(change.store == store for change in item.changes)]
        changes = _merged([change for item in mine for change in item.changes if change.store == store])
        records = [self._record(change, git) for change in changes]
        proposers = ", ".join(sorted({item.proposal.proposer for item in mine if item.proposal})) or signer.name
        for start in range(0, len(records), _CHANGES_PER_RECEIPT):
            part = {
                "proposer": proposers,
                "plan": plan.digest,
                "changes": records[start : start + _CHANGES_PER_RECEIPT],
            }
            lines.append(self._line("memory", root, part))
        for item in items:
            files |= {path: content for (owner, path), content in item.files.items() if owner == store}
        files |= {path: None for change in changes for path in change.vacated}
        files |= {change.path: change.content for change in changes}

        self.receipts = [content_hash(line) for line in lines]
        signatures = self.signer.sign([line.encode() for line in lines], receipt.NAMESPACE)
        for name, line, signature in zip(self.receipts, lines, signatures, strict=True):
            files[receipt_path(name)] = line + signature.decode()
        self.transaction = journal.Transaction(
            committed=files,
            local={path: text for item in items for (owner, path), text in item.inbox_files.items() if owner == store},
            message=self._message(mine, changes),
            identity=keys.commit_identity(git, signer.name),
            new_root=root if self._is_root else None,
        )

    @property
    def _authority(self) -> Authority:
        assert self._shelf
        return self._shelf.index.authority

    def _line(self, kind: str, root: str | None, body: dict[str, Any]) -> str:
        return receipt.payload_line({"format": receipt.FORMAT, "kind": kind, "store": root, **self._header, **body})

    def _policy_line(self, change: PolicyChange, root: str | None) -> str:
        body = {
            "after": sorted(self._authority.heads) if root else [],
            "policy": change.text,
            "keep": change.keep,
        }
        return self._line("policy", root, body | ({"replaces": change.replaces} if change.replaces else {}))

    def _record(self, change: Change, git: Git) -> dict[str, Any]:
        sha256 = None if change.content is None else content_hash(change.content)
        after: tuple[str, ...] = ()
        if self._shelf and not self._is_root:
            versions = tables.versions_of(self._shelf.index.db, change.id, self._authority.root)
            earlier = trace_history(versions, self._authority).versions
            after = tuple(sorted({version.receipt for version in earlier}))
            # The verifier itself says whether this signature would count.
            new = Version("new", self._header["key"], change.action, change.source, sha256, after)
            outcome = trace_history([*versions, new], self._authority)
            if outcome.finding.status == "missing":
                raise Refused(f"{change.id}: {outcome.finding.detail}. Run `engram restore --all` first.")
            if outcome.current != new:
                sources = sorted({change.source, *(version.source for version in earlier)})
                flags = " ".join(f"--source {source}" for source in sources)
                raise self._no_right(git, f"may not make this change to {', '.join(sources)}", flags)
        record = {"id": change.id, "action": change.action, "source": change.source, "sha256": sha256}
        return {**record, "after": after, "evidence": change.evidence}

    def _no_right(self, git: Git, cause: str, flags: str = "") -> NoRight:
        admins = ", ".join(a.name for a in self._authority.policy.approvers.values() if a.admin)
        command = f"engram keys add {keys.own_name(git)} '{self.signer.public_key}' {flags}".rstrip()
        return NoRight(f"Your key {cause}. Send this to an admin ({admins}), then pull:\n  {command}\n")

    def _message(self, items: Sequence[Item], changes: Sequence[Change]) -> str:
        if self._policy_change:
            subject = self._policy_change.subject
        elif len(items) == 1 and items[0].changes[0].store == self.store:
            item, change = items[0], items[0].changes[0]
            verb = "Supersede" if item.verdict == "SUPERSEDE" else _VERBS.get(change.action, "Supersede")
            # A forgotten text should not live on in a subject line.
            subject = f"{verb} {item.type}: {change.id if change.content is None else item.text}"
        else:
            actions = {_VERBS.get(change.action, "Supersede") for change in changes}
            subject = f"{actions.pop() if len(actions) == 1 else 'Change'} {count(len(changes), 'memory', 'memories')}"
        evidence = list(dict.fromkeys(trace for change in changes for trace in change.evidence))
        trailers = [
            *(f"Engram-Memory: {change.action} {change.id}" for change in changes[:_MOST_TRAILERS]),
            *(f"Engram-Evidence: {trace}" for trace in evidence[:_MOST_TRAILERS]),
            *(f"Engram-Receipt: {name}" for name in self.receipts),
            f"Engram-Via: {self._header['via']}",
        ]
        return f"{one_line('engram: ' + subject, 72)}\n\n" + "".join(f"{one_line(line)}\n" for line in trailers)


def _merged(changes: Sequence[Change]) -> list[Change]:
    """One change for each id: a batch may add a memory and then update it."""
    merged: dict[str, Change] = {}
    for change in changes:
        if earlier := merged.get(change.id):
            action = "add" if earlier.action == "add" else change.action
            change = change._replace(action=action, vacated=(*earlier.vacated, *change.vacated))
        merged[change.id] = change
    return list(merged.values())
