"""Endorsing what another person signed, and withdrawing what nobody has."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

from engram.approval.consent import Consent, ConsentOptions, read_consent
from engram.approval.endorsements import UnendorsedReceipt, endorsement_items, text_of, waiting, whole_diff
from engram.approval.flow import seek_approval
from engram.approval.plan import Revisions, Verdict
from engram.approval.results import Action, Item, Plan
from engram.errors import Refused
from engram.formats.layout import receipt_path, trace_path
from engram.formats.memory import home_folder, parse_memory
from engram.git import keys
from engram.git.keys import CannotSign
from engram.git.location import shown_path
from engram.git.repository import Git
from engram.index.database import OpenStore
from engram.index.ledger import Ledger, SignedChange
from engram.index.queries import ALL, MemoryRow
from engram.memory.lifecycle import recover_trace
from engram.recall.verify import recheck_cached_files
from engram.recall.view import Stores, View, pick_id
from engram.trust.merge_rules import may_be_withdrawn
from engram.trust.problems import FileStatus
from engram.trust.verifier import trace_history


def endorse(
    stores: Stores, id: str | None = None, *, withdraw: bool = False, **consent: Unpack[ConsentOptions]
) -> Plan:
    """Adds your signature to changes that need several people: all of them, or those of one memory or receipt.

    With `withdraw`, takes back your own change, if nobody has endorsed it.
    """
    act = _withdraw if withdraw else _endorse
    return act(stores, id, consent=read_consent(consent))


def _endorse(stores: Stores, name: str | None = None, *, consent: Consent) -> Plan:
    """Plans an endorsement of all that waits for this person's signature, or of one receipt or memory."""

    def build(view: View, _: Revisions) -> Plan:
        opened = view.open_stores[0]
        recheck_cached_files(opened.index)
        everything = waiting(opened)
        if name is not None:
            everything = _named(everything, name)
        if not everything:
            return Plan(message="Nothing waits for an endorsement here. Switch to the branch that has the change.")
        mine = [each for each in waiting(opened, _own_key(opened)) if each in everything]
        if not mine:
            names = sorted({person for each in everything for person in each.could_sign})
            who = f"It waits for {' or '.join(names)}." if names else "Nobody else may sign it: see `engram verify`."
            return Plan(message=f"Nothing waits for your signature: you have signed it, or may not. {who}")
        return Plan(endorsement_items(opened, mine), today=view.today)

    return seek_approval(stores, build, consent)


def items_for_me(view: View, first: int) -> list[Item]:
    """Returns the items that the review queue offers this person to endorse, numbered from `first`."""
    opened = view.open_stores[0]
    return endorsement_items(opened, waiting_for_me(opened), first)


def awaits_endorsement(opened: OpenStore, row: MemoryRow) -> bool:
    """Says whether a withheld file waits for endorsement, and has not been edited since it was signed."""
    if row.status != FileStatus.UNENDORSED:
        return False
    return row.sha256 is None or row.sha256 == Ledger.of(opened.index).history_of(row.id).heads[0].sha256


def waiting_for_me(opened: OpenStore) -> list[UnendorsedReceipt]:
    """Lists what this person could endorse. Git is asked for their key only if something waits."""
    if opened.index.authority.policy.format == 1 or not opened.store.worktree or not waiting(opened):
        return []
    try:
        return waiting(opened, _own_key(opened))
    except CannotSign:
        return []


def _withdraw(stores: Stores, name: str | None, *, consent: Consent) -> Plan:
    """Plans to take back one's own receipt that nobody has endorsed or followed, with the files that it changed."""

    def build(view: View, _: Revisions) -> Plan:
        opened = view.open_stores[0]
        ledger = Ledger.of(recheck_cached_files(opened.index))
        if name is None:
            raise Refused("Name the memory or the receipt to withdraw. `engram verify` lists what waits.")
        receipt = _named(waiting(opened), name)[0].receipt
        record = ledger.receipt(receipt)
        assert record
        if record.key != _own_key(opened):
            raise Refused(f"Only its signer, {ledger.authority.name_of(record.key)}, can withdraw that change.")
        if not may_be_withdrawn(receipt, list(ledger.histories_in(receipt)), ledger.authority):
            raise Refused("That change has been endorsed or built on, so it stays. Delete its branch to be rid of it.")
        changes = ledger.changes_in(receipt)
        items = [_taken_back(opened, n, change) for n, change in enumerate(changes, 1)]
        still_cited = {trace for other in ledger.changes() if other not in changes for trace in other.evidence}
        unneeded = {trace for change in changes for trace in change.evidence} - still_cited
        for path in (receipt_path(receipt), *map(trace_path, sorted(unneeded))):
            items[0].files[opened.store, path] = None
        numbers = {item.n for item in items}
        return Plan([replace(item, needs=numbers) for item in items], today=view.today)

    return seek_approval(stores, build, consent)


def _own_key(opened: OpenStore) -> str:
    return keys.signer_for(Git.of(opened.store)).public_key


def _named(receipts: list[UnendorsedReceipt], name: str) -> list[UnendorsedReceipt]:
    known = [known for each in receipts for known in (each.receipt, *each.ids)]
    found = pick_id(name.rpartition("/")[2].removesuffix(".md"), known, "unendorsed change", "engram verify")
    return [each for each in receipts if found == each.receipt or found in each.ids]


def _taken_back(opened: OpenStore, n: int, change: SignedChange) -> Item:
    """Puts a memory's file back as it was before this change."""
    store, ledger, version = opened.store, Ledger.of(opened.index), change.version
    rows = opened.memories.rows(ALL.with_id(change.id))
    item = Item(
        n, "memory", "", change.id, Verdict.UPDATE, version.receipt, action=Action.WITHDRAW, source=version.source
    )
    item = replace(item, store=store, path=shown_path(store.file(rows[0].path)))
    if any(row.sha256 not in (None, version.sha256) for row in rows):
        raise Refused(f"{item.path} has been edited since it was signed. Commit or undo that first.")
    item.files.update({(store, row.path): None for row in rows})
    others = [other for other in ledger.versions_of(change.id) if other != version]
    heads = trace_history(others, ledger.authority).heads
    earlier = ""
    if heads and heads[0].sha256:
        earlier = text_of(opened, change.id, heads[0].sha256) or ""
        if not earlier:
            raise Refused(
                f"The earlier text of {change.id} is not in this clone's history. Run `git fetch --unshallow`."
            )
        fields = parse_memory(earlier, change.id).fields
        folder = home_folder(fields, ledger.authority.policy.folder_of(heads[0].source))
        places = [row.path for row in rows if row.sha256 and row.path.startswith(f"{folder}/")]
        item.files[store, places[0] if places else f"{folder}/{change.id}.md"] = earlier
        for trace in fields.get("evidence_refs", ()):
            if not opened.index.file_hash(trace_path(trace)):
                item.files[store, trace_path(trace)] = recover_trace(opened, trace)
    signed = text_of(opened, change.id, version.sha256) if version.sha256 else ""
    return replace(item, diff=whole_diff(signed or "", earlier))
