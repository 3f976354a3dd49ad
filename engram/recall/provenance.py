"""Who could approve what and when, and who signed which bytes. It comes from the receipts alone."""

from __future__ import annotations

from typing import NamedTuple

from engram.formats.policy import Policy
from engram.formats.receipt import fingerprint
from engram.index.ledger import Ledger
from engram.index.open_store import OpenStore
from engram.index.refresh import chain_of
from engram.trust.rights import KeyChange, key_changes


class Signing(NamedTuple):
    """One key's signature: on a receipt, or on an endorsement of it."""

    name: str
    fingerprint: str
    # By the signer's own clock.
    time: str
    via: str
    receipt: str


class PolicyRecord(NamedTuple):
    """A standing policy. Its rights held from its time until that of the next."""

    signed: Signing
    # The hash of its text.
    sha256: str
    # Who gained or lost what, against the policies that it follows.
    changes: list[KeyChange]
    # Every key that could approve under it, with its rights in `after`.
    approvers: list[KeyChange]
    # The sources that needed several people, and how many.
    approvals: dict[str, int]


def policy_records(opened: OpenStore) -> dict[str, PolicyRecord]:
    """Returns the standing policies by receipt, each after those that it follows."""
    chain, ledger = chain_of(opened.index), Ledger.of(opened.index)
    records = {}
    for name in chain.standing:
        policy = chain.policies[name]
        parents: list[Policy | None] = [chain.policies[parent] for parent in chain.receipts[name].payload["after"]]
        changes = [change for parent in parents or [None] for change in key_changes(parent, policy)]
        records[name] = PolicyRecord(
            signed=signing(ledger, name),
            sha256=ledger.authority.accepted[name],
            changes=list(dict.fromkeys(changes)),
            approvers=key_changes(None, policy),
            approvals={source: entry.approvals for source, entry in policy.sources.items() if entry.approvals > 1},
        )
    return records


def endorsements(opened: OpenStore) -> dict[str, list[Signing]]:
    """Returns, for each endorsed receipt, the endorsements by keys that the store has ever trusted."""
    ledger = Ledger.of(opened.index)
    endorsed = ledger.authority.endorsements
    return {receipt: [signing(ledger, name) for name in names] for receipt, names in endorsed.items()}


def signing(ledger: Ledger, name: str) -> Signing:
    """Says who signed a receipt that the ledger holds."""
    record, authority = ledger.receipt(name), ledger.authority
    assert record
    via = authority.via_of(record.key, record.via)
    return Signing(authority.name_of(record.key) or "", fingerprint(record.key), record.time, via, name)
