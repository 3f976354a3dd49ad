"""Plans that retire, renew, merge or take back memory."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

from engram.errors import Refused
from engram.index import tables
from engram.index.open_store import OpenStore, VerifiedMemory
from engram.language.verdict import compare
from engram.plans.drafting import Drafter, change_to, item_for, warn_of_dependents
from engram.plans.neighbours import Neighbours
from engram.plans.observation import wrappers
from engram.plans.plan import Change, Item, Plan
from engram.recall.changelog import approvals
from engram.recall.view import View, pick_id
from engram.records.trace import inbox_trace_path, trace_id, trace_path
from engram.store.history import find_in_history, find_version
from engram.trust.verifier import Version

_RENEWAL = timedelta(days=180)


def plan_archive(view: View, identifier: str, reason: str) -> Plan:
    old = _active(view, identifier)
    archived = Drafter(view).revised(old, {"lifecycle": "archived", "archive_reason": reason or None})
    item = item_for(1, archived, verdict="UPDATE", action="archive", changes=[change_to(archived, "archive", old.path)])
    warn_of_dependents(item, view, old.id)
    return Plan([item], today=view.today)


def plan_forget(view: View, identifier: str) -> Plan:
    entry = view.require(identifier)
    item = _removal(view, 1, entry, "forget")
    opened = _opened(view, entry)
    versions = opened.index.rows("SELECT evidence FROM versions WHERE id = ?", entry.id)
    cited = {*entry.fields.get("evidence_refs", ()), *(trace for row in versions for trace in row[0].split())}
    for trace in sorted(cited):
        if others := opened.select("id != ? AND instr(fields, ?)", (entry.id, trace), "LIMIT 1"):
            item.warnings.append(f"Its evidence {trace} stays, because {others[0]['id']} cites it too.")
            continue
        item.files[entry.store, trace_path(trace)] = None
        copies = [p for p in wrappers(entry.store) if trace.encode() in (opened.index.tree.read(p, 2000) or b"")]
        item.inbox_files |= {(entry.store, path): None for path in (inbox_trace_path(trace), *copies)}
    notice = "Git history still holds the memory and its evidence. Only rewriting that history erases them."
    return Plan([item], notices=[notice], today=view.today)


def plan_confirm(view: View, identifier: str, review_after: str | None, valid_until: str | None) -> Plan:
    old = _active(view, identifier)
    drafter, fields = Drafter(view), old.fields
    renewed = (date.fromisoformat(view.today) + _RENEWAL).isoformat()
    changes: dict[str, Any] = {}
    for key, given in (("review_after", review_after), ("valid_until", valid_until)):
        if given or fields.get(key, "9") <= view.today:
            changes[key] = given or renewed
    if "source_files" in fields:
        present = [path for path in fields["source_files"] if drafter.has_source_file(path)]
        changes |= {"source_files": present or None, "source_hashes": drafter.source_hashes(present) or None}
    successors = [_successor(view, name) for name in fields.get("depends_on", ())]
    if successors != fields.get("depends_on", []):
        changes["depends_on"] = [name for name in dict.fromkeys(successors) if name and name != old.id]
    new = drafter.revised(old, changes)
    item = item_for(1, new, verdict="UPDATE", action="confirm", changes=[change_to(new, "update", old.path)])
    return Plan([item], today=view.today)


def plan_revert(view: View, receipt: str | None) -> Plan:
    """With no receipt, the last approval of memory."""
    logged = [approval for approval in approvals(view, limit=None if receipt else 200) if approval.changes]
    if receipt:
        name = pick_id(receipt.rpartition("/")[2], [a.receipt for a in logged], "memory receipt", "engram log")
    elif logged:
        name = logged[0].receipt
    else:
        raise Refused("No memory has been approved yet, so there is nothing to undo.")
    items: list[Item] = []
    for opened in view.open_stores:
        # A large approval is signed in parts, which share their time and plan.
        parts = "SELECT b.name FROM receipts a JOIN receipts b USING (time, plan, key) WHERE a.name = ?"
        for part, identifier in opened.index.rows(f"SELECT receipt, id FROM versions WHERE receipt IN ({parts})", name):
            items.append(_reversal(view, opened, len(items) + 1, identifier, part))
    numbers = {item.n for item in items}
    for item in items if len(items) <= 2 else ():
        item.needs = numbers - {item.n}
    return Plan(items, today=view.today)


def plan_merges(view: View) -> Plan:
    """Of two memories where one says all that the other does, the fuller one stays."""
    drafter, known = Drafter(view), Neighbours(view)
    items: list[Item] = []
    for listed in view.entries():
        entry = known.get(listed.id) or listed
        fields = entry.fields
        for other in known.beside(entry) if entry.is_active else ():
            same = all(other.fields.get(key) == fields.get(key) for key in ("source", "applies_to", "project"))
            if same and compare(other.body.text, entry.body.text).verdict == "NOOP":
                items.append(merge(drafter, known, len(items) + 1, other, entry, f"{entry.id} says nothing more"))
                break
    return Plan(items, today=view.today, message="No duplicates found.")


def merge(
    drafter: Drafter, known: Neighbours, n: int, winner: VerifiedMemory, loser: VerifiedMemory, reason: str
) -> Item:
    changes: dict[str, Any] = {}
    if winner.store == loser.store:
        changes["supersedes"] = [*winner.fields.get("supersedes", ()), loser.id]
        if compare(winner.body.text, loser.body.text).verdict == "NOOP":
            for key in ("evidence_refs", "tags"):
                changes[key] = list(dict.fromkeys([*winner.fields.get(key, ()), *loser.fields.get(key, ())]))
            changes["key"] = winner.fields.get("key") or loser.fields.get("key")
    kept = drafter.revised(winner, changes)
    item = item_for(n, kept, verdict="SUPERSEDE", target=loser.id, reason=reason)
    item.needs = {known.drafted_by[entry.id] for entry in (winner, loser) if entry.id in known.drafted_by}
    item.changes.append(change_to(kept, "update", winner.path))
    for entry in (kept, drafter.supersede(item, loser, kept)):
        known.put(entry, n, comparable=False)
    return item


def _reversal(view: View, opened: OpenStore, n: int, identifier: str, receipt: str) -> Item:
    history = tables.history_of(opened.index.db, identifier, opened.index.authority)
    if [head.receipt for head in history.heads] != [receipt]:
        raise Refused(
            f"{identifier} has changed since that approval. Revert the later ones first: `engram log {identifier}`."
        )
    earlier: Sequence[Version] = [v for v in history.versions if v.receipt in history.heads[0].after]
    # What a revoked key approved is withheld, and can be taken back all the same.
    now = view.get(identifier)
    paths = [row["path"] for row in opened.select("id = ?", [identifier])]
    if history.heads[0].sha256 and history.finding.status != "revoked":
        now = view.require(identifier)
    if paths and not (earlier and earlier[-1].sha256):
        if now:
            return _removal(view, n, now, "revert")
        change = Change(opened.store, identifier, "remove", history.heads[0].source, paths[0], None)
        return Item(n, "memory", identifier, identifier, "UPDATE", action="revert", path=paths[0], changes=[change])
    content = find_version(opened.store, identifier, earlier[-1].sha256 or "") if earlier else None
    if content is None:
        raise Refused(f"The earlier text of {identifier} is not in this clone's history. Run `git fetch --unshallow`.")
    old = Drafter(view).entry(opened.store, content, paths[0] if paths else "")
    item = item_for(n, old, verdict="UPDATE", action="revert", old_text=now.body.text if now else None)
    item.changes.append(change_to(old, "revert", *paths))
    for trace in old.fields.get("evidence_refs", ()):
        if opened.index.tree.read(trace_path(trace), 0) is None:
            item.files[opened.store, trace_path(trace)] = recover_trace(opened, trace)
    return item


def recover_trace(opened: OpenStore, trace: str) -> str:
    content = find_in_history(opened.store, trace_path(trace), lambda data: trace_id(data) == trace)
    if content is None:
        raise Refused(f"The evidence {trace} is not in this clone's history. Run `git fetch --unshallow`.")
    return content


def _removal(view: View, n: int, entry: VerifiedMemory, action: str) -> Item:
    change = Change(entry.store, entry.id, "remove", entry.source, entry.path, None)
    item = item_for(n, entry, verdict="UPDATE", action=action, reason="the file is removed", changes=[change])
    warn_of_dependents(item, view, entry.id)
    return item


def _active(view: View, identifier: str) -> VerifiedMemory:
    entry = view.require(identifier)
    if not entry.is_active:
        raise Refused(f"{entry.id} is already {entry.fields['lifecycle']}. See `engram log {entry.id}`.")
    return entry


def _opened(view: View, entry: VerifiedMemory) -> OpenStore:
    return next(opened for opened in view.open_stores if opened.store == entry.store)


def _successor(view: View, identifier: str) -> str | None:
    seen = set()
    while identifier not in seen and (entry := view.get(identifier)):
        if entry.is_active:
            return identifier
        seen.add(identifier)
        identifier = entry.fields.get("superseded_by", identifier)
    return None
