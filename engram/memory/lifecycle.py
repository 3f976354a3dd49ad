"""Retiring, renewing, merging and taking back memory, and settling conflicts."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any, Unpack

from engram.approval import inbox, scratch
from engram.approval.consent import Consent, ConsentOptions, read_consent
from engram.approval.drafting import Drafter, change_to, item_for, warn_of_dependents
from engram.approval.flow import seek_approval
from engram.approval.plan import Revisions, Verdict
from engram.approval.results import Action, Change, Choice, Item, Nearby, Outcome, Plan
from engram.approval.verdicts import Neighbours
from engram.errors import Refused
from engram.formats.layout import CONFLICTS, trace_path
from engram.formats.memory_keys import read_lines
from engram.formats.policy import VISIBILITIES
from engram.formats.schema import read_date
from engram.formats.trace import trace_id
from engram.formats.writing import edit_memory
from engram.gates.content import check_text
from engram.git.events import EventKind
from engram.git.files import write_files
from engram.git.location import personal_store
from engram.git.repository import find_in_history, find_version
from engram.git.tree import inboxes_of
from engram.index.database import OpenStore, VerifiedMemory
from engram.index.ledger import Ledger
from engram.index.queries import ALL
from engram.language.verdict import compare
from engram.memory.broken_links import LinkFixer, Repair
from engram.recall import conflicts
from engram.recall.common_results import Conflict, ConflictKind, Side
from engram.recall.history import approvals, own_last_approval, signed_together
from engram.recall.staleness import Staleness
from engram.recall.view import Stores, View, pick_id
from engram.trust.problems import FileStatus
from engram.trust.verifier import Version

_RENEWAL = timedelta(days=180)
# Memories that differ in one of these act differently, whatever their words.
_ALIKE_IN_DUPLICATES = ("source", "applies_to", "project", "load", "valid_from", "valid_until", "follows")
# A merge would lose these, unless the memory that stays has them too.
_LOST_IN_A_MERGE = ("triggers", "anchors", "depends_on", "source_files", "review_after")


def archive(stores: Stores, id: str, reason: str = "", **consent: Unpack[ConsentOptions]) -> Plan:
    """Retires a memory to memory/archive/."""
    return seek_approval(
        stores, lambda view, _: Plan([archive_item(view, 1, id, reason)], today=view.today), read_consent(consent)
    )


def confirm(
    stores: Stores,
    id: str,
    *,
    review_after: str | None = None,
    valid_until: str | None = None,
    **consent: Unpack[ConsentOptions],
) -> Plan:
    """Renews a stale memory, and repairs or drops what it names that is no longer there."""
    checked = read_consent(consent)
    dates = {}
    for key, given in (("review_after", review_after), ("valid_until", valid_until)):
        if given:
            dates[key] = read_date(given, key)
    return seek_approval(stores, lambda view, _: Plan([confirm_item(view, 1, id, dates)], today=view.today), checked)


def revert(stores: Stores, receipt: str, **consent: Unpack[ConsentOptions]) -> Plan:
    """Takes back one approval, by a new approval."""
    checked = read_consent(consent)
    if not receipt:
        raise Refused("Name the receipt to revert. See `engram log`.")
    return _take_back(stores, receipt, checked)


def undo(stores: Stores, **consent: Unpack[ConsentOptions]) -> Plan:
    """Reverts this person's own last approval of memory."""
    return _take_back(stores, None, read_consent(consent))


def _take_back(stores: Stores, receipt: str | None, consent: Consent) -> Plan:
    """Reverts an approval, and puts the passages that it moved back in their guidance files."""
    # Imported late, since take_control.py imports lifecycle.py by way of review.py.
    from engram.memory.take_control import GuidanceRestore, plan_passage_restores

    files: list[GuidanceRestore] = []

    def build(view: View, _: Revisions) -> Plan:
        name = _receipt_to_revert(view, receipt)
        names = [name] if receipt else signed_together(view, name)
        plan = plan_revert(view, names)
        files[:] = plan_passage_restores(view, names, plan.candidates)
        return replace(plan, rewrites=[file.rewrite for file in files])

    plan = seek_approval(stores, build, consent)
    if plan.commit:
        return replace(plan, message="\n".join([plan.message, *(file.write() for file in files)]))
    return plan


def deduplicate(stores: Stores, **consent: Unpack[ConsentOptions]) -> Plan:
    """Plans a merge for each memory that another one repeats."""
    return seek_approval(stores, lambda view, _: plan_merges(view), read_consent(consent))


def archive_item(view: View, n: int, identifier: str, reason: str) -> Item:
    """Plans to archive one memory."""
    check_text(reason)
    old = _active(view, identifier)
    archived = Drafter(view).revised(old, {"lifecycle": "archived", "archive_reason": reason or None})
    item = item_for(n, archived, verdict=Verdict.UPDATE, action=Action.ARCHIVE)
    item.changes.append(change_to(archived, Action.ARCHIVE, old.path))
    warn_of_dependents(item, view, old.id)
    return item


def confirm_item(view: View, n: int, identifier: str, dates: Mapping[str, str] | None = None) -> Item:
    """Plans to renew one memory. A date that has come moves on, unless `dates` gives it."""
    old = _active(view, identifier)
    drafter, fixer, fields = Drafter(view), LinkFixer(view), old.fields
    changes: dict[str, Any] = {}
    for key in ("review_after", "valid_until"):
        if key in fields and fields[key] <= view.today:
            changes[key] = (date.fromisoformat(view.today) + _RENEWAL).isoformat()
    changes |= dates or {}
    if "source_files" in fields:
        renamed = [fixer.renames.new_name(path) or path for path in fields["source_files"]]
        present = [path for path in renamed if drafter.has_source_file(path)]
        changes |= {"source_files": present or None, "source_hashes": drafter.source_hashes(present) or None}
    successors = [_successor(view, name) for name in fields.get("depends_on", ())]
    if successors != fields.get("depends_on", []):
        changes["depends_on"] = [name for name in dict.fromkeys(successors) if name and name != old.id]
    repair = fixer.repair(old, Staleness(view, thorough=True).of(old))
    repair.fields |= changes
    return replace(repaired_item(drafter, n, old, repair), action=Action.CONFIRM)


def repaired_item(drafter: Drafter, n: int, old: VerifiedMemory, repair: Repair) -> Item:
    """Plans the next version of a memory, with a warning of each link that it loses."""
    new = drafter.revised(old, repair.fields, repair.body)
    item = item_for(n, new, verdict=Verdict.UPDATE, old_text=old.body.text)
    item.changes.append(change_to(new, Action.UPDATE, old.path))
    if repair.dropped:
        item.warnings.append(f"This drops {' and '.join(repair.dropped)}.")
    item.warnings.extend(repair.warnings)
    return item


def _receipt_to_revert(view: View, given: str | None) -> str:
    if given:
        logged = [approval.receipt for approval in approvals(view) if approval.changes]
        return pick_id(given.rpartition("/")[2], logged, "memory receipt", "engram log")
    name = own_last_approval(view)
    if not name:
        raise Refused(
            "You have approved no memory here, so there is nothing to undo. "
            "To take back someone else's approval, find it with `engram log`, and run `engram revert RECEIPT`."
        )
    return name


def plan_revert(view: View, names: Sequence[str]) -> Plan:
    """Plans to take back the approval that has these receipts, one for each store."""
    items: list[Item] = []
    for opened in view.open_stores:
        ledger = Ledger.of(opened.index)
        # A large approval is signed in parts.
        for part in [part for name in names for part in ledger.parts_of(name)]:
            for change in ledger.changes_in(part):
                items.append(_reversal(view, opened, len(items) + 1, change.id, part))
    _remove_uncited_evidence(view, items)
    # Two changes may be the halves of one SUPERSEDE.
    if len(items) == 2:
        items = [replace(items[0], needs={2}), replace(items[1], needs={1})]
    return Plan(items, today=view.today)


def plan_merges(view: View) -> Plan:
    """Plans to merge each memory into another that says all that it does."""
    drafter, known = Drafter(view), Neighbours(view)
    items: list[Item] = []
    for listed in view.entries():
        entry = known.get(listed.id) or listed
        if not entry.is_active:
            continue
        for other in known.beside(entry):
            if _can_replace(other, entry):
                items.append(merge(drafter, known, len(items) + 1, other, entry, f"{entry.id} says nothing more"))
                break
    return Plan(items, today=view.today, message="No duplicates found.")


def _can_replace(kept: VerifiedMemory, retired: VerifiedMemory) -> bool:
    """Says whether one memory says all that another does, and is served whenever that one is."""
    guard_keys = [key for key in (*kept.fields, *retired.fields) if key.startswith("guard_")]
    if any(kept.fields.get(key) != retired.fields.get(key) for key in (*_ALIKE_IN_DUPLICATES, *guard_keys)):
        return False
    for key in _LOST_IN_A_MERGE:
        if set(read_lines(retired.fields.get(key))) - set(read_lines(kept.fields.get(key))):
            return False
    if retired.body.context != kept.body.context:
        return False
    # Only a rule is given at the start of every chat.
    if retired.fields["type"] == "rule" and kept.fields["type"] != "rule":
        return False
    return compare(kept.body.text, retired.body.text).verdict == Verdict.NOOP


def merge(
    drafter: Drafter,
    known: Neighbours,
    n: int,
    winner: VerifiedMemory,
    loser: VerifiedMemory,
    reason: str,
    records_reason: bool = False,
) -> Item:
    """Plans that one memory supersedes another. With `records_reason`, the retired file says why."""
    if records_reason and reason and (loser.store.personal or not winner.store.personal):
        loser = drafter.entry(loser.store, edit_memory(loser.content, {"archive_reason": reason}), loser.path)
    changes: dict[str, Any] = {}
    if winner.store == loser.store:
        changes["supersedes"] = [*winner.fields.get("supersedes", ()), loser.id]
        if compare(winner.body.text, loser.body.text).verdict == Verdict.NOOP:
            for key in ("evidence_refs", "tags"):
                changes[key] = list(
                    dict.fromkeys(read_lines(winner.fields.get(key)) + read_lines(loser.fields.get(key)))
                )
            changes["key"] = winner.fields.get("key") or loser.fields.get("key")
    kept = drafter.revised(winner, changes)
    needs = {known.drafted_by[entry.id] for entry in (winner, loser) if entry.id in known.drafted_by}
    item = item_for(
        n, kept, verdict=Verdict.SUPERSEDE, target=loser.id, reason=reason, old_text=loser.body.text, needs=needs
    )
    item.changes.append(change_to(kept, Action.UPDATE, winner.path))
    for entry in (kept, drafter.supersede(item, loser, kept)):
        known.put(entry, n, comparable=False)
    return item


def _reversal(view: View, opened: OpenStore, n: int, identifier: str, receipt: str) -> Item:
    history = Ledger.of(opened.index).history_of(identifier)
    if receipt in history.unendorsed:
        raise Refused(f"That change does not count yet. Take it back with `engram endorse --withdraw {identifier}`.")
    if [head.receipt for head in history.heads] != [receipt]:
        raise Refused(
            f"{identifier} has changed since that approval. Revert the later ones first: `engram log {identifier}`."
        )
    earlier: Sequence[Version] = [v for v in history.versions if v.receipt in history.heads[0].after]
    # What a revoked key approved is withheld, and can be taken back all the same.
    now = view.get(identifier)
    paths = [row.path for row in opened.memories.rows(ALL.with_id(identifier))]
    if history.heads[0].sha256 and history.finding.status != FileStatus.REVOKED:
        now = view.require(identifier)
    if now and paths and not (earlier and earlier[-1].sha256):
        return removal_item(view, n, now, Action.REVERT)
    return earlier_version_item(view, opened, n, identifier, earlier[-1] if earlier else None, paths)


def earlier_version_item(
    view: View, opened: OpenStore, n: int, identifier: str, version: Version | None, paths: Sequence[str]
) -> Item:
    """Plans to put a memory back as it was at a version, with its evidence. `paths` are where it is now."""
    if paths and not (version and version.sha256):
        source = Ledger.of(opened.index).history_of(identifier).heads[0].source
        change = Change(opened.store, identifier, Action.REMOVE, source, paths[0], None)
        item = Item(n, "memory", identifier, identifier, Verdict.UPDATE, action=Action.REVERT, path=paths[0])
        item.changes.append(change)
        return item
    content = find_version(opened.store, identifier, version.sha256 or "") if version else None
    if content is None:
        raise Refused(f"The earlier text of {identifier} is not in this clone's history. Run `git fetch --unshallow`.")
    now = view.get(identifier)
    old = Drafter(view).entry(opened.store, content, paths[0] if paths else "")
    item = item_for(n, old, verdict=Verdict.UPDATE, action=Action.REVERT, old_text=now.body.text if now else None)
    item.changes.append(change_to(old, Action.REVERT, *paths))
    for trace in old.fields.get("evidence_refs", ()):
        if opened.index.tree.read(trace_path(trace), 0) is None:
            item.files[opened.store, trace_path(trace)] = recover_trace(opened, trace)
    return item


def _remove_uncited_evidence(view: View, items: Sequence[Item]) -> None:
    """Has removed memories take their evidence along. Left behind, it would be published even by a squash merge."""
    waiting = {entry.proposal.note.id for entry in inbox.read_queue(view).waiting if entry.proposal.note}
    removals = {item.id: item for item in items if item.changes[0].content is None}
    for opened in view.open_stores:
        cited_by: dict[str, list[Item]] = {}
        for identifier, item in removals.items():
            entry = view.get(str(identifier)) if item.changes[0].store == opened.store else None
            for trace in entry.fields.get("evidence_refs", ()) if entry else ():
                cited_by.setdefault(trace, []).append(item)
        for trace, citing in cited_by.items():
            if trace in waiting or any(row.id not in removals for row in opened.memories.rows(ALL.citing(trace))):
                continue
            # The last one takes it, and cannot be approved without the others.
            citing[-1].files[opened.store, trace_path(trace)] = None
            citing[-1].needs.update(item.n for item in citing[:-1])


def recover_trace(opened: OpenStore, trace: str) -> str:
    """Finds a deleted trace in git's history."""
    content = find_in_history(opened.store, trace_path(trace), lambda data: trace_id(data) == trace)
    if content is None:
        raise Refused(f"The evidence {trace} is not in this clone's history. Run `git fetch --unshallow`.")
    return content


def removal_item(view: View, n: int, entry: VerifiedMemory, action: Action) -> Item:
    """Plans to delete a memory's file."""
    change = Change(entry.store, entry.id, Action.REMOVE, entry.source, entry.path, None)
    item = item_for(n, entry, verdict=Verdict.UPDATE, action=action, reason="the file is removed", changes=[change])
    warn_of_dependents(item, view, entry.id)
    return item


def _active(view: View, identifier: str) -> VerifiedMemory:
    entry = view.require(identifier)
    if not entry.is_active:
        raise Refused(f"{entry.id} is already {entry.fields['lifecycle']}. See `engram log {entry.id}`.")
    return entry


def _successor(view: View, identifier: str) -> str | None:
    """Follows `superseded_by` to the memory that stands in this one's place."""
    seen = set()
    while identifier not in seen:
        entry = view.get(identifier)
        if not entry:
            break
        if entry.is_active:
            return identifier
        seen.add(identifier)
        identifier = entry.fields.get("superseded_by", identifier)
    return None


# Settling a conflict.


def resolve(
    stores: Stores, conflict_id: str, reason: str, *, keep: str | None = None, **consent: Unpack[ConsentOptions]
) -> Plan:
    """Closes a conflict. Where both sides are memory, the one not kept is superseded, which takes consent."""
    checked = read_consent(consent)
    check_text(reason)
    view = stores.view()
    conflict = _find(view, conflict_id)
    if conflict.kind == ConflictKind.UPSTREAM:
        raise Refused(f"{conflict.existing.id} is only read here. {conflicts.way_to_settle(conflict)}")
    winner, loser = conflict.existing, conflict.challenger
    if keep and pick_id(keep, [winner.id, loser.id], "side", "engram conflicts") != winner.id:
        if conflict.kind == ConflictKind.CANDIDATE:
            raise Refused(f"To let the candidate win, propose it to {winner.source}, or archive {winner.id}.")
        if loser.priority < winner.priority:
            raise Refused(f"{winner.id} has the higher priority. To drop it, run `engram archive {winner.id}`.")
        winner, loser = loser, winner

    if conflict.kind == ConflictKind.CANDIDATE:
        plan = _dismiss_candidate(stores, conflict.id, reason, checked)
    else:
        plan = seek_approval(
            stores, lambda view, _: Plan([_keeping(view, 1, winner, loser, reason)], today=view.today), checked
        )
    if plan.outcome == Outcome.WRITTEN:
        side = min(winner, loser, key=lambda side: VISIBILITIES.index(side.visibility))
        place = Item(0, "", "", source=side.source, visibility=side.visibility)
        inbox.log(view, EventKind.RESOLVED, conflict.id, place, reason=reason)
    return plan


def contested_item(view: View, n: int, conflict: Conflict, choice: str) -> Item:
    """Offers the choice between two memories that disagree. It changes nothing until the person chooses."""
    first, second = conflict.existing, conflict.challenger
    choices = [Choice("first", f"keep {first.id}")]
    if second.priority >= first.priority:
        choices.append(Choice("second", f"keep {second.id}"))
    if choice in [offered.word for offered in choices]:
        winner, loser = (first, second) if choice == "first" else (second, first)
        item = replace(_keeping(view, n, winner, loser, "a person chose between the two"), chosen=choice)
    else:
        reason = f"both answer the key `{conflict.key}`" if conflict.key else "both replace the same memory"
        item = item_for(n, view.require(first.id), verdict=Verdict.NOOP, action=Action.CONTESTED, reason=reason)
        item = replace(item, text=f"first:  {first.text}\nsecond: {second.text}", details={})
    nearest = [Nearby(side.id, view.require(side.id).body.title, side.text) for side in (first, second)]
    return replace(item, choices=choices, nearest=nearest)


def _find(view: View, name: str) -> Conflict:
    found = {conflict.id: conflict for conflict in conflicts.open_conflicts(view)}
    return found[pick_id(name, list(found), "open conflict", "engram conflicts")]


def _keeping(view: View, n: int, winner: Side, loser: Side, reason: str) -> Item:
    kept, dropped = view.require(winner.id), view.require(loser.id)
    item = merge(Drafter(view), Neighbours(view), n, kept, dropped, reason, records_reason=True)
    # Naming the side to keep is the decision that --force otherwise leaves to a person.
    return replace(item, verdict=Verdict.UPDATE, action=Action.RESOLVE)


def _dismiss_candidate(stores: Stores, identifier: str, reason: str, consent: Consent) -> Plan:
    """Drops a candidate that lost to a memory, and the record of their conflict. Neither was ever signed."""

    def build(view: View, _: Revisions) -> Plan:
        conflict = _find(view, identifier)
        stands = f"the candidate is dropped, and {conflict.existing.id} stands"
        item = Item(1, "candidate", conflict.challenger.text, verdict=Verdict.NOOP, reason=stands)
        item = replace(item, action=Action.RESOLVE, source=conflict.challenger.source)
        path = f"{CONFLICTS}/{identifier}.json"
        for store in (view.open_stores[0].store, personal_store()):
            item.files.update({(place, path): None for place in inboxes_of(store)})
        return Plan([item])

    def close(plan: Plan) -> Plan:
        if not plan.candidates:
            return plan.ended(Outcome.CANCELLED, "Cancelled. Nothing was written.")
        scratch.require_person(stores.workspace, "drop a candidate")
        view = stores.view()
        conflict = _find(view, identifier)
        for store, path in plan.candidates[0].files:
            if os.path.exists(store.file(path)):
                write_files(store, {path: None})
        deleted = []
        for waiting in inbox.read_queue(view).waiting:
            candidate, challenger = waiting.proposal.candidate, conflict.challenger
            if candidate.source == challenger.source and candidate.text.split() == challenger.text.split():
                deleted.append(inbox.drop(view, waiting.proposal, EventKind.REJECTED, reason))
        next_step = inbox.how_to_commit(view, [path for path in deleted if path], reason)
        return plan.ended(Outcome.WRITTEN, f"Closed {identifier}. {conflict.existing.id} stands.\n{next_step}".strip())

    return seek_approval(stores, build, consent, unsigned=close)
