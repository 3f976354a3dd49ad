"""The receipts of one store's part of an approval, made only if the key has the right."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any

from engram.approval.plan import Change, Item, PolicyChange
from engram.errors import Refused
from engram.formats import receipt
from engram.formats.layout import POLICY_PATH, receipt_path
from engram.formats.policy_text import parse_policy
from engram.formats.receipt import Kind
from engram.git import events
from engram.git.signer import Signer
from engram.index.ledger import Ledger
from engram.index.open_store import OpenStore
from engram.text import content_hash
from engram.trust.authority import Authority
from engram.trust.problems import FileStatus, Remedy
from engram.trust.verifier import Version, trace_history

# Every search hashes the receipt of each hit, so a large import is signed in parts.
_CHANGES_PER_RECEIPT = 1000


class NoRight(Refused):
    pass


class Receipts:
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
        return [content_hash(line) for line in self._lines]

    def add_changes(self, changes: Sequence[Change], proposers: Collection[str], digest: str) -> None:
        """Adds the receipts of changes. Those that need endorsing get their own, which can be withdrawn whole."""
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
        """Adds one endorsement of the receipts that the items show, each of which must be there whole."""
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
