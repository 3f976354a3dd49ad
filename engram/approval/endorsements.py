"""Changes that wait for more people's signatures, as items of a plan."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from engram.approval.drafting import details_of
from engram.approval.plan import Verdict
from engram.approval.preview import file_diff
from engram.approval.results import Action, Item
from engram.errors import Refused
from engram.formats.memory import parse_memory
from engram.gates.content import check_text
from engram.git.location import shown_path
from engram.git.repository import find_version
from engram.index.database import OpenStore
from engram.index.ledger import Ledger, SignedChange
from engram.index.queries import ALL, BAD
from engram.text import content_hash, normalise
from engram.trust.problems import FileStatus
from engram.trust.verifier import History, Signatures


@dataclass(frozen=True)
class Endorsement(Item):
    """One change of a receipt that someone else signed. Its `target` is that receipt, so the digest covers it."""

    @property
    def writes(self) -> bool:
        return not self.blocked


class UnendorsedReceipt(NamedTuple):
    """A receipt that needs more people before its changes count."""

    receipt: str
    ids: list[str]
    needed: int
    # Names, as the policy has them.
    signed: list[str]
    could_sign: list[str]


def waiting(opened: OpenStore, key: str | None = None) -> list[UnendorsedReceipt]:
    """Lists what waits for endorsement, or with a public key, only what that key could bring closer to counting."""
    ledger = Ledger.of(opened.index)
    shortfalls: dict[str, list[Signatures]] = {}
    for row in opened.memories.rows(BAD):
        if row.status != FileStatus.UNENDORSED:
            continue
        history = ledger.history_of(row.id)
        for head in history.heads:
            if head.receipt in history.unendorsed:
                shortfalls.setdefault(head.receipt, []).append(history.unendorsed[head.receipt])
    found = []
    for receipt, signatures in sorted(shortfalls.items()):
        able = {approver.key: approver.name for each in signatures for approver in each.could_sign}
        if key is None or key in able:
            needed, signed, _ = max(signatures, key=lambda each: each.needed - len(each.signed))
            identifiers = [change.id for change in ledger.changes_in(receipt)]
            found.append(UnendorsedReceipt(receipt, identifiers, needed, signed, sorted(set(able.values()))))
    return found


def endorsement_items(opened: OpenStore, receipts: list[UnendorsedReceipt], first: int = 1) -> list[Item]:
    """Returns one item for each change, numbered from `first`. The items of a receipt are taken all or none."""
    ledger = Ledger.of(opened.index)
    items: list[Item] = []
    for each in receipts:
        reason = f"signed by {', '.join(each.signed) or 'no person'}; {each.needed} people must"
        group = []
        for n, change in enumerate(ledger.changes_in(each.receipt), first + len(items)):
            item: Item = Endorsement(
                n, "memory", "", change.id, Verdict.UPDATE, each.receipt, reason, action=Action.ENDORSE
            )
            item = replace(item, store=opened.store, source=change.version.source)
            try:
                content, before = _versions(item, opened, change, ledger.history_of(change.id))
                item = _with_text(item, change.id, content or before)
                item = _with_change(item, opened, change.id, content, before)
            except Refused as error:
                item = replace(item, blocked=f"{change.id}: {error}")
            group.append(item)
        numbers = {item.n for item in group}
        obstacles = [item.blocked for item in group if item.blocked]
        blocked = f"A receipt is endorsed whole. {obstacles[0]}" if obstacles else None
        items += [replace(item, needs=numbers, blocked=item.blocked or blocked) for item in group]
    return items


def text_of(opened: OpenStore, identifier: str, sha256: str) -> str | None:
    """Returns the text with this hash, from the memory's file or else from git history."""
    for row in opened.memories.rows(ALL.with_id(identifier).with_file()):
        data = opened.index.tree.read(row.path) or b""
        if content_hash(data) == sha256:
            return normalise(data).decode(errors="replace")
    return find_version(opened.store, identifier, sha256)


def _versions(item: Item, opened: OpenStore, change: SignedChange, history: History) -> tuple[str, str]:
    """Returns the file that is signed, and the last version of it that counted. Either may be empty."""
    version = change.version
    content = text_of(opened, change.id, version.sha256) if version.sha256 else ""
    if content is None:
        raise Refused("the text that was signed is not in this clone. Fetch the branch that it is on.")
    counted = [other for other in history.versions if other.receipt in history.counting and other != version]
    before = ""
    if counted and counted[-1].sha256:
        before = text_of(opened, change.id, counted[-1].sha256) or ""
        if not before:
            item.warnings.append("It replaces a text that is not in this clone's history, and so is not shown.")
    return content, before


def _with_text(item: Item, identifier: str, content: str) -> Item:
    if not content:
        return item
    fields, body = parse_memory(content, identifier)
    return replace(
        item,
        type=fields.get("type", "memory"),
        text=body.text,
        scope=fields.get("scope", ""),
        visibility=fields.get("visibility", ""),
        details=details_of(fields, body),
    )


def _with_change(item: Item, opened: OpenStore, identifier: str, content: str, before: str) -> Item:
    """Returns the item with the whole of what is signed, against the version before."""
    old_text = parse_memory(before, identifier).body.text if before else None
    if not content:
        item.warnings.append(f"This removes {identifier}.")
    try:
        check_text(content)
    except Refused as error:
        item.warnings.append(f"Engram would not have saved this text: {error}")
    rows = opened.memories.rows(ALL.with_id(identifier))
    path = shown_path(opened.store.file(rows[0].path)) if rows else identifier
    return replace(item, old_text=old_text, diff=whole_diff(before, content), path=path)


def whole_diff(old: str, new: str) -> str:
    """Returns a diff that leaves no line out, since an endorser answers for all of them."""
    return file_diff(old, new, context=len(old)) or "\n".join(f" {line}" for line in new.splitlines())
