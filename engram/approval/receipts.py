"""The receipts of one store's part of an approval, made only if the key has the right."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from typing import Any

from engram.errors import Refused
from engram.index import tables
from engram.index.open_store import OpenStore
from engram.plans.plan import Change, PolicyChange
from engram.records import receipt
from engram.records.policy import POLICY_PATH
from engram.records.policy_text import parse_policy
from engram.records.trace import receipt_path
from engram.ssh.signer import Signer
from engram.store import events
from engram.text import content_hash
from engram.trust.authority import Authority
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

    @property
    def names(self) -> list[str]:
        return [content_hash(line) for line in self._lines]

    def add_changes(self, changes: Sequence[Change], proposers: Collection[str], digest: str) -> None:
        records = [self._record(change) for change in changes]
        body = {"proposer": ", ".join(sorted(proposers)) or self.approver.name, "plan": digest}
        for start in range(0, len(records), _CHANGES_PER_RECEIPT):
            self._lines.append(self._line("memory", {**body, "changes": records[start : start + _CHANGES_PER_RECEIPT]}))

    def sign(self) -> dict[str, str]:
        """The files, by path."""
        signatures = self._signer.sign([line.encode() for line in self._lines], receipt.NAMESPACE)
        signed = zip(self.names, self._lines, signatures, strict=True)
        return {receipt_path(name): line + signature.decode() for name, line, signature in signed}

    @property
    def _authority(self) -> Authority:
        assert self._opened
        return self._opened.index.authority

    def _line(self, kind: str, body: dict[str, Any]) -> str:
        return receipt.payload_line(
            {"format": receipt.FORMATS[receipt.Kind(kind)], "kind": kind, "store": self._root, **self._header, **body}
        )

    def _policy_line(self, change: PolicyChange) -> str:
        after = [] if change.is_root else sorted(self._authority.heads)
        body = {"after": after, "policy": change.text, "keep": change.keep}
        if change.is_root:
            # Otherwise two stores made with one key in one instant would share an id.
            body["nonce"] = os.urandom(16).hex()
        return self._line("policy", body | ({"replaces": change.replaces} if change.replaces else {}))

    def _record(self, change: Change) -> dict[str, Any]:
        sha256 = None if change.content is None else content_hash(change.content)
        after: tuple[str, ...] = ()
        if self._opened and not self.new_root:
            versions = tables.versions_of(self._opened.index.db, change.id, self._authority.root)
            earlier = trace_history(versions, self._authority).versions
            after = tuple(sorted({version.receipt for version in earlier}))
            # The verifier itself says whether this signature would count.
            new = Version("new", self.approver.key, change.action, change.source, sha256, after)
            outcome = trace_history([*versions, new], self._authority)
            if outcome.finding.status == "missing":
                raise Refused(f"{change.id}: {outcome.finding.detail}. Run `engram restore --all` first.")
            if outcome.current != new:
                sources = sorted({change.source, *(version.source for version in earlier)})
                flags = " ".join(f"--source {source}" for source in sources)
                raise self._no_right(f"may not make this change to {', '.join(sources)}", flags)
        record = {"id": change.id, "action": change.action, "source": change.source, "sha256": sha256}
        return {**record, "after": after, "evidence": change.evidence}

    def _no_right(self, cause: str, flags: str = "") -> NoRight:
        admins = ", ".join(a.name for a in self._authority.policy.approvers.values() if a.admin)
        command = f"engram keys add {self._own_name} '{self._signer.public_key}' {flags}".rstrip()
        return NoRight(f"Your key {cause}. Send this to an admin ({admins}), then pull:\n  {command}\n")
