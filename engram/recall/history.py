"""Who approved what, when, how and on what evidence. It comes from the receipts alone."""

from __future__ import annotations

import os
from typing import NamedTuple

from engram.errors import EngramError
from engram.formats.layout import RECEIPTS
from engram.formats.policy import Policy
from engram.formats.receipt import Kind, fingerprint
from engram.git.journal import signed_here
from engram.git.keys import signer_for
from engram.git.location import Store
from engram.git.repository import Git
from engram.index.database import OpenStore
from engram.index.ledger import Ledger
from engram.index.refresh import chain_of
from engram.recall.results import Approval, LoggedChange, Signing
from engram.recall.view import View
from engram.trust.problems import KeyChange
from engram.trust.succession import key_changes


def approvals(view: View, identifier: str | None = None, limit: int | None = None) -> list[Approval]:
    """Lists approvals, newest first: those of one memory as they follow each other, and all by the signers' clocks."""
    found = [approval for opened in view.open_stores for approval in _of_store(view, opened, identifier, limit)]
    if identifier and ":" in identifier:
        found += upstream_approvals(view, identifier)
    if identifier:
        return found[:limit]
    return sorted(found, key=lambda approval: approval.time, reverse=True)[:limit]


def upstream_approvals(view: View, served_id: str | None = None) -> list[Approval]:
    """Lists the approvals of memory in the upstreams' copies, or those of one `name:id`."""
    found = []
    for copy in view.copies.opened:
        for identifier in copy.own_ids([served_id]) if served_id else [None]:
            found += [approval for approval in _of_store(view, copy, identifier, None) if approval.changes]
    return found


def own_last_approval(view: View) -> str | None:
    """Returns the receipt of this person's last approval of memory. Clocks only break ties within one commit."""
    order = {name: place for place, name in enumerate(signed_here())}
    latest = []
    for opened in view.open_stores:
        ledger = Ledger.of(opened.index)
        keys = _own_keys(opened)
        own = {}
        for record in ledger.receipts_of_kind(Kind.MEMORY):
            if record.name in order or record.key in keys:
                own[record.name] = record
        # The personal store also holds the memory of other projects, which this one cannot see.
        newest_first = _newest_first(opened, list(own), order)
        name = next((name for name in newest_first if _changes(view, opened, name, None)), None)
        if name:
            latest.append(own[name])
    if all(record.name in order for record in latest):
        return max((record.name for record in latest), key=order.__getitem__, default=None)
    # Nothing else relates two stores' histories, and both times are the person's own.
    return max(latest, key=lambda record: record.time).name


def signed_together(view: View, name: str) -> list[str]:
    """Lists a receipt and, if the same yes also wrote to the other store, its receipt there, which came just before."""
    ledgers = [Ledger.of(opened.index) for opened in view.open_stores]
    signed = signed_here()
    plan = ledgers[-1].plan_of(name)
    if not plan or name not in signed:
        return [name]
    parts = ledgers[-1].parts_of(name)
    before = next((other for other in reversed(signed[: signed.index(name)]) if other not in parts), "")
    return [before, name] if len(ledgers) > 1 and ledgers[0].plan_of(before) == plan else [name]


def _own_keys(opened: OpenStore) -> set[str]:
    """Returns the keys of the person whose key signs here."""
    try:
        key = signer_for(Git.of(opened.store)).public_key
    except EngramError:
        return set()
    authority = opened.index.authority
    people = {other: authority.person_of(grants[-1]) for other, grants in authority.grants.items()}
    return {other for other, person in people.items() if person == people.get(key)}


def _newest_first(opened: OpenStore, names: list[str], order: dict[str, int]) -> list[str]:
    """Orders one person's receipts: those signed here as they were signed, and any others by git's history."""
    here = sorted((name for name in names if name in order), key=order.__getitem__, reverse=True)
    if len(here) == len(names):
        return here
    commits = _commits_of_receipts(opened.store)
    places = {commit: place for place, commit in enumerate(dict.fromkeys(commits.values()))}
    elsewhere = [name for name in names if name not in order]
    elsewhere.sort(key=lambda name: places.get(commits.get(name, ""), len(places)))
    if here and here[0] in commits and elsewhere[0] in commits:
        ours, theirs = commits[here[0]], commits[elsewhere[0]]
        if ours != theirs and not Git.of(opened.store).attempt("merge-base", "--is-ancestor", ours, theirs).returncode:
            return elsewhere + here
    return here + elsewhere


def _of_store(view: View, opened: OpenStore, identifier: str | None, limit: int | None) -> list[Approval]:
    ledger, authority = Ledger.of(opened.index), opened.index.authority
    endorsements = endorsements_by_receipt(opened)
    found: list[Approval] = []
    records = ledger.receipts_of_memory(identifier) if identifier else ledger.receipts()
    if identifier:
        depth = {version.receipt: len(version.after) for version in ledger.versions_of(identifier)}
        records.sort(key=lambda record: depth.get(record.name, 0), reverse=True)
    for record in records:
        if len(found) == limit:
            break
        changes = _changes(view, opened, record.name, identifier)
        if not changes and (record.name not in authority.accepted or view.actor is not None):
            continue
        approval = Approval(
            receipt=record.name,
            kind=record.kind,
            time=record.time,
            approver=authority.name_of(record.key) or "",
            proposer=record.proposer,
            via=authority.via_of(record.key, record.via),
            store=opened.upstream or ("personal" if opened.store.personal else "workspace"),
            changes=changes,
            fingerprint=fingerprint(record.key),
            endorsers=endorsements.get(record.name, []),
        )
        found.append(approval)
    return found


def _changes(view: View, opened: OpenStore, receipt: str, identifier: str | None) -> list[LoggedChange]:
    ledger = Ledger.of(opened.index)
    changes = []
    for name, version, evidence in ledger.changes_in(receipt):
        if identifier not in (None, name):
            continue
        history = ledger.history_of(name)
        readable = view.may_read(opened.store, version.source, view.source(version.source).visibility)
        # A removed memory no longer says which project or audience it was for.
        removed = bool(history.heads) and history.heads[0].sha256 is None and view.actor is None
        if opened.upstream:
            # Its sources mean nothing here, and a person may look up what the policy leaves out.
            is_shown = view.actor is None or view.knows(opened.served_id(name))
        else:
            is_shown = readable and (removed or view.knows(name))
        if version in history.versions and is_shown:
            change = LoggedChange(
                opened.served_id(name),
                version.action,
                version.source,
                evidence,
                receipt in history.counting,
                version.sha256,
                receipt in history.unendorsed,
            )
            changes.append(change)
    return changes


def _commits_of_receipts(store: Store) -> dict[str, str]:
    """Returns the commit that brought each receipt, with every commit before its ancestors, whatever their dates."""
    options = ("--topo-order", "--format=%H", "--name-only", "--no-renames", "--diff-filter=A", "--no-show-signature")
    printed = Git.of(store).attempt("log", *options, "HEAD", "--", f":(top,literal){store.prefix}{RECEIPTS}").stdout
    commits: dict[str, str] = {}
    commit = ""
    for line in filter(None, os.fsdecode(printed).split("\n")):
        if "/" in line:
            commits.setdefault(line.rpartition("/")[2].rstrip('"'), commit)
        else:
            commit = line
    return commits


# Who could approve what and when, and who signed which bytes. It comes from the receipts alone.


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


def endorsements_by_receipt(opened: OpenStore) -> dict[str, list[Signing]]:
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
